//! Module `witness`: key chains, and the keys disclosed so far. Times are Unix ms.

use fulmar_wire::{IsdAs, WireError, signet};
use serde::{Deserialize, Serialize};

use super::isd_as;
use crate::{Address, Table, Uid};

/// A witness, which is trusted by its id: anybody can register any ISD-AS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    /// The object's id.
    pub id: Uid,
    /// The package's version.
    pub version: u64,
    /// The account that adds chains.
    pub owner: Address,
    /// The AS that it claims to be.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
    /// How long one key stamps.
    pub interval: u64,
    /// How long after its interval a key is released.
    pub delay: u64,
    /// How many keys a chain has.
    pub length: u64,
    /// The first chain of the latest run without a gap.
    pub first: u64,
    /// One past the last chain.
    pub next: u64,
    /// The chains by number.
    pub chains: Table<u64, Chain>,
    /// Disclosed keys by the number of their interval, `ts / interval`.
    pub keys: Table<u64, Vec<u8>>,
}

impl Witness {
    /// How far past the last disclosed key one disclosure may go.
    pub const MAX_STEP: u64 = 256;

    /// When it uses and releases its keys. The package admits no witness for which this fails.
    pub const fn timing(&self) -> Result<signet::Schedule, WireError> {
        signet::Schedule::new(self.interval, self.delay, self.length)
    }

    /// The copy that a profile would take now.
    pub const fn schedule(&self) -> Schedule {
        let Self { id, isd_as, interval, delay, .. } = *self;
        let span = self.length.saturating_mul(interval);
        let (from, until) = (self.first.saturating_mul(span), self.next.saturating_mul(span));
        Schedule { witness: id, isd_as, interval, delay, from, until }
    }
}

/// One key chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    /// K_0.
    pub anchor: Vec<u8>,
    /// The index of the last disclosed key, or 0.
    pub last: u64,
}

/// What a profile and a subscription keep of a witness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// The witness's id.
    pub witness: Address,
    /// Its AS.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
    /// How long one key stamps.
    pub interval: u64,
    /// How long after its interval a key is released.
    pub delay: u64,
    /// The first time that had a chain when the copy was made.
    pub from: u64,
    /// The first time after that without one.
    pub until: u64,
}

impl Schedule {
    /// The longest time from a stamp to the release of its key.
    pub const fn lag(&self) -> u64 {
        self.interval.saturating_add(self.delay)
    }

    /// Whether every time from `begin` to `end`, both included, has a chain.
    pub const fn covers(&self, begin: u64, end: u64) -> bool {
        self.from <= begin && end < self.until
    }
}

/// Event: there is a new witness.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WitnessRegistered {
    /// Its id.
    pub witness: Address,
    /// Who registered it.
    pub owner: Address,
    /// Its AS.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
}

/// Event: a witness has a new chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChainAdded {
    /// The witness.
    pub witness: Address,
    /// The chain's number.
    pub chain: u64,
    /// K_0.
    pub anchor: Vec<u8>,
}

/// Event: a key is public, and with it all earlier ones of its chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disclosed {
    /// The witness.
    pub witness: Address,
    /// The chain's number.
    pub chain: u64,
    /// The key's index in it.
    pub index: u64,
    /// The key.
    pub key: Vec<u8>,
}
