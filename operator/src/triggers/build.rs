//! From an object's `triggers` to scalers in the cache, and the metrics that they serve.
//!
//! A trigger that cannot be built, for whatever reason, gets a metric whose every read fails. So the
//! others go on scaling, nothing scales down without it, and fallback can stand in for it.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use futures::future::join_all;
use shoal_api::{Health, Trigger};
use shoal_backend::{Credentials, ErrorKind, Metric, ReadError, ResourceMetric, Scaler, Source};
use shoal_cluster::{Key, digest};
use shoal_credentials::{Error, Pod, Request, Resolved, Subscription};
use shoal_scaling::{
    Failure, TargetType,
    poll::{Combination, MetricSpec, Poller, Schedule},
    rules::{DEFAULT_MAX_REPLICAS, NO_JOBS_FOR_RESOURCES, is_resource, polling_interval},
};
use shoal_service::clock;

use super::{
    Reader, Triggers,
    cache::{CacheHandle, ScalerCache, Scalers},
    cohort::Membership,
    names::Names,
    origin::{Lacking, Origin},
};
use crate::controller::Notifier;

/// What one object's triggers are built from.
pub struct BuildRequest<'a> {
    pub uid: &'a Arc<str>,
    pub generation: i64,
    pub notifier: &'a Arc<Notifier>,
    pub triggers: &'a [Trigger],
    pub polling_interval: Option<i32>,
    /// As the manifest has it, since scalers are not rebuilt when a policy's cap ends.
    pub max_replicas: Option<i32>,
    pub combination: Combination,
    pub pod: Pod<'a>,
    pub container: Option<&'a str>,
    /// As the status has it, by metric.
    pub health: &'a BTreeMap<String, Health>,
}

pub struct Renewed {
    pub triggers: Arc<Triggers>,
    /// What the author should change, if the scalers were built anew.
    pub warnings: Option<Vec<String>>,
}

/// What became of one trigger.
enum Part {
    Resource(ResourceMetric),
    /// With the metrics that it serves, unless it could not say just now.
    Scaler(Box<dyn Scaler>, Option<Vec<Metric>>),
    /// The fault lies outside the manifest, and may pass.
    Unavailable(ReadError),
    Invalid(ReadError),
}

struct Builder<'a> {
    cache: &'a ScalerCache,
    request: &'a BuildRequest<'a>,
    subscription: Subscription,
    warnings: Vec<String>,
    cohorts: Vec<u64>,
    origins: Vec<Origin>,
    /// A digest of all that the credentials came to.
    credentials: u64,
    /// The API server could not be asked for some credential.
    interrupted: bool,
}

impl ScalerCache {
    /// Gives `previous` back if it is still good, and otherwise builds the scalers anew. Readings
    /// and failure counts carry over. What comes back [is outdated](Triggers::is_outdated) if
    /// something should be tried again later. `in_use` gives the metrics that the HPA has, and is
    /// awaited only for a trigger that cannot tell its own.
    pub async fn renew(
        self: &Arc<Self>,
        request: &BuildRequest<'_>,
        previous: Option<Arc<Triggers>>,
        in_use: impl Future<Output = Result<Vec<Metric>, Failure>>,
    ) -> Result<Renewed, Failure> {
        let previous = previous.filter(|old| old.handle.generation() == request.generation);
        let usable = previous.as_ref().filter(|old| !old.is_evicted());
        let keep = |triggers: &Arc<Triggers>| Renewed {
            triggers: triggers.clone(),
            warnings: None,
        };
        if let Some(old) = usable.filter(|old| !old.is_outdated()) {
            return Ok(keep(old));
        }
        let handle = match &previous {
            Some(old) => old.handle.clone(),
            None => {
                let version = (request.uid.clone(), request.generation);
                CacheHandle::new(self.clone(), version, request.notifier.clone()).into()
            }
        };
        handle.set_outdated(false);

        let mut builder = Builder {
            cache: self,
            request,
            subscription: Subscription::new(handle.renewer()),
            warnings: Vec::new(),
            cohorts: Vec::new(),
            origins: request.triggers.iter().map(|_| Origin::default()).collect(),
            credentials: 0,
            interrupted: false,
        };
        let mut parts = Vec::new();
        for (position, trigger) in request.triggers.iter().enumerate() {
            parts.push(builder.part(position, trigger).await);
        }
        if builder.interrupted {
            handle.set_outdated(true);
            // The credentials in use are still the best that are known.
            if let Some(old) = usable {
                return Ok(keep(old));
            }
        }

        let old = previous.as_ref().map(|old| &old.reader);
        let old_specs = old.map_or(&[][..], |old| &old.specs);
        let describe = |(position, part)| describe(part, position, old_specs, &handle);
        let parts = join_all(parts.into_iter().enumerate().map(describe)).await;
        let known = match old {
            None if parts.iter().any(|it| matches!(it, Part::Unavailable(_))) => {
                Box::pin(in_use).await?
            }
            _ => (old_specs.iter())
                .map(|spec| Metric {
                    name: spec.metric.to_string(),
                    target: spec.target,
                })
                .collect(),
        };
        let (mut specs, mut resources, mut scalers) = (Vec::new(), Vec::new(), Vec::new());
        for (position, part) in parts.into_iter().enumerate() {
            specs.extend(request.specs(position, &part, &known));
            scalers.push(match part {
                Part::Resource(metric) => {
                    resources.push((position, metric));
                    None
                }
                Part::Scaler(scaler, _) => Some(Ok(scaler)),
                Part::Unavailable(fault) | Part::Invalid(fault) => Some(Err(fault)),
            });
        }
        handle.put(Scalers::new(scalers.into(), &handle));

        let reader = match old {
            Some(old) if *old.specs == *specs => old.clone(),
            _ => request
                .reader(specs.into(), builder.cohorts, old, self.len())
                .into(),
        };
        if previous.is_some_and(|old| old.credentials != builder.credentials) {
            // What the triggers last said came from other scalers.
            let mut readings = reader.lock();
            (readings.stats.iter_mut()).for_each(|stats| stats.is_superseded = true);
            reader.restart(&mut readings, Instant::now());
        }
        let triggers = Triggers {
            reader,
            resources: resources.into(),
            origins: builder.origins.into(),
            credentials: builder.credentials,
            handle,
            _subscription: Some(builder.subscription)
                .filter(|all| !all.is_empty())
                .map(Box::new),
        };
        Ok(Renewed {
            triggers: triggers.into(),
            warnings: Some(builder.warnings),
        })
    }
}

