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

use crate::{Abort, Address, MoveType, StructTag, Tx, TypeTag, struct_tag};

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

/// A struct of the package.
pub trait Named {
    /// The module that declares it.
    const MODULE: &'static str;
    /// Its name there.
    const NAME: &'static str;
}

macro_rules! named {
    ($($module:literal: $($name:ident),+;)+) => {$($(
        impl Named for $name {
            const MODULE: &'static str = $module;
            const NAME: &'static str = stringify!($name);
        }

        impl MoveType for $name {
            fn type_tag(package: Address) -> TypeTag {
                struct_tag(package, Self::MODULE, Self::NAME).into()
            }
        }
    )+)+};
}

named! {
    "registry": Registry, Member, RootCap, AsCap, RootsSet, Registered;
    "asset": Rules, Asset;
    "redemption": Desk, Request, Delivery, Requested, Delivered, Withdrawn;
    "market": Market, Link, Seller, Listing, Sold;
}

/// An ISD-AS is a `u64` on the chain, and keeps its usual notation in JSON.
mod isd_as {
    use fulmar_wire::IsdAs;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(isd_as: &IsdAs, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { isd_as.serialize(serializer) } else { isd_as.0.serialize(serializer) }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IsdAs, D::Error> {
        if deserializer.is_human_readable() {
            IsdAs::deserialize(deserializer)
        } else {
            u64::deserialize(deserializer).map(IsdAs)
        }
    }
}
