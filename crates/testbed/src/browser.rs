//! Headless Chromium, started afresh for each look at a page.

use std::{fs, process::Command};

use anyhow::{Result, ensure};

use crate::{Sandbox, wait::PATIENCE};

pub const PROGRAM: &str = "chromium-headless-shell";

#[derive(Clone, Copy, Debug)]
pub enum Scheme {
    Dark,
    Light,
}

/// The document as the browser holds it once the page has loaded.
pub async fn dom(url: &str) -> Result<String> {
    let sandbox = Sandbox::temporary()?;
    run(&sandbox, chromium(&sandbox)?.args(["--dump-dom", url])).await
}

/// A PNG of the page's top left corner.
pub async fn screenshot(url: &str, scheme: Scheme, [width, height]: [u32; 2]) -> Result<Vec<u8>> {
    let sandbox = Sandbox::temporary()?;
    let file = sandbox.write("page.png", "")?;
    let mut command = chromium(&sandbox)?;
    command
        .arg(format!("--screenshot={}", file.display()))
        .arg(format!("--window-size={width},{height}"))
        .arg(format!(
            "--blink-settings=preferredColorScheme={}",
            scheme as u8
        ))
        .args(["--hide-scrollbars", url]);
    run(&sandbox, &mut command).await?;
    Ok(fs::read(file)?)
}

fn chromium(sandbox: &Sandbox) -> Result<Command> {
    let mut command = Command::new(PROGRAM);
    command
        .args([
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--no-proxy-server",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .arg(format!(
            "--user-data-dir={}",
            sandbox.state("profile").display()
        ));
    // It does not start as root otherwise.
    if rustix::process::geteuid().is_root() {
        command.arg("--no-sandbox");
    }
    Ok(command)
}

/// What it printed. It runs in the sandbox, so that its helper processes end with it.
async fn run(sandbox: &Sandbox, command: &mut Command) -> Result<String> {
    let process = sandbox.spawn("chromium", command)?;
    let status = process.exited(PATIENCE).await?;
    let printed = fs::read_to_string(process.log_path())?;
    ensure!(status.success(), "Chromium ended with {status}:\n{printed}");
    Ok(printed)
}