/// Asks a scaler for its metrics. Without their names it cannot be read, unless it has told them before.
async fn describe(part: Part, position: usize, old: &[MetricSpec], handle: &CacheHandle) -> Part {
    let Part::Scaler(scaler, _) = part else {
        return part;
    };
    match scaler.metrics().await {
        Err(fault) if !old.iter().any(|it| it.trigger == position && !it.unbuilt) => {
            handle.set_outdated(true);
            Part::Unavailable(fault)
        }
        metrics => Part::Scaler(scaler, metrics.ok()),
    }
}

impl Builder<'_> {
    async fn part(&mut self, position: usize, trigger: &Trigger) -> Part {
        let (key, kind): (&Key, _) = (&self.request.notifier.key, trigger.kind.trim());
        if self.request.combination == Combination::Jobs && is_resource(trigger) {
            return Part::Invalid(ReadError::reply(NO_JOBS_FOR_RESOURCES));
        }
        let metric_type = trigger.metric_type.as_deref();
        let authentication = trigger.authentication_ref.as_ref();
        let for_formula = self.request.combination == Combination::Formula;
        let unbuilt = |cause: String, is_refusal| {
            let (metadata, has_auth) = (&trigger.metadata, authentication.is_some());
            match shoal_triggers::validate(kind, metadata, metric_type, has_auth, for_formula) {
                _ if is_refusal => Part::Unavailable(ReadError::new(ErrorKind::Refused, cause)),
                Ok(()) => Part::Unavailable(ReadError::new(ErrorKind::Auth, cause)),
                Err(mistake) => Part::Invalid(ReadError::reply(mistake)),
            }
        };

        let request = Request {
            namespace: key.namespace(),
            pod: self.request.pod,
            container: self.request.container,
            // Kubernetes reads cpu and memory, and needs no credentials for it.
            authentication: authentication.filter(|_| !is_resource(trigger)),
            env_names: &shoal_triggers::env_names(kind, &trigger.metadata),
        };
        let resolved = (self.cache.resolver).resolve(request, &mut self.subscription);
        let Resolved {
            credentials, gaps, ..
        } = match resolved.await {
            Ok(resolved) => resolved,
            Err(error) => {
                self.credentials = digest((self.credentials, error.to_string()));
                self.interrupted |= error.is_transient();
                return unbuilt(error.to_string(), matches!(error, Error::Refused(_)));
            }
        };
        self.credentials = digest((self.credentials, &credentials, &gaps));
        let max_replicas = self.request.max_replicas.unwrap_or(DEFAULT_MAX_REPLICAS);
        let parameters = shoal_backend::Trigger {
            kind,
            metadata: &trigger.metadata,
            metric_type,
            credentials: &credentials,
            namespace: key.namespace(),
            owner: key.name(),
            for_formula,
            max_replicas: max_replicas.try_into().ok(),
        };
        let built = match shoal_drivers::build(&parameters, &self.cache.backends) {
            Ok(built) => built,
            Err(refusal) if refusal.is_refusal() => return unbuilt(refusal.to_string(), true),
            Err(mistake) if gaps.is_empty() && credentials == Credentials::default() => {
                return Part::Invalid(ReadError::reply(mistake));
            }
            Err(error) => {
                return unbuilt([gaps, vec![error.to_string()]].concat().join("; "), false);
            }
        };
        let missing = (!gaps.is_empty()).then(|| Arc::new(gaps.join("; ")));
        self.origins[position] = Origin {
            server: built.server,
            missing: missing.clone(),
        };
        let warnings = gaps.into_iter().chain(built.warnings);
        (self.warnings)
            .extend(warnings.map(|it| format!("spec.triggers[{position}] ({kind}): {it}")));
        self.cohorts.extend(built.cohort);
        match (built.source, missing) {
            (Source::Resource(metric), _) => Part::Resource(metric),
            (Source::External(scaler), None) => Part::Scaler(scaler, None),
            (Source::External(scaler), Some(missing)) => {
                Part::Scaler(Box::new(Lacking { scaler, missing }), None)
            }
        }
    }
}

