//! What a lab's LANs, links and NICs are called, whether they join namespaces or guests.

use fulmar_wire::Bandwidth;

use crate::network::{End, Link, Name};

/// Preamble, checksum and the gap between frames: what Ethernet spends on a frame beyond the bytes that Linux sees.
pub const FRAME_OVERHEAD: u64 = 24;
/// The market's LAN. Any name under `switch.` could be an AS's.
pub const MARKET_SWITCH: &str = "wire.market";
pub const MARKET_NIC: &str = "market0";
pub const MARKET_MTU: u16 = 1500;

/// The LAN of an AS.
pub fn switch_name(as_name: &Name) -> String {
    format!("switch.{as_name}")
}

/// A link, named after its first end.
pub fn wire_name(link: &Link) -> String {
    let End { router, interface, .. } = &link.ends[0];
    format!("wire.{router}.{interface}")
}

/// A router's device on a link.
pub fn link_nic(end: &End) -> String {
    format!("ext{}", end.interface)
}

/// A FIFO of 50 ms that drains at `rate`, in the words of `tc qdisc add`.
pub fn fifo(rate: Bandwidth) -> String {
    format!("tbf rate {}bit burst 16k latency 50ms overhead {FRAME_OVERHEAD}", rate.bps())
}
