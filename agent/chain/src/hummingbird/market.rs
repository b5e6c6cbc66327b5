//! Module `market`: assets on sale, on one shelf for each link.

use std::fmt;

use fulmar_wire::{InterfaceId, IsdAs};
use serde::{Deserialize, Serialize};
use sui_sdk_types::Address;

use super::{Asset, Slice, isd_as};
use crate::Table;

/// The shared object that holds everything on sale.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Market {
    /// The object's id.
    pub id: Address,
    /// The version of the package that may use it.
    pub version: u64,
    /// The next listing's number.
    pub next: u64,
    /// The registered sellers.
    pub sellers: Table<Address, Seller>,
    /// The listings, by link and then by number. A shelf is never removed.
    pub shelves: Table<Link, Table<u64, Listing>>,
}

/// One direction of one interface of an AS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Link {
    /// The AS.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
    /// The interface.
    pub interface: InterfaceId,
    /// Whether traffic enters the AS there.
    pub ingress: bool,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direction = if self.ingress { "ingress" } else { "egress" };
        write!(f, "{direction} {} of {}", self.interface, self.isd_as)
    }
}

/// A seller's account with the market.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seller {
    /// The MIST that wait to be collected.
    pub balance: u64,
    /// The MIST that it has ever earned.
    pub earned: u128,
    /// How many sales it has made.
    pub sales: u64,
    /// The shelves that it has ever listed on.
    pub links: Table<Link, bool>,
}

/// An asset on sale.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// Who is paid.
    pub seller: Address,
    /// MIST per Mbit/s and hour.
    pub price: u64,
    /// What is on sale.
    pub asset: Asset,
}

impl Listing {
    /// What `slice` of it costs in MIST; `None` if no coin could hold that.
    pub fn cost(&self, slice: Slice) -> Option<u64> {
        slice.cost(self.price)
    }
}

/// The event of a sale.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sold {
    /// The shelf.
    pub link: Link,
    /// The listing's number.
    pub listing: u64,
    /// Who was paid.
    pub seller: Address,
    /// Who paid.
    pub buyer: Address,
    /// The slice's first second, in Unix time.
    pub start: u64,
    /// The second after its last.
    pub end: u64,
    /// Its bandwidth in kbit/s.
    pub bandwidth: u64,
    /// The MIST paid.
    pub cost: u64,
}
