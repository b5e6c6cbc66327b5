//! What two gateways say to each other, inside SCION/UDP.
//!
//! A frame is a version, a kind, a 16-bit number and a body.

use std::time::Duration;

use crate::{Bandwidth, UDP_HEADER_LEN, UNDERLAY_OVERHEAD, WireError, drkey};

const VERSION: u8 = 1;
/// Bytes before a frame's body.
pub const HEADER_LEN: usize = 4;
/// How often a gateway probes each path.
pub const PROBE_INTERVAL: Duration = Duration::from_millis(250);
/// What gateways' keys are for. It has no secret value of its own, so upstream's control service issues them too.
pub const DRKEY_PROTOCOL: drkey::Protocol = drkey::Protocol(0xf100);
const TOKEN_LEN: usize = 8;

/// One frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// An IP packet.
    Packet(&'a [u8]),
    /// The first half of an IP packet that the path has no room for.
    Head(u16, &'a [u8]),
    /// The second half, under the same number.
    Tail(u16, &'a [u8]),
    /// Asks for an [`Frame::Answer`] with the same token. The flag asks for a copy over the peer's reservation.
    Probe(u64, bool),
    /// Says that a probe arrived.
    Answer(u64),
}

impl<'a> Frame<'a> {
    /// Reads a frame.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, WireError> {
        let (&[version, kind, high, low], body) =
            bytes.split_first_chunk().ok_or(WireError::Truncated("gateway frame"))?;
        let number = u16::from_be_bytes([high, low]);
        let token = || body.try_into().map(u64::from_be_bytes).map_err(|_| WireError::Length("gateway probe"));
        match (version, kind) {
            (VERSION, 0) => Ok(Self::Packet(body)),
            (VERSION, 1) => Ok(Self::Head(number, body)),
            (VERSION, 2) => Ok(Self::Tail(number, body)),
            (VERSION, 3) => Ok(Self::Probe(token()?, number & 1 != 0)),
            (VERSION, 4) => Ok(Self::Answer(token()?)),
            _ => Err(WireError::Length("gateway frame of an unknown version or kind")),
        }
    }

    /// Writes the frame over `out`.
    pub fn write(self, out: &mut Vec<u8>) {
        let (kind, number, body): (u8, u16, &[u8]) = match self {
            Self::Packet(packet) => (0, 0, packet),
            Self::Head(number, half) => (1, number, half),
            Self::Tail(number, half) => (2, number, half),
            Self::Probe(token, reserved) => (3, reserved.into(), &token.to_be_bytes()),
            Self::Answer(token) => (4, 0, &token.to_be_bytes()),
        };
        out.clear();
        out.extend([VERSION, kind].into_iter().chain(number.to_be_bytes()));
        out.extend_from_slice(body);
    }
}

/// What a router's policer charges for a frame beyond its body.
const fn overhead(scion_header_len: usize) -> usize {
    UNDERLAY_OVERHEAD + scion_header_len + UDP_HEADER_LEN + HEADER_LEN
}

/// The part of a reservation that a gateway's probes, and its answers to its peer's, take.
pub fn probe_rate(scion_header_len: usize) -> Bandwidth {
    Bandwidth::of(2 * (overhead(scion_header_len) + TOKEN_LEN) as u64, PROBE_INTERVAL)
}

/// The reservation that carries `ip_rate` in IP packets of `ip_packet_len` bytes, with every header and the probes.
pub fn reserved_rate(ip_rate: Bandwidth, ip_packet_len: usize, scion_header_len: usize) -> Bandwidth {
    let len = ip_packet_len.max(1);
    let charged = (u128::from(ip_rate.bps()) * (len + overhead(scion_header_len)) as u128).div_ceil(len as u128);
    Bandwidth::from_bps(u64::try_from(charged).unwrap_or(u64::MAX).saturating_add(probe_rate(scion_header_len).bps()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_have_these_bytes_and_nothing_shorter_parses() {
        for (frame, bytes) in [
            (Frame::Packet(&[]), &[1, 0, 0, 0][..]),
            (Frame::Head(0x102, &[]), &[1, 1, 1, 2]),
            (Frame::Tail(0x102, &[]), &[1, 2, 1, 2]),
            (Frame::Probe(7, true), &[1, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 7]),
            (Frame::Answer(7), &[1, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7]),
        ] {
            let mut written = vec![9];
            frame.write(&mut written);
            assert_eq!((&written[..], Frame::parse(bytes)), (bytes, Ok(frame)));
            assert!((0..bytes.len()).all(|len| Frame::parse(&bytes[..len]).is_err()));
        }
        assert!(Frame::parse(&[2, 0, 0, 0]).is_err() && Frame::parse(&[1, 5, 0, 0]).is_err());
    }

    #[test]
    fn a_voice_call_needs_over_twice_its_rate() {
        // 50 packets a second of 200 B, each charged 90 + 100 + 8 + 4 more, and 8 probes and answers of 210 B.
        assert_eq!(reserved_rate(Bandwidth::from_kbps(80), 200, 100).bps(), 8 * (50 * 402 + 8 * 210));
    }
}
