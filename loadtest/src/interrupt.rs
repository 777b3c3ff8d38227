//! Ctrl-C and SIGTERM, which both mean "stop".

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Interrupt {
    ctrl_c: Signal,
    terminate: Signal,
}

impl Interrupt {
    pub fn listen() -> Result<Self> {
        Ok(Self {
            ctrl_c: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.ctrl_c.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    /// Runs `work`, or drops it at an interrupt, which kills the servers that it owns.
    pub async fn cancels<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            () = self.next() => bail!("interrupted"),
        }
    }
}
