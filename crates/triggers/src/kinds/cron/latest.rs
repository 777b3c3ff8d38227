//! Finds the last time at which a schedule occurred.

use jiff::{
    SignedDuration, Timestamp,
    civil::{DateTime, Time},
    tz::TimeZone,
};

use super::schedule::Schedule;

const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// One occurrence of a schedule. The later one is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Event {
    instant: Timestamp,
    /// Earlier than `instant` for a time that the clocks skipped. Those all occur at the jump, and
    /// this keeps them in their order.
    due: Timestamp,
}

/// The last event at or before `at`, or `None` for a date that does not exist.
pub(super) fn event(schedule: &Schedule, zone: &TimeZone, at: Timestamp) -> Option<Event> {
    if !schedule.has_a_date() {
        return None;
    }
    let zone = schedule.zone.as_ref().unwrap_or(zone);
    let mut until = Timestamp::from_second(at.as_second()).ok()?;
    // Each round searches a stretch of time with one offset. The rarest date is 29 February, so
    // they go back eight years at most.
    loop {
        let offset = zone.to_offset(until);
        let time = last_fit(schedule, offset.to_datetime(until))?;
        let due = offset.to_timestamp(time).ok()?;
        let change = zone.preceding(until.checked_add(SECOND).ok()?).next();
        let Some(change) = change.map(|it| it.timestamp()).filter(|&it| due < it) else {
            return Some(Event { instant: due, due });
        };
        until = change.checked_sub(SECOND).ok()?;
        let was_skipped = time >= zone.to_offset(until).to_datetime(change);
        if was_skipped {
            return Some(Event {
                instant: change,
                due,
            });
        }
    }
}

/// The last minute on a wall clock that fits `schedule`, up to `limit`.
fn last_fit(schedule: &Schedule, limit: DateTime) -> Option<DateTime> {
    let (mut date, mut until) = (limit.date(), limit.time());
    loop {
        if !schedule.months.has(date.month()) {
            date = date.first_of_month();
        } else if schedule.has_day(date)
            && let Some(time) = last_fit_in_day(schedule, until)
        {
            return Some(date.to_datetime(time));
        }
        (date, until) = (date.yesterday().ok()?, Time::MAX);
    }
}

fn last_fit_in_day(schedule: &Schedule, limit: Time) -> Option<Time> {
    let mut hours = (0..=limit.hour()).rev();
    hours.find_map(|hour| {
        let last = if hour == limit.hour() {
            limit.minute()
        } else {
            59
        };
        let minute = schedule.minutes.last_up_to(last);
        Time::new(hour, minute.filter(|_| schedule.hours.has(hour))?, 0, 0).ok()
    })
}
