//! Whose client certificates the cluster trusts, as the API server publishes it.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context;
use axum::http::HeaderMap;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use shoal_service::tls;
use x509_parser::x509::AttributeTypeAndValue;

use crate::user::User;

pub const NAMESPACE: &str = "kube-system";
pub const CONFIG_MAP: &str = "extension-apiserver-authentication";

pub struct ClientAuthorities {
    /// Signs the certificates of proxies, which may speak for any user.
    proxy_authority: Option<Arc<dyn ClientCertVerifier>>,
    /// The common names that a proxy may have. Empty allows any, as in Kubernetes.
    proxy_names: Vec<String>,
    user_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
    /// Signs the certificates of ordinary users.
    client_authority: Option<Arc<dyn ClientCertVerifier>>,
}

/// What a certificate shows its holder to be.
#[derive(Clone, Debug)]
pub enum Caller {
    Proxy,
    User(User),
    Unknown,
}

impl ClientAuthorities {
    pub fn parse(data: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let list = |key: &'static str| match data.get(key).filter(|text| !text.is_empty()) {
            Some(text) => serde_json::from_str::<Option<Vec<String>>>(text)
                .map(Option::unwrap_or_default)
                .context(key),
            None => Ok(Vec::new()),
        };
        let authority = |key: &'static str| {
            let pem = data.get(key).filter(|pem| !pem.is_empty());
            pem.map(|pem| verifier(pem).context(key)).transpose()
        };
        Ok(Self {
            proxy_authority: authority("requestheader-client-ca-file")?,
            proxy_names: list("requestheader-allowed-names")?,
            user_headers: list("requestheader-username-headers")?,
            uid_headers: list("requestheader-uid-headers")?,
            group_headers: list("requestheader-group-headers")?,
            extra_prefixes: list("requestheader-extra-headers-prefix")?,
            client_authority: authority("client-ca-file")?,
        })
    }

    pub fn identify(&self, chain: &[CertificateDer<'_>]) -> Caller {
        let Some((leaf, intermediates)) = chain.split_first() else {
            return Caller::Unknown;
        };
        let Some(user) = subject(leaf) else {
            return Caller::Unknown;
        };
        let signed_by = |authority: &Option<Arc<dyn ClientCertVerifier>>| {
            let verify = |a: &Arc<dyn ClientCertVerifier>| {
                a.verify_client_cert(leaf, intermediates, UnixTime::now())
                    .is_ok()
            };
            authority.as_ref().is_some_and(verify)
        };
        let has_proxy_name = self.proxy_names.is_empty() || self.proxy_names.contains(&user.name);
        if has_proxy_name && signed_by(&self.proxy_authority) {
            Caller::Proxy
        } else if !user.name.is_empty() && signed_by(&self.client_authority) {
            Caller::User(user)
        } else {
            Caller::Unknown
        }
    }

    /// The user for whom a proxy speaks. Only for a request from a [`Caller::Proxy`].
    pub fn proxied_user(&self, headers: &HeaderMap) -> Option<User> {
        let values = |names: &[String]| -> Vec<String> {
            let values = names.iter().flat_map(|name| headers.get_all(name));
            let values = values.filter(|value| !value.is_empty());
            values
                .map(|value| String::from_utf8_lossy(value.as_bytes()).into())
                .collect()
        };
        let mut extra = BTreeMap::new();
        for name in headers.keys().map(|name| name.as_str()) {
            let strip = |prefix: &String| name.strip_prefix(&prefix.to_ascii_lowercase());
            if let Some(key) = self.extra_prefixes.iter().find_map(strip) {
                let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy();
                extra.insert(key.into(), values(&[name.into()]));
            }
        }
        Some(User {
            name: values(&self.user_headers).into_iter().next()?,
            uid: values(&self.uid_headers).into_iter().next(),
            groups: values(&self.group_headers),
            extra,
        })
    }
}

fn verifier(pem: &str) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        roots.add(certificate?)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), tls::provider()).build()?)
}

/// Kubernetes' reading of a certificate: the common name is the user, organisations are groups.
fn subject(certificate: &CertificateDer<'_>) -> Option<User> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let text = |part: &AttributeTypeAndValue| part.as_str().ok().map(String::from);
    let subject = certificate.subject();
    let groups = subject.iter_organization().filter_map(text);
    Some(User {
        name: subject
            .iter_common_name()
            .last()
            .and_then(text)
            .unwrap_or_default(),
        groups: groups.chain(["system:authenticated".into()]).collect(),
        ..User::default()
    })
}
