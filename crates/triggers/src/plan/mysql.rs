//! A MySQL or MariaDB server.

use shoal_backend::{Secret, net, tls::Tls};

pub type Address = net::Address<3306>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub address: Address,
    pub user: String,
    pub password: Secret,
    pub database: String,
    /// Session variables, whose names are Shoal's own text.
    pub variables: Vec<(String, String)>,
    pub cleartext: bool,
    pub tls: Option<Tls>,
    /// Do without TLS if the server has none.
    pub optional_tls: bool,
}
