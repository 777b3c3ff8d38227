//! Writes and deletes the object's HPA.

use std::num::NonZeroU64;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler as Hpa;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};
use shoal_api::{ScaledObjectSpec, labels::TRANSFER_HPA_OWNERSHIP};
use shoal_backend::Metric;
use shoal_cluster::{Error, Key, OrMissing, Priority};
use shoal_scaling::{Failure, Milli};

use super::{
    controller,
    fingerprint::{APPLIED, covers, fingerprint},
    wanted,
};
use crate::{
    controller::call_failed,
    scaled_object::state::{Run, SyncedHpa},
};

/// What the watch says of the stored HPA. Acting on it saves a read, and fails if it is wrong.
enum Guess {
    Missing,
    /// It is as it was last found, at this version, and something else is wanted now.
    Outdated(NonZeroU64),
}

impl Run<'_> {
    /// `recorded` is the HPA's name according to the status.
    pub async fn sync_hpa(
        &mut self,
        mut wanted: Hpa,
        recorded: Option<&str>,
    ) -> Result<(), Failure> {
        let (key, print) = (Key::of(&wanted.metadata), fingerprint(&wanted));
        let seen = self.shared.hpas.fingerprint(&key);
        let known = self.state.hpa.as_ref().filter(|known| known.key == key);
        let is_in_order =
            |seen| seen == print || known.is_some_and(|it| (it.wanted, it.stored) == (print, seen));
        let stored = match seen {
            Some(seen) if is_in_order(seen) => seen,
            _ => {
                wanted
                    .annotations_mut()
                    .insert(APPLIED.into(), format!("{print:016x}"));
                let is_outdated =
                    known.is_some_and(|it| it.wanted != print && Some(it.stored) == seen);
                let guess = match self.shared.hpas.replaceable(&key, self.record.key()) {
                    Some(version) if is_outdated => Some(Guess::Outdated(version)),
                    _ if seen.is_none() && recorded.is_none() && self.state.hpa.is_none() => {
                        Some(Guess::Missing)
                    }
                    _ => None,
                };
                fingerprint(&self.write_hpa(wanted, guess).await?)
            }
        };
        // Only now, so that the workload is never without an HPA.
        let ours = self.state.hpa.as_ref().map(|old| old.key.name());
        if let Some(renamed) = ours.or(recorded).filter(|name| *name != key.name()) {
            self.remove_hpa(renamed).await?;
        }
        self.state.hpa = Some(Box::new(SyncedHpa {
            key: self.shared.hpas.shared(key),
            wanted: print,
            stored,
        }));
        Ok(())
    }

    async fn write_hpa(&self, wanted: Hpa, guess: Option<Guess>) -> Result<Hpa, Failure> {
        let (api, params, name) = (self.hpa_api(), PostParams::default(), wanted.name_any());
        let failed = |error: Error| call_failed(format!("cannot write the HPA {name}"), &error);
        let create = async || self.write(api.create(&params, &wanted)).await;
        if let Some(guess) = guess {
            let outcome = match guess {
                Guess::Missing => create().await,
                Guess::Outdated(version) => {
                    let mut new = wanted.clone();
                    new.metadata.resource_version = Some(version.to_string());
                    self.write(api.replace(&name, &params, &new)).await
                }
            };
            match outcome {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                outcome => return outcome.map_err(failed),
            }
        }
        let Some(mut stored) = self.read_hpa(&name).await? else {
            return create().await.map_err(failed);
        };
        if let Some(other) =
            controller(&stored.metadata).filter(|owner| *owner != self.record.key().name())
        {
            let cause = format!("the HPA {name} belongs to the ScaledObject {other}");
            return Err(Failure::blocked(
                "spec.advanced.horizontalPodAutoscalerConfig.name",
                cause,
            ));
        }
        if covers(&stored, &wanted) {
            return Ok(stored);
        }
        let (metadata, spec) = (wanted.metadata.clone(), wanted.spec.clone());
        stored.metadata.labels = metadata.labels;
        stored.metadata.annotations = metadata.annotations;
        stored.metadata.owner_references = metadata.owner_references;
        stored.spec = spec;
        self.write(api.replace(&name, &params, &stored))
            .await
            .map_err(failed)
    }

    /// Deletes whichever HPA the object has. `recorded` is its name according to the status.
    pub async fn remove_hpas(&mut self, recorded: Option<&str>) -> Result<(), Failure> {
        // The last owner may have made it and not lived to record that.
        let key = self.record.key();
        let usual = wanted::name(
            key,
            &self.snapshot,
            &self.snapshot.manifest.spec().unwrap_or_default(),
        );
        let exists = self
            .shared
            .hpas
            .fingerprint(&Key::new(key.namespace(), &usual))
            .is_some();
        let mut names = Vec::from_iter(exists.then_some(usual));
        names.extend(recorded.map(String::from));
        names.extend(self.state.hpa.as_ref().map(|hpa| hpa.key.name().to_owned()));
        names.sort();
        names.dedup();
        for name in names {
            self.remove_hpa(&name).await?;
        }
        self.state.hpa = None;
        Ok(())
    }

    /// Admission lets an object share its workload with an HPA that it means to take over. Direct
    /// scaling takes none over, and does not delete what a person has made.
    pub async fn refuse_foreign_hpa(&self, spec: &ScaledObjectSpec) -> Result<(), Failure> {
        let annotations = self.snapshot.manifest.annotations();
        let name = wanted::name(self.record.key(), &self.snapshot, spec);
        if annotations.contains_key(TRANSFER_HPA_OWNERSHIP) && self.read_hpa(&name).await?.is_some()
        {
            let cause = format!("delete the HPA {name}, which would fight direct scaling");
            return Err(Failure::blocked("spec.scaleTargetRef", cause));
        }
        Ok(())
    }

    /// The external metrics that the HPA `recorded` in the status has now.
    pub async fn hpa_metrics(&self, recorded: Option<&str>) -> Result<Vec<Metric>, Failure> {
        let Some(name) = recorded else {
            return Ok(Vec::new());
        };
        let stored = self.read_hpa(name).await?;
        let metrics = stored.and_then(|hpa| hpa.spec?.metrics).unwrap_or_default();
        let metrics = metrics.into_iter().filter_map(|metric| {
            let source = metric.external?;
            let target = source.target.value.or(source.target.average_value)?;
            Some(Metric {
                name: source.metric.name,
                target: target.0.parse::<Milli>().ok()?.to_untruncated(),
            })
        });
        Ok(metrics.collect())
    }

    async fn remove_hpa(&self, name: &str) -> Result<(), Failure> {
        let stored = self.read_hpa(name).await?;
        let Some(stored) =
            stored.filter(|hpa| controller(&hpa.metadata) == Some(self.record.key().name()))
        else {
            return Ok(());
        };
        let only_this = Preconditions {
            uid: stored.uid(),
            resource_version: None,
        };
        let params = DeleteParams::default().preconditions(only_this);
        let deleted = self
            .write(self.hpa_api().delete(name, &params))
            .await
            .or_missing();
        deleted
            .map(drop)
            .map_err(|error| call_failed(format!("cannot delete the HPA {name}"), &error))
    }

    async fn read_hpa(&self, name: &str) -> Result<Option<Hpa>, Failure> {
        if !shoal_cluster::is_name(name) {
            return Ok(None);
        }
        let stored = self
            .context
            .cluster
            .call(
                Priority::Upkeep,
                self.record.key().namespace(),
                self.hpa_api().get(name),
            )
            .await;
        stored
            .or_missing()
            .map_err(|error| call_failed(format!("cannot read the HPA {name}"), &error))
    }

    async fn write<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        self.record
            .write(
                self.context,
                &self.snapshot,
                Priority::Upkeep,
                Box::pin(request),
            )
            .await
    }

    fn hpa_api(&self) -> Api<Hpa> {
        self.context.cluster.api(self.record.key().namespace())
    }
}
