//! What a reservation promises.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BandwidthCode, Flyover, InterfaceId, ParseError, UnixTime};

/// The bytes charged to a reservation for each packet on top of its PktLen: the most that an underlay adds.
pub const UNDERLAY_OVERHEAD: usize = 90;

/// An AS's 22-bit number for a reservation, which names its policer cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct ResId(pub(crate) u32);

impl ResId {
    /// The largest ResID.
    pub const MAX: Self = Self((1 << 22) - 1);

    /// The ResID as a number.
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The word `ResID << 10 | BW`, which the header and the key derivation share.
    pub(crate) const fn pack(self, bandwidth: BandwidthCode) -> u32 {
        self.0 << 10 | bandwidth.0 as u32
    }

    pub(crate) const fn unpack(word: u32) -> (Self, BandwidthCode) {
        (Self(word >> 10), BandwidthCode(word as u16 & BandwidthCode::MAX.0))
    }
}

impl TryFrom<u32> for ResId {
    type Error = ParseError;

    fn try_from(id: u32) -> Result<Self, ParseError> {
        if id > Self::MAX.0 {
            return Err(ParseError::new(&id.to_string(), "a ResID", "a number from 0 to 4194303"));
        }
        Ok(Self(id))
    }
}

impl fmt::Display for ResId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Everything that a reservation's key is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReservationTerms {
    /// The interface by which packets enter the AS; 0 in the source AS.
    pub ingress: InterfaceId,
    /// The interface by which they leave it; 0 in the destination AS.
    pub egress: InterfaceId,
    /// ResID.
    pub res_id: ResId,
    /// BW.
    pub bandwidth_code: BandwidthCode,
    /// ResStart, in Unix seconds.
    pub start: u32,
    /// ResDuration, in seconds.
    pub duration: u16,
}

impl ReservationTerms {
    /// When the reservation begins.
    pub const fn starts_at(&self) -> UnixTime {
        UnixTime::from_secs(self.start as u64)
    }

    /// When the reservation ends.
    pub const fn ends_at(&self) -> UnixTime {
        UnixTime::from_secs(self.start as u64 + self.duration as u64)
    }

    /// Whether a router whose clock shows `now` honours it. Both ends of the interval are open.
    pub fn is_active(&self, now: UnixTime) -> bool {
        self.starts_at() < now && now < self.ends_at()
    }

    /// The flyover that states these terms in a packet with this BaseTimestamp.
    ///
    /// There is none if the packet is dated before the start or over 65,535 s after it.
    #[inline]
    pub fn flyover(&self, base_timestamp: u32) -> Option<Flyover> {
        let start_offset = base_timestamp.checked_sub(self.start)?.try_into().ok()?;
        Some(Flyover {
            res_id: self.res_id,
            bandwidth_code: self.bandwidth_code,
            start_offset,
            duration: self.duration,
        })
    }
}
