//! A broker that speaks AMQP 0-9-1.

use shoal_backend::{Secret, net, tls::Tls};

pub type Address = net::Address<5672>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub broker: Address,
    pub vhost: String,
    /// `None` logs in with the client's certificate.
    pub login: Option<(Secret, Secret)>,
    pub tls: Option<Tls>,
}
