//! From an object's `triggers` to scalers in the cache and sources to read.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use shoal_api::Trigger;
use shoal_cluster::{Key, digest};
use shoal_credentials::{Pod, Request, Resolved, Subscription};
use shoal_scalers::{
    Credentials, ErrorKind, Metric, ReadError, ResourceMetric, Scaler, Source as Built,
};
use shoal_scaling::{Invalid, TargetType};

use super::{
    Definition, Source, Triggers,
    cache::{ScalerCache, Scalers, Ticket},
};
use crate::fleet::{Doorbell, Reason};

const DEFAULT_POLLING_INTERVAL: i32 = 30;

/// What one object's triggers are built from.
pub struct Blueprint<'a> {
    pub uid: &'a Arc<str>,
    pub generation: i64,
    pub bell: &'a Arc<Doorbell>,
    pub triggers: &'a [Trigger],
    pub polling_interval: Option<i32>,
    /// The triggers feed a formula, and need no targets of their own.
    pub for_formula: bool,
    pub pod: Pod<'a>,
    pub container: Option<&'a str>,
    /// The failures in a row that the status holds for the metrics with this prefix.
    pub failures: &'a (dyn Fn(&str) -> u32 + Sync),
}

pub struct Renewed {
    pub triggers: Arc<Triggers>,
    /// What the author should change, if the scalers were built anew.
    pub warnings: Option<Vec<String>>,
}

/// What became of one trigger.
enum Part {
    Resource(ResourceMetric),
    Scaler(Box<dyn Scaler>),
    /// The fault lies outside the manifest, and must not stop the other triggers.
    Unbuilt(ReadError),
}

struct Builder<'a> {
    cache: &'a ScalerCache,
    blueprint: &'a Blueprint<'a>,
    subscription: Subscription,
    warnings: Vec<String>,
    /// A digest of all that the credentials came to.
    credentials: u64,
    /// The API server could not be asked for some credential.
    interrupted: bool,
}

impl ScalerCache {
    /// Gives `previous` back if it is still good, and otherwise builds the scalers anew. Readings
    /// and failure counts carry over. What comes back [is outdated](Triggers::is_outdated) if
    /// something should be tried again later.
    pub async fn renew(
        self: &Arc<Self>,
        blueprint: &Blueprint<'_>,
        previous: Option<Arc<Triggers>>,
    ) -> Result<Renewed, Invalid> {
        let previous = previous.filter(|old| old.ticket.generation() == blueprint.generation);
        let usable = previous.as_ref().filter(|old| old.ticket.get().is_some());
        let keep = |triggers: &Arc<Triggers>| Renewed {
            triggers: triggers.clone(),
            warnings: None,
        };
        if let Some(old) = usable.filter(|old| !old.is_outdated()) {
            return Ok(keep(old));
        }
        let ticket = match &previous {
            Some(old) => old.ticket.clone(),
            None => {
                let version = (blueprint.uid.clone(), blueprint.generation);
                Ticket::new(self.clone(), version, blueprint.bell.clone()).into()
            }
        };
        ticket.set_outdated(false);

        let mut builder = Builder {
            cache: self,
            blueprint,
            subscription: subscribe(&ticket),
            warnings: Vec::new(),
            credentials: 0,
            interrupted: false,
        };
        let mut parts = Vec::new();
        for (position, trigger) in blueprint.triggers.iter().enumerate() {
            parts.push(builder.part(position, trigger).await?);
        }
        if builder.interrupted {
            ticket.set_outdated(true);
            // The credentials in use are still the best that are known.
            if let Some(old) = usable {
                return Ok(keep(old));
            }
        }

        let old = previous.as_ref().map_or(&[][..], |old| &old.sources);
        let described = join_all(parts.iter().map(describe)).await;
        let (mut sources, mut resources, mut scalers) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (part, metrics)) in parts.into_iter().zip(described).enumerate() {
            let old: Vec<_> = old
                .iter()
                .filter(|old| old.definition.trigger == position)
                .collect();
            let scaler = match (part, &metrics) {
                (Part::Resource(metric), _) => {
                    resources.push((position, metric));
                    scalers.push(None);
                    continue;
                }
                (Part::Unbuilt(fault), _) => Err(fault),
                // Without the names of its metrics a scaler cannot be read.
                (Part::Scaler(_), Some(Err(fault)))
                    if old.iter().all(|old| old.definition.unbuilt) =>
                {
                    ticket.set_outdated(true);
                    Err(fault.clone())
                }
                (Part::Scaler(scaler), _) => Ok(scaler),
            };
            let metrics = metrics.and_then(Result::ok);
            sources.extend(blueprint.sources(position, metrics, &old, scaler.is_err()));
            scalers.push(Some(scaler));
        }
        ticket.put(Scalers::new(scalers.into(), blueprint.bell));

