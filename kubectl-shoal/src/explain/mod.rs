//! `explain`: gathers what the cluster and the owning shard know. `verdict` and `text` tell it.

mod account;
mod find;
mod text;
mod verdict;

use anyhow::{Context, Result};
use k8s_openapi::api::{autoscaling::v2::HorizontalPodAutoscaler, core::v1::Event};
use kube::{Api, ResourceExt, api::ListParams};
use serde::Deserialize;
use shoal_api::Conditions;

use self::account::{Account, Decision, Hpa, without_selector};
use crate::connection::Connection;

const MAX_DECISIONS: usize = 10;
/// The events that tell of scaling, Shoal's and the HPA's.
const DECISIONS: [&str; 12] = [
    "KEDAScaleTargetActivated",
    "KEDAScaleTargetDeactivated",
    "KEDAScaleTargetActivationFailed",
    "KEDAScaleTargetDeactivationFailed",
    "KEDAJobsCreated",
    "KEDAJobCreateFailed",
    "SuccessfulRescale",
    "FailedRescale",
    "ScaledObjectPaused",
    "ScaledObjectUnpaused",
    "ScaledJobPaused",
    "ScaledJobUnpaused",
];

#[derive(clap::Args)]
pub struct Args {
    /// A ScaledObject, a ScaledJob or a workload. KIND/NAME says which, as in so/web or deploy/web
    pub name: String,
}

pub async fn gather(connection: &Connection, args: &Args) -> Result<Account> {
    let (kind, object) = find::named(connection, &args.name).await?;
    let (namespace, name) = (connection.namespace.clone(), object.name_any());
    let status = &object.data["status"];
    let hpa_name = status["hpaName"].as_str();

    let path = format!("namespaces/{namespace}/{}/{name}", kind.resource().plural);
    let (facts, hpa, own, hpas) = tokio::join!(
        connection.insight(&path),
        hpa(connection, hpa_name),
        decisions(connection, "uid", object.metadata.uid.as_deref()),
        decisions(connection, "name", hpa_name),
    );
    let mut unknown = Vec::new();
    let facts = known(&mut unknown, facts.context("cannot ask the shard"));
    let hpa = known(&mut unknown, hpa.context("cannot read the HPA")).flatten();
    let decisions = own.and_then(|own| Ok(own.into_iter().chain(hpas?).collect()));
    let mut decisions: Vec<Decision> =
        known(&mut unknown, decisions.context("cannot list events")).unwrap_or_default();
    decisions.sort_by_key(|decision| decision.time);
    decisions.drain(..decisions.len().saturating_sub(MAX_DECISIONS));

    let mut account = Account {
        workload: find::target(&object).map(|(kind, name)| format!("{kind} {name}")),
        summary: Vec::new(),
        conditions: Conditions::deserialize(&status["conditions"]).unwrap_or_default(),
        kind,
        namespace,
        name,
        facts,
        hpa,
        decisions,
        unknown,
        object,
    };
    account.summary = verdict::of(&account);
    Ok(account)
}

/// The rest is still worth telling when a part is forbidden or down.
fn known<T>(unknown: &mut Vec<String>, part: Result<T>) -> Option<T> {
    part.map_err(|error| unknown.push(format!("{error:#}")))
        .ok()
}

async fn hpa(connection: &Connection, name: Option<&str>) -> Result<Option<Hpa>> {
    let Some(name) = name else { return Ok(None) };
    let api = Api::namespaced(connection.client.clone(), &connection.namespace);
    let found: Option<HorizontalPodAutoscaler> = connection.call(api.get_opt(name)).await?;
    Ok(found.map(|hpa| Hpa {
        name: name.into(),
        status: hpa.status.unwrap_or_default(),
    }))
}

/// From the events of the object whose `field` has this value.
async fn decisions(
    connection: &Connection,
    field: &str,
    value: Option<&str>,
) -> Result<Vec<Decision>> {
    let Some(value) = value else {
        return Ok(Vec::new());
    };
    let mut selector = format!("involvedObject.{field}={value}");
    if field == "name" {
        selector += ",involvedObject.kind=HorizontalPodAutoscaler";
    }
    let api = Api::<Event>::namespaced(connection.client.clone(), &connection.namespace);
    let params = ListParams::default().fields(&selector);
    let decision = |event: Event| {
        let time = event.last_timestamp.map(|time| time.0);
        Some(Decision {
            time: time.or(event.event_time.map(|time| time.0))?,
            reason: event.reason.filter(|it| DECISIONS.contains(&it.as_str()))?,
            message: without_selector(&event.message?),
        })
    };
    let events = connection.call(api.list(&params)).await?;
    Ok(events.into_iter().filter_map(decision).collect())
}
