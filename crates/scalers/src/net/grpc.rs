//! Opens gRPC channels, and explains their failures.

use std::{error::Error, fmt::Display, iter};

use hyper_util::rt::TokioIo;
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};

use super::{Address, Dialer};
use crate::{Backends, ConfigError, ErrorKind, ReadError, tls::Tls};

pub(crate) fn dialer(tls: Option<&Tls>, backends: &Backends) -> Result<Dialer, ConfigError> {
    let mut config = tls.map(|tls| backends.tls(tls)).transpose()?;
    if let Some(config) = &mut config {
        config.alpn_protocols = vec![b"h2".to_vec()];
    }
    Ok(Dialer::with(config, backends))
}

/// A channel of one connection. It does not reconnect, so that backoff is left to its pool.
pub(crate) async fn open<const PORT: u16>(
    dialer: &Dialer,
    server: &Address<PORT>,
) -> Result<Channel, ReadError> {
    let failed = |error: tonic::transport::Error| ReadError::transport(server, &error);
    let scheme = if dialer.is_secure() { "https" } else { "http" };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{server}")).map_err(failed)?;
    let mut stream = Some(dialer.open(server).await?);
    let once = tower::service_fn(move |_| {
        std::future::ready(stream.take().map(TokioIo::new).ok_or("it was closed"))
    });
    endpoint.connect_with_connector(once).await.map_err(failed)
}

pub(crate) fn explain(server: impl Display, status: &Status) -> ReadError {
    // Only a status that was made on this side of the connection has a source.
    if let Some(root) = iter::successors(status.source(), |&error| error.source()).last() {
        return ReadError::transport(server, root);
    }
    let kind = match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => ErrorKind::Auth,
        Code::Unavailable => ErrorKind::Connect,
        Code::OutOfRange => ErrorKind::TooLarge,
        _ => ErrorKind::Reply,
    };
    let (code, why) = (status.code(), status.message());
    ReadError::new(kind, format!("{server} answered {code:?}: {why}"))
}
