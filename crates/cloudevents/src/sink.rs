//! An HTTP destination, which takes CloudEvents 1.0 in binary mode.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::Method;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::json;
use shoal_api::{CloudEventSourceSpec, CloudEventType, EventSubscription};
use shoal_scalers::{
    Backends, ConfigError, ErrorKind, Settings,
    http::{Address, Client, Endpoint, Request},
    params::Value,
};
use tokio::time::timeout;

use crate::event::Event;

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 256 << 10;
const MAX_URI_BYTES: usize = 4096;
const MAX_CLUSTER_NAME_BYTES: usize = 253;
/// What the HTTP binding escapes in a header, beside all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

/// What all the sinks of a process are made from.
pub struct Sinks {
    cluster_name: String,
    own_namespace: String,
    settings: Settings,
    /// Made for the first sink. Most clusters have none, and it holds the system's roots.
    backends: OnceLock<Result<Backends, ConfigError>>,
}

pub struct Sink {
    client: Arc<Client>,
    address: Address,
    cluster_name: String,
    source: String,
    subscription: EventSubscription,
}

pub struct Failure {
    /// Names the server, but holds nothing of the URL's path, query or login, nor of the reply.
    pub cause: String,
    /// The sink will not take this event, however often it is sent.
    pub is_final: bool,
}

impl Sinks {
    pub fn new(cluster_name: &str, own_namespace: &str, settings: Settings) -> Self {
        Self {
            cluster_name: cluster_name.into(),
            own_namespace: own_namespace.into(),
            settings: Settings {
                // Sinks on one server share a client, and must not wait for each other there.
                max_requests_per_backend: usize::MAX,
                max_reply_bytes: MAX_REPLY_BYTES,
                ..settings
            },
            backends: OnceLock::new(),
        }
    }

    /// The error names the field, for the source's condition.
    pub fn make(&self, spec: CloudEventSourceSpec) -> Result<Sink, String> {
        let destination = spec.destination;
        let Some(http) = destination.http else {
            return Err(match destination.azure_event_grid_topic {
                Some(_) => "spec.destination.azureEventGridTopic: not available in Shoal; use http",
                None => "spec.destination: must have http",
            }
            .into());
        };
        let subscription = spec.event_subscription.unwrap_or_default();
        if !subscription.included_event_types.is_empty()
            && !subscription.excluded_event_types.is_empty()
        {
            let cause = "cannot have both includedEventTypes and excludedEventTypes";
            return Err(format!("spec.eventSubscription: {cause}"));
        }
        let cluster_name = spec.cluster_name.filter(|name| !name.is_empty());
        let cluster_name = cluster_name.unwrap_or_else(|| self.cluster_name.clone());
        at_most(MAX_CLUSTER_NAME_BYTES, "spec.clusterName", &cluster_name)?;

        let field = "spec.destination.http.uri";
        at_most(MAX_URI_BYTES, field, &http.uri)?;
        let address = Address::parse(http.uri.trim()).map_err(|why| format!("{field}: {why}"))?;
        let backends = (self.backends).get_or_init(|| Backends::new(self.settings.clone()));
        let client = Endpoint::new(&address).client(backends.as_ref().map_err(|e| e.to_string())?);
        Ok(Sink {
            client: client.map_err(|why| format!("{field}: {why}"))?,
            address,
            source: format!("/{cluster_name}/{}/keda", self.own_namespace),
            cluster_name,
            subscription,
        })
    }

    /// Frees what the clients of earlier sinks left behind.
    pub fn sweep(&self) {
        if let Some(Ok(backends)) = self.backends.get() {
            backends.sweep();
        }
    }
}

fn at_most(limit: usize, field: &str, text: &str) -> Result<(), String> {
    if text.len() > limit {
        return Err(format!("{field}: must be at most {limit} bytes"));
    }
    Ok(())
}

impl Sink {
    pub fn wants(&self, event_type: CloudEventType) -> bool {
        let included = &self.subscription.included_event_types;
        let excluded = &self.subscription.excluded_event_types;
        (included.is_empty() || included.contains(&event_type)) && !excluded.contains(&event_type)
    }

    pub async fn send(&self, event: &Event) -> Result<(), Failure> {
        let exchange = async {
            let reply = self.client.send(self.request(event)).await?;
            reply.success().map(drop)
        };
        match timeout(REQUEST_LIMIT, exchange).await {
            Ok(outcome) => outcome.map_err(|error| Failure {
                cause: error.to_string(),
                is_final: match error.kind() {
                    // A route that is being deployed answers 404 for a while.
                    ErrorKind::Status(status) => !matches!(status, 404 | 408 | 425 | 429 | 500..),
                    kind => kind == ErrorKind::TooLarge,
                },
            }),
            Err(_) => Err(Failure {
                cause: format!("{:?} did not answer within {REQUEST_LIMIT:?}", self.address),
                is_final: false,
            }),
        }
    }

    fn request(&self, event: &Event) -> Request {
        let (object, kind) = (&event.object, event.object_kind.to_lowercase());
        let (namespace, name) = (object.namespace(), object.name());
        let subject = format!("/{}/{namespace}/{kind}/{name}", self.cluster_name);
        let mut request = Request::new(Method::POST, self.address.url().clone());
        for (header, value) in [
            ("ce-specversion", "1.0"),
            ("ce-id", &event.id.to_string()),
            ("ce-type", &event.event_type.to_string()),
            ("ce-time", &event.time.to_string()),
            ("ce-source", &self.source),
            ("ce-subject", &subject),
            ("content-type", "application/json"),
        ] {
            let value = utf8_percent_encode(value, ESCAPED).to_string();
            let set = request.headers.set(header, &value);
            set.expect("an escaped value is a valid header");
        }
        let data = json!({"reason": event.reason, "message": event.message});
        request.body = data.to_string().into();
        request
    }
}