        let seconds = blueprint
            .polling_interval
            .unwrap_or(DEFAULT_POLLING_INTERVAL);
        let triggers = Triggers {
            sources: sources.into(),
            resources: resources.into(),
            interval: Duration::from_secs(seconds.unsigned_abs().into()),
            credentials: builder.credentials,
            ticket,
            _subscription: Some(builder.subscription)
                .filter(|all| !all.is_empty())
                .map(Box::new),
        };
        if previous.is_some_and(|old| old.credentials != triggers.credentials) {
            triggers.supersede();
        }
        Ok(Renewed {
            triggers: triggers.into(),
            warnings: Some(builder.warnings),
        })
    }
}

fn subscribe(ticket: &Arc<Ticket>) -> Subscription {
    let ticket = Arc::downgrade(ticket);
    Subscription::new(move || {
        if let Some(ticket) = ticket.upgrade() {
            ticket.set_outdated(true);
            ticket.bell.ring(Reason::Reconcile);
        }
    })
}

async fn describe(part: &Part) -> Option<Result<Vec<Metric>, ReadError>> {
    match part {
        Part::Scaler(scaler) => Some(scaler.metrics().await),
        _ => None,
    }
}

impl Builder<'_> {
    async fn part(&mut self, position: usize, trigger: &Trigger) -> Result<Part, Invalid> {
        let (key, kind): (&Key, _) = (&self.blueprint.bell.key, trigger.kind.trim());
        let field = || format!("spec.triggers[{position}] ({kind})");
        let metric_type = trigger.metric_type.as_deref();
        let authentication = trigger.authentication_ref.as_ref();
        let for_formula = self.blueprint.for_formula;
        let unbuilt = |cause: String| {
            shoal_scalers::validate(
                kind,
                &trigger.metadata,
                metric_type,
                authentication.is_some(),
                for_formula,
            )
            .map_err(|error| Invalid::new(field(), error))?;
            Ok(Part::Unbuilt(ReadError::new(ErrorKind::Auth, cause)))
        };

        let request = Request {
            namespace: key.namespace(),
            pod: self.blueprint.pod,
            container: self.blueprint.container,
            // Kubernetes reads cpu and memory, and needs no credentials for it.
            authentication: authentication.filter(|_| !shoal_scaling::rules::is_resource(trigger)),
            env_names: &shoal_scalers::env_names(kind, &trigger.metadata),
        };
        let Resolved { credentials, gaps } = match self
            .cache
            .resolver
            .resolve(request, &mut self.subscription)
            .await
        {
            Ok(resolved) => resolved,
            Err(error) => {
                self.credentials = digest((self.credentials, error.to_string()));
                self.interrupted |= error.is_transient();
                return unbuilt(error.to_string());
            }
        };
        self.credentials = digest((self.credentials, &credentials, &gaps));
        let parameters = shoal_scalers::Trigger {
            kind,
            metadata: &trigger.metadata,
            metric_type,
            credentials: &credentials,
            namespace: key.namespace(),
            owner: key.name(),
        };
        let build = if for_formula {
            shoal_scalers::build_for_formula
        } else {
            shoal_scalers::build
        };
        let built = match build(&parameters, &self.cache.backends) {
            Ok(built) => built,
            Err(error) if gaps.is_empty() && credentials == Credentials::default() => {
                return Err(Invalid::new(field(), error));
            }
            Err(error) => return unbuilt([gaps, vec![error.to_string()]].concat().join("; ")),
        };
        let warnings = gaps.into_iter().chain(built.warnings);
        self.warnings
            .extend(warnings.map(|warning| format!("{}: {warning}", field())));
        Ok(match built.source {
            Built::Resource(metric) => Part::Resource(metric),
            Built::External(scaler) => Part::Scaler(scaler),
        })
    }
}

impl Blueprint<'_> {
    /// The sources of one trigger. `old` are those that it had so far.
    fn sources(
        &self,
        position: usize,
        metrics: Option<Vec<Metric>>,
        old: &[&Arc<Source>],
        unbuilt: bool,
    ) -> Vec<Arc<Source>> {
        let (trigger, prefix) = (&self.triggers[position], format!("s{position}-"));
        let metrics: Vec<(Box<str>, f64)> = match metrics {
            Some(metrics) => metrics
                .into_iter()
                .map(|m| ((prefix.clone() + &m.name).into(), m.target))
                .collect(),
            // The HPA needs a metric that fails, or it would scale down on the others, and
            // fallback needs one to steer by. Under a name of its own, no real value is ever
            // set against the made-up target.
            None if old.is_empty() => vec![(format!("{prefix}unavailable").into(), 1.0)],
            None => old
                .iter()
                .map(|old| (old.definition.metric.clone(), old.definition.target))
                .collect(),
        };
        let source = |(metric, target)| {
            let definition = Definition {
                trigger: position,
                kind: trigger.kind.trim().into(),
                name: trigger
                    .name
                    .as_deref()
                    .filter(|name| !name.is_empty())
                    .map(Box::from),
                metric,
                target,
                target_type: TargetType::parse(trigger.metric_type.as_deref()).unwrap_or_default(),
                use_cached: trigger.use_cached_metrics == Some(true),
                unbuilt,
            };
            match old.iter().find(|old| *old.definition == definition) {
                Some(&same) => same.clone(),
                None => Source::new(definition, (self.failures)(&prefix)).into(),
            }
        };
        metrics.into_iter().map(source).collect()
    }
}
