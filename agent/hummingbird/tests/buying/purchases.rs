//! All or nothing, within the limit.

use fulmar_chain::testing::Cut;
use fulmar_endhost::AsHop;
use fulmar_hummingbird::buying::{BuyError, HopState, Order, Refusal};
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};

use crate::world::*;

#[tokio::test]
async fn one_transaction_buys_and_redeems_every_hop() {
    let world = World::stocked(10_000).await;
    let alice = world.customer(20).await;
    assert_eq!(alice.buyer.quote(&order(&HOPS)).await.unwrap().price, 3 * HOP_PRICE);

    let purchase = alice.buyer.buy("call", &order(&HOPS), 3 * HOP_PRICE).await.unwrap();
    assert_eq!((purchase.price, purchase.repeated, purchase.count(HopState::Waiting)), (3 * HOP_PRICE, false, 3));
    assert_eq!(alice.proxy.transactions(), [purchase.digest.unwrap()]);
    assert_eq!(world.spent(&alice).await, purchase.price as i64 + purchase.gas);

    assert!(alice.buyer.buy("call", &order(&HOPS), u64::MAX).await.unwrap().repeated);
    assert_eq!(world.earned().await, 3 * HOP_PRICE);
    assert!(!alice.buyer.buy("another", &order(&HOPS), u64::MAX).await.unwrap().repeated);
    assert_eq!(world.earned().await, 6 * HOP_PRICE);
}

#[tokio::test]
async fn fragments_are_joined_and_their_surplus_is_kept() {
    let world = World::empty().await;
    let ([ingress, egress], alice) = (links(HOPS[1]), world.customer(20).await);
    // Both large listings are needed in the middle, and each is sold in one piece.
    let staggered = [slice(100, 170, 800), slice(130, 200, 800), slice(100, 130, 224), slice(170, 200, 224)];
    world.list(ingress, &staggered.map(|slice| (slice, UNIT))).await;
    world
        .list(egress, &[(slice(0, 150, 1074), UNIT), (slice(150, 300, 5000), UNIT), (slice(0, 150, 300), 2 * UNIT)])
        .await;

    let quote = alice.buyer.quote(&order(&HOPS[1..2])).await.unwrap();
    let purchase = alice.buyer.buy("call", &order(&HOPS[1..2]), quote.price).await.unwrap();
    assert_eq!((purchase.price, world.earned().await), (quote.price, quote.price));
    let (_, request) = &world.reader().inbox(HOPS[1].isd_as).await.unwrap()[0];
    assert_eq!([request.ingress.slice(), request.egress.slice()], [slice(100, 200, 1024); 2]);
    let surplus = alice.buyer.holdings().await.unwrap().assets;
    assert_eq!(Vec::from_iter(surplus.iter().map(|asset| asset.slice())), [slice(130, 170, 576)]);
}

#[tokio::test]
async fn what_the_quote_refuses_costs_nothing() {
    let world = World::stocked(2000).await;
    let (alice, bob) = (world.customer(20).await, world.customer(21).await);
    let refusal = async |order: Order, limit| match alice.buyer.buy("call", &order, limit).await {
        Err(BuyError::Refused(refusal)) => refusal,
        other => panic!("{other:?}"),
    };
    world.reprice(links(HOPS[2])[0], 3 * UNIT).await;
    let dear = refusal(order(&HOPS), 4 * HOP_PRICE - 1).await;
    assert!(matches!(dear, Refusal::TooDear { dearest, .. } if dearest == HOPS[2]), "{dear}");

    bob.buyer.buy("first", &order(&HOPS[1..2]), HOP_PRICE).await.unwrap();
    let sold_out = refusal(order(&HOPS), u64::MAX).await;
    assert!(matches!(sold_out, Refusal::SoldOut { link, .. } if link == links(HOPS[1])[0]), "{sold_out}");

    let until = |secs| Order { end: UnixTime::from_secs(secs), ..order(&HOPS) };
    assert_eq!(refusal(until(T + 70_000), u64::MAX).await.name(), "duration");
    assert_eq!(refusal(until(1 << 32), u64::MAX).await.name(), "overflow");
    let too_wide = Order { bandwidth: Bandwidth::from_bps(u64::MAX), ..order(&HOPS) };
    assert_eq!(refusal(too_wide, u64::MAX).await.name(), "bandwidth");
    world.reprice(links(HOPS[0])[0], u64::MAX).await;
    assert_eq!(
        refusal(Order { hops: vec![HOPS[0]], bandwidth: Bandwidth::from_kbps(1536), ..until(T + 3600) }, u64::MAX)
            .await
            .name(),
        "overflow"
    );

    assert_eq!((alice.proxy.transactions(), world.spent(&alice).await), (vec![], 0));
    assert_eq!(alice.buyer.purchases().unwrap(), []);
}

