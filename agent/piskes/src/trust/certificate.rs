//! Reading certificates and private keys.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use fulmar_keys::file::{self, FileError, Problem};
use fulmar_keys::pki::Validity;
use fulmar_wire::{IsdAs, UnixTime};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest, Sha256};
use x509_cert::der::asn1::ObjectIdentifier;
use x509_cert::der::{Decode, Encode};
use zeroize::Zeroizing;

use super::Distrust;

/// The subject attribute that holds an ISD-AS in SCION's PKI.
pub(super) const ISD_AS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.55324.1.2.1");
pub(super) const FILE_LIMIT: u64 = 1 << 20;

/// The SHA-256 hash of a certificate or of a public key, in DER.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// The hash of these bytes.
    pub fn of(der: &[u8]) -> Self {
        Self(Sha256::digest(der).into())
    }

    /// The hash of the content of a PEM block.
    pub fn of_pem(text: &str) -> Option<Self> {
        pem::parse(text).ok().map(|block| Self::of(block.contents()))
    }
}

impl FromStr for Fingerprint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut hash = [0; 32];
        hex::decode_to_slice(text.trim().replace(':', ""), &mut hash).map_err(|_| "a fingerprint is 64 hex digits")?;
        Ok(Self(hash))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// What a certificate claims. Reading it proves nothing.
#[derive(Clone, Debug)]
pub struct Facts {
    /// The AS that it speaks for. A host's certificate has none.
    pub isd_as: Option<IsdAs>,
    /// The hash of its SubjectPublicKeyInfo.
    pub key: Fingerprint,
    /// Its dates.
    pub validity: Validity,
}

impl Facts {
    /// Reads a certificate in DER.
    pub fn of(der: &[u8]) -> Result<Self, Distrust> {
        let read = || {
            let body = x509_cert::Certificate::from_der(der).ok()?.tbs_certificate;
            let mut names = body.subject.0.iter().flat_map(|set| set.0.iter()).filter(|name| name.oid == ISD_AS);
            let isd_as = match (names.next(), names.next()) {
                (None, _) => None,
                (Some(name), None) => Some(str::from_utf8(name.value.value()).ok()?.parse().ok()?),
                (Some(_), Some(_)) => return None,
            };
            let [start, end] = [body.validity.not_before, body.validity.not_after]
                .map(|time| UnixTime::from_secs(time.to_unix_duration().as_secs().min(u32::MAX.into())));
            let key = Fingerprint::of(&body.subject_public_key_info.to_der().ok()?);
            Some(Self { isd_as, key, validity: start..=end })
        };
        read().ok_or(Distrust::Malformed)
    }

    /// Checks the dates.
    pub fn check_dates(&self, now: UnixTime) -> Result<(), Distrust> {
        match (*self.validity.start(), *self.validity.end()) {
            (start, _) if now < start => Err(Distrust::Early(start)),
            (_, end) if now > end => Err(Distrust::Expired(end)),
            _ => Ok(()),
        }
    }
}

/// A certificate chain, and the private key of its first certificate.
#[derive(Clone)]
pub struct Identity {
    pub(super) key: Arc<CertifiedKey>,
    /// What the first certificate says.
    pub facts: Facts,
}

impl Identity {
    /// Reads two PEM files, and checks that they belong together.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, FileError> {
        let chain = load_certificates(certificate)?;
        let facts = Facts::of(&chain[0]).map_err(|error| invalid(certificate, "certificate", error))?;
        let pair = CertifiedKey::from_der(chain, load_key(key)?, &super::tls::PROVIDER).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => format!("it does not belong to {}", certificate.display()),
            other => other.to_string(),
        });
        Ok(Self { key: Arc::new(pair.map_err(|cause| invalid(key, "private key", cause))?), facts })
    }
}

/// Reads the certificates of a PEM file. There is at least one.
pub fn load_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let found: Vec<_> = blocks(path, "CERTIFICATE")?.into_iter().map(CertificateDer::from).collect();
    if found.is_empty() {
        return Err(invalid(path, "certificate file", "it has no CERTIFICATE in PEM"));
    }
    for certificate in &found {
        Facts::of(certificate).map_err(|error| invalid(path, "certificate file", error))?;
    }
    Ok(found)
}

pub(super) fn load_key(path: &Path) -> Result<PrivateKeyDer<'static>, FileError> {
    let key = blocks(path, "PRIVATE KEY")?.pop().and_then(|der| der.try_into().ok());
    key.ok_or_else(|| invalid(path, "private key", "it has no unencrypted PRIVATE KEY in PEM"))
}

/// The content of the PEM blocks whose label ends so.
pub(super) fn blocks(path: &Path, label: &str) -> Result<Vec<Vec<u8>>, FileError> {
    let text = Zeroizing::new(file::read_text(path, FILE_LIMIT)?);
    // The parser's error can quote a byte of a key.
    let all = pem::parse_many(text.as_bytes()).ok().filter(|all| all.len() == text.matches("-----BEGIN ").count());
    let all = all.ok_or_else(|| invalid(path, "PEM file", "a block is damaged or cut short; copy the file again"))?;
    Ok(all.into_iter().filter(|block| block.tag().ends_with(label)).map(pem::Pem::into_contents).collect())
}

pub(super) fn invalid(path: &Path, name: &'static str, cause: impl ToString) -> FileError {
    FileError { path: path.to_owned(), problem: Problem::Invalid { name, cause: cause.to_string() } }
}
