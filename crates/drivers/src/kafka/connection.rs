//! Opens a connection to a broker: TCP, TLS, the versions that it speaks, and the login.

use std::time::Duration;

use kafka_protocol::messages::ApiVersionsRequest;
use shoal_backend::{
    Backends, ConfigError, ReadError,
    net::{self, Stream},
    tls::Tls,
};
use shoal_triggers::plan::kafka::{Address, Authenticator};
use tokio::time::{Instant, timeout};

use super::{
    greeting::Greeting,
    sasl,
    wire::{Broken, Versions},
};

/// Longer than a read waits by default, so that a slow moment does not cost the connection.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Limits {
    pub in_flight: usize,
    pub reply_bytes: usize,
    pub idle: Duration,
    /// How long a broker may take to let us in, or to answer, before it is given up.
    pub silence: Duration,
}

pub struct Dialer {
    net: net::Dialer,
    sasl: Option<Authenticator>,
    pub limits: Limits,
}

pub struct Connection {
    pub stream: Box<dyn Stream>,
    pub versions: Versions,
    /// When to stop using it, ahead of the end of its SASL session.
    pub renew_at: Option<Instant>,
}

impl Dialer {
    pub fn new(
        tls: Option<&Tls>,
        sasl: Option<Authenticator>,
        backends: &Backends,
    ) -> Result<Self, ConfigError> {
        let settings = backends.settings();
        Ok(Self {
            net: net::Dialer::new(tls, backends)?,
            sasl,
            limits: Limits {
                in_flight: settings.max_requests_per_backend,
                reply_bytes: settings.max_reply_bytes,
                idle: settings.idle_timeout,
                silence: settings.timeout.max(LEAST_PATIENCE),
            },
        })
    }

    pub async fn dial(&self, broker: &Address) -> Result<Connection, ReadError> {
        let silence = self.limits.silence;
        timeout(silence, self.greet(broker))
            .await
            .map_err(|_| Broken::Silent(silence).at(broker))?
    }

    async fn greet(&self, broker: &Address) -> Result<Connection, ReadError> {
        let mut greeting = Greeting {
            broker,
            stream: self.net.open(broker).await?,
            versions: Versions::initial(),
        };
        greeting.versions = Versions::of(greeting.ask(ApiVersionsRequest::default()).await?)?;
        let start = Instant::now();
        let session = match &self.sasl {
            Some(login) => sasl::log_in(login, &mut greeting).await?,
            None => None,
        };
        Ok(Connection {
            stream: greeting.stream,
            versions: greeting.versions,
            // By then the token, which is renewed at four fifths of its life, has a successor.
            renew_at: session.and_then(|session| start.checked_add(session.mul_f64(0.85))),
        })
    }
}
