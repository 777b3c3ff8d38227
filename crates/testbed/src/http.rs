//! Plain HTTP on loopback that is not tied to the caller's runtime.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use axum::{Router, serve::Listener};
use tokio::sync::oneshot;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves a router from a thread of its own, until dropped.
pub struct LoopbackServer {
    address: SocketAddr,
    scheme: &'static str,
    _stop_on_drop: oneshot::Sender<()>,
}

impl LoopbackServer {
    pub fn start(router: Router) -> Result<Self> {
        Self::start_at(Ipv4Addr::LOCALHOST, router)
    }

    /// For an address in a network namespace of the test's own.
    pub fn start_at(ip: Ipv4Addr, router: Router) -> Result<Self> {
        Self::serve(ip, "http", router, |listener| listener)
    }

    pub(crate) fn serve<L: Listener<Addr = SocketAddr>>(
        ip: Ipv4Addr,
        scheme: &'static str,
        router: Router,
        wrap: impl FnOnce(tokio::net::TcpListener) -> L + Send + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind((ip, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (stop, stopped) = oneshot::channel();
        thread::spawn(move || {
            runtime.block_on(async {
                let listener = wrap(tokio::net::TcpListener::from_std(listener)?);
                tokio::select! {
                    outcome = axum::serve(listener, router) => outcome,
                    _ = stopped => Ok(()),
                }
            })
        });
        Ok(Self {
            address,
            scheme,
            _stop_on_drop: stop,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }
}

/// The body of a successful GET. The client is new each time, as a kept connection would belong
/// to whichever runtime opened it.
pub(crate) async fn get(url: &str, query: &[(&str, &str)]) -> Result<String> {
    let client = reqwest::Client::builder()
        .no_proxy()
        // Loading the machine's roots would cost more than the request.
        .tls_certs_only([])
        .timeout(REQUEST_TIMEOUT)
        .build()?;
    let response = client.get(url).query(query).send().await?;
    let status = response.status();
    let body = response.text().await?;
    ensure!(status.is_success(), "{url} said {status}: {}", body.trim());
    Ok(body)
}
