//! F9: nobody off a path can keep its source from a guarantee.

use std::time::Duration;

use fulmar_wire::Bandwidth;
use fulmar_wire::glwp::{Kind, Outcome};

use crate::world::*;

/// AS 0 and the attackers 4 to 7 all reach AS 3 through ASes 1 and 2.
const LINKS: [(usize, usize); 7] = [(0, 1), (1, 2), (2, 3), (4, 1), (5, 1), (6, 1), (7, 1)];
const PATH: [usize; 4] = [0, 1, 2, 3];

/// Each attacker sends `rate` genuine requests a second. The result is how many of all were passed on to AS 2.
fn flood(world: &mut World, attackers: &[usize], rate: u64, time: Duration) -> usize {
    let before = world.log.len();
    for _ in 0..time.as_millis() / STEP.as_millis() {
        for (&attacker, number) in attackers.iter().flat_map(|it| (0..rate / 100).map(move |number| (it, number))) {
            let path = [attacker, 1, 2, 3];
            world.deliver(&world.request(&path, world.values(&path)[0], number));
        }
        world.step();
    }
    world.log[before..].iter().filter(|sent| (sent.from, sent.to) == (1, 2)).count()
}

#[test]
fn f9_a_source_that_floods_gets_ten_requests_a_second_and_another_its_guarantee_at_once() {
    let mut world = World::new(&LINKS);
    let passed = flood(&mut world, &[4], 500, 3 * SECOND);
    assert!((10..=35).contains(&passed), "{passed} of 1500");
    assert!(world.counted(1, "over_limit") > 1400);

    world.ask(&PATH);
    flood(&mut world, &[4], 500, SECOND / 4);
    assert!(matches!(world.ask(&PATH).outcome, Outcome::Held { .. }));
}

#[test]
fn f9_messages_keep_within_a_narrow_links_allowance_and_each_neighbour_has_its_turn() {
    let allowance = Bandwidth::from_kbps(64);
    let mut world = World::with_allowance(&LINKS, allowance);
    let request_bits = 8 * (16 + 4 * 68 + 200);
    let passed = flood(&mut world, &[4, 5, 6, 7], 100, 4 * SECOND);
    // Their 40 a second would overfill it, and a router would lose the honest ones with theirs.
    assert!(40 * request_bits > 2 * allowance.bps());
    assert!((50..=4 * allowance.bps() / request_bits + 2).contains(&(passed as u64)), "{passed}");

    world.ask(&PATH);
    flood(&mut world, &[4, 5, 6, 7], 100, 2 * SECOND);
    assert!(matches!(world.ask(&PATH).outcome, Outcome::Held { .. }));
}

#[test]
fn f9_a_links_share_of_requests_follows_its_divergent() {
    let passed = |factor: f64| {
        // Twelve sources behind AS 1, which has one link to AS 2. That has another, to AS 3.
        let sources = Vec::from_iter(4..16);
        let mut world =
            World::new(&Vec::from_iter(sources.iter().map(|&source| (source, 1)).chain([(0, 1), (1, 2), (2, 3)])));
        world.reload(2, |site| {
            let scale = |(from, to, rate): (_, _, Bandwidth)| {
                (from, to, rate.scaled(if from == towards(1) { 1.0 } else { factor }))
            };
            site.matrix = site.matrix.entries().map(scale).collect();
        });
        world.run(SECOND);
        flood(&mut world, &sources, 100, 2 * SECOND);
        world.log.iter().filter(|sent| (sent.from, sent.to) == (2, 3) && sent.discovery().is_some()).count()
    };
    // A third of 1,000 a second is more than they may send. A 41st is 24 a second, with a burst of 0.3 s.
    assert!(passed(1.0) > 120);
    assert!((45..=60).contains(&passed(20.0)), "{}", passed(20.0));
}

#[test]
fn f9_an_as_on_one_path_cannot_use_up_its_sources_turns_on_another() {
    let mut world = World::new(&[(0, 1), (1, 2), (2, 3), (2, 4)]);
    world.discover(&[0, 1, 2, 4]);
    world.deliver(&world.request(&[0, 1, 2, 4], world.values(&PATH)[0], 0));
    world.run(SECOND / 10);
    let is_reply = |sent: &&Sent| sent.from == 4 && sent.discovery().is_some_and(|message| message.kind == Kind::Reply);
    let reply = world.log.iter().rfind(is_reply).unwrap().clone();

    world.ask(&PATH);
    for _ in 0..20 {
        (0..10).for_each(|_| world.deliver(&reply));
        world.step();
    }
    assert_eq!(world.counted(2, "replayed"), 200);
    assert!(matches!(world.ask(&PATH).outcome, Outcome::Held { .. }));
}
