//! One child process: its log, its signals and its end.

use std::{
    error::Error,
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::wait;

const TAIL_BYTES: u64 = 8 * 1024;
const TAIL_LINES: usize = 20;

/// A handle to a process that a [`Sandbox`](super::Sandbox) owns.
#[derive(Clone, Debug)]
pub struct Process {
    name: String,
    log: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    /// Reaped only under the lock, so a signal can never reach a reused pid.
    child: Child,
    /// What starts it again.
    command: Command,
    /// Its end was asked for, or has been reported already.
    accounted_for: bool,
}

impl Process {
    pub(super) fn spawn(name: &str, command: &mut Command, log: PathBuf) -> Result<Self> {
        let child = launch(command, File::create(&log)?)?;
        Ok(Self {
            name: name.to_owned(),
            log,
            state: Arc::new(Mutex::new(State {
                child,
                command: copy(command),
                accounted_for: false,
            })),
        })
    }

    pub(super) fn restart(&self, group: i32) -> Result<()> {
        self.kill();
        let output = File::options().append(true).open(&self.log)?;
        let mut state = self.state.lock();
        state.child = launch(state.command.process_group(group), output)?;
        state.accounted_for = false;
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn pid(&self) -> u32 {
        self.state.lock().child.id()
    }

    /// The file that holds its standard output and error.
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// The last lines of its log, for an error message.
    pub fn log_tail(&self) -> String {
        tail(&self.log).unwrap_or_else(|error| format!("(cannot read the log: {error})"))
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.state.lock().child.try_wait().ok().flatten()
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// Sends a signal. An end that follows `TERM`, `INT` or `KILL` is not a [`Death`].
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let mut state = self.state.lock();
        if let Some(status) = state.child.try_wait()? {
            bail!("{} has already ended with {status}", self.name);
        }
        state.accounted_for |= [Signal::TERM, Signal::INT, Signal::KILL].contains(&signal);
        kill_process(Pid::from_child(&state.child), signal)
            .with_context(|| format!("cannot signal {}", self.name))
    }

    /// Waits for it to end.
    pub async fn exited(&self, timeout: Duration) -> Result<ExitStatus> {
        wait::until(format!("{} to exit", self.name), timeout, async || {
            self.exit_status().context("still running")
        })
        .await
    }

    /// Asks it to end, and kills it if it has not within `grace`.
    pub async fn stop(&self, grace: Duration) {
        // Either signal fails only if the process has ended. `CONT` lets a frozen one react.
        let _ = self.signal(Signal::TERM);
        let _ = self.signal(Signal::CONT);
        if self.exited(grace).await.is_err() {
            self.kill();
        }
    }

    /// Kills and reaps it, if it has not ended.
    pub fn kill(&self) {
        let mut state = self.state.lock();
        state.accounted_for = true;
        if state.child.kill().is_ok() {
            let _ = state.child.wait();
        }
    }

    pub(super) fn take_death(&self) -> Option<Death> {
        let status = self.exit_status()?;
        let accounted_for = std::mem::replace(&mut self.state.lock().accounted_for, true);
        (!accounted_for).then(|| Death {
            name: self.name.clone(),
            status,
            log_tail: self.log_tail(),
        })
    }
}

/// A process ended without having been told to.
#[derive(Debug)]
pub struct Death {
    pub name: String,
    pub status: ExitStatus,
    pub log_tail: String,
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} died ({}). Its log ends:", self.name, self.status)?;
        let mut lines = self.log_tail.lines();
        lines.try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

impl Error for Death {}

fn launch(command: &mut Command, output: File) -> Result<Child> {
    command
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .spawn()
        .with_context(|| format!("cannot start {}", command.get_program().display()))
}

fn copy(command: &Command) -> Command {
    let mut copy = Command::new(command.get_program());
    copy.args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => copy.env(name, value),
            None => copy.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        copy.current_dir(folder);
    }
    copy
}

fn tail(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}
