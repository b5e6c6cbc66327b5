//! Gives what a transaction changed its versions, its storage cost and its effects.

use std::collections::{BTreeMap, BTreeSet};

use sui_sdk_types::{
    Address, ChangedObject, Digest, ExecutionError, ExecutionStatus, GasCostSummary, IdOperation, MoveStruct, Object,
    ObjectData, ObjectIn, ObjectOut, Owner, Transaction, TransactionEffectsV2, TransactionEvents,
    UnchangedConsensusKind, UnchangedConsensusObject,
};

use super::checks::Inputs;
use super::{Moment, Outcome};
use crate::runtime::{Changes, Coin, Fault, Result, Written, ensure};
use crate::{Executed, gas, limits};

const E_SHARED_NOT_NEW: Fault = Fault::framework("transfer", 0);

/// A transaction's changes, beside what they replace.
pub(super) struct Draft<'a> {
    pub inputs: &'a Inputs,
    pub changes: Changes,
    /// The storage cost of each object written. One that is not here keeps what it had.
    deposits: BTreeMap<Address, u64>,
}

impl<'a> Draft<'a> {
    pub fn new(inputs: &'a Inputs, changes: Changes) -> Self {
        Self { inputs, changes, deposits: BTreeMap::new() }
    }

    fn before(&self, id: &Address) -> Option<&Object> {
        self.inputs.get(id).map(|input| &input.object).or_else(|| self.changes.fields.get(id)?.as_ref())
    }

    /// Everything that is made, written, wrapped or deleted.
    fn touched(&self) -> BTreeSet<Address> {
        let Changes { created, deleted, written, .. } = &self.changes;
        let mutable = self.inputs.iter().filter(|(_, input)| input.mutable).map(|(id, _)| id);
        created.iter().chain(deleted).chain(written.keys()).chain(mutable).copied().collect()
    }

    /// The rules that Sui applies to a transaction as a whole.
    pub fn check(&self) -> Result<()> {
        let Changes { created, deleted, written, events, .. } = &self.changes;
        let within = events.len() <= limits::EVENTS && created.len().max(deleted.len()) <= limits::NEW_OBJECTS;
        ensure(within, ExecutionError::MovePrimitiveRuntimeError { location: None })?;
        for id in &self.touched() {
            let was_shared = self.before(id).is_some_and(|object| matches!(object.owner(), Owner::Shared(_)));
            let is_shared = written.get(id).is_some_and(|object| matches!(object.owner, Owner::Shared(_)));
            ensure(!is_shared || was_shared || created.contains(id), E_SHARED_NOT_NEW)?;
            ensure(
                !was_shared || is_shared || deleted.contains(id),
                ExecutionError::ConsensusObjectOperationNotAllowed,
            )?;
        }
        let largest = written.values().map(|object| object.contents.len()).max().unwrap_or(0);
        let (object_size, max_object_size) = (largest as u64, limits::OBJECT_SIZE as u64);
        ensure(object_size <= max_object_size, ExecutionError::ObjectTooBig { object_size, max_object_size })
    }

    /// Charges for the storage of everything written.
    pub fn price_storage(&mut self) {
        for (id, written) in &self.changes.written {
            let object = object(written, 0, written.owner, Digest::ZERO, 0);
            let size = bcs::serialized_size(&object).unwrap_or(limits::OBJECT_SIZE);
            self.deposits.insert(*id, size as u64 * gas::BYTE_PRICE);
        }
    }

    pub fn gas(&self, computation: u64) -> GasCostSummary {
        let replaced = |id: &&Address| self.deposits.contains_key(id) || !self.changes.written.contains_key(id);
        let released =
            self.touched().iter().filter(replaced).filter_map(|id| self.before(id)).map(Object::storage_rebate).sum();
        let kept = gas::kept(released);
        GasCostSummary::new(computation, self.deposits.values().sum(), released - kept, kept)
    }

