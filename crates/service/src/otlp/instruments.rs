//! KEDA's OpenTelemetry instruments, and how each follows from a Prometheus metric.

use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value::Value},
    metrics::v1::{
        self as otlp,
        AggregationTemporality::Cumulative,
        HistogramDataPoint, Metric, NumberDataPoint,
        metric::Data,
        number_data_point::Value::{AsDouble, AsInt},
    },
};
use prometheus::proto::{Metric as Series, MetricFamily, MetricType};

use self::{Form::*, Labels::*};

/// With the longest names that Kubernetes allows, still under the 4 MiB that collectors take.
const POINTS_PER_REQUEST: usize = 2000;

/// The Prometheus metric, then the instrument. Those that KEDA has deprecated follow their successors.
#[rustfmt::skip]
const INSTRUMENTS: [(&str, &str, Form, Labels); 20] = [
    ("keda_build_info", "keda.build.info", WholeGauge, Same),
    ("keda_scaler_active", "keda.scaler.active", Gauge, OfScaler),
    ("keda_scaler_metrics_value", "keda.scaler.metrics.value", Gauge, OfScaler),
    ("keda_scaler_metrics_latency_seconds", "keda.scaler.metrics.latency.seconds", Gauge, OfScaler),
    ("keda_scaler_metrics_latency_seconds", "keda.scaler.metrics.latency", Millis, OfScaler),
    ("keda_scaler_detail_errors_total", "keda.scaler.errors", Counter, OfScaler),
    ("keda_scaler_empty_upstream_responses_total", "keda.scaler.empty.upstream.responses", Counter, OfEmptyResponse),
    ("keda_scaler_http_requests_total", "keda.scaler.http.requests.count", Counter, Same),
    ("keda_scaler_http_request_duration_seconds", "keda.scaler.http.request.duration.seconds", Histogram, Same),
    ("keda_scaled_object_paused", "keda.scaled.object.paused", Gauge, Same),
    ("keda_scaled_object_errors_total", "keda.scaledobject.errors", Counter, Same),
    ("keda_scaled_job_errors_total", "keda.scaledjob.errors", Counter, Same),
    ("keda_trigger_registered_total", "keda.trigger.registered.count", UpDownCounter, Same),
    ("keda_trigger_registered_total", "keda.trigger.totals", UpDownCounter, Same),
    ("keda_resource_registered_total", "keda.resource.registered.count", UpDownCounter, Same),
    ("keda_resource_registered_total", "keda.resource.totals", UpDownCounter, Same),
    ("keda_internal_scale_loop_latency_seconds", "keda.internal.scale.loop.latency.seconds", Gauge, Renamed("resource", "name")),
    ("keda_internal_scale_loop_latency_seconds", "keda.internal.scale.loop.latency", Millis, Renamed("resource", "name")),
    ("keda_cloudeventsource_events_emitted_total", "keda.cloudeventsource.events.emitted.count", Counter, Renamed("cloudeventsource", "cloudEventSource")),
    ("keda_cloudeventsource_events_queued", "keda.cloudeventsource.events.queued", Gauge, Same),
];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Gauge,
    WholeGauge,
    /// A gauge of seconds, sent as whole milliseconds.
    Millis,
    Counter,
    UpDownCounter,
    Histogram,
}

/// How a series' labels become attributes.
#[derive(Clone, Copy)]
enum Labels {
    Same,
    Renamed(&'static str, &'static str),
    /// The `type` label is left out, and decides what two others are called.
    OfScaler,
    OfEmptyResponse,
}

/// What cumulative values cover, in nanoseconds since 1970.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

/// The family's instruments, if it has any, in pieces that each fit a request.
pub fn convert(family: &MetricFamily, span: Span) -> impl Iterator<Item = Metric> {
    let instruments = INSTRUMENTS.iter().filter(|row| row.0 == family.name());
    instruments.flat_map(move |&(_, name, form, labels)| {
        let pieces = family.get_metric().chunks(POINTS_PER_REQUEST);
        pieces.map(move |piece| Metric {
            name: name.into(),
            description: family.help().into(),
            unit: if name.ends_with(".seconds") { "s" } else { "" }.into(),
            data: Some(data(piece, family.get_field_type(), form, labels, span)),
            ..Default::default()
        })
    })
}

fn data(piece: &[Series], kind: MetricType, form: Form, labels: Labels, span: Span) -> Data {
    let number = |series: &Series| {
        let value = match kind {
            MetricType::COUNTER => series.get_counter().get_value(),
            _ => series.get_gauge().get_value(),
        };
        NumberDataPoint {
            attributes: labels.attributes(series),
            start_time_unix_nano: span.start,
            time_unix_nano: span.end,
            value: Some(match form {
                Gauge => AsDouble(value),
                Millis => AsDouble((value * 1000.0).trunc()),
                _ => AsInt(value as i64),
            }),
            ..Default::default()
        }
    };
    match form {
        Gauge | WholeGauge | Millis => Data::Gauge(otlp::Gauge {
            data_points: piece.iter().map(number).collect(),
        }),
        Counter | UpDownCounter => Data::Sum(otlp::Sum {
            data_points: piece.iter().map(number).collect(),
            aggregation_temporality: Cumulative.into(),
            is_monotonic: form == Counter,
        }),
        Histogram => Data::Histogram(otlp::Histogram {
            data_points: piece.iter().map(|s| histogram(s, labels, span)).collect(),
            aggregation_temporality: Cumulative.into(),
        }),
    }
}

