//! Gas, the faucet, and the conservation of coins.

use std::collections::BTreeSet;

use fulmar_ledger::runtime::Coin;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sui_rpc::faucet::FaucetClient;
use sui_rpc::proto::sui::rpc::v2::{GetBalanceRequest, SimulateTransactionRequest};
use sui_sdk_types::*;

use crate::rig::*;
use crate::toy::{BOARD, Board};

#[tokio::test]
async fn the_faucet_s_coins_show_in_the_balance() {
    let mut rig = Rig::new();
    let coins = FaucetClient::new(rig.ledger.url()).unwrap().request(Address::THREE).await.unwrap();
    assert_eq!(coins.iter().map(|coin| rig.worth(coin.id)).collect::<Vec<_>>(), [200 * SUI; 5]);
    for (coin_type, expected) in [("0x2::sui::SUI", 1000 * SUI), ("0x2::other::OTHER", 0)] {
        let request = GetBalanceRequest::default().with_owner("0x3").with_coin_type(coin_type);
        let response = rig.client.state_client().get_balance(request).await.unwrap();
        assert_eq!(response.get_ref().balance().balance(), expected);
    }
}

#[tokio::test]
async fn a_simulation_changes_nothing_and_tells_the_least_budget() {
    let mut rig = Rig::new();
    let alice = rig.user(1);
    let mut transaction = rig.build(&alice, |p| p.keep_new(|p| p.note(1000)));
    let before = rig.ledger.chain().objects().unwrap();
    let request =
        SimulateTransactionRequest::new(transaction.clone().into()).with_read_mask(mask("transaction.effects.bcs"));
    let response = rig.client.execution_client().simulate_transaction(request).await.unwrap();
    let simulated = effects(response.get_ref().transaction());
    assert_eq!(rig.ledger.chain().objects().unwrap(), before);

    // A failure leaves the coin's storage as it was, so the same work costs the same afterwards.
    let cost = simulated.gas_used.net_gas_usage() as u64;
    transaction.gas_payment.budget = cost - 1;
    let short = rig.submit(&alice, &transaction).await.unwrap();
    assert_eq!(short.status, ExecutionStatus::Failure { error: ExecutionError::InsufficientGas, command: None });
    (transaction.gas_payment.budget, transaction.gas_payment.objects) = (cost, vec![rig.reference(alice.gas)]);
    let enough = rig.submit(&alice, &transaction).await.unwrap();
    assert_eq!((enough.status, enough.gas_used), (ExecutionStatus::Success, simulated.gas_used));
    assert_eq!(rig.worth(alice.gas), 100 * SUI - 1_020_000 - cost);
}

/// Mostly sound commands, and some whose arguments are anything at all.
fn scramble(p: &mut Program, rng: &mut StdRng, to: Address) {
    for _ in 0..rng.random_range(1..4) {
        let number = rng.random_range(0..4);
        let wild =
            [Argument::Gas, Argument::Input(number), Argument::Result(number), Argument::NestedResult(0, number)];
        let (wild, number) = (wild[rng.random_range(0..4)], u64::from(number));
        let made = match rng.random_range(0..4) {
            0 => p.on_board("refund", number, &[]),
            1 if number == 0 => wild,
            _ => p.split(number * 1000),
        };
        match rng.random_range(0..6) {
            0 => p.command(Command::MergeCoins(MergeCoins { coin: Argument::Gas, coins_to_merge: vec![made] })),
            1 | 2 => {
                let board = p.shared(BOARD, true);
                p.call("pay", &[board, made])
            }
            3 => {
                let note = p.note(number * 100);
                p.on_board("pin", number, &[note]);
                p.keep(made)
            }
            4 => (p.keep_new(|p| p.on_board("unpin", number, &[])), p.keep(made)).1,
            _ if made == Argument::Gas => p.keep(made),
            _ => p.give(made, to),
        };
    }
}

#[tokio::test]
async fn random_transactions_conserve_coins() {
    let rig = Rig::new();
    let users = [rig.user(1), rig.user(2)];
    let (mut rng, mut burnt, mut successes, mut errors) = (StdRng::seed_from_u64(5), 0, 0, BTreeSet::new());
    for step in 0..200 {
        let (user, other) = (&users[step % 2], &users[1 - step % 2]);
        let mut transaction = rig.build(user, |p| scramble(p, &mut rng, other.address));
        let spare = rig.ledger.chain().objects().unwrap().into_iter().filter(|object| {
            *object.owner() == Owner::Address(user.address)
                && object.object_id() != user.gas
                && Coin::of(object).is_some()
        });
        transaction.gas_payment.objects.extend(spare.take(step % 3).map(|coin| rig.reference(coin.object_id())));
        if step % 11 == 0 {
            transaction.gas_payment.budget = 1_000_000 + 5_000 * step as u64;
        }
        let effects = rig.submit(user, &transaction).await.unwrap();
        match effects.status {
            ExecutionStatus::Success => successes += 1,
            ExecutionStatus::Failure { error, .. } => _ = errors.insert(format!("{error:?}")),
        }
        assert!(effects.gas_used.net_gas_usage() <= transaction.gas_payment.budget as i64);
        burnt += effects.gas_used.computation_cost + effects.gas_used.non_refundable_storage_fee;

        let objects = rig.ledger.chain().objects().unwrap();
        let coins: u64 = objects.iter().filter_map(Coin::of).map(|coin| coin.value).sum();
        let deposits: u64 = objects.iter().map(Object::storage_rebate).sum();
        assert_eq!(coins + rig.read::<Board>(BOARD).till + deposits + burnt, 200 * SUI, "step {step}");
    }
    assert!(successes > 50 && errors.len() > 4, "{successes} {errors:?}");
}
