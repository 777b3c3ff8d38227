//! One client that carries many calls at once, for as long as anything uses it.

use std::sync::{Arc, Weak};

use tokio::sync::Mutex;

use crate::ReadError;

pub struct Multiplexed<T>(Mutex<Weak<T>>);

impl<T> Default for Multiplexed<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Multiplexed<T> {
    /// The client that is in use, or else the one that `open` gives.
    pub async fn get(
        &self,
        open: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<Arc<T>, ReadError> {
        let mut current = self.0.lock().await;
        if let Some(client) = current.upgrade() {
            return Ok(client);
        }
        let client = Arc::new(open.await?);
        *current = Arc::downgrade(&client);
        Ok(client)
    }

    /// Makes the next caller open a new client, unless one has already replaced `broken`.
    pub async fn forget(&self, broken: &Arc<T>) {
        let mut current = self.0.lock().await;
        if current.as_ptr() == Arc::as_ptr(broken) {
            *current = Weak::new();
        }
    }
}
