//! A Redis server, cluster or set of sentinels, and what to count under a key.

use shoal_backend::{Secret, net, tls::Tls};

pub type Address = net::Address<6379>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub database: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Topology {
    Single,
    Cluster,
    Sentinel { master: String, login: Login },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub addresses: Vec<Address>,
    pub login: Login,
    pub topology: Topology,
    pub tls: Option<Tls>,
}

/// What to count. The texts are consumer groups.
pub enum Count {
    Items,
    Entries,
    Pending(String),
    Lag(String),
}
