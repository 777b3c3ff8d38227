//! Ends a group of processes once their parent is gone, even if it ran no destructor.

use std::{
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};

/// Leads the group, and kills it when its input closes. It ignores the hangup that the kernel
/// sends to an orphaned group that has a stopped member.
const LEADER: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

/// Stands outside the group, and reads from the leader, so it runs once the group is killed.
/// It tries twice because a dying process may still finish creating a file.
const SWEEPER: &str = r#"read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

pub struct Watchdog {
    /// Only this process holds the other end of the leader's input.
    leader: Child,
    sweeper: Child,
}

impl Watchdog {
    /// Starts a process group, after whose end `leftover` is removed.
    pub fn start(leftover: &Path) -> Result<Self> {
        let mut sweeper = shell(SWEEPER)
            .arg(leftover)
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start /bin/sh")?;
        let to_sweeper = sweeper.stdin.take().context("the sweeper has no input")?;
        let leader = shell(LEADER)
            .stdout(to_sweeper)
            .spawn()
            .context("cannot start /bin/sh")?;
        Ok(Self { leader, sweeper })
    }

    pub fn group(&self) -> i32 {
        self.leader.id().cast_signed()
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting closes the leader's input first.
        let _ = self.leader.wait();
        let _ = self.sweeper.wait();
    }
}

/// A shell in a new process group, which also keeps the terminal's Ctrl-C away from it.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script, "shoal-watchdog"])
        .process_group(0)
        .stdin(Stdio::piped())
        .stderr(Stdio::null());
    command
}
