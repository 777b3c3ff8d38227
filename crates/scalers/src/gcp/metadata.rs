//! The metadata server, which holds the operator's own workload identity.

use std::sync::OnceLock;

use reqwest::redirect::Policy;
use url::Url;

use super::{Project, Scope};
use crate::{Backends, ConfigError, ReadError, http::Address, params::Value, tls::Tls};

const PEER: &str = "the metadata server";
const MAX_REPLY_BYTES: usize = 64 << 10;

pub(super) struct MetadataServer {
    /// The administrator's choice, or else known from the first token on.
    pub project: OnceLock<Project>,
    address: Address,
    /// Not a shared client: the operator's token must pass no proxy and follow no redirect.
    client: reqwest::Client,
}

impl MetadataServer {
    pub fn new(project: Option<Project>, backends: &Backends) -> Result<Self, ConfigError> {
        let settings = backends.settings();
        let wrong = |what, why| ConfigError::new(format!("the operator's Google {what} {why}"));
        let host = &settings.gcp_metadata_host;
        let address = Address::parse(&format!("http://{host}/computeMetadata/v1"))
            .map_err(|why| wrong("metadata host", why))?;
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(backends.tls(&Tls::default())?)
            .no_proxy()
            .redirect(Policy::none())
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| {
                ConfigError::new(format!("cannot make a client for {PEER}: {error}"))
            })?;
        Ok(Self {
            project: project.map_or_else(OnceLock::new, OnceLock::from),
            address,
            client,
        })
    }

    /// The body of a token reply. The project is looked up here too, to share a token's backoff.
    pub async fn token(&self, scope: Scope) -> Result<Vec<u8>, ReadError> {
        if self.project.get().is_none() {
            let id = self
                .get(self.address.join(["project", "project-id"]))
                .await?;
            let project = Project::parse(String::from_utf8_lossy(&id).trim())
                .map_err(|why| ReadError::reply(format!("the project from {PEER} {why}")))?;
            self.project.get_or_init(|| project);
        }
        let mut url = self
            .address
            .join(["instance", "service-accounts", "default", "token"]);
        url.query_pairs_mut().append_pair("scopes", scope);
        self.get(url).await
    }

    async fn get(&self, url: Url) -> Result<Vec<u8>, ReadError> {
        let broken = |error: reqwest::Error| ReadError::transport(PEER, &error.without_url());
        let request = self.client.get(url).header("Metadata-Flavor", "Google");
        let mut response = request.send().await.map_err(broken)?;
        let status = response.status();
        if !status.is_success() {
            return Err(ReadError::reply(format!("{PEER} answered {status}")));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                let message = format!("the reply from {PEER} is over {MAX_REPLY_BYTES} bytes");
                return Err(ReadError::reply(message));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}
