//! A change of matrix, between real services.

use fulmar_glwp::{Agreed, Node, Site};
use fulmar_wire::glwp::{Announcement, Cell, HopValues, Outcome, Page, Refusal};
use fulmar_wire::{Bandwidth, InterfaceId};

use crate::world::*;

const PATH: [usize; 4] = [0, 1, 2, 3];

/// Moves AS 1's capacity from its own hosts to transit.
fn favour_transit(site: &mut Site) {
    let rate = |from: InterfaceId, to: InterfaceId| if from.is_internal() || to.is_internal() { 1 } else { 9 };
    site.matrix = site.matrix.entries().map(|(from, to, _)| (from, to, Bandwidth::from_mbps(rate(from, to)))).collect();
}

fn kbps(world: &mut World, path: &[usize]) -> u32 {
    world.guarantee(path).map_or(0, |guarantee| guarantee.terms().kbps)
}

#[test]
fn new_values_wait_until_the_old_guarantees_have_ended_also_through_restarts() {
    let (mut world, local) = (World::chain(), [1, 2]);
    assert!(matches!(world.discover(&local), Outcome::Held { kbps: 2500, .. }));
    let old_end = world.guarantee(&local).unwrap().terms().ends_at();
    world.reload(1, favour_transit);
    let switch = world.nodes[1].schedule().switch().unwrap();
    assert!((old_end..old_end + 10 * SECOND).contains(&switch));

    // Transit does not grow yet, and the hosts' share shrinks with its next renewal.
    assert!(matches!(world.discover(&PATH), Outcome::Held { kbps: 2500, .. }));
    (0..4).for_each(|number| world.restart(number));
    while world.now + SECOND < switch {
        assert_eq!(kbps(&mut world, &PATH), 2500);
        assert!(kbps(&mut world, &local) > 0);
        world.run(SECOND);
    }
    assert_eq!(kbps(&mut world, &local), 500);
    world.run(LIFETIME / 2 + 2 * SECOND);
    assert_eq!((kbps(&mut world, &PATH), world.nodes[1].schedule().switch()), (4500, None));
    assert!((0..4).all(|number| world.counted(number, "inconsistent") == 0));
}

#[test]
fn with_no_guarantee_out_a_change_holds_at_once_and_the_next_waits_its_minute() {
    let mut world = World::chain();
    world.reload(1, favour_transit);
    assert!(matches!(world.discover(&PATH), Outcome::Held { kbps: 4500, .. }));
    world.reload(1, |_| ());
    world.run(60 * SECOND);
    assert_eq!(world.nodes[1].schedule().switch(), None);
    world.run(5 * SECOND);
    assert!(world.nodes[1].schedule().switch().is_some());
    assert!(matches!(world.discover(&[0, 1, 2]), Outcome::Held { kbps: 2500, .. }));
}

#[test]
fn capacity_that_reservations_hold_is_not_given_out_before_they_end() {
    let mut world = World::chain();
    let end = world.now + 30 * SECOND;
    world.reload(1, |site| {
        favour_transit(site);
        site.not_before = end;
    });
    assert!(matches!(world.discover(&PATH), Outcome::Held { kbps: 2500, .. }));
    assert_eq!(world.nodes[1].schedule().switch(), Some(end));
}

#[test]
fn f2_a_neighbour_cannot_switch_while_guarantees_by_its_old_values_live() {
    let mut world = World::chain();
    world.discover(&[1, 2]);
    world.restart(2);
    // It forgets its promises, or pretends to.
    let mut site = world.site(1);
    favour_transit(&mut site);
    world.nodes[1] = Node::new(site, Agreed::default(), Vec::new(), world.now);
    world.run(70 * SECOND);
    assert_eq!(world.discover(&PATH), Outcome::Refused { by: 2, reason: Refusal::Inconsistent });
    while world.now < START + LIFETIME + 15 * SECOND {
        world.discover(&PATH);
    }
    assert_eq!(kbps(&mut world, &PATH), 4500);
}

