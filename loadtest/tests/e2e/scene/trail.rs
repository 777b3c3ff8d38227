//! Every replica count that a Deployment passes through.

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    ResourceExt,
    api::{WatchEvent, WatchParams},
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Scene, until};

pub struct Trail {
    counts: watch::Receiver<Vec<i32>>,
    _task: AbortOnDropHandle<()>,
}

impl Trail {
    /// Checks that the counts so far are these and no others.
    pub fn is(&self, expected: &[i32]) -> Result<()> {
        let counts = self.counts.borrow();
        ensure!(
            *counts == expected,
            "the counts were {:?}, not {expected:?}",
            *counts
        );
        Ok(())
    }

    /// The counts so far, once the last is `last`.
    pub async fn up_to(&self, last: i32) -> Result<Vec<i32>> {
        until(format!("a trail that ends at {last}"), async || {
            let counts = self.counts.borrow().clone();
            ensure!(counts.ends_with(&[last]), "{counts:?}");
            Ok(counts)
        })
        .await
    }
}

impl Scene<'_> {
    /// Each replica count that a Deployment has from now on, while the guard is kept.
    pub async fn trail(&self, name: &str) -> Result<Trail> {
        let api = self.api::<Deployment>();
        let now = api.get(name).await?;
        let params = WatchParams::default().fields(&format!("metadata.name={name}"));
        let mut changes = api
            .watch(&params, &now.resource_version().context("no version")?)
            .await?
            .boxed();
        let replicas =
            |deployment: Deployment| deployment.spec.and_then(|it| it.replicas).unwrap_or(1);
        let (sender, counts) = watch::channel(vec![replicas(now)]);
        let task = tokio::spawn(async move {
            while let Some(Ok(change)) = changes.next().await {
                if let WatchEvent::Modified(deployment) = change {
                    sender.send_modify(|counts| {
                        counts.push(replicas(deployment));
                        counts.dedup();
                    });
                }
            }
        });
        Ok(Trail {
            counts,
            _task: AbortOnDropHandle::new(task),
        })
    }
}
