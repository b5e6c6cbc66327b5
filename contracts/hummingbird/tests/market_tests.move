#[test_only]
module hummingbird::market_tests;

use hummingbird::asset::{Self, Asset};
use hummingbird::market::{Self, Link, Sold};
use hummingbird::world::{Self, World, event, expect};
use std::unit_test::assert_eq;
use sui::coin;

/// At this price, 1 kbit/s for a second costs 1 MIST.
const UNIT: u64 = 3_600_000;
const PLENTY: u64 = 1_000_000_000;

fun link(): Link { market::link(1, 1, true) }

fun register(world: &mut World) {
    let (market, _, ctx) = world.market();
    market.register_seller(ctx);
}

fun list(world: &mut World, asset: Asset, price: u64): u64 {
    let (market, clock, ctx) = world.market();
    market.list(asset, price, clock, ctx)
}

/// @0xa offers 100 kbit/s from second 600 to 1200 as listing 0.
fun listed(): World {
    let mut world = world::new();
    register(&mut world);
    let asset = world.ingress(100, 600, 1200);
    assert_eq!(list(&mut world, asset, UNIT), 0);
    world
}

fun outdated(): World {
    let mut world = listed();
    let (market, _, _) = world.market();
    market.set_version_for_testing(2);
    world
}

/// Returns the slice and what it cost.
fun buy(world: &mut World, listing: u64, bandwidth: u64, start: u64, end: u64, funds: u64): (Asset, u64) {
    let (market, clock, ctx) = world.market();
    let mut payment = coin::mint_for_testing(funds, ctx);
    let slice = market.buy(link(), listing, start, end, bandwidth, &mut payment, clock, ctx);
    (slice, funds - payment.burn_for_testing())
}

/// Buys from listing 0, and returns what it cost.
fun pay(world: &mut World, bandwidth: u64, start: u64, end: u64, funds: u64): u64 {
    let (slice, cost) = buy(world, 0, bandwidth, start, end, funds);
    expect(slice, bandwidth, start, end);
    cost
}

fun reprice(world: &mut World, price: u64) {
    let (market, _, ctx) = world.market();
    market.reprice(link(), 0, price, ctx);
}

fun cancel(world: &mut World, listing: u64): Asset {
    let (market, _, ctx) = world.market();
    market.cancel(link(), listing, ctx)
}

fun clear(world: &mut World, now_ms: u64) {
    world.set_ms(now_ms);
    let (market, clock, _) = world.market();
    market.clear(link(), 0, clock);
}

fun collect(world: &mut World): u64 {
    let (market, _, ctx) = world.market();
    market.collect(ctx).burn_for_testing()
}

#[test]
fun the_seller_collects_what_the_buyer_paid_once() {
    let mut world = listed();
    world.send_as(@0xb);
    assert_eq!(pay(&mut world, 100, 600, 1200, 60_000), 60_000);
    let mut sold = event<Sold>();
    assert!(sold.peel_u64() == 1 && sold.peel_u16() == 1 && sold.peel_bool() && sold.peel_u64() == 0);
    assert!(sold.peel_address() == @0xa && sold.peel_address() == @0xb);
    assert_eq!(vector::tabulate!(4, |_| sold.peel_u64()), vector[600, 1200, 100, 60_000]);
    world.send_as(@0xa);
    assert_eq!(collect(&mut world), 60_000);
    assert_eq!(collect(&mut world), 0);
    world.end();
}

#[test]
fun a_slice_from_the_middle_leaves_three_listings_at_the_same_price() {
    let mut world = listed();
    assert_eq!(pay(&mut world, 30, 720, 900, PLENTY), 30 * 180);
    expect(cancel(&mut world, 1), 100, 600, 720);
    let (after, cost) = buy(&mut world, 2, 100, 900, 1200, PLENTY);
    assert_eq!(cost, 100 * 300);
    after.burn();
    expect(cancel(&mut world, 0), 70, 720, 900);
    world.end();
}

#[test]
fun the_last_remainder_keeps_the_number() {
    let mut world = listed();
    pay(&mut world, 100, 660, 720, PLENTY);
    pay(&mut world, 100, 1140, 1200, PLENTY);
    expect(cancel(&mut world, 1), 100, 600, 660);
    expect(cancel(&mut world, 0), 100, 720, 1140);
    world.end();
}

#[test]
fun a_new_price_applies_and_the_cost_is_rounded_up() {
    let mut world = listed();
    reprice(&mut world, 1);
    assert_eq!(pay(&mut world, 10, 600, 1200, PLENTY), 1);
    reprice(&mut world, 0);
    assert_eq!(pay(&mut world, 10, 600, 1200, 0), 0);
    world.end();
}

#[test]
fun a_buyer_resells_for_its_own_account() {
    let mut world = listed();
    world.send_as(@0xb);
    let (slice, _) = buy(&mut world, 0, 100, 600, 1200, PLENTY);
    register(&mut world);
    assert_eq!(list(&mut world, slice, 2 * UNIT), 1);
    world.send_as(@0xc);
    let (slice, _) = buy(&mut world, 1, 100, 600, 1200, PLENTY);
    expect(slice, 100, 600, 1200);
    world.send_as(@0xb);
    assert_eq!(collect(&mut world), 120_000);
    world.end();
}

#[test]
fun anyone_clears_a_listing_that_has_ended() {
    let mut world = listed();
    world.send_as(@0xc);
    clear(&mut world, 1_200_000);
    assert!(!world.send_as(@0xc).deleted().is_empty());
    world.end();
}

