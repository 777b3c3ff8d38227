//! Takes a request to its server and follows redirects, as far as its credentials may go.

use std::{borrow::Cow, pin::pin, sync::Arc, time::Instant};

use http::{
    HeaderValue, Method,
    header::{ACCEPT, HOST, LOCATION, USER_AGENT},
};
use url::Url;

use super::{
    endpoint::Endpoint,
    reply::Reply,
    request::Request,
    wire::{Route, Wire},
};
use crate::{
    Allowance, Backends, ConfigError, ErrorKind, ReadError,
    lending::AllowedHosts,
    net::metadata::is_metadata_server,
    stats::{self, HttpCall},
};

const MAX_REDIRECTS: usize = 5;
const AGENT: &str = concat!("shoal/", env!("CARGO_PKG_VERSION"));

pub(super) struct Transport {
    pub endpoint: Endpoint,
    /// The server as errors name it: scheme, host and port.
    pub peer: Arc<str>,
    allowed: Option<Arc<AllowedHosts>>,
    /// Shared by all who call the same server in the same way, whatever they present to it.
    pub wire: Arc<Wire>,
    max_reply_bytes: usize,
}

impl Transport {
    pub fn shared(mut endpoint: Endpoint, backends: &Backends) -> Result<Arc<Self>, ConfigError> {
        endpoint.settle_login()?;
        backends.shared(endpoint, |endpoint| Self::new(endpoint.clone(), backends))
    }

    fn new(endpoint: Endpoint, backends: &Backends) -> Result<Self, ConfigError> {
        backends.may_reach(endpoint.destination())?;
        let settings = backends.settings();
        let peer = endpoint.origin.origin().ascii_serialization();
        let route = Route {
            origin: &endpoint.origin,
            host: endpoint.headers.get(&HOST),
            is_forbidden: match endpoint.is_operators {
                true => |_| false,
                false => is_metadata_server,
            },
            // A proxy would see the operator's own tokens in the clear.
            is_direct: endpoint.is_operators && endpoint.origin.scheme() == "http",
        };
        let (origin, tls) = (endpoint.origin.clone(), endpoint.tls.clone());
        let key = (origin, tls, route.host.cloned(), endpoint.is_operators);
        let wire = backends.unconfined().shared_part(key, |_| {
            Wire::new(&route, backends.tls(&endpoint.tls)?, settings)
                .map_err(|why| ConfigError::new(format!("cannot make a client for {peer}: {why}")))
        })?;
        Ok(Self {
            endpoint,
            peer: peer.into(),
            allowed: backends.allowed_hosts(),
            wire,
            max_reply_bytes: settings.max_reply_bytes,
        })
    }

    /// Any status is a [`Reply`]. The endpoint's query is added to `request`.
    pub async fn send(
        &self,
        request: &mut Cow<'_, Request>,
        allowance: &Allowance,
    ) -> Result<Reply, ReadError> {
        for (name, value) in &self.endpoint.query {
            request
                .to_mut()
                .url
                .query_pairs_mut()
                .append_pair(name, value.expose());
        }
        let mut request = Cow::Borrowed(&**request);
        for _ in 0..=MAX_REDIRECTS {
            self.check_destination(&request).await?;
            let reply = (self.wire)
                .in_turn(pin!(self.exchange(&request, allowance)))
                .await?;
            match redirect(&request, &reply) {
                Some(url) if request.url.scheme() == "https" && url.scheme() != "https" => {
                    return Err(ReadError::reply(format!(
                        "{} redirects to {}, which has no TLS: have it redirect to https://",
                        self.peer_of(&request),
                        url.origin().ascii_serialization()
                    )));
                }
                Some(url) => request.to_mut().url = url,
                None => return Ok(reply),
            }
        }
        Err(ReadError::reply(format!(
            "{} redirects more than {MAX_REDIRECTS} times",
            self.peer_of(&request)
        )))
    }

    /// The server that the request's errors name.
    fn peer_of(&self, request: &Request) -> Arc<str> {
        match &request.replica {
            Some(url) => url.origin().ascii_serialization().into(),
            None => self.peer.clone(),
        }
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
                self.peer_of(request),
                to.origin().ascii_serialization()
            ),
        ))
    }

    async fn exchange(&self, request: &Request, allowance: &Allowance) -> Result<Reply, ReadError> {
        let peer = &self.peer_of(request);
        let mut outgoing = http::Request::new(request.body.clone().into());
        *outgoing.method_mut() = request.method.clone();
        *outgoing.uri_mut() =
            (request.url.as_str().parse()).map_err(|why| ReadError::transport(peer, &why))?;
        let headers = outgoing.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        self.endpoint.headers.write_to(headers);
        request.headers.write_to(headers);
        let mut call = Call {
            started: Instant::now(),
            status: None,
        };
        let response = self
            .wire
            .send(outgoing)
            .await
            .map_err(|error| ReadError::transport(peer, &*error))?;
        call.status = Some(response.status().as_u16());
        drop(call);
        let mut reply = Reply::read(response, peer, self.max_reply_bytes, allowance).await?;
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
        stats::http_call(HttpCall {
            status: self.status,
            duration: self.started.elapsed(),
        });
    }
}
