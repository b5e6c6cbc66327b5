//! Seeded random and mutated input. The rig holds the builds to each other; these tests add what is always true.

use fulmar_dataplane::trace::Outcome;
use fulmar_dataplane::{Action, Reason, Shaping};
use fulmar_wire::{Bandwidth, Flyover, HostAddr, Packet, Protocol, Service};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

use crate::draft::{Draft, arriving, to_port};
use crate::fixture::*;
use crate::rig::{Rig, plain_reasons};
use crate::underlay::assert_underlay;

fn pick<T: Clone>(random: &mut Random, items: &[T]) -> T {
    items[random.random_range(0..items.len())].clone()
}

fn bytes(random: &mut Random, len: usize) -> Vec<u8> {
    (0..len).map(|_| random.random()).collect()
}

fn any_interface(random: &mut Random) -> u16 {
    match random.random_range(0..12) {
        0 => LOCAL,
        1 => UNKNOWN,
        _ => pick(random, &INTERFACES).0,
    }
}

/// Mostly a way that the router allows.
fn route(random: &mut Random) -> Draft {
    let parent = pick(random, &[PARENT, PARENT_V6, SIBLING_PARENT]);
    let child = pick(random, &[CHILD, CHILD_V6, SIBLING_CHILD]);
    let (any, other) = (any_interface(random), any_interface(random));
    match random.random_range(0..10) {
        0 => Draft::through(LOCAL, any),
        1 | 2 => Draft::through(any, LOCAL),
        3 => Draft::through(any, other),
        4 => Draft::crossover(any, other),
        5 => Draft::crossover(child, pick(random, &[CORE, CHILD_V6, SIBLING_CORE])),
        6 => Draft::peering(child, pick(random, &[PEER, SIBLING_PEER])),
        7 => Draft::peering(pick(random, &[PEER, SIBLING_PEER]), child),
        8 => Draft::through(parent, any),
        _ => Draft::through(parent, child),
    }
}

/// Changes a field before the packet is signed, so that it gets past the MACs.
fn vary(random: &mut Random, draft: Draft) -> Draft {
    let hop = random.random_range(0..draft.path.hop_count());
    let segment = random.random_range(0..draft.path.segments.len());
    let host = pick(random, &[v6(0, 5, 0).ip().into(), v4(0, 5, 0).ip().into(), HostAddr::Service(Service::CONTROL)]);
    let (plain, reserved) = (draft.path.stamp.is_none(), draft.terms.is_some());
    match random.random_range(0..19) {
        0 | 1 => draft.against(),
        2 => draft.lengthened(random.random_range(0..6), random.random_range(0..6)),
        3 => draft.with_hop(hop, |hop| (hop.ingress_alert, hop.egress_alert) = random.random()),
        4 => draft.with_hop(hop, |hop| hop.exp_time = random.random_range(0..4)),
        5 => draft.with(|it| it.path.segments[segment].info.peering ^= true),
        6 => draft.with(|it| it.slack_lines = random.random_range(1..20)),
        7 => draft.for_host(host),
        8 => draft.with(|it| it.source.host = host),
        9 => draft.with(|it| it.ingress = any_interface(random)),
        10 => draft.with(|it| if random.random() { &mut it.source } else { &mut it.destination }.isd_as = OUR_AS),
        11 => {
            let first = [pick(random, &[4, 6, 17, 128, 129, 200, 201, 202]), random.random_range(0..4)];
            let payload = [&first[..], &bytes(random, 30)].concat();
            let protocol = Protocol(pick(random, &[6, 17, 99, 200, 201, 202, 203, 253]));
            draft.carrying(protocol, &payload[..random.random_range(0..=32)])
        }
        12 => draft.carrying(Protocol::UDP, to_port(random.random(), random.random_range(0..10_000))),
        13 if draft.path.segments.len() == 2 => draft.with(|it| it.path.segments.push(it.path.segments[1].clone())),
        14 if plain => draft.with(|it| it.epic = true),
        14 | 15 if !plain && hop != draft.path.current_hop => {
            draft.with_hop(hop, |hop| hop.flyover = Some(Flyover::default()))
        }
        16 if reserved => draft.sent_at(NOW - 5 * SECOND + random.random_range(0..10_000) * MS),
        17 if reserved => draft.with_terms(|terms| terms.start -= pick(random, &[1, 499, 500, 20_000])),
        18 if reserved => draft.with_terms(|terms| terms.start = NOW.wire_secs() + 9).sent_at(NOW + 9 * SECOND),
        _ => draft,
    }
}

