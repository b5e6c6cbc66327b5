//! Signet: proof that a notification was sent.
//!
//! A notifier stakes a deposit on telling recipients of events on chain in time. Routers on the path witness each
//! notification, and a contract settles disputes from their stamps. The formats are in [`fulmar_wire::signet`].

#![forbid(unsafe_code)]

pub mod recipient;
pub mod witness;

pub mod merkle;
pub mod notifier;
