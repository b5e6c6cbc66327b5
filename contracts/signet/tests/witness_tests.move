#[test_only]
module signet::witness_tests;

use signet::{witness, world::{Self, World, key}};
use std::unit_test::assert_eq;

const CHAIN: u64 = 3_000_000;
const TEN_YEARS: u64 = 315_360_000_000;

fun register(interval: u64, delay: u64, length: u64, chain: u64) {
    witness::register_witness(7, interval, delay, length, chain, key(0, 0, 0), &mut tx_context::dummy());
}

fun add(world: &mut World, chain: u64, anchor: vector<u8>) {
    let (witness, _, ctx) = world.witness(0);
    witness.add_chain(chain, anchor, ctx);
}

fun show(world: &mut World, chain: u64, index: u64, key: vector<u8>) {
    let (witness, clock, _) = world.witness(0);
    witness.disclose(chain, index, key, clock);
}

fun stamp_key(world: &mut World, ms: u64): Option<vector<u8>> {
    let (witness, _, _) = world.witness(0);
    witness.stamp_key(world::time(ms))
}

#[test]
fun the_widest_schedules_are_taken() {
    register(1, TEN_YEARS, TEN_YEARS, 0);
    register(1, 1, 1, (1 << 48) - 1);
    assert_eq!(sui::event::events_by_type<witness::WitnessRegistered>().length(), 2);
}

#[test, expected_failure(abort_code = witness::EBadSchedule)]
fun no_interval() {
    register(0, 1, 1, 0);
}

#[test, expected_failure(abort_code = witness::EBadSchedule)]
fun no_delay() {
    register(1, 0, 1, 0);
}

#[test, expected_failure(abort_code = witness::EBadSchedule)]
fun no_keys() {
    register(1, 1, 0, 0);
}

#[test, expected_failure(abort_code = witness::EBadSchedule)]
fun an_endless_delay() {
    register(1, TEN_YEARS + 1, 1, 0);
}

#[test, expected_failure(abort_code = witness::EBadSchedule)]
fun a_chain_whose_span_would_overflow() {
    register(1 << 32, 1, 1 << 32, 0);
}

#[test, expected_failure(abort_code = witness::EChainTooLate)]
fun a_chain_beyond_48_bits() {
    register(1, 1, 1, 1 << 48);
}

#[test, expected_failure(abort_code = witness::ENotOwner)]
fun a_stranger_adds_no_chain() {
    let mut world = world::pending();
    add(world.by(@0xe), CHAIN + 1, key(5, 10, 0));
    abort
}

#[test, expected_failure(abort_code = witness::EChainOrder)]
fun an_anchor_is_never_replaced() {
    let mut world = world::pending();
    add(world.by(@0xc), CHAIN, key(5, 10, 0));
    abort
}

#[test, expected_failure(abort_code = witness::EChainOrder)]
fun a_gap_is_never_filled() {
    let mut world = world::pending();
    add(world.by(@0xc), CHAIN + 2, key(5, 10, 0));
    add(&mut world, CHAIN + 1, key(6, 10, 0));
    abort
}

#[test, expected_failure(abort_code = witness::EBadKeyLength)]
fun a_short_anchor() {
    let mut world = world::pending();
    add(world.by(@0xc), CHAIN + 1, x"00");
    abort
}

#[test]
fun a_key_is_taken_at_its_release_and_serves_its_interval_alone() {
    let mut world = world::pending();
    assert!(stamp_key(&mut world, 0).is_none());
    world.at(90_000).disclose(0, 1);
    vector[0, 59_999].do!(|ms| assert!(stamp_key(&mut world, ms).contains(&world::hash(3, key(0, 10, 1)))));
    assert!(stamp_key(&mut world, 60_000).is_none());
    world.end();
}

#[test, expected_failure(abort_code = witness::ETooEarly)]
fun a_key_is_refused_just_before_its_release() {
    let mut world = world::pending();
    world.at(89_999).disclose(0, 1);
    abort
}

#[test]
fun a_later_key_gives_those_that_were_missed() {
    let mut world = world::pending();
    world.at(630_000).disclose(0, 2).disclose(0, 10);
    10u64.do!(|i| assert!(stamp_key(&mut world, i * 60_000).contains(&world::hash(3, key(0, 10, i + 1)))));
    world.end();
}

#[test]
fun chains_are_disclosed_in_any_order() {
    let mut world = world::pending();
    add(world.by(@0xc), CHAIN + 1, key(5, 10, 0));
    show(world.at(690_000), CHAIN + 1, 1, key(5, 10, 1));
    assert!(stamp_key(&mut world, 600_000).contains(&world::hash(3, key(5, 10, 1))));
    assert!(stamp_key(&mut world, 599_999).is_none());
    assert!(stamp_key(world.disclose(0, 10), 599_999).is_some());
    world.end();
}

#[test, expected_failure(abort_code = witness::ETooEarly)]
fun a_key_of_the_next_chain_is_refused_just_before_its_release() {
    let mut world = world::pending();
    add(world.by(@0xc), CHAIN + 1, key(5, 10, 0));
    show(world.at(689_999), CHAIN + 1, 1, key(5, 10, 1));
    abort
}

/// In the paper keys are unchained, so a witness could make one up after the fact.
#[test, expected_failure(abort_code = witness::EWrongKey)]
fun a_key_that_is_not_on_the_chain() {
    let mut world = world::pending();
    show(world.at(90_000), CHAIN, 1, key(1, 10, 1));
    abort
}

#[test, expected_failure(abort_code = witness::EWrongKey)]
fun a_public_key_does_not_serve_again() {
    let mut world = world::pending();
    show(world.at(150_000).disclose(0, 1), CHAIN, 2, key(0, 10, 1));
    abort
}

#[test, expected_failure(abort_code = witness::EBadIndex)]
fun a_key_is_disclosed_once() {
    let mut world = world::pending();
    world.at(90_000).disclose(0, 1).disclose(0, 1);
    abort
}

#[test, expected_failure(abort_code = witness::EBadIndex)]
fun no_key_follows_the_last() {
    let mut world = world::pending();
    show(world.at(900_000), CHAIN, 11, key(0, 11, 11));
    abort
}

#[test, expected_failure(abort_code = witness::ENoChain)]
fun a_chain_that_was_never_added() {
    let mut world = world::pending();
    show(world.at(900_000), CHAIN + 1, 1, key(0, 10, 1));
    abort
}

#[test, expected_failure(abort_code = witness::EBadKeyLength)]
fun a_short_key() {
    let mut world = world::pending();
    show(world.at(90_000), CHAIN, 1, x"11");
    abort
}

#[test]
fun one_step_takes_256_keys() {
    let mut world = world::new();
    show(world.register(1, 1, 300).at(1000), world::time(0) / 300, 256, key(0, 300, 256));
    let (witness, _, _) = world.witness(0);
    assert_eq!(witness.keys_for_testing().length(), 256);
    world.end();
}

#[test, expected_failure(abort_code = witness::EBadIndex)]
fun one_step_does_not_take_257_keys() {
    let mut world = world::new();
    show(world.register(1, 1, 300).at(1000), world::time(0) / 300, 257, key(0, 300, 257));
    abort
}

#[test, expected_failure(abort_code = witness::EWrongVersion)]
fun another_version() {
    let mut world = world::pending();
    let (witness, _, _) = world.witness(0);
    witness.set_version_for_testing(2);
    world.at(90_000).disclose(0, 1);
    abort
}
