//! When an object's triggers are read, and how the reads become polls.

use std::time::{Duration, Instant};

use super::{Outcome, Poll, Reading, Sample, Schedule, round::Round};

/// Work may have arrived since a reading that is older than this, or than the polling interval.
pub(super) const FRESH: Duration = Duration::from_secs(5);

/// A poll that takes longer than this is not waited for by what needs only one of its triggers.
const STALL: Duration = Duration::from_millis(500);

/// What is made of an object's triggers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combination {
    /// The one that asks for the most wins, so each can raise the count by itself.
    Largest,
    Formula,
    Jobs,
}

/// Reads that must all be begun at once, for the same instant.
#[derive(Debug, PartialEq)]
pub struct Reads {
    /// To be given back with each reply.
    pub id: u32,
    /// Of the metrics.
    pub positions: Vec<usize>,
    /// How late it is, if this is a poll that had come due.
    pub lag: Option<Duration>,
}

/// How one read ended.
#[derive(Clone, Copy, Debug)]
pub enum Reply {
    Value(Reading),
    /// The backend says that data is missing, or may not be asked. This never lowers a count.
    Partial(Option<Reading>),
    Error,
    /// It waited too long for a budget of Shoal's own, so any value is old. This does not count toward fallback.
    Throttled(Option<Reading>),
}

#[derive(Debug)]
pub struct Poller {
    schedule: Schedule,
    pub(super) combination: Combination,
    due: Instant,
    /// Of the latest [`Reads`].
    id: u32,
    /// In a row, for each metric.
    failures: Box<[u32]>,
    pub(super) open: Option<Box<Open>>,
    pub(super) last: Option<Poll>,
    /// Whether nothing has been decided on `last` yet.
    is_new: bool,
    /// The latest sign of work, which may be in a read that no decision ever sees.
    active_at: Option<Instant>,
    pub(super) round: Option<Box<Round>>,
}

/// The poll that is under way.
#[derive(Debug)]
pub(super) struct Open {
    pub began: Instant,
    pub slots: Box<[Slot]>,
    /// False if it was begun for the HPA without the triggers whose values are cached.
    pub is_whole: bool,
    /// The next poll has come due meanwhile.
    is_overdue: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Slot {
    /// The read that is under way.
    pub read: Option<u32>,
    /// Of the poll's own instant.
    pub first: Option<Sample>,
    /// Of the last read since.
    pub later: Option<Sample>,
}

impl Poller {
    /// `failures` has each metric's failures in a row so far. The first poll is due at once.
    pub fn new(
        schedule: Schedule,
        combination: Combination,
        failures: Box<[u32]>,
        now: Instant,
    ) -> Self {
        Self {
            schedule,
            combination,
            due: now,
            id: 0,
            failures,
            open: None,
            last: None,
            is_new: false,
            active_at: None,
            round: None,
        }
    }

    pub fn interval(&self) -> Duration {
        self.schedule.interval
    }

    /// How old a poll may be, and still tell of the present.
    pub fn freshness(&self) -> Duration {
        FRESH.min(self.interval())
    }

    /// The latest whole poll.
    pub fn last(&self) -> Option<&Poll> {
        self.last.as_ref()
    }

    pub fn failures(&self) -> &[u32] {
        &self.failures
    }

    /// The newest that is known of one metric, for people to look at.
    pub fn latest(&self, position: usize, now: Instant) -> Option<Sample> {
        let early = self.stalled(now).and_then(|it| it.slots[position].latest());
        early.or_else(|| Some(self.last()?.samples[position]))
    }

