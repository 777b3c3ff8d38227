//! What one namespace may do with the operator's own identities.

use super::{Audience, Hosts, hosts::matches};
use crate::{
    Backends, ConfigError,
    audit::{Refusal, Setting},
    http::Endpoint,
};

/// The operator's identity itself, as opposed to one that it takes on.
const OPERATOR: &str = "operator";

#[derive(Clone, Copy)]
pub struct Tenant<'a> {
    pub namespace: &'a str,
    pub backends: &'a Backends,
}

impl Tenant<'_> {
    /// `identity` is the role, client or key file that the operator is to act as, if not as itself.
    pub(crate) fn may_use(self, identity: Option<&str>) -> Result<(), ConfigError> {
        let identity = identity.unwrap_or(OPERATOR);
        if self.is_granted(identity) {
            return Ok(());
        }
        let entry = format!("{}={identity}", self.namespace);
        let refusal = Refusal::new(format!(
            "the namespace has no grant for this cloud identity: add \"{entry}\" to the chart value \
             cloudIdentity.grants (--identity-grants)"
        ));
        Ok((self.backends).enforce(Err(refusal.cured_by(Setting::IdentityGrants, entry)))?)
    }

    pub(crate) fn is_granted(self, identity: &str) -> bool {
        let grants = self.backends.settings().cloud.identity_grants.iter();
        let mut grants = grants.map(|grant| grant.split_once('=').unwrap_or((grant, "*")));
        grants.any(|(who, what)| matches(who, self.namespace) && matches(what, identity))
    }

    /// Whether a token or signature of the operator's may go to a server that the tenant chose.
    pub fn may_call(self, endpoint: &Endpoint, audience: Audience) -> Result<(), ConfigError> {
        let to = endpoint.destination();
        let verdict = Hosts::of(self.backends).allow(to.host, to.is_verified(), audience);
        Ok(self.backends.enforce(verdict)?)
    }
}
