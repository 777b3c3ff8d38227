//! Gives each object its turn when it is due.
//!
//! A turn is a task of its own, so a slow backend holds up only its own object. Between turns an
//! object has no task and no timer, only a place on the agenda.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    task::{JoinSet, coop::consume_budget},
    time::Instant,
};

use super::{Fleet, Managed, Reason};
use crate::shard::Shard;

const AFTER_PANIC: Duration = Duration::from_secs(30);

impl<T: Managed> Fleet<T> {
    pub(super) async fn give_turns(self: Arc<Self>, shard: Arc<Shard>) {
        let mut turns = JoinSet::new();
        loop {
            let key = tokio::select! {
                key = self.agenda.next() => key,
                Some(_) = turns.join_next() => continue,
            };
            let Some(object) = self.get(&key) else {
                self.agenda.done(key);
                continue;
            };
            let (shard, agenda) = (shard.clone(), self.agenda.clone());
            turns.spawn(async move {
                // A bug that one object sets off must neither spread nor leave it unattended.
                let next = AssertUnwindSafe(object.turn(&shard)).catch_unwind().await;
                let next = next.unwrap_or_else(|_| {
                    tracing::error!(object = %key, "a turn panicked, and will be tried again");
                    object.record().bell.note(Reason::Reconcile);
                    Some(Instant::now() + AFTER_PANIC)
                });
                if let Some(at) = next.filter(|_| !object.record().is_retired()) {
                    agenda.add(key.clone(), at);
                }
                agenda.done(key);
            });
            // When thousands are due at once, each would otherwise be a task before any had run.
            consume_budget().await;
        }
    }
}
