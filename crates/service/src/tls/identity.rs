//! The certificate in use, which is replaced whenever its source has a new one.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::Context;
use jiff::Timestamp;
use prometheus::IntGauge;
use tokio::sync::watch;

use super::{Error, Keys, keys::PARTS};
use crate::{clock::next_tick, metrics};

const REREAD_EVERY: Duration = Duration::from_secs(3);

static EXPIRY: LazyLock<IntGauge> = LazyLock::new(|| {
    metrics::gauge(
        "shoal_certificate_expiry_timestamp_seconds",
        "When the certificate in use expires.",
    )
});

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Certificate")]
pub struct IdentityArgs {
    /// A folder with ca.crt, tls.crt and tls.key. The certificate must name `shoal-peer`
    #[arg(long, env = "SHOAL_CERT_DIR", default_value = "/certs")]
    cert_dir: PathBuf,

    /// A Secret in Shoal's namespace to take those three from, instead of the folder
    #[arg(long, env = "SHOAL_CERT_SECRET")]
    cert_secret: Option<String>,
}

impl IdentityArgs {
    /// Fails for files that are there and wrong. Those that are missing may yet come.
    pub fn load(&self) -> anyhow::Result<Identity> {
        let source = match &self.cert_secret {
            Some(name) => Source::Secret(name.clone()),
            None => Source::Folder(self.cert_dir.clone()),
        };
        let identity = Identity {
            source,
            state: watch::Sender::default(),
        };
        if let Source::Folder(folder) = &identity.source {
            match read(folder) {
                keys @ (Ok(_) | Err(Error::Missing(_))) => identity.offer(keys),
                Err(error) => Err(error).with_context(|| format!("in {}", identity.source))?,
            }
        }
        Ok(identity)
    }
}

#[derive(Clone, Debug)]
pub enum Source {
    Folder(PathBuf),
    Secret(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => write!(f, "the folder {}", path.display()),
            Self::Secret(name) => write!(f, "the Secret {name}"),
        }
    }
}

/// Clones share one certificate. A new one applies to later handshakes, and no connection is closed.
#[derive(Clone, Debug)]
pub struct Identity {
    source: Source,
    state: watch::Sender<State>,
}

#[derive(Debug, Default)]
struct State {
    keys: Option<Arc<Keys>>,
    /// Why the source's latest contents are not in use.
    fault: Option<String>,
}

impl Identity {
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Takes what the source now holds. If that is of no use, the last certificate stays.
    pub fn offer(&self, keys: Result<Keys, impl fmt::Display>) {
        let source = &self.source;
        self.state.send_modify(|state| match keys {
            Ok(keys) => {
                state.fault = None;
                if state.keys.as_deref() != Some(&keys) {
                    let (expires, authorities) = (keys.expires(), keys.authorities());
                    tracing::info!(%expires, authorities, "using the certificate in {source}");
                    EXPIRY.set(expires.as_second());
                    state.keys = Some(keys.into());
                }
            }
            Err(error) => {
                let fault = Some(error.to_string());
                if state.keys.is_some() && state.fault != fault {
                    tracing::warn!(%error, "keeping the last certificate from {source}");
                }
                state.fault = fault;
            }
        });
    }

    /// Offers the folder's contents for ever. Polls, since kubelet swaps links rather than writes.
    pub async fn follow_folder(&self, folder: &Path) {
        let mut offered = None;
        loop {
            next_tick(REREAD_EVERY).await;
            // Parsing a key costs as much as ten polls.
            let contents = Some(PARTS.map(|part| fs::read(folder.join(part)).ok()));
            if contents != offered {
                self.offer(read(folder));
                offered = contents;
            }
        }
    }

    pub fn health(&self) -> Result<(), String> {
        let (source, state) = (&self.source, self.state.borrow());
        match (&state.keys, &state.fault) {
            (Some(keys), _) => {
                let verdict = keys.check(Timestamp::now());
                verdict.map_err(|error| format!("in {source}, {error}"))
            }
            (None, Some(fault)) => Err(format!("has no certificate from {source}: {fault}")),
            (None, None) => Err(format!("has not read the certificate in {source} yet")),
        }
    }

    /// Waits until there is a certificate that peers would accept.
    pub async fn usable(&self) {
        let mut changes = self.state.subscribe();
        while self.health().is_err() {
            // Time alone can make a certificate valid.
            drop(tokio::time::timeout(REREAD_EVERY, changes.changed()).await);
        }
    }

    pub(super) fn keys(&self) -> Result<Arc<Keys>, rustls::Error> {
        let keys = self.state.borrow().keys.clone();
        keys.ok_or_else(|| rustls::Error::General("this process has no certificate yet".into()))
    }
}

fn read(folder: &Path) -> Result<Keys, Error> {
    Keys::parse(|part| {
        fs::read(folder.join(part)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::Missing(part),
            _ => Error::Unreadable(part, error),
        })
    })
}
