//! The connections under a client.
//!
//! They are hyper's, since reqwest's layers cost a tenth of a poll. reqwest serves where there is a proxy.

use std::{future::ready, net::IpAddr, pin::Pin, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use http::{
    HeaderValue, Request, Response, Uri,
    header::{CONNECTION, HOST},
    uri::Authority,
};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{
    client::{
        legacy::{self, connect::HttpInfo},
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use reqwest::{
    Body,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};
use rustls::ClientConfig;
use tokio::{sync::Semaphore, time::timeout};
use tower::{BoxError, ServiceExt};
use url::{Host, Url};

use crate::{
    Settings,
    net::{
        metadata::{self, Filter},
        note_proxied, open_connections, tcp,
    },
};

/// Ends a connection attempt that outlives the request that began it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// An HTTP/2 connection survives cancelled requests, so only a ping can show that it is dead.
const PING: Duration = Duration::from_secs(10);

/// How much of a reply a connection takes in while its read waits for memory.
const WINDOW: u32 = 256 << 10;
/// Replies that wait must not fill it, or they would hold up the others on their HTTP/2 connection.
const CONNECTION_WINDOW: u32 = 256 * WINDOW;

/// Each request in flight needs a connection of 30 KiB. Of a server that answers quickly, this many are enough.
const FEW: usize = 8;
/// For one of those few to be free, and for the answer.
const QUICK: Duration = Duration::from_millis(25);

type Sending = BoxFuture<'static, Result<Response<Body>, BoxError>>;

type Sender = Box<dyn Fn(Request<Body>) -> Sending + Send + Sync>;

/// Sends one request, and follows no redirect.
pub(super) struct Wire {
    pooled: Sender,
    /// Keeps no connection, which over HTTP/2 is the only way to have one close.
    unpooled: Sender,
    most_open: usize,
    few: Semaphore,
}

pub(super) struct Route<'a> {
    pub origin: &'a Url,
    /// The `Host` header, where the trigger overrides it.
    pub host: Option<&'a HeaderValue>,
    /// The addresses that must not be dialled.
    pub is_forbidden: Filter,
    /// Whether to use no proxy, whatever the environment says.
    pub is_direct: bool,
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
    pub fn new(route: &Route, tls: ClientConfig, settings: &Settings) -> Result<Self, BoxError> {
        let (origin, proxies) = (route.origin.as_str().parse()?, Matcher::from_env());
        // A server that is reached directly may still redirect to one that is not.
        let others = ["http://other.invalid", "https://other.invalid"].map(Uri::from_static);
        let others = others.iter().filter(|_| route.host.is_none());
        let is_proxied = (others.chain([&origin])).any(|it| proxies.intercept(it).is_some());
        let sender = |idle| match is_proxied && !route.is_direct && !is_local(route.origin) {
            true => Self::proxied(route, tls.clone(), idle, settings),
            false => Self::direct(route, origin.clone(), tls.clone(), idle, settings),
        };
        Ok(Self {
            pooled: sender(idle_connections(settings))?,
            unpooled: sender(0)?,
            most_open: settings.totals.connections,
            few: Semaphore::new(FEW),
        })
    }

    fn proxied(
        route: &Route,
        mut tls: ClientConfig,
        idle: usize,
        settings: &Settings,
    ) -> Result<Sender, BoxError> {
        // Without ALPN a connection speaks HTTP/1.1, where a `Host` header is all that is needed.
        if route.host.is_none() {
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        }
        let is_forbidden = route.is_forbidden;
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .dns_resolver(Resolver(is_forbidden))
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(settings.idle_timeout)
            .pool_max_idle_per_host(idle)
            .http2_initial_stream_window_size(WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .build()?;
        let kept_for = settings.idle_timeout;
        Ok(Box::new(move |request| {
            if let Err(refusal) = check_address(request.uri(), is_forbidden) {
                return ready(Err(refusal)).boxed();
            }
            let client = client.clone();
            let send = async move {
                let server = request.uri().authority().cloned();
                let response = client.execute(request.try_into()?).await?;
                let is_kept = response
                    .headers()
                    .get(CONNECTION)
                    .is_none_or(|it| it != "close");
                if let Some(info) = response.extensions().get::<HttpInfo>().filter(|_| is_kept) {
                    note_proxied(server, info.local_addr(), kept_for, idle);
                }
                reqwest::Result::Ok(response)
            };
            send.map(|it| Ok(it.map_err(reqwest::Error::without_url)?.into()))
                .boxed()
        }))
    }

    /// HTTP/2 takes the host from the request's URI, which is also what hyper dials. So a `Host`
    /// header is moved to the URI, and `origin` is still what is dialled and verified.
    fn direct(
        route: &Route,
        origin: Uri,
        tls: ClientConfig,
        idle: usize,
        settings: &Settings,
    ) -> Result<Sender, BoxError> {
        let is_forbidden = route.is_forbidden;
        let host = route.host.filter(|_| route.origin.scheme() == "https");
        let host = (host.map(|it| Authority::try_from(it.as_bytes()))).transpose()?;
        let origin = host.is_some().then_some(origin);
        // hyper's own connector waits for one address of a family before it tries the next.
        let tcp = tower::service_fn(move |to: Uri| async move {
            let (host, port) = host_and_port(&to);
            let socket = tcp::connect(host, port, is_forbidden).await;
            socket.map(TokioIo::new)
        });
        let https = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http();
        let https = match route.host.is_some() && host.is_none() {
            // It may yet be redirected to HTTPS, with its header.
            true => https.enable_http1().wrap_connector(tcp),
            false => https.enable_all_versions().wrap_connector(tcp),
        };
        let dial = tower::service_fn(move |to: Uri| {
            let (https, to) = (https.clone(), origin.clone().unwrap_or(to));
            Box::pin(async move {
                check_address(&to, is_forbidden)?;
                timeout(CONNECT_TIMEOUT, https.oneshot(to)).await?
            })
        });
        let client = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .http1_max_buf_size(WINDOW as usize / 2)
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(settings.idle_timeout)
            .pool_max_idle_per_host(idle)
            .http2_initial_stream_window_size(WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .build::<_, Body>(dial);
        Ok(Box::new(move |mut request| {
            if let Some(host) = &host {
                let mut uri = request.uri().clone().into_parts();
                uri.authority = Some(host.clone());
                *request.uri_mut() = uri.try_into().expect("only the host has changed");
                request.headers_mut().remove(HOST);
            }
            client
                .request(request)
                .map(|it| Ok(it?.map(Body::wrap)))
                .boxed()
        }))
    }

    /// Has the exchanges of a burst follow each other on a few connections, unless that takes long.
    pub async fn in_turn<T>(&self, mut exchange: Pin<&mut impl Future<Output = T>>) -> T {
        let on_one_of_few = async {
            let _turn = self.few.acquire().await;
            exchange.as_mut().await
        };
        match timeout(QUICK, on_one_of_few).await {
            Ok(outcome) => outcome,
            Err(_) => exchange.await,
        }
    }

    pub fn send(&self, request: Request<Body>) -> Sending {
        match open_connections() < self.most_open {
            true => (self.pooled)(request),
            false => (self.unpooled)(request),
        }
    }
}

fn host_and_port(uri: &Uri) -> (&str, u16) {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let usual = match uri.scheme_str() {
        Some("https") => 443,
        _ => 80,
    };
    (host, uri.port_u16().unwrap_or(usual))
}

/// A host that is written as an address is not looked up, and so passes no resolver.
fn check_address(uri: &Uri, is_forbidden: Filter) -> Result<(), BoxError> {
    let (host, _) = host_and_port(uri);
    let address = host.parse::<IpAddr>().ok();
    Ok(address.map_or(Ok(()), |it| metadata::check(it, is_forbidden))?)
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
    use std::{cell::Cell, pin::pin};

    use futures::future::join_all;
    use tokio::net::TcpListener;

    use super::*;
    use crate::{Backends, ReadError, tls::Tls};

    #[test]
    fn a_uri_without_a_port_has_its_schemes() {
        for (uri, dialled) in [
            ("http://shop.example/", ("shop.example", 80)),
            ("https://shop.example/", ("shop.example", 443)),
            ("https://[::1]:8443/", ("::1", 8443)),
        ] {
            assert_eq!(host_and_port(&Uri::from_static(uri)), dialled);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_takes_few_connections_unless_the_server_is_slow() {
        let backends = Backends::new(Settings::default()).unwrap();
        let route = Route {
            origin: &"http://localhost".parse().unwrap(),
            host: None,
            is_forbidden: |_| true,
            is_direct: true,
        };
        let tls = backends.tls(&Tls::default()).unwrap();
        let wire = Wire::new(&route, tls, backends.settings()).unwrap();
        for (millis, expected) in [(1, FEW), (1000, 64)] {
            let (open, most) = (Cell::new(0), Cell::new(0));
            let exchange = async || {
                open.update(|it| it + 1);
                most.update(|it| it.max(open.get()));
                tokio::time::sleep(Duration::from_millis(millis)).await;
                open.update(|it| it - 1);
            };
            join_all((0..64).map(async |_| wire.in_turn(pin!(exchange())).await)).await;
            assert_eq!(most.get(), expected);
        }
    }

    /// Loopback stands in for the metadata servers, which no test may call.
    #[tokio::test]
    async fn a_forbidden_address_is_not_dialled_in_any_spelling_nor_after_a_redirect() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let backends = Backends::new(Settings::default()).unwrap();
        let tls = || backends.tls(&Tls::default()).unwrap();
        let route = |origin, host| Route {
            origin,
            host,
            is_forbidden: |it| it.to_canonical().is_loopback(),
            is_direct: false,
        };
        let url = |text: String| text.parse::<Url>().unwrap();
        let [by_name, by_address] =
            ["localhost", "127.0.0.1"].map(|it| url(format!("https://{it}:{port}")));
        let (settings, other_name) = (backends.settings(), HeaderValue::from_static("other"));
        let direct = |route| Wire::new(&route, tls(), settings).unwrap().pooled;
        let wires = [
            direct(route(&by_name, None)),
            Wire::proxied(&route(&by_name, None), tls(), 1, settings).unwrap(),
            direct(route(&by_name, Some(&other_name))),
            direct(route(&by_address, Some(&other_name))),
        ];
        let hosts = ["localhost", "127.0.0.1", "2130706433", "[::ffff:7f00:1]"];
        for (wire, host) in wires.iter().flat_map(|wire| hosts.map(|host| (wire, host))) {
            let request = Request::get(url(format!("http://{host}:{port}")).as_str());
            let error = tokio::select! {
                sent = wire(request.body(Body::default()).unwrap()) => sent.unwrap_err(),
                _ = listener.accept() => panic!("{host} was dialled"),
            };
            let said = ReadError::transport(host, &*error).to_string();
            assert!(said.contains("no trigger may call"), "{said}");
        }
        assert!(timeout(Duration::ZERO, listener.accept()).await.is_err());
    }
}