#[tokio::test]
async fn an_order_is_refused_exactly_where_the_chain_would_load_too_much() {
    let world = World::empty().await;
    let alice = world.customer(20).await;
    // In one AS a hop takes nine loads, and the seller and the inbox one each.
    let hop = |n: u16| AsHop { ingress: InterfaceId(2 * n + 1), egress: InterfaceId(2 * n + 2), ..HOPS[0] };
    let (hops, (seller, cap)) = (Vec::from_iter((0..111).map(hop)), world.of(HOPS[0].isd_as));
    send(seller, |calls| {
        let rules = calls.rules(RULES);
        for link in hops.iter().copied().flat_map(links) {
            let asset = calls.issue(*cap, link.interface, link.ingress, slice(0, 3600, 10_000), rules);
            calls.list(asset, UNIT);
        }
    })
    .await;
    let refused = alice.buyer.buy("long", &order(&hops), u64::MAX).await.unwrap_err();
    assert!(matches!(refused, BuyError::Refused(Refusal::TooLarge { hops: 111, loads: 1001 })), "{refused}");
    assert_eq!(world.spent(&alice).await, 0);

    let mut quote = alice.buyer.quote(&order(&hops[1..])).await.unwrap();
    alice.wallet.simulate(&quote.transaction(IDS, Some(&[9; 32]))).await.unwrap();
    quote.hops.extend(alice.buyer.quote(&order(&hops[..1])).await.unwrap().hops);
    quote.price += HOP_PRICE;
    let unguarded = alice.wallet.simulate(&quote.transaction(IDS, Some(&[9; 32]))).await.unwrap_err();
    assert!(format!("{unguarded:?}").contains("MOVE_PRIMITIVE_RUNTIME_ERROR"), "{unguarded:?}");
}

#[tokio::test]
async fn a_hop_that_goes_after_the_quote_costs_only_gas() {
    for expected in ["sold_out", "too_dear"] {
        let world = World::stocked(1024).await;
        let (alice, bob, mut before) = (world.customer(20).await, world.customer(21).await, None);
        let change = async {
            match expected {
                "sold_out" => drop(bob.buyer.buy_assets("first", &order(&HOPS[2..]), HOP_PRICE).await.unwrap()),
                _ => world.reprice(links(HOPS[2])[1], UNIT + 1).await,
            }
            before = Some((world.shelves().await, world.earned().await));
        };
        let outcome = alice.overtaken(alice.buyer.buy("call", &order(&HOPS), 3 * HOP_PRICE), change).await;
        assert_eq!(outcome.unwrap_err().name(), expected);

        // It ran, bought two hops, and was undone at the third.
        assert!(world.spent(&alice).await > 0);
        assert_eq!(Some((world.shelves().await, world.earned().await)), before);
        assert_eq!((world.answer().await, alice.buyer.holdings().await.unwrap().assets), (0, vec![]));
        assert_eq!(alice.buyer.purchases().unwrap(), []);
    }
}

#[tokio::test]
async fn a_changed_listing_is_quoted_again_within_the_limit() {
    let world = World::stocked(10_000).await;
    let alice = world.customer(20).await;
    let (wanted, change) = (order(&HOPS), world.reprice(links(HOPS[0])[0], 3 * UNIT));
    let purchase = alice.overtaken(alice.buyer.buy("call", &wanted, 4 * HOP_PRICE), change).await.unwrap();
    assert_eq!((purchase.price, world.earned().await), (4 * HOP_PRICE, 4 * HOP_PRICE));
    assert_eq!(world.spent(&alice).await, purchase.price as i64 + purchase.gas);
}

