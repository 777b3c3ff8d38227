//! Which workloads a new owner looks at first. The simulation shows only that it looks at all in the end.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use super::*;
use crate::{
    Controls, TargetType,
    poll::{Combination, MetricSpec, Reading, Reply, Schedule},
};

const CHECK: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
struct Case {
    mode: Mode,
    min: i32,
    is_narrowed: bool,
    /// For how many seconds the status has said that it is active, if it says so.
    active_for: Option<i64>,
    /// The target is 10 for each replica.
    load: f64,
}

impl Case {
    fn status(self, now: Timestamp) -> Value {
        let (status, reason) = match self.active_for {
            Some(_) => ("True", "ScalerActive"),
            None => ("False", "ScalerNotActive"),
        };
        let conditions = json!([
            {"type": "Ready", "status": "True"},
            {"type": "Active", "status": status, "reason": reason},
        ]);
        let stamp = (self.active_for).map(|it| now - SignedDuration::from_secs(it));
        json!({"conditions": conditions, "lastActiveTime": stamp, "originalReplicaCount": 1})
    }

    fn policy(self, now: Timestamp) -> Policy {
        let spec =
            json!({"scaleTargetRef": {"name": "web"}, "minReplicaCount": self.min, "triggers": []});
        let (spec, tuning) = (from_value(spec).unwrap(), Arc::default());
        let mut policy = Policy::new(&spec, Controls::default(), now, self.mode, &tuning).unwrap();
        policy.is_narrowed = self.is_narrowed;
        let metric = MetricSpec {
            target: 10.0,
            target_type: TargetType::AverageValue,
            ..MetricSpec::default()
        };
        policy.with_metrics([metric].into())
    }

    /// How long after the takeover the replica count is read. At each later wakeup, the status has `stamp`.
    fn first_look(self, stamp: Option<Timestamp>) -> Duration {
        let (start, wall) = (Instant::now(), Timestamp::now());
        let takeover = Takeover {
            at: wall,
            unattended: Duration::ZERO,
        };
        let mut state = State::new(Some(&from_value(self.status(wall)).unwrap()), takeover);
        let policy = self.policy(wall);
        if !state.defer_check(Some(&policy), self.mode == Mode::Hpa, || start + CHECK) {
            return Duration::ZERO;
        }
        let schedule = Schedule::new(Duration::from_secs(7), start, 0);
        let mut poller = Poller::new(schedule, Combination::Largest, [0].into(), start);
        let (mut instant, mut event) = (start, Event::Wakeup(Wakeup::default()));
        loop {
            let now = Now {
                instant,
                wall: wall + (instant - start),
            };
            event = match state.decide(Desired::Scaling(&policy, &mut poller), event, now) {
                Step::Do(Effect::GetReplicas) => return instant - start,
                Step::Do(Effect::Read(reads)) => {
                    let reading = Reading {
                        value: self.load,
                        active: self.load > 0.0,
                    };
                    poller.finish(reads.id, 0, Reply::Value(reading), instant);
                    Event::Done
                }
                Step::Wait(Some(next)) => {
                    instant = next;
                    Event::Wakeup(Wakeup {
                        stamp,
                        ..Wakeup::default()
                    })
                }
                other => panic!("{other:?}"),
            };
        }
    }
}

#[test]
fn only_a_workload_that_cannot_need_more_replicas_waits_for_its_check() {
    use Mode::{Direct, Hpa};
    let (long, just) = (Some(3600), Some(5));
    for (mode, min, is_narrowed, active_for, load, waits) in [
        (Hpa, 0, false, None, 0.0, true),
        (Hpa, 0, false, None, 5.0, false),
        (Hpa, 0, false, long, 500.0, true),
        (Hpa, 0, false, long, 0.0, false),
        // The last owner may not have lived to wake it.
        (Hpa, 0, false, just, 5.0, false),
        (Direct, 0, false, just, 5.0, false),
        (Direct, 0, false, long, 10.0, true),
        (Direct, 0, false, long, 12.0, false),
        (Direct, 3, false, long, 30.0, true),
        (Direct, 3, false, long, 40.0, false),
        // A policy's rule may have begun while it had no owner.
        (Hpa, 3, true, None, 0.0, false),
        (Direct, 3, true, None, 0.0, false),
        (Direct, 3, true, long, 5.0, false),
    ] {
        let case = Case {
            mode,
            min,
            is_narrowed,
            active_for,
            load,
        };
        let expected = if waits { CHECK } else { Duration::ZERO };
        assert_eq!(case.first_look(None), expected, "{case:?}");
    }
}

#[test]
fn a_later_write_of_the_last_owner_ends_the_wait() {
    let case = Case {
        mode: Mode::Hpa,
        min: 0,
        is_narrowed: false,
        active_for: Some(3600),
        load: 5.0,
    };
    let ago = |seconds| Some(Timestamp::now() - SignedDuration::from_secs(seconds));
    assert_eq!(case.first_look(ago(3600)), CHECK);
    assert!(case.first_look(ago(10)) < CHECK);
}
