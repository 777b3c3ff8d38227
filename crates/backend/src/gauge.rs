//! The usual scaler: one number, which is active above a threshold.

use async_trait::async_trait;

use crate::{Metric, Read, ReadError, Reading, Scaler, Source};

/// Reads one number from a backend.
pub trait Measure: Send + Sync + 'static {
    fn value(&self) -> impl Future<Output = Result<f64, ReadError>> + Send;
}

pub fn gauge(metric: Metric, activation: f64, measure: impl Measure) -> Source {
    Source::external(Gauge {
        metric,
        activation,
        measure,
    })
}

struct Gauge<M> {
    metric: Metric,
    activation: f64,
    measure: M,
}

#[async_trait]
impl<M: Measure> Scaler for Gauge<M> {
    async fn metrics(&self) -> Result<Vec<Metric>, ReadError> {
        Ok(vec![self.metric.clone()])
    }

    async fn read(&self, _: Read<'_>) -> Result<Reading, ReadError> {
        let value = (self.measure.value().await).map_err(|error| error.judged(self.activation))?;
        Ok(Reading::active_above(value, self.activation))
    }
}
