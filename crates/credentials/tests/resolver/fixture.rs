//! A namespace, a resolver, and objects that use it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Parser;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Client, core::ApiResource};
use serde_json::{Value, json};
use shoal_api::{AuthenticationKind, AuthenticationRef};
use shoal_backend::Secret;
use shoal_cluster::ClusterArgs;
use shoal_credentials::{CredentialArgs, Error, Pod, Request, Resolved, Resolver, Subscription};
use shoal_testbed::{
    ControlPlane,
    wait::{self, PATIENCE},
    workload::Namespace,
};
use tokio::{sync::OnceCell, time};

use crate::line::Line;

pub async fn plane() -> Result<&'static ControlPlane> {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = || ControlPlane::start(Default::default());
    PLANE.get_or_try_init(start).await
}

pub async fn namespace(name: &str) -> Result<Namespace> {
    Namespace::create(plane().await?.client()?, name).await
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    credentials: CredentialArgs,
}

pub struct Shard {
    pub resolver: Arc<Resolver>,
    pub line: Line,
}

impl Shard {
    pub async fn start(flags: &[&str]) -> Result<Self> {
        let shard = Self::new(plane().await?.client()?, flags)?;
        shard.run();
        Ok(shard)
    }

    pub fn new(client: Client, flags: &[&str]) -> Result<Self> {
        let flags = Flags::try_parse_from(["shard"].iter().chain(flags))?;
        let line = Line::default();
        let cluster = flags.cluster.with_client(line.client(client));
        let resolver = Arc::new(Resolver::new(cluster, &flags.credentials));
        Ok(Self { resolver, line })
    }

    /// Until the test's runtime ends.
    pub fn run(&self) {
        let resolver = self.resolver.clone();
        tokio::spawn(async move { resolver.run().await });
    }

    /// An object that scales the Deployment `app`.
    pub fn object(&self, namespace: &Namespace) -> Object {
        let changes = Arc::new(AtomicUsize::new(0));
        let counter = changes.clone();
        Object {
            resolver: self.resolver.clone(),
            namespace: namespace.name().into(),
            authentication: None,
            env_names: &[],
            container: None,
            subscription: Subscription::new(move || _ = counter.fetch_add(1, SeqCst)),
            changes,
        }
    }

    pub async fn watching(&self, count: usize) -> Result<()> {
        eventually("the number of watches", count, || self.line.open_watches()).await
    }
}

pub struct Object {
    resolver: Arc<Resolver>,
    namespace: String,
    authentication: Option<AuthenticationRef>,
    env_names: &'static [&'static str],
    pub container: Option<&'static str>,
    pub subscription: Subscription,
    changes: Arc<AtomicUsize>,
}

impl Object {
    pub fn auth(mut self, name: &str) -> Self {
        let name = name.into();
        self.authentication = Some(AuthenticationRef { name, kind: None });
        self
    }

    pub fn cluster_auth(mut self, name: &str) -> Self {
        let kind = Some(AuthenticationKind::ClusterTriggerAuthentication);
        let name = name.into();
        self.authentication = Some(AuthenticationRef { name, kind });
        self
    }

    pub fn env(self, env_names: &'static [&'static str]) -> Self {
        Self { env_names, ..self }
    }

    pub async fn resolve(&mut self) -> Result<Resolved, Error> {
        let (resource, name) = (&ApiResource::erase::<Deployment>(&()), "app");
        self.resolve_in(Pod::Workload { resource, name }).await
    }

    pub async fn resolve_in(&mut self, pod: Pod<'_>) -> Result<Resolved, Error> {
        let request = Request {
            namespace: &self.namespace,
            pod,
            container: self.container,
            authentication: self.authentication.as_ref(),
            env_names: self.env_names,
        };
        self.resolver.resolve(request, &mut self.subscription).await
    }

    pub async fn error(&mut self) -> String {
        self.resolve().await.expect_err("it resolved").to_string()
    }

    /// The parameters and variables together.
    pub async fn values(&mut self) -> Result<Value> {
        let mut credentials = self.resolve().await?.credentials;
        credentials.auth.append(&mut credentials.env);
        Ok(exposed(&credentials.auth))
    }

    pub fn changes(&self) -> usize {
        self.changes.load(SeqCst)
    }

    /// Waits to be told of a change, without reading anything meanwhile.
    pub async fn told(&mut self) -> Result<&mut Self> {
        eventually("a change", true, || self.changes.swap(0, SeqCst) > 0).await?;
        Ok(self)
    }
}

pub async fn eventually<T: PartialEq + std::fmt::Debug>(
    what: &str,
    expected: T,
    probe: impl Fn() -> T,
) -> Result<()> {
    wait::until(what, PATIENCE, async || {
        let seen = probe();
        ensure!(seen == expected, "{seen:?}");
        Ok(())
    })
    .await
}

/// Moves the test's clock on.
pub async fn skip(duration: Duration) {
    time::pause();
    time::advance(duration).await;
    time::resume();
}

pub fn exposed(values: &BTreeMap<String, Secret>) -> Value {
    let values = values.iter();
    values.map(|(key, value)| (key, value.expose())).collect()
}

pub fn manifest(version: &str, kind: &str, name: &str, field: &str, content: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, field: content})
}

pub fn secret(name: &str, data: Value) -> Value {
    manifest("v1", "Secret", name, "stringData", data)
}

pub fn config_map(name: &str, data: Value) -> Value {
    manifest("v1", "ConfigMap", name, "data", data)
}

pub fn authentication(name: &str, spec: Value) -> Value {
    let kind = "TriggerAuthentication";
    manifest("keda.sh/v1alpha1", kind, name, "spec", spec)
}

pub async fn apply_cluster_authentication(name: &str, spec: Value) -> Result<()> {
    let api = kube::Api::<shoal_api::ClusterTriggerAuthentication>::all(plane().await?.client()?);
    let kind = "ClusterTriggerAuthentication";
    let object = manifest("keda.sh/v1alpha1", kind, name, "spec", spec);
    let params = kube::api::PatchParams::apply("test");
    api.patch(name, &params, &kube::api::Patch::Apply(object))
        .await?;
    Ok(())
}

pub fn password(text: &str) -> Value {
    json!({"password": text})
}

/// A spec that takes the parameter `password` from the same key of a Secret.
pub fn password_from(secret: &str) -> Value {
    json!({"secretTargetRef": [{"parameter": "password", "name": secret, "key": "password"}]})
}

/// The Deployment `app`. Its containers are called `c0`, `c1` and so on.
pub fn deployment<const N: usize>(mut containers: [Value; N]) -> Value {
    for (index, container) in containers.iter_mut().enumerate() {
        container["name"] = json!(format!("c{index}"));
        container["image"] = json!("app.invalid/never-pulled");
    }
    let labels = json!({"app": "app"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers[..]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    manifest("apps/v1", "Deployment", "app", "spec", spec)
}

pub async fn apply<const N: usize>(namespace: &Namespace, manifests: [Value; N]) -> Result<()> {
    for manifest in manifests {
        namespace.apply(manifest).await?;
    }
    Ok(())
}
