//! Parsing SCION packets without copying them.

use crate::header::{FLOW_ID_BITS, FLOW_ID_MASK, LINE};
use crate::reader::Reader;
use crate::{COMMON_HEADER_LEN, Checksum, Header, HostAddr, IsdAs, Path, PathType, Protocol, ScionAddr, WireError};

/// The SCION header of a received packet. Its path is decoded only on request.
#[derive(Clone, Copy, Debug)]
pub struct HeaderView<'a> {
    /// The traffic class.
    pub traffic_class: u8,
    /// The flow ID.
    pub flow_id: u32,
    /// What follows the header.
    pub next_header: Protocol,
    /// How many bytes the header says follow it.
    pub payload_len: u16,
    /// Where the packet comes from.
    pub source: ScionAddr,
    /// Where it goes.
    pub destination: ScionAddr,
    /// The type of its path.
    pub path_type: PathType,
    /// The encoded path, and any slack after it.
    pub path_bytes: &'a [u8],
    addresses: &'a [u8],
}

impl<'a> HeaderView<'a> {
    /// Parses the header and returns it with whatever follows, which may be cut short, as in an SCMP quote.
    pub fn parse(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), WireError> {
        let mut packet = Reader::new(bytes, "SCION header");
        let first_word = packet.u32()?;
        let [next_header, lines] = packet.array()?;
        let payload_len = packet.u16()?;
        let [path_type, address_types, _, _] = packet.array()?;

        let rest_of_header = packet.take((usize::from(lines) * LINE).saturating_sub(COMMON_HEADER_LEN))?;
        let mut header = Reader::new(rest_of_header, "address header");
        let (destination_as, source_as) = (IsdAs(header.u64()?), IsdAs(header.u64()?));
        let destination = ScionAddr::new(destination_as, HostAddr::read(address_types >> 4, &mut header)?);
        let source = ScionAddr::new(source_as, HostAddr::read(address_types & 0xf, &mut header)?);
        let (addresses, path_bytes) = rest_of_header.split_at(rest_of_header.len() - header.rest().len());

        let view = Self {
            traffic_class: (first_word >> FLOW_ID_BITS) as u8,
            flow_id: first_word & FLOW_ID_MASK,
            next_header: Protocol(next_header),
            payload_len,
            source,
            destination,
            path_type: path_type.try_into()?,
            path_bytes,
            addresses,
        };
        Ok((view, packet.rest()))
    }

    /// Where the path starts in the packet.
    pub const fn path_offset(&self) -> usize {
        COMMON_HEADER_LEN + self.addresses.len()
    }

    /// Decodes the path.
    pub fn path(&self) -> Result<Path, WireError> {
        Path::decode(self.path_type, self.path_bytes)
    }

    /// Decodes the whole header, to change it or to answer with [`Header::reversed`].
    pub fn decode(&self) -> Result<Header, WireError> {
        let path = self.path()?;
        let slack_lines = (self.path_bytes.len().saturating_sub(path.encoded_len()) / LINE) as u8;
        let Self { traffic_class, flow_id, source, destination, .. } = *self;
        Ok(Header { traffic_class, flow_id, source, destination, path, slack_lines })
    }
}

/// A whole SCION packet.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// The SCION header.
    pub header: HeaderView<'a>,
    /// The extension headers, unparsed.
    pub extensions: &'a [u8],
    /// The protocol of the upper layer.
    pub protocol: Protocol,
    /// The upper layer, with its own header.
    pub upper_layer: &'a [u8],
}

/// A SCION/UDP datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Datagram<'a> {
    /// The sender's port.
    pub source_port: u16,
    /// The receiver's port.
    pub destination_port: u16,
    /// The application's bytes.
    pub payload: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Parses the payload of an underlay UDP datagram.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, WireError> {
        let (header, payload) = HeaderView::parse(bytes)?;
        if payload.len() != usize::from(header.payload_len) {
            return Err(WireError::Length("payload length"));
        }
        Self::split(header, payload)
    }

    /// Parses a packet whose upper layer may be shorter or longer than its header says, as in an SCMP quote.
    pub fn parse_partial(bytes: &'a [u8]) -> Result<Self, WireError> {
        HeaderView::parse(bytes).and_then(|(header, payload)| Self::split(header, payload))
    }

    fn split(header: HeaderView<'a>, payload: &'a [u8]) -> Result<Self, WireError> {
        let mut reader = Reader::new(payload, "extension header");
        let mut protocol = header.next_header;
        // Each may appear once, in this order.
        for extension in [Protocol::HOP_BY_HOP, Protocol::END_TO_END] {
            if protocol == extension {
                let [next_header, more_lines] = reader.array()?;
                reader.take(usize::from(more_lines) * LINE + 2)?;
                protocol = Protocol(next_header);
            }
        }
        let (extensions, upper_layer) = payload.split_at(payload.len() - reader.rest().len());
        Ok(Self { header, extensions, protocol, upper_layer })
    }

    /// Whether the checksum of a UDP or SCMP upper layer is right.
    pub fn checksum_is_valid(&self) -> bool {
        let pseudo_header = Checksum::pseudo_header(self.header.addresses, self.protocol);
        pseudo_header.word(self.upper_layer.len() as u32).bytes(self.upper_layer).finish() == 0
    }

    /// The upper layer as a UDP datagram, with its length and checksum verified.
    pub fn udp(&self) -> Result<Datagram<'a>, WireError> {
        if self.protocol != Protocol::UDP {
            return Err(WireError::NotUdp(self.protocol.0));
        }
        let mut reader = Reader::new(self.upper_layer, "UDP header");
        let (source_port, destination_port) = (reader.u16()?, reader.u16()?);
        let (len, _checksum) = (reader.u16()?, reader.u16()?);
        if usize::from(len) != self.upper_layer.len() {
            return Err(WireError::Length("UDP length"));
        }
        if !self.checksum_is_valid() {
            return Err(WireError::Checksum);
        }
        Ok(Datagram { source_port, destination_port, payload: reader.rest() })
    }
}
