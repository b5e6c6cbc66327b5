//! Module `asset`: the right to some bandwidth, in one direction of one interface, for some time.

use fulmar_wire::{Bandwidth, BandwidthEncoding, InterfaceId, IsdAs, UnixTime};
use serde::{Deserialize, Serialize};
use sui_sdk_types::Address;

use super::{Link, isd_as};

/// What the issuing AS lays down for an asset and every part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rules {
    /// Every start and end is a multiple of this many seconds.
    pub granularity: u64,
    /// The least that a part may hold, in kbit/s.
    pub min_bandwidth: u64,
    /// The longest reservation, in seconds.
    pub max_duration: u64,
    /// The seconds that the AS has to answer a request before it can be withdrawn.
    pub answer_time: u64,
    /// The AS's bandwidth encoding, by [`Rules::encoding_number`].
    pub encoding: u8,
}

impl Rules {
    /// The package's number for `encoding`.
    pub const fn encoding_number(encoding: BandwidthEncoding) -> u8 {
        match encoding {
            BandwidthEncoding::Float => 0,
            BandwidthEncoding::Log => 1,
        }
    }

    /// The AS's bandwidth encoding. The package admits no number but 0 and 1.
    pub const fn bandwidth_encoding(&self) -> BandwidthEncoding {
        if self.encoding == 0 { BandwidthEncoding::Float } else { BandwidthEncoding::Log }
    }
}

/// A rectangle of time and bandwidth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slice {
    /// Its first second, in Unix time.
    pub start: u64,
    /// The second after its last.
    pub end: u64,
    /// Its bandwidth in kbit/s.
    pub bandwidth: u64,
}

impl Slice {
    /// Its length in seconds.
    pub const fn seconds(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// Whether `part` lies wholly inside it.
    pub const fn contains(&self, part: &Self) -> bool {
        self.start <= part.start && part.end <= self.end && part.bandwidth <= self.bandwidth
    }

    /// What it costs in MIST at `price` MIST per Mbit/s and hour, rounded up; `None` if no coin could hold that.
    pub fn cost(&self, price: u64) -> Option<u64> {
        // The package computes in 256 bits, but what overflows 128 is far past 64 after the division too.
        let area = u128::from(self.bandwidth) * u128::from(self.seconds());
        area.checked_mul(price.into())?.div_ceil(3_600_000).try_into().ok()
    }
}

/// Bandwidth into or out of an AS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asset {
    /// The object's id.
    pub id: Address,
    /// The AS that issued it.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
    /// The interface.
    pub interface: InterfaceId,
    /// Whether it is for traffic that enters the AS there.
    pub ingress: bool,
    /// The bandwidth in kbit/s.
    pub bandwidth: u64,
    /// Its first second, in Unix time.
    pub start: u64,
    /// The second after its last.
    pub end: u64,
    /// How it may be cut and redeemed.
    pub rules: Rules,
}

impl Asset {
    /// The most bandwidth that an asset holds, in kbit/s.
    pub const MAX_BANDWIDTH: u64 = 1 << 40;
    /// The latest end: packets carry times in 32 bits.
    pub const MAX_END: u64 = u32::MAX as u64;

    /// Where it applies.
    pub const fn link(&self) -> Link {
        Link { isd_as: self.isd_as, interface: self.interface, ingress: self.ingress }
    }

    /// Its time and bandwidth.
    pub const fn slice(&self) -> Slice {
        Slice { start: self.start, end: self.end, bandwidth: self.bandwidth }
    }

    /// Its bandwidth.
    pub const fn rate(&self) -> Bandwidth {
        Bandwidth::from_kbps(self.bandwidth)
    }

    /// When it starts.
    pub const fn starts_at(&self) -> UnixTime {
        UnixTime::from_secs(self.start)
    }

    /// When it ends.
    pub const fn ends_at(&self) -> UnixTime {
        UnixTime::from_secs(self.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cost_rounds_up_and_refuses_what_no_coin_holds() {
        let slice = |seconds, bandwidth| Slice { start: 0, end: seconds, bandwidth };
        assert_eq!(slice(3600, 1000).cost(7), Some(7));
        assert_eq!(slice(1, 1).cost(1), Some(1));
        assert_eq!(slice(1, 1).cost(0), Some(0));
        assert_eq!(slice(3600, 1000).cost(u64::MAX), Some(u64::MAX));
        assert_eq!(slice(3601, 1000).cost(u64::MAX), None);
        assert_eq!(slice(Asset::MAX_END, Asset::MAX_BANDWIDTH).cost(u64::MAX), None);
    }
}
