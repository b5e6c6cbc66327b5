/// Disputes. The event is at 10,000, its SLA ends at 15,000, its key is due at 90,000 and the deadline is 125,000.
#[test_only]
module signet::dispute_tests;

use signet::{endpoint::{Self, Endpoint}, proof, subscription, world::{Self, World}};

const NOTIFIER_AS: u64 = 0x1_ff00_0000_0111;
const RECIPIENT_AS: u64 = 0x1_ff00_0000_0112;
const OLD_HOST: vector<u8> = x"0a000002";
const NEW_HOST: vector<u8> = x"20010db8000000000000000000000002";

fun notifier(): Endpoint { endpoint::new(NOTIFIER_AS, x"0a000001", 31000) }

fun recipient(): Endpoint { endpoint::new(RECIPIENT_AS, OLD_HOST, 31001) }

/// Disputes event 0 with a true and timely stamp on the message.
fun defend(world: &mut World, message: vector<u8>) {
    world.commit(world::stamp(0, 10_001, message)).at(90_000).disclose(0, 1).dispute(0, 0, 10_001);
    world.expect_funds(3, 0, 1010);
}

fun defend_between(source: Endpoint, destination: Endpoint) {
    let mut world = world::challenged();
    let message = source.message(&destination, world::time(10_001), world.event(0).notification());
    defend(&mut world, message);
    world.end();
}

/// The recipient's new address is accepted at `since`, if ever, and the notification goes to `host`.
fun defend_after_move(since: Option<u64>, host: vector<u8>) {
    let mut world = world::active();
    world.by(@0xb).propose(NEW_HOST);
    since.do!(|since| world.at(since).by(@0xa).accept_host(NEW_HOST));
    world.at(10_000).publish(0, b"news").at(20_000).by(@0xb).challenge(0);
    let message = world.message(0, host, 10_001);
    defend(&mut world, message);
    world.end();
}

#[test]
fun an_honest_notifier_wins_the_bond_and_keeps_its_deposit() {
    let mut world = world::challenged();
    let leaf = world::stamp(0, 10_001, world.message(0, OLD_HOST, 10_001));
    let (near, far) = (proof::leaf(b"", b"near"), proof::leaf(b"", b"far"));
    world.commit(proof::node(far, proof::node(leaf, near))).at(90_000).disclose(0, 1);
    world.by(@0xe).dispute_with(0, 0, 10_001, vector[near, far], 2);
    world.expect_funds(3, 0, 1010);
    world.at(500_001).close();
    world.expect_funds(1013, 0, 0);
    world.end();
}

#[test, expected_failure(abort_code = subscription::ENoChallenge)]
fun no_claim_after_a_dispute() {
    let mut world = world::challenged();
    world.prove(0, 0, 10_001).at(90_000).disclose(0, 1).dispute(0, 0, 10_001);
    world.at(125_001).claim(0);
    abort
}

#[test, expected_failure(abort_code = subscription::ENoChallenge)]
fun no_second_bond() {
    let mut world = world::challenged();
    world.prove(0, 0, 10_001).at(90_000).disclose(0, 1).dispute(0, 0, 10_001);
    world.dispute(0, 0, 10_001);
    abort
}

#[test, expected_failure(abort_code = subscription::ENoChallenge)]
fun no_bond_without_a_challenge() {
    let mut world = world::published();
    world.prove(0, 0, 10_001).at(90_000).disclose(0, 1).dispute(0, 0, 10_001);
    abort
}

#[test, expected_failure(abort_code = subscription::ENotActive)]
fun no_dispute_after_a_claim() {
    let mut world = world::challenged();
    world.prove(0, 0, 10_001).at(125_001).disclose(0, 1).claim(0);
    world.dispute(0, 0, 10_001);
    abort
}

/// As printed, the paper refuses this one and takes the next.
#[test]
fun a_dispute_at_the_deadline() {
    let mut world = world::challenged();
    world.prove(0, 0, 10_001).at(125_000).disclose(0, 1).dispute(0, 0, 10_001);
    world.expect_funds(3, 0, 1010);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EDeadlinePassed)]
fun a_dispute_after_the_deadline() {
    let mut world = world::challenged();
    world.prove(0, 0, 10_001).at(125_001).disclose(0, 1).dispute(0, 0, 10_001);
    abort
}

/// The same holds for this pair.
#[test]
fun a_stamp_as_the_sla_ends() {
    let mut world = world::challenged();
    world.prove(0, 0, 15_000).at(90_000).disclose(0, 1).dispute(0, 0, 15_000);
    world.expect_funds(3, 0, 1010);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EStampTooLate)]
fun a_stamp_after_the_sla() {
    let mut world = world::challenged();
    world.prove(0, 0, 15_001).at(90_000).disclose(0, 1).dispute(0, 0, 15_001);
    abort
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun a_late_stamp_passed_off_as_timely() {
    let mut world = world::challenged();
    world.prove(0, 0, 15_001).at(90_000).disclose(0, 1).dispute(0, 0, 15_000);
    abort
}

#[test]
fun a_stamp_by_a_slow_clock() {
    let mut world = world::challenged();
    world.prove(0, 0, 9500).at(90_000).disclose(0, 1).dispute(0, 0, 9500);
    world.expect_funds(3, 0, 1010);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EStampTooEarly)]
