//! Finds a trigger's credentials, and tells when they change.
//!
//! The [`Resolver`] follows a trigger's references (`authentication`, `environment`) to their
//! sources. It reads each through the `store`, which shares reads and notes in the `index` who
//! depends on what. When the `watches` or a timer say that a source may have changed, the store
//! reads it once, and tells the [`Subscription`]s only if its content differs.

mod api_server;
mod args;
mod authentication;
mod cloud;
mod content;
mod environment;
mod error;
mod fetch;
mod file;
mod header;
mod index;
mod lookup;
mod request;
mod resolver;
mod source;
mod store;
mod tokens;
mod vault;
mod watches;

pub use args::CredentialArgs;
pub use error::Error;
pub use index::Subscription;
pub use lookup::UNSEEN;
pub use request::{Pod, Request};
pub use resolver::{Resolved, Resolver};
pub use tokens::API_AUDIENCE;