#[test, expected_failure(abort_code = market::EAlreadySeller)]
fun registering_twice() {
    let mut world = listed();
    register(&mut world);
    abort
}

#[test, expected_failure(abort_code = market::ENotSeller)]
fun listing_without_an_account() {
    let mut world = listed();
    world.send_as(@0xb);
    let asset = world.ingress(100, 600, 1200);
    list(&mut world, asset, UNIT);
    abort
}

#[test, expected_failure(abort_code = market::ENotSeller)]
fun collecting_without_an_account() {
    let mut world = listed();
    world.send_as(@0xb);
    collect(&mut world);
    abort
}

#[test, expected_failure(abort_code = market::EExpired)]
fun listing_the_past() {
    let mut world = listed();
    let asset = world.ingress(100, 600, 1200);
    world.set_ms(1_200_000);
    list(&mut world, asset, UNIT);
    abort
}

#[test, expected_failure(abort_code = market::ENotYours)]
fun repricing_anothers_listing() {
    let mut world = listed();
    world.send_as(@0xb);
    reprice(&mut world, 0);
    abort
}

#[test, expected_failure(abort_code = market::ENotYours)]
fun cancelling_anothers_listing() {
    let mut world = listed();
    world.send_as(@0xb);
    cancel(&mut world, 0).burn();
    abort
}

#[test, expected_failure(abort_code = market::ENoListing)]
fun repricing_what_was_cancelled() {
    let mut world = listed();
    cancel(&mut world, 0).burn();
    reprice(&mut world, 0);
    abort
}

#[test, expected_failure(abort_code = market::ENoListing)]
fun cancelling_on_an_unknown_link() {
    let mut world = world::new();
    cancel(&mut world, 0).burn();
    abort
}

#[test, expected_failure(abort_code = market::ENotExpired)]
fun clearing_what_is_live() {
    let mut world = listed();
    clear(&mut world, 1_199_999);
    abort
}

#[test, expected_failure(abort_code = market::ENoListing)]
fun clearing_twice() {
    let mut world = listed();
    clear(&mut world, 1_200_000);
    clear(&mut world, 1_200_000);
    abort
}

#[test, expected_failure(abort_code = market::ENoListing)]
fun buying_what_is_sold_out() {
    let mut world = listed();
    pay(&mut world, 100, 600, 1200, PLENTY);
    pay(&mut world, 10, 600, 660, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EOutOfRange)]
fun buying_no_time() {
    let mut world = listed();
    pay(&mut world, 10, 660, 660, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EOutOfRange)]
fun buying_no_bandwidth() {
    let mut world = listed();
    pay(&mut world, 0, 600, 660, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EOutOfRange)]
fun buying_too_early() {
    let mut world = listed();
    pay(&mut world, 10, 540, 660, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EOutOfRange)]
fun buying_too_late() {
    let mut world = listed();
    pay(&mut world, 10, 600, 1260, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EOutOfRange)]
fun buying_too_much() {
    let mut world = listed();
    pay(&mut world, 101, 600, 660, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EExpired)]
fun buying_the_past() {
    let mut world = listed();
    world.set_ms(660_000);
    pay(&mut world, 10, 600, 660, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EOverflow)]
fun buying_for_more_than_a_coin_holds() {
    let mut world = world::new();
    register(&mut world);
    let asset = world.ingress(1 << 40, 600, 1200);
    list(&mut world, asset, std::u64::max_value!());
    pay(&mut world, 1 << 40, 600, 1200, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EInsufficientPayment)]
fun buying_one_mist_short() {
    let mut world = listed();
    pay(&mut world, 100, 600, 1200, 59_999);
    abort
}

#[test, expected_failure(abort_code = asset::EGranularity)]
fun buying_an_odd_time() {
    let mut world = listed();
    pay(&mut world, 10, 600, 630, PLENTY);
    abort
}

#[test, expected_failure(abort_code = asset::EBelowMinimum)]
fun buying_so_that_too_little_is_left() {
    let mut world = listed();
    pay(&mut world, 91, 600, 660, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EWrongVersion)]
fun registering_at_another_version() {
    let mut world = outdated();
    register(&mut world);
    abort
}

#[test, expected_failure(abort_code = market::EWrongVersion)]
fun listing_at_another_version() {
    let mut world = outdated();
    let asset = world.ingress(100, 600, 1200);
    list(&mut world, asset, UNIT);
    abort
}

#[test, expected_failure(abort_code = market::EWrongVersion)]
fun repricing_at_another_version() {
    let mut world = outdated();
    reprice(&mut world, 0);
    abort
}

#[test, expected_failure(abort_code = market::EWrongVersion)]
fun cancelling_at_another_version() {
    let mut world = outdated();
    cancel(&mut world, 0).burn();
    abort
}

#[test, expected_failure(abort_code = market::EWrongVersion)]
fun clearing_at_another_version() {
    let mut world = outdated();
    clear(&mut world, 1_200_000);
    abort
}

#[test, expected_failure(abort_code = market::EWrongVersion)]
fun buying_at_another_version() {
    let mut world = outdated();
    pay(&mut world, 10, 600, 660, PLENTY);
    abort
}

#[test, expected_failure(abort_code = market::EWrongVersion)]
fun collecting_at_another_version() {
    let mut world = outdated();
    collect(&mut world);
    abort
}
