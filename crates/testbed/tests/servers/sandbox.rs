//! Processes are noticed when they die, and never outlive their parent.

use std::{env, fs, future::pending, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use shoal_testbed::{
    Sandbox, Signal,
    wait::{self, PATIENCE},
};

/// Set for a copy of this test binary that plays the parent: the file to report to.
const REPORT: &str = "SHOAL_TESTBED_PARENT_REPORT";

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// A zombie counts as gone: reaping an orphan is up to the machine's init.
fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

async fn first_line(path: &Path) -> Result<String> {
    wait::until("a line of output", PATIENCE, async || {
        let text = fs::read_to_string(path)?;
        Ok(text.split_once('\n').context("none")?.0.to_owned())
    })
    .await
}

#[tokio::test]
async fn nothing_survives_a_parent_that_is_killed() -> Result<()> {
    let sandbox = Sandbox::temporary()?;
    if let Some(report) = env::var_os(REPORT) {
        let script = "trap '' HUP TERM; sleep 300 & echo $!; wait";
        let child = sandbox.spawn("frozen", &mut shell(script))?;
        let grandchild = first_line(child.log_path()).await?;
        child.signal(Signal::STOP)?;
        let dir = sandbox.dir().display();
        fs::write(report, format!("{} {grandchild} {dir}\n", child.pid()))?;
        return pending().await;
    }

    let report = sandbox.state("report");
    let mut command = Command::new(env::current_exe()?);
    command
        .arg("nothing_survives_a_parent_that_is_killed")
        .env(REPORT, &report);
    let parent = sandbox.spawn("parent", &mut command)?;
    let report = sandbox.supervise(first_line(&report)).await?;
    let [child, grandchild, dir] = report.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        panic!("unexpected report: {report}");
    };
    let left = || {
        [
            is_alive(child),
            is_alive(grandchild),
            Path::new(dir).exists(),
        ]
    };
    assert_eq!(left(), [true; 3]);

    parent.kill();
    wait::until("everything to be gone", PATIENCE, async || {
        ensure!(left() == [false; 3], "{:?} of {report}", left());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn dropping_ends_processes_and_readiness_but_keeps_logs() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let sandbox = Sandbox::at(dir.path())?;
    let process = sandbox.spawn("server", &mut shell("echo hello; exec sleep 300"))?;
    first_line(process.log_path()).await?;
    sandbox.mark_ready()?;
    let pid = first_line(&dir.path().join("pids/server")).await?;
    assert!(is_alive(&pid) && dir.path().join("ready").exists());

    drop(sandbox);
    assert!(!is_alive(&pid) && !dir.path().join("ready").exists());
    assert_eq!(process.log_tail(), "hello");
    Ok(())
}

#[tokio::test]
async fn only_an_unexpected_end_is_reported_with_the_log() -> Result<()> {
    let sandbox = Sandbox::temporary()?;
    let dismissed = sandbox.spawn("dismissed", &mut shell("exec sleep 300"))?;
    dismissed.stop(PATIENCE).await;
    sandbox.spawn("broken", &mut shell("echo bad flag >&2; exit 3"))?;
    let death = sandbox.supervise::<()>(pending()).await.unwrap_err();
    assert_eq!(
        death.to_string(),
        "broken died (exit status: 3). Its log ends:\n  | bad flag"
    );
    Ok(())
}

#[tokio::test]
async fn a_process_that_ignores_sigterm_is_killed_after_its_grace() -> Result<()> {
    let sandbox = Sandbox::temporary()?;
    let script = "trap '' TERM; echo ready; exec sleep 300";
    let process = sandbox.spawn("stubborn", &mut shell(script))?;
    first_line(process.log_path()).await?;
    process.stop(Duration::from_millis(200)).await;
    let status = process.exit_status().context("still running")?;
    assert_eq!(status.to_string(), "signal: 9 (SIGKILL)");
    Ok(())
}
