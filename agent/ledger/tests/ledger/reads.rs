//! Read masks, paging and errors.

use std::time::Duration;

use futures_util::TryStreamExt;
use prost::Message;
use sui_crypto::SuiSigner;
use sui_rpc::client::ResponseExt;
use sui_rpc::proto::google::rpc;
use sui_rpc::proto::sui::rpc::v2::*;
use sui_sdk_types::{Address, Digest};
use tonic::Code;

use crate::rig::*;
use crate::toy::{BOARD, Board};

#[tokio::test]
async fn an_object_has_the_fields_asked_for() {
    let mut rig = Rig::new();
    let stored = rig.object(BOARD).unwrap();
    let mut api = rig.client.ledger_client();
    let get = |paths| GetObjectRequest::new(&BOARD).with_read_mask(mask(paths));

    let plain = api.get_object(GetObjectRequest::new(&BOARD)).await.unwrap();
    assert_eq!(plain.checkpoint_height(), Some(1));
    let expected = Object::default().with_object_id(BOARD).with_version(1).with_digest(stored.digest());
    assert_eq!(*plain.get_ref().object(), expected);
    assert_eq!(*api.get_object(get("version")).await.unwrap().get_ref().object(), Object::default().with_version(1));
    let whole = api.get_object(get("*")).await.unwrap();
    assert_eq!(sui_sdk_types::Object::try_from(whole.get_ref().object()).unwrap(), stored);

    refused(api.get_object(get("colour")).await, "invalid read_mask path: colour");
    let status = api.get_object(GetObjectRequest::default().with_object_id("é")).await.unwrap_err();
    let details = rpc::Status::decode(status.details()).unwrap().details;
    let violation = &rpc::BadRequest::decode(details[0].value.as_slice()).unwrap().field_violations[0];
    assert_eq!((violation.field.as_str(), violation.reason.as_str()), ("object_id", "FIELD_INVALID"));

    let absent = GetObjectRequest::new(&Address::THREE);
    assert_eq!(api.get_object(absent.clone()).await.unwrap_err().code(), Code::NotFound);
    let batch = BatchGetObjectsRequest::default().with_requests(vec![absent.clone(), get("*")]);
    let results = api.batch_get_objects(batch).await.unwrap().into_inner().objects.into_iter();
    let results: Vec<_> = results.map(|result| result.to_result().map_err(|error| error.code)).collect();
    assert_eq!(results, [Err(Code::NotFound.into()), Ok(expected)]);
    refused(api.batch_get_objects(BatchGetObjectsRequest::default().with_requests(vec![absent; 1001])).await, "1000");
}

#[tokio::test]
async fn owned_objects_come_in_pages_by_type_and_richest_first() {
    let mut rig = Rig::new();
    let alice = rig.user(1);
    rig.note(&alice, 1).await;
    (1..=60).for_each(|mist| _ = rig.coin(alice.address, mist));
    let all = ListOwnedObjectsRequest::default().with_owner(alice.address).with_read_mask(mask("balance"));
    let list = |request| rig.client.list_owned_objects(request).map_ok(|object| object.balance).try_collect::<Vec<_>>();

    assert_eq!(list(all.clone()).await.unwrap().len(), 62);
    let coins: Vec<_> = [rig.worth(alice.gas)].into_iter().chain((1..=60).rev()).map(Some).collect();
    for (type_, expected) in [
        ("0x2::coin::Coin", coins.clone()),
        ("0x2::coin::Coin<0x2::sui::SUI>", coins),
        ("0x2::coin::Coin<0x2::sui::S>", vec![]),
        ("0x70::toy::Note", vec![None]),
        ("0x70::toy::Not", vec![]),
    ] {
        assert_eq!(list(all.clone().with_object_type(type_).with_page_size(7)).await.unwrap(), expected, "{type_}");
    }
    refused(list(all.clone().with_object_type("0x2::a::B<".repeat(100))).await, "nested");

    let page = rig.client.state_client().list_owned_objects(all.clone()).await.unwrap().into_inner();
    assert_eq!(page.objects.len(), 50);
    let other = all.with_owner(Address::THREE).with_page_token(page.next_page_token.unwrap());
    refused(rig.client.state_client().list_owned_objects(other).await, "page_token");
}

#[tokio::test]
async fn a_table_s_entries_are_listed_as_dynamic_fields() {
    let rig = Rig::new();
    let fill = |p: &mut Program| {
        for key in 0..5 {
            let note = p.note(key);
            p.on_board("pin", key, &[note]);
        }
    };
    rig.succeeds(&rig.user(1), fill).await;
    let table = rig.read::<Board>(BOARD).notes.id;
    let request = ListDynamicFieldsRequest::default().with_parent(table).with_page_size(2);
    let fields = rig.client.list_dynamic_fields(request.with_read_mask(mask("field_object.contents")));
    let fields: Vec<_> = fields.try_collect().await.unwrap();
    assert!(fields.iter().all(|field| field.field_id.is_none() && field.field_object().owner.is_none()));
    let key = |field: &DynamicField| field.field_object().contents().value()[32];
    let mut keys: Vec<_> = fields.iter().map(key).collect();
    keys.sort();
    assert_eq!(keys, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn a_transaction_reaches_a_checkpoint_and_can_be_read_back() {
    let mut rig = Rig::new();
    let alice = rig.user(1);
    let transaction = rig.build(&alice, |p| {
        let coin = p.split(5);
        p.give(coin, Address::THREE)
    });
    let get = GetTransactionRequest::new(&transaction.digest()).with_read_mask(mask("*"));
    assert_eq!(rig.client.ledger_client().get_transaction(get.clone()).await.unwrap_err().code(), Code::NotFound);
    let signed = request(&transaction, vec![alice.key.sign_transaction(&transaction).unwrap()]);
    let sent = rig.client.execute_transaction_and_wait_for_checkpoint(signed, Duration::from_secs(20)).await.unwrap();

    let read = rig.client.ledger_client().get_transaction(get).await.unwrap().into_inner().transaction.unwrap();
    assert_eq!(effects(&read), effects(sent.get_ref().transaction()));
    assert_eq!(sui_sdk_types::Transaction::try_from(read.transaction()).unwrap(), transaction);
    assert_eq!(
        (read.balance_changes[0].address(), read.balance_changes[0].amount()),
        (&*Address::THREE.to_string(), "5")
    );
    assert!(read.effects().changed_objects.iter().all(|change| change.object_type().contains("::coin::Coin<")));

    let info =
        rig.client.ledger_client().get_service_info(GetServiceInfoRequest::default()).await.unwrap().into_inner();
    assert_eq!(info.checkpoint_height, read.checkpoint);
    let genesis = rig.client.ledger_client().get_checkpoint(GetCheckpointRequest::by_sequence_number(0)).await.unwrap();
    assert_eq!(genesis.get_ref().checkpoint().digest().parse::<Digest>().unwrap(), info.chain_id().parse().unwrap());
    assert_eq!(rig.client.get_reference_gas_price().await.unwrap(), 1000);
}
