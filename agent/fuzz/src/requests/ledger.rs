//! What `fulmar ledger` takes from its clients.

use std::collections::BTreeSet;

use fulmar_ledger::{Chain, Error};
use prost::Message;
use sui_rpc::field::{FieldMask, FieldMaskUtil};
use sui_rpc::proto::sui::rpc::v2 as proto;
use sui_sdk_types::{Input, ObjectReference, Transaction, TransactionKind};
use tonic::Code;

use super::grpc::{RUNTIME, call};
use super::world::{MARKET, WORLD};
use crate::input::step;

const METHODS: [&str; 16] = [
    "LedgerService/GetServiceInfo",
    "LedgerService/GetObject",
    "LedgerService/BatchGetObjects",
    "LedgerService/GetTransaction",
    "LedgerService/BatchGetTransactions",
    "LedgerService/GetCheckpoint",
    "LedgerService/GetEpoch",
    "LedgerService/ListEvents",
    "StateService/ListOwnedObjects",
    "StateService/ListDynamicFields",
    "StateService/GetBalance",
    "StateService/ListBalances",
    "SubscriptionService/SubscribeEvents",
    "SubscriptionService/SubscribeCheckpoints",
    "TransactionExecutionService/ExecuteTransaction",
    "TransactionExecutionService/SimulateTransaction",
];

/// A byte for the method, and its request. No request may make the ledger blame itself.
pub fn request(input: &[u8]) -> bool {
    let Some((&method, message)) = input.split_first() else { return false };
    let (channel, path) =
        (WORLD.channel.clone(), format!("/sui.rpc.v2.{}", METHODS[usize::from(method) % METHODS.len()]));
    let Err(status) = RUNTIME.block_on(call(channel, &path, message.to_vec())) else { return true };
    let is_refusal = [Code::InvalidArgument, Code::NotFound, Code::Unimplemented].contains(&status.code());
    assert!(is_refusal || status.message().starts_with("failed to decode Protobuf"), "{path}: {status:?}");
    false
}

pub fn request_seeds() -> Vec<Vec<u8>> {
    let seed = |method: &str, message: &[u8]| {
        step(
            [METHODS.iter().position(|known| method.ends_with(&known[known.find('/').unwrap()..])).unwrap() as u8],
            message,
        )
    };
    let mut seeds = BTreeSet::from_iter(WORLD.history.iter().map(|it| seed(&it.path, &it.request)));
    seeds.extend((0..METHODS.len() as u8).map(|method| vec![method]));

    let (all, last) = (FieldMask::from_str("*"), history(&WORLD.ledger.chain()).pop().unwrap());
    let event_type =
        proto::EventTypeFilter::default().with_event_type(MARKET.tag::<fulmar_chain::hummingbird::Sold>().to_string());
    let literal = proto::EventLiteral::default().with_event_type(event_type);
    let filter =
        proto::EventFilter::default().with_terms(vec![proto::EventTerm::default().with_literals(vec![literal])]);
    let options = proto::QueryOptions::default().with_limit(2).with_after(vec![0; 8]);
    let events = proto::ListEventsRequest::default().with_filter(filter.clone()).with_options(options);
    let digests = vec![last.digest().to_string()];
    seeds.extend([
        seed("/GetObject", &proto::GetObjectRequest::new(&MARKET.market).with_read_mask(all.clone()).encode_to_vec()),
        seed(
            "/GetCheckpoint",
            &proto::GetCheckpointRequest::by_sequence_number(9).with_read_mask(all.clone()).encode_to_vec(),
        ),
        seed(
            "/BatchGetTransactions",
            &proto::BatchGetTransactionsRequest::default()
                .with_digests(digests)
                .with_read_mask(all.clone())
                .encode_to_vec(),
        ),
        seed("/ListEvents", &events.with_read_mask(all).encode_to_vec()),
        seed("/ListBalances", &proto::ListBalancesRequest::default().with_owner(last.sender).encode_to_vec()),
        seed("/SubscribeEvents", &proto::SubscribeEventsRequest::default().with_filter(filter).encode_to_vec()),
    ]);
    seeds.into_iter().collect()
}

fn history(chain: &Chain) -> Vec<Transaction> {
    (0..=chain.height()).map(|number| chain.checkpoint(number).unwrap().unwrap().transaction).collect()
}

/// A transaction in BCS, which is simulated with the present versions of its objects.
pub fn transaction(input: &[u8]) -> bool {
    let Ok(mut transaction) = bcs::from_bytes::<Transaction>(input) else { return false };
    let chain = WORLD.ledger.chain();
    let refresh = |reference: &mut ObjectReference| {
        if let Some(object) = chain.object(*reference.object_id()).unwrap() {
            *reference = ObjectReference::new(object.object_id(), object.version(), object.digest());
        }
    };
    transaction.gas_payment.objects.iter_mut().for_each(refresh);
    if let TransactionKind::ProgrammableTransaction(program) = &mut transaction.kind {
        for input in &mut program.inputs {
            if let Input::ImmutableOrOwned(reference) = input {
                refresh(reference);
            }
        }
    }
    match chain.simulate(transaction) {
        Ok(executed) => {
            assert!(
                executed.balance_changes.values().all(|change| change.unsigned_abs() < 1 << 50),
                "money from nothing"
            );
            executed.effects.status == sui_sdk_types::ExecutionStatus::Success
        }
        Err(Error::Refused(_)) => false,
        Err(error) => panic!("{error}"),
    }
}

pub fn transaction_seeds() -> Vec<Vec<u8>> {
    history(&WORLD.ledger.chain()).iter().map(|transaction| bcs::to_bytes(transaction).unwrap()).collect()
}
