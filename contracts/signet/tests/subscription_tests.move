/// From a profile to the end of a subscription, without challenges.
#[test_only]
module signet::subscription_tests;

use signet::{profile, subscription, world::{Self, World}};
use std::unit_test::assert_eq;

/// Asks for a term of this length, with one witness whose chain ends at 600,000.
fun asked_for(term: u64): World {
    let mut world = world::new();
    world.offer(x"0a000001", term, 5000, 200_000, 20_000);
    world.register(60_000, 30_000, 10).by(@0xa).add_witness(0);
    world.subscribe(vector[0], vector[0]);
    world
}

fun add_chain(world: &mut World, chain: u64) {
    let (witness, _, ctx) = world.by(@0xc).witness(0);
    witness.add_chain(3_000_000 + chain, world::key(5, 10, 0), ctx);
}

fun add_witnesses(world: &mut World, count: u64) {
    count.do!(|which| world.register(60_000, 30_000, 10).by(@0xa).add_witness(which));
}

fun move_about(world: &mut World, times: u8) {
    times.do!(|host| {
        world.by(@0xb).propose(vector[10, 0, 1, host]);
        world.by(@0xa).accept_host(vector[10, 0, 1, host]);
    });
}

#[test, expected_failure(abort_code = profile::EBadTerms)]
fun the_window_outlasts_the_sla() {
    let mut world = world::new();
    world.offer(x"0a000001", 1, 5, 5, 1);
    abort
}

#[test, expected_failure(abort_code = profile::EBadTerms)]
fun a_notifier_needs_time_to_dispute() {
    let mut world = world::new();
    world.offer(x"0a000001", 1, 5, 6, 0);
    abort
}

#[test, expected_failure(abort_code = profile::EBadTerms)]
fun a_timeout_that_would_make_every_challenge_overflow() {
    let mut world = world::new();
    world.offer(x"0a000001", 1, 5, 6, std::u64::max_value!());
    abort
}

#[test, expected_failure(abort_code = profile::ENotOwner)]
fun a_stranger_adds_no_witness() {
    let mut world = world::pending();
    world.by(@0xe).add_witness(0);
    abort
}

#[test]
fun a_full_profile_is_still_refreshed_and_subscribed_to() {
    let mut world = world::new();
    add_witnesses(&mut world, 32);
    world.add_witness(0);
    world.subscribe(vector::tabulate!(16, |_| 0), vector[31, 0, 1, 2]);
    world.expect_funds(0, 0, 10);
    world.end();
}

#[test, expected_failure(abort_code = profile::ETooManyWitnesses)]
fun a_33rd_witness() {
    let mut world = world::new();
    add_witnesses(&mut world, 33);
    abort
}

#[test, expected_failure(abort_code = profile::EWrongVersion)]
fun a_profile_of_another_version() {
    let mut world = world::pending();
    world.profile().set_version_for_testing(2);
    world.subscribe(vector[0], vector[0]);
    abort
}

#[test, expected_failure(abort_code = profile::EUnknownWitness)]
fun a_witness_that_the_notifier_does_not_trust() {
    let mut world = world::pending();
    world.register(60_000, 30_000, 10).subscribe(vector[0], vector[2]);
    abort
}

#[test, expected_failure(abort_code = subscription::EBadTopics)]
fun no_topics() {
    let mut world = world::pending();
    world.subscribe(vector[], vector[0]);
    abort
}

#[test, expected_failure(abort_code = subscription::EBadTopics)]
fun seventeen_topics() {
    let mut world = world::pending();
    world.subscribe(vector::tabulate!(17, |_| 0), vector[0]);
    abort
}

#[test, expected_failure(abort_code = subscription::EBadWitnesses)]
fun no_witnesses() {
    let mut world = world::pending();
    world.subscribe(vector[0], vector[]);
    abort
}

#[test, expected_failure(abort_code = subscription::EBadWitnesses)]
fun one_witness_twice() {
    let mut world = world::pending();
    world.subscribe(vector[0], vector[0, 1, 0]);
    abort
}

#[test, expected_failure(abort_code = subscription::EBadWitnesses)]
fun five_witnesses() {
    let mut world = world::new();
    add_witnesses(&mut world, 5);
    world.subscribe(vector[0], vector[0, 1, 2, 3, 4]);
    abort
}

#[test, expected_failure(abort_code = subscription::EInsufficientPayment)]
fun a_short_fee() {
    let mut world = world::pending();
    world.keep(9).subscribe(vector[0], vector[0]);
    abort
}

#[test]
fun a_profile_lists_its_subscriptions() {
    let mut world = world::pending();
    world.subscribe(vector[1], vector[1]);
    let (subscription, _, _) = world.subscription();
    let id = object::id(subscription);
    assert_eq!(world.profile().subscriptions_for_testing()[1], id);
    world.end();
}

#[test]
fun retracting_refunds_the_fee() {
    let mut world = world::pending();
    world.expect_funds(0, 0, 10);
    world.by(@0xb).retract();
    world.expect_funds(0, 10, 0);
    world.end();
}

#[test, expected_failure(abort_code = subscription::ENotRecipient)]
fun only_the_recipient_retracts() {
    let mut world = world::pending();
    world.by(@0xa).retract();
    abort
}

