//! The `azure-pipelines` trigger: the jobs that wait for an agent of a pool.

use std::collections::BTreeSet;

use serde::{Deserialize, de::DeserializeOwned};
use shoal_backend::{
    cloud::{self, azure},
    http::{Address, Client, Endpoint, Request},
};
use tokio::sync::OnceCell;
use url::Url;

use super::access::{self, needed};
use crate::prelude::*;

pub const KIND: Kind = Kind::of::<Config>(About {
    name: "azure-pipelines",
    keda_name: "azurePipelinesScaler",
    summary: "The jobs of an agent pool that no agent has taken yet. The metric is named `azure-pipelines-POOL`, \
              with the pool's id.",
    tested_against: super::ON_STAND_IN,
});

/// Azure DevOps, as Entra ID knows it.
const RESOURCE: &str = "499b84ac-1321-427f-aa17-267ca6975798";

parameters! {
    struct Wanted {
        /// Count only the jobs that the agent of this name could run.
        parent: Option<String> = key("parent"),
        /// Or else only those whose demands are all among these.
        demands: Vec<String> = key("demands").or(""),
        /// A job must also have all of `demands`.
        exactly: bool = key("requireAllDemands").or("false"),
        /// A job must have all of `demands`, and may have others.
        at_least: bool = key("requireAllDemandsAndIgnoreOthers").or("false"),
        /// Compare demands in any case.
        any_case: bool = key("caseInsensitiveDemandsProcessing").or("false"),
    }
}

parameters! {
    struct Config {
        /// The organisation, or a server's collection.
        organisation: Address = key("organizationURL").from(&[Env, Auth, Metadata]).route(),
        /// The token. Without it, pod identity `azure-workload` is used.
        token: Option<Secret> = key("personalAccessToken").from(&[Auth, Env]),
        /// The pool's name.
        name: Option<String> = key("poolName"),
        /// Or else its id.
        id: Option<u64> = key("poolID"),
        wanted: Wanted,
        /// How many jobs to look at. Not with `parent` or `fetchUnfinishedJobsOnly`.
        top: u32 = key("jobsToFetch").or("250"),
        /// Look at all unfinished jobs.
        unfinished: bool = key("fetchUnfinishedJobsOnly").or("false"),
        /// The target number of jobs.
        target: Target = key("targetPipelinesQueueLength").or("1"),
        /// The trigger is active above this number.
        activation: f64 = key("activationTargetPipelinesQueueLength").or("0"),
    }
    validate = Self::validate;
}

impl Config {
    fn validate(&self, reader: &mut Reader) {
        reader.require(
            "without `poolID`",
            &[("poolName", self.name.is_some() || self.id.is_some())],
        );
        let has_top = reader.metadata().contains_key("jobsToFetch");
        if self.unfinished || self.wanted.parent.is_some() {
            reader.ignore(
                "beside `parent` or `fetchUnfinishedJobsOnly`",
                &[("jobsToFetch", has_top)],
            );
        }
        if self.wanted.parent.is_some() {
            reader.ignore(
                "beside `parent`",
                &[("demands", !self.wanted.demands.is_empty())],
            );
        }
    }
}

impl Definition for Config {
    fn build(self, context: &mut Context) -> Result<Source, ConfigError> {
        context.allow_calls(cloud::CALLS);
        let mut endpoint = Endpoint::new(&self.organisation);
        let client = match self.token {
            Some(token) => {
                endpoint
                    .headers
                    .set_basic("", token.expose())
                    .map_err(ConfigError::new)?;
                let is_own = |host: &str| cloud::Audience::Azure(RESOURCE).runs(host);
                let backends = (context.backends).for_service(endpoint.destination(), is_own);
                Client::new(endpoint, &backends)?
            }
            None => {
                let identity = needed("personalAccessToken", access::workload(context)?, false)?;
                azure::client(identity, endpoint, RESOURCE, context.tenant())?
            }
        };
        // Finished jobs never count, so they are left out wherever all the others are wanted.
        let query = match self.unfinished || self.wanted.parent.is_some() {
            true => "completedRequestCount=0".into(),
            false => format!("$top={}", self.top),
        };
        Ok(Source::external(Pool {
            client,
            organisation: self.organisation,
            id: OnceCell::new_with(self.id.filter(|_| self.name.is_none())),
            name: self.name.unwrap_or_default(),
            query,
            wanted: self.wanted,
            target: self.target,
            activation: self.activation,
        }))
    }
}

