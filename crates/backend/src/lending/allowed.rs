//! Where one ClusterTriggerAuthentication's values may go.

use url::Url;

use super::entry::{self, Entry, Security};
use crate::{
    Secret,
    audit::{Refusal, Setting},
    net,
    tls::Tls,
};

const ANNOTATION: &str = "shoal.dev/allowed-hosts";

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct AllowedHosts {
    lender: String,
    /// Or what is wrong with the annotation.
    entries: Result<Vec<Entry>, String>,
    /// The lender's own, which verify a host as well as the operator's roots do.
    pub(super) authorities: Vec<Secret>,
    /// The lender asks for TLS, so doing without is the tenant's weakening.
    pub(super) needs_tls: bool,
}

/// A server, and how a client would reach it.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub host: &'a str,
    pub port: u16,
    pub tls: Option<&'a Tls>,
    /// Another name than the host's is verified, or asked for in a header.
    pub is_renamed: bool,
}

impl<'a> Destination<'a> {
    pub fn new<const PORT: u16>(server: &'a net::Address<PORT>, tls: Option<&'a Tls>) -> Self {
        Self {
            host: &server.host,
            port: server.port,
            tls,
            is_renamed: false,
        }
    }

    /// `tls` counts only if the URL's scheme has a use for it.
    pub fn of_url(url: &'a Url, tls: &'a Tls) -> Self {
        Self {
            host: url.host_str().unwrap_or_default(),
            port: url.port_or_known_default().unwrap_or_default(),
            tls: (url.scheme() == "https").then_some(tls),
            is_renamed: false,
        }
    }

    /// Whether only a server that the operator's own roots know by that name can see what is sent.
    pub fn is_verified(&self) -> bool {
        self.tls.is_some_and(Tls::is_strict) && !self.is_renamed
    }
}

impl AllowedHosts {
    pub(super) fn new(lender: &str, annotation: &str) -> Self {
        Self {
            lender: lender.into(),
            entries: entry::parse(annotation),
            authorities: Vec::new(),
            needs_tls: false,
        }
    }

    /// Allows the server of a URL that the lender supplies itself.
    pub(super) fn add_url(&mut self, url: &str) {
        if let (Ok(entries), Ok(url)) = (&mut self.entries, Url::parse(url)) {
            let origin = entry::parse(&url.origin().ascii_serialization());
            let own = origin.into_iter().flatten();
            entries.extend(own.filter(|it| !it.host.contains('*')));
        }
    }

    /// Like [`Destination::is_verified`], with the lender's authority too.
    pub fn verifies(&self, to: Destination) -> bool {
        self.security(to) == Security::Verified
    }

    fn security(&self, to: Destination) -> Security {
        let is_weak = |tls: &Tls| {
            tls.unsafe_ssl || (tls.ca.as_ref()).is_some_and(|ca| !self.authorities.contains(ca))
        };
        match to.tls {
            _ if to.is_renamed => Security::Unverified,
            Some(tls) if is_weak(tls) => Security::Unverified,
            Some(_) => Security::Verified,
            None if self.needs_tls => Security::Unverified,
            None => Security::Plain,
        }
    }

    pub fn allow(&self, to: Destination) -> Result<(), Refusal> {
        let wanted = Entry {
            host: entry::normal(to.host),
            port: Some(to.port),
            security: self.security(to),
        };
        let lender = format!("the ClusterTriggerAuthentication {:?}", self.lender);
        let entries = (self.entries.as_ref()).map_err(|fault| {
            Refusal::new(format!("the annotation {ANNOTATION} of {lender} {fault}"))
        })?;
        if entries.iter().any(|entry| entry.covers(&wanted)) {
            return Ok(());
        }
        let how = match wanted.security {
            Security::Unverified => " with TLS or the host's name changed by the trigger",
            Security::Verified | Security::Plain => "",
        };
        let message = format!(
            "{lender} does not let its credentials go to {}{how}: its owner can add \"{wanted}\" to \
             its annotation {ANNOTATION}",
            wanted.address()
        );
        Err(Refusal::new(message).cured_by(Setting::AllowedHosts(self.lender.clone()), wanted))
    }
}
