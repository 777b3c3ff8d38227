//! The connections to the API server.
//!
//! They are HTTP/1, so that a Lease never waits behind a watch or shares a dead connection with one.

use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ClientBuilder, ConfigExt, DynBody},
};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxService};

/// Longer than between two renewals of a Lease.
const KEEP_UNUSED: Duration = Duration::from_secs(10);
const MAX_BUFFER_BYTES: usize = 32 << 10;

type Stack = BoxService<Request<Body>, Response<Box<DynBody>>, BoxError>;

/// kube's own client keeps every connection of a burst, each with a buffer as large as its longest list made it.
pub(crate) fn builder(config: Config) -> kube::Result<ClientBuilder<Stack>> {
    if config.proxy_url.is_some() {
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let pool = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(KEEP_UNUSED)
        .http1_max_buf_size(MAX_BUFFER_BYTES)
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let boxed = |body| Box::new(BodyExt::map_err(body, BoxError::from)) as Box<DynBody>;
    let stack = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool)
        .map_response(move |response: Response<_>| response.map(boxed));
    Ok(ClientBuilder::new(stack.boxed(), config.default_namespace))
}