struct Pool {
    client: Client,
    organisation: Address,
    name: String,
    id: OnceCell<u64>,
    query: String,
    wanted: Wanted,
    target: Target,
    activation: f64,
}

#[derive(Deserialize)]
struct List<T> {
    value: Vec<T>,
}

#[derive(Deserialize)]
struct Named {
    id: u64,
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    result: Option<String>,
    receive_time: Option<String>,
    demands: Option<Vec<String>>,
    matched_agents: Option<Vec<Named>>,
}

impl Pool {
    async fn list<T: DeserializeOwned>(&self, url: Url) -> Result<Vec<T>, ReadError> {
        // Without the header, a wrong token is answered with a page to sign in on.
        let reply = self
            .client
            .call(&Request::get(url).with("X-TFS-FedAuthRedirect", "Suppress"))
            .await?;
        if reply.status == 203 {
            return Err(ReadError::new(
                ErrorKind::Auth,
                "Azure DevOps refused the token",
            ));
        }
        reply.json().map(|list: List<T>| list.value)
    }

    async fn id(&self) -> Result<u64, ReadError> {
        let look_up = async || {
            let mut url = self
                .organisation
                .join(["_apis", "distributedtask", "pools"]);
            url.query_pairs_mut().append_pair("poolName", &self.name);
            match &self.list::<Named>(url).await?[..] {
                [pool] => Ok(pool.id),
                pools => Err(ReadError::reply(format!(
                    "{} agent pools are named {:?}",
                    pools.len(),
                    self.name
                ))),
            }
        };
        self.id.get_or_try_init(look_up).await.copied()
    }
}

#[async_trait]
impl Scaler for Pool {
    async fn metrics(&self) -> Result<Vec<Metric>, ReadError> {
        Ok(vec![Metric::new(
            &format!("azure-pipelines-{}", self.id().await?),
            self.target.get(),
        )])
    }

    async fn read(&self, _: Read<'_>) -> Result<Reading, ReadError> {
        let id = self.id().await?.to_string();
        let mut url =
            self.organisation
                .join(["_apis", "distributedtask", "pools", &id, "jobrequests"]);
        url.set_query(Some(&self.query));
        let mut jobs: Vec<Job> = self.list(url).await?;
        jobs.retain(|job| {
            job.result.is_none() && job.receive_time.is_none() && self.wanted.takes(job)
        });
        Ok(Reading::active_above(jobs.len() as f64, self.activation))
    }
}

impl Wanted {
    fn takes(&self, job: &Job) -> bool {
        if let Some(parent) = &self.parent {
            return job
                .matched_agents
                .iter()
                .flatten()
                .any(|agent| agent.name == *parent);
        }
        let plain = |demands: &[String]| -> BTreeSet<_> {
            let demands = demands
                .iter()
                .filter(|demand| !demand.starts_with("Agent.Version"));
            demands
                .map(|it| {
                    if self.any_case {
                        it.to_lowercase()
                    } else {
                        it.clone()
                    }
                })
                .collect()
        };
        let (asked, offered) = (
            plain(job.demands.as_deref().unwrap_or_default()),
            plain(&self.demands),
        );
        match (self.exactly, self.at_least) {
            _ if self.demands.is_empty() => true,
            (true, _) => asked == offered,
            (_, true) => asked.is_superset(&offered),
            _ => asked.is_subset(&offered),
        }
    }
}
