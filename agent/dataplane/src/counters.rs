//! What the pipeline has counted on a link.

use std::fmt;

use bytemuck::Zeroable;

use crate::snapshot::{Slot, Snapshot};
use crate::sys;
use crate::verdict::Reason;
use crate::witness::Outcome;

/// One link's counters.
#[derive(Clone)]
pub struct Counters(sys::link_counters);

/// An amount of SCION packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// How many.
    pub packets: u64,
    /// Their length, without the underlay.
    pub bytes: u64,
}

impl std::iter::Sum for Traffic {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            packets: sum.packets + part.packets,
            bytes: sum.bytes + part.bytes,
        })
    }
}

impl From<sys::traffic> for Traffic {
    fn from(raw: sys::traffic) -> Self {
        Self { packets: raw.packets, bytes: raw.bytes }
    }
}

/// A range of packet lengths. It displays as upstream's `sizeclass` label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeClass(usize);

impl SizeClass {
    /// Every class, shortest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..sys::SIZE_CLASSES as usize).map(Self)
    }
}

impl fmt::Display for SizeClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", if self.0 == 0 { 0 } else { 32 << self.0 }, (64 << self.0) - 1)
    }
}

/// Upstream's classification of what a router sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum TrafficType {
    /// Made by the router itself, or on a one-hop path.
    Other = sys::TRAFFIC_OTHER,
    /// To a local host.
    In = sys::TRAFFIC_IN,
    /// From a local host.
    Out = sys::TRAFFIC_OUT,
    /// From another AS to a sibling.
    InTransit = sys::TRAFFIC_IN_TRANSIT,
    /// From a sibling to another AS.
    OutTransit = sys::TRAFFIC_OUT_TRANSIT,
    /// From one AS to another, through this router alone.
    RouterTransit = sys::TRAFFIC_ROUTER_TRANSIT,
}

impl TrafficType {
    /// Every type, in the order of its number.
    pub const ALL: [Self; sys::TRAFFIC_TYPES as usize] =
        [Self::Other, Self::In, Self::Out, Self::InTransit, Self::OutTransit, Self::RouterTransit];
}

impl Default for Counters {
    fn default() -> Self {
        Self(sys::link_counters::zeroed())
    }
}

impl Counters {
    pub(crate) fn add(&mut self, words: impl IntoIterator<Item = u64>) {
        let sums: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.0));
        sums.iter_mut().zip(words).for_each(|(sum, word)| *sum = sum.wrapping_add(word));
    }

    /// Packets that arrived on the link and ended under a reason.
    pub fn reason(&self, reason: Reason) -> u64 {
        self.0.reasons[usize::from(reason.0)]
    }

    /// Packets that arrived on the link with Signet's option, or their records, that had an outcome.
    pub fn witnessed(&self, outcome: Outcome) -> u64 {
        self.0.reasons[self.0.reasons.len() - usize::from(outcome.0)]
    }

    /// What arrived on the link.
    pub fn received(&self, class: SizeClass) -> Traffic {
        self.0.received[class.0].into()
    }

    /// Packets that arrived on the link and were malformed, forged or unroutable.
    pub fn invalid(&self, class: SizeClass) -> u64 {
        self.0.invalid[class.0]
    }

    /// Packets that arrived on the link and found their egress link full.
    pub fn congested(&self, class: SizeClass) -> u64 {
        self.0.congested[class.0]
    }

    /// Packets that arrived on the link for the agent, and were over the link's limit or found their queue full.
    pub fn shed(&self, class: SizeClass) -> u64 {
        self.0.shed[class.0]
    }

    /// Hop fields that arrived on the link and were not in the cache.
    pub fn hop_misses(&self) -> u64 {
        self.0.hop_misses
    }

    /// Flyovers and guarantees that arrived on the link and whose key was not in the cache.
    pub fn key_misses(&self) -> u64 {
        self.0.key_misses
    }

    /// What was sent on the link.
    pub fn sent(&self, kind: TrafficType, class: SizeClass) -> Traffic {
        self.0.sent[kind as usize][class.0].into()
    }

    /// All that was sent on the link.
    pub fn sent_in_all(&self) -> Traffic {
        self.0.sent.as_flattened().iter().copied().map(Traffic::from).sum()
    }

    /// What admission has charged for all that was sent on the link in this slot, the kernel's frames included.
    pub fn wire_bytes(&self, router: &Snapshot, slot: Slot) -> u64 {
        let (link, sent, kernel) = (&router.raw.links[usize::from(slot.0)], self.sent_in_all(), self.kernel());
        let overheads = sent.packets * u64::from(link.overhead) + kernel.packets * u64::from(link.frame_overhead);
        sent.bytes + kernel.bytes + overheads
    }

    /// Packets sent on the link with priority.
    pub fn priority(&self) -> u64 {
        self.0.priority
    }

    /// Packets bound for the link that had a flyover or a guarantee and earned no priority.
    pub fn demoted(&self) -> u64 {
        self.0.demoted
    }

    /// Packets bound for the link that admission turned away.
    pub fn refused(&self) -> u64 {
        self.0.refused
    }

    /// Frames of the kernel's own that were admitted to the link.
    pub fn kernel(&self) -> Traffic {
        self.0.kernel.into()
    }

    /// Frames of the kernel's own that admission turned away.
    pub fn kernel_refused(&self) -> u64 {
        self.0.kernel_refused
    }

    /// Packets bound for the link that XDP left to the agent, for want of a next hop.
    pub fn relayed(&self) -> u64 {
        self.0.relayed
    }
}
