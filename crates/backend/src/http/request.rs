//! A request, and what signs it.

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use url::Url;

use super::headers::Headers;
use crate::{ErrorKind, ReadError, Secret};

/// Adds the credentials of an identity whose tokens change, or whose signature depends on the request.
#[async_trait]
pub trait Signer: Send + Sync + 'static {
    async fn sign(&self, request: &mut Request) -> Result<(), ReadError>;

    /// Reports that the server refused the credentials.
    async fn refused(&self) {}
}

/// A request to a client's own server.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Headers,
    pub body: Bytes,
    /// Takes the place of the endpoint's origin for this request.
    pub(super) replica: Option<Url>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: Headers::default(),
            body: Bytes::new(),
            replica: None,
        }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// Like [`get`](Self::get), from one of the pods behind the client's server. The pod is given
    /// the server's credentials.
    pub fn get_from_replica(url: Url) -> Self {
        Self {
            replica: Some(url.clone()),
            ..Self::get(url)
        }
    }

    pub(super) fn is_for_replica(&self) -> bool {
        self.replica.is_some()
    }

    pub fn post(url: Url, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        Self {
            body,
            ..Self::new(Method::POST, url)
        }
        .with("Content-Type", content_type)
    }

    pub fn json(url: Url, body: &serde_json::Value) -> Self {
        Self::post(url, "application/json", body.to_string())
    }

    pub fn form<K: AsRef<str>, V: AsRef<str>>(
        url: Url,
        fields: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let body = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        Self::post(url, "application/x-www-form-urlencoded", body)
    }

    pub fn with(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers
            .set(name, value)
            .expect("Shoal's own headers are valid");
        self
    }

    /// Sets a header whose value came from outside.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), ReadError> {
        (self.headers.set(name, value))
            .map_err(|why| ReadError::new(ErrorKind::Auth, format!("the credential {why}")))
    }

    pub fn set_bearer(&mut self, token: &Secret) -> Result<(), ReadError> {
        self.set_header("Authorization", &format!("Bearer {}", token.expose()))
    }

    /// Writes the query's spaces in the one way that every signature's check agrees on.
    pub fn escape_spaces(&mut self) {
        let query = self.url.query().map(|query| query.replace('+', "%20"));
        self.url.set_query(query.as_deref());
    }
}
