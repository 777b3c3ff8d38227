//! Where an observer would have done otherwise than the cluster did.
//!
//! The other autoscaler polls at other moments, so only a difference that lasts is one.

use std::time::{Duration, Instant};

use once_cell::race::OnceBox;
use parking_lot::Mutex;
use shoal_api::{ConditionStatus, ConditionType, Conditions};
use shoal_cluster::{Sharded, WRITE_REFUSED};

use crate::{context::Context, controller::Record};

const MAX_DETAIL: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Aspect {
    Readiness,
    Activity,
    /// The external metrics' names and targets.
    Metrics,
    Value,
    Replicas,
    Jobs,
    Unchecked,
}

/// What differs at one look, at most once for each aspect.
#[derive(Default)]
pub struct Findings(Vec<(Aspect, String)>);

/// What differs for one object, and since when. Only an observer makes room for any.
#[derive(Default)]
pub struct Differences(OnceBox<Mutex<Vec<Difference>>>);

#[derive(Clone)]
pub struct Difference {
    pub aspect: Aspect,
    pub detail: String,
    pub since: Instant,
    has_lasted: bool,
}

impl Aspect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Readiness => "readiness",
            Self::Activity => "activity",
            Self::Metrics => "metrics",
            Self::Value => "value",
            Self::Replicas => "replicas",
            Self::Jobs => "jobs",
            Self::Unchecked => "unchecked",
        }
    }
}

impl Findings {
    pub fn add(&mut self, aspect: Aspect, mut detail: String) {
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL));
        self.0.push((aspect, detail));
    }

    /// `fault` is what Shoal finds wrong with the object, and `stored` are the cluster's conditions.
    pub fn readiness(&mut self, stored: &Conditions, fault: Option<&str>) {
        if fault.is_some_and(|fault| fault.contains(WRITE_REFUSED)) {
            let why = "it cannot be compared, since making its token would be a write";
            return self.add(Aspect::Unchecked, why.into());
        }
        let ready = stored.get(ConditionType::Ready);
        let detail = match (ready, fault) {
            (Some(it), None) if it.status == ConditionStatus::False => {
                format!("it would work on Shoal, but is not Ready: {}", it.message)
            }
            (_, None) => return,
            // It fails for both.
            (Some(it), _) if it.status != ConditionStatus::True && !it.reason.is_empty() => return,
            (_, Some(fault)) => format!("it would fail on Shoal: {fault}"),
        };
        self.add(Aspect::Readiness, detail);
    }

    pub fn activity(&mut self, stored: &Conditions, active: bool) {
        let detail = match stored.get(ConditionType::Active).map(|it| it.status) {
            Some(ConditionStatus::True) if !active => "it is Active, and Shoal finds it idle",
            Some(ConditionStatus::False) if active => "it is not Active, and Shoal finds work",
            _ => return,
        };
        self.add(Aspect::Activity, detail.into());
    }
}

impl Differences {
    pub fn lasting(&self) -> Vec<Difference> {
        let Some(all) = self.0.get() else {
            return Vec::new();
        };
        all.lock()
            .iter()
            .filter(|it| it.has_lasted)
            .cloned()
            .collect()
    }

    /// Takes in a look at an object that is polled each `interval`. Returns when to look again, to
    /// see whether a new difference has lasted.
    pub fn update<K: Sharded>(
        &self,
        context: &Context,
        record: &Record<K>,
        interval: Duration,
        found: Findings,
    ) -> Option<Instant> {
        let (now, grace) = (Instant::now(), context.observe_grace + 2 * interval);
        let (kind, object) = (K::KIND, record.key());
        let mut all = self.0.get_or_init(Box::default).lock();
        for gone in all.iter().filter(|it| it.has_lasted) {
            if found.0.iter().all(|(aspect, _)| *aspect != gone.aspect) {
                tracing::info!(kind, %object, aspect = gone.aspect.name(), "agrees again");
            }
        }
        let carry_on = |(aspect, detail): (Aspect, String)| {
            let known = all.iter().find(|it| it.aspect == aspect);
            let since = known.map_or(now, |known| known.since);
            let has_lasted = now >= since + grace;
            if has_lasted && !known.is_some_and(|known| known.has_lasted) {
                tracing::warn!(kind, %object, aspect = aspect.name(), "differs: {detail}");
            }
            Difference {
                aspect,
                detail,
                since,
                has_lasted,
            }
        };
        *all = found.0.into_iter().map(carry_on).collect();
        let new = all.iter().filter(|it| !it.has_lasted);
        new.map(|it| it.since + grace).min()
    }
}
