//! A folder, some ports and some child processes, all given up together.

mod folder;
mod port;
mod process;
mod watchdog;

use std::{
    fs,
    net::SocketAddr,
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub use self::process::{Death, Process, Signal};
use self::{folder::Folder, port::Port, watchdog::Watchdog};

const READY: &str = "ready";
const STATE: &str = "state";

/// Runs servers, each with a `logs/NAME.log` and a `pids/NAME` in the sandbox's folder.
///
/// They are killed when the sandbox is dropped, or when this process ends in any way.
pub struct Sandbox {
    // Fields drop in order: the folder and the ports are held until nothing can be using them.
    watchdog: Watchdog,
    processes: Mutex<Vec<Process>>,
    ports: Mutex<Vec<Port>>,
    folder: Folder,
}

impl Sandbox {
    /// A sandbox in a new folder, which is removed with it.
    pub fn temporary() -> Result<Self> {
        let path = tempfile::tempdir()
            .context("cannot create a temporary folder")?
            .keep();
        let watchdog = Watchdog::start(&path)?;
        Self::new(Folder::open(&path)?, watchdog)
    }

    /// A sandbox whose files stay behind in `path`. What an earlier one left there is replaced.
    pub fn at(path: &Path) -> Result<Self> {
        let folder = Folder::open(path)?;
        let watchdog = Watchdog::start(&folder.claim(READY)?)?;
        Self::new(folder, watchdog)
    }

    fn new(folder: Folder, watchdog: Watchdog) -> Result<Self> {
        fs::DirBuilder::new()
            .mode(0o700)
            .create(folder.claim(STATE)?)?;
        Ok(Self {
            watchdog,
            processes: Mutex::default(),
            ports: Mutex::default(),
            folder,
        })
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    /// A path for a server's data, keys or settings, which only this user can reach.
    pub fn state(&self, name: &str) -> PathBuf {
        self.dir().join(STATE).join(name)
    }

    /// Writes the file at [`Self::state`], and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.state(name);
        fs::create_dir_all(path.parent().unwrap_or(self.dir()))
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// A path in the folder that nobody else uses, and that the next sandbox there will clear.
    pub(crate) fn claim(&self, name: &str) -> Result<PathBuf> {
        self.folder.claim(name)
    }

    /// Creates the file `ready`, which goes away with the sandbox.
    pub fn mark_ready(&self) -> Result<()> {
        fs::write(self.dir().join(READY), "").context("cannot write the ready file")
    }

    /// Removes the file `ready`, if it is there.
    pub fn unmark_ready(&self) {
        let _ = fs::remove_file(self.dir().join(READY));
    }

    /// A free loopback address, which no other sandbox on this machine gets while this one lives.
    pub fn free_address(&self) -> Result<SocketAddr> {
        let port = Port::reserve()?;
        let address = port.address();
        self.ports.lock().push(port);
        Ok(address)
    }

    /// Starts a process under a name that is new to this sandbox.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.claim(&format!("logs/{name}.log"))?;
        let pid_file = self.claim(&format!("pids/{name}"))?;
        let process = Process::spawn(name, command.process_group(self.watchdog.group()), log)?;
        self.processes.lock().push(process.clone());
        fs::write(pid_file, format!("{}\n", process.pid()))?;
        Ok(process)
    }

    /// Kills a process if it runs, and starts it again as it was started. Handles to it stay good.
    pub fn restart(&self, name: &str) -> Result<()> {
        let process = self.process(name)?;
        process.restart(self.watchdog.group())?;
        let pid_file = self.dir().join("pids").join(name);
        Ok(fs::write(pid_file, format!("{}\n", process.pid()))?)
    }

    pub fn process(&self, name: &str) -> Result<Process> {
        let processes = self.processes.lock();
        let found = processes.iter().find(|process| process.name() == name);
        found
            .cloned()
            .with_context(|| format!("no process is named {name}"))
    }

    /// Waits for a process to end without having been told to. Each death is returned once.
    pub async fn next_death(&self) -> Death {
        loop {
            if let Some(death) = self.processes.lock().iter().find_map(Process::take_death) {
                return death;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Runs `work`, but fails at once, with the end of its log, if a process dies meanwhile.
    pub async fn supervise<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            death = self.next_death() => Err(death.into()),
            outcome = work => outcome,
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for process in self.processes.get_mut().iter().rev() {
            process.kill();
        }
    }
}
