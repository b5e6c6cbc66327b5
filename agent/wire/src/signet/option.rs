//! The hop-by-hop option, and packets that carry it.

use super::{MAX_NOTIFICATION_LEN, MAX_PACKET_LEN, MAX_SLOTS, Message, Tag, time_bytes};
use crate::header::LINE;
use crate::reader::Reader;
use crate::{Header, IsdAs, Packet, Protocol, WireError};

const OPTION_TYPE: u8 = 253;
const MAGIC: [u8; 4] = *b"SGN1";

/// Who wrote a slot last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// The notifier.
    Request = 0,
    /// The witness.
    Stamp = 1,
}

/// One witness's place in the option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The AS that is to stamp.
    pub witness: IsdAs,
    /// Whether it has.
    pub state: State,
    /// When the request was sent, or the stamp made. 48 bits are sent.
    pub ts: u64,
    /// The request's or the stamp's tag.
    pub tag: Tag,
}

impl Slot {
    /// The size of a slot.
    pub const LEN: usize = 32;
    /// Where the first slot lies in the extension header.
    pub const OFFSET: usize = 8;

    /// The slot as it is sent.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..8].copy_from_slice(&self.witness.0.to_be_bytes());
        bytes[8] = self.state as u8;
        bytes[10..16].copy_from_slice(&time_bytes(self.ts));
        bytes[16..].copy_from_slice(&self.tag);
        bytes
    }

    /// Reads a slot.
    pub fn from_bytes(bytes: &[u8; Self::LEN]) -> Result<Self, WireError> {
        let mut reader = Reader::new(bytes, "slot");
        let (witness, word, tag) = (IsdAs(reader.u64()?), reader.u64()?, reader.array()?);
        let state = match word >> 48 {
            0x0000 => State::Request,
            0x0100 => State::Stamp,
            _ => return Err(WireError::Signet("a slot's state is unknown")),
        };
        Ok(Self { witness, state, ts: word & (u64::MAX >> 16), tag })
    }
}

/// A packet that witnesses stamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notification<'a> {
    /// One to [`MAX_SLOTS`] requests and stamps.
    pub slots: Vec<Slot>,
    /// What their tags cover.
    pub message: Message<'a>,
}

impl<'a> Notification<'a> {
    /// The hop-by-hop header that holds `slots` and goes before UDP.
    pub fn extension(slots: &[Slot]) -> Result<Vec<u8>, WireError> {
        let mut extension = Self::preamble(slots.len())?.to_vec();
        extension.extend(slots.iter().flat_map(Slot::to_bytes));
        Ok(extension)
    }

    fn preamble(slots: usize) -> Result<[u8; Slot::OFFSET], WireError> {
        if !(1..=MAX_SLOTS).contains(&slots) {
            return Err(WireError::Signet("it must have one to four slots"));
        }
        let data_len = MAGIC.len() + slots * Slot::LEN;
        let [a, b, c, d] = MAGIC;
        Ok([Protocol::UDP.0, (data_len / LINE) as u8, OPTION_TYPE, data_len as u8, a, b, c, d])
    }

    /// The packet under `header`, which must have the message's addresses.
    pub fn build(&self, header: &Header) -> Result<Vec<u8>, WireError> {
        let Message { source, source_port, destination, destination_port, notification } = self.message;
        if (header.source, header.destination) != (source, destination) {
            return Err(WireError::Signet("its tags cover other addresses than the header's"));
        }
        let datagram = header.datagram(source_port, destination_port, notification)?;
        let packet = header.build(Protocol::HOP_BY_HOP, &[Self::extension(&self.slots)?, datagram].concat())?;
        if notification.len() > MAX_NOTIFICATION_LEN || packet.len() > MAX_PACKET_LEN {
            return Err(WireError::Signet("a witness stamps at most 512 bytes, in a packet of at most 1232"));
        }
        Ok(packet)
    }

    /// Reads a packet with exactly Signet's layout and a right UDP length and checksum.
    pub fn parse(packet: &Packet<'a>) -> Result<Self, WireError> {
        let layout = WireError::Signet("it is not the only option of a hop-by-hop header before UDP");
        let (preamble, slots) = packet.extensions.split_first_chunk().ok_or(layout)?;
        let (slots, rest) = slots.as_chunks();
        let is_hop_by_hop = packet.header.next_header == Protocol::HOP_BY_HOP;
        if !is_hop_by_hop || !rest.is_empty() || *preamble != Self::preamble(slots.len())? {
            return Err(layout);
        }
        let slots = slots.iter().map(Slot::from_bytes).collect::<Result<_, _>>()?;
        Ok(Self { slots, message: Self::message(packet)? })
    }

    /// What tags cover of a UDP packet, whatever its slots hold.
    pub fn message(packet: &Packet<'a>) -> Result<Message<'a>, WireError> {
        let datagram = packet.udp()?;
        Ok(Message {
            source: packet.header.source,
            source_port: datagram.source_port,
            destination: packet.header.destination,
            destination_port: datagram.destination_port,
            notification: datagram.payload,
        })
    }
}
