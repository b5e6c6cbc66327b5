//! Which packets get a stamp, and what it is.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use fulmar_dataplane::Action;
use fulmar_wire::signet::State;
use fulmar_wire::{Packet, ScionAddr};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::underlay::assert_underlay;

const STAMPED: [&str; 2] = ["stamped", "queued"];
/// Where UDP starts in a payload with one slot.
const UDP_AT: usize = Slot::OFFSET + Slot::LEN;

fn transit(len: usize) -> Letter {
    Letter::new(Draft::through(PARENT, CHILD), len)
}

/// The letter goes on with a stamp in that slot and no other change, and the agent hears of it.
#[track_caller]
fn assert_stamped(rig: &mut Rig, letter: &Letter, slot: usize, key: &StampKey) {
    let name = format!("{} B from {} to {}", letter.data.len(), letter.draft.ingress, letter.draft.egress);
    let (outcome, counted) = run(rig, &letter.sealed());
    let stamped = letter.stamped(slot, key, rig.now);
    assert_eq!((outcome.verdict.action(), &counted[..]), (Action::Forward, &STAMPED[..]), "{name}");
    assert_eq!(outcome.packet(), stamped.sealed().forwarded(), "{name}");
    assert_eq!(outcome.verdict.priority(), letter.draft.terms.is_some(), "{name}");
    let (local, remote) = ends(letter.draft.egress);
    assert_underlay(&name, &outcome, local, if remote == HOST { outcome.verdict.host() } else { remote });

    let [record] = &rig.records()[..] else { panic!("{name}: not one record") };
    assert_eq!((record.request, record.stamp), (letter.slots[slot].to_bytes(), stamped.slots[slot].to_bytes()));
    assert_eq!(record.verdict.from(), rig.slot(link_to(letter.draft.ingress)));
    assert_eq!(Notification::parse(&Packet::parse(&record.packet).unwrap()).unwrap().slots, stamped.slots);
}

#[track_caller]
fn assert_unstamped(rig: &mut Rig, name: &str, draft: &Draft, outcomes: &[&str]) {
    let (outcome, counted) = run(rig, draft);
    assert_eq!((outcome.verdict.action(), &counted[..]), (Action::Forward, outcomes), "{name}");
    assert_eq!(outcome.packet(), draft.forwarded(), "{name}");
    assert_eq!(rig.records(), [], "{name}");
}

#[test]
fn the_specifications_vector() {
    let mut letter = transit(0).with(|it| it.data = vec![0xee; 32]);
    letter.draft.source = ScionAddr::new(IsdAs(0x1_ff00_0000_0111), std::net::IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1)));
    letter.draft.destination =
        ScionAddr::new(IsdAs(0x1_ff00_0000_0112), std::net::IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2)));
    let mut rig = Rig::new(witness());
    rig.wait(5 * MS);
    let outcome = rig.run(&letter.sealed().frame());
    let slot = Notification::parse(&Packet::parse(outcome.packet()).unwrap()).unwrap().slots[0];
    let tag = 0x8d3e39fe7b96f781afe35aaf6476e42f_u128.to_be_bytes();
    assert_eq!(slot, Slot { witness: OUR_AS, state: State::Stamp, ts: 1_800_000_000_005, tag });
}

#[test]
fn every_length_between_hosts_of_both_families() {
    let (mut rig, hosts) = (Rig::new(witness()), [HOST.ip(), v6(0, 5, 0).ip()]);
    for len in 0..=512 {
        for (from, to) in [(0, 0), (len % 2, 1 - len % 2), (1, 1)] {
            let draft =
                Draft::through(PARENT, CHILD).for_host(hosts[to]).with(|it| it.source.host = hosts[from].into());
            assert_stamped(&mut rig, &Letter::new(draft, len), 0, &key(0));
        }
        rig.wait(MS);
    }
}

