//! What happens after the purchase.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use fulmar_endhost::Reservation;
use fulmar_hummingbird::buying::HopState;
use fulmar_hummingbird::sealed::DeliveryKey;
use fulmar_wire::{Bandwidth, InterfaceId};

use crate::world::*;

#[tokio::test]
async fn deliveries_become_private_files_until_they_end() {
    let world = World::stocked(10_000).await;
    let alice = world.customer(20).await;
    alice.buyer.buy("call", &order(&HOPS), u64::MAX).await.unwrap();
    assert_eq!(alice.buyer.collect().await.unwrap().waiting, 3);
    world.answer().await;
    // Another state folder of the same account leaves them alone.
    assert!(world.restarted(&alice, "other").collect().await.unwrap().delivered.is_empty());

    let collected = alice.buyer.collect().await.unwrap();
    assert_eq!((Vec::from_iter(collected.delivered.iter().map(Reservation::hop)), collected.waiting), (HOPS.into(), 0));
    let files = || Vec::from_iter(fs::read_dir(&alice.reservations).unwrap().map(|entry| entry.unwrap().path()));
    for file in files() {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        let loaded = Reservation::load(&file).unwrap();
        assert_eq!(loaded.key.expose(), &[loaded.terms.res_id.get() as u8; 16]);
    }
    assert!(alice.buyer.collect().await.unwrap().delivered.is_empty());

    fs::remove_file(&files()[0]).unwrap();
    assert_eq!(alice.buyer.reservations().unwrap().len(), 2);
    assert_eq!((alice.buyer.collect().await.unwrap().delivered.len(), files().len()), (1, 3));

    let granted = alice.reservations.join("granted.json");
    fs::copy(&files()[0], &granted).unwrap();
    world.ledger.set_time((T + 200) * 1000).unwrap();
    alice.buyer.collect().await.unwrap();
    assert_eq!((files(), alice.buyer.purchases().unwrap()), (vec![granted], vec![]));
}

#[tokio::test]
async fn a_wrong_delivery_is_reported_and_never_used() {
    type Tamper = fn(&mut Reservation, &mut Vec<u8>);
    let cases: [(&str, Tamper); 7] = [
        ("wrong_hop", |it, _| it.isd_as = HOPS[0].isd_as),
        ("wrong_hop", |it, _| it.terms.egress = InterfaceId(9)),
        ("wrong_time", |it, _| it.terms.start += 1),
        ("wrong_time", |it, _| it.terms.duration -= 1),
        ("wrong_bandwidth", |it, _| it.terms.bandwidth_code = 1.try_into().unwrap()),
        ("wrong_bandwidth", |it, _| it.bandwidth = Bandwidth::from_mbps(100)),
        ("unreadable", |_, key| *key = DeliveryKey::generate().public_key().into()),
    ];
    let world = World::stocked(100_000).await;
    let alice = world.customer(20).await;
    for (round, (name, tamper)) in cases.into_iter().enumerate() {
        alice.buyer.buy(&round.to_string(), &order(&HOPS[1..2]), u64::MAX).await.unwrap();
        world.answer_with(HOPS[1].isd_as, tamper).await;
        let collected = alice.buyer.collect().await.unwrap();
        let reported = Vec::from_iter(collected.mismatches.iter().map(|it| (it.hop, it.fault.name())));
        assert_eq!((reported, collected.delivered.len(), collected.waiting), (vec![(HOPS[1], name)], 0, 0));
        assert_eq!(alice.buyer.purchases().unwrap()[round].count(HopState::Mismatched), 1);
    }
    assert_eq!(fs::read_dir(&alice.reservations).unwrap().count(), 0);
}

#[tokio::test]
async fn an_unanswered_request_is_withdrawn_and_redeemed_again() {
    let world = World::stocked(10_000).await;
    let alice = world.customer(20).await;
    alice.buyer.buy("call", &order(&HOPS), u64::MAX).await.unwrap();
    world.answer_with(HOPS[0].isd_as, |_, _| ()).await;
    world.ledger.set_time((T + 30) * 1000).unwrap();
    assert_eq!((alice.buyer.collect().await.unwrap().overdue, alice.buyer.withdraw().await.unwrap()), (0, 0));

    world.ledger.set_time((T + 30) * 1000 + 1).unwrap();
    assert_eq!(alice.buyer.collect().await.unwrap().overdue, 2);
    // One AS answers at the last moment.
    let late = async { _ = world.answer_with(HOPS[1].isd_as, |_, _| ()).await };
    assert_eq!(alice.overtaken(alice.buyer.withdraw(), late).await.unwrap(), 1);
    assert_eq!(alice.buyer.holdings().await.unwrap().assets.len(), 2);

    assert_eq!(alice.buyer.redeem_withdrawn().await.unwrap(), 1);
    assert_eq!(world.answer().await, 1);
    alice.buyer.collect().await.unwrap();
    assert_eq!((alice.buyer.reservations().unwrap().len(), world.earned().await), (3, 3 * HOP_PRICE));
}

#[tokio::test]
async fn assets_are_resold_and_handed_over() {
    let world = World::stocked(1024).await;
    let (alice, bob, carol) = (world.customer(20).await, world.customer(21).await, world.customer(22).await);
    let held = async |who: &Customer| Vec::from_iter(who.buyer.holdings().await.unwrap().assets.iter().map(|it| it.id));
    let wanted = order(&HOPS[..1]);
    alice.buyer.buy_assets("stock", &wanted, HOP_PRICE).await.unwrap();
    alice.buyer.resell(&held(&alice).await, 5 * UNIT).await.unwrap();
    assert_eq!(alice.buyer.redeem_withdrawn().await.unwrap(), 0);

    let listings = alice.buyer.holdings().await.unwrap().listings;
    assert_eq!(bob.buyer.cancel(listings[0].0).await.unwrap_err().name(), "no_listing");
    alice.buyer.reprice(listings[0].0, 3 * UNIT).await.unwrap();
    alice.buyer.cancel(listings[1].0).await.unwrap();
    assert_eq!(bob.buyer.quote(&wanted).await.unwrap_err().name(), "sold_out");
    alice.buyer.resell(&held(&alice).await, UNIT).await.unwrap();

    assert_eq!(bob.buyer.buy_assets("stock", &wanted, u64::MAX).await.unwrap().price, 2 * HOP_PRICE);
    assert_eq!(alice.buyer.take_proceeds().await.unwrap(), 2 * HOP_PRICE);
    assert_eq!(alice.buyer.take_proceeds().await.unwrap(), 0);

    bob.buyer.hand_over(&held(&bob).await, carol.address).await.unwrap();
    let pair = held(&carol).await.try_into().unwrap();
    assert!(!carol.buyer.redeem(pair).await.unwrap().repeated);
    assert!(carol.buyer.redeem(pair).await.unwrap().repeated);
    assert_eq!(world.answer().await, 1);
    assert_eq!(carol.buyer.collect().await.unwrap().delivered[0].hop(), HOPS[0]);
}

#[tokio::test]
async fn ended_deliveries_are_destroyed() {
    let world = World::stocked(100_000).await;
    let alice = world.customer(20).await;
    for round in 0..11 {
        alice.buyer.buy(&round.to_string(), &order(&HOPS), u64::MAX).await.unwrap();
    }
    world.answer().await;
    for (second, left) in [(199, 33), (200, 0)] {
        world.ledger.set_time((T + second) * 1000).unwrap();
        alice.buyer.collect().await.unwrap();
        assert_eq!(world.reader().deliveries(alice.address).await.unwrap().len(), left);
    }
}
