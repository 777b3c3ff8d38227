//! Azurite, Microsoft's emulator of Azure Storage, which is installed from npm into the cache.

use std::{env, fs, process::Command};

use anyhow::{Context, Result};

use crate::tools::{self, Tool};

const VERSION: &str = "3.35.0";
const NODE: Tool = Tool::pinned("node", &["nodejs=22.21.1"]);

/// It keeps everything in memory, and reports nothing to Microsoft.
pub async fn command() -> Result<Command> {
    let (node, cache) = (NODE.path().await?, tools::cache_dir()?.join("tools"));
    let folder = cache.join(format!("azurite-{VERSION}"));
    if !folder.exists() {
        tools::say(&format!("Installing Azurite into {}", folder.display()));
        // Renamed into place when complete, so that installs may overlap or be interrupted.
        let staging = tempfile::tempdir_in(&cache)?;
        let (staged, path) = (
            staging.path().join("packages"),
            env::var_os("PATH").unwrap_or_default(),
        );
        let mut npm = Command::new(node.with_file_name("npm"));
        npm.env(
            "PATH",
            env::join_paths(
                [node.with_file_name("")]
                    .into_iter()
                    .chain(env::split_paths(&path)),
            )?,
        )
        .args([
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--prefix",
        ])
        .arg(&staged)
        .arg(format!("azurite@{VERSION}"));
        tools::output(npm).await.context("cannot install Azurite")?;
        if let Err(error) = fs::rename(staged, &folder)
            && !folder.exists()
        {
            return Err(error.into());
        }
    }
    let mut command = Command::new(node);
    command.arg(folder.join("node_modules/azurite/dist/src/azurite.js"));
    command.args(["--inMemoryPersistence", "--disableTelemetry", "--silent"]);
    Ok(command)
}