#[test]
fn every_way_through_the_router_on_every_path_type() {
    let mut rig = Rig::new(witness());
    for way in [
        Draft::through(PARENT, CHILD),
        Draft::through(CHILD, PARENT).against(),
        Draft::through(LOCAL, CHILD),
        Draft::through(PARENT, LOCAL),
        Draft::through(PARENT, SIBLING_CHILD),
        Draft::through(SIBLING_PARENT, CHILD),
        Draft::through(PARENT, CHILD_V6),
        Draft::through(PARENT_V6, CHILD_V6),
        Draft::through(PARENT_V6, CHILD),
        Draft::crossover(CHILD, CORE),
        Draft::crossover(CHILD, SIBLING_CORE),
        Draft::peering(CHILD, PEER),
    ] {
        let epic = way.clone().lengthened(0, 3).with(|it| it.epic = true);
        let epic = (way.egress != LOCAL).then_some(epic);
        for draft in [way.clone(), way.clone().hummingbird(), way.reserved()].into_iter().chain(epic) {
            assert_stamped(&mut rig, &Letter::new(draft, 301), 0, &key(0));
        }
    }
    rig.audit("at the end");
}

#[test]
fn only_the_first_request_to_this_as_is_stamped() {
    let mut rig = Rig::new(witness());
    for slots in 1..=4 {
        for ours in 0..slots {
            let witness = |slot| if slot == ours || slot == 3 { OUR_AS } else { SOURCE_AS };
            let empty = transit(16).with(|it| it.slots.clear());
            let letter = (0..slots).fold(empty, |letter, slot| letter.asking(witness(slot), NOW));
            assert_stamped(&mut rig, &letter, ours, &key(0));
        }
    }
    let stamped = transit(16).stamped(0, &key(1), NOW);
    assert_unstamped(&mut rig, "stamped by a sibling", &stamped.sealed(), &["no_slot"]);
    assert_stamped(&mut rig, &stamped.asking(OUR_AS, NOW), 1, &key(0));
    assert_unstamped(&mut rig, "another AS", &transit(16).with(|it| it.slots[0].witness.0 ^= 1).sealed(), &["no_slot"]);
}

#[test]
fn a_key_stamps_only_within_its_interval() {
    let (mut rig, letter) = (Rig::new(witness()), transit(16));
    let all_keys = INTERVAL * witness::MAX_STAMP_KEYS as u32;
    for (time, key) in [
        (NOW - NS, None),
        (NOW, Some(key(0))),
        (NOW + INTERVAL - NS, Some(key(0))),
        (NOW + INTERVAL, Some(key(1))),
        (NOW + 2 * INTERVAL - NS, Some(key(1))),
        (NOW + 2 * INTERVAL, None),
        (NOW + all_keys, None),
    ] {
        rig.reset(witness(), time);
        match key {
            Some(key) => assert_stamped(&mut rig, &letter, 0, &key),
            None => assert_unstamped(&mut rig, "without a key", &letter.sealed(), &["no_key"]),
        }
    }
    rig.reset(router(), NOW);
    assert_unstamped(&mut rig, "no witness", &letter.sealed(), &[]);
}

#[test]
fn a_malformed_option_is_counted_and_goes_on_unstamped() {
    type Edit = fn(&mut Vec<u8>);
    let rows: [(&str, Edit, &[&str]); 15] = [
        ("another option", |it| it[2] = 254, &[]),
        ("another magic", |it| it[7] = b'2', &[]),
        ("TCP", |it| it[0] = 6, &["bad_layout"]),
        ("a short option", |it| it[3] -= 4, &["bad_layout"]),
        ("padding after the option", |it| it[1] += 1, &["bad_layout"]),
        ("part of a slot", |it| (it[1], it[3]) = (10, 40), &["bad_layout"]),
        ("no slot", |it| (it[1], it[3]) = (1, 4), &["bad_layout"]),
        ("five slots", |it| (it[1], it[3]) = (41, 164), &["bad_layout"]),
        ("an unknown state", |it| it[16] = 2, &["bad_layout"]),
        ("a reserved byte", |it| it[17] = 1, &["bad_layout"]),
        ("half a UDP header", |it| it.truncate(UDP_AT + 6), &["bad_udp_length"]),
        ("bytes after the datagram", |it| it.push(0), &["bad_udp_length"]),
        ("a short datagram", |it| it.truncate(it.len() - 1), &["bad_udp_length"]),
        ("no checksum", |it| it[UDP_AT + 6..][..2].fill(0), &["bad_checksum"]),
        ("a damaged last byte", |it| *it.last_mut().unwrap() ^= 1, &["bad_checksum"]),
    ];
    let mut rig = Rig::new(witness());
    for (name, edit, outcomes) in rows {
        assert_unstamped(&mut rig, name, &transit(201).sealed().with(|it| edit(&mut it.payload)), outcomes);
    }
    let end_to_end = transit(16).sealed().with(|it| {
        it.payload[0] = 201;
        it.payload.splice(UDP_AT..UDP_AT, [17, 0, 1, 0]);
    });
    assert_unstamped(&mut rig, "an end-to-end header", &end_to_end, &["bad_layout"]);
}

