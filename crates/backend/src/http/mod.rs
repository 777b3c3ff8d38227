//! HTTP: one [`Client`], whose limits, fairness and retries hold for every trigger.

mod address;
mod auth;
mod client;
mod endpoint;
mod error_body;
mod headers;
mod oauth;
mod peers;
mod reply;
mod request;
mod throttle;
mod transport;
mod wire;

pub use address::Address;
pub use auth::{AuthMode, HttpAuth};
pub use client::{Client, MAX_PAGES, too_many_pages};
pub use endpoint::{Endpoint, Grant};
pub use headers::Headers;
pub use oauth::Tokens;
pub use peers::Peers;
pub use reply::Reply;
pub use request::{Request, Signer};
