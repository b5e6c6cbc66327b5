//! A witness's answer to a notifier.

use super::Tag;
use crate::drkey::{self, Epoch, HostKey};
use crate::reader::Reader;
use crate::spao::{Side, Signer, Spao, Spi};
use crate::{Header, Packet, Protocol, UnixTime, WireError};

/// The stamp that a request earned.
///
/// It comes in UDP from the witness's router, with the notification's ports swapped. Its authenticator option is
/// under the AS-host DRKey from the witness's AS to the notifier's host, of the epoch in which it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Receipt {
    /// The tag of the request.
    pub request: Tag,
    /// When the stamp was made.
    pub ts: u64,
    /// The stamp's tag.
    pub tag: Tag,
}

impl Receipt {
    /// The size of the UDP payload.
    pub const LEN: usize = 40;
    /// The index of the key that authenticates it.
    pub const SPI: Spi = Spi::as_host(drkey::Protocol::SIGNET, Side::Sender);

    /// The UDP payload.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..16].copy_from_slice(&self.request);
        bytes[16..24].copy_from_slice(&self.ts.to_be_bytes());
        bytes[24..].copy_from_slice(&self.tag);
        bytes
    }

    /// Reads a UDP payload, which proves nothing until [`is_authentic`](Self::is_authentic) says so.
    pub fn parse(payload: &[u8]) -> Result<Self, WireError> {
        if payload.len() != Self::LEN {
            return Err(WireError::Length("receipt's length"));
        }
        let mut reader = Reader::new(payload, "receipt");
        Ok(Self { request: reader.array()?, ts: reader.u64()?, tag: reader.array()? })
    }

    /// The packet under `header`, between the ports `(source, destination)`. `key` is of the epoch that holds `now`.
    pub fn build(&self, header: &Header, ports: (u16, u16), key: HostKey, now: UnixTime) -> Result<Vec<u8>, WireError> {
        let signer = Signer { spi: Self::SPI, timestamp: now.since(Epoch::at(now).start()), key };
        signer.build(header, Protocol::UDP, &header.datagram(ports.0, ports.1, &self.to_bytes())?)
    }

    /// Whether `key` authenticates `packet` as a receipt. [`Spao::epoch`] tells which epoch's key to try.
    pub fn is_authentic(packet: &Packet<'_>, key: &HostKey) -> bool {
        Spao::find(packet).is_some_and(|spao| spao.spi == Self::SPI && spao.verifies(packet, key))
    }
}
