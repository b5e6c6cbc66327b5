#[test_only]
module hummingbird::redemption_tests;

use hummingbird::asset::{Self, Asset};
use hummingbird::redemption::{Self, Delivered, Delivery, Requested, Withdrawn};
use hummingbird::registry;
use hummingbird::world::{Self, World, event, expect, terms};
use std::unit_test::assert_eq;
use sui::bcs;

fun bytes(length: u64): vector<u8> { vector::tabulate!(length, |_| 7) }

fun redeem(world: &mut World, ingress: Asset, egress: Asset): u64 {
    let (desk, clock, ctx) = world.desk();
    desk.redeem(ingress, egress, bytes(32), clock, ctx)
}

fun request(world: &mut World, bandwidth: u64, start: u64, end: u64): u64 {
    let (ingress, egress) = (world.ingress(bandwidth, start, end), world.egress(bandwidth, start, end));
    redeem(world, ingress, egress)
}

/// Redeems `egress` with 100 kbit/s into interface 1, from second 600 to 1200.
fun pair_with(world: &mut World, egress: Asset): u64 {
    let ingress = world.ingress(100, 600, 1200);
    redeem(world, ingress, egress)
}

/// @0xb has made request 0 to AS 1, for 100 kbit/s from second 600 to 1200.
fun requested(): World {
    let mut world = world::new();
    world.send_as(@0xb);
    request(&mut world, 100, 600, 1200);
    world
}

fun withdraw(world: &mut World, now_ms: u64) {
    world.set_ms(now_ms);
    let (desk, clock, ctx) = world.desk();
    let (ingress, egress) = desk.withdraw(1, 0, clock, ctx);
    assert!(ingress.is_ingress() && !egress.is_ingress());
    expect(ingress, 100, 600, 1200);
    expect(egress, 100, 600, 1200);
}

fun sweep(world: &mut World, now_ms: u64) {
    world.set_ms(now_ms);
    let (desk, clock, _) = world.desk();
    desk.sweep(1, 0, clock);
}

fun outdated(): World {
    let mut world = requested();
    let (desk, _, _) = world.desk();
    desk.set_version_for_testing(2);
    world
}

#[test]
fun a_request_is_announced() {
    let world = requested();
    let mut event = event<Requested>();
    assert!(event.peel_u64() == 0 && event.peel_u64() == 1 && event.peel_address() == @0xb);
    assert_eq!(event.peel_vec_u8(), bytes(32));
    world.end();
}

#[test]
fun requests_are_numbered_across_ases() {
    let mut world = requested();
    world.act_for(2);
    assert_eq!(request(&mut world, 100, 600, 4200), 1);
    world.end();
}

#[test]
fun the_requester_gets_a_delivery_that_states_what_it_paid_for() {
    let mut world = requested();
    world.send_as(@0xa);
    world.deliver(0, bytes(256));
    let mut event = event<Delivered>();
    assert!(event.peel_u64() == 0 && event.peel_u64() == 1 && event.peel_address() == @0xb);

    world.send_as(@0xb);
    let delivery: Delivery = world.take(@0xb);
    let mut fields = bcs::new(bcs::to_bytes(&delivery));
    let id = fields.peel_address().to_id();
    assert!(fields.peel_u64() == 0 && fields.peel_u64() == 1 && fields.peel_u16() == 1 && fields.peel_u16() == 2);
    assert!(fields.peel_u64() == 100 && fields.peel_u64() == 600 && fields.peel_u64() == 1200);
    assert!(fields.peel_vec_u8() == bytes(32) && fields.peel_vec_u8() == bytes(256));
    delivery.discard();
    assert!(world.send_as(@0xb).deleted().contains(&id));
    world.end();
}

#[test]
fun an_as_delivers_after_its_certificate_has_expired() {
    let mut world = requested();
    world.set_ms(200_000_000);
    world.deliver(0, bytes(1));
    assert_eq!(event<Delivered>().peel_u64(), 0);
    world.end();
}

#[test]
fun the_assets_come_back_after_the_deadline() {
    let mut world = requested();
    withdraw(&mut world, 630_001);
    let mut event = event<Withdrawn>();
    assert!(event.peel_u64() == 0 && event.peel_u64() == 1);
    world.end();
}

#[test]
fun anyone_sweeps_a_request_that_has_ended() {
    let mut world = requested();
    world.send_as(@0xc);
    sweep(&mut world, 1_200_000);
    assert!(!world.send_as(@0xc).deleted().is_empty());
    world.end();
}

#[test, expected_failure(abort_code = redemption::EDifferentAs)]
fun redeeming_assets_of_two_ases() {
    let mut world = world::new();
    let egress = world.egress(100, 600, 1200);
    world.act_for(2);
    pair_with(&mut world, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EWrongDirection)]
fun redeeming_two_ingress_assets() {
    let mut world = world::new();
    let egress = world.issue_with(2, true, 100, 600, 1200, terms());
    pair_with(&mut world, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EWrongDirection)]
fun redeeming_two_egress_assets() {
    let mut world = world::new();
    let (one, other) = (world.issue_with(1, false, 100, 600, 1200, terms()), world.egress(100, 600, 1200));
    redeem(&mut world, one, other);
    abort
}

#[test, expected_failure(abort_code = redemption::ESameInterface)]
fun redeeming_a_u_turn() {
    let mut world = world::new();
    let egress = world.issue_with(1, false, 100, 600, 1200, terms());
    pair_with(&mut world, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EMismatchedPair)]
