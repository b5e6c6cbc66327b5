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

    let taken = announce(&mut world, 0, 7_000_000, 1);
    announce(&mut world, 0, 8_000_000, 1);
    world.deliver(&taken);
    assert_eq!((world.counted(1, "over_limit"), world.counted(1, "stale")), (1, 1));
    assert!(is_granted(&mut world, 7_000_000) && !is_granted(&mut world, 8_000_000));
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