fn histogram(series: &Series, labels: Labels, span: Span) -> HistogramDataPoint {
    let histogram = series.get_histogram();
    let (buckets, count) = (histogram.get_bucket(), histogram.get_sample_count());
    let running_totals = buckets.iter().map(|b| b.cumulative_count()).chain([count]);
    let own_count =
        |below: &mut u64, total: u64| Some(total.saturating_sub(std::mem::replace(below, total)));
    HistogramDataPoint {
        attributes: labels.attributes(series),
        start_time_unix_nano: span.start,
        time_unix_nano: span.end,
        count,
        sum: Some(histogram.get_sample_sum()),
        bucket_counts: running_totals.scan(0, own_count).collect(),
        explicit_bounds: buckets.iter().map(|b| b.upper_bound()).collect(),
        ..Default::default()
    }
}

impl Labels {
    fn attributes(self, series: &Series) -> Vec<KeyValue> {
        let pairs = || series.get_label().iter().map(|l| (l.name(), l.value()));
        let is_job = || pairs().any(|pair| pair == ("type", "scaledjob"));
        let attribute = |(name, value): (&str, &str)| {
            Some(match (self, name) {
                (Renamed(from, to), _) if name == from => text(to, value),
                (OfScaler, "type") => return None,
                (OfScaler, "scaledObject") if is_job() => text("scaledJob", value),
                (OfScaler, "triggerIndex") if !is_job() => text("scalerIndex", value),
                (OfEmptyResponse, "resourceType") => {
                    flag("isScaledObject", value == "ScaledObject")
                }
                (OfEmptyResponse, "ignoreNullValues") => flag(name, value == "true"),
                _ => text(name, value),
            })
        };
        pairs().filter_map(attribute).collect()
    }
}

pub fn text(key: &str, value: &str) -> KeyValue {
    key_value(key, Value::StringValue(value.into()))
}

fn flag(key: &str, value: bool) -> KeyValue {
    key_value(key, Value::BoolValue(value))
}

fn key_value(key: &str, value: Value) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use prometheus::{GaugeVec, HistogramOpts, IntCounterVec, Opts, core::Collector};

    use super::*;

    fn converted(metric: &impl Collector) -> Vec<Metric> {
        convert(&metric.collect()[0], Span { start: 1, end: 2 }).collect()
    }

    fn points(metric: &Metric) -> &[NumberDataPoint] {
        match &metric.data {
            Some(Data::Gauge(gauge)) => &gauge.data_points,
            Some(Data::Sum(sum)) => &sum.data_points,
            other => panic!("{other:?} has no numbers"),
        }
    }

    #[test]
    fn a_triggers_attributes_are_named_by_the_kind_of_its_object() {
        for (kind, expected) in [
            ("scaledobject", ["scaledObject", "scalerIndex"]),
            ("scaledjob", ["scaledJob", "triggerIndex"]),
        ] {
            let opts = Opts::new("keda_scaler_metrics_latency_seconds", "Latency.");
            let gauge = GaugeVec::new(opts, &["scaledObject", "triggerIndex", "type"]).unwrap();
            gauge.with_label_values(&["web", "0", kind]).set(0.0125);
            let [seconds, millis] = &converted(&gauge)[..] else {
                panic!("latency has two instruments");
            };
            let attributes = [(expected[0], "web"), (expected[1], "0")];
            let attributes = attributes.map(|(key, value)| text(key, value));
            assert_eq!(points(seconds)[0].attributes, attributes);
            assert_eq!((&*seconds.unit, &*millis.unit), ("s", ""));
            assert_eq!(points(seconds)[0].value, Some(AsDouble(0.0125)));
            assert_eq!(points(millis)[0].value, Some(AsDouble(12.0)));
        }
    }

    #[test]
    fn empty_responses_have_boolean_attributes() {
        let opts = Opts::new("keda_scaler_empty_upstream_responses_total", "Empty.");
        let counter = IntCounterVec::new(opts, &["ignoreNullValues", "resourceType"]).unwrap();
        counter.with_label_values(&["true", "ScaledJob"]).inc_by(3);
        let metrics = converted(&counter);
        let point = &points(&metrics[0])[0];
        let flags = [("ignoreNullValues", true), ("isScaledObject", false)];
        assert_eq!(point.attributes, flags.map(|(k, v)| flag(k, v)));
        assert_eq!(point.value, Some(AsInt(3)));
    }

    #[test]
    fn each_bucket_counts_only_its_own_observations() {
        let opts = HistogramOpts::new("keda_scaler_http_request_duration_seconds", "Time.");
        let histogram = prometheus::Histogram::with_opts(opts.buckets(vec![1.0, 2.0])).unwrap();
        for seconds in [0.5, 1.0, 1.5, 7.0, 8.0, 9.0] {
            histogram.observe(seconds);
        }
        let Some(Data::Histogram(sent)) = &converted(&histogram)[0].data else {
            panic!("not a histogram");
        };
        let point = &sent.data_points[0];
        assert_eq!(point.explicit_bounds, [1.0, 2.0]);
        assert_eq!(point.bucket_counts, [2, 1, 3]);
        assert_eq!((point.count, point.sum), (6, Some(27.0)));
    }

    #[test]
    fn a_large_family_is_split_and_one_that_keda_lacks_is_left_out() {
        for (name, sizes) in [
            ("keda_scaled_object_paused", vec![POINTS_PER_REQUEST, 1]),
            ("shoal_objects", vec![]),
        ] {
            let gauge = GaugeVec::new(Opts::new(name, "Help."), &["scaledObject"]).unwrap();
            for index in 0..=POINTS_PER_REQUEST {
                gauge.with_label_values(&[index.to_string()]);
            }
            let sent: Vec<_> = converted(&gauge).iter().map(|m| points(m).len()).collect();
            assert_eq!(sent, sizes);
        }
    }
}
