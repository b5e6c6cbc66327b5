//! Routes, fairness and bounds among honest relays.

use fulmar_spon::frame::{MAX_PAYLOAD, Signed};
use fulmar_spon::{Options, Refusal, RelayId, SendError, Service};

use crate::world::*;

/// The paper's Global topology, and each site's number.
fn global() -> (Links, impl Fn(&str) -> RelayId) {
    let site = |name: &str| "FRA HKG CHI DEN LAX SJC LON NYC WAS JHU ATL DFW".find(name).unwrap() as u8 / 4 + 1;
    let links = "FRA-CHI 51, CHI-DEN 11, DEN-LAX 13, LAX-HKG 76, SJC-HKG 73, FRA-LON 8, FRA-NYC 43, FRA-WAS 46, LON-NYC 36, \
        LON-WAS 39, NYC-JHU 3, NYC-WAS 4, NYC-CHI 10, JHU-WAS 1, JHU-CHI 10, WAS-ATL 7, WAS-DFW 16, ATL-DFW 10, ATL-LAX 26, \
        CHI-DFW 11, CHI-SJC 25, NYC-DFW 20, DFW-DEN 8, DFW-LAX 17, DFW-HKG 95, DEN-SJC 13, SJC-LAX 5";
    (links.split(", ").map(|link| (site(&link[..3]), site(&link[4..7]), link[8..].parse().unwrap())).collect(), site)
}

/// How long a message from 1 takes, in ms.
fn delay(world: &mut World, to: RelayId, options: Options) -> usize {
    world.send(1, to, options, "x").unwrap();
    (1..2000).find(|_| (world.run(MS), !world.take(1, to).is_empty()).1).unwrap()
}

#[test]
fn on_the_global_topology_paths_are_the_lightest_and_one_that_is_left_serves() {
    let (links, site) = global();
    let mut world = World::new(&links);
    let weight = |step: &[u8]| links.iter().find(|link| step.contains(&link.0) && step.contains(&link.1)).unwrap().2;
    let total =
        |count| world.nodes[&1].paths(2, count).iter().flat_map(|path| path.windows(2)).map(weight).sum::<u32>();
    assert_eq!([1, 2, 3, 4].map(total), [148, 303, 461, 461]);

    world.open(1, 2);
    assert_eq!([priority(1), priority(0), reliable(2)].map(|options| delay(&mut world, 2, options)), [148; 3]);
    ["SJC", "NYC", "LON", "WAS", "JHU", "DFW", "ATL"].iter().for_each(|name| world.set_relay(site(name), false));
    assert_eq!(delay(&mut world, 2, priority(0)), 151);
    world.run(SECOND);
    assert_eq!([priority(1), priority(2), reliable(1)].map(|options| delay(&mut world, 2, options)), [151; 3]);
}

#[test]
fn k_paths_take_k_paths_and_a_link_weighs_the_larger_claim() {
    let mut world = World::new(&chain());
    world.open(1, 5);
    let transmitted = |world: &World| world.nodes.values().map(|node| node.counts().transmitted).sum::<u64>();
    assert_eq!(delay(&mut world, 5, priority(2)), 16);
    world.run(SECOND);
    assert_eq!((transmitted(&world), world.take(1, 5).len()), (8, 0));
    world.node(13).set_weight(12, 10_000);
    world.run(SECOND);
    assert_eq!(world.nodes[&1].paths(5, 1), [[1, 9, 10, 11, 5]]);
}

#[test]
fn two_paths_are_found_where_the_lightest_one_blocks_a_second() {
    let world = World::new(&[(1, 3, 1), (3, 4, 1), (4, 2, 1), (1, 4, 5), (3, 2, 5)]);
    assert_eq!(
        (world.nodes[&1].paths(2, 1), world.nodes[&1].paths(2, 2)),
        (vec![vec![1, 3, 4, 2]], vec![vec![1, 3, 2], vec![1, 4, 2]])
    );
}

#[test]
fn a_hostile_flow_leaves_an_honest_one_half_of_a_link_whatever_its_priority_and_size() {
    let urgent = Options { service: Service::Priority(10, 30 * SECOND), ..priority(1) };
    for (honest, hostile) in
        [(priority(1), urgent), (reliable(1), reliable(1)), (priority(1), reliable(1)), (reliable(1), urgent)]
    {
        let mut world = World::new(&[(1, 3, 1), (2, 3, 1), (3, 4, 1)]);
        world.wire(3, 4).bytes_per_second = Some(200_000);
        let mut bytes = [0, 0];
        [1, 2].into_iter().for_each(|source| world.open(source, 4));
        for _ in 0..400 {
            _ = (world.send(1, 4, honest, vec![0; 2000]), world.send(2, 4, hostile, vec![0; 20_000]));
            world.run(10 * MS);
            bytes = [0, 1].map(|at| bytes[at] + world.take(at as u8 + 1, 4).concat().len());
        }
        assert!(
            bytes.iter().all(|bytes| (360_000..=420_000).contains(bytes)),
            "{honest:?} beside {hostile:?}: {bytes:?}"
        );
    }
}

