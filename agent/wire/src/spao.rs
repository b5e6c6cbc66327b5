//! The SCION packet authenticator option (SPAO), with AES-CMAC tags.

use std::time::Duration;

use aes::Aes128Enc;
use aes::cipher::KeyInit;
use cmac::{Cmac, Mac as _};
use subtle::ConstantTimeEq;

use crate::drkey::{self, HostKey};
use crate::header::{FLOW_ID_BITS, FLOW_ID_MASK, LINE};
use crate::reader::Reader;
use crate::{EpicPath, Header, HopField, Mac, Packet, Path, Protocol, WireError};

const PAD1_OPTION: u8 = 0;
const AUTHENTICATOR_OPTION: u8 = 2;
const OPTION_DATA_LEN: u8 = 28;
const AES_CMAC: u8 = 0;
const TIMESTAMP_MASK: u64 = (1 << 48) - 1;
/// Upstream leaves out the two high bits, although its document names the two low ones.
const TRAFFIC_CLASS_MASK: u8 = 0x3f;

/// The security parameter index, which says what key made a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spi(pub u32);

/// Which end of a packet is in the AS whose secret value the key derives from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The source.
    Sender = 0,
    /// The destination.
    Receiver = 1 << 16,
}

impl Spi {
    const HOST_HOST: u32 = 1 << 17;
    const DRKEY_LIMIT: u32 = 1 << 21;

    /// The index of an AS-host DRKey.
    pub const fn as_host(protocol: drkey::Protocol, side: Side) -> Self {
        Self(side as u32 | protocol.0 as u32)
    }

    /// The index of a host-host DRKey.
    pub const fn host_host(protocol: drkey::Protocol, side: Side) -> Self {
        Self(Self::HOST_HOST | Self::as_host(protocol, side).0)
    }

    /// A tag covers the addresses that its key does not already depend on.
    fn write_addresses(self, header: &Header, out: &mut Vec<u8>) {
        if !(1..Self::DRKEY_LIMIT).contains(&self.0) {
            header.write_addresses(out);
        } else if self.0 & Self::HOST_HOST == 0 {
            let end = if self.0 & Side::Receiver as u32 == 0 { header.source } else { header.destination };
            end.host.write(out);
        }
    }
}

/// What it takes to authenticate one packet.
#[derive(Clone, Debug)]
pub struct Signer {
    /// What kind of key this is.
    pub spi: Spi,
    /// The time since the key's epoch began. 48 bits of nanoseconds are sent.
    pub timestamp: Duration,
    /// The key.
    pub key: HostKey,
}

impl Signer {
    /// A packet with an end-to-end extension that holds the option, and then `upper_layer`.
    pub fn build(&self, header: &Header, protocol: Protocol, upper_layer: &[u8]) -> Result<Vec<u8>, WireError> {
        let more_lines = (Spao::EXTENSION_LEN / LINE - 1) as u8;
        let payload = [
            &[protocol.0, more_lines, AUTHENTICATOR_OPTION, OPTION_DATA_LEN][..],
            &self.spi.0.to_be_bytes(),
            &self.algorithm_and_timestamp(),
            &self.tag(header, protocol, upper_layer)?,
            upper_layer,
        ];
        header.build(Protocol::END_TO_END, &payload.concat())
    }

    fn algorithm_and_timestamp(&self) -> [u8; 8] {
        (u64::from(AES_CMAC) << 56 | self.timestamp.as_nanos() as u64 & TIMESTAMP_MASK).to_be_bytes()
    }

    fn tag(&self, header: &Header, protocol: Protocol, upper_layer: &[u8]) -> Result<[u8; 16], WireError> {
        let path = immutable_part(header.path.clone());
        let lines = u8::try_from((header.path_offset() + path.encoded_len()) / LINE);
        let len = u16::try_from(upper_layer.len()).map_err(|_| WireError::TooLong("payload"))?;
        let first_word =
            u32::from(header.traffic_class & TRAFFIC_CLASS_MASK) << FLOW_ID_BITS | header.flow_id & FLOW_ID_MASK;

        let mut input = vec![lines.map_err(|_| WireError::TooLong("header"))?, protocol.0];
        input.extend(len.to_be_bytes());
        input.extend(self.algorithm_and_timestamp());
        input.extend(first_word.to_be_bytes());
        input.extend([path.path_type() as u8, header.address_types(), 0, 0]);
        self.spi.write_addresses(header, &mut input);
        path.encode(&mut input)?;
        let cmac = Cmac::<Aes128Enc>::new(self.key.expose().into());
        Ok(cmac.chain_update(input).chain_update(upper_layer).finalize().into_bytes().into())
    }
}

/// A path without what routers change on the way.
fn immutable_part(mut path: Path) -> Path {
    let without_alerts = |hop: HopField| HopField { ingress_alert: false, egress_alert: false, ..hop };
    match &mut path {
        Path::Empty => {}
        Path::OneHop(path) => {
            (path.info.seg_id, path.first, path.second) = (0, without_alerts(path.first), HopField::default());
        }
        Path::Forwarding(path) | Path::Epic(EpicPath { path, .. }) => {
            path.current_hop = 0;
            path.segments.iter_mut().for_each(|segment| segment.info.seg_id = 0);
            path.hops_mut().for_each(|hop| *hop = without_alerts(*hop));
            // Routers take flyover MACs out of hop MACs, and move flyovers from one hop field to the next.
            if path.hops().any(|(_, hop)| hop.flyover.is_some()) {
                path.hops_mut().for_each(|hop| (hop.flyover, hop.mac) = (None, Mac::default()));
            }
        }
    }
    path
}

/// The option as received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spao {
    /// What kind of key made the tag.
    pub spi: Spi,
    /// The time since that key's epoch began.
    pub timestamp: Duration,
    /// The tag.
    pub tag: [u8; 16],
}

impl Spao {
    /// The size of an extension header that holds this option alone.
    pub const EXTENSION_LEN: usize = 32;

    /// The packet's first authenticator option, if it has one and that is of AES-CMAC.
    pub fn find(packet: &Packet<'_>) -> Option<Self> {
        let mut reader = Reader::new(packet.extensions, "extension header");
        if packet.header.next_header == Protocol::HOP_BY_HOP {
            let [_, more_lines] = reader.array().ok()?;
            reader.take(usize::from(more_lines) * LINE + 2).ok()?;
        }
        reader.take(2).ok()?;
        loop {
            let [kind] = reader.array().ok()?;
            if kind != PAD1_OPTION {
                let [len] = reader.array().ok()?;
                let data = reader.take(len.into()).ok()?;
                if kind == AUTHENTICATOR_OPTION {
                    return Self::read(data);
                }
            }
        }
    }

    fn read(data: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(data, "authenticator option");
        let (spi, word) = (Spi(reader.u32().ok()?), reader.u64().ok()?);
        let (timestamp, tag) = (Duration::from_nanos(word & TIMESTAMP_MASK), reader.rest().try_into().ok()?);
        (word >> 56 == AES_CMAC.into()).then_some(Self { spi, timestamp, tag })
    }

    /// Whether `key` made this tag for `packet`. Judging the timestamp is up to the caller.
    pub fn verifies(&self, packet: &Packet<'_>, key: &HostKey) -> bool {
        let signer = Signer { spi: self.spi, timestamp: self.timestamp, key: key.clone() };
        let tag = packet.header.decode().and_then(|header| signer.tag(&header, packet.protocol, packet.upper_layer));
        tag.is_ok_and(|tag| tag.ct_eq(&self.tag).into())
    }
}
