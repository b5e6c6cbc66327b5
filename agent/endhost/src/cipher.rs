//! Flyover MACs at the speed of the CPU's AES instructions.
//!
//! The `aes` crate is made for many blocks under one key, and on recent CPUs it prepares its round keys again in every
//! call. A packet needs one block under each of several keys. Bare instructions do that in a fraction of the time,
//! and as the blocks are independent the CPU overlaps them.

use fulmar_wire::{FlyoverCipher, IsdAs, Mac, PacketStamp, ReservationKey};

/// An expanded reservation key, for the fastest AES that this CPU has.
#[derive(Clone, Debug)]
pub(crate) enum Cipher {
    #[cfg(target_arch = "x86_64")]
    AesNi(aes_ni::RoundKeys),
    Portable(Box<FlyoverCipher>),
}

impl Cipher {
    pub fn new(key: &ReservationKey) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(keys) = aes_ni::RoundKeys::new(key.expose()) {
            return Self::AesNi(keys);
        }
        Self::Portable(Box::new(key.cipher()))
    }

    /// The same as [`FlyoverCipher::mac`].
    #[inline]
    pub fn mac(&self, destination: IsdAs, packet_len: u16, start_offset: u16, stamp: PacketStamp) -> Mac {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::AesNi(keys) => {
                let [mac @ .., _, _] = keys.encrypt(FlyoverCipher::input(destination, packet_len, start_offset, stamp));
                Mac(mac)
            }
            Self::Portable(cipher) => cipher.mac(destination, packet_len, start_offset, stamp),
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod aes_ni {
    use std::arch::x86_64::*;
    use std::fmt;

    use zeroize::Zeroizing;

    /// The schedule of an AES-128 key. One exists only on a CPU that has AES-NI.
    #[derive(Clone)]
    pub struct RoundKeys(Zeroizing<[__m128i; 11]>);

    impl RoundKeys {
        pub fn new(key: &[u8; 16]) -> Option<Self> {
            // SAFETY: the CPU has the instructions.
            is_x86_feature_detected!("aes").then(|| Self(unsafe { expand(u128::from_le_bytes(*key)) }))
        }

        /// The first half of the encryption of a big-endian block.
        #[inline]
        pub fn encrypt(&self, block: u128) -> [u8; 8] {
            // SAFETY: `new` found that the CPU has the instructions.
            unsafe { encrypt(&self.0, block.swap_bytes()) }.to_le_bytes()
        }
    }

    impl fmt::Debug for RoundKeys {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.debug_struct("RoundKeys").finish_non_exhaustive()
        }
    }

    #[target_feature(enable = "aes")]
    fn encrypt([first, middle @ .., last]: &[__m128i; 11], block: u128) -> i64 {
        let mut state = _mm_xor_si128(vector(block), *first);
        for &key in middle {
            state = _mm_aesenc_si128(state, key);
        }
        _mm_cvtsi128_si64(_mm_aesenclast_si128(state, *last))
    }

    #[target_feature(enable = "aes")]
    fn expand(key: u128) -> Zeroizing<[__m128i; 11]> {
        const ROUND_CONSTANTS: [i32; 10] = [0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36];
        let mut keys = Zeroizing::new([vector(key); 11]);
        for (round, constant) in ROUND_CONSTANTS.into_iter().enumerate() {
            // Each word is the xor of the last key's words up to it, and of that key's last word, rotated and substituted.
            let last = keys[round];
            let substituted = _mm_shuffle_epi32::<0xff>(_mm_aeskeygenassist_si128::<0>(last));
            let pairs = _mm_xor_si128(last, _mm_slli_si128::<4>(last));
            let prefixes = _mm_xor_si128(pairs, _mm_slli_si128::<8>(pairs));
            keys[round + 1] = _mm_xor_si128(prefixes, _mm_xor_si128(substituted, _mm_set1_epi32(constant)));
        }
        keys
    }

    #[target_feature(enable = "sse2")]
    fn vector(little_endian: u128) -> __m128i {
        _mm_set_epi64x((little_endian >> 64) as i64, little_endian as i64)
    }
}

#[cfg(test)]
mod tests {
    use fulmar_wire::UnixTime;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_the_portable_code(key: [u8; 16], to: u64, len: u16, offset: u16, now: u64, counter: u32) {
            let (key, stamp) = (ReservationKey::from_bytes(key), PacketStamp::new(UnixTime::from_nanos(now), counter));
            let expected = key.cipher().mac(IsdAs(to), len, offset, stamp);
            prop_assert_eq!(Cipher::new(&key).mac(IsdAs(to), len, offset, stamp), expected);
        }
    }
}
