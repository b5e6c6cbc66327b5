//! Transactions that a validator would not sign.

use std::time::Duration;

use fulmar_ledger::runtime::Clock;
use fulmar_ledger::{Options, gas};
use sui_crypto::SuiSigner;
use sui_crypto::secp256k1::Secp256k1PrivateKey;
use sui_crypto::secp256r1::Secp256r1PrivateKey;
use sui_sdk_types::*;

use crate::rig::*;
use crate::toy::{BOARD, Board};

#[tokio::test]
async fn each_scheme_signs_only_for_its_own_address_and_bytes() {
    let rig = Rig::new();
    let other = rig.user(9);
    let k1 = rig.user_with(Secp256k1PrivateKey::new([2; 32]).unwrap().into());
    let r1 = rig.user_with(Secp256r1PrivateKey::new([3; 32]).into());
    for user in [rig.user(1), k1, r1] {
        let transaction = rig.build(&user, |p| p.give(Argument::Gas, other.address));
        let own = user.key.sign_transaction(&transaction).unwrap();
        let of_other_bytes = user.key.sign_transaction(&rig.build(&user, |p| p.keep(Argument::Gas))).unwrap();
        rig.refuses(&other, &transaction, "is absent").await;
        refused(rig.send(&transaction, vec![of_other_bytes]).await, "is not valid");
        refused(rig.send(&transaction, vec![]).await, "expected 1");
        refused(rig.send(&transaction, vec![own.clone(), own.clone()]).await, "expected 1");
        rig.send(&transaction, vec![own]).await.unwrap();
        assert_eq!(*rig.object(user.gas).unwrap().owner(), Owner::Address(other.address));
    }
}

#[tokio::test]
async fn another_s_gas_needs_their_signature() {
    let rig = Rig::new();
    let (alice, bob) = (rig.user(1), rig.user(2));
    let mut transaction = rig.build(&alice, |p| p.call_with("check", &[true]));
    transaction.gas_payment.objects = vec![rig.reference(bob.gas)];
    rig.refuses(&alice, &transaction, "is not owned by").await;
    transaction.gas_payment.owner = bob.address;
    rig.refuses(&alice, &transaction, "expected 2").await;
    let both = [&alice, &bob].map(|user| user.key.sign_transaction(&transaction).unwrap());
    rig.send(&transaction, both.into()).await.unwrap();
    assert!(rig.worth(alice.gas) == 100 * SUI && rig.worth(bob.gas) < 100 * SUI);
}

#[tokio::test]
async fn an_input_must_be_the_sender_s_and_as_it_is_now() {
    let rig = Rig::new();
    let (alice, bob) = (rig.user(1), rig.user(2));
    let note = rig.note(&alice, 1).await;
    let stale = rig.reference(note);
    rig.succeeds(&alice, |p| p.owned(note)).await;
    let pinned = rig.succeeds(&bob, |p| {
        let note = p.note(1);
        p.on_board("pin", 0, &[note])
    });
    pinned.await;
    let field = rig.read::<Board>(BOARD).notes.id.derive_dynamic_child_id(&TypeTag::U64, &[0; 8]);

    rig.refuses(&bob, &rig.build(&bob, |p| p.owned(note)), "is not owned by").await;
    let owned = Input::ImmutableOrOwned;
    let shared = |id, since, mutable: bool| Input::Shared(SharedInput::new(id, since, mutable));
    for (input, words) in [
        (owned(stale), "not available for consumption"),
        (owned(ObjectReference::new(note, rig.reference(note).version(), Digest::ZERO)), "invalid object digest"),
        (owned(ObjectReference::new(Address::THREE, 1, Digest::ZERO)), "could not find"),
        (owned(rig.reference(BOARD)), "given as an owned one"),
        (owned(rig.reference(field)), "given as an owned one"),
        (owned(rig.reference(Address::TWO)), "given as an owned one"),
        (owned(rig.reference(alice.gas)), "twice"),
        (shared(note, 1, true), "is not shared"),
        (shared(BOARD, 2, true), "is not shared"),
        (shared(Clock::ID, 1, true), "only be given as immutable"),
    ] {
        rig.refuses(&alice, &rig.build(&alice, |p| p.input(input)), words).await;
    }
}

