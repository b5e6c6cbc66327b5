//! PISKES: the first packet proves its source.

pub mod client;
pub mod dns;
pub mod engine;
pub mod guard;
pub mod proto;
pub mod rpki;
pub mod server;
pub mod signer;
pub mod trust;
