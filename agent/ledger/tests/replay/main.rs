//! Holds the ledger's models to the real Move code.
//!
//! Seeded random transactions run on the ledger ([`record`]) and become Move tests ([`translate`]), which must find
//! the same objects, table entries, events and aborts. A package supplies a [`contract::Contract`] and a generator.

mod audit;
mod contract;
mod hummingbird;
mod record;
mod script;
mod signet;
mod translate;
