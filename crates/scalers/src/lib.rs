//! Turns a trigger's metadata and credentials into something that can be read.
//!
//! A trigger type is one file under `triggers/`, and one line in the registry there. The file
//! declares its parameters with [`parameters!`] and implements [`Scaler`]. Parsing, the admission
//! [`check`], the timeout and the [`reference`] all follow from that; `triggers/pulsar.rs` is
//! the example to copy for HTTP, and `triggers/beanstalkd.rs` for any other protocol.
//!
//! The public modules are the parts that trigger types are made of. Callers need only the root.

pub mod audit;
mod aws;
mod azure;
mod backends;
pub mod cloud;
mod credentials;
mod error;
pub mod flights;
pub mod gauge;
mod gcp;
mod guard;
pub mod http;
mod jwt;
pub mod kind;
mod lending;
pub mod net;
mod observe;
pub mod params;
mod pool;
mod reference;
mod scaler;
mod secret_access;
pub mod tls;
pub mod token;
mod trigger;
mod triggers;
pub mod turns;
mod xml;

pub use backends::{Backends, Settings};
pub use credentials::{Credentials, OAuth2, PodIdentity, Secret};
pub use error::{ConfigError, ErrorKind, ReadError};
pub use lending::{Lender, allowed_hosts};
pub use observe::{EmptyReply, HttpCall, Observations, observed};
pub use reference::reference;
pub use scaler::{Metric, Read, Reading, ResourceMetric, ResourceTarget, Scaler, Source};
pub use secret_access::SecretAccess;
pub use tls::TlsVersion;
pub use trigger::{
    Built, Trigger, build, build_for_formula, check, env_names, inspect, keda_name, unused_keys,
    validate,
};
pub use triggers::cron_difference;