#[test]
fn a_full_queue_drops_the_oldest_of_the_lowest_priority_from_whoever_holds_most() {
    let mut world = World::new(&[(1, 3, 1), (2, 3, 1), (3, 4, 1)]);
    world.wire(3, 4).bytes_per_second = Some(100_000);
    [1, 2].into_iter().for_each(|source| world.open(source, 4));
    let at = |level, lifetime| Options { service: Service::Priority(level, lifetime), ..priority(1) };
    world.send(2, 4, at(5, 30 * SECOND), vec![0; 30_000]).unwrap();
    world.run(5 * MS);
    world.send(1, 4, at(1, 30 * SECOND), "modest").unwrap();
    world.send(1, 4, at(9, 100 * MS), "expires").unwrap();
    for (number, payload) in numbered(0..600).into_iter().enumerate() {
        world.send(2, 4, at(if number == 7 { 6 } else { 5 }, 30 * SECOND), payload).unwrap();
        world.run(MS / 10);
    }
    world.run(2 * SECOND);
    assert_eq!(world.take(1, 4), ["modest"]);
    assert_eq!(world.take(2, 4)[1..], [numbered(7..8), numbered(103..600)].concat());
    assert_eq!((world.refused(Refusal::QueueFull), world.refused(Refusal::Expired)), (102, 1));
}

#[test]
fn a_client_that_does_not_read_blocks_its_source_and_loses_nothing() {
    for (size, window) in [(1, 1000), (MAX_PAYLOAD, 148)] {
        let mut world = World::new(&[(1, 3, 1), (3, 2, 1)]);
        world.open(1, 2);
        let fill =
            |world: &mut World| (0..).take_while(|_| world.send(1, 2, reliable(1), vec![0; size]).is_ok()).count();
        assert_eq!(fill(&mut world), window);
        world.run(SECOND / 2);
        assert_eq!(
            (world.send(1, 2, reliable(1), vec![0; size]), world.take(1, 2).len()),
            (Err(SendError::Blocked), window)
        );
        world.run(200 * MS);
        assert_eq!(world.send(1, 2, reliable(1), vec![0; size]), Ok(()));
        assert_eq!(world.send(1, 2, reliable(1), vec![0; MAX_PAYLOAD + 1]), Err(SendError::TooLarge));
    }
}

#[test]
fn a_topology_spreads_from_one_relay_and_a_flow_follows_it() {
    let (old, new) = ([(1, 3, 5), (3, 2, 5), (1, 4, 9), (4, 2, 9)], [(1, 4, 9), (4, 2, 9)]);
    let mut world = World::new(&old);
    world.open(1, 2);
    numbered(0..5).into_iter().for_each(|payload| world.send(1, 2, reliable(1), payload).unwrap());
    world.run(MS);
    world.node(2).adopt(Signed::new(topology(2, &new), &[], &admin())).unwrap();
    world.run(SECOND);
    assert_eq!((world.take(1, 2), world.nodes[&1].paths(2, 2)), (numbered(0..5), vec![vec![1, 4, 2]]));
    assert!(world.nodes[&1].overlay().0.iter().all(|relay| relay.serial == Some(2)));
}

#[test]
fn a_relay_that_is_taken_out_and_put_back_goes_on_with_its_flow() {
    let (with, without) = ([(1, 3, 5), (3, 2, 5)], [(3, 2, 5)]);
    let mut world = World::new(&with);
    world.open(1, 2);
    for (serial, payload) in [(2, "first"), (4, "second")] {
        world.send(1, 2, reliable(1), payload).unwrap();
        world.run(SECOND);
        assert_eq!(world.take(1, 2), [payload]);
        world.node(2).adopt(Signed::new(topology(serial, &without), &[], &admin())).unwrap();
        world.run(SECOND);
        world.node(2).adopt(Signed::new(topology(serial + 1, &with), &[], &admin())).unwrap();
        world.run(SECOND);
        world.set_link(1, 3, true);
        world.run(SECOND);
    }
    assert_eq!((world.take(1, 2).len(), world.refused(Refusal::Lie)), (0, 0));
}

#[test]
fn echoes_take_only_the_share_of_who_asks_for_them_and_crossing_ones_stop_no_flow() {
    let mut world = World::new(&[(1, 3, 1), (2, 3, 1), (3, 4, 1)]);
    world.wire(3, 4).bytes_per_second = Some(200_000);
    world.open(1, 4);
    let mut bytes = 0;
    for channel in 100..500 {
        let now = world.now;
        world.node(2).send(3, channel, Options { echo: true, ..priority(0) }, &[vec![0; 20_000].into()], now).unwrap();
        world.send(1, 4, priority(1), vec![0; 2000]).unwrap();
        world.run(10 * MS);
        bytes += world.take(1, 4).concat().len();
    }
    assert!(bytes > 360_000, "{bytes}");

    for (from, to) in [(1, 2), (2, 1)] {
        while world.send(from, to, Options { echo: true, ..reliable(1) }, vec![0; 30_000]).is_ok() {}
    }
    world.run(2 * SECOND);
    assert_eq!(world.send(1, 2, reliable(1), vec![0; 30_000]), Ok(()));
}
