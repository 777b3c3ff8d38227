//! One backend's client: its credentials, its limits, and the way of a request through them.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::{
    HeaderValue, Method,
    header::{AUTHORIZATION, HOST, LOCATION, USER_AGENT},
};
use tokio::sync::Semaphore;
use url::Url;

use super::{Address, Grant, Headers, Peers, Reply, Tokens, wire::Wire};
use crate::{
    Backends, ConfigError, ErrorKind, HttpCall, ReadError, Secret,
    flights::{Flights, Sent},
    lending::{AllowedHosts, Destination},
    net::metadata::{Filter, is_metadata_server},
    observe,
    tls::Tls,
};

const MAX_REDIRECTS: usize = 5;
const AGENT: &str = concat!("shoal/", env!("CARGO_PKG_VERSION"));

/// A server and all that is presented to it. Triggers with equal endpoints share one [`Client`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoint {
    origin: Url,
    login: Option<(Secret, Secret)>,
    pub tls: Tls,
    /// Sent with every request.
    pub headers: Headers,
    /// Added to the query of every request.
    pub query: Vec<(String, Secret)>,
    pub oauth: Option<Box<Grant>>,
    /// Set if the server sends its clients on to others of its cluster. Those get its credentials.
    pub peers: Option<Peers>,
    /// Set for a server that the operator logs in to itself, which may be its node's metadata server.
    pub(crate) is_operators: bool,
}

impl Endpoint {
    pub fn new(address: &Address) -> Self {
        let mut origin = address.url().clone();
        origin.set_path("");
        origin.set_query(None);
        Self {
            origin,
            login: address.login().cloned(),
            tls: Tls::default(),
            headers: Headers::default(),
            query: Vec::new(),
            oauth: None,
            peers: None,
            is_operators: false,
        }
    }

    pub fn client(mut self, backends: &Backends) -> Result<Arc<Client>, ConfigError> {
        if let Some((username, password)) = self.login.take()
            && self.headers.get(&AUTHORIZATION).is_none()
        {
            self.headers
                .set_basic(username.expose(), password.expose())
                .map_err(ConfigError::new)?;
        }
        backends.shared(self, |endpoint| Client::new(endpoint.clone(), backends))
    }

    pub(crate) fn destination(&self) -> Destination<'_> {
        self.destination_of(&self.origin)
    }

    fn destination_of<'a>(&'a self, url: &'a Url) -> Destination<'a> {
        // A proxy in front of the server may choose another by any of these.
        let renames = |(name, _): (&str, _)| {
            matches!(
                name,
                "host" | "forwarded" | "x-forwarded-host" | "x-original-host"
            )
        };
        Destination {
            is_renamed: self.headers.iter().any(renames),
            ..Destination::of_url(url, &self.tls)
        }
    }

    fn may_be_quoted_in(&self, body: &[u8]) -> bool {
        let body = String::from_utf8_lossy(body);
        !self.query.is_empty() || self.headers.iter().any(|(_, value)| body.contains(value))
    }

    fn is_anonymous(&self) -> bool {
        self.headers.is_empty()
            && self.query.is_empty()
            && self.oauth.is_none()
            && self.tls.cert.is_none()
    }
}

/// A request to a client's own server.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Headers,
    pub body: Bytes,
    /// Takes the place of the endpoint's origin for this request.
    replica: Option<Url>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: Headers::default(),
            body: Bytes::new(),
            replica: None,
        }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn post(url: Url, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        Self {
            body,
            ..Self::new(Method::POST, url)
        }
        .with("Content-Type", content_type)
    }

    pub fn json(url: Url, body: &serde_json::Value) -> Self {
        Self::post(url, "application/json", body.to_string())
    }

    pub fn form<K: AsRef<str>, V: AsRef<str>>(
        url: Url,
        fields: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let body = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        Self::post(url, "application/x-www-form-urlencoded", body)
    }

    pub fn with(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers
            .set(name, value)
            .expect("Shoal's own headers are valid");
        self
    }

    /// Sets a header whose value came from outside.
    pub fn prove(&mut self, name: &str, value: &str) -> Result<(), ReadError> {
        (self.headers.set(name, value))
            .map_err(|why| ReadError::new(ErrorKind::Auth, format!("the credential {why}")))
    }

    pub fn bear(&mut self, token: &Secret) -> Result<(), ReadError> {
        self.prove("Authorization", &format!("Bearer {}", token.expose()))
    }

    /// Writes the query's spaces in the one way that every signature's check agrees on.
    pub(crate) fn escape_spaces(&mut self) {
        let query = self.url.query().map(|query| query.replace('+', "%20"));
        self.url.set_query(query.as_deref());
    }
}