#[tokio::test]
async fn gas_must_be_coins_that_cover_a_sound_budget() {
    let rig = Rig::new();
    let alice = rig.user(1);
    let (note, small) = (rig.note(&alice, 1).await, rig.coin(alice.address, SUI));
    let good = rig.build(&alice, |p| p.call_with("check", &[true]));
    let payment = || good.gas_payment.clone();
    for (gas_payment, words) in [
        (GasPayment { objects: vec![], ..payment() }, "no gas coin"),
        (GasPayment { objects: vec![rig.reference(note)], ..payment() }, "cannot pay for gas"),
        (GasPayment { objects: vec![rig.reference(small)], ..payment() }, "lower than the needed amount"),
        (GasPayment { price: gas::PRICE - 1, ..payment() }, "under the reference gas price"),
        (GasPayment { price: u64::MAX, ..payment() }, "gas budget"),
        (GasPayment { budget: 999_999, ..payment() }, "gas budget"),
        (GasPayment { budget: gas::MAX_BUDGET + 1, ..payment() }, "gas budget"),
    ] {
        rig.refuses(&alice, &Transaction { gas_payment, ..good.clone() }, words).await;
    }
    rig.submit(&alice, &good).await.unwrap();
}

#[tokio::test]
async fn a_transaction_expires_with_its_epoch_unless_it_ran() {
    let rig = Rig::new();
    let (alice, bob) = (rig.user(1), rig.user(2));
    let [early, late] = [&alice, &bob]
        .map(|user| Transaction { expiration: TransactionExpiration::Epoch(0), ..rig.build(user, |p| p.clock()) });
    rig.ledger.advance(Duration::from_millis(86_399_999)).unwrap();
    let first = rig.submit(&alice, &early).await.unwrap();
    rig.ledger.advance(Duration::from_millis(1)).unwrap();
    rig.refuses(&bob, &late, "has expired").await;
    assert_eq!(rig.submit(&alice, &early).await.unwrap(), first);
}

#[tokio::test]
async fn sizes_are_limited() {
    let rig = Rig::new();
    let alice = rig.user(1);
    let checks = |count| move |p: &mut Program| (0..count).for_each(|_| _ = p.call_with("check", &[true]));
    let blobs = |count, size| move |p: &mut Program| (0..count).for_each(|n| _ = p.input(Input::Pure(vec![n; size])));
    rig.succeeds(&alice, checks(1023)).await;
    rig.refuses(&alice, &rig.build(&alice, checks(1024)), "number of commands").await;
    rig.succeeds(&alice, blobs(7, 16_383)).await;
    rig.refuses(&alice, &rig.build(&alice, blobs(1, 16_384)), "pure argument").await;
    rig.refuses(&alice, &rig.build(&alice, blobs(8, 16_383)), "size of a transaction").await;
}

#[tokio::test]
async fn in_flight_together_the_same_bytes_run_once_and_rivals_for_a_coin_have_one_winner() {
    let finality = Duration::from_millis(50);
    let rig = Rig::with(Options { finality, ..options() });
    let alice = rig.user(1);
    let pay = |amount| rig.build(&alice, |p| p.keep_new(|p| p.split(amount)));

    let (transaction, height, began) = (pay(1), rig.ledger.chain().height(), std::time::Instant::now());
    let (first, second) = tokio::join!(rig.submit(&alice, &transaction), rig.submit(&alice, &transaction));
    assert!(began.elapsed() >= finality);
    assert_eq!(first.unwrap(), second.unwrap());
    assert_eq!(rig.ledger.chain().height(), height + 1);

    let (one, other) = (pay(2), pay(3));
    match tokio::join!(rig.submit(&alice, &one), rig.submit(&alice, &other)) {
        (Ok(_), loser) | (loser, Ok(_)) => refused(loser, "not available for consumption"),
        neither => panic!("{neither:?}"),
    }
}
