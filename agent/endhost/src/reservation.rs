//! A reservation as its holder has it, and the file that holds one.

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat};
use fulmar_wire::{Bandwidth, IsdAs, ReservationKey, ReservationTerms};
use serde::{Deserialize, Serialize};

use crate::AsHop;

const FORMAT: JsonFormat = JsonFormat { name: "reservation file", version: 1, limit: 4 << 10, access: Access::Private };

/// The right to send at some rate through one AS, between two of its interfaces, for some time.
///
/// Whoever has the key has the reservation. `Debug` hides it; serialising does not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reservation {
    /// The AS that issued it.
    pub isd_as: IsdAs,
    /// What the key is bound to.
    #[serde(flatten)]
    pub terms: ReservationTerms,
    /// What the issuer means by the terms' bandwidth code.
    pub bandwidth: Bandwidth,
    /// A_K.
    #[serde(with = "hex_key")]
    pub key: ReservationKey,
}

impl Reservation {
    /// Reads a reservation file.
    pub fn load(file: &std::path::Path) -> Result<Self, FileError> {
        FORMAT.load(file)
    }

    /// Creates or replaces a reservation file, which only its owner can read.
    pub fn save(&self, file: &std::path::Path) -> Result<(), FileError> {
        FORMAT.save(file, self, Existing::Replace)
    }

    /// The same, but it fails rather than replace a file, which may hold the only copy of another key.
    pub fn save_new(&self, file: &std::path::Path) -> Result<(), FileError> {
        FORMAT.save(file, self, Existing::Keep)
    }

    /// The AS and interfaces that a path must use for it to apply.
    pub const fn hop(&self) -> AsHop {
        AsHop { isd_as: self.isd_as, ingress: self.terms.ingress, egress: self.terms.egress }
    }
}

mod hex_key {
    use fulmar_wire::ReservationKey;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use zeroize::Zeroizing;

    pub fn serialize<S: Serializer>(key: &ReservationKey, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&Zeroizing::new(hex::encode(key.expose())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ReservationKey, D::Error> {
        // The libraries' own errors quote what they were given.
        let text = String::deserialize(deserializer).ok().map(Zeroizing::new);
        let bytes = text.and_then(|text| hex::FromHex::from_hex(&*text).ok());
        bytes.map(ReservationKey::from_bytes).ok_or_else(|| D::Error::custom("the key must be 32 hex digits"))
    }
}
