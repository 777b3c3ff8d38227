//! Signs requests with Signature Version 4.

use std::{sync::Arc, time::SystemTime};

use async_trait::async_trait;
use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningInstructions, SigningSettings, sign},
    sign::v4::SigningParams,
};
use tracing::subscriber::{NoSubscriber, with_default};

use super::{Identity, Region, credentials::Provider};
use crate::{
    Backends, ConfigError, ErrorKind, ReadError,
    cloud::Tenant,
    http::{Request, Signer},
};

pub(crate) struct SigV4 {
    provider: Arc<Provider>,
    region: Region,
    service: &'static str,
}

impl Identity {
    /// Whether it comes from the operator's own. If so, the tenant must be allowed it.
    pub fn is_lent_to(&self, tenant: Tenant) -> Result<bool, ConfigError> {
        match self {
            Self::Keys(_) => return Ok(false),
            Self::Operator => tenant.may_use(None)?,
            Self::Role { arn, .. } => tenant.may_use(Some(arn))?,
        }
        Ok(true)
    }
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
    #[cfg(feature = "kafka")]
    pub async fn kafka_token(&self) -> Result<crate::Secret, ReadError> {
        use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

        let url = format!(
            "https://kafka.{}.amazonaws.com/?Action=kafka-cluster%3AConnect",
            self.region.0
        );
        let mut request = Request::get(url.parse().map_err(ReadError::reply)?);
        let mut settings = SigningSettings::default();
        settings.signature_location = aws_sigv4::http_request::SignatureLocation::QueryParams;
        settings.expires_in = Some(std::time::Duration::from_mins(15));
        let signed = self.instructions(&request, settings).await?;
        (request.url.query_pairs_mut().extend_pairs(signed.params()))
            .append_pair("User-Agent", "shoal");
        Ok(BASE64_URL_SAFE_NO_PAD.encode(request.url.as_str()).into())
    }

    async fn instructions(
        &self,
        request: &Request,
        settings: SigningSettings,
    ) -> Result<SigningInstructions, ReadError> {
        let keys = self.provider.keys().await?;
        let token = keys.token.as_ref().map(|token| token.expose().to_owned());
        let parts = [Some(keys.id.expose()), token.as_deref()];
        // The signer would panic on these.
        if parts
            .iter()
            .flatten()
            .any(|text| !text.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            let message =
                "an AWS key's id and session token must be printable ASCII, with no spaces";
            return Err(ReadError::new(ErrorKind::Auth, message));
        }
        let identity =
            Credentials::new(keys.id.expose(), keys.secret.expose(), token, None, "shoal").into();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(&self.region.0)
            .name(self.service)
            .time(SystemTime::now())
            .settings(settings)
            .build()
            .map_err(ReadError::reply)?;
        let (method, body) = (request.method.as_str(), SignableBody::Bytes(&request.body));
        // Its own trace would show the session token.
        let signed = with_default(NoSubscriber::new(), || {
            sign(
                SignableRequest::new(method, request.url.as_str(), request.headers.iter(), body)?,
                &params.into(),
            )
        });
        Ok(signed.map_err(ReadError::reply)?.into_parts().0)
    }
}

#[async_trait]
impl Signer for SigV4 {
    async fn sign(&self, request: &mut Request) -> Result<(), ReadError> {
        request.escape_spaces();
        let signed = self
            .instructions(request, SigningSettings::default())
            .await?;
        signed
            .headers()
            .try_for_each(|(name, value)| request.prove(name, value))
    }

    async fn refused(&self) {
        self.provider.refused().await;
    }
}
