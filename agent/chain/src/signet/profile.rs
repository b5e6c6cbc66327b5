//! Module `profile`: a notifier's offer.

use serde::{Deserialize, Serialize};

use super::{Endpoint, Schedule};
use crate::{Address, Id, Table, Uid};

/// Where a notifier sends from, its terms, and the witnesses that it trusts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// The object's id.
    pub id: Uid,
    /// The package's version.
    pub version: u64,
    /// The notifier's account.
    pub owner: Address,
    /// The notifier's address.
    pub source: Endpoint,
    /// They never change.
    pub terms: Terms,
    /// As they were when last added.
    pub witnesses: Vec<Schedule>,
    /// All that were ever asked for, numbered from 0.
    pub subscriptions: Table<u64, Id>,
}

impl Profile {
    /// The most witnesses in a profile.
    pub const MAX_WITNESSES: usize = 32;

    /// Its copy of a witness's schedule.
    pub fn schedule_of(&self, witness: Address) -> Option<&Schedule> {
        self.witnesses.iter().find(|schedule| schedule.witness == witness)
    }
}

/// Amounts are MIST, and durations ms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// What the recipient pays for a term.
    pub fee: u64,
    /// What the notifier stakes on each subscription.
    pub deposit: u64,
    /// What the recipient stakes on each challenge.
    pub bond: u64,
    /// How long a subscription lasts.
    pub term: u64,
    /// How soon after an event its notification must pass a witness.
    pub sla: u64,
    /// How long after an event it can be challenged.
    pub window: u64,
    /// How long the notifier has to dispute, once the keys are due.
    pub timeout: u64,
}

/// Event: there is a new profile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileCreated {
    /// Its id.
    pub profile: Address,
    /// The notifier's account.
    pub owner: Address,
}

/// Event: a profile has copied a witness's schedule, for the first time or again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WitnessAdded {
    /// The profile.
    pub profile: Address,
    /// The witness.
    pub witness: Address,
}