fun a_stamp_got_ahead_of_the_event() {
    let mut world = world::challenged();
    world.prove(0, 0, 9499).at(90_000).disclose(0, 1).dispute(0, 0, 9499);
    abort
}

#[test, expected_failure(abort_code = subscription::EWrongWitness)]
fun a_witness_of_the_profile_that_the_recipient_did_not_pick() {
    let mut world = world::challenged();
    world.prove(0, 1, 10_001).at(90_000).disclose(1, 1).dispute(0, 1, 10_001);
    abort
}

#[test]
fun the_second_witness_serves_when_the_first_discloses_nothing() {
    let mut world = world::pending();
    world.subscribe(vector[0], vector[0, 1]);
    world.by(@0xa).accept();
    world.at(10_000).publish(0, b"news").at(20_000).by(@0xb).challenge(0);
    world.prove(0, 1, 10_001).at(90_000).disclose(1, 1).dispute(0, 1, 10_001);
    world.by(@0xe);
    let (subscription, _, _) = world.subscription();
    std::unit_test::assert_eq!(subscription.funds_for_testing(), 1010);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun a_stamp_under_another_witnesses_key() {
    let mut world = world::challenged();
    world.prove(0, 1, 10_001).at(90_000).disclose(0, 1).dispute(0, 0, 10_001);
    abort
}

#[test, expected_failure(abort_code = subscription::EKeyUndisclosed)]
fun a_missing_key_excuses_nothing() {
    let mut world = world::challenged();
    world.prove(0, 0, 10_001).at(90_000).dispute(0, 0, 10_001);
    abort
}

#[test]
fun a_root_just_before_the_release() {
    let mut world = world::challenged();
    world.at(89_999);
    world.prove(0, 0, 10_001).at(90_000).disclose(0, 1).dispute(0, 0, 10_001);
    world.expect_funds(3, 0, 1010);
    world.end();
}

#[test, expected_failure(abort_code = subscription::ERootTooLate)]
fun a_root_made_up_from_the_key_as_it_is_released() {
    let mut world = world::challenged();
    world.at(90_000).disclose(0, 1).prove(0, 0, 10_001).dispute(0, 0, 10_001);
    abort
}

/// The paper times a key by its transaction, which others may see long before it runs.
#[test, expected_failure(abort_code = subscription::ERootTooLate)]
fun a_late_disclosure_gives_a_root_no_more_time() {
    let mut world = world::challenged();
    world.at(95_000).prove(0, 0, 10_001).at(100_000).disclose(0, 1).dispute(0, 0, 10_001);
    abort
}

#[test]
fun a_stamp_in_the_next_interval_has_the_next_key() {
    let mut world = world::active();
    world.at(59_000).publish(0, b"news").at(65_000).by(@0xb).challenge(0);
    world.at(149_999).prove(0, 0, 60_000).at(150_000).disclose(0, 2).dispute(0, 0, 60_000);
    world.expect_funds(3, 0, 1010);
    world.end();
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun a_stamp_made_up_from_the_key_before() {
    let mut world = world::active();
    world.at(59_000).publish(0, b"news").at(90_000).disclose(0, 1).by(@0xb).challenge(0);
    let leaf = world::stamp(0, 59_999, world.message(0, OLD_HOST, 60_000));
    world.commit(leaf).at(150_000).disclose(0, 2).dispute(0, 0, 60_000);
    abort
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun a_stamp_on_another_event_with_the_same_data() {
    let mut world = world::challenged();
    let message = world.publish(0, b"news").message(1, OLD_HOST, 10_001);
    defend(&mut world, message);
    abort
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun a_stamp_on_other_data() {
    let mut world = world::challenged();
    let mut message = world.message(0, OLD_HOST, 10_001);
    message.pop_back();
    defend(&mut world, message);
    abort
}

#[test]
fun between_the_agreed_addresses() {
    defend_between(notifier(), recipient());
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun to_the_same_host_in_another_as() {
    defend_between(notifier(), endpoint::new(NOTIFIER_AS, OLD_HOST, 31001));
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun to_another_port() {
    defend_between(notifier(), endpoint::new(RECIPIENT_AS, OLD_HOST, 9));
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun from_another_as() {
    defend_between(endpoint::new(RECIPIENT_AS, x"0a000001", 31000), recipient());
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun from_another_port() {
    defend_between(endpoint::new(NOTIFIER_AS, x"0a000001", 9), recipient());
}

#[test]
fun an_event_after_a_move_goes_to_the_new_address() {
    defend_after_move(option::some(9999), NEW_HOST);
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun an_event_after_a_move_does_not_go_to_the_old_address() {
    defend_after_move(option::some(9999), OLD_HOST);
}

#[test]
fun an_event_at_a_move_goes_to_the_old_address() {
    defend_after_move(option::some(10_000), OLD_HOST);
}

#[test, expected_failure(abort_code = subscription::EBadProof)]
fun an_event_at_a_move_does_not_go_to_the_new_address() {
    defend_after_move(option::some(10_000), NEW_HOST);
}

#[test]
fun a_proposal_alone_changes_nothing() {
    defend_after_move(option::none(), OLD_HOST);
}
