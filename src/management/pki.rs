//! Throwaway certificates.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};

use crate::management::{Doing, Result};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "capi-harness CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(params, key)).map(Self).doing("make a CA")
    }

    pub fn identity(&self) -> Identity {
        Identity { certificate: self.0.pem(), key: self.0.key().serialize_pem() }
    }

    /// For 127.0.0.1, as a server and as a client.
    #[cfg(feature = "local")]
    pub fn issue(&self) -> Result<Identity> {
        self.issue_for(vec!["127.0.0.1".into(), "localhost".into()])
    }

    pub fn issue_for(&self, names: Vec<String>) -> Result<Identity> {
        let issue = || {
            let (mut params, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
            Ok::<_, rcgen::Error>(Identity {
                certificate: params.signed_by(&key, &self.0)?.pem(),
                key: key.serialize_pem(),
            })
        };
        issue().doing("make a certificate")
    }
}
