//! Checks the manifest, finds the workload, builds the scalers and makes the HPA.

use std::sync::Arc;

use shoal_api::{ScaledObjectSpec, ScaledObjectStatus};
use shoal_cluster::Priority;
use shoal_credentials::Pod;
use shoal_scaling::{
    ActivationPolicy, Controls, Invalid, MetricPolicy, Modifiers, check_scaled_object,
};

use super::{Driver, Plan, Turn, hpa};
use crate::{
    fleet::{Setback, Stage},
    targets::{Replicas, Target},
    triggers::{Blueprint, Renewed, Triggers},
};

/// What checking a manifest leaves behind.
struct Checked {
    modifiers: Option<Box<Modifiers>>,
    driver: Driver,
}

pub(super) fn restores(spec: &ScaledObjectSpec) -> bool {
    (spec.advanced.as_ref())
        .is_some_and(|advanced| advanced.restore_to_original_replica_count == Some(true))
}

pub(super) async fn replicas_of(target: &Target) -> Result<Replicas, Setback> {
    match target.replicas(Priority::Upkeep).await {
        Ok(Some(replicas)) => Ok(replicas),
        Ok(None) => Err(Setback::lacking(
            "spec.scaleTargetRef",
            format!("{target} doesn't exist"),
        )),
        Err(error) => Err(Setback::of(
            format!("spec.scaleTargetRef: cannot read {target}"),
            &error,
        )),
    }
}

