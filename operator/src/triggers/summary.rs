//! What an object's status and events say about its triggers.

use std::collections::BTreeMap;

use shoal_api::{ConditionType, Conditions, Trigger, TriggerActivity, insight::TriggerFacts};
use shoal_cluster::Sharded;

use super::Triggers;
use crate::{fleet::Record, shard::Shard};

/// The triggers' types and their authentications' names, each joined by commas.
pub fn types(triggers: &[Trigger]) -> (Option<String>, Option<String>) {
    let join = |all: &mut dyn Iterator<Item = &str>| {
        let mut distinct = Vec::new();
        for one in all {
            if !distinct.contains(&one) {
                distinct.push(one);
            }
        }
        Some(distinct.join(","))
    };
    let references = triggers
        .iter()
        .filter_map(|trigger| trigger.authentication_ref.as_ref());
    (
        join(&mut triggers.iter().map(|trigger| trigger.kind.as_str())),
        join(&mut references.map(|reference| reference.name.as_str())),
    )
}

pub fn metric_names(triggers: &Triggers) -> Vec<String> {
    triggers
        .sources
        .iter()
        .map(|source| source.definition.metric.to_string())
        .collect()
}

pub fn activity(triggers: &Triggers) -> BTreeMap<String, TriggerActivity> {
    let activity = triggers.sources.iter().map(|source| TriggerActivity {
        is_active: source.state().active,
    });
    metric_names(triggers).into_iter().zip(activity).collect()
}

pub fn facts(triggers: &Triggers) -> Vec<TriggerFacts> {
    let facts = triggers.sources.iter().map(|source| {
        let (definition, sample) = (&source.definition, source.sample());
        TriggerFacts {
            index: definition.trigger,
            kind: definition.kind.to_string(),
            name: definition.name.as_deref().map(String::from),
            metric: definition.metric.to_string(),
            value: sample.reading().map(|reading| reading.value),
            active: sample.reading().is_some_and(|reading| reading.active),
            threshold: (!definition.unbuilt).then_some(definition.target),
            metric_type: definition.target_type.as_str().into(),
            error: sample.error().map(ToString::to_string),
            failures: sample.failures,
            age_seconds: (sample.outcome.as_ref()).map(|_| sample.at.elapsed().as_secs()),
        }
    });
    facts.collect()
}

/// Gives each new trigger error an event, unless the last owner has stored it, and so did that.
pub fn complain<K: Sharded>(shard: &Shard, record: &Record<K>, triggers: &Triggers) {
    #[derive(Default, serde::Deserialize)]
    struct Stored {
        conditions: Conditions,
    }
    for complaint in triggers.new_complaints() {
        let Stored { conditions } = record.latest().status();
        if !conditions
            .get(ConditionType::Ready)
            .is_some_and(|ready| ready.message.contains(&complaint))
        {
            record.warn(shard, "KEDAScalerFailed", complaint);
        }
    }
}
