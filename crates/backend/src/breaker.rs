//! A circuit breaker: after a failure it repeats the error for a while, and spares the server.

use std::time::Duration;

use shoal_backoff::Backoff;
use tokio::time::Instant;

use crate::error::ReadError;

/// Between attempts to connect to a server, or to open a stream on it.
pub const RECONNECT: Backoff = Backoff {
    first: Duration::from_millis(500),
    longest: Duration::from_secs(20),
};

pub struct Breaker {
    backoff: &'static Backoff,
    /// Since the last success.
    failures: u32,
    /// The last failure, and the end of its pause.
    last: Option<(ReadError, Instant)>,
}

impl Breaker {
    pub const fn new(backoff: &'static Backoff) -> Self {
        Self {
            backoff,
            failures: 0,
            last: None,
        }
    }

    /// Fails during a pause, with the error that began it.
    pub fn check(&self) -> Result<(), ReadError> {
        match &self.last {
            Some((error, until)) if Instant::now() < *until => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// What is left of the pause.
    pub fn remaining(&self) -> Duration {
        let until = self.last.as_ref().map(|(_, until)| *until);
        until.map_or(Duration::ZERO, |until| until - Instant::now())
    }

    /// The pause that the next failure would begin.
    pub fn next_pause(&self) -> Duration {
        self.backoff.after(self.failures.saturating_add(1))
    }

    /// Begins a pause that is twice as long as the last. Attempts that overlap count as one.
    pub fn failed(&mut self, error: ReadError) {
        self.failed_for(self.next_pause(), error);
    }

    /// Like [`failed`](Self::failed), with a pause that the server asked for.
    pub fn failed_for(&mut self, pause: Duration, error: ReadError) {
        if self.remaining().is_zero() {
            self.failures = self.failures.saturating_add(1);
            self.last = Some((error, Instant::now() + pause));
        } else {
            self.explain(error);
        }
    }

    /// Gives a better reason for the last failure, and leaves its pause as it is.
    pub fn explain(&mut self, error: ReadError) {
        if let Some((last, _)) = &mut self.last {
            *last = error;
        }
    }

    pub fn succeeded(&mut self) {
        (self.failures, self.last) = (0, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn attempts_that_fail_become_rare_but_never_stop() {
        let mut breaker = Breaker::new(&RECONNECT);
        let mut attempts = 0;
        for _ in 0..6000 {
            if breaker.check().is_ok() {
                attempts += 1;
                breaker.failed(ReadError::reply("down"));
                breaker.failed(ReadError::reply("also down"));
            }
            tokio::time::advance(Duration::from_millis(100)).await;
        }
        assert!((30..=46).contains(&attempts), "{attempts} in ten minutes");
        assert_eq!(breaker.check().unwrap_err().to_string(), "also down");

        breaker.succeeded();
        assert!(breaker.check().is_ok() && breaker.next_pause() <= RECONNECT.first);
    }
}
