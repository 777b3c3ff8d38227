//! Whom the API server trusts, and how a client is told to reach it.

use std::net::SocketAddr;

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{Authority, Identity};

/// The one name that aggregated API servers are told to accept from the front proxy's authority.
pub const FRONT_PROXY_NAME: &str = "front-proxy-client";

pub struct Authorities {
    /// Signs the API server's certificate, and those of ordinary clients.
    pub cluster: Authority,
    /// Signs the certificate that the API server shows to aggregated API servers.
    pub front_proxy: Authority,
}

impl Authorities {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            cluster: Authority::new("cluster-ca")?,
            front_proxy: Authority::new("front-proxy-ca")?,
        })
    }

    pub(super) fn kubeconfig(&self, server: SocketAddr, user: &Identity) -> String {
        let authority = STANDARD.encode(self.cluster.certificate());
        let certificate = STANDARD.encode(&user.certificate);
        let key = STANDARD.encode(&user.key);
        format!(
            "\
apiVersion: v1
kind: Config
current-context: shoal
contexts:
- name: shoal
  context:
    cluster: shoal
    user: shoal
clusters:
- name: shoal
  cluster:
    server: https://{server}
    certificate-authority-data: {authority}
users:
- name: shoal
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"
        )
    }
}
