//! Rust models of the packages in `contracts/`. Tests hold each to its Move code.

use crate::runtime::Package;

/// The packages that a ledger has from the start.
pub fn packages() -> Vec<Package> {
    vec![]
}
