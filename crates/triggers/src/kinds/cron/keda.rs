//! Finds where KEDA would judge a window otherwise.
//!
//! KEDA looks ahead: its window is open when the next end is no later than the next start. That
//! agrees with the latest event only while starts and ends take turns.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use shoal_backend::params::{Parameters, Reader};

use super::{Cron, KIND, walk};

/// Takes in every month, and each change of the clocks.
const HORIZON: SignedDuration = SignedDuration::from_hours(24 * 370);
/// Takes in two weeks, even of schedules with an event every minute.
const MAX_EVENTS: usize = 14 * 24 * 60;

/// Says when a valid `cron` trigger is active here and not in KEDA, or the reverse, if that happens
/// within a year of `from`. It tries thousands of times, so it is for checking manifests only.
pub fn cron_difference(
    kind: &str,
    metadata: &BTreeMap<String, String>,
    from: Timestamp,
) -> Option<String> {
    if kind.trim() != KIND.about.name {
        return None;
    }
    let mut reader = Reader::new(metadata, None, None, None);
    let cron = Cron::parse(&mut reader)?;
    let (errors, _) = reader.finish();
    if !errors.is_empty() {
        return None;
    }
    let at = first_difference(&cron, from)?;
    let (here, there) = match cron.is_open(at) {
        true => ("active", "inactive"),
        false => ("inactive", "active"),
    };
    let time = cron
        .zone
        .rules
        .to_datetime(at)
        .strftime("%A %Y-%m-%d at %H:%M");
    Some(format!(
        "`start` and `end` do not always take turns, so KEDA judges this schedule differently: on \
         {time} ({}) it is {here} in Shoal, where the latest of them decides, but {there} in KEDA",
        cron.zone.name
    ))
}

pub(super) fn first_difference(cron: &Cron, from: Timestamp) -> Option<Timestamp> {
    let (mut at, horizon) = (from, from.checked_add(HORIZON).ok()?);
    for _ in 0..MAX_EVENTS {
        let [start, end] = [&cron.start, &cron.end].map(|it| walk::next(it, &cron.zone.rules, at));
        // KEDA takes "never" for the distant past.
        let is_open_in_keda = start.is_none_or(|start| end.is_some_and(|end| end <= start));
        if cron.is_open(at) != is_open_in_keda {
            return Some(at);
        }
        at = start
            .into_iter()
            .chain(end)
            .min()
            .filter(|&next| next <= horizon)?;
    }
    None
}
