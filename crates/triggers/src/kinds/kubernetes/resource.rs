//! The `kubernetes-resource` trigger: a number in a ConfigMap or a Secret.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use super::{
    api::{Name, Query},
    contents::{Format, Lookup, ValueType},
};
use crate::{
    kinds::document::{Finder, Search},
    prelude::*,
};

pub(crate) const KIND: Kind = Kind::of::<Config>(About {
    name: "kubernetes-resource",
    keda_name: "kubernetesResourceScaler",
    summary: "A number in a ConfigMap or Secret of the trigger's own namespace, read from the API \
              server's cache. A missing object, key or value is an error. Errors never quote a \
              value, but the number is published as a metric, named `KIND-NAME-KEY`.\n\n\
              | `format` | `valueLocation` | Limits |\n|---|---|---|\n\
              | `number` | None. What follows a `float64` or `int64` is ignored. | |\n\
              | `json` | A GJSON path, such as `queues.#(name==\"mail\").depth`. A string there \
              is read as a quantity. | As for [`metrics-api`](metrics-api.md). |\n\
              | `yaml` | Keys and list indexes, such as `queues.0.depth`. | As for \
              [`metrics-api`](metrics-api.md). |",
    tested_against: "a real Kubernetes API server",
});

choices! {
    enum ResourceKind {
        ConfigMap = "ConfigMap",
        Secret = "Secret",
    }
}

parameters! {
    struct Config {
        /// The kind of the object.
        kind: ResourceKind = key("resourceKind"),
        /// The name of the object.
        name: Name = key("resourceName"),
        /// The key in its `data`.
        data_key: String = key("key"),
        /// What that key holds.
        format: Format = key("format").or("number"),
        /// Where the value is in JSON or YAML, in up to 256 bytes.
        location: Option<String> = key("valueLocation"),
        /// `int64` drops a fraction, except in YAML. `quantity` takes text such as `500m` or `1Gi`.
        value_type: ValueType = key("valueType").or("float64"),
        /// The target value.
        target: Target = key("targetValue"),
        /// The trigger is active above this value.
        activation: f64 = key("activationTargetValue").or("0"),
    }
    validate = Self::validate;
}

impl Config {
    fn lookup(&self) -> Lookup {
        Lookup {
            format: self.format,
            path: self.location.clone().unwrap_or_default(),
            value_type: self.value_type,
        }
    }

    fn validate(&self, reader: &mut Reader) {
        if let Err(why) = self.lookup().check() {
            reader.error(format!("`valueLocation` {why}"));
        }
    }
}

impl Definition for Config {
    fn build(self, context: &mut Context) -> Result<Source, ConfigError> {
        let kind = self.kind.as_str().to_lowercase();
        if kind == "secret" {
            let secrets = &context.backends.settings().secrets;
            (context.backends)
                .enforce(secrets.allow(context.trigger.namespace, &self.name.to_string()))?;
        }
        let metric = format!("{kind}-{}-{}", self.name, self.data_key);
        Ok(Source::external(Resource {
            object: Query::object(context, &format!("{kind}s"), &self.name)?,
            metric: Metric::new(&metric, self.target.get()),
            activation: self.activation,
            entry: Finder::new(Entry {
                lookup: self.lookup(),
                kind: self.kind,
                name: self.name,
                key: self.data_key,
            }),
        }))
    }
}

struct Resource {
    object: Query,
    metric: Metric,
    activation: f64,
    entry: Finder<Entry>,
}

#[async_trait]
impl Scaler for Resource {
    async fn metrics(&self) -> Result<Vec<Metric>, ReadError> {
        Ok(vec![self.metric.clone()])
    }

    async fn read(&self, _: Read<'_>) -> Result<Reading, ReadError> {
        let value = self.entry.find(self.object.get().await?).await?;
        Ok(Reading::active_above(value, self.activation))
    }
}

struct Entry {
    kind: ResourceKind,
    name: Name,
    key: String,
    lookup: Lookup,
}

#[derive(Deserialize)]
struct Object {
    #[serde(default)]
    data: HashMap<String, String>,
}

impl Search for Entry {
    /// Parsers' errors quote their input, so none of them is passed on.
    fn value_in(&self, body: &[u8]) -> Result<f64, ReadError> {
        let error = |why: &str| {
            let (key, kind, name) = (quoted(&self.key), self.kind.as_str(), &self.name);
            ReadError::reply(format!("the key {key} of the {kind} {name} {why}"))
        };
        let mut object: Object =
            serde_json::from_slice(body).map_err(|_| error("cannot be decoded"))?;
        let stored = object.data.remove(&self.key);
        let stored = stored.ok_or_else(|| error("does not exist"))?;
        let text = match self.kind {
            ResourceKind::ConfigMap => stored,
            ResourceKind::Secret => (BASE64_STANDARD.decode(stored).ok())
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .ok_or_else(|| error("is not text"))?,
        };
        self.lookup.find(&text).map_err(|why| error(&why))
    }
}
