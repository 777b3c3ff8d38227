//! Finds one value in a JSON or YAML document that a tenant wrote, at a bounded cost.
//! No fault quotes the document, which may hold secrets.

pub(super) mod json;
pub(super) mod yaml;

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use shoal_backend::ReadError;
use tokio::sync::Mutex;

/// What a path led to. Each trigger type has its own rule for text.
#[derive(Debug, PartialEq)]
pub(super) enum Scalar {
    Number(f64),
    Text(String),
}

/// Why a document gave no value.
#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    Missing,
    /// What is there instead: "a list".
    NotANumber(&'static str),
    /// Worded to follow the document's name: "is not valid JSON".
    Unreadable(Cow<'static, str>),
}

impl Fault {
    pub fn unreadable(why: impl Into<Cow<'static, str>>) -> Self {
        Self::Unreadable(why.into())
    }
}

/// What a trigger looks for in a body.
pub(super) trait Search: Send + 'static {
    fn value_in(&self, body: &[u8]) -> Result<f64, ReadError>;
}

/// Searches off the runtime's threads, where a large body would hold up other triggers. The lock
/// keeps a trigger to one such thread, even after its read is cancelled.
pub(super) struct Finder<S>(Arc<Mutex<S>>);

impl<S: Search> Finder<S> {
    pub fn new(search: S) -> Self {
        Self(Arc::new(Mutex::new(search)))
    }

    pub async fn find(&self, body: Bytes) -> Result<f64, ReadError> {
        let search = self.0.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || search.value_in(&body))
            .await
            .map_err(|_| ReadError::reply("`valueLocation` cannot be looked up"))?
    }
}
