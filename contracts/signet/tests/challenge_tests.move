/// Challenges and claims. The SLA is 5 s, the window 200 s, the timeout 20 s and the term 300 s.
#[test_only]
module signet::challenge_tests;

use signet::{subscription, world};
use std::unit_test::assert_eq;

/// Of the challenge just made.
fun expect_deadline(ms: u64) {
    let mut event = world::emitted<subscription::Challenged>();
    event.peel_address();
    event.peel_address();
    assert_eq!(event.peel_u64(), world::time(ms));
}

#[test]
fun a_silent_notifier_loses_everything_whoever_claims() {
    let mut world = world::challenged();
    world.expect_funds(0, 0, 1013);
    world.at(125_001).by(@0xe).claim(0);
    world.expect_funds(0, 1013, 0);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EDeadlineRunning)]
fun no_claim_at_the_deadline() {
    let mut world = world::challenged();
    world.at(125_000).claim(0);
    abort
}

#[test, expected_failure(abort_code = subscription::ENoChallenge)]
fun no_claim_without_a_challenge() {
    let mut world = world::published();
    world.at(400_000).claim(0);
    abort
}

#[test, expected_failure(abort_code = subscription::ENotActive)]
fun no_second_claim() {
    let mut world = world::challenged();
    world.at(125_001).claim(0);
    world.claim(0);
    abort
}

#[test]
fun a_claim_returns_the_bonds_of_other_challenges() {
    let mut world = world::challenged();
    world.publish(0, b"more").at(30_000).by(@0xb).challenge(1);
    world.at(125_001).claim(0);
    world.expect_funds(0, 1016, 0);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EChallengesOpen)]
fun the_notifier_does_not_close_on_an_open_challenge() {
    let mut world = world::challenged();
    world.at(900_000).by(@0xa).close();
    abort
}

#[test]
fun an_early_challenge_waits_for_the_key() {
    let mut world = world::published();
    world.at(15_001).by(@0xb).challenge(0);
    expect_deadline(10_000 + 5000 + 60_000 + 30_000 + 20_000);
    world.end();
}

#[test, expected_failure(abort_code = subscription::ESlaRunning)]
fun no_challenge_while_the_sla_runs() {
    let mut world = world::published();
    world.at(15_000).by(@0xb).challenge(0);
    abort
}

#[test]
fun the_last_challenge_leaves_the_whole_timeout() {
    let mut world = world::published();
    world.at(210_000).by(@0xb).challenge(0);
    expect_deadline(230_000);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EWindowClosed)]
fun no_challenge_after_the_window() {
    let mut world = world::published();
    world.at(210_001).by(@0xb).challenge(0);
    abort
}

#[test]
fun the_deadline_waits_for_the_slowest_witness() {
    let mut world = world::pending();
    world.register(100_000, 70_000, 10).by(@0xa).add_witness(2);
    world.subscribe(vector[1, 0], vector[0, 2, 1]);
    world.by(@0xa).accept();
    world.at(1).publish(0, b"").at(6000).by(@0xb).challenge(0);
    expect_deadline(1 + 5000 + 170_000 + 20_000);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EOutOfTerm)]
fun an_event_as_the_term_begins() {
    let mut world = world::active();
    world.publish(0, b"").at(6000).by(@0xb).challenge(0);
    abort
}

#[test]
fun an_event_as_the_term_ends() {
    let mut world = world::active();
    world.at(300_000).publish(0, b"").at(500_000).by(@0xb).challenge(0);
    expect_deadline(520_000);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EOutOfTerm)]
fun an_event_after_the_term() {
    let mut world = world::active();
    world.at(300_001).publish(0, b"").at(306_000).by(@0xb).challenge(0);
    abort
}

#[test, expected_failure(abort_code = subscription::ENotSubscribed)]
fun an_event_of_another_topic() {
    let mut world = world::active();
    world.at(1).publish(1, b"").at(6000).by(@0xb).challenge(0);
    abort
}

#[test, expected_failure(abort_code = subscription::ENotRecipient)]
fun a_stranger_does_not_challenge() {
    let mut world = world::published();
    world.at(20_000).by(@0xe).challenge(0);
    abort
}

#[test, expected_failure(abort_code = subscription::ENotActive)]
fun no_challenge_before_acceptance() {
    let mut world = world::pending();
    world.at(1).publish(0, b"").at(6000).by(@0xb).challenge(0);
    abort
}

#[test, expected_failure(abort_code = subscription::EInsufficientPayment)]
fun a_challenge_is_not_free() {
    let mut world = world::published();
    world.keep(2).at(20_000).by(@0xb).challenge(0);
    abort
}

#[test, expected_failure(abort_code = subscription::EAlreadyChallenged)]
fun a_defeated_challenge_is_not_repeated() {
    let mut world = world::challenged();
    world.prove(0, 0, 10_001).at(90_000).disclose(0, 1).dispute(0, 0, 10_001);
    world.by(@0xb).challenge(0);
    abort
}
