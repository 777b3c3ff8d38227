//! Pushes the `keda_*` metrics to an OpenTelemetry collector, under KEDA's instrument names.
//!
//! Each export is converted from the Prometheus registry, so no series is kept twice, and one that
//! leaves `/metrics` leaves the export too. A failed export is not repeated: sums are cumulative,
//! and the next one makes up for it.

mod instruments;
mod settings;
mod transport;

use std::{env, time::Duration};

use opentelemetry_proto::tonic::{
    collector::metrics::v1::ExportMetricsServiceRequest,
    common::v1::{InstrumentationScope, KeyValue},
    metrics::v1::{Metric, ResourceMetrics, ScopeMetrics},
    resource::v1::Resource,
};
use prometheus::IntCounter;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use self::{
    instruments::{Span, text},
    settings::Settings,
    transport::Transport,
};
use crate::metrics::counter;

/// The name of KEDA's meter.
const SCOPE: &str = "keda-open-telemetry-metrics";

pub(crate) struct Exporter {
    transport: Transport,
    interval: Duration,
    resource: Vec<KeyValue>,
    started: u64,
    failures: IntCounter,
}

impl Exporter {
    pub fn from_env() -> anyhow::Result<Self> {
        let settings = Settings::read(|name| env::var(name).ok())?;
        let resource = settings.resource.iter();
        Ok(Self {
            resource: resource.map(|(k, v)| text(k, v)).collect(),
            interval: settings.interval,
            transport: Transport::new(settings)?,
            started: now(),
            failures: counter(
                "shoal_otlp_export_failures_total",
                "Exports that the OpenTelemetry collector did not take in full.",
            ),
        })
    }

    pub async fn run(self) {
        let mut ticks = interval_at(Instant::now() + self.interval, self.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut was_failing = false;
        loop {
            ticks.tick().await;
            let outcome = self.export().await;
            match &outcome {
                Err(error) if !was_failing => tracing::warn!("cannot export over OTLP: {error:#}"),
                Ok(()) if was_failing => tracing::info!("exporting over OTLP again"),
                _ => {}
            }
            was_failing = outcome.is_err();
            self.failures.inc_by(was_failing.into());
        }
    }

    async fn export(&self) -> anyhow::Result<()> {
        // Gathering keeps pace with sending, so only a batch or two is held at a time.
        let (sender, mut batches) = tokio::sync::mpsc::channel(1);
        let gathering = tokio::task::spawn_blocking(move || {
            crate::metrics::gather(&mut |batch| drop(sender.blocking_send(batch)));
        });
        let span = Span {
            start: self.started,
            end: now(),
        };
        while let Some(batch) = batches.recv().await {
            for metric in batch
                .iter()
                .flat_map(|family| instruments::convert(family, span))
                .collect::<Vec<_>>()
            {
                self.transport.send(self.request(metric)).await?;
            }
        }
        gathering.await?;
        Ok(())
    }

    fn request(&self, metric: Metric) -> ExportMetricsServiceRequest {
        ExportMetricsServiceRequest {
            resource_metrics: vec![ResourceMetrics {
                resource: Some(Resource {
                    attributes: self.resource.clone(),
                    ..Default::default()
                }),
                scope_metrics: vec![ScopeMetrics {
                    scope: Some(InstrumentationScope {
                        name: SCOPE.into(),
                        ..Default::default()
                    }),
                    metrics: vec![metric],
                    ..Default::default()
                }],
                ..Default::default()
            }],
        }
    }
}

/// Nanoseconds since 1970.
fn now() -> u64 {
    jiff::Timestamp::now().as_nanosecond() as u64
}
