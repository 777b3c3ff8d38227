//! Writes objects through the API server, and hears its refusals and warnings.

use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject},
    core::TypeMeta,
};
use serde_json::{Value, json};
use shoal_testbed::workload::{Namespace, prometheus_trigger};

use crate::bed::{self, Bed};

/// The warnings, or the refusal.
pub type Outcome = Result<Vec<String>, String>;

pub struct User {
    pub client: Client,
    namespace: String,
}

impl User {
    /// In a new namespace.
    pub async fn new(namespace: &str) -> Self {
        let user = Self::at(&bed::shared().await.0, namespace);
        Namespace::create(user.client.clone(), namespace)
            .await
            .unwrap();
        user
    }

    pub fn at(bed: &Bed, namespace: &str) -> Self {
        Self {
            client: bed.plane.client().unwrap(),
            namespace: namespace.into(),
        }
    }

    pub async fn create(&self, manifest: &Value, query: &str) -> Outcome {
        let url = format!("{}?{query}", self.collection(manifest));
        self.send(Method::POST, url, manifest).await.0
    }

    /// Creates an object that must draw no warning.
    pub async fn admitted(&self, manifest: Value) -> Value {
        assert_eq!(self.create(&manifest, "").await, Ok(vec![]));
        manifest
    }

    pub async fn refused(&self, manifest: Value, because: &str) {
        assert_refused(self.create(&manifest, "").await, because);
    }

    pub async fn patch(&self, manifest: &Value, patch: Value) -> Outcome {
        self.send(Method::PATCH, self.url(manifest), &patch).await.0
    }

    pub async fn delete(&self, manifest: &Value) {
        let (outcome, _) = self
            .send(Method::DELETE, self.url(manifest), &json!({}))
            .await;
        outcome.unwrap();
    }

    /// The stored object, or the Status that says why there is none.
    pub async fn get(&self, manifest: &Value) -> Value {
        self.send(Method::GET, self.url(manifest), &json!({}))
            .await
            .1
    }

    fn url(&self, manifest: &Value) -> String {
        let name = manifest["metadata"]["name"].as_str().unwrap();
        format!("{}/{name}", self.collection(manifest))
    }

    fn collection(&self, manifest: &Value) -> String {
        let types: TypeMeta = serde_json::from_value(manifest.clone()).unwrap();
        let namespace = (!types.kind.starts_with("Cluster")).then_some(&*self.namespace);
        DynamicObject::url_path(
            &ApiResource::from_gvk(&types.try_into().unwrap()),
            namespace,
        )
    }

    async fn send(&self, method: Method, url: String, body: &Value) -> (Outcome, Value) {
        let content_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder().method(method).uri(url);
        let request = request.header(header::CONTENT_TYPE, content_type);
        let request = request.body(body.to_string().into_bytes().into()).unwrap();
        let (head, body) = self.client.send(request).await.unwrap().into_parts();
        let body: Value =
            serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
        let warnings = head.headers.get_all(header::WARNING).iter().map(|warning| {
            let quoted = warning.as_bytes().strip_prefix(b"299 - ").unwrap();
            serde_json::from_slice(quoted).unwrap()
        });
        let outcome = match head.status.is_success() {
            true => Ok(warnings.collect()),
            false => Err(body["message"].as_str().unwrap().to_owned()),
        };
        (outcome, body)
    }
}

#[track_caller]
pub fn assert_refused(outcome: Outcome, because: &str) {
    let refusal = outcome.expect_err(because);
    let (_, cause) = refusal.split_once("denied the request: ").expect(&refusal);
    assert!(cause.contains(because), "{cause:?} lacks {because:?}");
}

pub fn manifest(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn keda(kind: &str, name: &str, spec: Value) -> Value {
    manifest("keda.sh/v1alpha1", kind, name, spec)
}

pub fn with(mut base: Value, changes: Value) -> Value {
    let changes = changes.as_object().unwrap().clone();
    base.as_object_mut().unwrap().extend(changes);
    base
}

pub fn trigger(changes: Value) -> Value {
    with(prometheus_trigger("http://p.invalid", "up", 1.0), changes)
}

/// A valid ScaledObject on the Deployment of its name, with `changes` laid over its spec.
pub fn object(name: &str, changes: Value) -> Value {
    let valid = json!({"scaleTargetRef": {"name": name}, "triggers": [trigger(json!({}))]});
    keda("ScaledObject", name, with(valid, changes))
}

pub fn job(name: &str, triggers: Value) -> Value {
    let pod = json!({"containers": [{"name": "work", "image": "work.invalid"}]});
    let spec = json!({"jobTargetRef": {"template": {"spec": pod}}, "triggers": triggers});
    keda("ScaledJob", name, spec)
}
