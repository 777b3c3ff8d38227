//! Access tokens from Entra ID, for a client's secret or for the operator's workload identity.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use futures::FutureExt;

use super::{
    Cloud,
    cloud::{CLOUDS, Endpoints},
};
use crate::{
    Backends, ConfigError, PodIdentity, ReadError, Secret,
    cloud::{Audience, Hosts, Tenant},
    http::{Address, Api, Endpoint, Request, Signer},
    params::Value,
    token::{self, Issued, TokenCache},
};

const BY_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    authority: Address,
    directory: String,
    client: String,
    proof: Proof,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Proof {
    Secret(Secret),
    /// The operator's Kubernetes token.
    File(PathBuf),
}

/// An identity and a scope. Equal grants share their tokens.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Grant(Identity, String);

impl Identity {
    pub fn client(
        directory: String,
        client: String,
        secret: Secret,
        cloud: Cloud,
        private: Option<Address>,
        tenant: Tenant,
    ) -> Self {
        let authority = match (cloud, private) {
            (Cloud::Private, Some(authority)) => authority,
            (Cloud::Known(known), _) if known.authority != CLOUDS[0].authority => authority(known),
            _ => own_authority(tenant.backends),
        };
        Self {
            authority,
            directory,
            client,
            proof: Proof::Secret(secret),
        }
    }

    pub fn workload(pod: &PodIdentity, tenant: Tenant) -> Result<Self, ConfigError> {
        let own = &tenant.backends.settings().cloud.azure;
        let lacks = |what| {
            ConfigError::new(format!(
                "the operator has no Azure workload identity: {what} is not set"
            ))
        };
        let filled = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let client = filled(&pod.identity_id);
        // The operator's own client may be granted by its id too.
        let is_other = |id: &&str| Some(*id) != own.client_id.as_deref() || tenant.is_granted(id);
        tenant.may_use(client.as_deref().filter(is_other))?;

        // The authority is sent the operator's Kubernetes token, so a tenant cannot name just any.
        let usual = own_authority(tenant.backends);
        let authority = match filled(&pod.identity_authority_host) {
            None => usual,
            Some(text) => (Address::parse(&text).ok())
                .filter(|asked| {
                    CLOUDS
                        .iter()
                        .map(authority)
                        .chain([usual])
                        .any(|it| it == *asked)
                })
                .ok_or_else(|| {
                    ConfigError::new(
                        "`identityAuthorityHost` must be one of Azure's, or the operator's own",
                    )
                })?,
        };
        Ok(Self {
            authority,
            proof: Proof::File(
                own.token_file
                    .clone()
                    .ok_or_else(|| lacks("AZURE_FEDERATED_TOKEN_FILE"))?,
            ),
            client: client
                .or(own.client_id.clone())
                .ok_or_else(|| lacks("AZURE_CLIENT_ID"))?,
            directory: (filled(&pod.identity_tenant_id).or(own.tenant_id.clone()))
                .ok_or_else(|| lacks("AZURE_TENANT_ID"))?,
        })
    }

    /// The cloud that it logs in to.
    pub fn cloud(&self) -> &'static Endpoints {
        CLOUDS
            .iter()
            .find(|it| authority(it) == self.authority)
            .unwrap_or(&CLOUDS[0])
    }

    /// For tokens that are sent to these hosts.
    pub fn grant<'a>(
        self,
        resource: &str,
        hosts: impl IntoIterator<Item = &'a str>,
        is_verified: bool,
        tenant: Tenant,
    ) -> Result<Grant, ConfigError> {
        let scope = match resource.ends_with(".default") {
            true => resource.into(),
            false => format!("{}/.default", resource.trim_end_matches('/')),
        };
        if let Proof::File(_) = self.proof {
            let allowed = Hosts::of(tenant.backends);
            for host in hosts {
                let verdict = allowed.allow(host, is_verified, Audience::Azure(&scope));
                tenant.backends.enforce(verdict)?;
            }
        }
        Ok(Grant(self, scope))
    }

    pub fn api(
        self,
        endpoint: Endpoint,
        resource: &str,
        tenant: Tenant,
    ) -> Result<Arc<Api>, ConfigError> {
        let to = endpoint.destination();
        let grant = self.grant(resource, [to.host], to.is_verified(), tenant)?;
        let backends = (tenant.backends).for_service(to, |it| Audience::Azure(&grant.1).runs(it));
        let tokens = Tokens::shared(&grant, tenant.backends)?;
        Api::signed(endpoint, tokens, &backends)
    }
}

fn authority(cloud: &Endpoints) -> Address {
    Address::parse(cloud.authority).expect("Shoal's own addresses are valid")
}

fn own_authority(backends: &Backends) -> Address {
    (backends.settings().cloud.azure.authority.clone()).unwrap_or_else(|| authority(&CLOUDS[0]))
}

pub(crate) struct Tokens {
    grant: Grant,
    api: Arc<Api>,
    cache: TokenCache,
}

impl Tokens {
    pub fn shared(grant: &Grant, backends: &Backends) -> Result<Arc<Self>, ConfigError> {
        let mut usual = CLOUDS
            .iter()
            .map(authority)
            .chain([own_authority(backends)]);
        let backends = &match usual.any(|it| it == grant.0.authority) {
            true => backends.unconfined(),
            false => backends.clone(),
        };
        backends.shared(grant.clone(), |grant| {
            Ok(Self {
                api: Api::apart(Endpoint::new(&grant.0.authority), backends)?,
                grant: grant.clone(),
                cache: TokenCache::default(),
            })
        })
    }

    #[cfg(feature = "mssql")]
    pub fn audience(&self) -> Audience<'_> {
        Audience::Azure(&self.grant.1)
    }

    pub async fn get(&self) -> Result<Secret, ReadError> {
        let explain = |error| token::failure("an Azure access token", &error);
        self.cache
            .get(|| async { self.fetch().await.map_err(explain) }.boxed())
            .await
    }

    async fn fetch(&self) -> Result<Issued, ReadError> {
        let Grant(identity, scope) = &self.grant;
        let proof = match &identity.proof {
            Proof::Secret(secret) => vec![("client_secret", secret.expose().to_owned())],
            Proof::File(path) => vec![
                ("client_assertion_type", BY_ASSERTION.into()),
                ("client_assertion", token::from_file(path).await?),
            ],
        };
        let fields = [
            ("grant_type", "client_credentials"),
            ("client_id", &identity.client),
            ("scope", scope),
        ];
        let fields = fields
            .into_iter()
            .chain(proof.iter().map(|(name, value)| (*name, &**value)));
        let request = Request::form(
            identity
                .authority
                .join([&identity.directory, "oauth2", "v2.0", "token"]),
            fields,
        );
        Issued::from_oauth(&self.api.call(&request).await?.body)
    }
}

#[async_trait]
impl Signer for Tokens {
    async fn sign(&self, request: &mut Request) -> Result<(), ReadError> {
        request.bear(&self.get().await?)
    }

    async fn refused(&self) {
        self.cache.refused().await;
    }
}
