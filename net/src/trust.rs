//! Whose certificates are accepted: any that a trusted one has signed, and the trusted ones themselves.
//!
//! As in Redis, the names in a certificate are not compared with the address that was dialled. Nodes reach each other
//! at addresses that they learn as they run, which no certificate could list.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

#[derive(Debug)]
pub(crate) struct Trust {
    /// A self-signed certificate is often its own CA, which the standard check forbids.
    trusted: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    clients: Arc<dyn ClientCertVerifier>,
    algorithms: WebPkiSupportedAlgorithms,
    is_mandatory: bool,
}

impl Trust {
    /// `None` if no certificate can be used. With `is_mandatory`, a client must show one.
    pub fn new(trusted: &[CertificateDer<'static>], is_mandatory: bool) -> Option<Arc<Self>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let (roots, algorithms) = (Arc::new(roots), provider().signature_verification_algorithms);
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), provider()).build().ok()?;
        Some(Arc::new(Self { trusted: trusted.to_vec(), roots, clients, algorithms, is_mandatory }))
    }

    /// Forgives a trusted certificate for being a CA's, and for nothing that was checked before that, such as its dates.
    fn excuse(&self, certificate: &CertificateDer<'_>, error: Error) -> Result<(), Error> {
        let is_excused = self.trusted.contains(certificate) && error.to_string().contains("CaUsedAsEndEntity");
        if is_excused { Ok(()) } else { Err(error) }
    }
}

/// The methods that both traits have.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, algorithms) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        rustls::client::verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, algorithms)
            .or_else(|error| self.excuse(certificate, error))
            .map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.clients.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let verdict = self.clients.verify_client_cert(certificate, intermediates, now);
        verdict.or_else(|error| self.excuse(certificate, error).map(|()| ClientCertVerified::assertion()))
    }

    signature_checks!();
}
