//! A watch that keeps one small value for each object, by name.

use std::{collections::HashMap, mem, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::watcher::{self, Event, watcher},
};
use parking_lot::{Mutex, MutexGuard};
use tokio_util::task::AbortOnDropHandle;

/// Short and fixed, so that a recovery is seen as soon as the API server is back.
const RETRY: Duration = Duration::from_millis(500);

pub struct Mirror<T> {
    objects: Arc<Mutex<HashMap<String, T>>>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Mirror<T> {
    pub(super) fn start(
        api: Api<DynamicObject>,
        selector: &str,
        mut extract: impl FnMut(&DynamicObject) -> T + Send + 'static,
    ) -> Self {
        let objects = Arc::new(Mutex::new(HashMap::new()));
        let kept = objects.clone();
        let events = watcher(api, watcher::Config::default().labels(selector));
        let task = tokio::spawn(async move {
            let (mut events, mut listed) = (pin!(events), HashMap::new());
            let mut is_new = true;
            while let Some(event) = events.next().await {
                let is_first = !matches!(event, Ok(Event::Init)) && mem::take(&mut is_new);
                match event {
                    Ok(Event::Init) => listed.clear(),
                    Ok(Event::InitApply(it)) => drop(listed.insert(it.name_any(), extract(&it))),
                    Ok(Event::InitDone) => *kept.lock() = mem::take(&mut listed),
                    Ok(Event::Apply(it)) => drop(kept.lock().insert(it.name_any(), extract(&it))),
                    Ok(Event::Delete(it)) => drop(kept.lock().remove(&it.name_any())),
                    Err(error) => {
                        // Later failures are the faults that a run causes, and mend themselves.
                        if is_first {
                            eprintln!("warning: {error}");
                        }
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        });
        Self {
            objects,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub fn objects(&self) -> MutexGuard<'_, HashMap<String, T>> {
        self.objects.lock()
    }

    pub fn count(&self, test: impl Fn(&T) -> bool) -> usize {
        self.objects().values().filter(|it| test(it)).count()
    }
}