    /// Takes in how a read ended. Returns whether that may call for a decision.
    pub fn finish(&mut self, id: u32, position: usize, reply: Reply, now: Instant) -> bool {
        let is_early = self.combination == Combination::Largest;
        let is_stalled = self.is_stalled(now);
        let Some(open) = (self.open.as_mut()).filter(|it| it.slots[position].read == Some(id))
        else {
            return false;
        };
        let failures = &mut self.failures[position];
        let outcome = match reply {
            Reply::Value(reading) => Outcome::Value(reading),
            // Less of a value can make more of a formula.
            Reply::Partial(Some(reading)) if self.combination != Combination::Formula => {
                Outcome::AtLeast(reading)
            }
            // Jobs would be started for work that may be done.
            Reply::Throttled(Some(reading)) if is_early => Outcome::AtLeast(reading),
            Reply::Partial(_) | Reply::Error | Reply::Throttled(_) => Outcome::Failed {
                failures: failures.saturating_add(u32::from(!matches!(reply, Reply::Throttled(_)))),
                is_partial: !matches!(reply, Reply::Error),
            },
        };
        *failures = outcome.failures();
        if is_early && outcome.is_active() {
            self.active_at = Some(now);
        }
        let (slot, sample) = (&mut open.slots[position], Sample { outcome, at: now });
        slot.read = None;
        match slot.first {
            None => slot.first = Some(sample),
            Some(_) => slot.later = Some(sample),
        }
        self.close(now) || is_early && (is_stalled || outcome.is_active())
    }

    /// Gives up the poll under way, whose reads are of no use, and has the next begin `at`.
    pub fn restart(&mut self, at: Instant) {
        (self.open, self.round, self.due) = (None, None, at);
    }

    /// The reads that have come due.
    pub(crate) fn start_due(&mut self, now: Instant) -> Option<Reads> {
        let lag = now.checked_duration_since(self.due)?;
        self.due = self.schedule.after(now);
        // Some strategies start Jobs at every poll, so the step to the offset must not bring two close.
        if self.combination == Combination::Jobs && self.due < now + self.interval() / 2 {
            self.due += self.interval();
        }
        let Some(open) = self.open.as_mut().filter(|open| open.is_whole) else {
            let lag = Some(lag);
            return Some(Reads {
                lag,
                ..self.begin(now, |_| None)
            });
        };
        open.is_overdue = true;
        let is_early = self.combination == Combination::Largest;
        self.read_again(|_| is_early)
    }

    /// Begins a poll out of turn, unless one is under way.
    pub fn start_now(&mut self, now: Instant) -> Option<Reads> {
        (!self.is_polling()).then(|| self.begin(now, |_| None))
    }

    pub(crate) fn poll_by(&mut self, time: Instant) {
        self.due = self.due.min(time);
    }

    pub(crate) fn is_due(&self, now: Instant) -> bool {
        self.due <= now
    }

    pub(crate) fn is_polling(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_whole)
    }

    pub(crate) fn is_stalled(&self, now: Instant) -> bool {
        self.stalled(now).is_some()
    }

    /// When to come back, unless a read ends before.
    pub(crate) fn next_time(&self, now: Instant) -> Instant {
        let has_news = |open: &Open| {
            let mut early = open.slots.iter().filter_map(Slot::latest);
            self.last.is_none() || early.any(|sample| sample.outcome.is_active())
        };
        let open = self.open.as_deref().filter(|open| has_news(open));
        let stall = open.map(|open| open.began + STALL).filter(|at| *at > now);
        stall.map_or(self.due, |stall| stall.min(self.due))
    }

    /// What the triggers have said while a slow one holds the poll up, where each counts by itself.
    pub(crate) fn early(&self, now: Instant) -> Option<Vec<Sample>> {
        let open = (self.stalled(now)).filter(|_| self.combination == Combination::Largest)?;
        let pending = Sample {
            outcome: Outcome::Pending,
            at: open.began,
        };
        let samples = open.slots.iter().map(|it| it.latest().unwrap_or(pending));
        Some(samples.collect())
    }

    /// Whether a poll has ended since the last call.
    pub(crate) fn take_new(&mut self) -> bool {
        std::mem::take(&mut self.is_new)
    }

