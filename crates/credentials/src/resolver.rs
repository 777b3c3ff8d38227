//! The entry point: from a trigger's references to its credentials.

use std::sync::Arc;

use shoal_backend::{Backends, Credentials, SecretAccess, Settings};
use shoal_cluster::Cluster;

use crate::{
    CredentialArgs, Error, Request, Subscription, api_server::ApiServer, authentication,
    environment::Environment, fetch::Fetcher, index::Index, lookup::Lookup, store::Store,
    vault::Vaults, watches,
};

#[derive(Debug, Default)]
pub struct Resolved {
    pub credentials: Credentials,
    /// What was referred to but is not there, such as `Secret "kafka" has no key "password"`.
    pub gaps: Vec<String>,
    /// The parameters whose values an [audit](Resolver::audit) has made up.
    pub unseen: Vec<String>,
}

pub struct Resolver {
    cluster: Cluster,
    secrets: SecretAccess,
    store: Store,
}

impl Resolver {
    pub fn new(cluster: Cluster, args: &CredentialArgs) -> Self {
        let secrets = args.secrets(&cluster);
        let index = Index::new(args.home(&cluster).into(), secrets.names.is_some());
        let fetcher = Fetcher {
            api_server: ApiServer {
                cluster: cluster.clone(),
                tokens: args.tokens.clone(),
            },
            file_root: args.file_root(),
            vaults: Vaults::new(
                args.vault.clone(),
                args.tokens.is_legacy(),
                Settings {
                    cloud: args.cloud(),
                    ..Settings::default()
                },
            ),
        };
        Self {
            cluster,
            secrets,
            store: Store::new(index, fetcher),
        }
    }

    /// Reaches secret stores with these settings, once one is used.
    pub fn with_settings(mut self, settings: Settings) -> Self {
        self.store.fetcher.vaults.settings = settings;
        self
    }

    /// Reaches secret stores with these roots and settings, instead of the default ones.
    pub fn with_backends(mut self, backends: Arc<Backends>) -> Self {
        self.store.fetcher.vaults.backends = Ok(backends).into();
        self
    }

    /// Looks out for changes. Never returns.
    pub async fn run(&self) {
        let store = &self.store;
        let watches = watches::run(&self.cluster, store);
        tokio::join!(watches, store.reread(), store.sweep());
    }

    /// Adds all that it reads, or fails to read, to `subscription`.
    pub async fn resolve(
        &self,
        request: Request<'_>,
        subscription: &mut Subscription,
    ) -> Result<Resolved, Error> {
        self.find(request, subscription, None).await
    }

    /// Like [`resolve`](Self::resolve), but it mints no token and calls no secret store, and tells
    /// `audit` what the settings refuse.
    pub async fn audit(
        &self,
        request: Request<'_>,
        subscription: &mut Subscription,
        audit: &Backends,
    ) -> Result<Resolved, Error> {
        self.find(request, subscription, Some(audit)).await
    }

    async fn find(
        &self,
        request: Request<'_>,
        subscription: &mut Subscription,
        audit: Option<&Backends>,
    ) -> Result<Resolved, Error> {
        let reference = request.authentication.filter(|to| !to.name.is_empty());
        if reference.is_none() && request.env_names.is_empty() {
            return Ok(Resolved::default());
        }
        // Boxed, so that callers' futures stay small.
        Box::pin(async {
            let mut lookup = Lookup::new(&self.store, &self.secrets, subscription);
            lookup.audit = audit;
            let mut credentials = match reference {
                Some(to) => authentication::resolve(&mut lookup, &request, to).await?,
                None => Credentials::default(),
            };
            if !request.env_names.is_empty() {
                let environment = Environment::of(&mut lookup, &request).await?;
                let container = environment.container(request.container)?;
                for &name in request.env_names {
                    let found = environment.variable(&mut lookup, container, name).await?;
                    if let Some(value) = lookup.expect(found) {
                        credentials.env.insert(name.into(), value);
                    }
                }
            }
            Ok(Resolved {
                credentials,
                gaps: lookup.gaps,
                unseen: lookup.unseen,
            })
        })
        .await
    }
}
