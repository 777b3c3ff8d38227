//! When an object was last active, and how rarely that needs to be stored.

use std::time::Duration;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    active: bool,
    last_active: Time,
    last_seen: Time,
    stamp: Time,
}

/// Milliseconds since 1970, or never. It takes a third of the room of an `Option<Timestamp>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Time(i64);

/// How an object came to this shard.
#[derive(Clone, Copy, Debug)]
pub struct Takeover {
    pub at: Timestamp,
    /// For how long at least its last owner had been dead by then.
    pub unattended: Duration,
}

impl Time {
    const NEVER: Self = Self(i64::MIN);

    /// Rounded up, since no cooldown may end early.
    fn of(time: Option<Timestamp>) -> Self {
        let millis = |time: Timestamp| (time.as_nanosecond() + 999_999).div_euclid(1_000_000);
        time.map_or(Self::NEVER, |time| Self(millis(time) as i64))
    }

    /// Status keeps whole seconds.
    fn up_to_a_second(self) -> Self {
        match self {
            Self::NEVER => self,
            Self(millis) => Self((millis + 999).div_euclid(1000) * 1000),
        }
    }

    fn get(self) -> Option<Timestamp> {
        let time = || Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX);
        (self != Self::NEVER).then(time)
    }
}

impl Default for Time {
    fn default() -> Self {
        Self::NEVER
    }
}

impl Activity {
    /// Carries on from a status. Its stamp says when the object woke, so one that was left
    /// active counts as active until now.
    pub fn inherit(active: bool, stamp: Option<Timestamp>, takeover: Takeover) -> Self {
        let left = takeover.at.checked_sub(takeover.unattended).ok();
        Self {
            active,
            last_active: Time::of(stamp.max(active.then_some(takeover.at))),
            last_seen: Time::of(stamp.max(left.filter(|_| active))),
            stamp: Time::of(stamp),
        }
    }

    /// Notes that there was work at this time.
    pub fn saw_work(&mut self, at: Timestamp) {
        let at = Time::of(Some(at));
        self.last_active = self.last_active.max(at);
        self.last_seen = self.last_seen.max(at);
    }

    /// Takes in a stamp from the status, where an earlier owner's write may have landed late. Returns whether one has.
    pub fn absorb(&mut self, stamp: Timestamp) -> bool {
        let is_news = Some(stamp) > self.stamp();
        if is_news {
            self.saw_work(stamp);
            self.stamp = Time::of(Some(stamp));
        }
        is_news
    }

    /// Notes what the Active condition is to say, and moves the stamp unless the object stays active.
    pub fn set_active(&mut self, active: bool) {
        if !(active && self.active && self.stamp().is_some()) {
            self.stamp = self.last_active.up_to_a_second();
        }
        self.active = active;
    }

    /// The latest time at which there may have been work.
    pub fn last_active(&self) -> Option<Timestamp> {
        self.last_active.get()
    }

    /// The latest time at which any owner may have seen work.
    pub fn last_seen(&self) -> Option<Timestamp> {
        self.last_seen.get()
    }

    /// What the status should say.
    pub fn stamp(&self) -> Option<Timestamp> {
        self.stamp.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: f64) -> Timestamp {
        Timestamp::from_millisecond((second * 1000.0) as i64).unwrap()
    }

    fn poll(activity: &mut Activity, active: bool, second: f64) {
        if active {
            activity.saw_work(at(second));
        }
        activity.set_active(active);
    }

    #[test]
    fn the_stamp_moves_only_when_the_object_wakes_or_falls_idle() {
        let mut activity = Activity::default();
        for (second, active, stamp) in [
            (0.0, false, None),
            (10.0, true, Some(10.0)),
            (5000.2, true, Some(10.0)),
            (5030.0, false, Some(5001.0)),
            (9000.0, false, Some(5001.0)),
        ] {
            poll(&mut activity, active, second);
            assert_eq!(activity.stamp(), stamp.map(at), "at {second}");
        }
    }

    #[test]
    fn an_object_left_active_is_active_until_the_handover() {
        let takeover = Takeover {
            at: at(500.0),
            unattended: Duration::from_secs(7),
        };
        let mut busy = Activity::inherit(true, Some(at(10.0)), takeover);
        let mut quiet = busy;
        poll(&mut busy, true, 501.0);
        assert_eq!(busy.stamp(), Some(at(10.0)));
        poll(&mut quiet, false, 501.0);
        assert_eq!(quiet.last_active(), Some(at(500.0)));
        assert_eq!(quiet.last_seen(), Some(at(493.0)));
        assert_eq!(quiet.stamp(), Some(at(500.0)));

        let idle = Activity::inherit(false, Some(at(10.0)), takeover);
        assert_eq!(idle.last_active(), Some(at(10.0)));
    }
}
