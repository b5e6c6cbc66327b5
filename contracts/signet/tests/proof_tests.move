/// Messages, stamps, trees and the events that they are about.
#[test_only]
module signet::proof_tests;

use signet::{endpoint, proof, topic, world::{Self, hash}};
use std::unit_test::assert_eq;

fun filled(length: u64, byte: u8): vector<u8> { vector::tabulate!(length, |_| byte) }

/// The same vector holds in C and Rust.
#[test]
fun the_test_vector() {
    assert_eq!(hash(2, filled(32, 0x11)), x"e1577700e127f1ce6e20a4efc2d96a986979c755d9ab559af6b1755eb3f3220e");
    let mut world = world::new();
    let (witness, clock, _) = world.register(60_000, 30_000, 1).at(90_000).witness(0);
    witness.disclose(30_000_000, 1, filled(32, 0x11), clock);
    let key = witness.stamp_key(world::time(5)).destroy_some();
    assert_eq!(key, x"63e2d11a161f9a1e24ed666b13effc760fd8d69413ad1e5b35ccf8aecefbb16b");

    let source = endpoint::new(0x1_ff00_0000_0111, x"0a000001", 31000);
    let destination = endpoint::new(0x1_ff00_0000_0112, x"0a000002", 31001);
    let messages = vector[5, 6, 7].map!(|ms| source.message(&destination, world::time(ms), filled(32, 0xee)));
    let header = x"010001a3185c5005791879190001ff00000001120001ff00000001110a0000020a000001";
    assert_eq!(messages[0], vector[header, filled(32, 0xee)].flatten());
    assert_eq!(proof::tag(key, messages[0]), x"8d3e39fe7b96f781afe35aaf6476e42f");
    let leaves = messages.map!(|message| proof::leaf(proof::tag(key, message), message));
    assert_eq!(leaves[0], x"4009b117208588c0acd566d1b45292ec29861f67d08c6fa5683543278afd8521");

    let root = world.commit(x"0ca5be233133922062c8dc7d4f5ba17750965e41d4c28c57ba8a9fc0af01c270").root();
    assert!(root.includes(leaves[0], vector[leaves[1], leaves[2]], 0));
    assert!(root.includes(leaves[1], vector[leaves[0], leaves[2]], 1));
    assert!(root.includes(leaves[2], vector[proof::node(leaves[0], leaves[1])], 1));
    vector[1, 2, 3].do!(|sides| assert!(!root.includes(leaves[0], vector[leaves[1], leaves[2]], sides)));
    assert!(!root.includes(leaves[0], vector[leaves[1]], 0));
    world.end();
}

#[test]
fun the_address_types_are_the_common_headers() {
    let (four, six) = (endpoint::new(1, filled(4, 4), 1), endpoint::new(1, filled(16, 6), 1));
    let types = vector[four.message(&six, 0, b""), six.message(&four, 0, b""), six.message(&six, 0, b"")];
    assert_eq!(types.map!(|message| message[1]), vector[0x30, 0x03, 0x33]);
}

#[test, expected_failure(abort_code = endpoint::EBadHost)]
fun a_host_of_another_length() {
    endpoint::new(1, filled(8, 0), 1);
}

#[test]
fun a_node_is_no_leaf() {
    let mut world = world::new();
    let (left, right) = (filled(32, 1), filled(32, 2));
    assert!(!world.commit(proof::node(left, right)).root().includes(proof::leaf(left, right), vector[], 0));
    world.end();
}

#[test]
fun a_path_has_up_to_32_siblings() {
    let mut world = world::new();
    let siblings = vector::tabulate!(32, |j| filled(32, j as u8));
    let top = siblings.fold!(filled(32, 0xff), |below, sibling| proof::node(sibling, below));
    assert!(world.commit(top).root().includes(filled(32, 0xff), siblings, 0xffff_ffff));
    assert!(!world.root().includes(filled(32, 0xff), siblings, 0x7fff_ffff));
    world.end();
}

#[test, expected_failure(abort_code = proof::ETooDeep)]
fun a_path_of_33() {
    let mut world = world::new();
    world.commit(filled(32, 0)).root().includes(filled(32, 0), vector::tabulate!(33, |_| filled(32, 0)), 0);
    abort
}

#[test, expected_failure(abort_code = proof::EBadHash)]
fun a_short_sibling() {
    let mut world = world::new();
    world.commit(filled(32, 0)).root().includes(filled(32, 0), vector[filled(31, 0)], 0);
    abort
}

#[test, expected_failure(abort_code = proof::EBadHash)]
fun a_long_root() {
    let mut world = world::new();
    world.commit(filled(33, 0));
    abort
}

#[test]
fun a_topic_lists_its_events_in_order() {
    let mut world = world::new();
    world.at(5).publish(0, b"").publish(1, b"other").at(9).publish(0, filled(480, 1));
    let (listed, last) = (world.topic(0).events_for_testing(), world.event(2));
    assert_eq!(listed.length(), 2);
    assert_eq!(vector[listed[0], listed[1]], vector[object::id(world.event(0)), object::id(last)]);
    assert_eq!(last.ts(), world::time(9));
    assert_eq!(last.notification(), vector[object::id_bytes(last), filled(480, 1)].flatten());
    world.end();
}

#[test, expected_failure(abort_code = topic::EDataTooLong)]
fun an_event_that_fits_no_notification() {
    let mut world = world::new();
    world.publish(0, filled(481, 1));
    abort
}
