//! One CloudEventSource or ClusterCloudEventSource, and its queue.

use std::{collections::VecDeque, sync::Arc};

use kube::{Resource, ResourceExt};
use shoal_api::{CloudEventSourceStatus, Conditions, labels::FINALIZER};
use shoal_cluster::{Key, Unparsed, parse};
use tokio::time::Instant;

use crate::{
    event::Event,
    sink::{Sink, Sinks},
};

/// Past this many waiting, the oldest event makes room.
pub const QUEUE: usize = 1024;

/// What one process knows of a source.
#[derive(Clone, Debug)]
pub struct SourceState {
    /// The namespace is empty for a ClusterCloudEventSource.
    pub key: Key,
    pub uid: Arc<str>,
    pub generation: i64,
    /// As stored.
    pub conditions: Conditions,
    pub has_kedas_finalizer: bool,
    /// Why nothing can be sent.
    pub fault: Option<String>,
    /// This process's latest, under this generation.
    pub attempt: Option<Attempt>,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub at: Instant,
    pub failure: Option<String>,
}

pub struct EventSource {
    pub state: SourceState,
    pub sink: Option<Arc<Sink>>,
    /// The first is being sent, and stays here until that is settled.
    pub queue: VecDeque<Arc<Event>>,
    pub emitted: u64,
    pub failed: u64,
    pub dropped: u64,
}

impl EventSource {
    /// An edit keeps the queue and the counts of `earlier`, so that mending a URL loses nothing.
    pub fn of<K: Resource>(object: &Unparsed<K>, earlier: Option<Self>, sinks: &Sinks) -> Self {
        let uid: Arc<str> = object.uid().unwrap_or_default().into();
        let earlier = earlier.filter(|earlier| earlier.state.uid == uid);
        let mut source = earlier.unwrap_or_else(|| Self::new(Key::of(&object.metadata), uid));

        let state = &mut source.state;
        let status = parse::<CloudEventSourceStatus>("status", object.status.as_deref());
        state.conditions = status.unwrap_or_default().conditions;
        state.has_kedas_finalizer = object.finalizers().iter().any(|name| name == FINALIZER);
        let generation = object.metadata.generation.unwrap_or(1);
        if std::mem::replace(&mut state.generation, generation) != generation {
            let spec = parse("spec", object.spec.as_deref()).map_err(|error| error.to_string());
            let sink = spec.and_then(|spec| sinks.make(state.key.namespace(), spec));
            state.fault = sink.as_ref().err().cloned();
            state.attempt = None;
            source.sink = sink.ok().map(Arc::new);
            let wanted = |event: &Arc<Event>| wants(source.sink.as_deref(), event);
            source.queue.retain(wanted);
        }
        source
    }

    fn new(key: Key, uid: Arc<str>) -> Self {
        Self {
            state: SourceState {
                key,
                uid,
                generation: 0,
                conditions: Conditions::default(),
                has_kedas_finalizer: false,
                fault: None,
                attempt: None,
            },
            sink: None,
            queue: VecDeque::new(),
            emitted: 0,
            failed: 0,
            dropped: 0,
        }
    }

    /// Queues the event if the source subscribes to it, and says whether it did.
    pub fn offer(&mut self, event: &Arc<Event>) -> bool {
        if !wants(self.sink.as_deref(), event) {
            return false;
        }
        if self.queue.len() == QUEUE {
            self.queue.remove(1);
            self.dropped += 1;
        }
        self.queue.push_back(event.clone());
        true
    }

    /// Takes the event off the queue, unless an edit has done so meanwhile.
    pub fn settle(&mut self, event: &Arc<Event>) {
        self.queue.pop_front_if(|first| Arc::ptr_eq(first, event));
        if self.queue.is_empty() {
            self.queue.shrink_to_fit();
        }
    }
}

fn wants(sink: Option<&Sink>, event: &Event) -> bool {
    sink.is_some_and(|sink| sink.wants(event.event_type))
}
