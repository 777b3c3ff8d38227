//! The connection to one shard.

use std::{io, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ClientConfig;
use shoal_proto::{MetricRequest, MetricValue, shard_client::ShardClient};
use shoal_service::tls;
use tokio::{net::TcpStream, time::Instant};
use tokio_rustls::TlsConnector;
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};

/// For a connection to be made or a ping answered.
const PATIENCE: Duration = Duration::from_secs(2);

/// The HPA controller has few workers. If each waited on a dead shard, the objects of the live
/// ones would wait too, so after a failure only one call in this time is tried.
const PROBE_EVERY: Duration = Duration::from_secs(1);

pub struct Peer {
    client: ShardClient<Channel>,
    /// Set while the shard seems to be down.
    next_probe: Mutex<Option<Instant>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NoValue(String),
    #[error("its slot is changing hands")]
    Moving,
    #[error("its shard cannot be reached: {0}")]
    Unreachable(String),
}

impl Peer {
    /// Connects at the first call, and again whenever the connection is lost.
    pub fn new(address: &str, config: Arc<ClientConfig>) -> Self {
        let address: Arc<str> = address.into();
        let connect = tower::service_fn(move |_| {
            let (address, config) = (address.clone(), config.clone());
            async move {
                let stream = TcpStream::connect(&*address).await?;
                stream.set_nodelay(true)?;
                let stream = TlsConnector::from(config).connect(tls::peer_name(), stream);
                io::Result::Ok(TokioIo::new(stream.await?))
            }
        });
        // The connector above supplies the address and TLS; tonic only needs some URI.
        let channel = Endpoint::from_static("http://shoal-peer")
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PATIENCE)
            .keep_alive_timeout(PATIENCE)
            .connect_with_connector_lazy(connect);
        Self {
            client: ShardClient::new(channel),
            next_probe: Mutex::default(),
        }
    }

    pub async fn metric(&self, request: MetricRequest) -> Result<MetricValue, Error> {
        if let Some(next_probe) = &mut *self.next_probe.lock() {
            if Instant::now() < *next_probe {
                return Err(Error::Unreachable("the last attempt failed".into()));
            }
            *next_probe = Instant::now() + PATIENCE;
        }
        let answer = self.client.clone().get_metric(request).await;
        let answer = answer.map(tonic::Response::into_inner).map_err(Error::from);
        let is_down = matches!(answer, Err(Error::Unreachable(_)));
        *self.next_probe.lock() = is_down.then(|| Instant::now() + PROBE_EVERY);
        answer
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::NotFound | Code::Aborted => Self::NoValue(status.message().into()),
            Code::FailedPrecondition => Self::Moving,
            _ => Self::Unreachable(status.message().into()),
        }
    }
}
