//! Building SCION packets.

use crate::{Checksum, Path, ScionAddr, WireError};

/// The size of the common header.
pub const COMMON_HEADER_LEN: usize = 12;
/// The most bytes that HdrLen can state.
pub const MAX_HEADER_LEN: usize = 255 * LINE;
/// The size of the SCION/UDP header.
pub const UDP_HEADER_LEN: usize = 8;

/// The unit of header lengths.
pub(crate) const LINE: usize = 4;
pub(crate) const FLOW_ID_BITS: u32 = 20;
pub(crate) const FLOW_ID_MASK: u32 = (1 << FLOW_ID_BITS) - 1;

/// A NextHdr value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Protocol(pub u8);

impl Protocol {
    /// TCP.
    pub const TCP: Self = Self(6);
    /// UDP.
    pub const UDP: Self = Self(17);
    /// The hop-by-hop extension header.
    pub const HOP_BY_HOP: Self = Self(200);
    /// The end-to-end extension header.
    pub const END_TO_END: Self = Self(201);
    /// SCMP.
    pub const SCMP: Self = Self(202);
    /// BFD.
    pub const BFD: Self = Self(203);
}

/// A SCION header, from which packets are built.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// The traffic class.
    pub traffic_class: u8,
    /// The flow ID. Twenty bits are sent.
    pub flow_id: u32,
    /// Where the packet comes from.
    pub source: ScionAddr,
    /// Where it goes.
    pub destination: ScionAddr,
    /// How it gets there.
    pub path: Path,
    /// Lines of four zero bytes after the path, for testing routers. They cost a packet its priority.
    pub slack_lines: u8,
}

impl Header {
    /// Where PayloadLen lies in a packet.
    pub const PAYLOAD_LEN_OFFSET: usize = 6;

    /// A header with traffic class 0 and flow ID 1.
    pub fn new(source: ScionAddr, destination: ScionAddr, path: impl Into<Path>) -> Self {
        Self { traffic_class: 0, flow_id: 1, source, destination, path: path.into(), slack_lines: 0 }
    }

    /// Where the path starts in a packet.
    pub const fn path_offset(&self) -> usize {
        COMMON_HEADER_LEN + 2 * size_of::<u64>() + self.destination.host.encoded_len() + self.source.host.encoded_len()
    }

    /// The size of the header in bytes.
    pub fn encoded_len(&self) -> usize {
        self.path_offset() + self.path.encoded_len() + usize::from(self.slack_lines) * LINE
    }

    /// A packet that carries `payload` as it is. Extension headers are part of the payload.
    pub fn build(&self, next_header: Protocol, payload: &[u8]) -> Result<Vec<u8>, WireError> {
        let header_len = self.encoded_len();
        let lines = u8::try_from(header_len / LINE).map_err(|_| WireError::TooLong("header"))?;
        let payload_len = u16::try_from(payload.len()).map_err(|_| WireError::TooLong("payload"))?;

        let mut packet = Vec::with_capacity(header_len + payload.len());
        packet.extend((u32::from(self.traffic_class) << FLOW_ID_BITS | self.flow_id & FLOW_ID_MASK).to_be_bytes());
        packet.extend([next_header.0, lines]);
        packet.extend(payload_len.to_be_bytes());
        packet.extend([self.path.path_type() as u8, self.address_types(), 0, 0]);
        self.write_addresses(&mut packet);
        self.path.encode(&mut packet)?;
        packet.resize(header_len, 0);
        packet.extend(payload);
        Ok(packet)
    }

    /// A SCION/UDP packet with a correct checksum.
    pub fn build_udp(&self, source_port: u16, destination_port: u16, payload: &[u8]) -> Result<Vec<u8>, WireError> {
        self.build(Protocol::UDP, &self.datagram(source_port, destination_port, payload)?)
    }

    /// The upper layer of such a packet, to put behind extension headers.
    pub fn datagram(&self, source_port: u16, destination_port: u16, payload: &[u8]) -> Result<Vec<u8>, WireError> {
        let len = u16::try_from(UDP_HEADER_LEN + payload.len()).map_err(|_| WireError::TooLong("payload"))?;
        let fields = [source_port, destination_port, len, 0].map(u16::to_be_bytes);
        let mut datagram = [fields.as_flattened(), payload].concat();
        let checksum = self.checksum(Protocol::UDP, &datagram);
        datagram[UDP_HEADER_LEN - 2..UDP_HEADER_LEN].copy_from_slice(&checksum.to_be_bytes());
        Ok(datagram)
    }

    /// The checksum of an upper layer whose own checksum field is zero.
    pub fn checksum(&self, protocol: Protocol, upper_layer: &[u8]) -> u16 {
        self.pseudo_header(protocol).word(upper_layer.len() as u32).bytes(upper_layer).finish()
    }

    /// The part of an upper layer's checksum that is the same for all packets with this header.
    pub fn pseudo_header(&self, protocol: Protocol) -> Checksum {
        let mut addresses = Vec::new();
        self.write_addresses(&mut addresses);
        Checksum::pseudo_header(&addresses, protocol)
    }

    /// The header of a reply: the addresses swapped and the path reversed.
    pub fn reversed(self) -> Result<Self, WireError> {
        Ok(Self {
            source: self.destination,
            destination: self.source,
            path: self.path.reversed()?,
            slack_lines: 0,
            ..self
        })
    }

    pub(crate) const fn address_types(&self) -> u8 {
        self.destination.host.type_bits() << 4 | self.source.host.type_bits()
    }

    pub(crate) fn write_addresses(&self, out: &mut Vec<u8>) {
        out.extend(self.destination.isd_as.0.to_be_bytes());
        out.extend(self.source.isd_as.0.to_be_bytes());
        self.destination.host.write(out);
        self.source.host.write(out);
    }
}