/// Its connections close when it is dropped. It sets no timeout: a read is cancelled from outside.
pub struct Client {
    pub(super) endpoint: Endpoint,
    /// The server as errors name it: scheme, host and port.
    pub(super) peer: Arc<str>,
    allowed: Option<Arc<AllowedHosts>>,
    wire: Wire,
    tokens: Option<Arc<Tokens>>,
    turns: Semaphore,
    flights: Flights<Url, Result<Reply, ReadError>>,
    max_reply_bytes: usize,
}

impl Client {
    fn new(endpoint: Endpoint, backends: &Backends) -> Result<Self, ConfigError> {
        backends.may_reach(endpoint.destination())?;
        let settings = backends.settings();
        let peer = endpoint.origin.origin().ascii_serialization();
        let tls = backends.tls(&endpoint.tls)?;
        let is_forbidden: Filter = match endpoint.is_operators {
            true => |_| false,
            false => is_metadata_server,
        };
        let host = endpoint.headers.get(&HOST);
        let wire =
            Wire::new(&endpoint.origin, host, tls, is_forbidden, settings).map_err(|error| {
                ConfigError::new(format!("cannot make a client for {peer}: {error}"))
            })?;
        let grant = endpoint.oauth.as_deref().cloned();
        Ok(Self {
            tokens: grant
                .map(|grant| Tokens::shared(grant, backends))
                .transpose()?,
            endpoint,
            peer: peer.into(),
            allowed: backends.allowed_hosts(),
            wire,
            turns: Semaphore::new(
                settings
                    .max_requests_per_backend
                    .min(Semaphore::MAX_PERMITS),
            ),
            flights: Flights::default(),
            max_reply_bytes: settings.max_reply_bytes,
        })
    }

    /// Gets `url`, or shares the reply of a call for it that is under way.
    pub async fn get(&self, url: &Url) -> Result<Reply, ReadError> {
        let call = |sent| self.send_shared(Request::get(url.clone()), Some(sent));
        self.flights.share(url, call).await
    }

    /// Like [`get`](Self::get), from one of the pods behind the client's server. The pod is given the
    /// server's credentials.
    pub async fn get_from_replica(&self, url: &Url) -> Result<Reply, ReadError> {
        let call = |sent| {
            let request = Request {
                replica: Some(url.clone()),
                ..Request::get(url.clone())
            };
            self.send_shared(request, Some(sent))
        };
        self.flights.share(url, call).await
    }

    /// Sends a request of its own. Any status is a [`Reply`]; see [`Reply::success`].
    pub fn send(&self, request: Request) -> impl Future<Output = Result<Reply, ReadError>> {
        self.send_shared(request, None)
    }

    pub(super) async fn send_shared(
        &self,
        request: Request,
        sent: Option<Sent>,
    ) -> Result<Reply, ReadError> {
        let token = match &self.tokens {
            Some(tokens) => Some(tokens.get().await?),
            None => None,
        };
        let reply = self.send_as(request, token, sent).await?;
        if let Some(tokens) = &self.tokens
            && reply.status == http::StatusCode::UNAUTHORIZED
        {
            tokens.refused().await;
        }
        Ok(reply)
    }

