//! Measuring the rate, loss and one-way delay of a path, with or without reservations.
//!
//! The client sends timestamped packets for a set time, then asks the server what arrived. There is no handshake, so
//! a test starts on time however congested the path is.

mod client;
mod message;
mod server;

pub use client::{Outcome, PerfError, Test};
pub use message::{Delays, MIN_PAYLOAD, Report};
pub use server::Server;
