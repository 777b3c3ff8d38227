use std::time::Duration;

use super::*;
use crate::{Answer, MetricPolicy};

/// What the simulation needs to know of a poller, and to put a fault back into it.
impl Poller {
    pub(crate) fn awaits(&self, id: u32, position: usize) -> bool {
        (self.open.as_ref()).is_some_and(|open| open.slots[position].read == Some(id))
    }

    /// Replaces one trigger's value in the last poll. Returns whether it could.
    pub(crate) fn mix_in(&mut self, position: usize, reply: Reply, at: Instant) -> bool {
        let (Some(poll), Reply::Value(reading)) = (&mut self.last, reply) else {
            return false;
        };
        let outcome = Outcome::Value(reading);
        poll.samples[position] = Sample { outcome, at };
        true
    }
}

/// Two triggers that are polled every 30 s.
struct Pair {
    poller: Poller,
    policy: MetricPolicy,
    origin: Instant,
}

impl Pair {
    fn new(combination: Combination, cached: [bool; 2]) -> Self {
        let origin = Instant::now();
        let schedule = Schedule::new(Duration::from_secs(30), origin, 0);
        let spec = |use_cached| MetricSpec {
            use_cached,
            ..MetricSpec::default()
        };
        Self {
            poller: Poller::new(schedule, combination, [0; 2].into(), origin),
            policy: MetricPolicy {
                specs: cached.map(spec).into(),
                ..MetricPolicy::default()
            },
            origin,
        }
    }

    fn at(&self, second: f64) -> Instant {
        self.origin + Duration::from_secs_f64(second)
    }

    fn due(&mut self, second: f64) -> Option<Reads> {
        self.poller.start_due(self.at(second))
    }

    fn reply(&mut self, reads: &Reads, position: usize, value: f64, second: f64) {
        let active = value > 0.0;
        let reply = Reply::Value(Reading { value, active });
        (self.poller).finish(reads.id, position, reply, self.at(second));
    }

    fn poll(&mut self, second: f64, values: [f64; 2]) {
        let reads = self.due(second).unwrap();
        (0..2).for_each(|position| self.reply(&reads, position, values[position], second));
    }

    fn ask(&mut self, position: usize, second: f64) -> Answering {
        let now = self.at(second);
        self.poller.answer(&self.policy, position, now, now)
    }

    fn values(&self) -> Option<Vec<f64>> {
        let samples = self.poller.last()?.samples.iter();
        samples
            .map(|it| Some(it.outcome.reading()?.value))
            .collect()
    }
}

#[test]
fn objects_that_arrive_together_spread_their_polls_and_then_keep_the_interval() {
    let (interval, origin, mut per_second) = (Duration::from_secs(30), Instant::now(), [0; 30]);
    let (now, mut ticks) = (origin + interval, std::collections::BTreeSet::new());
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..9000 {
        let schedule = Schedule::new(
            interval,
            origin,
            Schedule::phase(random.u32(..), interval, 1000),
        );
        let next = schedule.after(now);
        per_second[((next - now).as_secs() % 30) as usize] += 1;
        ticks.insert(next);
        let late = next + Duration::from_millis(700);
        assert_eq!(schedule.after(late), next + interval);
    }
    assert_eq!(ticks.len(), 30);
    let is_even = per_second.iter().all(|polls| (240..360).contains(polls));
    assert!(is_even, "{per_second:?}");
}

#[test]
fn a_formula_sees_nothing_of_a_poll_until_its_slowest_trigger_has_answered() {
    let mut pair = Pair::new(Combination::Formula, [false; 2]);
    pair.poll(0.0, [5.0, 5.0]);
    let reads = pair.due(30.0).unwrap();
    pair.reply(&reads, 0, 9.0, 30.1);
    assert_eq!(
        (pair.due(60.0), pair.poller.early(pair.at(60.0))),
        (None, None)
    );
    assert_eq!(pair.values(), Some(vec![5.0, 5.0]));
    pair.reply(&reads, 1, 9.0, 61.0);
    assert_eq!(pair.values(), Some(vec![9.0, 9.0]));
    assert_eq!(pair.due(61.0).unwrap().positions, [0, 1]);
}

#[test]
fn beside_a_slow_trigger_the_other_is_read_again_and_can_only_raise() {
    for (again, kept) in [(1.0, 4.0), (7.0, 7.0)] {
        let mut pair = Pair::new(Combination::Largest, [false; 2]);
        let reads = pair.due(0.0).unwrap();
        pair.reply(&reads, 0, 4.0, 0.1);
        let second = pair.due(30.0).unwrap();
        assert_eq!(second.positions, [0]);
        pair.reply(&second, 0, again, 30.1);
        let answer = Answering::Ready(Answer::AtLeast(0, again));
        assert_eq!((pair.ask(0, 31.0), pair.values()), (answer, None));
        pair.reply(&reads, 1, 0.0, 40.0);
        assert_eq!(pair.values(), Some(vec![kept, 0.0]));
    }
}

