//! The Sui client, and Rust's view of Fulmar's Move packages.
//!
//! A [`Client`] reads, and a [`Wallet`] sends what a [`Tx`] describes. Neither knows whether the node at the other end
//! is Sui's or `fulmar ledger`.

#![forbid(unsafe_code)]

mod client;
mod config;
mod error;
pub mod hummingbird;
mod keystore;
mod mirror;
mod mist;
mod outcome;
mod package;
pub mod signet;
pub mod testing;
mod tx;
mod wallet;

pub use sui_sdk_types::{Address, Argument, Digest, Owner, StructTag, TypeTag};

pub use crate::client::{Client, Object, Wake, Watch};
pub use crate::config::Config;
pub use crate::error::Error;
pub use crate::keystore::{Account, Keystore};
pub use crate::mirror::{Balance, CLOCK, Coin, Field, Id, MoveType, Table, Uid, field_id, struct_tag};
pub use crate::mist::{BadAmount, Mist};
pub use crate::outcome::{Abort, Cause, Created, Event, Failure, Receipt};
pub use crate::package::Named;
pub use crate::tx::Tx;
pub use crate::wallet::{Journal, Pending, Settled, Wallet};
