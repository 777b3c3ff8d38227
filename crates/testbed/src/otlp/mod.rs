//! An OTLP receiver in Python, which decodes with OpenTelemetry's own protocol classes.

use std::{collections::BTreeMap, fs, net::SocketAddr};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::{
    Authority, Sandbox, python,
    wait::{self, PATIENCE},
};

const OUTPUT: &str = "requests.jsonl";

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Http,
    Grpc,
    GrpcWithMutualTls,
}

/// One data point. The JSON is protobuf's, so 64-bit integers are strings.
#[derive(Clone, Debug)]
pub struct Point {
    pub resource: BTreeMap<String, Value>,
    pub scope: String,
    pub name: String,
    /// The `gauge`, `sum` or `histogram` that it came in, without its points.
    pub aggregation: Value,
    pub attributes: BTreeMap<String, Value>,
    pub data: Value,
}

pub struct OtlpReceiver {
    sandbox: Sandbox,
    /// In the order of [`Transport`].
    addresses: [SocketAddr; 3],
}

impl OtlpReceiver {
    pub async fn start() -> Result<Self> {
        let mut command = python::command().await?;
        let sandbox = Sandbox::temporary()?;
        let free = || sandbox.free_address();
        let addresses @ [http, grpc, grpc_tls] = [free()?, free()?, free()?];
        let authority = Authority::new("otlp-ca")?;
        let server = authority.server("receiver", &["127.0.0.1"])?;
        let client = authority.client("exporter", None)?;
        sandbox.write("ca.crt", authority.certificate())?;
        sandbox.write("client.crt", client.certificate)?;
        sandbox.write("client.key", client.key)?;
        let settings = json!({
            "httpPort": http.port(), "grpc": grpc, "grpcTls": grpc_tls,
            "authority": authority.certificate(), "certificate": server.certificate, "key": server.key,
            "apiKey": "open sesame", "output": sandbox.write(OUTPUT, "")?,
        });
        command
            .arg(sandbox.write("receiver.py", include_str!("receiver.py"))?)
            .arg(sandbox.write("settings.json", settings.to_string())?);
        sandbox.spawn("otlp-receiver", &mut command)?;
        let ready = wait::until("the OTLP receiver to start", PATIENCE, async || {
            Ok(TcpStream::connect(http).await?)
        });
        sandbox.supervise(ready).await?;
        Ok(Self { sandbox, addresses })
    }

    /// The variables that make a process export here twice a second.
    pub fn env(&self, transport: Transport) -> Vec<(String, String)> {
        let (protocol, scheme) = match transport {
            Transport::Http => ("http/protobuf", "http"),
            Transport::Grpc => ("grpc", "http"),
            Transport::GrpcWithMutualTls => ("grpc", "https"),
        };
        let address = self.addresses[transport as usize];
        let file = |name| self.sandbox.state(name).display().to_string();
        let settings = [
            ("PROTOCOL", protocol.into()),
            ("ENDPOINT", format!("{scheme}://{address}")),
            ("HEADERS", "api-key=open%20sesame".into()),
            ("CERTIFICATE", file("ca.crt")),
            ("CLIENT_CERTIFICATE", file("client.crt")),
            ("CLIENT_KEY", file("client.key")),
        ];
        let settings = settings.map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value));
        let interval = ("OTEL_METRIC_EXPORT_INTERVAL".into(), "500".into());
        settings.into_iter().chain([interval]).collect()
    }

    /// Waits for a point of this instrument that passes `test`.
    pub async fn wait_for(&self, name: &str, test: impl Fn(&Point) -> bool) -> Result<Point> {
        wait::until(format!("a point of {name}"), PATIENCE, async || {
            let points = self.points(name)?;
            let found = points.iter().find(|point| test(point)).cloned();
            found.with_context(|| format!("{:?}", points.last()))
        })
        .await
    }

    fn points(&self, name: &str) -> Result<Vec<Point>> {
        let mut points = Vec::new();
        let text = fs::read_to_string(self.sandbox.state(OUTPUT))?;
        let is_wanted = |line: &&str| line.ends_with('\n') && line.contains(name);
        for line in text.split_inclusive('\n').filter(is_wanted) {
            let request: Value = serde_json::from_str(line)?;
            for resource in list(&request["resourceMetrics"]) {
                for scope in list(&resource["scopeMetrics"]) {
                    let metrics = list(&scope["metrics"]).filter(|metric| metric["name"] == name);
                    points.extend(metrics.flat_map(|metric| points_of(resource, scope, metric)));
                }
            }
        }
        Ok(points)
    }
}

fn points_of(resource: &Value, scope: &Value, metric: &Value) -> Vec<Point> {
    let kinds = ["gauge", "sum", "histogram"].map(|kind| metric.get(kind));
    let mut aggregation = kinds
        .into_iter()
        .flatten()
        .next()
        .cloned()
        .unwrap_or_default();
    let data_points = aggregation["dataPoints"].take();
    let point = |data: &Value| Point {
        resource: attributes(&resource["resource"]),
        scope: text(&scope["scope"]["name"]),
        name: text(&metric["name"]),
        aggregation: aggregation.clone(),
        attributes: attributes(data),
        data: data.clone(),
    };
    list(&data_points).map(point).collect()
}

fn attributes(holder: &Value) -> BTreeMap<String, Value> {
    let pair = |attribute: &Value| {
        let value = attribute["value"].as_object()?.values().next()?;
        Some((text(&attribute["key"]), value.clone()))
    };
    list(&holder["attributes"]).filter_map(pair).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
