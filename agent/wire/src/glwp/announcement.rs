//! What an AS tells a neighbour of its matrix: the row and the column of their link.

use subtle::ConstantTimeEq;

use super::{PairKey, read_all};
use crate::reader::Reader;
use crate::{InterfaceId, UnixTime, WireError};

const ANNOUNCEMENT: u8 = 4;
const ACKNOWLEDGEMENT: u8 = 5;
const CELL_LEN: usize = 18;

/// The two entries of the matrix between a link and one other interface, in bit/s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// The other interface.
    pub other: InterfaceId,
    /// For what comes in by the link.
    pub inward: u64,
    /// For what goes out by it.
    pub outward: u64,
}

/// What all pages of one announcement have in common, and its acknowledgement too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Announcement {
    /// How many pages there are.
    pub pages: u8,
    /// The announcer's number for the link.
    pub interface: InterfaceId,
    /// When it was sent.
    pub time: UnixTime,
    /// The Unix second from which its values hold, or 0 if they do already.
    pub switch: u32,
}

/// One message of an announcement, or the answer to a whole one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// What it belongs to.
    pub of: Announcement,
    /// Its position, from 0.
    pub number: u8,
    /// An acknowledgement has none.
    pub cells: Option<Vec<Cell>>,
}

impl Page {
    /// The most cells on a page.
    pub const CELLS: usize = 64;
    /// The most pages of an announcement.
    pub const MOST: u8 = 4;

    /// Whether a message between services is meant as a page.
    pub fn is_one(bytes: &[u8]) -> bool {
        matches!(bytes.first(), Some(&(ANNOUNCEMENT | ACKNOWLEDGEMENT)))
    }

    /// Reads one, which is not yet [authentic](Self::is_authentic).
    pub fn parse(bytes: &[u8]) -> Result<Self, WireError> {
        let (body, _) = bytes.split_last_chunk::<16>().ok_or(WireError::Truncated("announcement"))?;
        let mut reader = Reader::new(body, "announcement");
        let [kind, number, pages, _] = reader.array()?;
        let (interface, time) = (InterfaceId(reader.u16()?), UnixTime::from_nanos(reader.u64()?));
        let of = Announcement { pages, interface, time, switch: reader.u32()? };
        let count = reader.rest().len() / CELL_LEN;
        if !Self::is_one(bytes) || number >= pages || pages > Self::MOST || count > Self::CELLS {
            return Err(WireError::Glwp("an announcement has up to 4 pages of up to 64 interfaces"));
        }
        let cells = read_all(reader, if kind == ANNOUNCEMENT { count } else { 0 }, |reader| {
            Ok(Cell { other: InterfaceId(reader.u16()?), inward: reader.u64()?, outward: reader.u64()? })
        })?;
        Ok(Self { of, number, cells: (kind == ANNOUNCEMENT).then_some(cells) })
    }

    /// Whether the AS that has `key` sent these bytes.
    pub fn is_authentic(bytes: &[u8], key: &PairKey) -> bool {
        bytes.split_last_chunk::<16>().is_some_and(|(body, mac)| key.mac(body.iter().copied()).ct_eq(mac).into())
    }

    /// Its bytes, with their MAC.
    pub fn encode(&self, key: &PairKey) -> Vec<u8> {
        let Announcement { pages, interface, time, switch } = self.of;
        let mut out = vec![if self.cells.is_some() { ANNOUNCEMENT } else { ACKNOWLEDGEMENT }, self.number, pages, 0];
        out.extend(interface.0.to_be_bytes().into_iter().chain(time.as_nanos().to_be_bytes()));
        out.extend(switch.to_be_bytes());
        for Cell { other, inward, outward } in self.cells.iter().flatten() {
            out.extend(other.0.to_be_bytes().into_iter().chain(inward.to_be_bytes()).chain(outward.to_be_bytes()));
        }
        out.extend(key.mac(out.clone()));
        out
    }
}
