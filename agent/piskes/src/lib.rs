//! PISKES: the first packet proves its source.

pub mod client;
pub mod proto;
pub mod server;
pub mod trust;
pub mod rpki;
pub mod dns;
