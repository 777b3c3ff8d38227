//! The connections under a client.

use std::{future::ready, net::IpAddr, time::Duration};

use futures::future::BoxFuture;
use http::{HeaderValue, Uri, header::HOST, uri::Authority};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{
    client::{legacy, proxy::matcher::Matcher},
    rt::{TokioExecutor, TokioTimer},
};
use reqwest::{
    Body, Request, Response,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};
use rustls::ClientConfig;
use tower::{BoxError, ServiceExt};
use url::{Host, Url};

use crate::{
    Settings,
    net::metadata::{self, Filter},
};

/// Ends a connection attempt that outlives the request that began it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// An HTTP/2 connection survives cancelled requests, so only a ping can show that it is dead.
const PING: Duration = Duration::from_secs(10);

type Sending = BoxFuture<'static, Result<Response, BoxError>>;

/// Sends one request, and follows no redirect.
pub(super) struct Wire(Box<dyn Fn(Request) -> Sending + Send + Sync>);

pub(super) struct Route<'a> {
    pub origin: &'a Url,
    /// The `Host` header, where the trigger overrides it.
    pub host: Option<&'a HeaderValue>,
    /// The addresses that must not be dialled.
    pub is_forbidden: Filter,
    /// Whether to use no proxy, whatever the environment says.
    pub is_direct: bool,
}

impl Route<'_> {
    fn may_be_proxied(&self) -> bool {
        !self.is_direct && !is_local(self.origin)
    }
}

struct Resolver(Filter);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let is_forbidden = self.0;
        Box::pin(async move {
            let found = metadata::look_up(name.as_str(), 0, is_forbidden).await?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

impl Wire {
    pub fn new(
        route: &Route,
        mut tls: ClientConfig,
        settings: &Settings,
    ) -> Result<Self, BoxError> {
        let uri: Uri = route.origin.as_str().parse()?;
        let proxied = route.may_be_proxied() && Matcher::from_env().intercept(&uri).is_some();
        match route.host {
            Some(host) if route.origin.scheme() == "https" && !proxied => {
                return Self::renamed(route, host.as_bytes().try_into()?, tls, settings);
            }
            // Without ALPN a connection speaks HTTP/1.1, where the header is all that is needed.
            Some(_) => {}
            None => tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()],
        }
        Self::ordinary(route, tls, settings)
    }

    fn ordinary(route: &Route, tls: ClientConfig, settings: &Settings) -> Result<Self, BoxError> {
        let is_forbidden = route.is_forbidden;
        let mut builder = reqwest::Client::builder();
        if !route.may_be_proxied() {
            builder = builder.no_proxy();
        }
        let client = builder
            .tls_backend_preconfigured(tls)
            .dns_resolver(Resolver(is_forbidden))
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(settings.idle_timeout)
            .pool_max_idle_per_host(idle_connections(settings))
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .build()?;
        Ok(Self(Box::new(move |request| {
            let address = address_in(request.url());
            if let Some(Err(refusal)) = address.map(|it| metadata::check(it, is_forbidden)) {
                return Box::pin(ready(Err(refusal.into())));
            }
            let response = client.execute(request);
            Box::pin(async { Ok(response.await.map_err(reqwest::Error::without_url)?) })
        })))
    }

    /// HTTP/2 takes the host from the request's URI, which is also what reqwest dials. This puts
    /// `host` in the URI, and still dials and verifies `origin`.
    fn renamed(
        route: &Route,
        host: Authority,
        tls: ClientConfig,
        settings: &Settings,
    ) -> Result<Self, BoxError> {
        let origin: Uri = route.origin.as_str().parse()?;
        let is_forbidden = route.is_forbidden;
        if let Some(address) = address_in(route.origin) {
            metadata::check(address, is_forbidden)?;
        }
        let look_up = tower::service_fn(move |name: legacy::connect::dns::Name| async move {
            let found = metadata::look_up(name.as_str(), 0, is_forbidden).await;
            found.map(Vec::into_iter)
        });
        let mut tcp = legacy::connect::HttpConnector::new_with_resolver(look_up);
        tcp.enforce_http(false);
        let https = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_only()
            .enable_all_versions()
            .wrap_connector(tcp);
        let dial = tower::service_fn(move |_: Uri| {
            let connecting = https.clone().oneshot(origin.clone());
            Box::pin(async { tokio::time::timeout(CONNECT_TIMEOUT, connecting).await? })
        });
        let client = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(settings.idle_timeout)
            .pool_max_idle_per_host(idle_connections(settings))
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .build::<_, Body>(dial);
        Ok(Self(Box::new(move |request| {
            let (client, host) = (client.clone(), host.clone());
            Box::pin(async move {
                let mut request =
                    http::Request::try_from(request).map_err(reqwest::Error::without_url)?;
                let mut uri = request.uri().clone().into_parts();
                uri.authority = Some(host);
                *request.uri_mut() = uri.try_into()?;
                request.headers_mut().remove(HOST);
                Ok(client.request(request).await?.map(Body::wrap).into())
            })
        })))
    }

    pub fn send(&self, request: Request) -> Sending {
        self.0(request)
    }
}

/// A host that is written as an address is not looked up, and so passes no resolver.
fn address_in(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

fn idle_connections(settings: &Settings) -> usize {
    if settings.keep_alive {
        settings.max_requests_per_backend
    } else {
        0
    }
}

/// Loopback, as in Go, and the addresses at which clouds hand out credentials: no proxy may see those.
fn is_local(origin: &Url) -> bool {
    origin.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback() || address.is_link_local(),
        Host::Ipv6(address) => address.is_loopback() || address.segments()[..2] == [0xfd00, 0xec2],
    })
}

#[cfg(test)]
mod tests {
    use tokio::{net::TcpListener, time::timeout};

    use super::*;
    use crate::{Backends, ReadError, tls::Tls};

    /// Loopback stands in for the metadata servers, which no test may call.
    #[tokio::test]
    async fn a_forbidden_address_is_not_dialled_in_any_spelling_nor_after_a_redirect() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let backends = Backends::new(Settings::default()).unwrap();
        let wire = |origin: &str, host: Option<&HeaderValue>| {
            let route = Route {
                origin: &origin.parse().unwrap(),
                host,
                is_forbidden: |it| it.to_canonical().is_loopback(),
                is_direct: false,
            };
            let tls = backends.tls(&Tls::default()).unwrap();
            Wire::new(&route, tls, backends.settings())
        };
        let other_name = HeaderValue::from_static("other");
        assert!(wire("https://127.0.0.1", Some(&other_name)).is_err());
        let renamed = wire(&format!("https://localhost:{port}"), Some(&other_name)).unwrap();
        let ordinary = wire("http://localhost", None).unwrap();
        let hosts = ["localhost", "127.0.0.1", "2130706433", "[::ffff:7f00:1]"];
        let cases = hosts.map(|host| (&ordinary, host));
        for (wire, host) in cases.into_iter().chain([(&renamed, "localhost")]) {
            let url = format!("http://{host}:{port}").parse().unwrap();
            let error = tokio::select! {
                sent = wire.send(Request::new(http::Method::GET, url)) => sent.unwrap_err(),
                _ = listener.accept() => panic!("{host} was dialled"),
            };
            let said = ReadError::transport(host, &*error).to_string();
            assert!(said.contains("no trigger may call"), "{said}");
        }
        assert!(timeout(Duration::ZERO, listener.accept()).await.is_err());
    }
}
