//! Registering an AS: from upstream's certificate, key and TRC files to calls of module `registry`.

mod files;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

pub use files::{Root, Roots, load_roots};
use fulmar_keys::file::FileError;
use fulmar_keys::pki::Credentials;
use fulmar_wire::IsdAs;
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};
use serde::Serialize;

use super::x509::Certificate;
use super::{Code, Deployment, Member, Reader, Registered, RegistryCode, X509Code};
use crate::{Address, Tx, Wallet};

/// The most roots that an ISD may have.
pub const MAX_ROOTS: usize = 16;

const PROOF_DOMAIN: &[u8] = b"hummingbird registration v1";

/// What an AS's key signs so that `sender` may register or renew it, after `registrations` earlier proofs.
pub fn proof_message(registry: Address, sender: Address, registrations: u64) -> Vec<u8> {
    [PROOF_DOMAIN, registry.as_bytes(), sender.as_bytes(), &registrations.to_le_bytes()].concat()
}

/// Why an AS was not registered, or a file of certificates not read.
#[derive(Debug, thiserror::Error)]
pub enum RegistrationError {
    /// A file is unreadable, or not of the kind needed.
    #[error(transparent)]
    File(#[from] FileError),
    /// A file holds a certificate that the package refuses at any time.
    #[error("{}: {code}", path.display())]
    Certificate {
        /// The file.
        path: PathBuf,
        /// The package's reason.
        code: Code,
    },
    /// The key is not the one in the certificate.
    #[error("the key is not the one in the certificate of {0}; use the key with which that certificate was requested")]
    WrongKey(IsdAs),
    /// The package refuses, or would refuse, the registration.
    #[error("{0}")]
    Refused(#[from] Code),
    /// The package would refuse the registration at this time.
    #[error(
        "{code}: the chain's time is {}, and the AS certificate is valid from {} to {}",
        date(*now),
        date(*not_before),
        date(*not_after)
    )]
    NotNow {
        /// The package's reason.
        code: Code,
        /// The chain's time, in Unix seconds.
        now: u64,
        /// When the AS certificate begins.
        not_before: u64,
        /// When it ends.
        not_after: u64,
    },
    /// The chain could not be asked, or the transaction failed for another reason.
    #[error(transparent)]
    Chain(#[from] crate::Error),
}

impl RegistrationError {
    /// The package's abort code, if it has one for this.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Certificate { code, .. } | Self::Refused(code) | Self::NotNow { code, .. } => Some(*code),
            Self::File(_) | Self::WrongKey(_) | Self::Chain(_) => None,
        }
    }
}

/// A time of a certificate, in RFC 3339.
pub fn date(seconds: u64) -> String {
    /// The last second of the year 9999, past which neither X.509 nor RFC 3339 can count.
    const LAST: u64 = 253_402_300_799;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds.min(LAST))).to_string()
}

/// An AS's certificate chain, and the key that belongs to it.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The AS.
    pub isd_as: IsdAs,
    /// The first second at which its certificate is valid, in Unix time.
    pub not_before: u64,
    /// The last.
    pub not_after: u64,
    /// The AS certificate, in DER.
    pub certificate: Vec<u8>,
    /// The CA certificate, in DER.
    pub ca: Vec<u8>,
    key: SigningKey,
}

/// The state of an AS's registration after [`Identity::enrol`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Enrolment {
    /// The id of the `AsCap`, which the account holds.
    pub cap: Address,
    /// What it took.
    pub action: Action,
    /// The last second at which the AS can issue, in Unix time.
    pub not_after: u64,
}

/// What [`Identity::enrol`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// It got a new capability, which supersedes any other account's.
    Registered,
    /// It showed a newer certificate for the account's capability.
    Renewed,
    /// Nothing was needed.
    Unchanged,
}

impl Identity {
    /// Reads a chain in PEM, the AS certificate first, and its key in PEM.
    pub fn load(chain: &Path, key: &Path) -> Result<Self, RegistrationError> {
        let [certificate, ca] = files::load_chain(chain)?;
        Self::new(certificate, ca, files::load_key(key)?)
    }

