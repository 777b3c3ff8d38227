//! The process's Prometheus registry, and the metrics that every process has.

use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    core::{Collector, Desc},
    proto::MetricFamily,
};
use tikv_jemalloc_ctl::{epoch, stats};

/// Adds a metric to `/metrics`.
///
/// # Panics
/// If its name is invalid or taken. Names are constants, so the first start shows it.
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let registered = metric.and_then(|m| prometheus::register(Box::new(m.clone())).map(|()| m));
    registered.expect("metric names are valid and distinct")
}

pub fn counter(name: &str, help: &str) -> IntCounter {
    register(IntCounter::new(name, help))
}

pub fn counters(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(Opts::new(name, help), labels))
}

pub fn gauge(name: &str, help: &str) -> IntGauge {
    register(IntGauge::new(name, help))
}

pub fn gauges(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register(IntGaugeVec::new(Opts::new(name, help), labels))
}

/// A histogram of seconds, from a millisecond to half a minute.
pub fn seconds(name: &str, help: &str) -> Histogram {
    let buckets = vec![
        0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    ];
    register(Histogram::with_opts(
        HistogramOpts::new(name, help).buckets(buckets),
    ))
}

/// Adds a gauge whose value is read at each scrape.
pub fn sampled(name: &str, help: &str, read: impl Fn() -> usize + Clone + Send + Sync + 'static) {
    register(IntGauge::new(name, help).map(|gauge| Sampled { gauge, read }));
}

#[derive(Clone)]
struct Sampled<F> {
    gauge: IntGauge,
    read: F,
}

impl<F: Fn() -> usize + Send + Sync> Collector for Sampled<F> {
    fn desc(&self) -> Vec<&Desc> {
        self.gauge.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.gauge.set((self.read)() as i64);
        self.gauge.collect()
    }
}

pub(crate) fn register_process_metrics(runtime: tokio::runtime::Handle) {
    gauges("shoal_build_info", "The version of Shoal.", &["version"])
        .with_label_values(&[env!("CARGO_PKG_VERSION")])
        .set(1);
    sampled("shoal_tasks", "Asynchronous tasks alive.", move || {
        runtime.metrics().num_alive_tasks()
    });
    let allocator = |name, help, read: fn() -> tikv_jemalloc_ctl::Result<usize>| {
        sampled(name, help, move || {
            // jemalloc refreshes its statistics only when asked to.
            let fresh = epoch::advance().and_then(|_| read());
            fresh.expect("jemalloc is built with statistics")
        });
    };
    allocator(
        "shoal_allocator_allocated_bytes",
        "Heap memory in use.",
        stats::allocated::read,
    );
    allocator(
        "shoal_allocator_active_bytes",
        "Memory in pages that hold something in use.",
        stats::active::read,
    );
    allocator(
        "shoal_allocator_resident_bytes",
        "Memory that the allocator holds, in use or not.",
        stats::resident::read,
    );
}
