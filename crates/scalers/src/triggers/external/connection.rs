//! One HTTP/2 connection to an external scaler: made on first use, and remade with backoff.

use std::{
    error::Error,
    iter,
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::time::{Instant, timeout};
use tonic::{
    Response, Status,
    transport::{Channel, Endpoint},
};
use tower::ServiceExt;

use super::proto::external_scaler_client::ExternalScalerClient;
use crate::{
    ConfigError, ErrorKind, ReadError,
    net::{backoff::Backoff, grpc_address::Address},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// gRPC servers hang up on clients that ping more often than every five minutes, or with no call
/// open. So a vanished server is left to TCP's probes, which they do not see.
const PING_EVERY: Duration = Duration::from_secs(6 * 60);
const PROBE_EVERY: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub(super) type Client = ExternalScalerClient<Channel>;

/// How to reach one server.
pub(super) struct Route {
    pub address: Address,
    uri: Uri,
    connector: HttpsConnector<HttpConnector>,
    max_reply_bytes: usize,
}

impl Route {
    /// `tls` is used only if `secure`.
    pub fn new(
        address: Address,
        secure: bool,
        mut tls: ClientConfig,
        max_reply_bytes: usize,
    ) -> Result<Self, ConfigError> {
        let scheme = if secure { "https" } else { "http" };
        let uri = Uri::try_from(format!("{scheme}://{address}"))
            .map_err(|error| ConfigError::new(format!("`scalerAddress` is not valid: {error}")))?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // Split among the host's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(PROBE_EVERY));
        tcp.set_keepalive_interval(Some(PROBE_EVERY));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(LONGEST_SILENCE));
        tls.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self {
            address,
            uri,
            connector: (tcp, tls).into(),
            max_reply_bytes,
        })
    }
}

/// Why a call gave no reply.
pub(super) enum Failure {
    Transport(ReadError),
    /// The server's own error, or a reply that cannot be decoded.
    Status(Status),
}

/// Closes when it is dropped and its last call has ended.
pub(super) struct Connection {
    route: Arc<Route>,
    gate: Arc<Mutex<Gate>>,
    /// Made late, since it needs a runtime.
    client: OnceLock<Client>,
}

impl Connection {
    pub fn new(route: Arc<Route>) -> Self {
        Self {
            route,
            gate: Arc::default(),
            client: OnceLock::new(),
        }
    }

    /// Makes a call, and repeats it once if its connection broke: servers retire connections
    /// routinely, and every call of this service only reads.
    pub async fn call<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let client = || self.client.get_or_init(|| self.new_client()).clone();
        match self.settle(call(client()).await) {
            Err(Failure::Transport(_)) => {}
            outcome => return outcome,
        }
        self.settle(call(client()).await)
    }

    fn settle<T>(&self, outcome: Result<Response<T>, Status>) -> Result<T, Failure> {
        let outcome = outcome
            .map(Response::into_inner)
            .map_err(|status| self.failure(status));
        let mut gate = self.gate.lock();
        match &outcome {
            Err(Failure::Transport(error)) => gate.last_error = Some(error.clone()),
            _ => *gate = Gate::default(),
        }
        outcome
    }

    /// Only a status that was made on this side of the connection has a source.
    pub fn failure(&self, status: Status) -> Failure {
        let Some(source) = status.source() else {
            return Failure::Status(status);
        };
        let dialling = iter::successors(Some(source), |&error| error.source())
            .find_map(|error| error.downcast_ref::<ReadError>().cloned());
        Failure::Transport(
            dialling.unwrap_or_else(|| ReadError::transport(&self.route.address, source)),
        )
    }

    fn new_client(&self) -> Client {
        let (route, gate) = (self.route.clone(), self.gate.clone());
        let dial = tower::service_fn(move |uri| {
            let (route, gate) = (route.clone(), gate.clone());
            async move {
                gate.lock().pass(&route.address)?;
                let dialled = timeout(CONNECT_TIMEOUT, route.connector.clone().oneshot(uri)).await;
                dialled
                    .unwrap_or_else(|elapsed| Err(elapsed.into()))
                    .map_err(|error| ReadError::transport(&route.address, &*error))
                    .inspect_err(|error| gate.lock().last_error = Some(error.clone()))
            }
        });
        let channel = Endpoint::from(self.route.uri.clone())
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(LONGEST_SILENCE)
            .keep_alive_while_idle(false)
            .connect_with_connector_lazy(dial);
        Client::new(channel).max_decoding_message_size(self.route.max_reply_bytes)
    }
}

/// Spaces out dials until the server answers a call. A dial that succeeds proves too little: a
/// server may accept it, and then refuse the client's certificate or not speak gRPC.
#[derive(Default)]
struct Gate {
    backoff: Backoff,
    closed_until: Option<Instant>,
    last_error: Option<ReadError>,
}

impl Gate {
    fn pass(&mut self, address: &Address) -> Result<(), ReadError> {
        let now = Instant::now();
        if self.closed_until.is_some_and(|until| now < until) {
            return Err(self.last_error.clone().unwrap_or_else(|| {
                let message = format!("{address} closed the connection");
                ReadError::new(ErrorKind::Connect, message)
            }));
        }
        self.closed_until = Some(now + self.backoff.next_pause());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::params::Value;

    #[tokio::test(start_paused = true)]
    async fn dials_that_lead_to_no_answer_become_rare_but_never_stop() {
        let address = Address::parse("scaler:9090").unwrap();
        let mut gate = Gate::default();
        let mut dials = 0;
        for _ in 0..6000 {
            dials += usize::from(gate.pass(&address).is_ok());
            tokio::time::advance(Duration::from_millis(100)).await;
        }
        assert!((30..=46).contains(&dials), "{dials} in ten minutes");
    }
}