    pub fn finish(
        self,
        transaction: Transaction,
        status: ExecutionStatus,
        gas_used: GasCostSummary,
        now: Moment,
    ) -> Outcome {
        let digest = transaction.digest();
        let version = 1 + self.inputs.values().map(|input| input.object.version()).max().unwrap_or(0);
        let (mut written, mut removed, mut changed_objects) = (Vec::new(), Vec::new(), Vec::new());
        let (mut types, mut balance_changes) = (BTreeMap::new(), BTreeMap::new());
        for id in self.touched() {
            let before = self.before(&id);
            let after = self.changes.written.get(&id).map(|written| {
                let owner = match written.owner {
                    Owner::Shared(_) => before.map_or(Owner::Shared(version), |object| *object.owner()),
                    other => other,
                };
                let deposit = self.deposits.get(&id).copied().or(before.map(Object::storage_rebate));
                object(written, version, owner, digest, deposit.unwrap_or(0))
            });
            for (object, sign) in before.map(|old| (old, -1)).into_iter().chain(after.as_ref().map(|new| (new, 1))) {
                types.extend(object.as_struct().map(|data| (id, data.object_type().clone())));
                if let (Owner::Address(owner), Some(coin)) = (object.owner(), Coin::of(object)) {
                    *balance_changes.entry(*owner).or_insert(0) += sign * i128::from(coin.value);
                }
            }
            changed_objects.push(self.change(id, before, after.as_ref()));
            match after {
                Some(object) => written.push(object),
                None => removed.push(id),
            }
        }
        balance_changes.retain(|_, change| *change != 0);

        let gas_coin = transaction.gas_payment.objects.first().map(|coin| *coin.object_id());
        let sources: BTreeSet<_> = self.inputs.values().map(|input| input.object.previous_transaction()).collect();
        let unchanged_consensus_objects = self.read_shared();
        let events = TransactionEvents(self.changes.events);
        let effects = TransactionEffectsV2 {
            status,
            epoch: now.epoch,
            gas_used,
            transaction_digest: digest,
            gas_object_index: changed_objects.iter().position(|c| Some(c.object_id) == gas_coin).map(|i| i as u32),
            events_digest: (!events.0.is_empty()).then(|| events.digest()),
            dependencies: sources.into_iter().filter(|source| *source != Digest::ZERO).collect(),
            lamport_version: version,
            changed_objects,
            unchanged_consensus_objects,
            auxiliary_data_digest: None,
        };
        let executed = Executed {
            transaction,
            signatures: Vec::new(),
            effects,
            events: events.0,
            checkpoint: now.checkpoint,
            timestamp_ms: now.timestamp_ms,
            types,
            balance_changes,
            field_loads: self.changes.fields.len(),
        };
        Outcome { executed, written, removed }
    }

    fn change(&self, object_id: Address, before: Option<&Object>, after: Option<&Object>) -> ChangedObject {
        ChangedObject {
            object_id,
            input_state: before.map_or(ObjectIn::NotExist, |object| ObjectIn::Exist {
                version: object.version(),
                digest: object.digest(),
                owner: *object.owner(),
            }),
            output_state: after.map_or(ObjectOut::NotExist, |object| ObjectOut::ObjectWrite {
                digest: object.digest(),
                owner: *object.owner(),
            }),
            id_operation: if self.changes.created.contains(&object_id) {
                IdOperation::Created
            } else if self.changes.deleted.contains(&object_id) {
                IdOperation::Deleted
            } else {
                IdOperation::None
            },
        }
    }

    fn read_shared(&self) -> Vec<UnchangedConsensusObject> {
        let read = self.inputs.values().filter(|input| !input.mutable).map(|input| &input.object);
        read.filter(|object| matches!(object.owner(), Owner::Shared(_)))
            .map(|object| UnchangedConsensusObject {
                object_id: object.object_id(),
                kind: UnchangedConsensusKind::ReadOnlyRoot { version: object.version(), digest: object.digest() },
            })
            .collect()
    }
}

pub(crate) fn object(written: &Written, version: u64, owner: Owner, transaction: Digest, deposit: u64) -> Object {
    let Written { type_, contents, .. } = written;
    let data = MoveStruct::new(type_.struct_tag(), type_.abilities.store, version, contents.clone());
    Object::new(ObjectData::Struct(data.expect("an object starts with its id")), owner, transaction, deposit)
}
