//! What is asked of many trigger types.

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use shoal_backend::{ErrorKind, ReadError, Scaler};
use shoal_testbed::wait::{self, PATIENCE};

use crate::{
    authority::Authority,
    server::Server,
    spec::{self, Spec, now, value},
};

pub const PASSWORD: &str = "herring-and-sprat";
pub const WRONG: &str = "hunter2";

/// For setting a server up over HTTP.
pub fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()
        .unwrap()
}

/// The body of a reply that must be a success.
pub async fn send(request: reqwest::RequestBuilder) -> Result<String> {
    let reply = request.send().await?;
    let (status, body) = (reply.status(), reply.text().await?);
    ensure!(status.is_success(), "{status}: {body}");
    Ok(body)
}

impl Spec {
    pub async fn reads(&self, expected: f64) -> Result<()> {
        reads(&*self.scaler(), expected).await
    }

    /// Reads once, and checks all that the HPA and the operator are told.
    pub async fn reports(&self, name: &str, target: f64, value: f64, active: bool) -> Result<()> {
        let scaler = self.scaler();
        let (metrics, reading) = (scaler.metrics().await?, scaler.read(now()).await?);
        assert_eq!(
            (
                &*metrics[0].name,
                metrics[0].target,
                reading.value,
                reading.active
            ),
            (name, target, value, active)
        );
        Ok(())
    }

    /// The read must fail with these words, and with no password.
    pub async fn fails(&self, words: &str) -> Result<ErrorKind> {
        says(self.value().await, words)
    }

    /// A read that the server cannot finish.
    pub async fn times_out(&self) -> Result<Box<dyn Scaler>> {
        let scaler = self.clone().with("timeout", "3s").scaler();
        ensure!(says(value(&*scaler).await, "")? == ErrorKind::Timeout);
        Ok(scaler)
    }

    /// The server is refused until its authority is given, or verifying is turned off.
    pub async fn verifies(&self, authority: &str, expected: f64) -> Result<()> {
        self.fails("certificate").await?;
        assert_eq!(self.clone().auth("ca", authority).value().await?, expected);
        assert_eq!(
            self.clone().with("unsafeSsl", "true").value().await?,
            expected
        );
        Ok(())
    }
}

pub fn says(outcome: Result<f64, ReadError>, words: &str) -> Result<ErrorKind> {
    let Err(error) = outcome else {
        bail!("expected an error with {words:?}, but read {outcome:?}");
    };
    let message = format!("{error:?}");
    assert!(
        !message.contains(PASSWORD) && !message.contains(WRONG),
        "{message}"
    );
    ensure!(
        error.to_string().contains(words),
        "{words:?} is not in {message}"
    );
    Ok(error.kind())
}

/// Waits for a value.
pub async fn reads(scaler: &dyn Scaler, expected: f64) -> Result<()> {
    wait::until(format!("the value {expected}"), PATIENCE, async || {
        let seen = value(scaler).await?;
        ensure!(seen == expected, "{seen}");
        Ok(())
    })
    .await
}

/// Waits for an error.
pub async fn fails(scaler: &dyn Scaler, words: &str) -> Result<ErrorKind> {
    wait::until("an error", PATIENCE, async || {
        says(value(scaler).await, words)
    })
    .await
}

/// A relay that puts TLS with this protocol before a port, and its authority.
pub async fn behind_tls(port: u16, protocol: &str) -> (Server, String) {
    let authority = Authority::new("relay");
    let mut config = authority.issue("127.0.0.1").server(None);
    config.alpn_protocols = vec![protocol.into()];
    (Server::relay(port, Some(config)).await, authority.pem())
}

/// 500 triggers in five namespaces share ten connections at most, and leave none.
pub async fn a_crowd_shares(port: u16, at: impl Fn(&str) -> Spec, expected: f64) -> Result<()> {
    let (relay, backends) = (Server::relay(port, None).await, spec::backends());
    let namespaces = ["a", "b", "c", "d", "e"].into_iter().cycle().take(500);
    let build = |namespace| {
        at(relay.address())
            .namespace(namespace)
            .scaler_on(&backends)
    };
    let scalers: Vec<_> = namespaces.map(build).collect();
    for _ in 0..3 {
        let values = try_join_all(scalers.iter().map(|scaler| value(&**scaler))).await?;
        assert_eq!(values, [expected; 500]);
    }
    let most = relay.log().most_open;
    assert!((1..=10).contains(&most), "{most} connections");
    drop(scalers);
    relay.until(|log| log.open == 0).await;
    assert_eq!(backends.open(), 0);
    Ok(())
}