#[test]
fn the_hpa_gets_all_its_metrics_from_one_poll_though_another_ends_between_them() {
    let value = |value| Answering::Ready(Answer::Value(value));
    let mut pair = Pair::new(Combination::Largest, [false; 2]);
    pair.poll(26.0, [0.0, 8.0]);
    assert_eq!(pair.ask(0, 29.9), value(0.0));
    pair.poll(30.0, [8.0, 0.0]);
    assert_eq!(pair.ask(1, 30.1), value(8.0));
    assert_eq!(
        [pair.ask(0, 31.0), pair.ask(1, 31.0)],
        [value(8.0), value(0.0)]
    );
}

#[test]
fn a_poll_for_the_hpa_leaves_a_cached_trigger_alone_and_does_not_count_as_whole() {
    let mut pair = Pair::new(Combination::Largest, [true, false]);
    pair.poll(0.0, [1.0, 2.0]);
    assert_eq!(pair.ask(0, 15.0), Answering::Ready(Answer::Value(1.0)));
    let Answering::Read(reads) = pair.ask(1, 15.0) else {
        panic!("nothing is read");
    };
    assert_eq!(reads.positions, [1]);
    pair.reply(&reads, 1, 0.0, 15.1);
    assert_eq!(pair.ask(1, 15.1), Answering::Ready(Answer::Value(0.0)));
    assert_eq!(pair.values(), Some(vec![1.0, 2.0]));
    assert!(pair.due(30.0).is_some());
}

#[test]
fn the_hpa_does_not_wait_again_for_a_trigger_that_has_hung() {
    let mut pair = Pair::new(Combination::Largest, [false; 2]);
    let reads = pair.due(0.0).unwrap();
    pair.reply(&reads, 1, 5.0, 0.1);
    let failed = || Answering::Ready(Answer::TriggerFailed(0));
    assert_eq!(
        [pair.ask(0, 3.0), pair.ask(0, 4.0)],
        [Answering::Wait, failed()]
    );
    pair.poller.finish(reads.id, 0, Reply::Error, pair.at(5.0));

    let Answering::Read(reads) = pair.ask(0, 15.0) else {
        panic!("it is not tried again");
    };
    assert_eq!(
        [pair.ask(0, 15.0), pair.ask(1, 15.0)],
        [failed(), Answering::Wait]
    );
    pair.reply(&reads, 0, 2.0, 15.1);
    assert_eq!(pair.ask(0, 15.2), Answering::Ready(Answer::Value(2.0)));
}

#[test]
fn a_slow_poll_answers_the_next_request_which_begins_another() {
    let mut pair = Pair::new(Combination::Largest, [false; 2]);
    let reads = pair.due(0.0).unwrap();
    (0..2).for_each(|position| pair.reply(&reads, position, 5.0, 2.0));
    assert_eq!(pair.ask(0, 15.0), Answering::Ready(Answer::Value(5.0)));
    let now = pair.at(15.0);
    let reads = pair.poller.read_ahead(&pair.policy, now).unwrap();
    assert_eq!(
        (reads.positions, pair.poller.read_ahead(&pair.policy, now)),
        (vec![0, 1], None)
    );
    assert_eq!(pair.ask(1, 15.1), Answering::Ready(Answer::Value(5.0)));
}

#[test]
fn a_read_that_got_no_turn_does_not_count_toward_fallback() {
    let mut pair = Pair::new(Combination::Largest, [false; 2]);
    let reads = pair.due(0.0).unwrap();
    for (position, reply) in [Reply::Throttled(None), Reply::Error]
        .into_iter()
        .enumerate()
    {
        pair.poller.finish(reads.id, position, reply, pair.at(1.0));
    }
    assert_eq!((pair.poller.failures(), pair.values()), (&[0, 1][..], None));
}

#[test]
fn an_old_value_may_raise_a_count_but_starts_no_job() {
    let reading = Reading {
        value: 5.0,
        active: true,
    };
    for (combination, kept) in [
        (Combination::Largest, Some(reading)),
        (Combination::Jobs, None),
    ] {
        let mut pair = Pair::new(combination, [false; 2]);
        let reads = pair.due(0.0).unwrap();
        pair.reply(&reads, 1, 0.0, 0.1);
        (pair.poller).finish(reads.id, 0, Reply::Throttled(Some(reading)), pair.at(20.0));
        let outcome = pair.poller.last().unwrap().samples[0].outcome;
        assert_eq!((outcome.reading(), outcome.is_value()), (kept, false));
    }
}