    pub(super) async fn send_as(
        &self,
        mut request: Request,
        token: Option<Secret>,
        sent: Option<Sent>,
    ) -> Result<Reply, ReadError> {
        if let Some(token) = token {
            let unusable = |why| ReadError::new(ErrorKind::Auth, format!("the OAuth token {why}"));
            request
                .headers
                .set_bearer(token.expose())
                .map_err(unusable)?;
        }
        for (name, value) in &self.endpoint.query {
            request
                .url
                .query_pairs_mut()
                .append_pair(name, value.expose());
        }
        // The semaphore is never closed, so this always holds a permit.
        let _turn = self.turns.acquire().await;
        if let Some(sent) = sent {
            sent.record();
        }
        for _ in 0..=MAX_REDIRECTS {
            self.check_destination(&request).await?;
            let reply = self.exchange(&request).await?;
            match redirect(&request, &reply) {
                Some(url) if request.url.scheme() == "https" && url.scheme() != "https" => {
                    return Err(ReadError::reply(format!(
                        "{} redirects to {}, which has no TLS: have it redirect to https://",
                        self.peer,
                        url.origin().ascii_serialization()
                    )));
                }
                Some(url) => request.url = url,
                None => return Ok(reply),
            }
        }
        Err(ReadError::reply(format!(
            "{} redirects more than {MAX_REDIRECTS} times",
            self.peer
        )))
    }

    /// Credentials go to the endpoint's own origin, to HTTPS on the same host, or to its peers.
    async fn check_destination(&self, request: &Request) -> Result<(), ReadError> {
        let from = request.replica.as_ref().unwrap_or(&self.endpoint.origin);
        let to = &request.url;
        let same_origin = from.scheme() == to.scheme() && from.port() == to.port();
        let upgrade = from.scheme() == "http" && to.scheme() == "https" && to.port().is_none();
        let anonymous =
            self.endpoint.is_anonymous() && request.headers.is_empty() && request.body.is_empty();
        if anonymous || (from.host() == to.host() && (same_origin || upgrade)) {
            return Ok(());
        }
        if let Some(allowed) = self.allowed.as_ref().filter(|_| from.host() == to.host()) {
            // The lender may have allowed only one of this host's ports.
            (allowed.allow(self.endpoint.destination_of(to)))
                .map_err(|why| ReadError::new(ErrorKind::Refused, why))?;
        }
        let mut cure = "";
        if let Some(peers) = &self.endpoint.peers {
            if Box::pin(peers.include(from, to)).await {
                return Ok(());
            }
            cure = ": if that host is of the same cluster, list it in the TriggerAuthentication's `peerHosts`";
        }
        Err(ReadError::new(
            ErrorKind::Refused,
            format!(
                "{} redirects to {}, where the trigger's credentials and headers are not sent{cure}",
                self.peer,
                to.origin().ascii_serialization()
            ),
        ))
    }

    async fn exchange(&self, request: &Request) -> Result<Reply, ReadError> {
        let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
        let headers = outgoing.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        self.endpoint.headers.write_to(headers);
        request.headers.write_to(headers);
        if !request.body.is_empty() {
            *outgoing.body_mut() = Some(request.body.clone().into());
        }

        let mut call = Call {
            started: Instant::now(),
            status: None,
        };
        let response = self
            .wire
            .send(outgoing)
            .await
            .map_err(|error| ReadError::transport(&self.peer, &*error))?;
        call.status = Some(response.status().as_u16());
        drop(call);
        let mut reply = Reply::read(response, &self.peer, self.max_reply_bytes).await?;
        // A server quotes what it cannot parse, and the tenant may say where a lent key is put.
        if self.allowed.is_some()
            && !reply.status.is_success()
            && self.endpoint.may_be_quoted_in(&reply.body)
        {
            reply.body.clear();
        }
        Ok(reply)
    }
}

fn redirect(request: &Request, reply: &Reply) -> Option<Url> {
    let follows = match reply.status.as_u16() {
        301..=303 => request.method == Method::GET,
        307 | 308 => true,
        _ => false,
    };
    let location = reply.headers.get(LOCATION).filter(|_| follows)?;
    request.url.join(location.to_str().ok()?).ok()
}

/// Reports a request when dropped, so that one that is cancelled is counted too.
struct Call {
    started: Instant,
    status: Option<u16>,
}

impl Drop for Call {
    fn drop(&mut self) {
        observe::http_call(HttpCall {
            status: self.status,
            duration: self.started.elapsed(),
        });
    }
}
