//! The gas schedule. Storage is priced as on Sui. Computation is a flat rate, as no Move runs here.

/// The reference gas price, in MIST a unit.
pub const PRICE: u64 = 1_000;
/// The largest budget, in MIST.
pub const MAX_BUDGET: u64 = 50_000_000_000;
/// The units of computation that every transaction pays for.
pub const BASE_UNITS: u64 = 1_000;
/// The units that each command adds.
pub const COMMAND_UNITS: u64 = 10;
/// MIST for each byte of an object that a transaction writes.
pub const BYTE_PRICE: u64 = 7_600;

pub(crate) fn computation(price: u64, commands: usize) -> u64 {
    price.saturating_mul(BASE_UNITS + COMMAND_UNITS * commands as u64)
}

/// The part of an object's storage cost that is not paid back when it is rewritten or deleted.
pub(crate) fn kept(storage_cost: u64) -> u64 {
    storage_cost / 100
}