    /// Checks that the certificates, in DER, are of the right kinds, and that `key` is the AS's.
    pub fn new(certificate: Vec<u8>, ca: Vec<u8>, key: SigningKey) -> Result<Self, RegistrationError> {
        let Certificate { isd_as, not_before, not_after, key: public, .. } = Certificate::parse_as(&certificate)?;
        Certificate::parse_ca(&ca)?;
        if public.as_ref() != Some(key.verifying_key()) {
            return Err(RegistrationError::WrongKey(isd_as));
        }
        Ok(Self { isd_as, not_before, not_after, certificate, ca, key })
    }

    /// Signs [`proof_message`].
    pub fn proof(&self, registry: Address, sender: Address, registrations: u64) -> Vec<u8> {
        let signature: Signature = self.key.sign(&proof_message(registry, sender, registrations));
        signature.normalize_s().unwrap_or(signature).to_vec()
    }

    /// Makes the wallet's account the one that speaks for the AS, with this certificate. It sends nothing if that is so
    /// already, or if the package would refuse.
    pub async fn enrol(&self, wallet: &Wallet, deployment: Deployment) -> Result<Enrolment, RegistrationError> {
        let reader = Reader::new(wallet.client(), deployment);
        let (roots, member, caps, now_ms) = tokio::try_join!(
            reader.roots(),
            reader.member(self.isd_as),
            reader.caps(wallet.address()),
            wallet.client().now_ms(),
        )?;
        let roots = roots.iter().find(|(isd, _)| *isd == self.isd_as.isd()).ok_or(Code::from(RegistryCode::NoRoots))?;
        let not_after = self.check(&roots.1, member.as_ref(), now_ms / 1000)?;
        let held = member.as_ref().filter(|member| caps.iter().any(|cap| cap.id == member.cap));
        if let Some(member) = held.filter(|held| (held.not_before, held.not_after) == (self.not_before, not_after)) {
            return Ok(Enrolment { cap: member.cap, action: Action::Unchanged, not_after });
        }

        let registrations = member.as_ref().map_or(0, |member| member.registrations);
        let proof = self.proof(deployment.registry, wallet.address(), registrations);
        let mut tx = Tx::new();
        let action = if let Some(member) = held {
            deployment.calls(&mut tx).renew(member.cap, &self.certificate, &self.ca, &proof);
            Action::Renewed
        } else {
            let cap = deployment.calls(&mut tx).register(&self.certificate, &self.ca, &proof);
            tx.keep(vec![cap]);
            Action::Registered
        };
        let receipt = wallet.send(&tx).await.map_err(|error| refusal(error, deployment))?;
        let event = receipt.events::<Registered>(&deployment.tag::<Registered>()).pop();
        // Only another package than ours succeeds without the event.
        let Registered { cap, not_after, .. } = event.ok_or(Code::from(RegistryCode::WrongVersion))?;
        Ok(Enrolment { cap, action, not_after })
    }

    /// The package's checks, but for that of the proof. Returns when the registration would end.
    fn check(&self, roots: &[Vec<u8>], member: Option<&Member>, now: u64) -> Result<u64, RegistrationError> {
        let (certificate, ca) = (Certificate::parse_as(&self.certificate)?, Certificate::parse_ca(&self.ca)?);
        let not_after = certificate.verify_chain(&ca, roots, now).map_err(|code| match code {
            Code::X509(X509Code::NotYetValid | X509Code::Expired) => {
                RegistrationError::NotNow { code, now, not_before: self.not_before, not_after: self.not_after }
            }
            _ => code.into(),
        })?;
        if member.is_some_and(|member| member.not_before > self.not_before) {
            return Err(Code::from(RegistryCode::OlderCertificate).into());
        }
        Ok(not_after)
    }
}

impl TryFrom<Credentials> for Identity {
    type Error = RegistrationError;

    fn try_from(credentials: Credentials) -> Result<Self, RegistrationError> {
        Self::new(credentials.certificate, credentials.ca, credentials.key)
    }
}

/// Names the package's abort behind `error`, if there is one.
pub fn refusal(error: crate::Error, deployment: Deployment) -> RegistrationError {
    match error.abort().and_then(|abort| deployment.code(abort)) {
        Some(code) => code.into(),
        None => error.into(),
    }
}
