//! The connections under a client.

use std::time::Duration;

use futures::future::BoxFuture;
use http::{HeaderValue, Uri, header::HOST, uri::Authority};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{
    client::{legacy, proxy::matcher::Matcher},
    rt::{TokioExecutor, TokioTimer},
};
use reqwest::{Body, Request, Response, redirect::Policy};
use rustls::ClientConfig;
use tower::{BoxError, ServiceExt};
use url::{Host, Url};

use crate::Settings;

/// Ends a connection attempt that outlives the request that began it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// An HTTP/2 connection survives cancelled requests, so only a ping can show that it is dead.
const PING: Duration = Duration::from_secs(10);

type Sending = BoxFuture<'static, Result<Response, BoxError>>;

/// Sends one request, and follows no redirect.
pub(super) struct Wire(Box<dyn Fn(Request) -> Sending + Send + Sync>);

impl Wire {
    /// `host` is the `Host` header, where the trigger overrides it.
    pub fn new(
        origin: &Url,
        host: Option<&HeaderValue>,
        mut tls: ClientConfig,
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
        Self::ordinary(origin, tls, settings)
    }

    fn ordinary(origin: &Url, tls: ClientConfig, settings: &Settings) -> Result<Self, BoxError> {
        let mut builder = reqwest::Client::builder();
        if is_local(origin) {
            builder = builder.no_proxy();
        }
        let client = builder
            .tls_backend_preconfigured(tls)
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(settings.idle_timeout)
            .pool_max_idle_per_host(idle_connections(settings))
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .build()?;
        Ok(Self(Box::new(move |request| {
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
