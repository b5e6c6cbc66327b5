//! EPIC-HP's hop validation fields, by which the last two ASes of a hidden path know an authorised sender.

use std::time::Duration;

use crate::keys::cbc_mac;
use crate::{EpicPath, ScionAddr, UnixTime};

impl EpicPath {
    /// The unit of [`timestamp`](Self::timestamp).
    pub const TICK: Duration = Duration::from_micros(21);
    const LIFETIME: Duration = Duration::from_secs(2);
    const CLOCK_SKEW: Duration = Duration::from_secs(1);

    /// When the packet says that it was sent.
    pub fn sent(&self) -> UnixTime {
        UnixTime::from_secs(self.base_timestamp().into()) + Self::TICK * self.timestamp + Self::TICK
    }

    /// Whether routers still accept the packet at `now`.
    pub fn is_fresh(&self, now: UnixTime) -> bool {
        (self.sent() - Self::CLOCK_SKEW..=self.sent() + Self::LIFETIME + Self::CLOCK_SKEW).contains(&now)
    }

    /// The validation field for the hop whose [full MAC](crate::HopKey::full_mac) is `authenticator`.
    pub fn hvf(&self, authenticator: &[u8; 16], source: ScionAddr, payload_len: u16) -> [u8; 4] {
        let length_bits = source.host.type_bits() & 0b11;
        let mut input = vec![length_bits];
        input.extend([self.base_timestamp(), self.timestamp, self.counter].map(u32::to_be_bytes).as_flattened());
        input.extend(source.isd_as.0.to_be_bytes());
        source.host.write(&mut input);
        input.extend(payload_len.to_be_bytes());
        let [a, b, c, d, ..] = cbc_mac(authenticator, &input);
        [a, b, c, d]
    }

    fn base_timestamp(&self) -> u32 {
        self.path.segments.first().map_or(0, |segment| segment.info.timestamp)
    }
}
