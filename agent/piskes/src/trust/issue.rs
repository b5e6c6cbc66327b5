//! The authority with which an AS certifies its own key servers and clients.

use std::path::Path;
use std::time::Duration;

use fulmar_keys::file::{self, Access, Existing, FileError};
use fulmar_keys::pki::Validity;
use fulmar_wire::IsdAs;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData};
use zeroize::Zeroizing;

use super::certificate::{ISD_AS, invalid, load_key};
use super::{Fingerprint, TrustError};

/// A private key to certify, or to certify with.
pub struct PrivateKey(KeyPair);

impl PrivateKey {
    /// A random P-256 key.
    pub fn generate() -> Result<Self, TrustError> {
        Ok(Self(KeyPair::generate()?))
    }

    /// Reads a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        KeyPair::try_from(&load_key(path)?).map(Self).map_err(|error| invalid(path, "private key in PKCS#8", error))
    }

    /// What a peer pins it by.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.0.subject_public_key_info())
    }

    /// Writes a PEM file for the owner only. It never replaces one.
    pub fn save(&self, path: &Path) -> Result<(), FileError> {
        let text = Zeroizing::new(to_pem("PRIVATE KEY", self.0.serialized_der()));
        file::write_atomically(path, text.as_bytes(), Access::Private, Existing::Keep)
    }
}

/// An AS's own authority. Every certificate that it gives is in PEM.
pub struct Authority {
    isd_as: IsdAs,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// The authority with this key. Its name follows from the AS, so the key is all that needs keeping.
    pub fn new(isd_as: IsdAs, key: PrivateKey) -> Self {
        Self { isd_as, issuer: Issuer::new(Self::template(isd_as, &fulmar_keys::pki::ALWAYS), key.0) }
    }

    fn template(isd_as: IsdAs, validity: &Validity) -> CertificateParams {
        let mut params = template(format!("{isd_as} key authority"), validity);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params
    }

    /// Its own certificate, which peers and clients trust.
    pub fn certificate(&self, validity: &Validity) -> Result<String, TrustError> {
        Ok(to_pem("CERTIFICATE", Self::template(self.isd_as, validity).self_signed(self.issuer.key())?.der()))
    }

    /// Certifies a key server, which speaks for the AS.
    pub fn server(&self, key: &PrivateKey, validity: &Validity) -> Result<String, TrustError> {
        let mut params = template(format!("{} key server", self.isd_as), validity);
        let attribute = DnType::CustomDnType(ISD_AS.arcs().map(u64::from).collect());
        params.distinguished_name.push(attribute, self.isd_as.to_string());
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        self.sign(&params, key)
    }

    /// Certifies a client. Without an ISD-AS, it cannot pass for a key server at the ASes that trust this authority.
    pub fn client(&self, name: &str, key: &PrivateKey, validity: &Validity) -> Result<String, TrustError> {
        let mut params = template(name.to_owned(), validity);
        params.extended_key_usages = vec![ClientAuth];
        self.sign(&params, key)
    }

    fn sign(&self, params: &CertificateParams, key: &PrivateKey) -> Result<String, TrustError> {
        Ok(to_pem("CERTIFICATE", params.signed_by(&key.0, &self.issuer)?.der()))
    }
}

fn template(name: String, validity: &Validity) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    [params.not_before, params.not_after] = [validity.start(), validity.end()]
        .map(|time| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(time.as_secs()));
    // The default follows from the key, which a renewal keeps.
    params.serial_number = Some(rand::random::<u64>().into());
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.use_authority_key_identifier_extension = true;
    params
}

/// One PEM block.
pub fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}
