//! The ticks on which polls and chores begin.
//!
//! Waking an idle process costs more than most of what it wakes for, so all that can waits for the same tick.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use tokio::time::{Sleep, sleep_until};

/// A tick of every period.
pub fn origin() -> Instant {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    *ORIGIN
}

/// Sleeps until the next multiple of `period`. Chores whose periods are multiples of each other meet there.
pub fn next_tick(period: Duration) -> Sleep {
    let origin = tokio::time::Instant::from_std(origin());
    let past = origin.elapsed().as_nanos() / period.as_nanos();
    sleep_until(origin + period * (past as u32 + 1))
}
