//! Algorithm 1, with honest parties and with others.

use fulmar_glwp::{MAX_PATHS, gma};
use fulmar_wire::glwp::{Discovery, HopValues, Kind, Outcome, Page, Query, Refusal, Secret, Stamper};
use fulmar_wire::{Bandwidth, Header, InterfaceId, Path, ScionAddr};

use crate::world::*;

const PATH: [usize; 4] = [0, 1, 2, 3];

fn is_held(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Held { .. })
}

#[test]
fn f5_one_round_trip_gives_the_gma_allocation_and_the_key_of_every_router() {
    let mut world = World::chain();
    // 10 Mbit/s, and then two ASes that each pass on half.
    assert!(matches!(world.discover(&PATH), Outcome::Held { kbps: 2500, .. }));
    assert_eq!(world.log.iter().filter_map(Sent::discovery).count(), 6);
    assert_eq!(world.ask(&PATH).values, world.values(&PATH));
    assert_eq!(gma::allocation(&world.values(&PATH)).unwrap().bandwidth, Bandwidth::from_kbps(2500));

    let held = world.guarantee(&PATH).unwrap();
    let keys = Vec::from_iter(
        route(&PATH)
            .into_iter()
            .map(|hop| Secret::derive(&master(hop.isd_as)).hop_key(held.terms(), hop.ingress, hop.egress)),
    );
    let host = ScionAddr::new(isd_as(0), std::net::IpAddr::from([10, 0, 0, 1]));
    let packet = Header::new(host, host, Path::Empty).build_udp(1, 1, b"").unwrap();
    assert_eq!(held.stamper.stamp(&packet, START), Stamper::new(*held.terms(), &keys).stamp(&packet, START));
    for key in keys {
        assert!(world.log.iter().all(|sent| !sent.bytes.windows(16).any(|bytes| bytes == key.expose())));
    }
}

#[test]
fn f1_a_neighbour_learns_only_its_row_and_column_and_a_path_only_its_three_values() {
    let mut world = World::new(&[(0, 1), (1, 2), (1, 3)]);
    let hidden = 1_234_567_u64;
    world.reload(1, |site| {
        let entry = |(from, to, rate)| {
            (
                from,
                to,
                if (from, to) == (towards(3), InterfaceId::INTERNAL) { Bandwidth::from_bps(hidden) } else { rate },
            )
        };
        site.matrix = site.matrix.entries().map(entry).collect();
    });
    assert!(is_held(world.discover(&[0, 1, 2])));

    let shows_it = |sent: &&Sent| sent.bytes.windows(8).any(|bytes| bytes == hidden.to_be_bytes());
    let told = Vec::from_iter(world.log.iter().filter(shows_it));
    assert!(!told.is_empty() && told.iter().all(|sent| sent.to == 3 && Page::is_one(&sent.bytes)));
}

#[test]
fn f2_an_as_that_gives_other_values_than_it_announced_is_refused_by_either_neighbour() {
    let larger = |values: HopValues| HopValues { m: values.m * 2, ..values };
    let mut world = World::chain();
    let honest = world.values(&PATH);
    let mut claimed = honest.clone();
    claimed[1] = larger(honest[1]);
    assert_eq!(gma::allocation(&claimed).unwrap().bandwidth, Bandwidth::from_kbps(5000), "the lie would double it");

    // AS 1 lies on the way out, with MACs that are right.
    world.on_link(1, 2, move |message| rewrite(message, 1, larger(message.entries[1].values), 0..4));
    assert_eq!(world.discover(&PATH), Outcome::Refused { by: 2, reason: Refusal::Inconsistent });
    assert!(world.nodes[2].status(world.now).neighbours[0].inconsistent && world.counted(2, "granted") == 0);

    // The last AS understates its divergent, which the one before it has to notice.
    let mut world = World::chain();
    world.reload(3, |site| {
        site.matrix = site.matrix.entries().map(|(from, to, rate)| (from, to, rate.scaled(0.5))).collect()
    });
    world.run(10 * SECOND);
    world.on_link(3, 2, |message| {
        rewrite(message, 3, HopValues { div: 10_000_000, m: 10_000_000, con: 10_000_000 }, 0..3)
    });
    assert_eq!(world.discover(&PATH), Outcome::Refused { by: 2, reason: Refusal::Inconsistent });
}

#[test]
fn f2_an_entry_above_its_sum_is_refused() {
    let mut world = World::chain();
    world.on_link(1, 2, |message| rewrite(message, 1, HopValues { div: 1, ..message.entries[1].values }, 0..4));
    assert_eq!(world.discover(&PATH), Outcome::Refused { by: 2, reason: Refusal::Inconsistent });
}

#[test]
fn f3_a_second_request_for_a_path_gets_other_keys_for_the_same_allowance() {
    let mut world = World::chain();
    world.discover(&PATH);
    let first = world.guarantee(&PATH).unwrap();
    let again = world.request(&PATH, world.values(&PATH)[0], 0);
    world.deliver(&again);
    world.run(SECOND);

    // Routers count by source and id, which the pipeline's tests show.
    let second = world.guarantee(&PATH).unwrap();
    assert!(second.terms().expiry > first.terms().expiry);
    assert_eq!((second.terms().source, second.terms().id, second.terms().kbps), (isd_as(0), first.terms().id, 2500));
}

