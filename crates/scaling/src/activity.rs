//! When an object was last active, and how rarely that needs to be stored.

use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};

/// How old a stored `lastActiveTime` may grow while the object stays active.
pub const HEARTBEAT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    active: bool,
    last_active: Option<Timestamp>,
    stamp: Option<Timestamp>,
}

impl Activity {
    /// Carries on from a status. Its stamp may be a heartbeat old, so an object that was left
    /// active counts as active until now.
    pub fn inherit(active: bool, stamp: Option<Timestamp>, now: Timestamp) -> Self {
        Self {
            active,
            last_active: stamp.max(active.then_some(now)),
            stamp,
        }
    }

    /// `heartbeat` should differ a little between objects, so that a fleet that woke at once does
    /// not write at once for ever after.
    pub fn observe(&mut self, active: bool, now: Timestamp, heartbeat: SignedDuration) {
        if active {
            self.last_active = self.last_active.max(Some(now));
        }
        let is_recent = self
            .stamp
            .is_some_and(|stamp| now.duration_since(stamp) < heartbeat);
        if active != self.active || active && !is_recent {
            // Status keeps whole seconds, and the next owner must not cool down early.
            let up = TimestampRound::new()
                .smallest(Unit::Second)
                .mode(RoundMode::Ceil);
            self.stamp = self.last_active.map(|last| last.round(up).unwrap_or(last));
        }
        self.active = active;
    }

    pub fn last_active(&self) -> Option<Timestamp> {
        self.last_active
    }

    /// What the status should say.
    pub fn stamp(&self) -> Option<Timestamp> {
        self.stamp
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: f64) -> Timestamp {
        Timestamp::from_millisecond((second * 1000.0) as i64).unwrap()
    }

    #[test]
    fn the_stamp_moves_on_transitions_and_the_heartbeat_only() {
        let mut activity = Activity::default();
        for (second, active, stamp) in [
            (0.0, false, None),
            (10.0, true, Some(10.0)),
            (609.0, true, Some(10.0)),
            (610.0, true, Some(610.0)),
            (700.2, true, Some(610.0)),
            (730.0, false, Some(701.0)),
            (9000.0, false, Some(701.0)),
        ] {
            activity.observe(active, at(second), HEARTBEAT);
            assert_eq!(activity.stamp(), stamp.map(at), "at {second}");
        }
    }

    #[test]
    fn an_object_left_active_is_active_until_the_handover() {
        let mut busy = Activity::inherit(true, Some(at(10.0)), at(500.0));
        let mut quiet = busy;
        busy.observe(true, at(501.0), HEARTBEAT);
        assert_eq!(busy.stamp(), Some(at(10.0)));
        quiet.observe(false, at(501.0), HEARTBEAT);
        assert_eq!(quiet.last_active(), Some(at(500.0)));
        assert_eq!(quiet.stamp(), Some(at(500.0)));

        let idle = Activity::inherit(false, Some(at(10.0)), at(500.0));
        assert_eq!(idle.last_active(), Some(at(10.0)));
    }
}
