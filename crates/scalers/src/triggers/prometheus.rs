//! The `prometheus` trigger: the value of an instant query.

use std::{borrow::Cow, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use url::Url;

use crate::{
    ConfigError, ErrorKind, Metric, Read, ReadError, Reading, Scaler, Source,
    cloud::{self, CloudIdentity},
    http::{Address, Client, Endpoint, Headers, HttpAuth, Reply},
    kind::{About, Context, Definition, Kind},
    observe, parameters,
    params::{Pairs, Target},
};

pub(super) const KIND: Kind = Kind::of::<Config>(About {
    name: "prometheus",
    keda_name: "prometheusScaler",
    summary: "The value of an instant query, from Prometheus or any server with its query API. \
              The query must give at most one series. A scalar is an error, and a range counts as \
              empty. The metric is named `prometheus`.",
    tested_against: "a real Prometheus, and local servers for authentication, TLS and faults",
});

/// Leaves room for the time within the 64 KiB that the `http` crate allows.
const MAX_URL_BYTES: usize = 60_000;

parameters! {
    struct Config {
        /// The server, with any path prefix.
        address: Address = key("serverAddress"),
        /// The PromQL query.
        query: String = key("query"),
        /// The target value.
        threshold: Target = key("threshold"),
        /// The trigger is active above this value.
        activation: f64 = key("activationThreshold").or("0"),
        /// Count an empty result, NaN or infinity as 0. Otherwise they are errors.
        ignore_null: bool = key("ignoreNullValues").or("true"),
        /// Sent as the `namespace` query parameter, for Thanos and the like.
        namespace: Option<String> = key("namespace"),
        /// Further query parameters.
        query_parameters: Pairs = key("queryParameters").or(""),
        /// Further request headers. `Host` changes the name in the request, but not the name that
        /// is dialled and verified.
        headers: Headers = key("customHeaders").or(""),
        /// How long a read may take, instead of the operator's default.
        timeout: Option<Duration> = key("timeout"),
        auth: HttpAuth,
        cloud: CloudIdentity,
    }
}

impl Definition for Config {
    fn build(self, context: &mut Context) -> Result<Source, ConfigError> {
        cloud::refuse_pod_identity(context.trigger.credentials)?;
        if !self.auth.is_enabled() {
            self.cloud.refuse()?;
        }
        context.set_timeout(self.timeout);

        let mut endpoint = Endpoint::new(&self.address);
        endpoint.headers = self.headers;
        self.auth.apply(&mut endpoint)?;

        let mut url = self.address.join(["api", "v1", "query"]);
        url.query_pairs_mut()
            .append_pair("query", &self.query)
            .extend_pairs(self.namespace.map(|namespace| ("namespace", namespace)))
            .extend_pairs(&self.query_parameters);
        if url.as_str().len() > MAX_URL_BYTES {
            let message = format!("`query` makes a URL of over {MAX_URL_BYTES} bytes");
            return Err(ConfigError::new(message));
        }

        Ok(Source::external(Prometheus {
            client: endpoint.client(context.backends)?,
            // A copy has no spare capacity.
            url: url.clone(),
            threshold: self.threshold,
            activation: self.activation,
            ignore_null: self.ignore_null,
        }))
    }
}

struct Prometheus {
    client: Arc<Client>,
    url: Url,
    threshold: Target,
    activation: f64,
    ignore_null: bool,
}

#[async_trait]
impl Scaler for Prometheus {
    async fn metrics(&self) -> Result<Vec<Metric>, ReadError> {
        Ok(vec![Metric::new("prometheus", self.threshold.get())])
    }

    async fn read(&self, _: Read<'_>) -> Result<Reading, ReadError> {
        // To the millisecond: a whole second would hide the newest samples.
        let stamp = |url: &mut Url| {
            url.query_pairs_mut()
                .append_pair("time", &format!("{:.3}", Timestamp::now()));
        };
        let sample = sample(&self.client.get_with(&self.url, stamp).await?)?;
        if sample.is_none() {
            observe::empty_reply(self.ignore_null);
        }
        let null = |what: &str| {
            let message = format!("the query's result is {what}, and `ignoreNullValues` is false");
            ReadError::new(ErrorKind::Empty, message)
        };
        let value = match sample {
            Some(value) if value.is_finite() => value,
            _ if self.ignore_null => 0.0,
            Some(value) => return Err(null(&value.to_string())),
            None => return Err(null("empty")),
        };
        Ok(Reading::active_above(value, self.activation))
    }
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    status: Option<Cow<'a, str>>,
    #[serde(borrow)]
    data: Option<Data<'a>>,
    #[serde(rename = "errorType")]
    error_type: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(rename = "resultType")]
    result_type: Option<String>,
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Series<'a> {
    #[serde(borrow)]
    value: Option<(IgnoredAny, Cow<'a, str>)>,
    /// A range has these in place of `value`, and KEDA takes it for empty.
    values: Option<IgnoredAny>,
}

/// The query's one sample, if it has one.
fn sample(reply: &Reply) -> Result<Option<f64>, ReadError> {
    let answer = reply.json::<Answer>();
    let complaint = answer.as_ref().ok().and_then(Answer::complaint);
    match (reply.success(), complaint) {
        (Ok(_), None) => {}
        (Ok(_), Some(why)) => return Err(ReadError::reply(format!("the query failed: {why}"))),
        (Err(error), None) => return Err(error),
        (Err(error), Some(why)) => {
            return Err(ReadError::new(error.kind(), format!("{error}: {why}")));
        }
    }

    let malformed = || ReadError::reply("the reply is not the result of a Prometheus query");
    let answer = answer?;
    if answer.status.is_some_and(|status| status != "success") {
        return Err(ReadError::reply("the server reports that the query failed"));
    }
    let data = answer.data.ok_or_else(malformed)?;
    if let Some(kind @ ("scalar" | "string")) = data.result_type.as_deref() {
        let message =
            format!("the query gives a {kind}, but must give a series, as vector(1) does");
        return Err(ReadError::reply(message));
    }
    let series: Option<Vec<Series>> =
        serde_json::from_str(data.result.get()).map_err(|_| malformed())?;
    match series.as_deref().unwrap_or_default() {
        []
        | [
            Series {
                value: None,
                values: Some(_),
            },
        ] => Ok(None),
        [
            Series {
                value: Some((_, text)),
                ..
            },
        ] => text
            .parse()
            .map(Some)
            .map_err(|_| ReadError::reply("the query's value is not a number")),
        [_] => Err(ReadError::reply("the query's series has no numeric value")),
        several => Err(ReadError::reply(format!(
            "the query gives {} series, but must give one: aggregate them, for example with sum()",
            several.len()
        ))),
    }
}

impl Answer<'_> {
    /// Why the query failed. Only the query engine's own words are repeated: what a gateway says
    /// of a request may quote its credentials.
    fn complaint(&self) -> Option<&str> {
        match self.error_type.as_deref()? {
            "bad_data" | "execution" | "timeout" | "canceled" => self.error.as_deref(),
            _ => None,
        }
    }
}
