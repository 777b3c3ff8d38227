//! The process's Prometheus registry, and the metrics that every process has.

use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    core::{Collector, Desc},
    proto::MetricFamily,
};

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
pub fn sampled(name: &str, help: &str, read: impl Fn() -> usize + Send + Sync + 'static) {
    let opts = Opts::new(name, help);
    collected(
        move || IntGauge::with_opts(opts.clone()),
        move |gauge| gauge.set(read() as i64),
    );
}

/// Adds a metric that is made anew and filled at each scrape, so that it keeps no series.
///
/// # Panics
/// As [`register`] does.
pub fn collected<M: Collector + 'static>(
    make: impl Fn() -> prometheus::Result<M> + Send + Sync + 'static,
    fill: impl Fn(&M) + Send + Sync + 'static,
) {
    let registered =
        make().and_then(|empty| prometheus::register(Box::new(Collected { empty, make, fill })));
    registered.expect("metric names are valid and distinct");
}

struct Collected<M, Make, Fill> {
    empty: M,
    make: Make,
    fill: Fill,
}

impl<M, Make, Fill> Collector for Collected<M, Make, Fill>
where
    M: Collector,
    Make: Fn() -> prometheus::Result<M> + Send + Sync,
    Fill: Fn(&M) + Send + Sync,
{
    fn desc(&self) -> Vec<&Desc> {
        self.empty.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let metric = (self.make)().expect("it was made once already");
        (self.fill)(&metric);
        metric.collect()
    }
}

pub(crate) fn register_process_metrics(runtime: tokio::runtime::Handle) {
    let version = env!("CARGO_PKG_VERSION");
    gauges("shoal_build_info", "The version of Shoal.", &["version"])
        .with_label_values(&[version])
        .set(1);
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let labels = ["version", "git_commit", "goversion", "goos", "goarch"];
    let commit = option_env!("SHOAL_GIT_COMMIT").unwrap_or_default();
    gauges("keda_build_info", "The version of Shoal.", &labels)
        .with_label_values(&[version, commit, "", std::env::consts::OS, architecture])
        .set(1);
    sampled("shoal_tasks", "Asynchronous tasks alive.", move || {
        runtime.metrics().num_alive_tasks()
    });
}
