//! Lost connections, and a buyer that is gone in the middle of a call.

use fulmar_chain::testing::Cut;
use fulmar_hummingbird::buying::{BuyError, Buyer, HopState};

use crate::world::*;

/// Buys, has the ASes answer, and collects.
async fn obtain(world: &World, buyer: &Buyer, name: &str) -> Result<(), BuyError> {
    buyer.buy(name, &order(&HOPS[..1]), HOP_PRICE).await?;
    buyer.collect().await?;
    world.answer_with(HOPS[0].isd_as, |_, _| ()).await;
    buyer.collect().await.map(drop)
}

#[tokio::test]
async fn dying_at_any_request_neither_pays_twice_nor_loses_the_reservation() {
    let world = World::stocked(1_000_000).await;
    let alice = world.customer(20).await;
    let mut paid_before_dying = Vec::new();
    for (round, point) in (0..).zip([Cut::Request, Cut::Answer].into_iter().chain((0..).map(Cut::AnswerAfter))) {
        let (name, cuts, doomed) = (format!("{point:?}"), alice.proxy.cuts(), world.restarted(&alice, "state"));
        alice.proxy.fail(point);
        // Dropping the future leaves what a killed process leaves.
        tokio::select! {
            _ = obtain(&world, &doomed, &name) => {}
            () = alice.cut_after(cuts) => {}
        }
        alice.proxy.restore();
        paid_before_dying.push(world.earned().await > round * HOP_PRICE);

        let buyer = world.restarted(&alice, "state");
        obtain(&world, &buyer, &name).await.unwrap();
        assert_eq!(world.earned().await, (round + 1) * HOP_PRICE, "{name}");
        assert_eq!(buyer.reservations().unwrap().len() as u64, round + 1, "{name}");
        if alice.proxy.cuts() == cuts {
            break;
        }
    }
    assert!(paid_before_dying.len() > 10 && paid_before_dying[..3] == [false, true, false]);
}

#[tokio::test]
async fn a_dropped_connection_sends_the_same_transaction_again() {
    let world = World::stocked(10_000).await;
    for (round, point) in [(1, Cut::Request), (2, Cut::Answer)] {
        let alice = world.customer(20 + round).await;
        alice.proxy.cut(point);
        let purchase = alice.buyer.buy("call", &order(&HOPS), u64::MAX).await.unwrap();
        assert!(alice.proxy.transactions().iter().all(|&sent| Some(sent) == purchase.digest));
        assert_eq!((alice.proxy.cuts(), world.earned().await), (1, u64::from(round) * 3 * HOP_PRICE));
    }
}

async fn die_after_paying(alice: &Customer) {
    let wanted = order(&HOPS);
    alice.proxy.fail(Cut::Answer);
    tokio::select! {
        outcome = alice.buyer.buy("call", &wanted, u64::MAX) => panic!("{outcome:?}"),
        () = alice.cut_after(0) => {}
    }
    assert_eq!(alice.buyer.purchases().unwrap()[0].count(HopState::InDoubt), 3);
    alice.proxy.restore();
}

#[tokio::test]
async fn without_its_records_a_buyer_does_pay_twice() {
    let world = World::stocked(10_000).await;
    let alice = world.customer(20).await;
    die_after_paying(&alice).await;
    world.restarted(&alice, "blank").buy("call", &order(&HOPS), u64::MAX).await.unwrap();
    assert_eq!(world.earned().await, 6 * HOP_PRICE);
    // The other folder's sender has settled the transaction, and left its outcome for its owner.
    assert!(world.restarted(&alice, "state").buy("call", &order(&HOPS), u64::MAX).await.unwrap().repeated);
}

#[tokio::test]
async fn a_lost_journal_loses_no_reservation() {
    let world = World::stocked(10_000).await;
    let alice = world.customer(20).await;
    die_after_paying(&alice).await;
    world.lose_journal(&alice);

    let buyer = world.restarted(&alice, "state");
    assert!(buyer.buy("call", &order(&HOPS), u64::MAX).await.unwrap_err().is_in_doubt());
    world.answer().await;
    assert_eq!((buyer.collect().await.unwrap().delivered.len(), world.earned().await), (3, 3 * HOP_PRICE));
}

#[tokio::test]
async fn two_processes_with_one_wish_pay_once() {
    let world = World::stocked(10_000).await;
    let alice = world.customer(20).await;
    let (twin, wanted) = (world.restarted(&alice, "state"), order(&HOPS));
    let (first, second) = tokio::join!(alice.buyer.buy("call", &wanted, u64::MAX), twin.buy("call", &wanted, u64::MAX));
    assert_ne!(first.unwrap().repeated, second.unwrap().repeated);
    assert_eq!(world.earned().await, 3 * HOP_PRICE);
}
