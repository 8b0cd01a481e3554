//! Throw-away certificates for the servers that tests start.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoClientAuth, WebPkiClientVerifier};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig, WantsVerifier};
use tokio_rustls::TlsAcceptor;

use crate::server::{API_HOST, OTHER_HOST};

/// An authority, and one certificate of its making that serves a server or a client. All are in PEM.
pub struct Pki {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Pki {
    pub fn generate() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new([API_HOST, OTHER_HOST, "127.0.0.1"].map(String::from)).unwrap();
        let certificate = names.signed_by(&key, &authority).unwrap().pem();
        Self { authority: authority.pem(), certificate, key: key.serialize_pem() }
    }

    pub fn acceptor(&self, protocol: &str, checks_clients: bool) -> TlsAcceptor {
        let read = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(read(&self.authority)).unwrap();
        let clients = match checks_clients {
            true => {
                WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into()).build().unwrap()
            }
            false => Arc::new(NoClientAuth),
        };
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let mut config = server_tls()
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![read(&self.certificate)], key)
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}

pub fn server_tls() -> ConfigBuilder<ServerConfig, WantsVerifier> {
    ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions().unwrap()
}

pub fn client_tls() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions().unwrap()
}
