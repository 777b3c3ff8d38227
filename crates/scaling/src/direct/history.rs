//! What the autoscaler remembers of one workload.

use std::time::{Duration, Instant};

/// The default is for a workload that has just woken, and so has no past.
#[derive(Debug, Default)]
pub struct History {
    /// Set if the workload was running already, so that what it needed before is unknown.
    pub(super) start: Option<Start>,
    /// It holds until the next, so that rare polls cut no window short.
    latest: Option<i32>,
    /// A steady workload has none.
    past: Option<Box<Past>>,
}

#[derive(Debug, Default)]
struct Past {
    /// Earlier recommendations that no later one reaches, each with the time until which it held.
    /// So the first of `highs` is the highest.
    highs: Vec<(i32, Instant)>,
    lows: Vec<(i32, Instant)>,
    /// Replicas added, or removed if negative.
    changes: Vec<(i32, Instant)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub at: Instant,
    /// Someone else may have scaled the workload a moment before.
    pub is_inherited: bool,
}

impl History {
    /// For a workload that runs `current` replicas when it is first seen.
    pub fn begin(current: i32, is_inherited: bool, now: Instant) -> Self {
        Self {
            start: Some(Start {
                at: now,
                is_inherited,
            }),
            latest: None,
            past: Some(Box::new(Past {
                lows: vec![(current, now)],
                ..Past::default()
            })),
        }
    }

    /// Ends the latest recommendation, when there can be no next for now.
    pub fn lapse(&mut self, now: Instant) {
        if let Some(count) = self.latest.take() {
            let past = self.past.get_or_insert_default();
            past.highs.push((count, now));
            past.lows.push((count, now));
        }
    }

    /// Returns the lowest recommendation in the window `up`, and the highest in the window `down`.
    pub(super) fn recommend(
        &mut self,
        count: i32,
        [up, down]: [Duration; 2],
        now: Instant,
    ) -> (i32, i32) {
        let mut past = self.past.take().unwrap_or_default();
        match self.latest.replace(count) {
            Some(before) if before > count => past.highs.push((before, now)),
            Some(before) if before < count => past.lows.push((before, now)),
            _ => {}
        }
        (past.lows).retain(|&(low, until)| low < count && now < until + up);
        (past.highs).retain(|&(high, until)| high > count && now < until + down);
        let first = |all: &[(i32, Instant)]| all.first().map_or(count, |&(count, _)| count);
        let bounds = (first(&past.lows), first(&past.highs));
        let is_steady = [&past.lows, &past.highs, &past.changes]
            .iter()
            .all(|it| it.is_empty());
        self.past = (!is_steady).then_some(past);
        bounds
    }

    /// Remembers a change for as long as `keep`.
    pub(super) fn add_change(&mut self, change: i32, keep: Duration, now: Instant) {
        let changes = &mut self.past.get_or_insert_default().changes;
        changes.push((change, now));
        changes.retain(|&(_, at)| now < at + keep);
    }

    pub(super) fn change_within(&self, period: Duration, now: Instant) -> i64 {
        let changes = self.past.iter().flat_map(|it| &it.changes);
        let recent = changes.filter(|&&(_, at)| now < at + period);
        recent.map(|&(change, _)| i64::from(change)).sum()
    }
}
