//! What is on sale, as time, rates, prices and certificates change.

use std::time::Duration;

use fulmar_chain::testing::{Cut, Proxy};
use fulmar_hummingbird::selling::{self, Prices, SellError, Shop};
use fulmar_hummingbird::{GrantError, Standing};
use fulmar_wire::{Bandwidth, InterfaceId, ResId, UnixTime};

use crate::world::*;

#[tokio::test]
async fn the_horizon_rolls_on_and_what_has_ended_is_cleared() {
    let world = World::new().await;
    world.stock().await;
    for link in [link(0, true), link(0, false), link(1, true), link(1, false)] {
        assert_eq!(world.on_sale(link, [0, 2 * LOT - 1, 2 * LOT]).await, [9000, 9000, 0]);
    }
    world.request(slice(100, 200, 1024)).await;
    assert_eq!(world.shelf(link(1, false)).await.len(), 3);

    world.set_time(200);
    let (mut seller, shop) = world.seller();
    tend(&mut seller).await;
    let shelf: Vec<_> = world.shelf(link(1, false)).await.into_iter().map(|(_, it)| it.asset.slice()).collect();
    assert_eq!(shelf, [slice(200, 3 * LOT, 9000)]);
    let status = shop.status();
    assert!(status.registered && status.gas > Some(0), "{status:?}");
    assert_eq!((status.listings, status.on_sale[0].bandwidth_bps), (4, 9_000_000));
}

#[tokio::test]
async fn grants_sales_and_standing_reservations_share_one_link() {
    let mut world = World::new().await;
    let standing = Standing {
        from: AS,
        to: AS,
        res_id: ResId::try_from(Standing::FIRST_ID).unwrap(),
        bandwidth: Bandwidth::from_mbps(2),
        crossings: [(InterfaceId(0), InterfaceId(1))].into(),
    };
    world.site.capacities.add_standing(standing).unwrap();
    world.grant((0, 1), slice(0, 60, 4096)).unwrap();
    world.stock().await;
    assert_eq!(world.on_sale(link(1, false), [0, LOT]).await, [8000 - 4096, 7200]);
    assert_eq!(world.on_sale(link(1, true), [0, LOT]).await, [9000, 9000]);

    assert!(matches!(world.grant((0, 1), slice(0, 60, 16)), Err(GrantError::SoldOut { .. })));
    assert!(matches!(world.grant((0, 1), slice(LOT, LOT + 60, 832)), Err(GrantError::SoldOut { .. })));
    world.grant((0, 1), slice(LOT, LOT + 60, 800)).unwrap();

    world.set_time(60);
    world.stock().await;
    assert_eq!(world.on_sale(link(1, false), [60, LOT]).await, [7200, 7200]);
}

#[tokio::test]
async fn between_two_routers_no_pairing_overloads_interface_0() {
    for (second_router, each) in [(1, 90_000), (2, 4500)] {
        let mut world = World::new().await;
        let routers = [(1, 1), (2, second_router)].map(|(id, port)| (InterfaceId(id), ([127, 0, 0, 1], port).into()));
        world.site.capacities = capacities(&[(0, 10), (1, 100), (2, 100)]).with_routers(routers);
        world.stock().await;
        for link in [link(1, true), link(1, false), link(2, true), link(2, false)] {
            assert_eq!(world.on_sale(link, [0]).await, [each]);
        }
        assert_eq!(world.on_sale(link(0, true), [0]).await, [9000]);
        assert_eq!(world.grant((1, 2), slice(0, 60, 1024)).is_ok(), second_router == 1);
    }
}

#[tokio::test]
async fn a_lowered_rate_withdraws_what_is_unsold_and_a_raised_one_brings_it_back() {
    let mut world = World::new().await;
    world.stock().await;
    world.request(slice(100, 200, 4096)).await;
    for (mbps, expected) in [(6, [5400, 1304, 5400]), (4, [3600, 0, 3600]), (10, [8504, 4904, 9000])] {
        world.site.capacities = capacities(&[(1, mbps)]);
        world.stock().await;
        assert_eq!(world.on_sale(link(1, false), [0, 100, LOT]).await, expected, "at {mbps} Mbit/s");
    }
    world.site.capacities = capacities(&[]);
    world.stock().await;
    assert_eq!(world.reader().listings(world.seller().1.status().address.unwrap()).await.unwrap(), []);
}

