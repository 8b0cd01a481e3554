//! Checks a real server's certificate against the roots that the provider would have used.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use os::environment::variable;
use protocol::address::Address;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::relay::Socket;
use crate::tls::{CRYPTO, verify_signatures};

#[derive(Debug)]
pub struct Trust {
    system: Vec<CertificateDer<'static>>,
    /// The system's, unless the provider is told to use others.
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl Trust {
    pub fn load(provider: &Address) -> Self {
        let mut system = load_native_certs().certs;
        // To Go, each of the two variables replaces only its own half of the defaults.
        if variable("SSL_CERT_FILE").is_some() != variable("SSL_CERT_DIR").is_some() {
            system.extend(load_certs_from_paths(None, Some(Path::new("/etc/ssl/certs"))).certs);
        }
        let trusted = match variable("AWS_CA_BUNDLE") {
            Some(bundle) if provider.type_name.starts_with("aws") => {
                load_certs_from_paths(Some(Path::new(&bundle)), None).certs
            }
            _ => system.clone(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        Self { system, trusted, roots }
    }

    pub fn system_pem(&self) -> String {
        let blocks: Vec<_> = self.system.iter().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec())).collect();
        pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
    }

    /// Fails too if the server asks for a client certificate, which only the provider could have.
    pub async fn secure(
        self: &Arc<Self>,
        socket: Socket,
        name: &str,
        protocols: Vec<Vec<u8>>,
    ) -> io::Result<TlsStream<Socket>> {
        let asked = Arc::new(AskedForCertificate::default());
        let mut config = ClientConfig::builder_with_provider(CRYPTO.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(self.clone())
            .with_client_cert_resolver(asked.clone());
        config.alpn_protocols = protocols;
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let secured = TlsConnector::from(Arc::new(config)).connect(name, socket).await;
        if asked.0.load(Ordering::Relaxed) {
            Err(io::Error::other("the server asks for a client certificate"))
        } else {
            secured
        }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(presented)?;
        let algorithms = CRYPTO.signature_verification_algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, algorithms) {
            // Go accepts a trusted root as a server's own certificate. webpki objects once it has checked the dates.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(objection)))
                if format!("{objection:?}").contains("CaUsedAsEndEntity") && self.trusted.contains(presented) => {}
            other => other?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    verify_signatures!();
}

#[derive(Debug, Default)]
struct AskedForCertificate(AtomicBool);

impl ResolvesClientCert for AskedForCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<rustls::sign::CertifiedKey>> {
        self.0.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        true
    }
}
