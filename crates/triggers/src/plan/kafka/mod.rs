//! A Kafka cluster, and a consumer group in it.

mod lag;
mod sasl;
mod selection;

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;

pub use self::{
    lag::{Partition, Rules, Stalls},
    sasl::{Address, Authenticator, Hash, Issuer, Issuing, Login, Msk, Sasl},
    selection::Selection,
};
use shoal_backend::{
    Backends, ConfigError, Metric,
    cloud::{Audience, Hosts},
    lending::Destination,
    tls::Tls,
};

pub struct Kafka {
    pub metric: Metric,
    pub access: Access,
    pub authenticator: Option<Authenticator>,
    pub group: String,
    /// Empty for every topic that the group has offsets for.
    pub topics: Vec<String>,
    pub selection: Option<Selection>,
    pub rules: Rules,
    /// Only for `excludePersistentLag`.
    pub stalls: Option<Arc<Mutex<Stalls>>>,
}

/// All that decides what a client can see.
#[derive(PartialEq, Eq, Hash)]
pub struct Access {
    pub servers: BTreeSet<Address>,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

impl Access {
    /// Fails if the credentials may not go to the servers, and otherwise gives what logs in with them.
    pub(crate) fn authenticator(
        &self,
        backends: &Backends,
    ) -> Result<Option<Authenticator>, ConfigError> {
        let msk = self.sasl.as_ref().and_then(Sasl::msk);
        for server in &self.servers {
            let to = Destination::new(server, self.tls.as_ref());
            if let Some(is_verified) = msk.and_then(|msk| msk.lent) {
                backends.enforce(Hosts::of(backends).allow(to.host, is_verified, Audience::Msk))?;
            }
            let is_own = |host: &str| msk.is_some() && Audience::Msk.runs(host);
            backends.for_service(to, is_own).may_reach(to)?;
        }
        let sasl = self.sasl.as_ref();
        sasl.map(|sasl| sasl.authenticator(backends)).transpose()
    }
}