fn draft(random: &mut Random) -> Draft {
    let bandwidth = Bandwidth::from_kbps(pick(random, &[0, 64, 100_000, 100_000]));
    let draft = match (route(random), random.random_range(0..5)) {
        (draft, 0 | 1) => draft,
        (draft, 2) => draft.hummingbird(),
        (draft, _) => draft.reserving(random.random_range(0..4) << random.random_range(0..20), bandwidth),
    };
    let fits = |draft: &Draft| draft.terms.is_none_or(|it| it.flyover(draft.path.stamp.unwrap().seconds).is_some());
    (0..random.random_range(0..4))
        .fold(draft, |draft, _| Some(vary(random, draft.clone())).filter(fits).unwrap_or(draft))
}

/// Damages the first `span` bytes, or the length.
fn mutate(random: &mut Random, data: &mut Vec<u8>, span: usize) {
    if data.is_empty() {
        return;
    }
    let at = random.random_range(0..span.min(data.len()));
    match random.random_range(0..12) {
        0 => data.truncate(random.random_range(0..data.len())),
        1 => data.extend(vec![random.random::<u8>(); pick(random, &[1, 4, 100, 4000])]),
        2 => drop(data.drain(at..data.len().min(at + 4))),
        3 => drop(data.splice(at..at, bytes(random, 4))),
        4 | 5 => data[at] = pick(random, &[0, 1, 2, 3, 5, 17, 0x7f, 0x80, 200, 201, 203, 0xff]),
        6 => data[at] = random.random(),
        _ => data[at] ^= 1 << random.random_range(0..8),
    }
}

/// Runs a frame that carries `packet` in a sound underlay.
fn run_packet(rig: &mut Rig, ingress: u16, packet: &[u8]) -> Outcome {
    let outcome = rig.run(&arriving(ingress, packet));
    let verdict = outcome.verdict;
    assert!(!verdict.priority() || verdict.reason() == Reason::RESERVED || verdict.reason().name() == "too_big");
    if verdict.action() == Action::Forward {
        let (name, header_len) = (format!("{packet:02x?}"), usize::from(packet[5]) * 4);
        let (local, remote) = ends(verdict.egress().0);
        assert_underlay(&name, &outcome, local, if remote == HOST { verdict.host() } else { remote });
        assert!(outcome.packet()[..36] == packet[..36], "the common and address headers changed: {name}");
        assert!(outcome.packet()[header_len..] == packet[header_len..], "the payload changed: {name}");
    }
    rig.wait(MS / 10);
    outcome
}

#[track_caller]
fn assert_reached_all_but(rig: &Rig, unlikely: &[&str]) {
    rig.audit("at the end");
    let reached = rig.reasons();
    let missed: Vec<_> = plain_reasons().filter(|it| !reached.contains(it) && !unlikely.contains(&it.name())).collect();
    assert_eq!(missed, [], "the input no longer reaches these reasons");
}

