//! The connections to one external scaler, which all its triggers share.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tonic::{Response, Status};

use super::connection::{Client, Connection, Failure, Route};
use crate::{Backends, ConfigError, net::grpc_address::Address, tls::Tls};

/// The least that HTTP/2 advises a server to allow, and the default of several.
const STREAMS_PER_CONNECTION: usize = 100;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct ServerKey {
    pub address: Address,
    /// `None` for plain text.
    pub tls: Option<Tls>,
}

/// A server limits the calls that one connection has open, and a push stream never ends. So reads
/// have a connection to themselves.
pub(super) struct Server {
    route: Arc<Route>,
    reads: Connection,
    turns: Semaphore,
    /// Each strong reference is one push stream.
    streams: Mutex<Vec<Weak<Connection>>>,
}

impl Server {
    pub fn shared(key: ServerKey, backends: &Backends) -> Result<Arc<Self>, ConfigError> {
        let settings = backends.settings();
        backends.shared(key, |ServerKey { address, tls }| {
            backends.may_dial(&address.host_and_port()?, tls.as_ref())?;
            let config = backends.tls(tls.as_ref().unwrap_or(&Tls::default()))?;
            let limit = settings.max_reply_bytes;
            let route = Arc::new(Route::new(address.clone(), tls.is_some(), config, limit)?);
            Ok(Self {
                reads: Connection::new(route.clone()),
                turns: Semaphore::new(settings.max_requests_per_backend),
                streams: Mutex::default(),
                route,
            })
        })
    }

    pub fn address(&self) -> &Address {
        &self.route.address
    }

    pub async fn call<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let _turn = self.turns.acquire().await;
        self.reads.call(call).await
    }

    /// A connection with room for one more stream, which is taken until this is dropped.
    pub fn connection_for_stream(&self) -> Arc<Connection> {
        let mut streams = self.streams.lock();
        streams.retain(|connection| connection.strong_count() > 0);
        let with_room = streams
            .iter()
            .filter(|connection| connection.strong_count() < STREAMS_PER_CONNECTION)
            .find_map(Weak::upgrade);
        with_room.unwrap_or_else(|| {
            let connection = Arc::new(Connection::new(self.route.clone()));
            streams.push(Arc::downgrade(&connection));
            connection
        })
    }
}
