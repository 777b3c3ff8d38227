//! One certificate, its key, and the authorities that are trusted beside it.

use std::{fmt, ops::Range, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier, verify_server_name},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::CertifiedKey,
};

use super::{Error, peer_name, provider};

/// The names of the three parts, as files or as a Secret's keys.
pub const AUTHORITIES: &str = "ca.crt";
pub(super) const PARTS: [&str; 3] = [CERTIFICATE, KEY, AUTHORITIES];
pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";

/// A check costs as much as ten polls, and every probe asks for one.
const CHECK_HOLDS: SignedDuration = SignedDuration::from_mins(5);

pub struct Keys {
    pub(super) own: Arc<CertifiedKey>,
    pub(super) servers: Arc<WebPkiServerVerifier>,
    clients: Arc<dyn ClientCertVerifier>,
    authorities: Vec<CertificateDer<'static>>,
    expires: Timestamp,
    /// The times for which the last check that passed stands.
    checked: Mutex<Range<Timestamp>>,
}

impl Keys {
    /// `read` gives each part in PEM. The key must be the certificate's.
    pub fn parse(read: impl Fn(&'static str) -> Result<Vec<u8>, Error>) -> Result<Self, Error> {
        let certificates = |part| {
            let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(part)?).collect();
            let found = parsed.ok().filter(|found| !found.is_empty());
            found.ok_or(Error::Malformed(part))
        };
        let (chain, authorities) = (certificates(CERTIFICATE)?, certificates(AUTHORITIES)?);
        let key = PrivateKeyDer::from_pem_slice(&read(KEY)?).map_err(|_| Error::Malformed(KEY))?;
        let expires = expiry(&chain[0]).ok_or(Error::Malformed(CERTIFICATE))?;

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.clone());
        let roots = Arc::new(roots);
        let servers = WebPkiServerVerifier::builder_with_provider(roots.clone(), provider());
        let clients = WebPkiClientVerifier::builder_with_provider(roots, provider());
        Ok(Self {
            own: CertifiedKey::from_der(chain, key, &provider())?.into(),
            servers: servers.build().map_err(|_| Error::Malformed(AUTHORITIES))?,
            clients: clients.build().map_err(|_| Error::Malformed(AUTHORITIES))?,
            authorities,
            expires,
            checked: Mutex::default(),
        })
    }

    pub fn expires(&self) -> Timestamp {
        self.expires
    }

    /// Whether a process with these keys would accept itself, as server and as client.
    pub fn check(&self, now: Timestamp) -> Result<(), Error> {
        if self.checked.lock().contains(&now) {
            return Ok(());
        }
        let holds = now..self.expires.min(now + CHECK_HOLDS);
        let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        let (leaf, intermediates) = (&self.own.cert[0], &self.own.cert[1..]);
        self.verify_peer(leaf, intermediates, now)?;
        self.servers
            .verify_server_cert(leaf, intermediates, &peer_name(), &[], now)?;
        *self.checked.lock() = holds;
        Ok(())
    }

    /// Whether the certificate is for this host.
    pub fn names(&self, host: &str) -> bool {
        ServerName::try_from(host).is_ok_and(|host| has_name(&self.own.cert[0], &host).is_ok())
    }

    pub(super) fn verify_peer(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        self.clients.verify_client_cert(leaf, intermediates, now)?;
        has_name(leaf, &peer_name())
    }

    pub(super) fn authorities(&self) -> usize {
        self.authorities.len()
    }
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        self.own.cert == other.own.cert && self.authorities == other.authorities
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a certificate that expires at {}", self.expires)
    }
}

fn has_name(leaf: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), rustls::Error> {
    verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
}

fn expiry(certificate: &CertificateDer<'_>) -> Option<Timestamp> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()
}
