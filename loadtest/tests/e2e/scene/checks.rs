//! What a test looks at and waits for.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{autoscaling::v2::HorizontalPodAutoscaler, events::v1::Event};
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};
use shoal_api::insight::{Explanation, PATH};
use shoal_scaling::Milli;
use shoal_testbed::{
    control_plane::ApiRequest,
    wait::{self, PATIENCE},
    workload::Condition,
};

use super::Scene;

impl Scene<'_> {
    pub async fn status(&self, name: &str) -> Result<Value> {
        Ok(self.scaled_objects().get(name).await?.data["status"].take())
    }

    /// Waits until the status has `expected` at the JSON pointer `path`.
    pub async fn wait_for_status(&self, name: &str, path: &str, expected: Value) -> Result<Value> {
        wait_for_field(
            &format!("the status of {name}"),
            path,
            expected,
            async || self.status(name).await,
        )
        .await
    }

    pub async fn wait_for_reason(&self, name: &str, kind: &str, reason: &str) -> Result<Condition> {
        until(
            format!("{name} to have {kind} for the reason {reason}"),
            async || {
                let condition = self.condition(name, kind).await?;
                ensure!(condition.reason == reason, "{condition:?}");
                Ok(condition)
            },
        )
        .await
    }

    pub async fn hpa(&self, name: &str) -> Result<Value> {
        Ok(json!(
            self.api::<HorizontalPodAutoscaler>().get(name).await?
        ))
    }

    /// Waits until the HPA has `expected` at the JSON pointer `path`.
    pub async fn wait_for_hpa(&self, name: &str, path: &str, expected: Value) -> Result<Value> {
        wait_for_field(&format!("the HPA {name}"), path, expected, async || {
            self.hpa(name).await
        })
        .await
    }

    pub async fn hpa_names(&self) -> Result<Vec<String>> {
        let all = self
            .api::<HorizontalPodAutoscaler>()
            .list(&Default::default())
            .await?;
        Ok(all.iter().map(ResourceExt::name_any).collect())
    }

    /// An external metric, asked for through the API server as the HPA does.
    pub async fn metric(&self, name: &str, metric: &str) -> Result<f64> {
        let request = http::Request::get(metric_path(self.name(), name, metric)).body(Vec::new())?;
        value_of(&self.cluster.client()?.request(request).await?)
    }

    /// What the object's shard says of it.
    pub async fn explanation(&self, name: &str) -> Result<Explanation> {
        let path = format!("{PATH}/namespaces/{}/scaledobjects/{name}", self.name());
        let request = http::Request::get(path).body(Vec::new())?;
        Ok(self.cluster.client()?.request(request).await?)
    }

    pub async fn wait_for_metric(&self, name: &str, metric: &str, expected: f64) -> Result<()> {
        until(format!("{metric} of {name} to be {expected}"), async || {
            let value = self.metric(name, metric).await?;
            ensure!(value == expected, "{value}");
            Ok(())
        })
        .await
    }

    /// The reasons and notes of the events that Shoal has recorded for an object.
    pub async fn events(&self, name: &str) -> Result<Vec<(String, String)>> {
        let params = ListParams::default().fields(&format!(
            "regarding.name={name},reportingController=keda-operator"
        ));
        let events = self.api::<Event>().list(&params).await?.into_iter();
        Ok(events
            .map(|event| {
                (
                    event.reason.unwrap_or_default(),
                    event.note.unwrap_or_default(),
                )
            })
            .collect())
    }

    /// Waits for an event, and returns its note.
    pub async fn wait_for_event(&self, name: &str, reason: &str) -> Result<String> {
        until(format!("the event {reason} for {name}"), async || {
            let events = self.events(name).await?;
            let found = events.iter().find(|event| event.0 == reason);
            Ok(found.with_context(|| format!("{events:?}"))?.1.clone())
        })
        .await
    }

    /// Waits until `query` has been asked this many more times. Tests that something does not
    /// happen count polls, since a busy machine may fit none into a given time.
    pub async fn polls(&self, query: &str, more: u64) -> Result<()> {
        let goal = self.backend.count(query) + more;
        until(format!("{more} more polls of {query}"), async || {
            ensure!(
                self.backend.count(query) >= goal,
                "{} of {goal}",
                self.backend.count(query)
            );
            Ok(())
        })
        .await
    }

    /// Checks that a Deployment has `expected` replicas from now until after several polls.
    pub async fn stays_at(&self, name: &str, expected: i32) -> Result<()> {
        let watch = wait::throughout(
            format!("{name} at {expected}"),
            Duration::from_secs(3600),
            async || {
                let replicas = self.replicas(name).await?;
                ensure!(replicas == expected, "{replicas} replicas");
                Ok(())
            },
        );
        tokio::select! {
            outcome = watch => outcome,
            outcome = self.polls(name, 5) => outcome,
        }
    }

    /// Waits for a Deployment to reach zero, which must not be within `seconds` of `active`.
    pub async fn rests_no_sooner(&self, name: &str, active: Instant, seconds: u64) -> Result<()> {
        // A read begins before the backend sees it, and the status keeps whole seconds.
        const SLACK: Duration = Duration::from_secs(2);
        self.wait_for_replicas(name, 0).await?;
        let waited = active.elapsed();
        ensure!(
            waited + SLACK >= Duration::from_secs(seconds),
            "{name} was at zero {waited:.1?} after an active read"
        );
        Ok(())
    }

    /// What Shoal has written to this namespace's resources of one kind, or tried to.
    pub fn writes(&self, resource: &str) -> Result<Vec<ApiRequest>> {
        let mut requests = self.requests()?;
        requests.retain(|request| request.is_write() && request.resource == resource);
        Ok(requests)
    }

    /// What Shoal has asked of the API server in this namespace.
    pub fn requests(&self) -> Result<Vec<ApiRequest>> {
        let mut requests = self.cluster.requests()?;
        requests.retain(|request| request.namespace == self.name());
        Ok(requests)
    }
}

pub async fn until<T>(
    what: impl std::fmt::Display,
    probe: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    wait::until(what, PATIENCE, probe).await
}

pub async fn wait_for_field(
    what: &str,
    path: &str,
    expected: Value,
    get: impl AsyncFn() -> Result<Value>,
) -> Result<Value> {
    until(format!("{what} to have {expected} at {path}"), async || {
        let whole = get().await?;
        let found = whole.pointer(path).unwrap_or(&Value::Null);
        ensure!(*found == expected, "{found}");
        Ok(whole)
    })
    .await
}

pub fn metric_path(namespace: &str, name: &str, metric: &str) -> String {
    format!(
        "/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{metric}\
         ?labelSelector=scaledobject.keda.sh%2Fname%3D{name}"
    )
}

pub fn value_of(list: &Value) -> Result<f64> {
    let value = list["items"][0]["value"]
        .as_str()
        .with_context(|| format!("no value in {list}"))?;
    Ok(value.parse::<Milli>()?.to_f64())
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}
