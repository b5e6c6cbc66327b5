//! Loads and feeds the packet pipeline.
//!
//! The pipeline is C, compiled once as an XDP program ([`xdp`]) and once into this crate ([`Pipeline`]). Both builds
//! read the same [`Snapshot`] of the [`Settings`] and share the same meters, which [`Tables`] holds together.

mod bell;
pub mod bench;
mod burst;
pub mod clock;
mod counters;
pub mod driver;
pub mod engine;
pub mod glwp;
pub mod guard;
pub mod kernel;
mod native;
pub mod netlink;
mod ring;
mod settings;
mod snapshot;
mod stand_in;
mod state;
pub mod survey;
mod sys;
mod tables;
pub mod tap;
pub mod trace;
pub mod udp;
mod verdict;
pub mod verifier;
pub mod witness;
pub mod worker;
pub mod xdp;

pub use burst::{BURST, Frame, HEADROOM};
pub use counters::{Counters, SizeClass, Traffic, TrafficType};
pub use native::{Pipeline, TrafficClass};
pub use settings::{KeySet, Keys, Link, LinkId, NextHop, Policy, Settings, Shaping};
pub use snapshot::{MAX_HOSTS, MAX_LINKS, Slot, Snapshot, TooManyLinks};
pub use stand_in::StandIn;
pub use tables::Tables;
pub use verdict::{Action, Reason, Scmp, Verdict};

/// The longest SCION packet that the pipeline takes, in bytes.
pub const MAX_PACKET_LEN: usize = sys::MAX_PACKET_LEN as usize;
