//! The ledger's records as protobuf messages, with only the fields that a mask names.

use sui_rpc::field::FieldMaskTree;
use sui_rpc::merge::Merge;
use sui_rpc::proto::sui::rpc::v2 as proto;
use sui_rpc::proto::timestamp_ms_to_proto;
use sui_sdk_types::hash::Hasher;
use sui_sdk_types::{BalanceChange, Digest, Object, StructTag, TransactionEffects, TransactionEvents};

use crate::Executed;
use crate::runtime::Coin;
use crate::store::Emitted;

pub(super) fn object(object: Object, mask: &FieldMaskTree) -> proto::Object {
    let balance = Coin::of(&object).filter(|_| mask.contains("balance")).map(|coin| coin.value);
    let mut message = proto::Object::merge_from(object, mask);
    message.balance = balance;
    message
}

pub(super) fn transaction(executed: &Executed, mask: &FieldMaskTree) -> proto::ExecutedTransaction {
    let mut message = proto::ExecutedTransaction::default();
    message.digest = mask.contains("digest").then(|| executed.digest().to_string());
    message.transaction =
        mask.subtree("transaction").map(|mask| Merge::merge_from(executed.transaction.clone(), &mask));
    if let Some(mask) = mask.subtree("signatures") {
        message.signatures = executed.signatures.iter().map(|one| Merge::merge_from(one.clone(), &mask)).collect();
    }
    message.effects = mask.subtree("effects").map(|mask| effects(executed, &mask));
    message.events = (mask.subtree("events").filter(|_| !executed.events.is_empty()))
        .map(|mask| Merge::merge_from(TransactionEvents(executed.events.clone()), &mask));
    message.checkpoint = mask.contains("checkpoint").then_some(executed.checkpoint);
    message.transaction_index = mask.contains("transaction_index").then_some(0);
    message.timestamp = mask.contains("timestamp").then(|| timestamp_ms_to_proto(executed.timestamp_ms));
    if mask.contains("balance_changes") {
        let change = |(&address, &amount)| BalanceChange { address, coin_type: StructTag::sui().into(), amount }.into();
        message.balance_changes = executed.balance_changes.iter().map(change).collect();
    }
    message
}

fn effects(executed: &Executed, mask: &FieldMaskTree) -> proto::TransactionEffects {
    let effects = TransactionEffects::V2(Box::new(executed.effects.clone()));
    let mut message = proto::TransactionEffects::merge_from(&effects, mask);
    for change in message.changed_objects.iter_mut().chain(&mut message.gas_object) {
        change.object_type = change.object_id().parse().ok().and_then(|id| executed.types.get(&id)).map(String::from);
    }
    message
}

pub(super) fn event(emitted: Emitted, mask: &FieldMaskTree) -> proto::Event {
    let mut message = proto::Event::merge_from(emitted.event, mask);
    message.checkpoint = mask.contains("checkpoint").then(|| emitted.position.checkpoint());
    message.transaction_digest = mask.contains("transaction_digest").then(|| emitted.transaction.to_string());
    message.transaction_index = mask.contains("transaction_index").then_some(0);
    message.event_index = mask.contains("event_index").then(|| emitted.position.event_index());
    message
}

/// The checkpoint that holds a transaction. No validator has signed it.
pub(super) fn checkpoint(chain: Digest, executed: &Executed, mask: &FieldMaskTree) -> proto::Checkpoint {
    let number = executed.checkpoint;
    let digest =
        if number == 0 { chain } else { Hasher::digest([*chain.inner(), *executed.digest().inner()].concat()) };
    let mut message = proto::Checkpoint::default();
    message.sequence_number = mask.contains("sequence_number").then_some(number);
    message.digest = mask.contains("digest").then(|| digest.to_string());
    message.summary = mask.subtree("summary").map(|mask| {
        let mut summary = proto::CheckpointSummary::default();
        summary.epoch = mask.contains("epoch").then_some(executed.effects.epoch);
        summary.sequence_number = mask.contains("sequence_number").then_some(number);
        summary.timestamp = mask.contains("timestamp").then(|| timestamp_ms_to_proto(executed.timestamp_ms));
        summary
    });
    message.transactions.extend(mask.subtree("transactions").map(|mask| transaction(executed, &mask)));
    message
}