impl Turn<'_> {
    pub(super) async fn reconcile(&mut self, edited: bool, previous: Option<Arc<Triggers>>) {
        if edited {
            // The HPA must not set values of one manifest against the targets of another.
            *self.object.stage.lock() = Stage::Loading;
        }
        let previous = self.state.unused_triggers.take_if(|_| edited).or(previous);
        let outcome = match self.shard.cluster.observes_only() {
            true => self.plan_to_observe(edited, previous).await,
            false => self.plan(edited, previous).await,
        };
        let is_incomplete = |plan: &Plan| plan.triggers.is_outdated();
        if let Some(stage) = self
            .state
            .progress
            .conclude(self.record.key(), outcome, is_incomplete)
        {
            if let Stage::Failed(_) = stage {
                self.object.vitals.count_error();
            }
            self.state.course.carry_over(&stage);
            *self.object.stage.lock() = stage;
        }
    }

    async fn plan(
        &mut self,
        edited: bool,
        previous: Option<Arc<Triggers>>,
    ) -> Result<Stage<Plan>, Setback> {
        let (shard, record, manifest) = (self.shard, self.record, self.snapshot.manifest.clone());
        // An old target is let go last, so that its kind's watch lives on.
        let old_target = self.state.target.take_if(|_| edited);
        if old_target.is_some() {
            self.state.paused_at = None;
        }
        let status: ScaledObjectStatus = self.snapshot.status();
        let controls = Controls::from_annotations(&manifest.annotations());
        // Whatever else is wrong, a pause must stop the HPA.
        if controls.as_ref().map_or(true, |controls| controls.paused) {
            self.remove_hpas(status.hpa_name.as_deref()).await?;
        }
        let controls = controls.map_err(|error| Setback::Invalid(error.to_string().into()))?;
        let spec: ScaledObjectSpec = manifest.spec()?;
        let finalizer = record
            .set_finalizer(shard, &mut self.snapshot, restores(&spec))
            .await;
        finalizer.map_err(|error| Setback::of("cannot set the finalizer", &error))?;
        // A pause is often the answer to a mistake in the manifest, and must work despite it.
        let checked = (!controls.paused).then(|| self.check(&spec, controls));
        let checked = checked.transpose()?;

        let target = self.find_target(&spec).await?;
        let driver = checked.as_ref().map(|checked| &checked.driver);
        self.state.trust = self.trust(driver, status.hpa_name.as_deref());
        if self.state.trust.is_none() {
            let replicas = replicas_of(&target).await?;
            self.remember_original(&spec, &status, &replicas).await?;
            self.hold_at(controls.paused_replicas, &target, &replicas)
                .await?;
        }
        let Some(checked) = checked else {
            return Ok(Stage::Paused);
        };

        let plan = self
            .build(&spec, checked, controls, target, previous)
            .await?;
        self.state.unused_triggers = Some(plan.triggers.clone());
        if plan.driver.autoscaler().is_some() {
            // First, so that the workload never has two autoscalers.
            self.remove_hpas(status.hpa_name.as_deref()).await?;
            self.refuse_foreign_hpa(&spec).await?;
        } else {
            let wanted = hpa::wanted(record, &self.snapshot, &spec, &plan);
            self.sync_hpa(wanted, status.hpa_name.as_deref()).await?;
        }
        self.state.unused_triggers = None;
        Ok(Stage::Scaling(plan.into()))
    }

    /// The same, with nothing written.
    async fn plan_to_observe(
        &mut self,
        edited: bool,
        previous: Option<Arc<Triggers>>,
    ) -> Result<Stage<Plan>, Setback> {
        let _old_target = self.state.target.take_if(|_| edited);
        let controls = Controls::from_annotations(&self.snapshot.manifest.annotations());
        let controls = controls.map_err(|error| Setback::Invalid(error.to_string().into()))?;
        if controls.paused {
            return Ok(Stage::Paused);
        }
        let spec: ScaledObjectSpec = self.snapshot.manifest.spec()?;
        let checked = self.check(&spec, controls)?;
        let target = self.find_target(&spec).await?;
        let plan = self.build(&spec, checked, controls, target, previous);
        Ok(Stage::Scaling(plan.await?.into()))
    }

    fn check(&self, spec: &ScaledObjectSpec, controls: Controls) -> Result<Checked, Invalid> {
        check_scaled_object(self.record.key().name(), spec)?;
        let annotations = self.snapshot.manifest.annotations();
        Ok(Checked {
            modifiers: Modifiers::from_spec(spec)?.map(Box::new),
            driver: Driver::choose(self.shard, &annotations, spec, controls)?,
        })
    }

    async fn build(
        &mut self,
        spec: &ScaledObjectSpec,
        Checked { modifiers, driver }: Checked,
        controls: Controls,
        target: Arc<Target>,
        previous: Option<Arc<Triggers>>,
    ) -> Result<Plan, Setback> {
        let (shard, record, manifest) = (self.shard, self.record, self.snapshot.manifest.clone());
        let status: ScaledObjectStatus = self.snapshot.status();
        let failures = |prefix: &str| {
            let own = status
                .health
                .iter()
                .filter(|(metric, _)| metric.starts_with(prefix));
            own.filter_map(|(_, health)| u32::try_from(health.number_of_failures?).ok())
                .max()
                .unwrap_or(0)
        };
        let blueprint = Blueprint {
            uid: &record.uid,
            generation: manifest.generation,
            bell: &record.bell,
            triggers: &spec.triggers,
            polling_interval: spec.polling_interval,
            for_formula: modifiers.is_some(),
            pod: Pod::Workload {
                resource: target.resource(),
                name: target.name(),
            },
            container: spec.scale_target_ref.env_source_container_name.as_deref(),
            failures: &failures,
        };
        let previous = self.state.unused_triggers.take().or(previous);
        let Renewed { triggers, warnings } = shard.scalers.renew(&blueprint, previous).await?;
        self.state.progress.warn(shard, record, warnings);

        let mut activation = ActivationPolicy::new(spec, controls, manifest.created);
        let mut idle_replicas = 0;
        if driver.autoscaler().is_some() && !shard.cluster.observes_only() {
            activation = activation.keeping_idle();
            idle_replicas = spec.idle_replica_count.unwrap_or(0);
        }
        Ok(Plan {
            triggers,
            metrics: MetricPolicy {
                fallback: spec.fallback,
                idle_replicas,
                modifiers,
            },
            controls,
            activation,
            driver,
            target,
        })
    }

    pub(super) async fn find_target(
        &mut self,
        spec: &ScaledObjectSpec,
    ) -> Result<Arc<Target>, Setback> {
        if let Some(target) = &self.state.target {
            return Ok(target.clone());
        }
        let (targets, bell) = (&self.shard.targets, &self.record.bell);
        let target = targets.find(&spec.scale_target_ref, bell).await?;
        Ok(self.state.target.insert(target.into()).clone())
    }

    async fn remember_original(
        &mut self,
        spec: &ScaledObjectSpec,
        status: &ScaledObjectStatus,
        replicas: &Replicas,
    ) -> Result<(), Setback> {
        let original = *self.state.original_replicas.get_or_insert(replicas.count);
        if !restores(spec) || status.original_replica_count.is_some() {
            return Ok(());
        }
        // Stored before anything scales, or a successor would take a scaled count for it.
        let status = ScaledObjectStatus {
            original_replica_count: Some(original),
            ..status.clone()
        };
        self.record
            .write_status(self.shard, &mut self.snapshot, Priority::Upkeep, &status)
            .await
            .map_err(|error| Setback::of("cannot store the original replica count", &error))
    }

    /// Carries out `paused-replicas`.
    async fn hold_at(
        &mut self,
        count: Option<i32>,
        target: &Target,
        replicas: &Replicas,
    ) -> Result<(), Setback> {
        if let Some(count) = count.filter(|_| count != self.state.paused_at)
            && count != replicas.count
        {
            let scaled = target
                .scale(self.shard, self.record, &self.snapshot, replicas, count)
                .await;
            scaled.map_err(|error| {
                Setback::of(format!("cannot scale {target} to {count}"), &error)
            })?;
        }
        self.state.paused_at = count;
        Ok(())
    }
}
