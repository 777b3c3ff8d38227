//! Signs one identity's requests to one service.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use super::{identity::Identity, region::Region, signature::Signature, tokens::Provider};
use crate::{
    Backends, ConfigError, ReadError, Secret,
    http::{Request, Signer},
};

pub struct SigV4 {
    provider: Arc<Provider>,
    region: Region,
    service: &'static str,
}

impl SigV4 {
    pub fn shared(
        identity: &Identity,
        region: &Region,
        service: &'static str,
        backends: &Backends,
    ) -> Result<Arc<Self>, ConfigError> {
        backends.shared((identity.clone(), region.clone(), service), |_| {
            let provider = Provider::shared(identity, region, backends)?;
            Ok(Self {
                provider,
                region: region.clone(),
                service,
            })
        })
    }

    /// The token that MSK takes by SASL OAUTHBEARER: a signed URL.
    pub async fn kafka_token(&self) -> Result<Secret, ReadError> {
        let url = format!(
            "https://kafka.{}.amazonaws.com/?Action=kafka-cluster%3AConnect",
            self.region.0
        );
        let mut request = Request::get(url.parse().map_err(ReadError::reply)?);
        (self.signature().await?).put_in_query(&mut request, Duration::from_mins(15))?;
        request
            .url
            .query_pairs_mut()
            .append_pair("User-Agent", "shoal");
        Ok(BASE64_URL_SAFE_NO_PAD.encode(request.url.as_str()).into())
    }

    async fn signature(&self) -> Result<Signature<'_>, ReadError> {
        Ok(Signature {
            keys: self.provider.keys().await?,
            region: &self.region,
            service: self.service,
        })
    }
}

#[async_trait]
impl Signer for SigV4 {
    async fn sign(&self, request: &mut Request) -> Result<(), ReadError> {
        self.signature().await?.put_in_headers(request)
    }

    async fn refused(&self) {
        self.provider.refused().await;
    }
}