#[tokio::test]
async fn a_seller_who_keeps_moving_its_bait_is_passed_over() {
    let world = World::stocked(10_000).await;
    let (alice, mallory) = (world.customer(20).await, world.customer(21).await);
    let bait = world.give(links(HOPS[0])[0], slice(0, 3600, 5000), mallory.address).await;
    mallory.buyer.resell(&[bait], 0).await.unwrap();

    let mut moves = 0;
    alice.proxy.fail(Cut::Request);
    let baiting = async {
        loop {
            alice.cut_after(moves).await;
            let (listing, _) = mallory.buyer.holdings().await.unwrap().listings[0];
            mallory.buyer.cancel(listing).await.unwrap();
            mallory.buyer.resell(&[bait], 0).await.unwrap();
            moves += 1;
            // The stale transaction gets through, and the next is held again.
            let sent = alice.proxy.transactions().len();
            alice.proxy.restore();
            while alice.proxy.transactions().len() == sent {
                tokio::task::yield_now().await;
            }
            alice.proxy.fail(Cut::Request);
        }
    };
    let wanted = order(&HOPS[..1]);
    let purchase = tokio::select! {
        purchase = alice.buyer.buy("call", &wanted, HOP_PRICE) => purchase.unwrap(),
        () = baiting => unreachable!(),
    };
    assert_eq!((purchase.price, moves), (HOP_PRICE, 3));
}

#[tokio::test]
async fn of_two_racing_for_the_last_slice_exactly_one_wins() {
    let world = World::stocked(1024).await;
    let racers = [world.customer(20).await, world.customer(21).await];
    let wanted = order(&HOPS);
    // Both have quoted and signed before either reaches the ledger.
    racers.iter().for_each(|racer| racer.proxy.fail(Cut::Request));
    let start = async {
        tokio::join!(racers[0].cut_after(0), racers[1].cut_after(0));
        racers.iter().for_each(|racer| racer.proxy.restore());
    };
    let [first, second] = racers.each_ref().map(|racer| racer.buyer.buy("last", &wanted, u64::MAX));
    let (first, second, ()) = tokio::join!(first, second, start);

    let mut outcomes = [first, second].map(|outcome| outcome.map(|won| won.price).map_err(|lost| lost.name()));
    outcomes.sort_unstable();
    assert_eq!(outcomes, [Ok(3 * HOP_PRICE), Err("sold_out")]);
    assert_eq!((world.earned().await, world.answer().await), (3 * HOP_PRICE, 3));
}

#[tokio::test]
async fn assets_that_are_no_pair_are_refused_by_name() {
    let world = World::empty().await;
    let (alice, [ingress, egress]) = (world.customer(20).await, links(HOPS[1]));
    let usual = slice(100, 200, 1024);
    let cases = [
        ("different_as", [(ingress, usual), (links(HOPS[0])[1], usual)]),
        ("wrong_direction", [(ingress, usual), (ingress, usual)]),
        ("same_interface", [(ingress, usual), (fulmar_chain::hummingbird::Link { ingress: false, ..ingress }, usual)]),
        ("mismatched_pair", [(ingress, usual), (egress, slice(100, 200, 2048))]),
        ("mismatched_pair", [(ingress, usual), (egress, slice(100, 210, 1024))]),
        ("duration", [ingress, egress].map(|link| (link, slice(0, 70_000, 1024)))),
        ("bandwidth", [ingress, egress].map(|link| (link, slice(100, 200, 1025)))),
    ];
    for (name, [first, second]) in cases {
        let pair =
            [world.give(first.0, first.1, alice.address).await, world.give(second.0, second.1, alice.address).await];
        assert_eq!(alice.buyer.redeem(pair).await.unwrap_err().name(), name);
    }
    let others = world.give(ingress, usual, world.customer(21).await.address).await;
    let own = world.give(egress, usual, alice.address).await;
    assert_eq!(alice.buyer.redeem([others, own]).await.unwrap_err().name(), "no_asset");
    assert_eq!(world.spent(&alice).await, 0);
}
