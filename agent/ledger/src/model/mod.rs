//! Rust models of the packages in `contracts/`. Tests hold each to its Move code.

pub mod hummingbird;

mod sui;

use crate::runtime::Package;
pub(crate) use sui::framework;

/// The packages that a ledger has from the start.
pub fn packages() -> Vec<Package> {
    vec![hummingbird::package()]
}
