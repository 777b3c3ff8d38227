//! A place to run a broker or a database: a folder with its certificates, and free ports.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use anyhow::Result;

use crate::{
    Authority, Process, Sandbox, tools,
    wait::{self, PATIENCE},
};

/// Its folder holds `ca.pem`, and for 127.0.0.1 `server.pem`, `server.key` and both in `both.pem`.
///
/// Commands run in that folder, and their arguments are given as one text, split at white space.
pub struct Site {
    pub sandbox: Sandbox,
    pub authority: Authority,
}

impl Site {
    pub fn new() -> Result<Self> {
        let (sandbox, authority) = (Sandbox::temporary()?, Authority::new("site")?);
        let server = authority.server("server", &["127.0.0.1"])?;
        for (name, pem) in [
            ("ca.pem", authority.certificate()),
            ("both.pem", server.pem()),
            ("server.pem", server.certificate),
            ("server.key", server.key),
        ] {
            fs::set_permissions(sandbox.write(name, pem)?, Permissions::from_mode(0o600))?;
        }
        Ok(Self { sandbox, authority })
    }

    pub fn ports<const N: usize>(&self) -> Result<[u16; N]> {
        let mut ports = [0; N];
        for port in &mut ports {
            *port = self.sandbox.free_address()?.port();
        }
        Ok(ports)
    }

    /// The whole path of a file in the folder.
    pub fn path(&self, name: &str) -> String {
        self.sandbox.state(name).display().to_string()
    }

    pub fn start(&self, name: &str, command: Command, args: &str) -> Result<Process> {
        self.sandbox.spawn(name, &mut self.here(command, args))
    }

    /// Runs a command to its end, and returns what it printed.
    pub async fn run(&self, command: Command, args: &str) -> Result<String> {
        tools::output(self.here(command, args)).await
    }

    /// Repeats `probe` until it succeeds, or a server dies. A JVM on a busy machine takes minutes.
    pub async fn until<T>(&self, what: &str, probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        self.sandbox
            .supervise(wait::until(what, PATIENCE * 3, probe))
            .await
    }

    /// For a program that refuses to run as root. To others it is still this process's user.
    pub fn unprivileged(program: impl AsRef<Path>) -> Command {
        if !rustix::process::geteuid().is_root() {
            return Command::new(program.as_ref());
        }
        let mut command = Command::new("unshare");
        command.args(["--user", "--ipc", "--map-user=1000", "--map-group=1000"]);
        command.arg(program.as_ref());
        command
    }

    fn here(&self, mut command: Command, args: &str) -> Command {
        command
            .args(args.split_whitespace())
            .current_dir(self.sandbox.state(""));
        command
    }
}
