//! Works off each source's queue, in order.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use shoal_backoff::Backoff;
use shoal_cluster::Key;
use tokio::time::{Instant, sleep};

use crate::{
    CloudEvents,
    event::Event,
    sink::{Failure, Sink},
    source::Attempt,
};

const RETRY: Backoff = Backoff {
    first: Duration::from_millis(500),
    longest: Duration::from_secs(15),
};
/// An event is tried at least once, and again until it is this old.
const RETRY_FOR: Duration = Duration::from_secs(5 * 60);

impl CloudEvents {
    /// The queue gives a source to one worker at a time, so the sources bound the concurrency.
    pub(crate) async fn deliver(&self) {
        let due = stream::repeat(()).then(|()| self.queue.next());
        let work_off = async |key: Key| {
            self.work_off(&key).await;
            self.queue.done(key);
            self.queue_changed.notify_waiters();
        };
        due.for_each_concurrent(None, work_off).await;
    }

    async fn work_off(&self, key: &Key) {
        let mut failures = 0;
        while let Some((sink, event)) = self.next_of(key) {
            let failure = sink.send(&event).await.err();
            let again = (failure.as_ref()).is_some_and(|failure| is_retried(failure, &event));
            self.note(key, &sink, &event, failure, again);
            failures = if again { failures + 1 } else { 0 };
            if again {
                sleep(RETRY.after(failures)).await;
            }
        }
    }

    fn next_of(&self, key: &Key) -> Option<(Arc<Sink>, Arc<Event>)> {
        let sources = self.sources.lock();
        let source = sources.all.get(key)?;
        source.sink.clone().zip(source.queue.front().cloned())
    }

    fn note(
        &self,
        key: &Key,
        sink: &Arc<Sink>,
        event: &Arc<Event>,
        failure: Option<Failure>,
        again: bool,
    ) {
        let mut sources = self.sources.lock();
        let Some(source) = sources.all.get_mut(key) else {
            return;
        };
        source.emitted += u64::from(failure.is_none());
        source.failed += u64::from(failure.is_some());
        source.dropped += u64::from(failure.is_some() && !again);
        if !again {
            source.settle(event);
        }
        // After an edit, the attempt says nothing about the sink that the source has now.
        if source.sink.as_ref().is_some_and(|s| Arc::ptr_eq(s, sink)) {
            let (at, failure) = (Instant::now(), failure.map(|failure| failure.cause));
            let was_failing = (source.state.attempt.take()).is_some_and(|a| a.failure.is_some());
            if let Some(cause) = failure.as_ref().filter(|_| !was_failing) {
                tracing::warn!(source = %key, cause, "cannot send a CloudEvent");
            }
            source.state.attempt = Some(Attempt { at, failure });
        }
    }
}

fn is_retried(failure: &Failure, event: &Event) -> bool {
    !failure.is_final && event.born.elapsed() < RETRY_FOR
}
