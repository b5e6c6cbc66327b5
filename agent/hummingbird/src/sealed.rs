//! A reservation on its way through a public chain, readable only by whoever asked for it.
//!
//! The form is a version byte, HPKE's encapsulated key and the ciphertext: RFC 9180's base mode with X25519,
//! HKDF-SHA256 and ChaCha20-Poly1305. The request's number is the associated data. Who sent it is the chain's to say.

use std::fmt;

use fulmar_endhost::Reservation;
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, ReservationKey, ReservationTerms};
use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as X25519;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroizing;

const VERSION: u8 = 1;
const INFO: &[u8] = b"Fulmar Hummingbird delivery, version 1";
const KEY_LEN: usize = 32;

/// The plaintext, in BCS: ISD-AS, ingress, egress, ResID, BW, start, duration, bit/s and A_K.
type Plain = (u64, u16, u16, u32, u16, u32, u16, u64, [u8; 16]);

/// A delivery could not be sealed or opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SealError {
    /// The request's key has the wrong length, or is a point of low order.
    #[error("the request's public key is not a usable X25519 key")]
    BadKey,
    /// The delivery is of an unknown version.
    #[error("the delivery is sealed in version {0}, and this Fulmar opens version {VERSION}")]
    Version(u8),
    /// It is damaged, or meant for another key or request.
    #[error("the delivery does not open with this request's key")]
    Unreadable,
    /// It opens, and holds something else.
    #[error("the delivery does not hold a reservation")]
    Malformed,
}

/// A buyer's key pair for deliveries. `Debug` hides the secret; serialising gives it in hex.
#[derive(Clone)]
pub struct DeliveryKey(<X25519 as Kem>::PrivateKey);

impl DeliveryKey {
    /// A random key pair.
    pub fn generate() -> Self {
        Self(X25519::gen_keypair().0)
    }

    /// The key pair that follows from a secret seed of 32 bytes or more.
    pub fn derive(seed: &[u8]) -> Self {
        Self(X25519::derive_keypair(seed).0)
    }

    /// What a request carries.
    pub fn public_key(&self) -> [u8; KEY_LEN] {
        X25519::sk_to_pk(&self.0).to_bytes().into()
    }

    /// Opens the answer to request number `request`. The caller must compare it with what was paid for.
    pub fn open(&self, sealed: &[u8], request: u64) -> Result<Reservation, SealError> {
        let (encapsulated, ciphertext) = match sealed.split_first() {
            Some((&VERSION, rest)) => rest.split_at_checked(KEY_LEN).ok_or(SealError::Unreadable)?,
            Some((&other, _)) => return Err(SealError::Version(other)),
            None => return Err(SealError::Unreadable),
        };
        let plain = Deserializable::from_bytes(encapsulated).and_then(|encapsulated| {
            hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, X25519>(
                &OpModeR::Base,
                &self.0,
                &encapsulated,
                INFO,
                ciphertext,
                &request.to_be_bytes(),
            )
        });
        decode(&Zeroizing::new(plain.map_err(|_| SealError::Unreadable)?)).ok_or(SealError::Malformed)
    }
}

/// Refuses a key to which nothing can be sealed.
pub fn check_key(public_key: &[u8]) -> Result<(), SealError> {
    let key = Deserializable::from_bytes(public_key).map_err(|_| SealError::BadKey)?;
    X25519::encap(&key, None).map(drop).map_err(|_| SealError::BadKey)
}

/// Seals the answer to request number `request` for the key that it carries.
pub fn seal(reservation: &Reservation, public_key: &[u8], request: u64) -> Result<Vec<u8>, SealError> {
    let plain = Zeroizing::new(encode(reservation).ok_or(SealError::Malformed)?);
    let sealed = Deserializable::from_bytes(public_key).and_then(|recipient| {
        hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, X25519>(
            &OpModeS::Base,
            &recipient,
            INFO,
            &plain,
            &request.to_be_bytes(),
        )
    });
    let (encapsulated, ciphertext) = sealed.map_err(|_| SealError::BadKey)?;
    Ok([&[VERSION], &encapsulated.to_bytes()[..], &ciphertext].concat())
}

fn encode(Reservation { isd_as, terms, bandwidth, key }: &Reservation) -> Option<Vec<u8>> {
    let &ReservationTerms { ingress, egress, res_id, bandwidth_code: code, start, duration } = terms;
    let plain: Plain =
        (isd_as.0, ingress.0, egress.0, res_id.get(), code.get(), start, duration, bandwidth.bps(), *key.expose());
    bcs::to_bytes(&plain).ok()
}

fn decode(plain: &[u8]) -> Option<Reservation> {
    let (isd_as, ingress, egress, res_id, code, start, duration, bps, key): Plain = bcs::from_bytes(plain).ok()?;
    let terms = ReservationTerms {
        ingress: InterfaceId(ingress),
        egress: InterfaceId(egress),
        res_id: res_id.try_into().ok()?,
        bandwidth_code: code.try_into().ok()?,
        start,
        duration,
    };
    let key = ReservationKey::from_bytes(key);
    Some(Reservation { isd_as: IsdAs(isd_as), terms, bandwidth: Bandwidth::from_bps(bps), key })
}

impl fmt::Debug for DeliveryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeliveryKey").field("public", &hex::encode(self.public_key())).finish_non_exhaustive()
    }
}

impl Serialize for DeliveryKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&Zeroizing::new(hex::encode(self.0.to_bytes())))
    }
}

impl<'de> Deserialize<'de> for DeliveryKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The libraries' own errors quote what they were given.
        let text = String::deserialize(deserializer).ok().map(Zeroizing::new);
        let bytes = text.and_then(|text| hex::decode(&*text).ok()).map(Zeroizing::new);
        let key = bytes.and_then(|bytes| Deserializable::from_bytes(&bytes).ok());
        key.map(Self).ok_or_else(|| serde::de::Error::custom("a delivery key must be 64 hex digits"))
    }
}
