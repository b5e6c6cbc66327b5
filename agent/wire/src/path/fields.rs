//! The fields that paths are made of.

use std::ops::BitXor;
use std::time::Duration;

use crate::reader::Reader;
use crate::{BandwidthCode, InterfaceId, ResId, UnixTime, WireError};

/// The six bytes that authenticate a hop field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    /// The part that is xored into the SegID to chain a hop to the next.
    pub const fn chain(self) -> u16 {
        u16::from_be_bytes([self.0[0], self.0[1]])
    }

    #[inline]
    pub(crate) fn truncate(block: [u8; 16]) -> Self {
        Self(std::array::from_fn(|i| block[i]))
    }
}

impl BitXor for Mac {
    type Output = Self;

    #[inline]
    fn bitxor(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] ^ other.0[i]))
    }
}

fn flag(set: bool, bit: u8) -> u8 {
    if set { bit } else { 0 }
}

/// What the hop fields of one segment have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct InfoField {
    /// The segment begins or ends at a peering link.
    pub peering: bool,
    /// The packet travels the segment in the direction in which it was constructed.
    pub cons_dir: bool,
    /// The accumulator that chains the hop MACs.
    pub seg_id: u16,
    /// When the segment was made, in Unix seconds.
    pub timestamp: u32,
}

impl InfoField {
    /// Its size in bytes.
    pub const LEN: usize = 8;
    const PEERING: u8 = 0x02;
    const CONS_DIR: u8 = 0x01;

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, WireError> {
        let [flags, _reserved] = reader.array()?;
        Ok(Self {
            peering: flags & Self::PEERING != 0,
            cons_dir: flags & Self::CONS_DIR != 0,
            seg_id: reader.u16()?,
            timestamp: reader.u32()?,
        })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.extend([flag(self.peering, Self::PEERING) | flag(self.cons_dir, Self::CONS_DIR), 0]);
        out.extend(self.seg_id.to_be_bytes());
        out.extend(self.timestamp.to_be_bytes());
    }
}

/// The eight bytes by which a hop field claims a reservation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flyover {
    /// ResID.
    pub res_id: ResId,
    /// BW.
    pub bandwidth_code: BandwidthCode,
    /// Seconds from the reservation's start to the packet's BaseTimestamp.
    pub start_offset: u16,
    /// The reservation's length in seconds.
    pub duration: u16,
}

impl Flyover {
    /// Its size in bytes.
    pub const LEN: usize = 8;

    /// Its encoding, which follows the hop field's MAC.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let id = u64::from(self.res_id.pack(self.bandwidth_code));
        (id << 32 | u64::from(self.start_offset) << 16 | u64::from(self.duration)).to_be_bytes()
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, WireError> {
        let (res_id, bandwidth_code) = ResId::unpack(reader.u32()?);
        Ok(Self { res_id, bandwidth_code, start_offset: reader.u16()?, duration: reader.u16()? })
    }
}

/// One AS's permission to pass between two of its interfaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct HopField {
    /// The router that owns `cons_ingress` is asked to look at the payload.
    pub ingress_alert: bool,
    /// The router that owns `cons_egress` is asked to look at the payload.
    pub egress_alert: bool,
    /// The hop's lifetime in units of 337.5 s, less one.
    pub exp_time: u8,
    /// The ingress in construction direction.
    pub cons_ingress: InterfaceId,
    /// The egress in construction direction.
    pub cons_egress: InterfaceId,
    /// The hop MAC, xored with the flyover MAC until the packet has passed a flyover's AS.
    pub mac: Mac,
    /// The reservation claimed here. Only a Hummingbird path can have one.
    pub flyover: Option<Flyover>,
}

impl HopField {
    /// Its size in bytes without a flyover.
    pub const LEN: usize = 12;
    /// Where the MAC starts within it.
    pub const MAC_OFFSET: usize = 6;
    const FLYOVER: u8 = 0x80;
    const INGRESS_ALERT: u8 = 0x02;
    const EGRESS_ALERT: u8 = 0x01;
    const EXP_TIME_UNIT: Duration = Duration::from_millis(337_500);

