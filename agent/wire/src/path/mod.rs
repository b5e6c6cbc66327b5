//! Paths of every type, decoded.

mod codec;
mod epic;
mod fields;
mod forwarding;

pub use fields::{Flyover, HopField, InfoField, Mac, PacketStamp};
pub use forwarding::{Crossing, ForwardingPath, PathSegment};

use crate::WireError;
use crate::reader::Reader;

/// The PathType field of the common header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum PathType {
    /// No path: the packet stays in its AS.
    Empty = 0,
    /// A standard SCION path.
    Standard = 1,
    /// A path to a neighbour, who fills in the second hop.
    OneHop = 2,
    /// A standard path with EPIC-HP's validation fields.
    Epic = 3,
    /// A path that can claim reservations.
    Hummingbird = 5,
}

impl TryFrom<u8> for PathType {
    type Error = WireError;

    fn try_from(number: u8) -> Result<Self, WireError> {
        [Self::Empty, Self::Standard, Self::OneHop, Self::Epic, Self::Hummingbird]
            .into_iter()
            .find(|&known| known as u8 == number)
            .ok_or(WireError::PathType(number))
    }
}

/// A path across one link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct OneHopPath {
    /// The info field.
    pub info: InfoField,
    /// The sending AS's hop field.
    pub first: HopField,
    /// The receiving AS's hop field: all zero until its router fills it in.
    pub second: HopField,
}

impl OneHopPath {
    const LEN: usize = InfoField::LEN + 2 * HopField::LEN;

    /// The standard path that it amounts to at the receiver.
    pub fn completed(self) -> Result<ForwardingPath, WireError> {
        if self.second.cons_ingress.is_internal() {
            return Err(WireError::Path("the second hop of a one-hop path is not filled in"));
        }
        let segment = PathSegment { info: self.info, hops: vec![self.first, self.second] };
        Ok(ForwardingPath { segments: vec![segment], current_hop: 1, stamp: None })
    }
}

/// An EPIC-HP path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EpicPath {
    /// The sending time, relative to the first info field, in units of 21 µs.
    pub timestamp: u32,
    /// The sender's packet counter.
    pub counter: u32,
    /// The validation field of the last hop but one.
    pub penultimate_hvf: [u8; 4],
    /// The validation field of the last hop.
    pub last_hvf: [u8; 4],
    /// The standard path inside.
    pub path: ForwardingPath,
}

impl EpicPath {
    /// The bytes in front of the standard path.
    pub const PREFIX_LEN: usize = 16;
}

/// The path of a packet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Path {
    /// The empty path.
    Empty,
    /// A standard or Hummingbird path.
    Forwarding(ForwardingPath),
    /// A one-hop path.
    OneHop(OneHopPath),
    /// An EPIC-HP path.
    Epic(EpicPath),
}

impl Path {
    /// Decodes a path of the given type. Bytes after its end are ignored.
    pub fn decode(path_type: PathType, bytes: &[u8]) -> Result<Self, WireError> {
        let mut reader = Reader::new(bytes, "path");
        Ok(match path_type {
            PathType::Empty => Self::Empty,
            PathType::Standard => Self::Forwarding(ForwardingPath::decode_standard(bytes)?),
            PathType::Hummingbird => Self::Forwarding(ForwardingPath::decode_hummingbird(bytes)?),
            PathType::OneHop => Self::OneHop(OneHopPath {
                info: InfoField::read(&mut reader)?,
                first: HopField::read(&mut reader, false)?,
                second: HopField::read(&mut reader, false)?,
            }),
            PathType::Epic => Self::Epic(EpicPath {
                timestamp: reader.u32()?,
                counter: reader.u32()?,
                penultimate_hvf: reader.array()?,
                last_hvf: reader.array()?,
                path: ForwardingPath::decode_standard(reader.rest())?,
            }),
        })
    }

    /// Appends the encoding to `out`, which after an error may hold part of it.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), WireError> {
        match self {
            Self::Empty => Ok(()),
            Self::Forwarding(path) => path.encode(out),
            Self::OneHop(path) => {
                path.info.write(out);
                path.first.write(out, false)?;
                path.second.write(out, false)
            }
            Self::Epic(epic) if epic.path.stamp.is_some() => Err(WireError::Path("EPIC wraps only a standard path")),
            Self::Epic(epic) => {
                let words =
                    [epic.timestamp.to_be_bytes(), epic.counter.to_be_bytes(), epic.penultimate_hvf, epic.last_hvf];
                out.extend(words.as_flattened());
                epic.path.encode(out)
            }
        }
    }

    /// The size of the encoding in bytes.
    pub fn encoded_len(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Forwarding(path) => path.encoded_len(),
            Self::OneHop(_) => OneHopPath::LEN,
            Self::Epic(epic) => EpicPath::PREFIX_LEN + epic.path.encoded_len(),
        }
    }

    /// Its type.
    pub const fn path_type(&self) -> PathType {
        match self {
            Self::Empty => PathType::Empty,
            Self::Forwarding(path) => path.path_type(),
            Self::OneHop(_) => PathType::OneHop,
            Self::Epic(_) => PathType::Epic,
        }
    }

    /// The path of a reply. One-hop and EPIC paths are answered over standard ones.
    pub fn reversed(self) -> Result<Self, WireError> {
        let mut path = match self {
            Self::Empty => return Ok(Self::Empty),
            Self::Forwarding(path) | Self::Epic(EpicPath { path, .. }) => path,
            Self::OneHop(path) => path.completed()?,
        };
        path.reverse();
        Ok(Self::Forwarding(path))
    }
}

impl From<ForwardingPath> for Path {
    fn from(path: ForwardingPath) -> Self {
        Self::Forwarding(path)
    }
}

impl From<OneHopPath> for Path {
    fn from(path: OneHopPath) -> Self {
        Self::OneHop(path)
    }
}
