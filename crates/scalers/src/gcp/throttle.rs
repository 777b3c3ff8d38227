//! Leaves a server alone for a while after it has answered 429.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    ErrorKind, ReadError,
    http::{Client, Reply, Request},
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Google's quotas are counted by the minute.
const LONGEST_OWN_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Throttle(Mutex<Option<Pause>>);

#[derive(Clone, Copy)]
struct Pause {
    until: Instant,
    length: Duration,
}

impl Throttle {
    /// Fails at once during a pause, since waiting would outlast the read.
    pub async fn send(&self, client: &Client, request: Request) -> Result<Reply, ReadError> {
        self.check()?;
        let reply = client.send(request).await?;
        self.note(reply.status, &reply.headers);
        Ok(reply)
    }

    fn check(&self) -> Result<(), ReadError> {
        match *self.0.lock() {
            Some(Pause { until, length }) if Instant::now() < until => Err(ReadError::new(
                ErrorKind::Status(429),
                format!("Google answered 429 Too Many Requests, so calls pause for {length:.0?}"),
            )),
            _ => Ok(()),
        }
    }

    fn note(&self, status: StatusCode, headers: &HeaderMap) {
        let now = Instant::now();
        let mut pause = self.0.lock();
        // A reply that was on its way when the pause began neither ends nor doubles it.
        if pause.is_some_and(|pause| now < pause.until) {
            return;
        }
        let doubled = pause.map_or(FIRST_PAUSE, |last| LONGEST_OWN_PAUSE.min(last.length * 2));
        *pause = (status == StatusCode::TOO_MANY_REQUESTS).then(|| {
            let asked = retry_after(headers);
            let length = asked.map_or(doubled, |asked| {
                asked.clamp(FIRST_PAUSE, LONGEST_ASKED_PAUSE)
            });
            let until = now + length;
            Pause { until, length }
        });
    }
}

/// The header holds either seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(Timestamp::now()).try_into().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many seconds a reply stops calls.
    async fn pause_after(throttle: &Throttle, status: u16, retry_after: Option<&str>) -> u32 {
        let headers = retry_after.map(|text| (RETRY_AFTER, text.parse().unwrap()));
        throttle.note(status.try_into().unwrap(), &headers.into_iter().collect());
        let mut seconds = 0;
        while throttle.check().is_err() {
            throttle.note(StatusCode::OK, &HeaderMap::new());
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
