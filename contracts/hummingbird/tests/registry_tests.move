#[test_only]
module hummingbird::registry_tests;

use hummingbird::{
    certificates::{Self, ca, leaf, renewed, root},
    registry::{Self, AsCap, Registered, Registry, RootCap, RootsSet},
    x509
};
use std::unit_test::{assert_eq, destroy};
use sui::{clock::{Self, Clock}, event, test_scenario};

const ALICE: address = @0xa;
const BOB: address = @0xb;
const AS: u64 = 0x0001_ff00_0000_0110;
/// 2030-01-01. `leaf` lasts from then for three days, and `renewed` from the next day for six.
const START: u64 = 1_893_456_000;
const DAY: u64 = 86_400;

public struct World {
    registry: Registry,
    admin: RootCap,
    clock: Clock,
    transactions: u64,
}

/// A registry with the id that the proofs were made for, and ISD 1's root, a day after `START`.
fun world(): World {
    let ctx = &mut tx_context::new_from_hint(ALICE, 0, 0, 0, 0);
    let mut world = World {
        registry: registry::new_for_testing(ctx),
        admin: registry::root_cap_for_testing(ctx),
        clock: clock::create_for_testing(ctx),
        transactions: 0,
    };
    world.at(START + DAY);
    world.set_roots(1, vector[root()]);
    world
}

fun at(world: &mut World, seconds: u64) { world.clock.set_for_testing(seconds * 1000 + 999) }

fun next(world: &mut World, sender: address): TxContext {
    world.transactions = world.transactions + 1;
    tx_context::new_from_hint(sender, world.transactions, 0, 0, 0)
}

fun set_roots(world: &mut World, isd: u16, roots: vector<vector<u8>>) {
    world.registry.set_roots(&world.admin, isd, roots)
}

fun register(world: &mut World, sender: address, certificate: vector<u8>, proof: vector<u8>): AsCap {
    let ctx = &mut world.next(sender);
    world.registry.register(certificate, ca(), proof, &world.clock, ctx)
}

fun renew(world: &mut World, cap: &AsCap, certificate: vector<u8>, proof: vector<u8>) {
    let ctx = &world.next(ALICE);
    world.registry.renew(cap, certificate, ca(), proof, &world.clock, ctx)
}

fun with_alice(): (World, AsCap) {
    let mut world = world();
    let cap = world.register(ALICE, leaf(), certificates::leaf_alice_0());
    (world, cap)
}

fun expect_member(world: &World, cap: &AsCap, owner: address, not_before: u64, not_after: u64, registrations: u64) {
    let (id, by, from, to, count) = world.registry.member_for_testing(AS);
    assert_eq!(id, object::id(cap));
    assert_eq!(by, owner);
    assert_eq!(vector[from, to, count], vector[not_before, not_after, registrations]);
}

#[test]
fun the_publisher_gets_the_root_cap() {
    let mut scenario = test_scenario::begin(ALICE);
    registry::init_for_testing(scenario.ctx());
    scenario.next_tx(ALICE);
    assert!(test_scenario::has_most_recent_shared<Registry>() && scenario.has_most_recent_for_sender<RootCap>());
    scenario.end();
}

#[test]
fun registers_until_the_last_second_of_the_certificate() {
    let (mut world, cap) = with_alice();
    world.expect_member(&cap, ALICE, START, START + 3 * DAY, 1);
    assert_eq!(event::events_by_type<Registered>().length(), 1);
    world.at(START + 3 * DAY);
    assert_eq!(world.registry.certified(&cap, &world.clock), AS);
    destroy(world);
    destroy(cap);
}

#[test]
fun ases_register_side_by_side() {
    let (mut world, cap) = with_alice();
    let other = world.register(ALICE, certificates::decimal(), certificates::decimal_alice_0());
    assert_eq!(world.registry.holder(&other), (1 << 48) + 64512);
    assert_eq!(world.registry.holder(&cap), AS);
    destroy(world);
    destroy(vector[cap, other]);
}

#[test]
fun renews_even_after_the_end() {
    let (mut world, cap) = with_alice();
    world.at(START + 4 * DAY);
    assert_eq!(world.registry.holder(&cap), AS);
    world.renew(&cap, renewed(), certificates::renewed_alice_1());
    world.expect_member(&cap, ALICE, START + DAY, START + 7 * DAY, 2);
    assert_eq!(world.registry.certified(&cap, &world.clock), AS);
    destroy(world);
    destroy(cap);
}

#[test]
fun the_key_moves_the_as_to_another_account() {
    let (mut world, old) = with_alice();
    let cap = world.register(BOB, leaf(), certificates::leaf_bob_1());
    world.expect_member(&cap, BOB, START, START + 3 * DAY, 2);
    destroy(world);
    destroy(vector[old, cap]);
}

#[test]
fun new_roots_leave_registrations_standing() {
    let (mut world, cap) = with_alice();
    world.set_roots(1, vector[certificates::other_root()]);
    assert_eq!(world.registry.roots_for_testing()[1], vector[certificates::other_root()]);
    assert_eq!(event::events_by_type<RootsSet>().length(), 2);
    assert_eq!(world.registry.certified(&cap, &world.clock), AS);
    destroy(world);
    destroy(cap);
}

#[test]
fun the_message_names_registry_sender_and_count() {
    let (world, cap) = with_alice();
    let parts = vector[b"hummingbird registration v1", object::id_bytes(&world.registry), BOB.to_bytes(), x"0100000000000000"];
    assert_eq!(world.registry.proof_message(AS, BOB), parts.flatten());
    destroy(world);
    destroy(cap);
}

