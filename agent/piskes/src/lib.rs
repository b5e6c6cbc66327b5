//! PISKES: the first packet proves its source.

pub mod client;
pub mod engine;
pub mod guard;
pub mod proto;
pub mod server;
pub mod trust;
pub mod rpki;
pub mod dns;
pub mod signer;
