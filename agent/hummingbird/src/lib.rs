//! Issuing Hummingbird reservations, never more than an AS's links can protect.
//!
//! An AS has one [`Store`], from which everything that issues reservations takes its ResIDs and capacity. An
//! [`Issuer`] turns a [`Request`] into an entry there and a reservation for its holder.

#![forbid(unsafe_code)]

mod book;
pub mod buying;
mod capacity;
mod error;
mod issuer;
mod keyring;
pub mod sealed;
pub mod selling;
mod standing;
mod store;

pub use book::{Book, Grant, Lot, MAX_GRANTS, Ticket};
pub use capacity::{Capacities, Direction};
pub use error::GrantError;
pub use issuer::{Issuer, Request};
pub use keyring::{Keyring, RotateError};
pub use standing::Standing;
pub use store::Store;
