//! The native engines: one run-to-completion loop over the [`Ports`] of AF_XDP, DPDK or plain memory.
//!
//! A worker allocates nothing, takes no lock and makes no system call for a packet that it forwards.

mod bell;
mod crew;
mod handover;
pub mod memory;
mod pool;
mod ports;
mod report;
mod ring;
mod spread;
mod worker;

pub use crew::{Crew, Options};
pub use handover::{Inbox, Inboxes};
pub use pool::Pool;
pub use ports::{Buffer, Buffers, Ports};
pub use report::Report;
pub use spread::SPREAD_QUEUE;

pub use crate::{BURST, HEADROOM};