    pub(crate) fn take_active_at(&mut self) -> Option<Instant> {
        self.active_at.take()
    }

    /// Begins a poll. A metric for which there is a sample `cached` is not read.
    pub(super) fn begin(
        &mut self,
        now: Instant,
        cached: impl Fn(usize) -> Option<Sample>,
    ) -> Reads {
        self.id = self.id.wrapping_add(1);
        let slot = |position| Slot {
            read: cached(position).is_none().then_some(self.id),
            first: cached(position),
            later: None,
        };
        let slots: Box<[_]> = (0..self.failures.len()).map(slot).collect();
        let positions: Vec<_> = (0..slots.len())
            .filter(|position| slots[*position].read.is_some())
            .collect();
        self.open = Some(Box::new(Open {
            began: now,
            is_whole: positions.len() == slots.len(),
            slots,
            is_overdue: false,
        }));
        // With only cpu and memory triggers, there is nothing to wait for.
        self.close(now);
        Reads {
            id: self.id,
            positions,
            lag: None,
        }
    }

    /// A whole poll that was made for the HPA takes the place of the next.
    pub(super) fn postpone(&mut self, now: Instant) {
        self.due = now + self.interval();
    }

    /// Reads those `wanted` once more that have answered in the poll under way.
    pub(super) fn read_again(&mut self, wanted: impl Fn(usize) -> bool) -> Option<Reads> {
        let (id, mut positions) = (self.id.wrapping_add(1), Vec::new());
        for (position, slot) in self.open.as_mut()?.slots.iter_mut().enumerate() {
            if slot.read.is_none() && wanted(position) {
                slot.read = Some(id);
                positions.push(position);
            }
        }
        self.id = id;
        (!positions.is_empty()).then_some(Reads {
            id,
            positions,
            lag: None,
        })
    }

    fn stalled(&self, now: Instant) -> Option<&Open> {
        let open = self.open.as_deref()?;
        (open.is_whole && now >= open.began + STALL).then_some(open)
    }

    /// Ends the poll under way if every trigger has answered. Returns whether that gave a whole poll.
    fn close(&mut self, now: Instant) -> bool {
        let is_complete = |open: &mut Box<Open>| open.slots.iter().all(|it| it.first.is_some());
        let Some(open) = self.open.take_if(is_complete) else {
            return false;
        };
        let poll = open.poll();
        if let Some(round) = &mut self.round {
            round.offer(&poll);
        }
        if !open.is_whole {
            return false;
        }
        if open.is_overdue {
            self.due = now;
        }
        // Only a decision can tell whether a formula was active, and that one never had any.
        if self.is_new && self.combination == Combination::Formula {
            self.active_at = self.last.as_ref().map(Poll::ended);
        }
        (self.last, self.is_new) = (Some(poll), true);
        true
    }
}

impl Open {
    /// Each trigger's answer for the poll's instant, unless it has asked for more since. Beside a
    /// trigger that failed, the instant matters no more, and the newest answers are the best.
    fn poll(&self) -> Poll {
        let mut all = self.slots.iter().flat_map(|it| [it.first, it.later]);
        let is_sound = all.all(|it| it.is_none_or(|sample| sample.outcome.is_value()));
        let load = |it: Sample| it.outcome.reading().map(|it| (it.active, it.value));
        let sample = |slot: &Slot| match slot.first.zip(slot.later) {
            Some((first, later)) if is_sound && load(later) < load(first) => Some(first),
            // Else the poll could look sound, with values of two instants.
            Some((first, later)) if !first.outcome.is_value() => Some(Sample {
                outcome: later.outcome.as_lower_bound(),
                ..later
            }),
            _ => slot.latest(),
        };
        Poll {
            began: self.began,
            samples: self.slots.iter().filter_map(sample).collect(),
        }
    }
}

impl Slot {
    fn latest(&self) -> Option<Sample> {
        self.later.or(self.first)
    }
}
