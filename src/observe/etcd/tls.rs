//! TLS towards a server's loopback ports.

use std::{error::Error, net::Ipv4Addr, sync::Arc};

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, PublicKeyData, SignatureAlgorithm};
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore, SignatureScheme,
    client::WantsClientCert,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, pem::PemObject},
    sign::Signer,
};
use tokio_rustls::TlsConnector;

use super::tunnel::Stream;

/// For a server that these DER certificates vouch for, and that asks for none of ours.
pub fn trusting<'a>(roots: impl Iterator<Item = &'a Vec<u8>>) -> Result<Arc<ClientConfig>, String> {
    let builder = verifying(roots.map(|der| CertificateDer::from(der.clone()))).map_err(super::describe)?;
    Ok(Arc::new(builder.with_no_client_auth()))
}

/// For gRPC, with a client certificate from this CA. Its key never leaves memory.
pub fn as_client_of(ca_certificate: &str, ca_key: &str) -> Result<Arc<ClientConfig>, String> {
    let build = || -> Result<_, Box<dyn Error>> {
        let ca = CertificateDer::from_pem_slice(ca_certificate.as_bytes())?;
        let issuer = Issuer::from_ca_cert_der(&ca, CaKey::from_pem(ca_key)?)?;
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, "capi-harness");
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        let chain = vec![params.signed_by(&key, &issuer)?.der().clone()];
        let mut config =
            verifying([ca])?.with_client_auth_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols.push(b"h2".to_vec());
        Ok(Arc::new(config))
    };
    build().map_err(|error| format!("cannot sign a certificate with etcd's CA: {error}"))
}

pub async fn secure<S: Stream>(stream: S, config: &Arc<ClientConfig>) -> Result<impl Stream + use<S>, String> {
    TlsConnector::from(config.clone()).connect(Ipv4Addr::LOCALHOST.into(), stream).await.map_err(super::describe)
}

fn verifying(
    roots: impl IntoIterator<Item = CertificateDer<'static>>,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, rustls::Error> {
    let mut store = RootCertStore::empty();
    roots.into_iter().try_for_each(|root| store.add(root))?;
    let builder =
        ClientConfig::builder_with_provider(crate::observe::crypto()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(store))
}

/// rcgen reads only PKCS #8, while Cluster API writes PKCS #1 and k3s SEC 1. rustls reads all three.
struct CaKey(Box<dyn Signer>, &'static SignatureAlgorithm);

impl CaKey {
    fn from_pem(pem: &str) -> Result<Self, Box<dyn Error>> {
        let key = ring::sign::any_supported_type(&PrivateKeyDer::from_pem_slice(pem.as_bytes())?)?;
        let algorithms = [
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
        ];
        let found =
            algorithms.into_iter().find_map(|(scheme, algorithm)| Some(Self(key.choose_scheme(&[scheme])?, algorithm)));
        Ok(found.ok_or("its key is neither RSA nor ECDSA")?)
    }
}

impl PublicKeyData for CaKey {
    /// Only an authority key identifier would need it, and the client certificate has none.
    fn der_bytes(&self) -> &[u8] {
        &[]
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.1
    }
}

impl rcgen::SigningKey for CaKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.0.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
