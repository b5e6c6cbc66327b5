//! The checksum of SCION/UDP and SCMP.

use crate::Protocol;

/// An Internet checksum in the making. It is `Copy`, so a sender can keep the part that never changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checksum(u64);

impl Checksum {
    /// Starts from SCION's pseudo-header, but for the length: the address header and the upper layer's protocol.
    pub fn pseudo_header(addresses: &[u8], protocol: Protocol) -> Self {
        Self::default().bytes(addresses).word(protocol.0.into())
    }

    /// Adds a number, such as the upper layer's length.
    #[must_use]
    #[inline]
    pub const fn word(self, word: u32) -> Self {
        Self(self.0 + word as u64)
    }

    /// Adds bytes. Only the last piece may have an odd length.
    #[must_use]
    pub fn bytes(self, bytes: &[u8]) -> Self {
        let (words, tail) = bytes.as_chunks::<4>();
        let mut last = [0; 4];
        last[..tail.len()].copy_from_slice(tail);
        // The sum does not depend on byte order (RFC 1071), and in the machine's own the loop vectorises.
        let sum: u64 = words.iter().map(|&word| u64::from(u32::from_ne_bytes(word))).sum();
        self.word(u16::from_be(fold(sum + u64::from(u32::from_ne_bytes(last)))).into())
    }

    /// The value for the checksum field. Over bytes that include a correct one, it is zero.
    #[inline]
    pub const fn finish(self) -> u16 {
        !fold(self.0)
    }
}

const fn fold(mut sum: u64) -> u16 {
    while sum > 0xffff {
        sum = (sum >> 16) + (sum & 0xffff);
    }
    sum as u16
}
