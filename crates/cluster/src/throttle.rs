//! A rate limit that lets the more urgent call go first.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{Mutex as Queue, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

#[derive(Clone, Copy, Debug)]
pub enum Priority {
    /// A replica count, or an answer to the HPA, waits on this call.
    Scaling,
    /// HPAs, labels and status.
    Upkeep,
    Events,
}

impl Priority {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Scaling => "scaling",
            Self::Upkeep => "upkeep",
            Self::Events => "events",
        }
    }
}

/// The callers of one priority.
struct Lane {
    /// First come, first served. Only the holder waits on the bucket.
    queue: Queue<()>,
    /// Each call under way needs a connection of its own.
    in_flight: Semaphore,
    /// Tokens that this lane must leave in the bucket. While a more urgent lane is busy, the bucket
    /// never fills that far.
    reserve: f64,
}

struct Bucket {
    tokens: f64,
    /// In the future while the API server has asked for a pause.
    filled_at: Instant,
}

pub(crate) struct Throttle {
    rate: f64,
    capacity: f64,
    bucket: Mutex<Bucket>,
    lanes: [Lane; 3],
}

impl Throttle {
    pub(crate) fn new(per_second: u32, burst: u32) -> Self {
        let lane = |in_flight, reserve| Lane {
            queue: Queue::new(()),
            in_flight: Semaphore::new(in_flight),
            reserve,
        };
        let capacity = f64::from(burst);
        let spare = capacity - 1.0;
        Self {
            rate: per_second.into(),
            capacity,
            bucket: Mutex::new(Bucket {
                tokens: capacity,
                filled_at: Instant::now(),
            }),
            lanes: [lane(16, 0.0), lane(12, spare / 4.0), lane(4, spare / 2.0)],
        }
    }

    /// Waits for the right to make one call. Hold the permit until the call ends.
    pub(crate) async fn admit(&self, priority: Priority) -> SemaphorePermit<'_> {
        let lane = &self.lanes[priority as usize];
        let permit = lane.in_flight.acquire().await;
        let _first = lane.queue.lock().await;
        while let Err(enough_at) = self.take(lane.reserve) {
            sleep_until(enough_at).await;
        }
        permit.expect("the semaphore is never closed")
    }

    /// Admits nothing for `pause`, and then starts again without a burst.
    pub(crate) fn yield_for(&self, pause: Duration) {
        let mut bucket = self.bucket.lock();
        bucket.tokens = 0.0;
        bucket.filled_at = bucket.filled_at.max(Instant::now() + pause);
    }

    fn take(&self, reserve: f64) -> Result<(), Instant> {
        let mut bucket = self.bucket.lock();
        let now = Instant::now();
        let earned = now
            .saturating_duration_since(bucket.filled_at)
            .as_secs_f64()
            * self.rate;
        bucket.tokens = (bucket.tokens + earned).min(self.capacity);
        bucket.filled_at = bucket.filled_at.max(now);
        let lacking = reserve + 1.0 - bucket.tokens;
        if lacking > 1e-6 {
            return Err(bucket.filled_at + Duration::from_secs_f64(lacking / self.rate));
        }
        bucket.tokens -= 1.0;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    /// Seconds on the paused clock until `count` calls have been admitted.
    async fn admit(throttle: &Throttle, priority: Priority, count: usize) -> f64 {
        let start = Instant::now();
        join_all((0..count).map(|_| async { drop(throttle.admit(priority).await) })).await;
        (start.elapsed().as_secs_f64() * 10.0).round() / 10.0
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_and_the_rest_keeps_to_the_rate() {
        let throttle = Throttle::new(10, 20);
        assert_eq!(admit(&throttle, Priority::Scaling, 20).await, 0.0);
        assert_eq!(admit(&throttle, Priority::Scaling, 30).await, 3.0);
    }

    #[tokio::test(start_paused = true)]
    async fn scaling_never_waits_behind_status_or_events() {
        let throttle = Throttle::new(10, 21);
        admit(&throttle, Priority::Scaling, 21).await;
        let (events, upkeep, scaling) = tokio::join!(
            admit(&throttle, Priority::Events, 50),
            admit(&throttle, Priority::Upkeep, 50),
            admit(&throttle, Priority::Scaling, 50),
        );
        assert_eq!([scaling, upkeep, events], [5.0, 10.5, 16.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn it_yields_when_the_api_server_asks() {
        let throttle = Throttle::new(10, 1);
        throttle.yield_for(Duration::from_secs(2));
        assert_eq!(admit(&throttle, Priority::Events, 1).await, 2.1);
    }
}
