//! KEDA's metrics of CloudEvents. They are made at each scrape, so a source takes its series along.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGaugeVec, Opts};
use shoal_service::metrics::collected;

use crate::sources::EventSources;

pub fn register(sources: &Arc<Mutex<EventSources>>) {
    let opts = Opts::new(
        "keda_cloudeventsource_events_emitted_total",
        "CloudEvents by state: emitted, failed (an attempt) or dropped (given up).",
    );
    let labels = ["namespace", "cloudeventsource", "eventsink", "state"];
    let shared = sources.clone();
    collected(
        move || IntCounterVec::new(opts.clone(), &labels),
        move |counter| {
            for (key, source) in &shared.lock().all {
                let counts = [
                    ("emitted", source.emitted),
                    ("failed", source.failed),
                    ("dropped", source.dropped),
                ];
                for (state, count) in counts.into_iter().filter(|_| source.sink.is_some()) {
                    let labels = [key.namespace(), key.name(), "http", state];
                    counter.with_label_values(&labels).inc_by(count);
                }
            }
        },
    );

    let opts = Opts::new(
        "keda_cloudeventsource_events_queued",
        "CloudEvents that wait to be sent to the sources of a namespace.",
    );
    let shared = sources.clone();
    collected(
        move || IntGaugeVec::new(opts.clone(), &["namespace"]),
        move |gauge| {
            for (key, source) in &shared.lock().all {
                let series = gauge.with_label_values(&[key.namespace()]);
                series.add(source.queue.len() as i64);
            }
        },
    );
}
