//! What commands may do with values, and what becomes of objects.

use sui_sdk_types::CommandArgumentError as Bad;
use sui_sdk_types::*;

use crate::rig::*;
use crate::toy::{BOARD, Board, Note, PACKAGE};

fn bad(argument: u16, kind: Bad) -> ExecutionError {
    ExecutionError::CommandArgumentError { argument, kind }
}

fn aborted(error: ExecutionError) -> (Address, String, u64) {
    let ExecutionError::MoveAbort { location, code } = error else { panic!("{error:?}") };
    (location.package, location.module.to_string(), code)
}

#[tokio::test]
async fn arguments_are_held_to_move_s_rules() {
    let rig = Rig::new();
    let alice = rig.user(1);
    let (mine, frozen) = (rig.note(&alice, 1).await, rig.note(&alice, 2).await);
    let freeze = |p: &mut Program| {
        let note = p.owned(frozen);
        p.call("freeze", &[note])
    };
    rig.succeeds(&alice, freeze).await;

    type Case = fn(&mut Program, [Argument; 3]) -> Argument;
    let cases: &[(Case, ExecutionError)] = &[
        (|p, _| p.call("absent", &[]), ExecutionError::FunctionNotFound),
        (|p, _| p.call("note", &[]), ExecutionError::ArityMismatch),
        (|p, _| p.call_with("note", &[1u8]), bad(0, Bad::InvalidBcsBytes)),
        (|p, _| p.call_with("check", &[2u8]), bad(0, Bad::InvalidBcsBytes)),
        (|p, _| p.call_with("freeze", &[(Address::THREE, 0u8)]), bad(0, Bad::InvalidUsageOfPureArgument)),
        (|p, [mine, ..]| p.call("swap", &[mine, Argument::Gas]), bad(1, Bad::TypeMismatch)),
        (|p, [mine, ..]| p.call("swap", &[mine, mine]), bad(1, Bad::InvalidValueUsage)),
        (|p, [mine, frozen, _]| p.call("swap", &[mine, frozen]), bad(1, Bad::InvalidObjectByMutRef)),
        (|p, [_, frozen, _]| p.keep(frozen), bad(0, Bad::InvalidObjectByValue)),
        (|p, [mine, ..]| (p.keep(mine), p.keep(mine)).1, bad(0, Bad::ArgumentWithoutValue)),
        (|p, [.., board]| p.call("pay", &[board, Argument::Gas]), bad(1, Bad::InvalidGasCoinUsage)),
        (|p, [.., board]| p.keep(board), ExecutionError::ConsensusObjectOperationNotAllowed),
        (|p, _| p.keep(Argument::Input(99)), bad(0, Bad::IndexOutOfBounds { index: 99 })),
        (|p, _| p.keep_new(|p| p.call_with("check", &[true])), bad(0, Bad::InvalidResultArity { result: 0 })),
        (|p, _| p.keep_new(|p| p.call("badge", &[])), ExecutionError::InvalidTransferObject),
        (|p, _| p.keep_new(|p| p.pure(Address::THREE)), bad(0, Bad::TypeMismatch)),
        (|p, _| p.note(1), ExecutionError::UnusedValueWithoutDrop { result: 0, subresult: 0 }),
        // The coin has 100 SUI, but 10 of them are the budget.
        (|p, _| p.keep_new(|p| p.split(95 * SUI)), ExecutionError::InsufficientCoinBalance),
    ];
    for (case, expected) in cases {
        let write = |p: &mut Program| {
            let objects = [p.owned(mine), p.owned(frozen), p.shared(BOARD, true)];
            case(p, objects)
        };
        assert_eq!(rig.fails(&alice, write).await, *expected);
    }

    let write_to_read_only = |p: &mut Program| {
        let arguments = [p.shared(BOARD, false), p.split(1)];
        p.call("pay", &arguments)
    };
    assert_eq!(rig.fails(&alice, write_to_read_only).await, bad(0, Bad::InvalidObjectByMutRef));
    let share_old = |p: &mut Program| {
        let note = p.owned(mine);
        p.call("share", &[note])
    };
    assert_eq!(aborted(rig.fails(&alice, share_old).await), (Address::TWO, "transfer".into(), 0));
}

#[tokio::test]
async fn what_a_transaction_does_is_limited() {
    let rig = Rig::new();
    let alice = rig.user(1);
    let over = ExecutionError::MovePrimitiveRuntimeError { location: None };
    rig.succeeds(&alice, |p| p.on_board("look", 1000, &[])).await;
    assert_eq!(rig.fails(&alice, |p| p.on_board("look", 1001, &[])).await, over);
    rig.succeeds(&alice, |p| p.call_with("ring", &[0u64, 1024])).await;
    assert_eq!(rig.fails(&alice, |p| p.call_with("ring", &[0u64, 1025])).await, over);

    // An id and a length take 35 bytes.
    rig.note(&alice, 256_000 - 35).await;
    let too_big = ExecutionError::ObjectTooBig { object_size: 256_001, max_object_size: 256_000 };
    assert_eq!(rig.fails(&alice, |p| p.keep_new(|p| p.note(256_000 - 34))).await, too_big);

    let many_coins = |p: &mut Program| {
        let (amount, address) = (p.pure(1u64), p.pure(alice.address));
        for round in 0..5 {
            p.command(Command::SplitCoins(SplitCoins { coin: Argument::Gas, amounts: vec![amount; 410] }));
            let objects = (0..410).map(|index| Argument::NestedResult(2 * round, index)).collect();
            p.command(Command::TransferObjects(TransferObjects { objects, address }));
        }
    };
    assert_eq!(rig.fails(&alice, many_coins).await, over);
}

