//! The SCION packet authenticator option (SPAO), with AES-CMAC tags.

use std::fmt;
use std::time::Duration;

use aes::Aes128Enc;
use aes::cipher::KeyInit;
use cmac::{Cmac, Mac as _};
use subtle::ConstantTimeEq;

use crate::drkey::{self, Epoch, HostKey};
use crate::header::{FLOW_ID_BITS, FLOW_ID_MASK, LINE};
use crate::keys::opaque_debug;
use crate::reader::Reader;
use crate::{EpicPath, Header, HopField, Mac, Packet, PacketStamp, Path, Protocol, UnixTime, WireError};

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
        let covered = Covered::new(header.clone(), self.spi)?;
        let extension = covered.extension(&TagKey::new(&self.key), self.timestamp, protocol, upper_layer)?;
        header.build(Protocol::END_TO_END, &[&extension, upper_layer].concat())
    }
}

/// A key that has been expanded, to tag many packets.
#[derive(Clone)]
pub struct TagKey(Cmac<Aes128Enc>);

opaque_debug!(TagKey);

impl TagKey {
    /// Expands `key`.
    pub fn new(key: &HostKey) -> Self {
        Self(Cmac::new(key.expose().into()))
    }
}

/// What a tag covers of a SCION header. A sender prepares it once for all the packets of a flow.
#[derive(Clone, Debug)]
pub struct Covered {
    spi: Spi,
    /// The start of the MAC's input. The fields that differ between packets are left zero.
    input: Vec<u8>,
    path_offset: usize,
}

impl Covered {
    /// The lengths, the upper layer's type, the algorithm and the timestamp.
    const METADATA_LEN: usize = 12;

    /// The part of `header` that a key of this kind covers.
    pub fn new(mut header: Header, spi: Spi) -> Result<Self, WireError> {
        let path = immutable_part(std::mem::replace(&mut header.path, Path::Empty));
        let header_len = header.path_offset() + path.encoded_len();
        let first_word =
            u32::from(header.traffic_class & TRAFFIC_CLASS_MASK) << FLOW_ID_BITS | header.flow_id & FLOW_ID_MASK;

        let mut input = Vec::with_capacity(Self::METADATA_LEN + header_len);
        input.push(u8::try_from(header_len / LINE).map_err(|_| WireError::TooLong("header"))?);
        input.resize(Self::METADATA_LEN, 0);
        input.extend(first_word.to_be_bytes());
        input.extend([path.path_type() as u8, header.address_types(), 0, 0]);
        spi.write_addresses(&header, &mut input);
        let path_offset = input.len();
        path.encode(&mut input)?;
        Ok(Self { spi, input, path_offset })
    }

    /// Follows a change of the stamp of a Hummingbird path.
    ///
    /// # Panics
    ///
    /// If the path is too short to have one.
    pub fn restamp(&mut self, stamp: PacketStamp) {
        self.input[self.path_offset + PacketStamp::OFFSET..][..PacketStamp::LEN].copy_from_slice(&stamp.to_bytes());
    }

    /// The end-to-end extension that goes before `upper_layer`. `timestamp` counts from the start of the key's epoch.
    pub fn extension(
        &self,
        key: &TagKey,
        timestamp: Duration,
        protocol: Protocol,
        upper_layer: &[u8],
    ) -> Result<[u8; Spao::EXTENSION_LEN], WireError> {
        let more_lines = (Spao::EXTENSION_LEN / LINE - 1) as u8;
        let mut extension = [0; Spao::EXTENSION_LEN];
        extension[..4].copy_from_slice(&[protocol.0, more_lines, AUTHENTICATOR_OPTION, OPTION_DATA_LEN]);
        extension[4..8].copy_from_slice(&self.spi.0.to_be_bytes());
        extension[8..16].copy_from_slice(&algorithm_and_timestamp(timestamp));
        extension[16..].copy_from_slice(&self.tag(key, timestamp, protocol, upper_layer)?);
        Ok(extension)
    }

    fn tag(
        &self,
        key: &TagKey,
        timestamp: Duration,
        protocol: Protocol,
        upper_layer: &[u8],
    ) -> Result<[u8; 16], WireError> {
        let [high, low] = u16::try_from(upper_layer.len()).map_err(|_| WireError::TooLong("payload"))?.to_be_bytes();
        let mut cmac = key.0.clone();
        cmac.update(&[self.input[0], protocol.0, high, low]);
        cmac.update(&algorithm_and_timestamp(timestamp));
        cmac.update(&self.input[Self::METADATA_LEN..]);
        cmac.update(upper_layer);
        Ok(cmac.finalize().into_bytes().into())
    }
}

fn algorithm_and_timestamp(timestamp: Duration) -> [u8; 8] {
    (u64::from(AES_CMAC) << 56 | timestamp.as_nanos() as u64 & TIMESTAMP_MASK).to_be_bytes()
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

    /// How far from the receiver's time a timestamp may be.
    pub const WINDOW: Duration = Duration::from_secs(150);
    /// How long after its epoch a key may still sign.
    const GRACE: Duration = Duration::from_secs(5);

    /// The epoch from whose start the timestamp counts, which a packet does not name. There is none unless that puts
    /// it within the [window](Self::WINDOW) around `now`.
    pub fn epoch(&self, now: UnixTime) -> Option<Epoch> {
        let window = now - Self::WINDOW..=now + Self::WINDOW;
        let candidates = [*window.start() - Self::GRACE, *window.end()].map(Epoch::at);
        let epoch = candidates.into_iter().find(|epoch| window.contains(&(epoch.start() + self.timestamp)));
        epoch.filter(|_| self.timestamp <= Epoch::LEN + Self::GRACE)
    }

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
        self.is_tag_of(packet, &TagKey::new(key))
    }

    /// Like [`verifies`](Self::verifies), with a key that is expanded already.
    pub fn is_tag_of(&self, packet: &Packet<'_>, key: &TagKey) -> bool {
        let covered = packet.header.decode().and_then(|header| Covered::new(header, self.spi));
        let tag = covered.and_then(|covered| covered.tag(key, self.timestamp, packet.protocol, packet.upper_layer));
        tag.is_ok_and(|tag| tag.ct_eq(&self.tag).into())
    }
}
