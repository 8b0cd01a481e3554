//! Mutual TLS in which each side accepts exactly the certificate that it was given at start-up.
//!
//! The usual verifier cannot be used: go-plugin marks its certificates as CAs, which webpki refuses in a leaf.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The name that go-plugin's client expects in the server's certificate.
pub const SERVER_NAME: &str = "localhost";

pub static CRYPTO: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot make a certificate")]
    Generate(#[from] rcgen::Error),
    #[error("cannot set up TLS")]
    Configure(#[from] rustls::Error),
    #[error("PLUGIN_CLIENT_CERT does not hold a certificate")]
    ClientCertificate(#[from] rustls::pki_types::pem::Error),
}

/// The shim's key and certificate for one launch, used on both connections. The key never leaves memory.
pub struct Identity {
    certificate: rcgen::Certificate,
    key: Arc<SingleCertAndKey>,
}

impl Identity {
    /// P-256, which Go checks many times faster than the P-521 that it uses itself.
    pub fn generate() -> Result<Self, TlsError> {
        let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
        let private = PrivateKeyDer::Pkcs8(signing_key.serialize_der().into());
        let key = CertifiedKey::from_der(vec![cert.der().clone()], private, &CRYPTO)?;
        Ok(Self { certificate: cert, key: Arc::new(key.into()) })
    }

    pub fn der(&self) -> Vec<u8> {
        self.certificate.der().to_vec()
    }

    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    pub fn acceptor(&self, client_pem: &[u8]) -> Result<TlsAcceptor, TlsError> {
        let mut config = ServerConfig::builder_with_provider(CRYPTO.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(Pinned(CertificateDer::from_pem_slice(client_pem)?)))
            .with_cert_resolver(self.key.clone());
        config.alpn_protocols = vec![b"h2".to_vec()];
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }

    pub fn connector(&self, server_der: Vec<u8>) -> Result<TlsConnector, TlsError> {
        let mut config = ClientConfig::builder_with_provider(CRYPTO.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Pinned(server_der.into())))
            .with_client_cert_resolver(self.key.clone());
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }
}

#[derive(Debug)]
struct Pinned(CertificateDer<'static>);

impl Pinned {
    fn check(&self, presented: &CertificateDer) -> Result<(), rustls::Error> {
        if *presented == self.0 { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// The peer must still prove that it holds the pinned certificate's key. Both verifier traits ask for this alike.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls12_signature(message, certificate, signature, &CRYPTO.signature_verification_algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls13_signature(message, certificate, signature, &CRYPTO.signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            CRYPTO.signature_verification_algorithms.supported_schemes()
        }
    };
}

pub(crate) use verify_signatures;

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.check(presented).map(|()| ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.check(presented).map(|()| ClientCertVerified::assertion())
    }

    verify_signatures!();
}
