//! The trailer by which a UDP datagram proves its source to a guard, and a reply its origin to the client.

use std::net::{IpAddr, SocketAddr};

use crate::UnixTime;
use crate::drkey::HostKey;
use crate::keys::cbc_mac;

/// What a trailer says beside its tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trailer {
    /// The number of the client's AS.
    pub client_as: u32,
    /// When it was sent. A sender never repeats one.
    pub time: UnixTime,
    /// Whether it goes from the server to the client.
    pub reply: bool,
    /// Whether the tag covers the payload, and not only its length.
    pub covered: bool,
}

impl Trailer {
    /// Its length in bytes.
    pub const LEN: usize = 32;

    /// The bytes to append to a datagram's `payload`, under the AS-host key of the server's AS and the client.
    pub fn sign(self, key: &HostKey, server: SocketAddr, payload: &[u8]) -> [u8; Self::LEN] {
        let stamp = u64::from(self.reply) << 63 | u64::from(self.covered) << 62 | self.time.as_nanos() & u64::MAX >> 2;
        let stamp = stamp.to_be_bytes();
        let mut input = [&stamp[..], &(payload.len() as u16).to_be_bytes(), &server.port().to_be_bytes()].concat();
        match server.ip().to_canonical() {
            IpAddr::V4(ip) => input.extend(ip.octets()),
            IpAddr::V6(ip) => input.extend([0; 4].into_iter().chain(ip.octets())),
        }
        let mut trailer = [0; Self::LEN];
        trailer[..4].copy_from_slice(b"PSK1");
        trailer[4..8].copy_from_slice(&self.client_as.to_be_bytes());
        trailer[8..16].copy_from_slice(&stamp);
        trailer[16..].copy_from_slice(&cbc_mac(key.expose(), &input));
        if self.covered {
            input.extend(payload);
            trailer[24..].copy_from_slice(&cbc_mac(key.expose(), &input)[..8]);
        }
        trailer
    }
}
