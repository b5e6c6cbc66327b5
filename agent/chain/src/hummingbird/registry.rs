//! Module `registry`: which account speaks for which AS.

use fulmar_wire::IsdAs;
use serde::{Deserialize, Serialize};
use sui_sdk_types::Address;

use super::isd_as;
use crate::Table;

/// The shared object that holds the trust roots and the registered ASes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registry {
    /// The object's id.
    pub id: Address,
    /// The version of the package that may use it.
    pub version: u64,
    /// Each ISD's root certificates, in DER.
    pub roots: Table<u16, Vec<Vec<u8>>>,
    /// The registered ASes, by ISD-AS.
    pub ases: Table<u64, Member>,
}

/// A registered AS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// The id of its current [`AsCap`].
    pub cap: Address,
    /// The account that registered it.
    pub owner: Address,
    /// When its certificate became valid, in Unix seconds.
    pub not_before: u64,
    /// When its certificate expires.
    pub not_after: u64,
    /// How many proofs it has given. The next one signs this number, so none can be replayed.
    pub registrations: u64,
}

/// The right to set trust roots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootCap {
    /// The object's id.
    pub id: Address,
}

/// The right to issue and deliver for an AS, until a later registration supersedes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AsCap {
    /// The object's id.
    pub id: Address,
    /// The AS.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
}

/// The event of an ISD's roots being replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootsSet {
    /// The ISD.
    pub isd: u16,
    /// How many it now has.
    pub roots: u64,
}

/// The event of a registration or its renewal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registered {
    /// The AS.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
    /// The id of its [`AsCap`].
    pub cap: Address,
    /// The account that sent the proof.
    pub owner: Address,
    /// When its certificate expires, in Unix seconds.
    pub not_after: u64,
}
