//! Parses a cron expression, in the dialect of robfig/cron with five fields.

use jiff::{civil::Date, tz::TimeZone};
use shoal_backend::params::{Invalid, Value};

use super::zone::Zone;

pub(super) struct Schedule {
    pub text: Box<str>,
    /// From a `TZ=` or `CRON_TZ=` prefix, which overrides the trigger's zone.
    pub zone: Option<TimeZone>,
    pub minutes: Set,
    pub hours: Set,
    days: Set,
    pub months: Set,
    weekdays: Set,
}

/// The values that one field allows.
#[derive(Clone, Copy, Default)]
pub(super) struct Set {
    bits: u64,
    /// Written with a plain `*` or `?`, which is not the same as listing every value.
    any: bool,
}

impl Set {
    pub fn has(self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }

    /// The greatest value that is no more than `limit`.
    pub fn last_up_to(self, limit: i8) -> Option<i8> {
        let allowed = self.bits & ((2 << limit) - 1);
        allowed.checked_ilog2().map(|value| value as i8)
    }
}

impl Schedule {
    pub fn has_day(&self, date: Date) -> bool {
        let day = self.days.has(date.day());
        let weekday = self.weekdays.has(date.weekday().to_sunday_zero_offset());
        if self.days.any || self.weekdays.any {
            day && weekday
        } else {
            day || weekday
        }
    }

    /// False for the likes of 30 February.
    pub fn has_a_date(&self) -> bool {
        let first_day = self.days.bits.trailing_zeros();
        let longest = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        !self.weekdays.any
            || (1..)
                .zip(longest)
                .any(|(month, days)| self.months.has(month) && first_day <= days)
    }
}

impl Value for Schedule {
    fn format() -> String {
        "cron schedule".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let mut fields = text.split_whitespace().peekable();
        let zone = fields
            .next_if(|field| field.starts_with("TZ=") || field.starts_with("CRON_TZ="))
            .and_then(|prefix| prefix.split_once('='))
            .map(|(_, name)| Zone::parse(name).map_err(|why| format!("its prefix {why}")))
            .transpose()?;
        let [minutes, hours, days, months, weekdays] = fields.collect::<Vec<_>>()[..] else {
            return Err(
                "must have five fields: minute, hour, day of month, month and day of week".into(),
            );
        };
        Ok(Self {
            text: text.into(),
            zone: zone.map(|zone| zone.rules),
            minutes: MINUTE.parse(minutes)?,
            hours: HOUR.parse(hours)?,
            days: DAY.parse(days)?,
            months: MONTH.parse(months)?,
            weekdays: WEEKDAY.parse(weekdays)?,
        })
    }
}

struct Field {
    title: &'static str,
    min: usize,
    max: usize,
    /// The names of the values from `min` on.
    names: &'static [&'static str],
}

const MINUTE: Field = Field {
    title: "minute",
    min: 0,
    max: 59,
    names: &[],
};
const HOUR: Field = Field {
    title: "hour",
    min: 0,
    max: 23,
    names: &[],
};
const DAY: Field = Field {
    title: "day of month",
    min: 1,
    max: 31,
    names: &[],
};
const MONTH: Field = Field {
    title: "month",
    min: 1,
    max: 12,
    names: &[
        "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
    ],
};
const WEEKDAY: Field = Field {
    title: "day of week",
    min: 0,
    max: 6,
    names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
};

impl Field {
    fn parse(&self, text: &str) -> Result<Set, Invalid> {
        let mut terms = text.split(',').filter(|term| !term.is_empty());
        let union = terms.try_fold(Set::default(), |all, term| {
            let one = self.term(term)?;
            Some(Set {
                bits: all.bits | one.bits,
                any: all.any || one.any,
            })
        });
        union.filter(|set| set.bits != 0).ok_or_else(|| {
            let Self { title, min, max, .. } = self;
            format!("its {title} must be *, or values and rising ranges from {min} to {max}, with any step above 0").into()
        })
    }

    fn term(&self, term: &str) -> Option<Set> {
        let (range, step) = match term.split_once('/') {
            Some((range, step)) => (
                range,
                Some(step.parse().ok().filter(|&step: &usize| step > 0)?),
            ),
            None => (term, None),
        };
        let (low, high) = range
            .split_once('-')
            .map_or((range, None), |(low, high)| (low, Some(high)));
        let wildcard = matches!(low, "*" | "?");
        let (first, last) = match (high, step) {
            _ if wildcard => (self.min, self.max),
            (Some(high), _) => (self.value(low)?, self.value(high)?),
            (None, Some(_)) => (self.value(low)?, self.max),
            (None, None) => (self.value(low)?, self.value(low)?),
        };
        let step = step.unwrap_or(1);
        let bits = (first..=last)
            .step_by(step)
            .fold(0, |bits, value| bits | 1 << value);
        (first <= last).then_some(Set {
            bits,
            any: wildcard && step == 1,
        })
    }

    fn value(&self, text: &str) -> Option<usize> {
        let named = self
            .names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(text));
        let value = named
            .map(|index| self.min + index)
            .or_else(|| text.parse().ok())?;
        (self.min..=self.max).contains(&value).then_some(value)
    }
}