#[test]
fn f2_announcements_count_only_if_authentic_fresh_whole_and_a_minute_apart() {
    let mut world = World::chain();
    let announce = |world: &mut World, signer, rate: u64, pages: u8| {
        let of = Announcement { pages, interface: towards(1), time: world.now, switch: 0 };
        let cells = Some(vec![Cell { other: InterfaceId::INTERNAL, inward: rate, outward: rate }]);
        let sent = Sent { from: 0, to: 1, bytes: Page { of, number: 0, cells }.encode(&pair_key(signer, 1)) };
        world.deliver(&sent);
        world.run(5 * SECOND);
        sent
    };
    let is_granted = |world: &mut World, rate| {
        let before = world.counted(1, "granted");
        world.deliver(&world.request(&[0, 1], HopValues { div: rate, m: rate, con: rate }, 0));
        world.step();
        world.counted(1, "granted") > before
    };
    announce(&mut world, 2, 7_000_000, 1);
    announce(&mut world, 0, 7_000_000, 2);
    assert!(world.counted(1, "forged") == 1 && !is_granted(&mut world, 7_000_000));

    let of = Announcement { pages: 1, interface: towards(1), time: world.now, switch: 0 };
    let cells = Some([0, 7].map(|other| Cell { other: InterfaceId(other), inward: 1, outward: u64::MAX }).into());
    world.deliver(&Sent { from: 0, to: 1, bytes: Page { of, number: 0, cells }.encode(&pair_key(0, 1)) });
    world.step();
    assert!(world.counted(1, "malformed") == 1 && !is_granted(&mut world, u64::MAX));

    let taken = announce(&mut world, 0, 7_000_000, 1);
    announce(&mut world, 0, 8_000_000, 1);
    world.deliver(&taken);
    assert_eq!((world.counted(1, "over_limit"), world.counted(1, "stale")), (1, 1));
    assert!(is_granted(&mut world, 7_000_000) && !is_granted(&mut world, 8_000_000));
}

#[test]
fn a_neighbour_that_missed_a_change_is_not_ready_and_then_takes_the_next() {
    for is_taken_back in [false, true] {
        let mut world = World::chain();
        let scale = |by: f64| {
            move |site: &mut Site| {
                site.matrix = site.matrix.entries().map(|(from, to, rate)| (from, to, rate.scaled(by))).collect();
            }
        };
        world.meddle = Box::new(|sent| sent.bytes.retain(|_| (sent.from, sent.to) != (1, 2)));
        world.reload(1, scale(2.0));
        world.run(185 * SECOND);
        assert!(!world.nodes[2].status(world.now).neighbours[0].ready);
        assert!(matches!(world.discover(&[1, 0]), Outcome::Held { .. }));

        world.reload(1, scale(if is_taken_back { 1.0 } else { 3.0 }));
        world.meddle = Box::new(|_| ());
        world.run(10 * SECOND);
        assert!(world.nodes[1].schedule().switch().is_some());
        assert!(matches!(world.discover(&PATH), Outcome::Held { .. }), "{is_taken_back}");
    }
}

#[test]
fn a_change_that_reservations_would_drag_out_does_not_begin_and_so_holds_up_no_other() {
    let mut world = World::chain();
    world.reload(1, |site| {
        favour_transit(site);
        site.not_before = START + 30 * 86_400 * SECOND;
    });
    assert_eq!(world.nodes[1].schedule().switch(), None);
    world.reload(1, favour_transit);
    assert!(matches!(world.discover(&PATH), Outcome::Held { kbps: 4500, .. }));
}

#[test]
fn after_a_change_of_master_key_each_as_may_use_either_level_1_key() {
    let mut world = World::chain();
    let (old, new) = (master(isd_as(1)), master(isd_as(99)));
    let rekey = |world: &mut World, changed: Option<_>| {
        let mut site = Site::new(&new, std::sync::Arc::clone(&world.keys[1]) as _, LIFETIME);
        let before = world.site(1);
        (site.links, site.matrix) = (before.links, before.matrix);
        changed.into_iter().for_each(|changed| site.replaces(&old, changed));
        world.nodes[1].reload(site, world.now);
    };
    *world.keys[2].renewed.lock().unwrap() = Some((isd_as(1), new.clone()));
    for changed in [None, Some(START - 2 * 86_400 * SECOND)] {
        rekey(&mut world, changed);
        assert_eq!(world.discover(&PATH), Outcome::Pending);
    }
    rekey(&mut world, Some(START - 86_400 * SECOND));
    world.run(5 * SECOND);
    for path in [&PATH[..], &[1, 2, 3], &[3, 2, 1]] {
        assert!(matches!(world.discover(path), Outcome::Held { .. }), "{path:?}");
    }
}

#[test]
fn a_row_of_several_pages_is_announced_whole() {
    let mut world = World::chain();
    world.reload(1, |site| {
        let others = (100..300).map(|other| (InterfaceId(other), towards(2), Bandwidth::from_kbps(50)));
        site.matrix = site.matrix.entries().chain(others).collect();
    });
    assert!(matches!(world.discover(&PATH), Outcome::Held { kbps: 1250, .. }));
}
