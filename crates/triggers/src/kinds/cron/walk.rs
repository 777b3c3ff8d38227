//! Finds a schedule's next time as KEDA does, for the comparison with it.
//!
//! A clock is moved on by months, days, hours and minutes until each fits. Where a zone skips
//! midnight or shifts by half an hour, the answer depends on exactly those steps, so they are the
//! ones that robfig/cron takes.

use jiff::{
    SignedDuration, Timestamp, ToSpan,
    civil::DateTime,
    tz::{Offset, TimeZone},
};

use super::schedule::Schedule;

const YEARS_AHEAD: i16 = 5;
/// More than any search needs. It ends one that is stuck at a day which a zone leaves out.
const MAX_STEPS: usize = 10_000;

#[derive(Clone, Copy)]
enum Unit {
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

/// The first time after `now` that fits `schedule`, within five years.
pub(super) fn next(schedule: &Schedule, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let zone = schedule.zone.as_ref().unwrap_or(zone);
    let mut clock = Clock::at(zone, Timestamp::from_second(now.as_second() + 1).ok()?);
    let last_year = clock.face.year() + YEARS_AHEAD;
    let mut unit = Unit::Month;
    let mut moved = false;
    for _ in 0..MAX_STEPS {
        let face = clock.face;
        let (fits, smaller) = match unit {
            Unit::Month if face.year() > last_year => break,
            Unit::Month => (schedule.months.has(face.month()), Unit::Day),
            Unit::Day => (schedule.has_day(face.date()), Unit::Hour),
            Unit::Hour => (schedule.hours.has(face.hour()), Unit::Minute),
            Unit::Minute => (schedule.minutes.has(face.minute()), Unit::Second),
            Unit::Second if face.second() == 0 => return Some(clock.instant),
            Unit::Second => (false, Unit::Second),
        };
        if fits {
            unit = smaller;
            continue;
        }
        if !moved {
            clock = clock.start_of(unit)?;
            moved = true;
        }
        clock = clock.step(unit)?;
        if clock.rolled_over(unit) {
            unit = Unit::Month;
        }
    }
    None
}

#[derive(Clone, Copy)]
struct Clock<'a> {
    zone: &'a TimeZone,
    instant: Timestamp,
    /// What a wall clock in the zone shows at `instant`.
    face: DateTime,
}

impl<'a> Clock<'a> {
    fn at(zone: &'a TimeZone, instant: Timestamp) -> Self {
        Self {
            zone,
            instant,
            face: zone.to_datetime(instant),
        }
    }

    /// Resolves a skipped or repeated time as Go's `time.Date` does: by the offset in force at a
    /// first guess.
    fn set(self, face: DateTime) -> Option<Self> {
        let with = |offset: Offset| offset.to_timestamp(face).ok();
        let guess = with(self.zone.to_offset(with(Offset::UTC)?))?;
        Some(Self::at(self.zone, with(self.zone.to_offset(guess))?))
    }

    fn plus(self, seconds: i64) -> Option<Self> {
        let instant = self
            .instant
            .checked_add(SignedDuration::from_secs(seconds))
            .ok()?;
        Some(Self::at(self.zone, instant))
    }

    fn start_of(self, unit: Unit) -> Option<Self> {
        let face = self.face;
        match unit {
            Unit::Month => self.set(face.first_of_month().start_of_day()),
            Unit::Day => self.set(face.start_of_day()),
            Unit::Hour => self.set(face.date().at(face.hour(), 0, 0, 0)),
            Unit::Minute => self.plus(-i64::from(face.second())),
            Unit::Second => Some(self),
        }
    }

    fn step(self, unit: Unit) -> Option<Self> {
        let face = self.face;
        match unit {
            Unit::Month => self.set(face.checked_add(face.days_in_month().days()).ok()?),
            Unit::Day => {
                let next = self.set(face.tomorrow().ok()?)?;
                let hour = i64::from(next.face.hour());
                let to_midnight = if hour > 12 { 24 - hour } else { -hour };
                next.plus(to_midnight * 3600)
            }
            Unit::Hour => self.plus(3600),
            Unit::Minute => self.plus(60),
            Unit::Second => self.plus(60 - i64::from(face.second())),
        }
    }

    /// Whether a step has changed the larger units, which must then be checked again.
    fn rolled_over(self, unit: Unit) -> bool {
        match unit {
            Unit::Month => self.face.month() == 1,
            Unit::Day => self.face.day() == 1,
            Unit::Hour => self.face.hour() == 0,
            Unit::Minute => self.face.minute() == 0,
            Unit::Second => true,
        }
    }
}
