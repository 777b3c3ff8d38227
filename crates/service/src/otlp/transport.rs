//! Carries one export to the collector, over HTTP or as a unary gRPC call.

use std::{fs, net::IpAddr, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use prost::Message;
use reqwest::{
    Certificate, Client, Identity, Url,
    header::{CONTENT_TYPE, TE},
    redirect::Policy,
};

use super::{
    messages::ExportResponse,
    settings::{Protocol, Settings},
};

const MAX_REPLY_BYTES: usize = 64 << 10;
/// A gRPC message follows a compression flag and its length.
const GRPC_PREFIX_BYTES: usize = 5;

pub struct Transport {
    client: Client,
    protocol: Protocol,
    url: Url,
}

impl Transport {
    pub fn new(settings: Settings) -> Result<Self> {
        let Settings { protocol, url, .. } = settings;
        let mut client = Client::builder()
            .user_agent(concat!("shoal/", env!("CARGO_PKG_VERSION")))
            .default_headers(settings.headers)
            .redirect(Policy::none())
            .timeout(settings.timeout);
        if protocol == Protocol::Grpc {
            client = client.http2_prior_knowledge();
        }
        // A proxy reaches no sidecar, and passes on no HTTP/2 outside a tunnel.
        if is_loopback(&url) || (protocol == Protocol::Grpc && url.scheme() == "http") {
            client = client.no_proxy();
        }
        if let Some(path) = &settings.authority {
            let roots = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
            ensure!(!roots.is_empty(), "{} holds no certificate", path.display());
            client = client.tls_certs_only(roots);
        }
        if let Some((certificate, key)) = &settings.identity {
            let identity = Identity::from_pem(&[read(certificate)?, read(key)?].join(&b'\n'));
            client = client.identity(identity.context("cannot use the OTLP client certificate")?);
        }
        Ok(Self {
            client: client.build().context("cannot make the OTLP client")?,
            protocol,
            url,
        })
    }

    pub async fn send(&self, message: Vec<u8>) -> Result<()> {
        let outcome = self.exchange(message).await;
        outcome.with_context(|| self.url.origin().ascii_serialization())
    }

    async fn exchange(&self, message: Vec<u8>) -> Result<()> {
        let request = self.client.post(self.url.clone());
        let request = match self.protocol {
            Protocol::Http => request
                .header(CONTENT_TYPE, "application/x-protobuf")
                .body(message),
            Protocol::Grpc => {
                let length = u32::try_from(message.len())?.to_be_bytes();
                request
                    .header(CONTENT_TYPE, "application/grpc")
                    .header(TE, "trailers")
                    .body([&[0][..], &length, &message].concat())
            }
        };
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let (head, body) = hyper::Response::from(response).into_parts();
        ensure!(head.status.is_success(), "answered {}", head.status);
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        let body = body.map_err(|_| anyhow!("its answer broke off, or is too long"))?;

        let mut prefix = 0;
        if self.protocol == Protocol::Grpc {
            // A refusal may come as headers alone.
            let code = body.trailers().unwrap_or(&head.headers).get("grpc-status");
            let code = code.context("its answer is not gRPC")?;
            ensure!(code == "0", "answered with the gRPC status {code:?}");
            prefix = GRPC_PREFIX_BYTES;
        }
        // Success is in the status. Some collectors answer in JSON, or with nothing.
        let body = body.to_bytes();
        let reply = ExportResponse::decode(body.get(prefix..).unwrap_or_default());
        let partial = reply.ok().and_then(|reply| reply.partial_success);
        let rejected = partial.map_or(0, |partial| partial.rejected_points);
        ensure!(rejected == 0, "rejected {rejected} points");
        Ok(())
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
