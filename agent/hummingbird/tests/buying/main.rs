//! The buyer against a served ledger. The ASes are played by hand here, so that they can misbehave.

mod crashes;
mod deliveries;
mod purchases;
mod world;
