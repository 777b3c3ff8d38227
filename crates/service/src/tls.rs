//! Shoal's own certificate, and the TLS settings made from it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig,
    SignatureScheme,
    client::{danger::HandshakeSignatureValid, verify_server_name},
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{
        CertificateDer, PrivateKeyDer, ServerName, UnixTime,
        pem::{self, PemObject},
    },
    server::{
        NoClientAuth, ParsedCertificate, WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

/// Shoal's processes know each other by this name in their certificate. An address would not do,
/// since pods come and go, nor would the authority alone, since it may sign for others too.
pub fn peer_name() -> ServerName<'static> {
    ServerName::try_from("shoal-peer").expect("a valid DNS name")
}

pub fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] pem::Error),
    #[error("the certificates in --cert-dir cannot be used")]
    Unusable(#[from] rustls::Error),
    #[error("ca.crt cannot be used")]
    Authority(#[from] rustls::server::VerifierBuilderError),
}

#[derive(Debug, clap::Args)]
pub struct IdentityArgs {
    /// A folder with ca.crt, tls.crt and tls.key. The certificate must name `shoal-peer`
    #[arg(long, env = "SHOAL_CERT_DIR", default_value = "/certs")]
    cert_dir: PathBuf,
}

impl IdentityArgs {
    pub fn load(&self) -> Result<Identity, Error> {
        let mut authority = RootCertStore::empty();
        for certificate in certificates(&self.cert_dir.join("ca.crt"))? {
            authority.add(certificate)?;
        }
        let key = self.cert_dir.join("tls.key");
        Ok(Identity {
            authority: authority.into(),
            chain: certificates(&self.cert_dir.join("tls.crt"))?,
            key: PrivateKeyDer::from_pem_file(&key).map_err(|error| Error::Read(key, error))?,
        })
    }
}

/// Every certificate in a PEM file.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| Error::Read(path.into(), error))
}

pub struct Identity {
    authority: Arc<RootCertStore>,
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

/// Whom a server lets through the handshake.
#[derive(Clone, Copy, Debug)]
pub enum Clients {
    /// Only Shoal's own processes.
    Peers,
    /// Anyone. A certificate is asked for, and the routes must judge it: see
    /// [`ClientCertificates`](crate::ClientCertificates).
    Unjudged,
    /// Anyone, and no certificate is asked for.
    Anonymous,
}

impl Identity {
    pub fn server(&self, clients: Clients) -> Result<ServerConfig, Error> {
        let verifier = |peers| {
            Arc::new(Verifier {
                peers,
                algorithms: provider().signature_verification_algorithms,
            })
        };
        let verifier: Arc<dyn ClientCertVerifier> = match clients {
            Clients::Peers => {
                let peers =
                    WebPkiClientVerifier::builder_with_provider(self.authority.clone(), provider());
                verifier(Some(peers.build()?))
            }
            Clients::Unjudged => verifier(None),
            Clients::Anonymous => Arc::new(NoClientAuth),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(self.chain.clone(), self.key.clone_key())?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }

    /// For calling another Shoal process, under [`peer_name`].
    pub fn client(&self) -> Result<ClientConfig, Error> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.authority.clone())
            .with_client_auth_cert(self.chain.clone(), self.key.clone_key())?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(config)
    }
}

/// Always checks that the client holds its certificate's key.
#[derive(Debug)]
struct Verifier {
    /// If set, the certificate is required, and must be a peer's.
    peers: Option<Arc<dyn ClientCertVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.peers.is_some()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        if let Some(peers) = &self.peers {
            peers.verify_client_cert(leaf, intermediates, now)?;
            verify_server_name(&ParsedCertificate::try_from(leaf)?, &peer_name())?;
        }
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