    /// Its size in bytes.
    pub const fn encoded_len(&self) -> usize {
        if self.flyover.is_some() { Self::LEN + Flyover::LEN } else { Self::LEN }
    }

    /// The ingress and egress in the direction of travel.
    pub const fn travel(&self, info: &InfoField) -> (InterfaceId, InterfaceId) {
        if info.cons_dir { (self.cons_ingress, self.cons_egress) } else { (self.cons_egress, self.cons_ingress) }
    }

    /// When routers stop accepting it.
    pub fn expiry(&self, info: &InfoField) -> UnixTime {
        UnixTime::from_secs(info.timestamp.into()) + Self::EXP_TIME_UNIT * (u32::from(self.exp_time) + 1)
    }

    /// Outside a Hummingbird path the flyover bit is reserved, and ignored.
    pub(super) fn read(reader: &mut Reader<'_>, hummingbird: bool) -> Result<Self, WireError> {
        let [flags, exp_time] = reader.array()?;
        Ok(Self {
            ingress_alert: flags & Self::INGRESS_ALERT != 0,
            egress_alert: flags & Self::EGRESS_ALERT != 0,
            exp_time,
            cons_ingress: InterfaceId(reader.u16()?),
            cons_egress: InterfaceId(reader.u16()?),
            mac: Mac(reader.array()?),
            flyover: (hummingbird && flags & Self::FLYOVER != 0).then(|| Flyover::read(reader)).transpose()?,
        })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>, hummingbird: bool) -> Result<(), WireError> {
        if self.flyover.is_some() && !hummingbird {
            return Err(WireError::Path("only a Hummingbird path can hold a flyover"));
        }
        let flags = flag(self.flyover.is_some(), Self::FLYOVER)
            | flag(self.ingress_alert, Self::INGRESS_ALERT)
            | flag(self.egress_alert, Self::EGRESS_ALERT);
        out.extend([flags, self.exp_time]);
        out.extend(self.cons_ingress.0.to_be_bytes());
        out.extend(self.cons_egress.0.to_be_bytes());
        out.extend(self.mac.0);
        out.extend(self.flyover.into_iter().flat_map(Flyover::to_bytes));
        Ok(())
    }
}

/// When a Hummingbird packet was sent, and the counter that tells apart those of one millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PacketStamp {
    /// BaseTimestamp, in Unix seconds.
    pub seconds: u32,
    /// Milliseconds since then. Ten bits are sent.
    pub millis: u16,
    /// The sender's packet counter. 22 bits are sent.
    pub counter: u32,
}

impl PacketStamp {
    /// Its size in bytes.
    pub const LEN: usize = 8;
    /// Where it starts within a Hummingbird path.
    pub const OFFSET: usize = 4;
    const COUNTER_BITS: u32 = 22;
    const COUNTER_MASK: u32 = (1 << Self::COUNTER_BITS) - 1;

    /// The stamp of a packet sent at `now`. The counter wraps.
    #[inline]
    pub const fn new(now: UnixTime, counter: u32) -> Self {
        let millis = (now.subsec_nanos() / 1_000_000) as u16;
        Self { seconds: now.wire_secs(), millis, counter: counter & Self::COUNTER_MASK }
    }

    /// Its encoding.
    #[inline]
    pub const fn to_bytes(self) -> [u8; Self::LEN] {
        ((self.seconds as u64) << 32 | self.fine_word() as u64).to_be_bytes()
    }

    /// The word `Millis << 22 | Counter`, which the flyover MAC covers.
    #[inline]
    pub(crate) const fn fine_word(self) -> u32 {
        (self.millis as u32) << Self::COUNTER_BITS | self.counter & Self::COUNTER_MASK
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, WireError> {
        let (seconds, fine) = (reader.u32()?, reader.u32()?);
        Ok(Self { seconds, millis: (fine >> Self::COUNTER_BITS) as u16, counter: fine & Self::COUNTER_MASK })
    }
}
