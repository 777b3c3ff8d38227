//! Throwaway certificate authorities, and the certificates that they issue.

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth},
    IsCa, KeyPair, KeyUsagePurpose,
};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its private key, both in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = params(name, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self(issuer))
    }

    /// The authority's own certificate, in PEM.
    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    /// A client certificate, from which Kubernetes reads a user and a group.
    pub fn client(&self, user: &str, group: Option<&str>) -> Result<Identity> {
        let mut params = params(user, &[])?;
        if let Some(group) = group {
            let subject = &mut params.distinguished_name;
            subject.push(DnType::OrganizationName, group);
        }
        params.extended_key_usages = vec![ClientAuth];
        self.issue(params)
    }

    /// A certificate for DNS names and IP addresses, good for both ends of a connection.
    pub fn server(&self, name: &str, hosts: &[&str]) -> Result<Identity> {
        let mut params = params(name, hosts)?;
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        self.issue(params)
    }

    fn issue(&self, mut params: CertificateParams) -> Result<Identity> {
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.0)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

impl Identity {
    /// Certificate and key together, as `reqwest::Identity::from_pem` takes them.
    pub fn pem(&self) -> String {
        format!("{}{}", self.certificate, self.key)
    }
}

fn params(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}
