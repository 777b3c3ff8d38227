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
    /// `host` is the `Host` header, where the trigger overrides it.
    pub fn new(
        origin: &Url,
        host: Option<&HeaderValue>,
        mut tls: ClientConfig,
        is_forbidden: Filter,
        settings: &Settings,
    ) -> Result<Self, BoxError> {
        let uri: Uri = origin.as_str().parse()?;
        let proxied = !is_local(origin) && Matcher::from_env().intercept(&uri).is_some();
        match host {
            Some(host) if origin.scheme() == "https" && !proxied => {
                return Ok(Self::renamed(
                    uri,
                    host.as_bytes().try_into()?,
                    tls,
                    settings,
                ));
            }
            // Without ALPN a connection speaks HTTP/1.1, where the header is all that is needed.
            Some(_) => {}
            None => tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()],
        }
        Self::ordinary(origin, tls, is_forbidden, settings)
    }

    fn ordinary(
        origin: &Url,
        tls: ClientConfig,
        is_forbidden: Filter,
        settings: &Settings,
    ) -> Result<Self, BoxError> {
        let mut builder = reqwest::Client::builder();
        if is_local(origin) {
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
            // An address is not looked up.
            let address: Option<IpAddr> = match request.url().host() {
                Some(Host::Ipv4(address)) => Some(address.into()),
                Some(Host::Ipv6(address)) => Some(address.into()),
                _ => None,
            };
            if let Some(Err(refusal)) = address.map(|it| metadata::check(it, is_forbidden)) {
                return Box::pin(ready(Err(refusal.into())));
            }
            let response = client.execute(request);
            Box::pin(async { Ok(response.await.map_err(reqwest::Error::without_url)?) })
        })))
    }

    /// HTTP/2 takes the host from the request's URI, which is also what reqwest dials. This puts
    /// `host` in the URI, and still dials and verifies `origin`.
    fn renamed(origin: Uri, host: Authority, tls: ClientConfig, settings: &Settings) -> Self {
        let https = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_only()
            .enable_all_versions()
            .build();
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
        Self(Box::new(move |request| {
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
        }))
    }

    pub fn send(&self, request: Request) -> Sending {
        self.0(request)
    }
}

fn idle_connections(settings: &Settings) -> usize {
    if settings.keep_alive {
        settings.max_requests_per_backend
    } else {
        0
    }
}

/// A sidecar is never reached through a proxy, as in Go.
/// Loopback, and the addresses at which clouds hand out credentials: no proxy may see those.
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
        let (origin, tls) = (
            "http://localhost".parse().unwrap(),
            backends.tls(&Tls::default()),
        );
        let is_forbidden = |it: IpAddr| it.to_canonical().is_loopback();
        let wire = Wire::new(
            &origin,
            None,
            tls.unwrap(),
            is_forbidden,
            backends.settings(),
        )
        .unwrap();
        for host in ["localhost", "127.0.0.1", "2130706433", "[::ffff:7f00:1]"] {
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
