//! A process that leaks on purpose, to show that the verdict can fail.

use std::{env, fs::File, net::SocketAddr, process::Command, sync::Arc};

use anyhow::Result;
use axum::{Router, routing::get};
use parking_lot::Mutex;
use shoal_testbed::{
    Sandbox,
    wait::{self, PATIENCE},
};
use tokio::{net::TcpListener, runtime::Handle};

use crate::rig::{Rig, Role, Subject};

const NAME: &str = "canary";
/// Each page of metrics leaks this many tasks, descriptors and series, and a MiB among them.
const LEAKS_PER_PAGE: usize = 4;
const MAX_LEAKS: usize = 512;

#[derive(clap::Args)]
pub struct Args {
    address: SocketAddr,
}

/// It is measured for as long as this lives.
pub struct Canary<'a> {
    rig: &'a Rig,
    _sandbox: Sandbox,
}

impl<'a> Canary<'a> {
    pub async fn start(rig: &'a Rig) -> Result<Self> {
        let sandbox = Sandbox::temporary()?;
        let address = sandbox.free_address()?.to_string();
        let mut command = Command::new(env::current_exe()?);
        let pid = sandbox.spawn(NAME, command.args(["leak", &address]))?.pid();
        let mut subject: Subject = format!("{NAME}={pid},http://{address}/metrics").parse()?;
        subject.role = Role::Bystander;
        wait::until("the canary", PATIENCE, async || subject.metrics().await).await?;
        rig.guests.lock().push(subject);
        Ok(Self {
            rig,
            _sandbox: sandbox,
        })
    }
}

impl Drop for Canary<'_> {
    fn drop(&mut self) {
        self.rig.guests.lock().pop();
    }
}

pub async fn leak(args: Args) -> Result<()> {
    let leaked = Arc::new(Mutex::new(Vec::new()));
    let page = async move || {
        let mut leaked = leaked.lock();
        for _ in 0..LEAKS_PER_PAGE.min(MAX_LEAKS - leaked.len()) {
            let memory = vec![1_u8; (1 << 20) / LEAKS_PER_PAGE];
            let task = tokio::spawn(std::future::pending::<()>());
            leaked.push((memory, File::open("/dev/null"), task));
        }
        let tasks = Handle::current().metrics().num_alive_tasks();
        let series = (0..leaked.len()).map(|number| format!("leaked{{number=\"{number}\"}} 1\n"));
        format!("shoal_tasks {tasks}\n{}", series.collect::<String>())
    };
    let routes = Router::new().route("/metrics", get(page));
    Ok(axum::serve(TcpListener::bind(args.address).await?, routes).await?)
}
