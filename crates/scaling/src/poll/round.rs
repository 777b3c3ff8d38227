//! The HPA's requests for one object's metrics, which are all answered from one poll.

use std::time::{Duration, Instant};

use super::Poll;

/// A request that comes later than this after the last answer begins a new round.
const ROUND_GAP: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Round {
    /// Of the poll that it is answered from.
    pub began: Instant,
    /// That poll, once it has ended.
    pub poll: Option<Poll>,
    /// The metric that was last answered for, and when.
    pub answered: Option<(usize, Instant)>,
}

impl Round {
    pub fn offer(&mut self, poll: &Poll) {
        if poll.began == self.began {
            self.poll = Some(poll.clone());
        }
    }

    pub fn goes_on_with(&self, position: usize, asked: Instant) -> bool {
        (self.answered).is_some_and(|(last, at)| last < position && asked < at + ROUND_GAP)
    }
}
