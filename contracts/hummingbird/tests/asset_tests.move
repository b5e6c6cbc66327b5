#[test_only]
module hummingbird::asset_tests;

use hummingbird::asset;
use hummingbird::registry;
use hummingbird::world::{Self, expect, terms};

#[test]
fun rules_may_lie_at_their_limits() {
    assert!(asset::rules(1, 1, 1, 2, 0) != asset::rules(65535, 1 << 63, 65535, 3600, 1));
}

#[test]
fun an_asset_is_issued_in_the_name_of_the_caps_as() {
    let mut world = world::new();
    world.act_for(7);
    let asset = world.issue_with(3, false, 1 << 40, 0, 0xffff_ffff, asset::rules(1, 1, 1, 2, 0));
    assert!(asset.isd_as() == 7 && asset.interface() == 3 && !asset.is_ingress());
    expect(asset, 1 << 40, 0, 0xffff_ffff);
    world.end();
}

#[test]
fun splitting_keeps_bandwidth_times_time() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    let mut later = asset.split_time(660, world.ctx());
    expect(later.split_bandwidth(10, world.ctx()), 10, 660, 1200);
    expect(later.split_bandwidth(80, world.ctx()), 80, 660, 1200);
    expect(later, 10, 660, 1200);
    expect(asset, 100, 600, 660);
    world.end();
}

#[test]
fun fusing_undoes_splitting_in_either_order() {
    let mut world = world::new();
    let mut first = world.ingress(100, 600, 1200);
    let mut middle = first.split_time(720, world.ctx());
    let last = middle.split_time(900, world.ctx());
    let part = middle.split_bandwidth(30, world.ctx());
    middle.fuse_bandwidth(part);
    middle.fuse_time(first);
    middle.fuse_time(last);
    expect(middle, 100, 600, 1200);
    world.end();
}

#[test]
fun burning_deletes_the_object() {
    let mut world = world::new();
    let asset = world.ingress(100, 600, 1200);
    let id = object::id(&asset);
    world.send_as(@0xa);
    asset.burn();
    assert!(world.send_as(@0xa).deleted() == vector[id]);
    world.end();
}

#[test, expected_failure(abort_code = asset::EBadRules)]
fun rules_need_a_granularity() { asset::rules(0, 1, 60, 2, 0); }

#[test, expected_failure(abort_code = asset::EBadRules)]
fun rules_need_room_for_one_step() { asset::rules(61, 1, 60, 2, 0); }

#[test, expected_failure(abort_code = asset::EBadRules)]
fun rules_need_a_duration_of_16_bits() { asset::rules(1, 1, 65536, 2, 0); }

#[test, expected_failure(abort_code = asset::EBadRules)]
fun rules_need_a_minimum() { asset::rules(1, 0, 60, 2, 0); }

#[test, expected_failure(abort_code = asset::EBadRules)]
fun rules_leave_time_to_answer() { asset::rules(1, 1, 60, 1, 0); }

#[test, expected_failure(abort_code = asset::EBadRules)]
fun rules_bound_the_wait() { asset::rules(1, 1, 60, 3601, 0); }

#[test, expected_failure(abort_code = asset::EBadRules)]
fun rules_need_a_known_encoding() { asset::rules(1, 1, 60, 2, 2); }

#[test, expected_failure(abort_code = registry::ESuperseded)]
fun a_superseded_cap_issues_nothing() {
    let mut world = world::new();
    world.supersede();
    let _asset = world.ingress(100, 600, 1200);
    abort
}

#[test, expected_failure(abort_code = registry::ECertificateExpired)]
fun an_expired_certificate_issues_nothing() {
    let mut world = world::new();
    world.set_ms(100_001_000);
    let _asset = world.ingress(100, 600, 120_000);
    abort
}

#[test, expected_failure(abort_code = asset::EEmpty)]
fun issuing_no_time() {
    let mut world = world::new();
    let _asset = world.ingress(100, 1200, 1200);
    abort
}

#[test, expected_failure(abort_code = asset::EOverflow)]
fun issuing_past_32_bits_of_time() {
    let mut world = world::new();
    let _asset = world.ingress(100, 600, 1 << 32);
    abort
}

#[test, expected_failure(abort_code = asset::EOverflow)]
fun issuing_too_much() {
    let mut world = world::new();
    let _asset = world.ingress((1 << 40) + 1, 600, 1200);
    abort
}

