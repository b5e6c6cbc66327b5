//! An AS's keys and the MACs made with them. Each is wiped when dropped, and `Debug` shows only its type.

use std::fmt;

use aes::Aes128Enc;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use cmac::{Cmac, Mac as _};
use zeroize::Zeroizing;

use crate::{HopField, InfoField, IsdAs, Mac, PacketStamp, ReservationTerms};

const PBKDF2_ROUNDS: u32 = 1000;

macro_rules! opaque_debug {
    ($($name:ident),+) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

macro_rules! aes_key {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(Zeroizing<[u8; 16]>);

        impl $name {
            /// The key with these bytes.
            pub fn from_bytes(bytes: [u8; 16]) -> Self {
                Self(Zeroizing::new(bytes))
            }

            /// The raw key. It must not reach any output.
            pub fn expose(&self) -> &[u8; 16] {
                &self.0
            }
        }
    };
}

pub(crate) use {aes_key, opaque_debug};

opaque_debug!(MasterKey, HopKey, SecretRoot, ReservationSecret, ReservationKey, FlyoverCipher);

/// The secret from which all of an AS's keys derive: the decoded content of `master0.key`.
#[derive(Clone)]
pub struct MasterKey(Zeroizing<Vec<u8>>);

impl MasterKey {
    /// The key with these bytes.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Zeroizing::new(bytes.into()))
    }

    /// The raw key. It must not reach any output.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }

    /// The key of this AS's hop fields.
    pub fn hop_key(&self) -> HopKey {
        HopKey(self.derive("Derive OF Key"))
    }

    /// The reservation secret of an AS that does not rotate it, as in Hummingbird's reference implementation.
    pub fn reservation_secret(&self) -> ReservationSecret {
        ReservationSecret(self.derive("Derive hbird sv"))
    }

    /// The root of the reservation secrets of an AS that rotates them.
    pub fn secret_root(&self) -> SecretRoot {
        SecretRoot(Aes128Enc::new((&*self.derive("Derive hbird sv root")).into()))
    }

    fn derive(&self, salt: &str) -> Zeroizing<[u8; 16]> {
        stretch(&self.0, salt)
    }
}

aes_key! {
    /// The key under which an AS authenticates its hop fields.
    HopKey
}

impl HopKey {
    /// The MAC that `hop` must carry when the segment's info field reads `info`.
    pub fn mac(&self, info: &InfoField, hop: &HopField) -> Mac {
        Mac::truncate(self.full_mac(info, hop))
    }

    /// The same MAC before it is cut to six bytes, which EPIC uses as a key.
    pub fn full_mac(&self, info: &InfoField, hop: &HopField) -> [u8; 16] {
        let mut input = [0; 16];
        input[2..4].copy_from_slice(&info.seg_id.to_be_bytes());
        input[4..8].copy_from_slice(&info.timestamp.to_be_bytes());
        input[9] = hop.exp_time;
        input[10..12].copy_from_slice(&hop.cons_ingress.0.to_be_bytes());
        input[12..14].copy_from_slice(&hop.cons_egress.0.to_be_bytes());
        self.full_mac_of(input)
    }

    /// The full MAC of an input block that is already laid out.
    pub fn full_mac_of(&self, input: [u8; 16]) -> [u8; 16] {
        Cmac::<Aes128Enc>::new(self.expose().into()).chain_update(input).finalize().into_bytes().into()
    }
}

/// The key from which each period's [`ReservationSecret`] is one AES block away.
#[derive(Clone)]
pub struct SecretRoot(Aes128Enc);

impl SecretRoot {
    /// The secret of the reservations that start in period `number`, where each period lasts `period_secs`.
    ///
    /// The length is part of the input so that a change of period never brings an old secret back.
    pub fn secret(&self, period_secs: u64, number: u64) -> ReservationSecret {
        let input = u128::from(period_secs) << 64 | u128::from(number);
        ReservationSecret::from_bytes(encrypt(&self.0, input))
    }
}

aes_key! {
    /// The secret value SV, from which an issuer and its routers derive reservation keys.
    ReservationSecret
}

impl ReservationSecret {
    /// The key A_K of the reservation with these terms.
    pub fn reservation_key(&self, terms: &ReservationTerms) -> ReservationKey {
        let input = u128::from(terms.ingress.0) << 112
            | u128::from(terms.egress.0) << 96
            | u128::from(terms.res_id.pack(terms.bandwidth_code)) << 64
            | u128::from(terms.start) << 32
            | u128::from(terms.duration) << 16;
        ReservationKey::from_bytes(encrypt(&Aes128Enc::new(self.expose().into()), input))
    }
}

aes_key! {
    /// The key A_K, whose holder can use one reservation.
    ReservationKey
}

impl ReservationKey {
    /// Expands the key, once, for making flyover MACs.
    pub fn cipher(&self) -> FlyoverCipher {
        FlyoverCipher(Aes128Enc::new(self.expose().into()))
    }
}

/// An expanded [`ReservationKey`].
#[derive(Clone)]
pub struct FlyoverCipher(Aes128Enc);

impl FlyoverCipher {
    /// The flyover MAC of one packet. The hop field carries it xored with the hop MAC.
    #[inline]
    pub fn mac(&self, destination: IsdAs, packet_len: u16, start_offset: u16, stamp: PacketStamp) -> Mac {
        Mac::truncate(encrypt(&self.0, Self::input(destination, packet_len, start_offset, stamp)))
    }

    /// The big-endian block whose encryption begins with that MAC.
    #[inline]
    pub fn input(destination: IsdAs, packet_len: u16, start_offset: u16, stamp: PacketStamp) -> u128 {
        u128::from(destination.0) << 64
            | u128::from(packet_len) << 48
            | u128::from(start_offset) << 32
            | u128::from(stamp.fine_word())
    }
}

#[inline]
pub(crate) fn encrypt(cipher: &Aes128Enc, input: u128) -> [u8; 16] {
    let mut block = input.to_be_bytes().into();
    cipher.encrypt_block(&mut block);
    block.into()
}

pub(crate) fn stretch(secret: &[u8], salt: &str) -> Zeroizing<[u8; 16]> {
    let mut key = Zeroizing::new([0; 16]);
    pbkdf2::pbkdf2_hmac::<sha2::Sha256>(secret, salt.as_bytes(), PBKDF2_ROUNDS, &mut *key);
    key
}

/// AES-CBC-MAC of `input` padded with zeros. It is safe only for inputs whose first block settles their length.
pub(crate) fn cbc_mac(key: &[u8; 16], input: &[u8]) -> [u8; 16] {
    let cipher = Aes128Enc::new(key.into());
    input.chunks(16).fold([0; 16], |mut state, block| {
        state.iter_mut().zip(block).for_each(|(state, byte)| *state ^= byte);
        encrypt(&cipher, u128::from_be_bytes(state))
    })
}
