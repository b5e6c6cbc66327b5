//! The record of a transaction that ran.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sui_sdk_types::{Address, Digest, Event, StructTag, Transaction, TransactionEffectsV2, UserSignature};

/// A transaction and what came of it. Its BCS is the stored form, so a change needs a migration.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Executed {
    /// What was sent.
    pub transaction: Transaction,
    /// Who signed it.
    pub signatures: Vec<UserSignature>,
    /// Whether it succeeded, its gas, and the objects that it changed.
    pub effects: TransactionEffectsV2,
    /// What it emitted. Empty if it failed.
    pub events: Vec<Event>,
    /// Its number. Each transaction is a checkpoint of its own.
    pub checkpoint: u64,
    /// The clock that it saw.
    pub timestamp_ms: u64,
    /// The types of the changed objects, except those that were wrapped before and after.
    pub types: BTreeMap<Address, StructTag>,
    /// By how many MIST each address's coins changed.
    pub balance_changes: BTreeMap<Address, i128>,
    /// How many dynamic fields it looked for, if it succeeded.
    pub field_loads: usize,
}

impl Executed {
    /// The transaction's digest.
    pub fn digest(&self) -> Digest {
        self.effects.transaction_digest
    }
}