#[test, expected_failure(abort_code = asset::EGranularity)]
fun issuing_from_an_odd_start() {
    let mut world = world::new();
    let _asset = world.ingress(100, 601, 1200);
    abort
}

#[test, expected_failure(abort_code = asset::EGranularity)]
fun issuing_to_an_odd_end() {
    let mut world = world::new();
    let _asset = world.ingress(100, 600, 1201);
    abort
}

#[test, expected_failure(abort_code = asset::EBelowMinimum)]
fun issuing_too_little() {
    let mut world = world::new();
    let _asset = world.ingress(9, 600, 1200);
    abort
}

#[test, expected_failure(abort_code = asset::EExpired)]
fun issuing_the_past() {
    let mut world = world::new();
    let _asset = world.ingress(100, 540, 600);
    abort
}

#[test, expected_failure(abort_code = asset::EOutOfRange)]
fun splitting_at_the_start() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    let _part = asset.split_time(600, world.ctx());
    abort
}

#[test, expected_failure(abort_code = asset::EOutOfRange)]
fun splitting_at_the_end() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    let _part = asset.split_time(1200, world.ctx());
    abort
}

#[test, expected_failure(abort_code = asset::EGranularity)]
fun splitting_at_an_odd_time() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    let _part = asset.split_time(630, world.ctx());
    abort
}

#[test, expected_failure(abort_code = asset::EOutOfRange)]
fun splitting_off_nothing() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    let _part = asset.split_bandwidth(0, world.ctx());
    abort
}

#[test, expected_failure(abort_code = asset::EOutOfRange)]
fun splitting_off_everything() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    let _part = asset.split_bandwidth(100, world.ctx());
    abort
}

#[test, expected_failure(abort_code = asset::EBelowMinimum)]
fun splitting_off_too_little() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    let _part = asset.split_bandwidth(9, world.ctx());
    abort
}

#[test, expected_failure(abort_code = asset::EBelowMinimum)]
fun leaving_too_little() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    let _part = asset.split_bandwidth(91, world.ctx());
    abort
}

#[test, expected_failure(abort_code = asset::EDifferentAs)]
fun fusing_time_of_two_ases() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    world.act_for(2);
    asset.fuse_time(world.ingress(100, 1200, 1800));
    abort
}

#[test, expected_failure(abort_code = asset::EDifferentAs)]
fun fusing_bandwidth_of_two_ases() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    world.act_for(2);
    asset.fuse_bandwidth(world.ingress(100, 600, 1200));
    abort
}

#[test, expected_failure(abort_code = asset::EDifferentLink)]
fun fusing_two_interfaces() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_time(world.issue_with(2, true, 100, 1200, 1800, terms()));
    abort
}

#[test, expected_failure(abort_code = asset::EDifferentLink)]
fun fusing_two_directions() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_bandwidth(world.issue_with(1, false, 100, 600, 1200, terms()));
    abort
}

#[test, expected_failure(abort_code = asset::EDifferentRules)]
fun fusing_under_other_rules() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_time(world.issue_with(1, true, 100, 1200, 1800, asset::rules(60, 1, 3600, 30, 0)));
    abort
}

#[test, expected_failure(abort_code = asset::EDifferentBandwidth)]
fun fusing_time_of_two_widths() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_time(world.ingress(99, 1200, 1800));
    abort
}

#[test, expected_failure(abort_code = asset::ENotAdjacent)]
fun fusing_across_a_gap() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_time(world.ingress(100, 1260, 1800));
    abort
}

#[test, expected_failure(abort_code = asset::ENotAdjacent)]
fun fusing_an_overlap() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_time(world.ingress(100, 1140, 1800));
    abort
}

#[test, expected_failure(abort_code = asset::EDifferentTime)]
fun fusing_bandwidth_of_two_starts() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_bandwidth(world.ingress(100, 660, 1200));
    abort
}

#[test, expected_failure(abort_code = asset::EDifferentTime)]
fun fusing_bandwidth_of_two_ends() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_bandwidth(world.ingress(100, 600, 1260));
    abort
}

#[test, expected_failure(abort_code = asset::EOverflow)]
fun fusing_too_much() {
    let mut world = world::new();
    let mut asset = world.ingress(100, 600, 1200);
    asset.fuse_bandwidth(world.ingress((1 << 40) - 99, 600, 1200));
    abort
}
