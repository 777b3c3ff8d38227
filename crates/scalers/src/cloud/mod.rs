//! The operator's own cloud identities, and what uses them besides triggers.

mod hosts;
mod settings;
mod store;
mod tenant;

pub use hosts::matches;
pub(crate) use hosts::{Audience, Hosts, fits};
pub use settings::{AwsSettings, AzureSettings, CloudSettings};
pub use store::{SecretName, SecretStore, StoreLogin};
pub use tenant::Tenant;

pub use crate::azure::event_grid;

/// How many times the usual timeout a read of a cloud may take.
pub(crate) const CALLS: u32 = 5;
