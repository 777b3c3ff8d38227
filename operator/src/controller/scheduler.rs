//! Runs each object when it is due.
//!
//! A run is a task of its own, so a slow call holds up only its own object. Between runs an object
//! has no task and no timer, only a place in the queue.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use tokio::task::{JoinSet, coop::consume_budget};

use super::{Controller, Managed};
use crate::shard::Shard;

const AFTER_PANIC: Duration = Duration::from_secs(5);

impl<T: Managed> Controller<T> {
    pub(super) async fn schedule(self: Arc<Self>, shard: Arc<Shard>) {
        let mut runs = JoinSet::new();
        loop {
            let key = tokio::select! {
                key = self.queue.next() => key,
                Some(_) = runs.join_next() => continue,
            };
            let Some(object) = self.get(&key) else {
                self.queue.done(key);
                continue;
            };
            let (shard, queue) = (shard.clone(), self.queue.clone());
            runs.spawn(async move {
                // A bug that one object sets off must neither spread nor leave it unattended.
                let next = AssertUnwindSafe(object.run(&shard)).catch_unwind().await;
                let next = next.unwrap_or_else(|_| {
                    tracing::error!(object = %key, "a run panicked, and will be tried again");
                    Some(Instant::now() + AFTER_PANIC)
                });
                if let Some(at) = next.filter(|_| !object.record().is_retired()) {
                    queue.add(key.clone(), at.into());
                }
                queue.done(key);
            });
            // When thousands are due at once, each would otherwise be a task before any had run.
            consume_budget().await;
        }
    }
}
