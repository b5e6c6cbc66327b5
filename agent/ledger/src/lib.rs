//! A local stand-in for a Sui node, with a model of Fulmar's Move packages.
//!
//! [`Chain`] checks, runs and stores transactions, calling the [`model`] of each package through
//! the [`runtime`]. [`Ledger`] gives it a clock and serves Sui's gRPC API over it.

#![forbid(unsafe_code)]

mod chain;
mod error;
mod executed;
mod execution;
pub mod gas;
mod ledger;
pub mod limits;
mod listener;
pub mod model;
mod rpc;
pub mod runtime;
mod store;

pub use chain::{Chain, Ids};
pub use error::{Error, Refusal};
pub use executed::Executed;
pub use ledger::{Ledger, Options, Time, Tls};
