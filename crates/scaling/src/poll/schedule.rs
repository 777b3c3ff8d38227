//! The times at which an object polls.

use std::time::{Duration, Instant};

const SECOND: Duration = Duration::from_secs(1);
/// An interval has at least this many ticks.
const TICKS: u32 = 10;

/// Each object polls at its own offset in the interval, so that a shard's polls are spread evenly
/// however its objects arrived.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub(super) interval: Duration,
    /// Any one of the times at which the object polls.
    anchor: Instant,
}

impl Schedule {
    /// Rounds any `number` to the phase of a new object, in a shard that has so many `objects`.
    ///
    /// Polls start on ticks, so that several share the cost of waking the process. But all of a tick's
    /// polls take memory at once, and reach their backends at once, so a fuller shard has more ticks.
    pub fn phase(number: u32, interval: Duration, objects: usize) -> u32 {
        let longest = match objects {
            ..500 => SECOND * 3,
            500..4000 => SECOND,
            4000.. => SECOND / 4,
        };
        let tick = match (interval.max(SECOND) / TICKS).min(longest).as_millis() as u32 {
            short @ ..1000 => short,
            long => long / 1000 * 1000,
        };
        number / tick * tick
    }

    /// `origin` is the same for the whole process. With an equal `phase`, two objects poll together,
    /// also where one's interval is a multiple of the other's.
    pub fn new(interval: Duration, origin: Instant, phase: u32) -> Self {
        let interval = interval.max(SECOND);
        let offset = u128::from(phase) % interval.as_millis();
        let anchor = origin + (interval - Duration::from_millis(offset as u64));
        Self { interval, anchor }
    }

    pub(super) fn after(&self, now: Instant) -> Instant {
        match now.checked_duration_since(self.anchor) {
            None => self.anchor,
            Some(past) => {
                let into = past.as_nanos() % self.interval.as_nanos();
                now + self.interval - Duration::from_nanos(into as u64)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_fuller_shard_spreads_its_polls_over_more_ticks() {
        let (origin, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
        for (seconds, objects, ticks) in [
            (30, 100, 10),
            (30, 1000, 30),
            (30, 10_000, 120),
            (15, 100, 15),
            (1, 100, 10),
            (1, 10_000, 10),
        ] {
            let interval = SECOND * seconds;
            let first_poll = |_| {
                let phase = Schedule::phase(random.u32(..), interval, objects);
                Schedule::new(interval, origin, phase).after(origin)
            };
            let times = BTreeSet::from_iter((0..5000).map(first_poll));
            assert_eq!(times.len(), ticks, "{seconds} s, {objects} objects");
        }
    }
}
