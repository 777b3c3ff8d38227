//! A SQL Server.

use shoal_backend::{Secret, cloud::azure, net, tls::Tls};

pub type Address = net::Address<1433>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Encryption {
    Disabled,
    LoginOnly,
    Required,
    /// TLS from the first byte on.
    Strict,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub address: Address,
    pub user: String,
    pub password: Secret,
    pub entra: Option<azure::Grant>,
    pub database: Option<String>,
    pub application: Option<String>,
    pub read_only: bool,
    pub encryption: Encryption,
    pub trusts_any: bool,
    pub name_in_certificate: Option<String>,
    pub ca: Option<Secret>,
}

impl Server {
    pub fn tls(&self) -> Tls {
        Tls {
            ca: self.ca.clone(),
            unsafe_ssl: self.trusts_any,
            ..Tls::default()
        }
    }

    pub fn is_login_encrypted(&self) -> bool {
        self.encryption != Encryption::Disabled
    }

    /// Whether only a server that the operator's own roots know by the name that is dialled sees the login.
    pub fn is_verified(&self) -> bool {
        self.is_login_encrypted()
            && !self.trusts_any
            && self.ca.is_none()
            && self.name_in_certificate.is_none()
    }
}