#[test, expected_failure(abort_code = registry::EBadProof)]
fun proof_replayed_by_another_address() {
    let mut world = world();
    let _cap = world.register(BOB, leaf(), certificates::leaf_alice_0());
    abort
}

#[test, expected_failure(abort_code = registry::EBadProof)]
fun proof_replayed_by_the_same_address() {
    let (mut world, _cap) = with_alice();
    let _bobs = world.register(BOB, leaf(), certificates::leaf_bob_1());
    let _again = world.register(ALICE, leaf(), certificates::leaf_alice_0());
    abort
}

#[test, expected_failure(abort_code = registry::EBadProof)]
fun proof_replayed_in_a_renewal() {
    let (mut world, cap) = with_alice();
    world.renew(&cap, leaf(), certificates::leaf_alice_0());
    abort
}

#[test, expected_failure(abort_code = registry::EBadProof)]
fun proof_replayed_in_another_registry() {
    let mut world = world();
    let ctx = &mut world.next(ALICE);
    let mut other = registry::new_for_testing(ctx);
    other.set_roots(&world.admin, 1, vector[root()]);
    let _cap = other.register(leaf(), ca(), certificates::leaf_alice_0(), &world.clock, ctx);
    abort
}

#[test, expected_failure(abort_code = registry::EBadProof)]
fun proof_by_another_key() {
    let mut world = world();
    let _cap = world.register(ALICE, leaf(), certificates::renewed_alice_0());
    abort
}

#[test, expected_failure(abort_code = registry::EBadProof)]
fun proof_with_the_higher_s() {
    let mut world = world();
    let _cap = world.register(ALICE, leaf(), certificates::leaf_alice_0_high_s());
    abort
}

#[test, expected_failure(abort_code = registry::EBadProof)]
fun no_proof() {
    let mut world = world();
    let _cap = world.register(ALICE, leaf(), x"");
    abort
}

#[test, expected_failure(abort_code = registry::EOlderCertificate)]
fun a_replaced_key_cannot_take_the_as_back() {
    let mut world = world();
    let _cap = world.register(ALICE, renewed(), certificates::renewed_alice_0());
    let _stolen = world.register(BOB, leaf(), certificates::leaf_bob_1());
    abort
}

#[test, expected_failure(abort_code = registry::EOlderCertificate)]
fun renewal_with_an_older_certificate() {
    let mut world = world();
    let cap = world.register(ALICE, renewed(), certificates::renewed_alice_0());
    world.renew(&cap, leaf(), certificates::leaf_alice_1());
    abort
}

#[test, expected_failure(abort_code = registry::EDifferentAs)]
fun renewal_with_another_as() {
    let (mut world, cap) = with_alice();
    world.renew(&cap, certificates::decimal(), certificates::decimal_alice_0());
    abort
}

#[test, expected_failure(abort_code = registry::ESuperseded)]
fun the_earlier_cap_stops_counting() {
    let (mut world, cap) = with_alice();
    let _bobs = world.register(BOB, leaf(), certificates::leaf_bob_1());
    world.registry.holder(&cap);
    abort
}

#[test, expected_failure(abort_code = registry::ECertificateExpired)]
fun a_second_after_the_end() {
    let (mut world, cap) = with_alice();
    world.at(START + 3 * DAY + 1);
    world.registry.certified(&cap, &world.clock);
    abort
}

#[test, expected_failure(abort_code = x509::EUnknownRoot)]
fun renewal_under_a_replaced_root() {
    let (mut world, cap) = with_alice();
    world.set_roots(1, vector[certificates::other_root()]);
    world.renew(&cap, renewed(), certificates::renewed_alice_1());
    abort
}

#[test, expected_failure(abort_code = registry::ENoRoots)]
fun a_closed_isd() {
    let mut world = world();
    world.set_roots(2, vector[certificates::foreign_root()]);
    world.set_roots(1, vector[]);
    let _cap = world.register(ALICE, leaf(), certificates::leaf_alice_0());
    abort
}

#[test, expected_failure(abort_code = registry::ETooManyRoots)]
fun seventeen_roots() {
    let mut world = world();
    world.set_roots(1, vector::tabulate!(17, |_| root()));
    abort
}

#[test, expected_failure(abort_code = registry::EWrongIsd)]
fun root_of_another_isd() {
    let mut world = world();
    world.set_roots(1, vector[root(), certificates::foreign_root()]);
    abort
}

#[test, expected_failure(abort_code = x509::EOnlyP256WithSha256)]
fun root_on_another_curve() {
    let mut world = world();
    world.set_roots(1, vector[certificates::p384_root()]);
    abort
}

#[test, expected_failure(abort_code = registry::EWrongVersion)]
fun roots_in_another_version() {
    let mut world = world();
    world.registry.set_version_for_testing(2);
    world.set_roots(1, vector[]);
    abort
}

#[test, expected_failure(abort_code = registry::EWrongVersion)]
fun registering_in_another_version() {
    let mut world = world();
    world.registry.set_version_for_testing(2);
    let _cap = world.register(ALICE, x"", x"");
    abort
}

#[test, expected_failure(abort_code = registry::EWrongVersion)]
fun holding_in_another_version() {
    let (mut world, cap) = with_alice();
    world.registry.set_version_for_testing(2);
    world.registry.holder(&cap);
    abort
}
