//! Buying reservations on the market.
//!
//! An [`Order`] names hops, a bandwidth and a time. [`Order::quote`] finds the slices of listings that fill it, and a
//! [`Buyer`] buys and redeems them in one transaction, remembers the [`Purchase`], and collects what the ASes deliver
//! into the files that [`Granted`](fulmar_endhost::source::Granted) reads.

mod assemble;
mod book;
mod buyer;
mod collect;
mod cover;
mod durable;
mod error;
mod holdings;
mod probe;
mod purchase;
mod quote;
mod refusal;

pub use buyer::Buyer;
pub use collect::Collected;
pub use cover::{MAX_PIECES, Piece};
pub use error::BuyError;
pub use holdings::Holdings;
pub use probe::{Probed, probe};
pub use purchase::{BoughtHop, Fault, HopState, Mismatch, Purchase};
pub use quote::{HopQuote, MAX_HOPS, Order, Quote, Shelves};
pub use refusal::Refusal;

#[cfg(test)]
mod tests;
