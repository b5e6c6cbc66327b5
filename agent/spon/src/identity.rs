//! The Ed25519 keys of relays and of the administrator.

use std::path::Path;
use std::str::FromStr;
use std::{fmt, io};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use fulmar_keys::file::{Access, Existing, FileError, JsonFormat};
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

const FORMAT: JsonFormat = JsonFormat { name: "key of an overlay", version: 1, limit: 4096, access: Access::Private };

/// A secret key.
#[derive(Clone, Debug)]
pub struct Identity(SigningKey);

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(with = "hex")]
    secret: [u8; 32],
}

impl Identity {
    /// A new one.
    pub fn generate() -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self::from_secret(&secret))
    }

    /// The one with this secret.
    pub fn from_secret(secret: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(secret))
    }

    /// Reads its file.
    pub fn load(file: &Path) -> Result<Self, FileError> {
        FORMAT.load(file).map(|Stored { secret }| Self::from_secret(&secret))
    }

    /// Writes a file that is not there yet.
    pub fn save(&self, file: &Path) -> Result<(), FileError> {
        FORMAT.save(file, &Stored { secret: self.0.to_bytes() }, Existing::Keep)
    }

    /// What others know it by.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub(crate) fn sign(&self, bytes: &[u8]) -> [u8; 64] {
        self.0.sign(bytes).to_bytes()
    }

    pub(crate) const fn key(&self) -> &SigningKey {
        &self.0
    }
}

/// A public key, written as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct PublicKey(pub(crate) VerifyingKey);

impl PublicKey {
    pub(crate) fn has_signed(&self, bytes: &[u8], signature: &[u8; 64]) -> bool {
        self.0.verify_strict(bytes, &Signature::from_bytes(signature)).is_ok()
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = hex::FromHex::from_hex(text).ok().and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
        key.filter(|key| !key.is_weak()).map(Self).ok_or("it is not a public key as `fulmar overlay key` prints one")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}