fun redeeming_two_widths() {
    let mut world = world::new();
    let egress = world.egress(102, 600, 1200);
    pair_with(&mut world, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EMismatchedPair)]
fun redeeming_two_starts() {
    let mut world = world::new();
    let egress = world.egress(100, 660, 1200);
    pair_with(&mut world, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EMismatchedPair)]
fun redeeming_two_ends() {
    let mut world = world::new();
    let egress = world.egress(100, 600, 1260);
    pair_with(&mut world, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EMismatchedPair)]
fun redeeming_two_encodings() {
    let mut world = world::new();
    let egress = world.issue_with(2, false, 100, 600, 1200, asset::rules(60, 10, 3600, 30, 1));
    pair_with(&mut world, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EDuration)]
fun redeeming_longer_than_the_stricter_asset_allows() {
    let mut world = world::new();
    let egress = world.issue_with(2, false, 100, 600, 1200, asset::rules(60, 10, 599, 30, 0));
    pair_with(&mut world, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EBandwidth)]
fun redeeming_what_no_header_can_state() {
    let mut world = world::new();
    request(&mut world, 101, 600, 1200);
    abort
}

#[test, expected_failure(abort_code = redemption::EExpired)]
fun redeeming_the_past() {
    let mut world = world::new();
    let (ingress, egress) = (world.ingress(100, 600, 1200), world.egress(100, 600, 1200));
    world.set_ms(1_200_000);
    redeem(&mut world, ingress, egress);
    abort
}

#[test, expected_failure(abort_code = redemption::EBadKey)]
fun redeeming_with_a_short_key() {
    let mut world = world::new();
    let (ingress, egress) = (world.ingress(100, 600, 1200), world.egress(100, 600, 1200));
    let (desk, clock, ctx) = world.desk();
    desk.redeem(ingress, egress, bytes(31), clock, ctx);
    abort
}

#[test, expected_failure(abort_code = redemption::ENoRequest)]
fun delivering_for_another_as() {
    let mut world = requested();
    world.act_for(2);
    world.deliver(0, bytes(1));
    abort
}

#[test, expected_failure(abort_code = redemption::ENoRequest)]
fun delivering_twice() {
    let mut world = requested();
    world.deliver(0, bytes(1));
    world.deliver(0, bytes(1));
    abort
}

#[test, expected_failure(abort_code = redemption::ENoRequest)]
fun delivering_what_was_withdrawn() {
    let mut world = requested();
    withdraw(&mut world, 630_001);
    world.deliver(0, bytes(1));
    abort
}

#[test, expected_failure(abort_code = registry::ESuperseded)]
fun delivering_with_a_superseded_cap() {
    let mut world = requested();
    world.supersede();
    world.deliver(0, bytes(1));
    abort
}

#[test, expected_failure(abort_code = redemption::EBadDelivery)]
fun delivering_nothing() {
    let mut world = requested();
    world.deliver(0, bytes(0));
    abort
}

#[test, expected_failure(abort_code = redemption::EBadDelivery)]
fun delivering_too_much() {
    let mut world = requested();
    world.deliver(0, bytes(257));
    abort
}

#[test, expected_failure(abort_code = redemption::ENoRequest)]
fun withdrawing_what_was_delivered() {
    let mut world = requested();
    world.deliver(0, bytes(1));
    withdraw(&mut world, 630_001);
    abort
}

#[test, expected_failure(abort_code = redemption::ENotRequester)]
fun withdrawing_for_somebody_else() {
    let mut world = requested();
    world.send_as(@0xa);
    withdraw(&mut world, 630_001);
    abort
}

#[test, expected_failure(abort_code = redemption::ETooEarly)]
fun withdrawing_at_the_deadline() {
    let mut world = requested();
    withdraw(&mut world, 630_000);
    abort
}

#[test, expected_failure(abort_code = redemption::ETooEarly)]
fun the_longer_answer_time_counts() {
    let mut world = world::new();
    let egress = world.issue_with(2, false, 100, 600, 1200, asset::rules(60, 10, 3600, 31, 0));
    pair_with(&mut world, egress);
    withdraw(&mut world, 631_000);
    abort
}

#[test, expected_failure(abort_code = redemption::ETooEarly)]
fun sweeping_what_is_live() {
    let mut world = requested();
    sweep(&mut world, 1_199_999);
    abort
}

#[test, expected_failure(abort_code = redemption::ENoRequest)]
fun sweeping_twice() {
    let mut world = requested();
    sweep(&mut world, 1_200_000);
    sweep(&mut world, 1_200_000);
    abort
}

#[test, expected_failure(abort_code = redemption::EWrongVersion)]
fun redeeming_at_another_version() {
    let mut world = outdated();
    request(&mut world, 100, 600, 1200);
    abort
}

#[test, expected_failure(abort_code = redemption::EWrongVersion)]
fun delivering_at_another_version() {
    let mut world = outdated();
    world.deliver(0, bytes(1));
    abort
}

#[test, expected_failure(abort_code = redemption::EWrongVersion)]
fun withdrawing_at_another_version() {
    let mut world = outdated();
    withdraw(&mut world, 630_001);
    abort
}

#[test, expected_failure(abort_code = redemption::EWrongVersion)]
fun sweeping_at_another_version() {
    let mut world = outdated();
    sweep(&mut world, 1_200_000);
    abort
}
