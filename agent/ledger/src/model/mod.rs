//! Rust models of the packages in `contracts/`. Tests hold each to its Move code.

pub mod hummingbird;
pub mod signet;

mod sui;

use crate::runtime::Package;
pub(crate) use sui::framework;

/// The packages that a ledger has from the start.
pub fn packages() -> Vec<Package> {
    vec![hummingbird::package(), signet::package()]
}

/// Lets a module's codes stand for its aborts. The package's `Code` must be in scope.
macro_rules! aborts {
    ($($codes:ty),+) => {$(
        impl From<$codes> for $crate::runtime::Fault {
            fn from(code: $codes) -> Self {
                let code = Code::from(code);
                Self::abort(code.module(), code.number())
            }
        }
    )+};
}
use aborts;
