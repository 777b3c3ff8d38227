//! Where the operator finds its own Azure identity.

use std::path::PathBuf;

use crate::http::Address;

/// What Azure's workload identity webhook gives a pod.
#[derive(Clone, Default)]
pub struct Settings {
    pub client_id: Option<String>,
    pub tenant_id: Option<String>,
    pub token_file: Option<PathBuf>,
    pub authority: Option<Address>,
}
