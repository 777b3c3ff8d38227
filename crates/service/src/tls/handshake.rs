//! TLS settings that ask the [`Identity`] for its keys at each handshake.
//!
//! Sessions are not resumed, since that would let in a peer whose authority has been retired.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
    client::{
        ResolvesClientCert, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        ClientHello, NoServerSessionStorage, ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};

use super::{Identity, provider};

/// Whom a server lets through the handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub fn server(&self, clients: Clients) -> Result<ServerConfig, super::Error> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(self.verifier(clients))
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        config.session_storage = Arc::new(NoServerSessionStorage {});
        Ok(config)
    }

    /// For calling another Shoal process, under [`peer_name`](super::peer_name).
    pub fn client(&self) -> Result<ClientConfig, super::Error> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(self.verifier(Clients::Peers))
            .with_client_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"h2".into()];
        config.resumption = Resumption::disabled();
        Ok(config)
    }

    fn verifier(&self, clients: Clients) -> Arc<Verifier> {
        Arc::new(Verifier {
            identity: self.clone(),
            clients,
            algorithms: provider().signature_verification_algorithms,
        })
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.keys().ok()?.own.clone())
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.keys().ok()?.own.clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

/// Always checks that the other side holds its certificate's key.
#[derive(Debug)]
struct Verifier {
    identity: Identity,
    clients: Clients,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The methods that rustls' two verifier traits have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ClientCertVerifier for Verifier {
    fn offer_client_auth(&self) -> bool {
        self.clients != Clients::Anonymous
    }

    fn client_auth_mandatory(&self) -> bool {
        self.clients == Clients::Peers
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if self.clients == Clients::Peers {
            let keys = self.identity.keys()?;
            keys.verify_peer(leaf, intermediates, now)?;
        }
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let servers = &self.identity.keys()?.servers;
        servers.verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    verify_signatures!();
}
