//! The issuer dies at each of its requests to the ledger in turn, and a new one takes over from its files.

use std::collections::BTreeSet;

use fulmar_chain::testing::{Cut, Proxy};
use fulmar_hummingbird::selling::Seller;
use fulmar_hummingbird::{Direction, Grant};
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};

use crate::world::*;

/// A transaction that is signed and never arrives, then every answer lost.
fn points() -> impl Iterator<Item = (u64, Cut)> {
    (1..).zip([Cut::Request].into_iter().chain((0..).map(Cut::AnswerAfter)))
}

/// Whether the issuer got as far as `point` in this step, and so was dropped there.
async fn dies_at(world: &World, point: Cut, step: impl AsyncFnOnce(&mut Seller)) -> bool {
    let proxy = Proxy::start(world.ledger.address()).await.unwrap();
    proxy.fail(point);
    let mut seller = world.seller_at(&proxy.url()).0;
    tokio::select! {
        () = step(&mut seller) => {}
        () = until(async || proxy.cuts() > 0) => {}
    }
    proxy.cuts() > 0
}

/// The kbit/s that the store has down as issued for egress 1 in that second.
fn on_record(world: &World, second: u64) -> u64 {
    let (link, seconds) = ((InterfaceId(1), Direction::Egress), START + second..START + second + 1);
    world.store().read(UnixTime::from_secs(START)).unwrap().issued(link, &seconds, &world.site.capacities).bps() / 1000
}

/// Kills the issuer in the change to each next rate. The book must never have less than the chain, and end up equal.
async fn change_rates(mbps: impl Fn(u64) -> u64) {
    let mut world = World::new().await;
    world.site.capacities = capacities(&[(0, 1), (1, mbps(0))]);
    world.stock().await;
    for (round, point) in points() {
        world.site.capacities = capacities(&[(0, 1), (1, mbps(round))]);
        let died = dies_at(&world, point, async |seller| drop(seller.tend().await)).await;
        assert!(on_record(&world, 0) >= world.on_sale(link(1, false), [0]).await[0], "{point:?}");

        // One chore finishes what was begun, or does it anew.
        world.seller().0.tend().await.unwrap();
        let expected = Bandwidth::from_mbps(mbps(round)).scaled(0.9).bps() / 1000;
        assert_eq!([on_record(&world, 0), world.on_sale(link(1, false), [0]).await[0]], [expected; 2], "{point:?}");
        if !died {
            return assert!(round > 10);
        }
        if world.shelf(link(1, false)).await.len() > 1 {
            world.seller().0.tend().await.unwrap();
        }
    }
}

#[tokio::test]
async fn capacity_is_issued_exactly_once() {
    change_rates(|round| 10 + round).await;
}

#[tokio::test]
async fn capacity_is_withdrawn_exactly_once() {
    change_rates(|round| 200 - round).await;
}

#[tokio::test]
async fn each_request_is_answered_once_with_the_id_that_it_was_first_given() {
    let world = World::new().await;
    world.stock().await;
    let sales = || world.store().read(UnixTime::from_secs(START)).unwrap().sales().copied().collect::<Vec<Grant>>();
    for (round, point) in points() {
        world.request(slice(0, 2 * LOT, 128)).await;
        let died = dies_at(&world, point, async |seller| drop(seller.answer().await)).await;
        let assigned = sales();
        world.seller().0.answer().await.unwrap();

        let delivered: Vec<_> = world.delivered().await.into_iter().map(|it| it.terms).collect();
        assert!(assigned.iter().all(|sale| delivered.contains(&sale.terms)), "{point:?}");
        let ids: BTreeSet<u64> = delivered.iter().map(|terms| terms.res_id.get().into()).collect();
        assert_eq!((ids, delivered.len(), sales().len()), ((0..round).collect(), round as usize, round as usize));
        if !died {
            return assert!(round > 10);
        }
    }
}
