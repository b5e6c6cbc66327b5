//! Certificates in the profile of SCION's control-plane PKI, for labs, demos and tests.
//!
//! A real AS gets its certificate from its ISD's CA. Everything here follows from a seed, signatures included, so a
//! seeded test meets the same bytes on every run.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fulmar_wire::{IsdAs, UnixTime};
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{DerSignature, SigningKey};
use p256::pkcs8::der::pem;
use p256::pkcs8::{EncodePrivateKey, LineEnding};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, Other, ServerAuth, TimeStamping};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyIdMethod, KeyUsagePurpose};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::file::{self, Access, Existing, FileError, Problem};

const ISD_AS: [u64; 10] = [1, 3, 6, 1, 4, 1, 55324, 1, 2, 1];
const ROOT_USAGE: [u64; 10] = [1, 3, 6, 1, 4, 1, 55324, 1, 3, 3];

/// When a certificate is valid, both ends included.
pub type Validity = RangeInclusive<UnixTime>;

/// From 1970 to 2106.
pub const ALWAYS: Validity = UnixTime::from_secs(0)..=UnixTime::from_secs(u32::MAX as u64);

/// The root and the CA of one ISD.
pub struct Authority {
    seed: Zeroizing<[u8; 32]>,
    root: Vec<u8>,
    ca: Vec<u8>,
    issuer: Issuer<'static, Key>,
}

/// What an AS holds.
#[derive(Clone)]
pub struct Credentials {
    /// The AS.
    pub isd_as: IsdAs,
    /// Its certificate, in DER.
    pub certificate: Vec<u8>,
    /// The certificate of its CA, in DER.
    pub ca: Vec<u8>,
    /// Its private key.
    pub key: SigningKey,
}

impl Authority {
    /// A root and a CA that `core` runs, both valid for `validity`. Whoever knows `seed` has every key.
    pub fn new(seed: [u8; 32], core: IsdAs, validity: Validity) -> Self {
        let (mut params, key) = template(&seed, "Root", core, &validity);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(1));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.extended_key_usages = vec![TimeStamping, Other(ROOT_USAGE.to_vec())];
        let issuer = Issuer::new(params.clone(), key);
        let root = sign(&params, issuer.key(), &issuer);

        let (mut params, key) = template(&seed, "CA", core, &validity);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let ca = sign(&params, &key, &issuer);
        Self { seed: seed.into(), root, ca, issuer: Issuer::new(params, key) }
    }

    /// The root certificate, in DER.
    pub fn root(&self) -> &[u8] {
        &self.root
    }

    /// The root certificate, in PEM.
    pub fn root_pem(&self) -> String {
        to_pem(&self.root)
    }

    /// Certifies an AS. Each validity has a key of its own.
    pub fn issue(&self, isd_as: IsdAs, validity: Validity) -> Credentials {
        let (mut params, key) = template(&self.seed, "AS", isd_as, &validity);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ServerAuth, ClientAuth, TimeStamping];
        Credentials { isd_as, certificate: sign(&params, &key, &self.issuer), ca: self.ca.clone(), key: key.secret }
    }
}

impl Credentials {
    /// The AS certificate and then the CA's, in PEM.
    pub fn chain_pem(&self) -> String {
        to_pem(&self.certificate) + &to_pem(&self.ca)
    }

    /// The key, in PKCS#8 and PEM.
    pub fn key_pem(&self) -> Zeroizing<String> {
        self.key.to_pkcs8_pem(LineEnding::LF).expect("a P-256 key has an encoding")
    }

    /// Writes the chain and the key to [`chain_path`] and [`key_path`].
    pub fn install(&self, config_dir: &Path) -> Result<(), FileError> {
        let folder = config_dir.join(AS_FOLDER);
        fs::create_dir_all(&folder).map_err(|error| FileError { path: folder, problem: Problem::Write(error) })?;
        file::write_private(&key_path(config_dir), self.key_pem().as_bytes())?;
        let chain = chain_path(config_dir, self.isd_as);
        file::write_atomically(&chain, self.chain_pem().as_bytes(), Access::Public, Existing::Replace)
    }
}

const AS_FOLDER: &str = "crypto/as";

/// Where upstream's tools put an AS's certificate chain.
pub fn chain_path(config_dir: &Path, isd_as: IsdAs) -> PathBuf {
    config_dir.join(AS_FOLDER).join(format!("ISD{isd_as}.pem").replace('-', "-AS").replace(':', "_"))
}

/// Where upstream's tools put an AS's key.
pub fn key_path(config_dir: &Path) -> PathBuf {
    config_dir.join(AS_FOLDER).join("cp-as.key")
}

/// Signs as RFC 6979 does, without randomness.
struct Key {
    secret: SigningKey,
    point: p256::EncodedPoint,
}

impl rcgen::PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        self.point.as_bytes()
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signature: DerSignature = self.secret.sign(message);
        Ok(signature.as_bytes().to_vec())
    }
}

/// A key, and what certificates of every kind say about it.
fn template(seed: &[u8; 32], kind: &str, isd_as: IsdAs, validity: &Validity) -> (CertificateParams, Key) {
    let name = format!("{isd_as} {kind} Certificate");
    let [start, end] = [validity.start(), validity.end()].map(|time| time.as_secs());
    let mut scalar: [u8; 32] =
        Sha256::new_with_prefix(seed).chain_update(format!("{name} {start} {end}")).finalize().into();
    // Below the group's order, and not zero.
    scalar[0] = scalar[0] & 0x7f | 0x40;
    let secret = SigningKey::from_slice(&scalar).expect("the scalar is in range");
    let point = secret.verifying_key().to_encoded_point(false);
    let id = Sha256::digest(point);

    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.distinguished_name.push(DnType::CustomDnType(ISD_AS.to_vec()), isd_as.to_string());
    [params.not_before, params.not_after] =
        [start, end].map(|seconds| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds));
    params.serial_number = Some(id[20..].to_vec().into());
    params.key_identifier_method = KeyIdMethod::PreSpecified(id[..20].to_vec());
    params.use_authority_key_identifier_extension = true;
    (params, Key { secret, point })
}

fn sign(params: &CertificateParams, key: &Key, issuer: &Issuer<Key>) -> Vec<u8> {
    params.signed_by(key, issuer).expect("the template is complete").der().to_vec()
}

fn to_pem(certificate: &[u8]) -> String {
    pem::encode_string("CERTIFICATE", LineEnding::LF, certificate).expect("the label is valid")
}
