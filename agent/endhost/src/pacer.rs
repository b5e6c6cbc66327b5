//! Keeping a sender within its reservation.

use std::time::{Duration, Instant};

use fulmar_wire::{Bandwidth, UNDERLAY_OVERHEAD};

/// Spaces packets so that a router's policer gives every one of them priority.
///
/// It charges what the policer charges, the packet's length and [`UNDERLAY_OVERHEAD`]. A sender that falls behind may
/// catch up on [`BURST`](Self::BURST) of lost time, and no more.
#[derive(Clone, Debug)]
pub struct Pacer {
    rate: Bandwidth,
    /// When the packets admitted so far have been paid for.
    ready_at: Instant,
}

impl Pacer {
    /// The most that is sent at once, as time at the full rate.
    ///
    /// Routers allow 50 ms by default. A sender that stalls between admitting one burst and sending it follows it at
    /// once with a second, and both must fit, with room for the network's jitter.
    pub const BURST: Duration = Duration::from_millis(20);

    /// A pacer for `rate` whose first packet may go at `now`. For several reservations, give it the smallest.
    pub const fn new(rate: Bandwidth, now: Instant) -> Self {
        Self { rate, ready_at: now }
    }

    /// The bytes charged for a packet of `packet_len` bytes.
    pub const fn charge(packet_len: usize) -> u64 {
        (packet_len as u64).saturating_add(UNDERLAY_OVERHEAD as u64)
    }

    /// Whether a packet of `packet_len` bytes may go at `now`. If so, it is charged. A rate of zero admits nothing.
    pub fn admit(&mut self, now: Instant, packet_len: usize) -> bool {
        if now < self.ready_at || self.rate == Bandwidth::ZERO {
            return false;
        }
        let cost =
            Duration::from_nanos(Self::charge(packet_len).saturating_mul(8_000_000_000).div_ceil(self.rate.bps()));
        let credit = (now - self.ready_at).min(Self::BURST.saturating_sub(cost));
        self.ready_at = now - credit + cost;
        true
    }

    /// The earliest time at which the next packet is admitted.
    pub const fn ready_at(&self) -> Instant {
        self.ready_at
    }
}
