//! The tests of this crate, a module for each part.
mod rpki;

mod cache;
mod client;
mod dns;
mod guard;
mod server;
mod signer;