#[test]
fn signed_packets_of_every_shape_are_forwarded_as_the_model_says() {
    let (mut rig, mut random) = (Rig::new(router()), Random::seed_from_u64(1));
    let mut compared = 0;
    for _ in 0..12_000 {
        let draft = draft(&mut random);
        let outcome = run_packet(&mut rig, draft.ingress, &draft.packet());
        // Like upstream's router, the pipeline reads the peering flag of the current segment alone.
        if outcome.verdict.reason().is_forwarded() && draft.path.check_routable().is_ok() {
            let routed = Draft { egress: outcome.verdict.egress().0, ..draft.clone() };
            assert_eq!(outcome.packet(), routed.forwarded(), "{:?} from {}", draft.path, draft.ingress);
            assert!(draft.terms.is_some() || !outcome.verdict.priority(), "priority without a reservation");
            Packet::parse(outcome.packet()).and_then(|packet| packet.header.path()).unwrap();
            compared += 1;
        }
    }
    assert!(compared > 3000, "only {compared} packets were forwarded");
    let unsigned = ["not_scion", "bad_underlay", "bad_path_type", "bad_length", "stun", "bfd", "one_hop"];
    assert_reached_all_but(&rig, &unsigned);
}

#[test]
fn bursts_of_every_length_and_mix_share_links_and_reservations_as_single_packets_do() {
    // A packet costs the first two less than a burst may keep on its tab, and the third more.
    let settings = router_with(|it| {
        for (interface, mbps) in [(CHILD, 1000), (CHILD_V6, 400), (SIBLING_CHILD, 20), (LOCAL, 20)] {
            let queue = std::time::Duration::from_micros(2);
            link(it, interface).shaping = Some(Shaping { queue, ..Shaping::new(Bandwidth::from_mbps(mbps)) });
        }
    });
    let (mut rig, mut random) = (Rig::new(settings), Random::seed_from_u64(4));
    for len in 1..=80 {
        for _ in 0..len {
            let mut frame = draft(&mut random).frame();
            if random.random_range(0..8) == 0 {
                mutate(&mut random, &mut frame, 160);
            }
            rig.run(&frame);
        }
        rig.wait(MS / 200);
    }
    rig.audit("at the end");
    for egress in [CHILD, CHILD_V6] {
        let (sent, refused) = rig.count(link_to(egress), |it| (it.sent_in_all().packets, it.refused()));
        assert!(sent > 50 && refused > 10, "{sent} sent and {refused} refused");
    }
}

#[test]
fn damaged_packets() {
    let (mut rig, mut random) = (Rig::new(router()), Random::seed_from_u64(2));
    for _ in 0..5000 {
        let draft = draft(&mut random);
        let (intact, path_at) = (draft.packet(), draft.path_at());
        for _ in 0..4 {
            let mut packet = intact.clone();
            // The lengths, types and pointers at the front decide how all the rest is read.
            match random.random_range(0..4) {
                0 => packet[path_at + random.random_range(0..4)] ^= 1 << random.random_range(0..8),
                1 => mutate(&mut random, &mut packet, 10),
                _ => (0..random.random_range(1..4)).for_each(|_| mutate(&mut random, &mut packet, 160)),
            }
            run_packet(&mut rig, draft.ingress, &packet);
        }
    }
    assert_reached_all_but(&rig, &["not_scion", "bad_underlay", "stun", "bfd"]);
}

#[test]
fn damaged_frames_and_noise() {
    let (mut rig, mut random) = (Rig::new(router()), Random::seed_from_u64(3));
    for _ in 0..2500 {
        let (intact, len) = (draft(&mut random).frame(), random.random_range(0..200));
        let noise = bytes(&mut random, len);
        let mut frames = vec![intact; 4];
        frames.iter_mut().for_each(|frame| mutate(&mut random, frame, 70));
        for frame in frames.iter().chain([&noise]) {
            let outcome = rig.run(frame);
            assert!(outcome.verdict.action() != Action::Pass || outcome.frame.starts_with(frame), "{frame:02x?}");
        }
        run_packet(&mut rig, any_interface(&mut random), &noise);
    }
    rig.audit("at the end");
    let reached: Vec<_> = rig.reasons().into_iter().map(Reason::name).collect();
    assert!(
        ["not_scion", "other_device", "bad_underlay", "reserved"].iter().all(|it| reached.contains(it)),
        "{reached:?}"
    );
}
