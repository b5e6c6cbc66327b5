//! A payment is made once, whatever is lost.

use std::collections::HashSet;
use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use fulmar_chain::hummingbird::Deployment;
use fulmar_chain::testing::Cut;
use fulmar_chain::{Cause, Coin, Config, Error, Mist, StructTag, Tx};
use fulmar_ledger::Options;
use fulmar_wire::{ClockOffset, UnixTime};
use futures_util::future::join_all;

use crate::{PAYEE, SUI, World, payment};

#[tokio::test]
async fn a_receipt_accounts_for_every_mist() {
    let world = World::new().await;
    let wallet = world.wallet();
    let receipt = wallet.send(&payment(SUI)).await.unwrap();
    let [coin] = receipt.created(&StructTag::gas_coin())[..] else { panic!("{receipt:?}") };
    assert_eq!(world.client().object::<Coin>(coin).await.unwrap().value.balance, SUI);
    assert!(receipt.gas > 0);
    assert_eq!(world.client().balance(wallet.address()).await.unwrap(), 99 * SUI - receipt.gas as u64);
}

#[tokio::test]
async fn a_node_without_old_objects_does_not_hold_a_sender_up() {
    let world = World::new().await;
    world.ledger.prune_objects();
    let wallet = world.wallet_with(Config { timeout: Duration::from_secs(600), ..Config::at(world.proxy.url()) });
    tokio::time::timeout(Duration::from_secs(60), wallet.send(&payment(SUI))).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_cut_at_any_request_leaves_one_payment() {
    let world = World::new().await;
    let mut paid = 0;
    for cut in [Cut::Request, Cut::Answer].into_iter().chain((0..5).map(Cut::AnswerAfter)) {
        world.proxy.cut(cut);
        world.wallet().send(&payment(SUI)).await.unwrap();
        paid += 1;
        assert_eq!((world.proxy.cuts(), world.paid().await), (paid, paid as u64 * SUI), "{cut:?}");
    }
    let sent = world.proxy.transactions();
    assert!(sent.len() > paid, "nothing was sent again");
    assert_eq!(HashSet::<_>::from_iter(sent).len(), paid);
}

#[tokio::test]
async fn building_anew_after_a_lost_answer_pays_twice() {
    let world = World::new().await;
    world.proxy.fail(Cut::Answer);
    world.kill_at_cut(world.wallet().send(&payment(SUI))).await;
    world.stranger().send(&payment(SUI)).await.unwrap();
    assert_eq!(world.paid().await, 2 * SUI);
}

#[tokio::test]
async fn after_a_kill_the_record_comes_back_with_its_outcome_until_acknowledged() {
    for (cut, paid_at_kill) in [(Cut::Request, 0), (Cut::Answer, SUI)] {
        let world = World::new().await;
        let journal = || world.wallet().journal::<String>("shop");
        world.proxy.fail(cut);
        world.kill_at_cut(journal().send(&payment(SUI), "order 7".into())).await;
        assert_eq!(world.paid().await, paid_at_kill);

        let held = journal().recover().await.unwrap();
        assert_eq!((held.len(), held[0].record.as_str()), (1, "order 7"));
        assert_eq!(held[0].outcome.as_ref().unwrap().digest, world.proxy.transactions()[0]);
        assert!(journal().recover().await.unwrap().is_empty(), "two holders at once");
        drop(held);
        journal().recover().await.unwrap().pop().unwrap().acknowledge().unwrap();
        assert!(journal().recover().await.unwrap().is_empty());
        assert_eq!(world.paid().await, SUI);
    }
}

#[tokio::test]
async fn the_next_sender_settles_what_another_left_and_keeps_the_outcome_for_it() {
    let world = World::new().await;
    drop(world.wallet().journal("first").prepare(&payment(SUI), 1).await.unwrap());
    let second = world.wallet().journal("second");
    second.send(&payment(2 * SUI), 2).await.unwrap().acknowledge().unwrap();
    assert_eq!(world.paid().await, 3 * SUI);
    assert!(second.recover().await.unwrap().is_empty());
    let first = world.wallet().journal::<u8>("first").recover().await.unwrap();
    assert_eq!(first.iter().map(|it| (it.record, it.outcome.is_ok())).collect::<Vec<_>>(), [(1, true)]);
}

#[tokio::test]
async fn an_outage_is_reported_as_doubt_and_settled_later() {
    let world = World::new().await;
    let journal = world.hasty_wallet().journal("shop");
    world.proxy.fail(Cut::Answer);
    let error = journal.send(&payment(SUI), ()).await.unwrap_err();
    assert!(matches!(&error, Error::InDoubt { file, .. } if file.exists()), "{error}");
    world.proxy.restore();
    assert!(journal.recover().await.unwrap()[0].outcome.is_ok());
    assert_eq!(world.paid().await, SUI);
}

#[tokio::test]
async fn a_transaction_whose_gas_was_spent_elsewhere_is_refused_for_good() {
    let world = World::new().await;
    let journal = world.wallet().journal("shop");
    let pending = journal.prepare(&payment(SUI), ()).await.unwrap();
    world.stranger().send(&payment(5)).await.unwrap();
    let failure = pending.submit().await.unwrap().outcome.unwrap_err();
    assert!(matches!(failure.cause, Cause::Refused(_)), "{failure}");
    assert!(journal.send(&payment(7), ()).await.unwrap().outcome.is_ok());
    assert_eq!(world.paid().await, 12);
}

fn in_an_hour() -> u64 {
    UnixTime::from(SystemTime::now()).as_millis() + 3_600_000
}

#[tokio::test]
async fn the_senders_own_clock_ends_a_transactions_time_where_the_nodes_stands_still() {
    for (offset, paid) in [("0s", SUI), ("2h", 0)] {
        let world = World::with(Options { time: fulmar_ledger::Time::Manual(1000), ..Options::default() }).await;
        let journal = || world.wallet().journal::<()>("desk");
        drop(journal().prepare(payment(SUI).send_before(in_an_hour(), offset.parse().unwrap()), ()).await.unwrap());
        let outcome = journal().recover().await.unwrap().remove(0).outcome;
        assert_eq!(outcome.err().map(|failure| failure.cause), (paid == 0).then_some(Cause::Abandoned));
        assert_eq!(world.paid().await, paid);
    }
}

#[tokio::test]
async fn a_transaction_is_not_sent_again_after_its_time() {
    for (cut, paid) in [(Cut::Request, 0), (Cut::Answer, SUI)] {
        let world = World::with(Options { time: fulmar_ledger::Time::Manual(1000), ..Options::default() }).await;
        let (limit, mut tx) = (in_an_hour(), payment(SUI));
        world.proxy.fail(cut);
        world.kill_at_cut(world.wallet().journal("desk").send(tx.send_before(limit, ClockOffset::default()), ())).await;
        world.ledger.set_time(limit).unwrap();
        let sent = world.proxy.transactions();
        let outcome = world.wallet().journal::<()>("desk").recover().await.unwrap().remove(0).outcome;
        assert_eq!(outcome.err().map(|failure| failure.cause), (paid == 0).then_some(Cause::Abandoned));
        assert_eq!((world.proxy.transactions(), world.paid().await), (sent, paid));
    }
}

#[tokio::test]
async fn a_lost_request_is_repeated_only_if_its_time_did_not_end_meanwhile() {
    for (left_ms, sent, paid) in [(1, 2, SUI), (0, 1, 0)] {
        let limit = in_an_hour();
        let time = fulmar_ledger::Time::Manual(limit - 1000);
        let world = World::with(Options { time, ..Options::default() }).await;
        let (mut tx, wallet) = (payment(SUI), world.wallet());
        world.proxy.cut(Cut::Request);
        let mut sending = pin!(wallet.send(tx.send_before(limit, ClockOffset::default())));
        // The clock moves before the sender can learn of the cut.
        let outcome = poll_fn(|context| {
            if world.proxy.cuts() > 0 {
                world.ledger.set_time(limit - left_ms).unwrap();
            }
            sending.as_mut().poll(context)
        });
        assert_eq!(outcome.await.is_ok(), paid > 0);
        assert_eq!((world.proxy.transactions().len(), world.paid().await), (sent, paid));
    }
}

#[tokio::test]
async fn senders_that_share_a_journal_take_turns() {
    let world = World::with(Options { finality: Duration::from_millis(20), ..Options::default() }).await;
    let (wallets, tx) = ([world.wallet(), world.wallet(), world.wallet()], payment(1));
    for sent in join_all(wallets.iter().cycle().take(9).map(|wallet| wallet.send(&tx))).await {
        sent.unwrap();
    }
    assert_eq!(world.paid().await, 9);

    // Without the lock, both sign for the same version of the gas coin.
    let one = world.stranger().journal("").prepare(&payment(10), ()).await.unwrap();
    let other = world.stranger().journal("").prepare(&payment(20), ()).await.unwrap();
    assert!(one.submit().await.unwrap().outcome.is_ok());
    assert!(other.submit().await.unwrap().outcome.is_err());
}

#[tokio::test]
async fn simulation_names_an_abort_before_money_moves() {
    let world = World::new().await;
    let (wallet, Deployment { package, market, .. }) = (world.wallet(), Deployment::default());
    let mut tx = payment(SUI);
    let market = tx.object(market);
    let earnings = tx.call(package, "market", "collect", vec![market]);
    tx.keep(vec![earnings]);

    for simulated in [true, false] {
        let Err(Error::Failed(failure)) = wallet.send(&tx).await else { panic!("it did not fail") };
        let abort = failure.abort().unwrap();
        assert_eq!((abort.package, abort.module.as_str(), abort.code), (package, "market", 2));
        assert_eq!((failure.command, failure.gas == 0), (Some(2), simulated));
        assert_eq!(world.proxy.transactions().is_empty(), simulated);
        assert_eq!(world.client().balance(wallet.address()).await.unwrap(), 100 * SUI - failure.gas as u64);
        tx.skip_simulation();
    }
}

#[tokio::test]
async fn coins_are_merged_to_pay_more_than_any_one_holds() {
    let world = World::new().await;
    let wallet = world.wallet();
    (0..2).for_each(|_| drop(world.ledger.fund(wallet.address(), 100 * SUI).unwrap()));
    wallet.send(&payment(250 * SUI)).await.unwrap();
    assert_eq!(world.client().owned::<Coin>(wallet.address(), &StructTag::gas_coin()).await.unwrap().len(), 1);
}

#[tokio::test]
async fn party_coins_do_not_keep_an_account_from_paying() {
    let world = World::new().await;
    let wallet = world.wallet();
    // They fill the first page.
    for _ in 0..256 {
        world.ledger.chain().mint_party(wallet.address(), 200 * SUI).unwrap();
    }
    wallet.send(&payment(SUI)).await.unwrap();
    assert_eq!(world.paid().await, SUI);
}

#[tokio::test]
async fn among_more_tiny_coins_than_can_pay_the_richest_is_found() {
    let world = World::new().await;
    let wallet = world.wallet();
    let mut tx = Tx::new();
    let dust = (0..400).map(|_| tx.coin(1)).collect();
    tx.keep(dust);
    wallet.send(&tx).await.unwrap();
    wallet.send(&payment(90 * SUI)).await.unwrap();
    let left = world.client().owned::<Coin>(wallet.address(), &StructTag::gas_coin()).await.unwrap();
    assert_eq!((world.paid().await, left.len()), (90 * SUI, 401 - 254));
}

#[tokio::test]
async fn what_cannot_work_is_refused_unsent() {
    let world = World::new().await;
    let wallet = world.wallet();
    let theirs = wallet.send(&payment(SUI)).await.unwrap().created[0].id;
    let taking = |id| {
        let mut tx = Tx::new();
        let object = tx.object(id);
        tx.keep(vec![object]);
        tx
    };
    let (mut long, mut wide) = (Tx::new(), payment(1));
    (0..=Tx::MAX_COMMANDS).for_each(|_| _ = long.coin(1));
    wide.pure(&vec![0u8; 16_384]);

    for (tx, expected) in [
        (payment(99 * SUI), "fulmar account fund"),
        (payment(u64::MAX), "fulmar account fund"),
        (taking(theirs), "does not belong to"),
        (taking(PAYEE), "there is no object"),
        (long, "1024 commands"),
        (wide, "bytes in one argument"),
    ] {
        let error = wallet.send(&tx).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let thrifty = world.wallet_with(Config { max_gas: Mist(1_000_001), ..Config::at(world.proxy.url()) });
    let error = thrifty.send(&payment(1)).await.unwrap_err();
    assert!(matches!(error, Error::GasLimit(_)), "{error}");
    assert_eq!(world.proxy.transactions().len(), 1);
}
