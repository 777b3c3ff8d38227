//! The adapter's own metrics.

use std::sync::LazyLock;

use prometheus::{Histogram, IntCounter, IntCounterVec};
use shoal_service::metrics::{counter, counters, seconds};

pub struct Metrics {
    pub requests: IntCounterVec,
    pub latency: Histogram,
    pub retries: IntCounter,
    pub refusals: IntCounterVec,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    requests: counters(
        "shoal_adapter_requests_total",
        "Requests for a metric: ok, no_value (the object's fault) or unreachable (Shoal's).",
        &["outcome"],
    ),
    latency: seconds(
        "shoal_adapter_request_seconds",
        "Time to get a metric from its shard.",
    ),
    retries: counter(
        "shoal_adapter_retries_total",
        "Calls repeated because a slot was moving.",
    ),
    refusals: counters(
        "shoal_adapter_refusals_total",
        "Requests refused as unauthenticated (401) or forbidden (403).",
        &["code"],
    ),
});

pub fn register() {
    for outcome in ["ok", "no_value", "unreachable"] {
        METRICS.requests.with_label_values(&[outcome]);
    }
}