#[test]
fn both_sides_of_the_limits() {
    let mut rig = Rig::new(witness());
    assert_unstamped(&mut rig, "513 B", &transit(513).sealed(), &["too_long"]);
    let far = |len| Letter::new(Draft::through(PARENT, CHILD).lengthened(30, 30), len);
    let room = 1232 - far(0).sealed().packet().len();
    assert_stamped(&mut rig, &far(room), 0, &key(0));
    assert_unstamped(&mut rig, "a packet of 1233 B", &far(room + 1).sealed(), &["too_long"]);
}

#[test]
fn a_stamp_needs_a_valid_path_but_no_working_link() {
    let mut rig = Rig::new(witness());
    let mut judge = |draft| {
        let (outcome, counted) = run(&mut rig, &Letter::new(draft, 500).sealed());
        (outcome.verdict.reason().name(), counted == STAMPED, rig.records().len())
    };
    assert_eq!(judge(Draft::through(PARENT, CHILD).with(|it| it.hop_keys = &OTHER_KEYS)), ("bad_mac", false, 0));
    assert_eq!(judge(Draft::through(PARENT, UNKNOWN)), ("unknown_egress", false, 0));
    assert_eq!(judge(Draft::through(PARENT, PARENT2)), ("bad_link_types", false, 0));
    assert_eq!(judge(Draft::through(PARENT, CHILD_DOWN)), ("link_down", true, 1));
    assert_eq!(judge(Draft::through(PARENT, CHILD_64_KBIT)), ("best_effort", true, 1));
    assert_eq!(judge(Draft::through(PARENT, CHILD_64_KBIT)), ("link_full", true, 1));
}

#[test]
fn a_damaged_notification_is_stamped_exactly_if_the_parser_takes_it() {
    let (mut rig, mut random) = (Rig::new(witness()), Random::seed_from_u64(7));
    let mut reached = BTreeSet::new();
    for _ in 0..3000 {
        let letter = transit(random.random_range(0..=512));
        let mut draft = (0..random.random_range(0..4)).fold(letter, |it, _| it.asking(SOURCE_AS, NOW)).sealed();
        let (len, payload) = (draft.payload.len(), &mut draft.payload);
        match random.random_range(0..6) {
            0 => payload.truncate(random.random_range(0..len)),
            1 => payload[random.random_range(0..4)] = random.random(),
            2 => payload[random.random_range(0..len)] ^= 1 << random.random_range(0..8),
            _ => payload[random.random_range(0..len.min(150))] ^= 1 << random.random_range(0..8),
        }
        let (outcome, counted) = run(&mut rig, &draft);
        rig.records();
        if outcome.verdict.action() != Action::Forward {
            assert_eq!(counted, [""; 0]);
            continue;
        }
        let mut expected = draft.forwarded();
        let parsed = Packet::parse(&expected).and_then(|packet| Notification::parse(&packet));
        let stamp = parsed.ok().and_then(|it| {
            let slot = it.slots.iter().position(|slot| (slot.witness, slot.state) == (OUR_AS, State::Request))?;
            Some((slot, key(0).stamp(OUR_AS, &it.message, NOW.as_millis())))
        });
        if let Some((slot, stamp)) = stamp {
            let at = expected.len() - draft.payload.len() + Slot::OFFSET + slot * Slot::LEN;
            expected[at..][..Slot::LEN].copy_from_slice(&stamp.to_bytes());
        }
        assert_eq!(outcome.packet(), expected, "{counted:?}");
        reached.extend(counted);
    }
    assert_eq!(reached, ["stamped", "queued", "no_slot", "bad_layout", "bad_udp_length", "bad_checksum"].into());
}
