//! Relays that fail or misbehave, over many seeds. `FULMAR_SEEDS` sets how many.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fulmar_spon::{Refusal, RelayId};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::world::*;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("FULMAR_SEEDS").map_or(60, |count| count.parse().unwrap())
}

/// A random graph in which 1 and 2 are joined by a path of honest relays, and the vices of up to `most` others.
fn draw(random: &mut Random, most: usize) -> (Links, BTreeMap<RelayId, Vice>) {
    let mut others = Vec::from_iter(3..=random.random_range(5..=8));
    others.shuffle(random);
    let (honest, suspects) = others.split_at(random.random_range(1..=2));
    let path = [&[1], honest, &[2]].concat();
    let mut links = BTreeMap::from_iter(path.windows(2).map(|step| ((step[0].min(step[1]), step[0].max(step[1])), 25)));
    for &relay in suspects {
        for other in [1, 2, *others.choose(random).unwrap(), *others.choose(random).unwrap()] {
            if other != relay && (other == 1 || random.random_bool(0.7)) {
                links.insert((relay.min(other), relay.max(other)), 5 * random.random_range(1..=4));
            }
        }
    }
    let vices = suspects.iter().take(most).map(|&relay| (relay, *VICES.choose(random).unwrap())).collect();
    (links.into_iter().map(|((a, b), ms)| (a, b, ms)).collect(), vices)
}

/// Sends by both services over lossy links, and gives what arrived by each.
fn exchange(world: &mut World, paths: u8, patience: Duration) -> [Vec<bytes::Bytes>; 2] {
    world.wires.values_mut().for_each(|wire| wire.loss = 0.1);
    world.open(1, 2);
    world.open(2, 1);
    for payload in numbered(0..6) {
        world.send(1, 2, priority(paths), payload.clone()).unwrap();
        world.send(2, 1, reliable(paths), payload).unwrap();
        world.run(20 * MS);
    }
    world.run(patience);
    let mut timely = world.take(1, 2);
    timely.sort();
    [timely, world.take(2, 1)]
}

#[test]
fn no_vice_stops_or_corrupts_a_flood_while_an_honest_path_exists() {
    let mut refusals = BTreeSet::new();
    for seed in seeds() {
        let (links, vices) = draw(&mut Random::seed_from_u64(seed), usize::MAX);
        let mut world = World::with(&links, vices, seed);
        assert_eq!(exchange(&mut world, 0, 3 * SECOND), [numbered(0..6), numbered(0..6)], "seed {seed}");
        refusals.extend(
            [Refusal::Forged, Refusal::Lie, Refusal::Malformed].into_iter().filter(|&why| world.refused(why) > 0),
        );
    }
    assert_eq!(refusals.len(), 3);
}

#[test]
fn nor_k_paths_with_fewer_than_k_bad_relays() {
    let mut routed = 0;
    for seed in seeds() {
        let paths = 2 + seed as u8 % 2;
        let (links, vices) = draw(&mut Random::seed_from_u64(seed), usize::from(paths) - 1);
        let mut world = World::with(&links, vices, seed);
        routed += u64::from(world.nodes[&1].paths(2, paths).len() == usize::from(paths));
        // Before a Reliable flow would flood.
        assert_eq!(exchange(&mut world, paths, 850 * MS), [numbered(0..6), numbered(0..6)], "seed {seed}");
    }
    assert!(routed > seeds().end / 2, "only {routed} had so many paths");
}

#[test]
fn k_bad_relays_do_stop_priority_over_k_paths_while_reliable_floods_round_them() {
    let links = [(1, 3, 5), (3, 2, 5), (1, 4, 5), (4, 2, 5), (1, 5, 20), (5, 2, 20)];
    let mut world = World::with(&links, [(3, Vice::Drop), (4, Vice::Lie)].into(), 1);
    assert_eq!(exchange(&mut world, 2, 3 * SECOND), [Vec::new(), numbered(0..6)]);
}

#[test]
fn reliable_messages_come_once_and_in_order_through_crashes_and_partitions() {
    for seed in seeds() {
        let (links, _) = draw(&mut Random::seed_from_u64(seed), 0);
        let (mut world, mut arrived) = (World::with(&links, BTreeMap::new(), seed), Vec::new());
        world.open(1, 2);
        for payload in numbered(0..12) {
            world.send(1, 2, reliable(seed as u8 % 3), payload).unwrap();
            let (pause, &(one, other, _)) =
                (MS * world.random.random_range(1..80), links.choose(&mut world.random).unwrap());
            world.run(pause);
            match world.random.random_range(0..6) {
                0 => world.restart(one.max(other)),
                1 => world.set_link(one, other, false),
                2 => world.set_link(one, other, true),
                3 => world.set_relay(2, false),
                _ => arrived.extend(world.take(1, 2)),
            }
        }
        links.iter().for_each(|link| world.set_link(link.0, link.1, true));
        world.run(3 * SECOND);
        arrived.extend(world.take(1, 2));
        assert_eq!(arrived, numbered(0..12), "seed {seed}");
    }
}

#[test]
fn a_restart_of_the_destination_is_told_to_the_client_and_one_of_the_source_begins_afresh() {
    let mut world = World::new(&[(1, 3, 5), (3, 2, 5)]);
    world.open(2, 1);
    world.send(1, 2, reliable(1), "lost").unwrap();
    for relay in [2, 1] {
        world.restart(relay);
        world.run(SECOND);
        world.send(1, 2, reliable(1), "reliable").unwrap();
        world.run(SECOND);
        if relay == 2 {
            world.open(1, 2);
        }
        world.send(1, 2, priority(1), "timely").unwrap();
        world.run(SECOND);
        let told = world.take(3 - relay, relay).into_iter().chain(world.take(relay, 3 - relay));
        let mut told = Vec::from_iter(told);
        told.sort();
        assert_eq!(told, ["reliable", "reset", "timely"]);
    }
}