#[test]
fn f9_a_reply_that_no_host_wants_takes_no_place_at_the_source() {
    let mut world = World::chain();
    world.deliver(&world.request(&PATH, world.values(&PATH)[0], 0));
    world.run(SECOND);
    assert_eq!((world.counted(1, "granted"), world.counted(0, "outdated")), (1, 1));
    assert_eq!(world.nodes[0].status(world.now).wanted, 0);
}

#[test]
fn f5_whoever_changes_a_message_on_a_link_gains_nothing() {
    type Change = fn(&mut Discovery);
    let changes: [(usize, usize, Change); 8] = [
        (0, 1, |message| message.entries[0].values.con -= 1),
        (1, 2, |message| message.entries[1].values.m += 1),
        (1, 2, |message| message.expiry -= 1),
        (1, 2, |message| message.entries[3].hop.isd_as = isd_as(9)),
        (3, 2, |message| message.entries[3].values.div += 1),
        (2, 1, |message| message.entries[2].values.m += 1),
        (1, 0, |message| message.entries[3].slot[0] ^= 1),
        (1, 0, |message| (message.kind, message.refuser, message.entries[2].slot[0]) = (Kind::Refusal, 2, 1)),
    ];
    for (from, to, change) in changes {
        let mut world = World::chain();
        world.on_link(from, to, change);
        assert_eq!(world.discover(&PATH), Outcome::Pending, "from {from} to {to}");
        assert!(world.counted(to, "forged") > 0, "from {from} to {to}");

        world.meddle = Box::new(|_| ());
        world.run(4 * SECOND);
        assert!(matches!(world.ask(&PATH).outcome, Outcome::Held { kbps: 2500, .. }));
    }
}

#[test]
fn f6_a_request_has_to_come_by_the_link_that_it_names() {
    let mut world = World::new(&[(0, 1), (1, 2), (3, 1)]);
    let request = world.request(&[0, 1, 2], world.values(&[0, 1, 2])[0], 0);
    world.deliver(&Sent { from: 3, ..request.clone() });
    world.run(SECOND / 2);
    assert_eq!((world.counted(1, "wrong_link"), world.counted(2, "granted")), (1, 0));
    world.deliver(&request);
    world.run(SECOND / 2);
    assert_eq!(world.counted(2, "granted"), 1);
    world.run(2 * SECOND);
    world.deliver(&request);
    assert_eq!(world.counted(1, "stale"), 1);
}

#[test]
fn each_refusal_names_its_as_and_its_reason() {
    let refusal = |number: usize, change: fn(&mut fulmar_glwp::Site)| {
        let mut world = World::chain();
        world.reload(number, change);
        (world.discover(&PATH), world.ask(&PATH).values.len())
    };
    let tiny = |site: &mut fulmar_glwp::Site| {
        site.matrix = site.matrix.entries().map(|(from, to, rate)| (from, to, rate.scaled(0.001))).collect()
    };
    assert_eq!(refusal(2, tiny), (Outcome::Refused { by: 2, reason: Refusal::TooSmall }, 3));
    assert_eq!(refusal(2, |site| site.lifetime /= 2), (Outcome::Refused { by: 2, reason: Refusal::Policy }, 2));
    assert_eq!(refusal(1, |site| _ = site.links.pop_last()), (Outcome::Refused { by: 1, reason: Refusal::Policy }, 1));
    assert_eq!(refusal(0, |site| site.links.clear()), (Outcome::Refused { by: 0, reason: Refusal::Policy }, 0));
}

#[test]
fn a_missing_key_is_waited_for_and_none_is_fetched_for_a_forgery() {
    let mut world = World::chain();
    *world.keys[1].missing.lock().unwrap() = Some(isd_as(3));
    assert_eq!(world.discover(&PATH), Outcome::Refused { by: 1, reason: Refusal::NotReady });
    *world.keys[1].missing.lock().unwrap() = None;
    world.run(2 * SECOND);
    assert!(is_held(world.ask(&PATH).outcome));

    world.keys[1].asked.lock().unwrap().clear();
    let mut forged = world.request(&PATH, world.values(&PATH)[0], 0);
    forged.bytes[16 + 68 + 36] ^= 1;
    world.deliver(&forged);
    world.run(SECOND);
    assert_eq!((world.counted(1, "forged"), world.keys[1].asked.lock().unwrap().len()), (1, 0));
}

#[test]
fn a_guarantee_in_use_is_renewed_without_a_gap_through_restarts_and_an_idle_one_is_given_up() {
    let mut world = World::chain();
    world.discover(&PATH);
    for second in 0..2 * LIFETIME.as_secs() as usize {
        if second % 45 == 0 {
            world.restart(second / 45 % 4);
        }
        assert!(world.guarantee(&PATH).is_some(), "after {second} s");
        world.run(SECOND);
    }
    assert!(world.counted(3, "granted") <= 3);
    world.run(LIFETIME + SECOND);
    assert_eq!(world.nodes[0].status(world.now).wanted, 0);
}

#[test]
fn hosts_can_ask_only_for_their_own_as_and_only_for_so_many_paths() {
    let mut world = World::chain();
    let mut ask = |route| world.nodes[0].answer(&Query { token: 0, route }, START).outcome;
    assert_eq!(ask(route(&[1, 2])), Outcome::Declined);
    assert!((0..MAX_PATHS).all(|other| ask(route(&[0, 1, 10 + other])) == Outcome::Pending));
    assert_eq!(ask(route(&PATH)), Outcome::Declined);
}
