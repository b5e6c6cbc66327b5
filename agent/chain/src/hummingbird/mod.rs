//! Rust's view of the Move package `hummingbird`.
//!
//! The structs mirror the package's field for field, so that their BCS is the chain's. A [`Deployment`] names one
//! published copy, [`Calls`] adds its functions to a transaction, and a [`Reader`] reads its state.

mod asset;
mod calls;
mod codes;
mod der;
mod market;
mod reader;
mod redemption;
pub mod registration;
mod registry;
pub mod x509;

pub use asset::{Asset, Rules, Slice};
pub use calls::Calls;
pub use codes::*;
pub use market::{Link, Listing, Market, Seller, Sold};
pub use reader::Reader;
pub use redemption::{Delivered, Delivery, Desk, Request, Requested, Withdrawn};
pub use registry::*;
use serde::{Deserialize, Serialize};

pub use crate::Named;
use crate::package::{isd_as, named};
use crate::{Abort, Address, StructTag, Tx, struct_tag};

/// The version that the package expects of its shared objects.
pub const VERSION: u64 = 1;

/// The ids of a published package and of its shared objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deployment {
    /// The package.
    pub package: Address,
    /// Its [`Registry`].
    pub registry: Address,
    /// Its [`Desk`].
    pub desk: Address,
    /// Its [`Market`].
    pub market: Address,
}

impl Deployment {
    /// The ids on every local ledger.
    pub const LOCAL: Self = Self {
        package: Address::from_static("0xf001"),
        registry: Address::from_static("0xf002"),
        desk: Address::from_static("0xf003"),
        market: Address::from_static("0xf004"),
    };

    /// A builder of calls to this deployment in `tx`.
    pub fn calls(self, tx: &mut Tx) -> Calls<'_> {
        Calls { tx, ids: self }
    }

    /// The Move type of `T` in this deployment.
    pub fn tag<T: Named>(&self) -> StructTag {
        struct_tag(self.package, T::MODULE, T::NAME)
    }

    /// What `abort` means, if it comes from this deployment's package.
    pub fn code(&self, abort: &Abort) -> Option<Code> {
        Code::of(abort).filter(|_| abort.package == self.package)
    }
}

impl Default for Deployment {
    fn default() -> Self {
        Self::LOCAL
    }
}

named! {
    "registry": Registry, Member, RootCap, AsCap, RootsSet, Registered;
    "asset": Rules, Asset;
    "redemption": Desk, Request, Delivery, Requested, Delivered, Withdrawn;
    "market": Market, Link, Seller, Listing, Sold;
}
