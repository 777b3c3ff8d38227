//! The process's Prometheus registry, and the metrics that every process has.

use std::{collections::BTreeMap, sync::OnceLock};

use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, TextEncoder,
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

/// Takes one batch of metrics.
pub type Sink<'a> = &'a mut dyn FnMut(Vec<MetricFamily>);

type Batches = Box<dyn Fn(Sink) + Send + Sync>;
static BATCHES: OnceLock<Batches> = OnceLock::new();

/// Adds series that are too many to hold at once, as the registry would. At each scrape `produce`
/// hands them over in batches, and a family may be in several.
///
/// # Panics
/// If called twice.
pub fn batched(produce: impl Fn(Sink) + Send + Sync + 'static) {
    assert!(
        BATCHES.set(Box::new(produce)).is_ok(),
        "a process has one source of batches"
    );
}

pub(crate) fn gather(sink: Sink) {
    sink(prometheus::gather());
    if let Some(produce) = BATCHES.get() {
        produce(sink);
    }
}

/// The text format, one family after another.
pub(crate) fn render(gather: impl FnOnce(Sink)) -> prometheus::Result<Vec<String>> {
    let (mut texts, mut outcome) = (BTreeMap::<_, Vec<String>>::new(), Ok(()));
    gather(&mut |batch| {
        for family in batch.chunks(1) {
            let pieces = texts.entry(family[0].name().to_owned()).or_default();
            match TextEncoder::new().encode_to_string(family) {
                Ok(text) if pieces.is_empty() => pieces.push(text),
                // HELP and TYPE may stand only once.
                Ok(text) => pieces.extend(text.splitn(3, '\n').nth(2).map(String::from)),
                Err(error) => outcome = Err(error),
            }
        }
    });
    outcome.map(|()| texts.into_values().flatten().collect())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_that_comes_in_batches_is_written_together_under_one_heading() {
        let family = |name: &str, label| {
            let gauges = IntGaugeVec::new(Opts::new(name, "Two\nlines."), &["of"]).unwrap();
            gauges.with_label_values(&[label]).set(1);
            gauges.collect()
        };
        let text = render(|sink| {
            sink([family("a", "x"), family("b", "x")].concat());
            sink(family("a", "y"));
        });
        let expected = "# HELP a Two\\nlines.\n# TYPE a gauge\na{of=\"x\"} 1\na{of=\"y\"} 1\n\
                        # HELP b Two\\nlines.\n# TYPE b gauge\nb{of=\"x\"} 1\n";
        assert_eq!(text.unwrap().concat(), expected);
    }
}