#[tokio::test]
async fn a_late_abort_undoes_everything_but_gas() {
    let rig = Rig::new();
    let (alice, bob) = (rig.user(1), rig.user(2));
    let note = rig.note(&alice, 3).await;
    let work = |ending: bool| {
        move |p: &mut Program| {
            let (note, coin) = (p.owned(note), p.split(SUI));
            p.on_board("pin", 5, &[note]);
            p.give(coin, bob.address);
            p.call_with("ring", &[0u64, 1]);
            p.call_with("check", &[ending]);
        }
    };
    let state = || {
        let objects =
            rig.ledger.chain().objects().unwrap().into_iter().filter(|object| object.object_id() != alice.gas);
        objects
            .filter_map(|object| Some((*object.owner(), object.as_struct()?.contents().to_vec())))
            .collect::<Vec<_>>()
    };
    let (before, worth) = (state(), rig.worth(alice.gas));

    let effects = rig.submit(&alice, &rig.build(&alice, work(false))).await.unwrap();
    let ExecutionStatus::Failure { error, command: Some(4) } = effects.status else { panic!("{effects:?}") };
    assert_eq!(aborted(error), (PACKAGE, "toy".into(), 7));
    assert_eq!((state(), effects.events_digest), (before.clone(), None));
    assert_eq!(worth - rig.worth(alice.gas), 1_050_000);
    assert_eq!(rig.reference(note).version(), effects.lamport_version);
    assert!(rig.ledger.chain().transaction(effects.transaction_digest).unwrap().is_some());

    rig.succeeds(&alice, work(true)).await;
    assert_ne!(state(), before);
}

#[tokio::test]
async fn an_object_is_wrapped_unwrapped_and_deleted_under_lamport_versions() {
    let rig = Rig::new();
    let (alice, bob) = (rig.user(1), rig.user(2));
    let made = rig.succeeds(&alice, |p| p.keep_new(|p| p.note(3))).await;
    let note = Address::derive_id(made.transaction_digest, 0);
    assert_eq!((created(&made), rig.reference(note).version()), (vec![note], 2));
    let operation = |effects: &TransactionEffectsV2, id| {
        effects.changed_objects.iter().find(|change| change.object_id == id).unwrap().id_operation
    };
    let table = rig.read::<Board>(BOARD).notes.id;
    let field = table.derive_dynamic_child_id(&TypeTag::U64, &9u64.to_le_bytes());

    let pin = |p: &mut Program| {
        let note = p.owned(note);
        p.on_board("pin", 9, &[note])
    };
    let pinned = rig.succeeds(&alice, pin).await;
    assert_eq!((operation(&pinned, note), operation(&pinned, field)), (IdOperation::None, IdOperation::Created));
    assert_eq!((rig.object(note), *rig.object(field).unwrap().owner()), (None, Owner::Object(table)));
    let pin_again = |p: &mut Program| {
        let note = p.note(1);
        p.on_board("pin", 9, &[note])
    };
    assert_eq!(aborted(rig.fails(&alice, pin_again).await), (Address::TWO, "dynamic_field".into(), 0));

    // Bob's coin is at version 1, and the board at 4.
    let unpinned = rig.succeeds(&bob, |p| p.keep_new(|p| p.on_board("unpin", 9, &[]))).await;
    assert_eq!((operation(&unpinned, note), operation(&unpinned, field)), (IdOperation::None, IdOperation::Deleted));
    assert_eq!([note, BOARD, bob.gas].map(|id| rig.reference(id).version()), [5; 3]);
    assert_eq!((rig.read::<Note>(note).text.len(), rig.read::<Board>(BOARD).notes.size), (3, 0));
    assert_eq!(*rig.object(BOARD).unwrap().owner(), Owner::Shared(1));

    let burn = |p: &mut Program| {
        let elements = vec![p.owned(note), p.note(1)];
        let notes = p.command(Command::MakeMoveVector(MakeMoveVector { type_: None, elements }));
        p.call("burn", &[notes])
    };
    let burnt = rig.succeeds(&bob, burn).await;
    assert_eq!((operation(&burnt, note), rig.object(note), created(&burnt)), (IdOperation::Deleted, None, vec![]));
}

#[tokio::test]
async fn reading_a_shared_object_leaves_its_version_and_the_clock_only_goes_on() {
    let rig = Rig::new();
    let alice = rig.user(1);
    let later = |p: &mut Program| {
        p.shared(BOARD, false);
        let arguments = [p.clock(), p.pure(START + 5)];
        p.call("after", &arguments)
    };
    rig.fails(&alice, later).await;
    rig.ledger.set_time(START + 5).unwrap();
    rig.ledger.set_time(START).unwrap();
    assert_eq!(rig.succeeds(&alice, later).await.unchanged_consensus_objects.len(), 2);
    assert_eq!(rig.reference(BOARD).version(), 1);
}
