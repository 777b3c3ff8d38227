//! The access tokens of one Google identity.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use serde::Deserialize;

use super::{Project, credentials::Identity, key::ServiceAccount, metadata::MetadataServer};
use crate::{
    Backends, ConfigError, ErrorKind, ReadError, Secret,
    token::{Issued, TokenCache},
};

pub(super) struct Tokens {
    issuer: Issuer,
    cache: TokenCache,
}

enum Issuer {
    Key(ServiceAccount),
    Metadata(MetadataServer),
}

impl Tokens {
    pub fn shared(identity: Identity, backends: &Backends) -> Result<Arc<Self>, ConfigError> {
        backends.shared(identity, |identity| {
            let issuer = match identity {
                Identity::Key(json) => Issuer::Key(ServiceAccount::new(json, backends)?),
                Identity::Workload => Issuer::Metadata(MetadataServer::new(backends)?),
            };
            let cache = TokenCache::default();
            Ok(Self { issuer, cache })
        })
    }

    pub async fn get(&self) -> Result<Secret, ReadError> {
        let explain = |error| {
            let message = format!("cannot get a Google access token: {error}");
            ReadError::new(ErrorKind::Auth, message)
        };
        // Boxed, since a fetch is rare and would otherwise enlarge the future of every read.
        let fetch = || async { self.fetch().await.map_err(explain) }.boxed();
        self.cache.get(fetch).await
    }

    /// Reports that Google refused the current token.
    pub async fn refused(&self) {
        self.cache.refused().await;
    }

    /// The identity's own project. It may be unknown until [`get`](Self::get) has succeeded.
    pub fn project(&self) -> Option<&Project> {
        match &self.issuer {
            Issuer::Key(account) => account.project.as_ref(),
            Issuer::Metadata(server) => server.project.get(),
        }
    }

    async fn fetch(&self) -> Result<Issued, ReadError> {
        match &self.issuer {
            Issuer::Key(account) => issued(&account.exchange().await?.body),
            Issuer::Metadata(server) => issued(&server.token().await?),
        }
    }
}

fn issued(body: &[u8]) -> Result<Issued, ReadError> {
    #[derive(Deserialize)]
    struct Token {
        access_token: String,
        expires_in: u64,
    }

    serde_json::from_slice::<Token>(body)
        .ok()
        .filter(|token| !token.access_token.is_empty() && token.expires_in > 0)
        .map(|token| Issued {
            token: token.access_token.into(),
            lifetime: Duration::from_secs(token.expires_in),
        })
        .ok_or_else(|| ReadError::reply("the reply holds no token with a lifetime"))
}