#[test, expected_failure(abort_code = subscription::ENotPending)]
fun retracting_does_not_take_the_deposit() {
    let mut world = world::active();
    world.by(@0xb).retract();
    abort
}

#[test, expected_failure(abort_code = subscription::ENotPending)]
fun a_retracted_subscription_is_not_accepted() {
    let mut world = world::pending();
    world.by(@0xb).retract();
    world.by(@0xa).accept();
    abort
}

#[test]
fun accepting_locks_the_deposit_and_starts_the_term() {
    let mut world = world::pending();
    world.at(7).by(@0xa).accept();
    let mut event = world::emitted<subscription::Accepted>();
    event.peel_address();
    assert_eq!(vector[event.peel_u64(), event.peel_u64()], vector[world::time(7), world::time(300_007)]);
    world.expect_funds(0, 0, 1010);
    world.end();
}

/// Or it would name an address that nothing reaches, and win every challenge.
#[test, expected_failure(abort_code = subscription::ENotNotifier)]
fun a_recipient_does_not_accept_its_own_address() {
    let mut world = world::pending();
    world.by(@0xb).accept();
    abort
}

#[test, expected_failure(abort_code = subscription::EInsufficientPayment)]
fun a_short_deposit() {
    let mut world = world::pending();
    world.keep(999).by(@0xa).accept();
    abort
}

#[test, expected_failure(abort_code = subscription::EWrongProfile)]
fun accepting_with_another_profile() {
    let mut world = world::pending();
    world.offer(x"0a000001", 1, 5, 6, 1);
    world.accept();
    abort
}

#[test]
fun the_last_stamp_may_have_the_last_key() {
    let mut world = asked_for(594_999);
    world.by(@0xa).accept();
    world.expect_funds(0, 0, 1010);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EChainsTooShort)]
fun the_last_stamp_needs_a_key() {
    let mut world = asked_for(595_000);
    world.by(@0xa).accept();
    abort
}

#[test]
fun a_term_spans_chains() {
    let mut world = asked_for(595_000);
    add_chain(&mut world, 1);
    world.by(@0xa).add_witness(0);
    world.accept();
    world.expect_funds(0, 0, 1010);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EChainsTooShort)]
fun a_term_spans_no_gap() {
    let mut world = asked_for(595_000);
    add_chain(&mut world, 2);
    world.by(@0xa).add_witness(0);
    world.accept();
    abort
}

#[test, expected_failure(abort_code = subscription::ENotRecipient)]
fun only_the_recipient_proposes() {
    let mut world = world::active();
    world.by(@0xa).propose(x"0a000003");
    abort
}

#[test, expected_failure(abort_code = subscription::ENotActive)]
fun an_address_is_not_changed_under_a_probe() {
    let mut world = world::pending();
    world.by(@0xb).propose(x"0a000003");
    abort
}

#[test, expected_failure(abort_code = subscription::ENotNotifier)]
fun a_recipient_does_not_accept_its_own_move() {
    let mut world = world::active();
    world.by(@0xb).propose(x"0a000003");
    world.accept_host(x"0a000003");
    abort
}

#[test, expected_failure(abort_code = subscription::ENotProposed)]
fun a_notifier_does_not_choose_the_address() {
    let mut world = world::active();
    world.by(@0xa).accept_host(x"0a000003");
    abort
}

#[test, expected_failure(abort_code = subscription::ENotProposed)]
fun a_proposal_swapped_after_the_probe() {
    let mut world = world::active();
    world.by(@0xb).propose(x"0a000003");
    world.propose(x"0a000004");
    world.by(@0xa).accept_host(x"0a000003");
    abort
}

#[test, expected_failure(abort_code = subscription::ENotProposed)]
fun a_proposal_is_accepted_once() {
    let mut world = world::active();
    move_about(&mut world, 1);
    world.accept_host(x"0a000100");
    abort
}

#[test]
fun sixteen_addresses() {
    let mut world = world::active();
    move_about(&mut world, 15);
    assert_eq!(sui::event::events_by_type<subscription::AddressAccepted>().length(), 1);
    world.end();
}

#[test, expected_failure(abort_code = subscription::ETooManyAddresses)]
fun seventeen_addresses() {
    let mut world = world::active();
    move_about(&mut world, 16);
    abort
}

#[test]
fun anyone_closes_after_the_last_window_and_the_notifier_is_paid() {
    let mut world = world::active();
    world.at(500_001).by(@0xe).close();
    world.expect_funds(1010, 0, 0);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EWindowOpen)]
fun the_deposit_stays_through_the_last_window() {
    let mut world = world::active();
    world.at(500_000).by(@0xa).close();
    abort
}

#[test, expected_failure(abort_code = subscription::ENotActive)]
fun closing_does_not_take_the_fee_of_a_request() {
    let mut world = world::pending();
    world.at(500_001).by(@0xa).close();
    abort
}

#[test, expected_failure(abort_code = subscription::ENotActive)]
fun closing_twice() {
    let mut world = world::active();
    world.at(500_001).close();
    world.close();
    abort
}

#[test, expected_failure(abort_code = subscription::EWrongVersion)]
fun another_version() {
    let mut world = world::active();
    let (subscription, _, _) = world.subscription();
    subscription.set_version_for_testing(2);
    world.at(500_001).close();
    abort
}
