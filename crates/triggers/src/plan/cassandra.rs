//! A Cassandra cluster.

use shoal_backend::{Secret, choices, net, tls::Tls};

pub type Address = net::Address<9042>;

choices! {
    pub enum Consistency {
        Any = "any",
        One = "one",
        Two = "two",
        Three = "three",
        Quorum = "quorum",
        All = "all",
        LocalQuorum = "local_quorum",
        EachQuorum = "each_quorum",
        LocalOne = "local_one",
        Serial = "serial",
        LocalSerial = "local_serial",
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub node: Address,
    pub user: String,
    pub password: Secret,
    pub tls: Option<Tls>,
}
