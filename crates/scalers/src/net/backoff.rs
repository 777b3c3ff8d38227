//! The growing pauses between attempts to reach a server.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(500);
pub(crate) const LONGEST: Duration = Duration::from_secs(20);

pub(crate) struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST)
    }
}

impl Backoff {
    /// Jittered, so that the clients of a server that restarts do not all return at once.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.0;
        self.0 = LONGEST.min(pause * 2);
        pause.mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}
