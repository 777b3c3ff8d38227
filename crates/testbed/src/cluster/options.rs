//! What a cluster is made of, and how each of Shoal's programs is run.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug)]
pub struct Options {
    /// Where to keep the kubeconfig, logs and pids. By default, in a temporary folder.
    pub dir: Option<PathBuf>,
    pub shards: usize,
    pub coordinators: usize,
    /// Runs kube-controller-manager, and so the HPA.
    pub controllers: bool,
    /// Registers the first coordinator's admission webhook. Without it, invalid objects are stored.
    pub webhook: bool,
    /// Records requests, for [`Cluster::requests`](super::Cluster::requests).
    pub audit_log: bool,
    /// Leads each process to the API server through a [gate](super::Cluster::gate) of its own.
    pub gates: bool,
    /// The folder with Shoal's binaries. By default, the one that this program was built into.
    pub binaries: Option<PathBuf>,
    pub operator: Extras,
    pub adapter: Extras,
    pub coordinator: Extras,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dir: None,
            shards: 3,
            coordinators: 1,
            controllers: true,
            webhook: true,
            audit_log: false,
            gates: false,
            binaries: None,
            operator: Extras::default(),
            adapter: Extras::default(),
            coordinator: Extras::default(),
        }
    }
}

/// Further arguments and environment variables for a component.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    args: Vec<String>,
    env: Vec<(String, String)>,
}

impl Extras {
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }
}

/// One of Shoal's binaries, known to exist.
pub(super) struct Program {
    path: PathBuf,
    extras: Extras,
}

impl Program {
    pub fn find(options: &Options, name: &str, extras: &Extras) -> Result<Self> {
        let folder = options.binaries.clone().map_or_else(build_folder, Ok)?;
        let path = folder.join(name);
        ensure!(
            path.is_file(),
            "{name} is not in {}; `cargo build` (with `--release` for a release build) \
             builds all of Shoal's binaries there",
            folder.display()
        );
        let extras = extras.clone();
        Ok(Self { path, extras })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        // Everything is on loopback, which a proxy could not reach.
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        command
            .args(&self.extras.args)
            .envs(self.extras.env.iter().cloned());
        command
    }
}

/// The folder that this program, and so Shoal's, were built into.
pub fn build_folder() -> Result<PathBuf> {
    let program = env::current_exe()?;
    // Cargo keeps test binaries one level down.
    let mut folders = program.ancestors().skip(1);
    let folder = folders.find(|folder| !folder.ends_with("deps"));
    folder
        .map(Path::to_owned)
        .context("this program is in no folder")
}
