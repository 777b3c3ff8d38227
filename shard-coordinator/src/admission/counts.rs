//! KEDA's two webhook counters, for the namespaces that were most recently active.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use prometheus::IntCounterVec;
use shoal_service::metrics::counters;

const MAX_NAMESPACES: usize = 1000;

pub struct Counts {
    validations: IntCounterVec,
    errors: IntCounterVec,
    namespaces: Mutex<Namespaces>,
}

#[derive(Default)]
struct Namespaces {
    clock: u64,
    series: HashMap<String, Series>,
}

#[derive(Default)]
struct Series {
    last_used: u64,
    /// The action, and for an error its reason.
    labels: BTreeSet<(&'static str, Option<&'static str>)>,
}

impl Counts {
    pub fn register() -> Self {
        Self {
            validations: counters(
                "keda_webhook_scaled_object_validations_total",
                "ScaledObjects that the webhook has judged.",
                &["namespace", "action"],
            ),
            errors: counters(
                "keda_webhook_scaled_object_validation_errors_total",
                "ScaledObjects and ScaledJobs that the webhook has refused.",
                &["namespace", "action", "reason"],
            ),
            namespaces: Mutex::default(),
        }
    }

    pub fn validation(&self, namespace: &str, action: &'static str) {
        self.count(namespace, action, None);
    }

    pub fn error(&self, namespace: &str, action: &'static str, reason: &'static str) {
        self.count(namespace, action, Some(reason));
    }

    fn count(&self, namespace: &str, action: &'static str, reason: Option<&'static str>) {
        let Namespaces { clock, series } = &mut *self.namespaces.lock();
        *clock += 1;
        let own = series.entry(namespace.into()).or_default();
        own.last_used = *clock;
        own.labels.insert((action, reason));
        let (counter, labels) = self.locate(namespace, action, reason);
        counter.with_label_values(&labels).inc();

        if series.len() > MAX_NAMESPACES {
            let oldest = series.values().map(|series| series.last_used).min();
            for (namespace, gone) in series.extract_if(|_, s| Some(s.last_used) == oldest) {
                for (action, reason) in gone.labels {
                    let (counter, labels) = self.locate(&namespace, action, reason);
                    let removed = counter.remove_label_values(&labels);
                    debug_assert!(removed.is_ok(), "a listed series exists");
                }
            }
        }
    }

    fn locate<'a>(
        &self,
        namespace: &'a str,
        action: &'a str,
        reason: Option<&'a str>,
    ) -> (&IntCounterVec, Vec<&'a str>) {
        match reason {
            Some(reason) => (&self.errors, vec![namespace, action, reason]),
            None => (&self.validations, vec![namespace, action]),
        }
    }
}

#[cfg(test)]
mod tests {
    use prometheus::core::Collector;

    use super::*;

    #[test]
    fn quiet_namespaces_make_room_and_a_busy_one_keeps_its_count() {
        let counts = Counts::register();
        for n in 0..MAX_NAMESPACES * 2 {
            counts.validation("busy", "update");
            counts.validation(&n.to_string(), "create");
            counts.error(&n.to_string(), "create", "other-hpa");
        }
        let series = |counter: &IntCounterVec| counter.collect()[0].get_metric().len();
        assert_eq!(series(&counts.validations), MAX_NAMESPACES);
        assert_eq!(series(&counts.errors), MAX_NAMESPACES - 1);
        let busy = counts.validations.with_label_values(&["busy", "update"]);
        assert_eq!(busy.get(), MAX_NAMESPACES as u64 * 2);
    }
}
