//! A service-account key, and its exchange for an access token (RFC 7523).

use std::sync::Arc;

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::Method;
use jiff::Timestamp;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde::Deserialize;
use serde_json::json;
use url::form_urlencoded;

use super::{Project, SCOPE, throttle::Throttle};
use crate::{
    Backends, ConfigError, ReadError, Secret,
    http::{Address, Client, Endpoint, Reply, Request},
    params::Value,
};

const DEFAULT_TOKEN_URI: &str = "https://oauth2.googleapis.com/token";
/// An assertion is dated this far back, as Google refuses one from the future.
const CLOCK_SKEW_SECONDS: i64 = 10;
/// The longest that Google accepts.
const ASSERTION_SECONDS: i64 = 3600;

/// The only part of a refusal that is repeated, since the key's author chooses the server.
const ERROR_CODES: [&str; 7] = [
    "access_denied",
    "disabled_client",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeyFile {
    r#type: String,
    project_id: String,
    private_key_id: String,
    private_key: String,
    client_email: String,
    token_uri: String,
}

pub(super) struct ServiceAccount {
    pub project: Option<Project>,
    email: String,
    key_id: String,
    key: RsaKeyPair,
    token_uri: Address,
    client: Arc<Client>,
    throttle: Throttle,
}

impl ServiceAccount {
    /// No error quotes `json`.
    pub fn new(json: &Secret, backends: &Backends) -> Result<Self, ConfigError> {
        let wrong = |why: &str| ConfigError::new(format!("the Google service-account key {why}"));
        let file: KeyFile = serde_json::from_str(json.expose())
            .map_err(|_| wrong("must be the JSON file that Google issues"))?;
        // The other types name files to read and commands to run.
        if file.r#type != "service_account" {
            return Err(wrong("must have the `type` service_account"));
        }
        if file.client_email.is_empty() {
            return Err(wrong("has no `client_email`"));
        }
        let key = match PrivateKeyDer::from_pem_slice(file.private_key.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
            _ => None,
        }
        .ok_or_else(|| wrong("must have an RSA key of 2048 to 8192 bits as its `private_key`"))?;
        let project = filled(&file.project_id)
            .map(Project::parse)
            .transpose()
            .map_err(|why| wrong(&format!("has a `project_id` that {why}")))?;
        let token_uri = Address::parse(filled(&file.token_uri).unwrap_or(DEFAULT_TOKEN_URI))
            .map_err(|why| wrong(&format!("has a `token_uri` that {why}")))?;
        Ok(Self {
            project,
            email: file.client_email,
            key_id: file.private_key_id,
            key,
            client: Endpoint::new(&token_uri).client(backends)?,
            token_uri,
            throttle: Throttle::default(),
        })
    }

    /// The token endpoint's successful reply.
    pub async fn exchange(&self) -> Result<Reply, ReadError> {
        #[derive(Deserialize)]
        struct Refusal {
            error: String,
        }

        let reply = self.throttle.send(&self.client, self.request()?).await?;
        let Err(error) = reply.success() else {
            return Ok(reply);
        };
        Err(match reply.json::<Refusal>() {
            Ok(Refusal { error: code }) if ERROR_CODES.contains(&code.as_str()) => {
                ReadError::reply(format!("{error}: {code}"))
            }
            _ => error,
        })
    }

    fn request(&self) -> Result<Request, ReadError> {
        let mut request = Request::new(Method::POST, self.token_uri.url().clone());
        request
            .headers
            .set("Content-Type", "application/x-www-form-urlencoded")
            .map_err(ReadError::reply)?;
        request.body = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
            .append_pair("assertion", &self.assertion()?)
            .finish()
            .into();
        Ok(request)
    }

    fn assertion(&self) -> Result<String, ReadError> {
        let issued = Timestamp::now().as_second() - CLOCK_SKEW_SECONDS;
        let header = json!({"alg": "RS256", "typ": "JWT", "kid": self.key_id});
        let claims = json!({
            "iss": self.email,
            "scope": SCOPE,
            "aud": self.token_uri.url().as_str(),
            "iat": issued,
            "exp": issued + ASSERTION_SECONDS,
        });
        let message = [header, claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        let random = SystemRandom::new();
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &random,
                message.as_bytes(),
                &mut signature,
            )
            .map_err(|_| ReadError::reply("the key cannot sign"))?;
        Ok(format!(
            "{message}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(signature)
        ))
    }
}

fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
