//! Carries one export to the collector, over HTTP or as a unary gRPC call.
//!
//! tonic's client runs on the same HTTP client as the other protocol, and not on a channel of its
//! own, so that both have the same roots, proxy, headers, timeout and bound on replies.

use std::{error::Error, fs, net::IpAddr, path::Path};

use anyhow::{Chain, Context, Result, anyhow, ensure};
use http_body_util::{BodyExt, Collected, Limited};
use hyper::{Request, Response, body::Bytes};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest as Export, ExportMetricsServiceResponse as Reply,
    metrics_service_client::MetricsServiceClient,
};
use prost::Message;
use reqwest::{
    Certificate, Client, Identity, RequestBuilder, Url, header::CONTENT_TYPE, redirect::Policy,
};

use super::settings::{Protocol, Settings};

const MAX_REPLY_BYTES: usize = 64 << 10;
/// Kept from tonic, which panics if it is not base64.
const STATUS_DETAILS: &str = "grpc-status-details-bin";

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

    pub async fn send(&self, export: Export) -> Result<()> {
        let reply = match self.protocol {
            Protocol::Http => self.over_http(export).await,
            Protocol::Grpc => self.over_grpc(export).await,
        };
        let outcome = reply.and_then(|reply| {
            let rejected = reply.partial_success.map_or(0, |p| p.rejected_data_points);
            ensure!(rejected == 0, "rejected {rejected} points");
            Ok(())
        });
        outcome.with_context(|| self.url.origin().ascii_serialization())
    }

    async fn over_http(&self, export: Export) -> Result<Reply> {
        let request = self.client.post(self.url.clone());
        let request = request.header(CONTENT_TYPE, "application/x-protobuf");
        let response = exchange(request.body(export.encode_to_vec())).await?;
        // Success is in the status. Some collectors answer in JSON, or with nothing.
        Ok(Reply::decode(response.into_body().to_bytes()).unwrap_or_default())
    }

    async fn over_grpc(&self, export: Export) -> Result<Reply> {
        let service = tower::service_fn(|call: Request<tonic::body::Body>| {
            let (head, body) = call.into_parts();
            let mut url = self.url.clone();
            url.set_path(head.uri.path());
            let request = self.client.post(url).headers(head.headers);
            async move { exchange(request.body(body.collect().await?.to_bytes())).await }
        });
        match MetricsServiceClient::new(service).export(export).await {
            Ok(response) => Ok(response.into_inner()),
            // A status with a source wraps a failure of `exchange`.
            Err(status) => Err(match status.source() {
                Some(source) => {
                    let causes: Vec<_> = Chain::new(source).map(ToString::to_string).collect();
                    anyhow!(causes.join(": "))
                }
                // The collector's own words are left out, since they may quote a key.
                None => anyhow!("the call ended with the gRPC status {:?}", status.code()),
            }),
        }
    }
}

/// Sends the request, and reads the whole of a successful answer, with its trailers.
async fn exchange(request: RequestBuilder) -> Result<Response<Collected<Bytes>>> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    let (mut head, body) = Response::from(response).into_parts();
    ensure!(head.status.is_success(), "answered {}", head.status);
    head.headers.remove(STATUS_DETAILS);
    let body = body.map_frame(|mut frame| {
        if let Some(trailers) = frame.trailers_mut() {
            trailers.remove(STATUS_DETAILS);
        }
        frame
    });
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    let body = body.map_err(|_| anyhow!("its answer broke off, or is too long"))?;
    Ok(Response::from_parts(head, body))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use axum::{Router, body::Body, routing::post};
    use http_body_util::Full;
    use hyper::HeaderMap;
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::server::Server;

    async fn failure(protocol: &str, timeout: &str, routes: Router) -> String {
        let server = Server::bind(([127, 0, 0, 1], 0).into()).await.unwrap();
        let settings = Settings::read(|name| match name {
            "OTEL_EXPORTER_OTLP_PROTOCOL" => Some(protocol.into()),
            "OTEL_EXPORTER_OTLP_TIMEOUT" => Some(timeout.into()),
            "OTEL_EXPORTER_OTLP_ENDPOINT" => Some(format!("http://{}", server.address().ok()?)),
            _ => None,
        });
        let transport = Transport::new(settings.unwrap()).unwrap();
        tokio::select! {
            outcome = transport.send(Export::default()) => format!("{:#}", outcome.unwrap_err()),
            () = server.serve(routes, CancellationToken::new()) => unreachable!(),
        }
    }

    #[tokio::test]
    async fn both_protocols_have_the_timeout_and_the_bound_on_replies() {
        for protocol in ["http/protobuf", "grpc"] {
            let error = failure(protocol, "50", Router::new().fallback(pending::<()>)).await;
            assert!(error.contains("timed out"), "{error}");
            let long = Router::new().fallback(async || vec![0; MAX_REPLY_BYTES + 1]);
            let error = failure(protocol, "60000", long).await;
            assert!(error.ends_with("too long"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_malformed_grpc_refusal_gives_only_its_code() {
        let fields = [
            ("grpc-status", "16"),
            ("grpc-message", "hunter2"),
            (STATUS_DETAILS, "!"),
        ];
        let fields = fields.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let headers = HeaderMap::from_iter(fields);
        let trailers = ready(Some(Ok(headers.clone())));
        for refusal in [
            post(async || headers),
            post(async || Body::new(Full::<Bytes>::default().with_trailers(trailers))),
        ] {
            let method = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
            let error = failure("grpc", "60000", Router::new().route(method, refusal)).await;
            assert!(error.ends_with("gRPC status Unauthenticated"), "{error}");
        }
    }
}
