//! Opens a stream to a server: TCP, and TLS where the trigger asks for it.

use std::{sync::Arc, time::Duration};

use rustls::{ClientConfig, pki_types::ServerName};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use super::{
    Address, Capped,
    metadata::{self, is_metadata_server},
};
use crate::{Backends, ConfigError, ErrorKind, ReadError, tls::Tls};

/// Finds a server that vanished while its connection was waiting for news.
const PROBE_EVERY: Duration = Duration::from_secs(15);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone)]
pub struct Dialer {
    tls: Option<TlsConnector>,
    /// The name to verify, in place of the one that is dialled.
    pub server_name: Option<String>,
    max_reply_bytes: usize,
}

impl Dialer {
    pub fn new(tls: Option<&Tls>, backends: &Backends) -> Result<Self, ConfigError> {
        let config = tls.map(|tls| backends.tls(tls)).transpose()?;
        Ok(Self::with(config, backends))
    }

    pub(super) fn with(tls: Option<ClientConfig>, backends: &Backends) -> Self {
        Self {
            tls: tls.map(|config| Arc::new(config).into()),
            server_name: None,
            max_reply_bytes: backends.settings().max_reply_bytes,
        }
    }

    pub(super) fn is_secure(&self) -> bool {
        self.tls.is_some()
    }

    pub async fn open<const PORT: u16>(
        &self,
        server: &Address<PORT>,
    ) -> Result<Box<dyn Stream>, ReadError> {
        let failed = |error| ReadError::transport(server, &error);
        let found = metadata::look_up(&server.host, server.port, is_metadata_server);
        let tcp = TcpStream::connect(&found.await.map_err(failed)?[..])
            .await
            .map_err(failed)?;
        tcp.set_nodelay(true).map_err(failed)?;
        let probes = TcpKeepalive::new()
            .with_time(PROBE_EVERY)
            .with_interval(PROBE_EVERY);
        SockRef::from(&tcp)
            .set_tcp_keepalive(&probes)
            .map_err(failed)?;
        let Some(tls) = &self.tls else {
            return Ok(Box::new(tcp));
        };
        let refused = |why: &dyn std::error::Error| {
            ReadError::new(ErrorKind::Tls, format!("TLS with {server} failed: {why}"))
        };
        let name = self.server_name.as_deref().unwrap_or(&server.host);
        let name = ServerName::try_from(name.to_owned()).map_err(|why| refused(&why))?;
        Ok(Box::new(
            tls.connect(name, tcp).await.map_err(|why| refused(&why))?,
        ))
    }

    /// Like [`open`](Self::open), for a client that would buffer a reply of any size.
    pub async fn open_capped<const PORT: u16>(
        &self,
        server: &Address<PORT>,
    ) -> Result<Capped, ReadError> {
        Ok(Capped::new(self.open(server).await?, self.max_reply_bytes))
    }
}