fn target_type(trigger: &Trigger, combination: Combination) -> TargetType {
    match trigger.kind.trim() {
        // KEDA ignores this type's `metricType`. A ScaledJob's target is always for each Job.
        "splunk-observability" if combination != Combination::Jobs => TargetType::Value,
        _ => TargetType::parse(trigger.metric_type.as_deref()).unwrap_or_default(),
    }
}

impl BuildRequest<'_> {
    /// The metrics of one trigger. `known` are those that the object has had so far.
    fn specs(&self, position: usize, part: &Part, known: &[Metric]) -> Vec<MetricSpec> {
        let trigger = &self.triggers[position];
        let names = Names::of(self.triggers, position);
        let known = known.iter().filter(|it| names.includes(&it.name));
        let mut metrics: Vec<_> = match part {
            Part::Resource(_) => return Vec::new(),
            Part::Scaler(_, Some(metrics)) => (metrics.iter())
                .map(|it| (names.full(&it.name), it.target))
                .collect(),
            // A fault that may pass must not rewrite the HPA.
            Part::Scaler(_, None) | Part::Unavailable(_) => {
                known.map(|it| (it.name.clone(), it.target)).collect()
            }
            Part::Invalid(_) => Vec::new(),
        };
        let unbuilt = !matches!(part, Part::Scaler(..));
        if unbuilt && metrics.is_empty() {
            // Under a name of its own, no real value is ever set against the made-up target.
            metrics.push((names.full("unavailable"), 1.0));
        }
        let spec = |(metric, target): (String, f64)| MetricSpec {
            trigger: position,
            kind: trigger.kind.trim().into(),
            name: (trigger.name.as_deref().filter(|it| !it.is_empty())).map(Box::from),
            metric: metric.into(),
            target,
            target_type: target_type(trigger, self.combination),
            use_cached: trigger.use_cached_metrics == Some(true),
            unbuilt,
        };
        metrics.into_iter().map(spec).collect()
    }

    /// The failures in a row that the status holds for one trigger.
    fn recorded_failures(&self, position: usize) -> u32 {
        let names = Names::of(self.triggers, position);
        let own = self.health.iter().filter(|(it, _)| names.includes(it));
        let counts = own.filter_map(|(_, it)| u32::try_from(it.number_of_failures?).ok());
        counts.max().unwrap_or(0)
    }

    /// Failures carry over from the `old` reader, or else from the status. The shard has so many `objects`.
    fn reader(
        &self,
        specs: Arc<[MetricSpec]>,
        cohorts: Vec<u64>,
        old: Option<&Arc<Reader>>,
        objects: usize,
    ) -> Reader {
        let failures = |spec: &MetricSpec| {
            let Some(old) = old else {
                return self.recorded_failures(spec.trigger);
            };
            let position = old.specs.iter().position(|it| it.trigger == spec.trigger);
            position.map_or(0, |position| old.lock().poller.failures()[position])
        };
        let interval = polling_interval(self.polling_interval);
        // The low bits choose the slot, and so are alike within a shard.
        let own = Schedule::phase((self.notifier.key.digest() >> 32) as u32, interval, objects);
        let (membership, phase) = Membership::join(cohorts, own);
        let schedule = Schedule::new(interval, clock::origin(), phase);
        let failures = specs.iter().map(failures).collect();
        let poller = Poller::new(schedule, self.combination, failures, Instant::now());
        Reader::new(specs, membership, poller, old.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scaled_object_takes_splunk_observability_as_a_value_whatever_it_says() {
        let of = |kind: &str, combination| {
            let trigger = Trigger {
                kind: kind.into(),
                metric_type: Some("AverageValue".into()),
                ..Trigger::default()
            };
            target_type(&trigger, combination).as_str()
        };
        let signalflow = "splunk-observability";
        assert_eq!(of(signalflow, Combination::Largest), "Value");
        assert_eq!(of(signalflow, Combination::Jobs), "AverageValue");
        assert_eq!(of("splunk", Combination::Largest), "AverageValue");
    }
}
