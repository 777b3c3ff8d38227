//! Leaves a server alone for a while after it has said that an account's limit is reached.

use std::time::Duration;

use http::{HeaderMap, header::RETRY_AFTER};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{ErrorKind, ReadError};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Most quotas are counted by the minute.
const LONGEST_OWN_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// GitHub's and Datadog's are counted by the hour.
const LONGEST_RESET: Duration = Duration::from_hours(1);

#[derive(Default)]
pub(super) struct Throttle(Mutex<Option<Pause>>);

#[derive(Clone, Copy)]
struct Pause {
    until: Instant,
    length: Duration,
}

impl Throttle {
    /// Fails at once during a pause, since waiting would outlast the read.
    pub fn check(&self, peer: &str) -> Result<(), ReadError> {
        match *self.0.lock() {
            Some(Pause { until, length }) if Instant::now() < until => Err(ReadError::new(
                ErrorKind::Status(429),
                format!(
                    "the rate limit of {peer} is reached (429), so calls pause for {length:.0?}"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Even a success may ask for a pause. Returns whether there is one.
    pub fn note(&self, is_throttled: bool, headers: &HeaderMap) -> bool {
        let now = Instant::now();
        let mut pause = self.0.lock();
        let asked = retry_after(headers).or_else(|| reset(headers));
        // A reply that was on its way when the pause began neither ends nor doubles it.
        if pause.is_none_or(|pause| now >= pause.until) {
            let doubled = pause.map_or(FIRST_PAUSE, |last| LONGEST_OWN_PAUSE.min(last.length * 2));
            let length = asked
                .map(|asked| asked.max(FIRST_PAUSE))
                .or(is_throttled.then_some(doubled));
            *pause = length.map(|length| Pause {
                until: now + length,
                length,
            });
        }
        is_throttled || asked.is_some()
    }
}

/// The header holds either seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let asked = text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(Timestamp::now()).try_into().ok()
    });
    Some(asked?.min(LONGEST_RETRY_AFTER))
}

/// When a quota that is used up returns. Datadog gives the seconds until then, and others the time.
fn reset(headers: &HeaderMap) -> Option<Duration> {
    // Azure DevOps has only slowed the call down, and gives the time when all use is forgotten.
    if headers.contains_key("x-ratelimit-delay") {
        return None;
    }
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let reset =
        number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
    let now = Timestamp::now().as_second().unsigned_abs();
    let seconds = if reset > now / 2 {
        reset.saturating_sub(now)
    } else {
        reset
    };
    Some(Duration::from_secs(seconds).min(LONGEST_RESET))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many seconds a reply stops calls.
    async fn pause_after(throttle: &Throttle, status: u16, retry_after: Option<&str>) -> u32 {
        let headers = retry_after.map(|text| (RETRY_AFTER, text.parse().unwrap()));
        throttle.note(status == 429, &headers.into_iter().collect());
        let mut seconds = 0;
        while throttle.check("it").is_err() {
            throttle.note(false, &HeaderMap::new());
            tokio::time::advance(Duration::from_secs(1)).await;
            seconds += 1;
        }
        seconds
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_follow_the_server_within_limits_and_otherwise_double() {
        let throttle = Throttle::default();
        for (status, retry_after, seconds) in [
            (429, None, 1),
            (429, Some("soon"), 2),
            (429, Some("40"), 40),
            (429, None, 60),
            (429, Some("18446744073709551615"), 300),
            (429, Some("Fri, 01 Jan 2100 00:00:00 GMT"), 300),
            (200, None, 0),
            (429, Some("Sat, 01 Jan 2000 00:00:00 GMT"), 1),
        ] {
            let paused = pause_after(&throttle, status, retry_after).await;
            assert_eq!(paused, seconds, "{retry_after:?}");
        }
    }
}
