//! The native engines: one run-to-completion loop over the [`Ports`] of AF_XDP, DPDK or plain memory.
//!
//! For a packet, a worker allocates nothing, takes no lock and makes no system call, unless the [`crate::tap`] is on.

pub mod afxdp;
pub mod bench;
mod crew;
pub mod dpdk;
mod handover;
pub mod memory;
mod pool;
mod ports;
mod report;
mod spread;
mod worker;

pub use crew::{Crew, Options};
pub use handover::{Inbox, Inboxes};
pub use pool::Pool;
pub use ports::{Buffer, Buffers, Ports};
pub use report::Report;
pub use spread::SPREAD_QUEUE;

pub use crate::{BURST, HEADROOM};