#[tokio::test]
async fn a_purchase_just_ahead_of_a_withdrawal_is_not_counted_as_withdrawn() {
    let mut world = World::new().await;
    world.stock().await;
    world.site.capacities = capacities(&[(1, 5)]);
    let proxy = Proxy::start(world.ledger.address()).await.unwrap();
    proxy.fail(Cut::Request);
    let mut seller = world.seller_at(&proxy.url()).0;
    tokio::select! {
        outcome = seller.tend() => panic!("{outcome:?}"),
        () = until(async || proxy.cuts() > 0) => drop(seller),
    }
    // The listing keeps its number, and now has only this time.
    world.request(slice(100, 200, 1024)).await;
    world.stock().await;
    assert_eq!(world.on_sale(link(1, false), [0, 100, 200]).await, [4500, 4500 - 1024, 4500]);
}

#[tokio::test]
async fn listings_follow_new_prices_and_new_rules() {
    let mut world = World::new().await;
    world.site.config.prices.insert(InterfaceId(1), 7);
    let prices = async |world: &World| {
        world.stock().await;
        [world.shelf(link(0, true)).await[0].1.price, world.shelf(link(1, true)).await[0].1.price]
    };
    assert_eq!(prices(&world).await, [1000, 7]);
    Prices::update(&world.site, |prices| prices.interfaces = [(InterfaceId(0), 3)].into()).unwrap();
    assert_eq!(prices(&world).await, [3, 7]);

    world.site.config.granularity = Duration::from_secs(60);
    world.stock().await;
    let [(_, listing)] = &world.shelf(link(1, true)).await[..] else { panic!() };
    assert_eq!((listing.asset.rules.granularity, listing.asset.slice()), (60, slice(0, 2 * LOT, 9000)));
}

#[tokio::test]
async fn an_expired_certificate_stops_issuing_until_the_files_are_renewed() {
    let world = World::new().await;
    let install = |from, to| {
        let validity = UnixTime::from_secs(START + from)..=UnixTime::from_secs(START + to);
        world.authority.issue(AS, validity).install(&world.site.config_dir).unwrap();
    };
    install(0, 100);
    let (mut seller, shop) = world.seller();
    tend(&mut seller).await;
    world.set_time(101);
    assert!(matches!(seller.tend().await, Err(SellError::Registration(_))));
    assert_eq!(world.on_sale(link(1, true), [2 * LOT]).await, [0]);
    world.request(slice(200, 300, 1024)).await;
    seller.answer().await.unwrap();
    assert_eq!(world.delivered().await.len(), 1);

    install(50, 9000);
    tend(&mut seller).await;
    assert_eq!(shop.status().certificate_expires, Some(UnixTime::from_secs(START + 9000)));
    assert_eq!(world.on_sale(link(1, true), [2 * LOT]).await, [9000]);
}

#[tokio::test]
async fn a_second_issuer_or_a_lost_store_does_not_sell_the_same_again() {
    let mut world = World::new().await;
    let (mut seller, _) = world.seller();
    tend(&mut seller).await;
    assert!(matches!(Shop::open(world.site.clone()), Err(SellError::Running(_))));

    world.site.state_dir.push("another");
    assert!(matches!(world.seller().0.tend().await, Err(SellError::NotOnRecord { .. })));
    assert_eq!(world.on_sale(link(1, true), [0]).await, [9000]);

    selling::register(&world.site, &world.wallet(&world.ledger.url(), 3), IDS).await.unwrap();
    assert!(matches!(seller.tend().await, Err(SellError::Superseded { .. })));
}

#[tokio::test]
async fn scattered_small_purchases_leave_one_long_listing() {
    let world = World::new().await;
    world.stock().await;
    for start in [100, 200, 300, 400, 500] {
        world.request(slice(start, start + 10, 128)).await;
    }
    let whole = |(_, listing): &(u64, fulmar_chain::hummingbird::Listing)| {
        listing.asset.slice().contains(&slice(100, 510, 8872))
    };
    assert!(!world.shelf(link(1, false)).await.iter().any(whole));
    world.stock().await;
    assert!(world.shelf(link(1, false)).await.iter().any(whole));
    assert_eq!(world.on_sale(link(1, false), [0, 100, 110, 509, 510]).await, [9000, 8872, 9000, 8872, 9000]);
}
