//! Certificate chains, keys and TRCs, as upstream's tools write them.

use std::path::Path;

use fulmar_keys::file::{self, FileError, Problem};
use fulmar_keys::trc::roots_in_trc;
use fulmar_wire::IsdAs;
use p256::SecretKey;
use p256::ecdsa::SigningKey;
use p256::pkcs8::DecodePrivateKey;
use pem::Pem;
use x509_cert::der::{AnyRef, Decode};
use zeroize::Zeroizing;

use super::RegistrationError;
use crate::hummingbird::x509::Certificate;
use crate::hummingbird::{Code, X509Code};

const LIMIT: u64 = 1 << 20;

/// A root certificate that the package accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root {
    /// The AS that holds its key.
    pub isd_as: IsdAs,
    /// The first second at which it is valid, in Unix time.
    pub not_before: u64,
    /// The last.
    pub not_after: u64,
    /// The certificate.
    pub der: Vec<u8>,
}

impl Root {
    /// Checks a certificate as `set_roots` does.
    pub fn new(der: Vec<u8>) -> Result<Self, Code> {
        let Certificate { isd_as, not_before, not_after, .. } = Certificate::parse_root(&der)?;
        Ok(Self { isd_as, not_before, not_after, der })
    }
}

/// The roots in a file.
#[derive(Debug, Default)]
pub struct Roots {
    /// At least one.
    pub usable: Vec<Root>,
    /// How many more a TRC has on other curves or with other hashes. ASes under those cannot register.
    pub unverifiable: usize,
}

/// Reads a TRC in PEM or DER, or root certificates in PEM. A TRC's signatures are not checked.
pub fn load_roots(path: &Path) -> Result<Roots, RegistrationError> {
    let invalid = |cause: &str| invalid(path, "TRC or file of root certificates", cause);
    let refused = |code| RegistrationError::Certificate { path: path.to_owned(), code };
    let bytes = file::read_bytes(path, LIMIT)?;
    let blocks = if AnyRef::from_der(&bytes).is_ok() {
        vec![Pem::new("TRC", bytes)]
    } else {
        blocks(&bytes).map_err(invalid)?
    };
    let mut roots = Roots::default();
    for block in blocks {
        match block.tag() {
            "CERTIFICATE" => roots.usable.push(Root::new(block.into_contents()).map_err(refused)?),
            "TRC" => {
                let found = roots_in_trc(block.contents());
                for der in found.ok_or_else(|| invalid("it is not a signed TRC, and certificates must be in PEM"))? {
                    match Root::new(der) {
                        Err(Code::X509(X509Code::OnlyP256WithSha256)) => roots.unverifiable += 1,
                        root => roots.usable.push(root.map_err(refused)?),
                    }
                }
            }
            _ => return Err(invalid("it has a PEM block that is neither a TRC nor a CERTIFICATE")),
        }
    }
    match (roots.usable.len(), roots.unverifiable) {
        (0, 0) => Err(invalid("it has no root certificate")),
        (0, _) => Err(refused(X509Code::OnlyP256WithSha256.into())),
        _ => Ok(roots),
    }
}

/// The AS certificate and the CA's, each of which the package can read.
pub fn load_chain(path: &Path) -> Result<[Vec<u8>; 2], RegistrationError> {
    let invalid = |cause: &str| invalid(path, "certificate chain", cause);
    let blocks = blocks(file::read_text(path, LIMIT)?.as_bytes()).map_err(invalid)?;
    let found: Vec<_> = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE").collect();
    let count = found.len();
    let pair = <[Pem; 2]>::try_from(found)
        .map_err(|_| invalid(&format!("it needs two certificates, the AS's and then its CA's, and has {count}")))?;
    let [certificate, ca] = pair.map(Pem::into_contents);
    Certificate::parse_as(&certificate)
        .and_then(|_| Certificate::parse_ca(&ca))
        .map_err(|code| RegistrationError::Certificate { path: path.to_owned(), code })?;
    Ok([certificate, ca])
}

pub fn load_key(path: &Path) -> Result<SigningKey, RegistrationError> {
    let invalid = |cause: &str| invalid(path, "private key", cause);
    let text = Zeroizing::new(file::read_text(path, LIMIT)?);
    let mut blocks = blocks(text.as_bytes()).map_err(invalid)?.into_iter();
    let block = blocks.find(|block| matches!(block.tag(), "PRIVATE KEY" | "EC PRIVATE KEY"));
    let der = Zeroizing::new(block.ok_or_else(|| invalid("it has no unencrypted PRIVATE KEY block"))?.into_contents());
    let key = SecretKey::from_pkcs8_der(&der).or_else(|_| SecretKey::from_sec1_der(&der));
    Ok(key.map_err(|_| invalid("it is not a P-256 key, and Sui can verify only P-256 with SHA-256"))?.into())
}

/// The causes never quote the file, which may be a key.
fn blocks(text: &[u8]) -> Result<Vec<Pem>, &'static str> {
    const BEGIN: &[u8] = b"-----BEGIN ";
    let begun = text.windows(BEGIN.len()).filter(|window| *window == BEGIN).count();
    match pem::parse_many(text) {
        _ if begun == 0 => Err("it has no PEM block"),
        Ok(blocks) if blocks.len() == begun => Ok(blocks),
        _ => Err("a PEM block is damaged or cut short; copy the file again"),
    }
}

fn invalid(path: &Path, name: &'static str, cause: &str) -> RegistrationError {
    FileError { path: path.to_owned(), problem: Problem::Invalid { name, cause: cause.to_owned() } }.into()
}
