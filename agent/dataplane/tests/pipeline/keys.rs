//! Secret periods, a change of master key, and the caches, which must never change a verdict.

use fulmar_dataplane::{Counters, Keys, Settings};
use fulmar_wire::{Bandwidth, InterfaceId, ReservationTerms, UnixTime};

use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::Rig;

fn reserved() -> Draft {
    Draft::through(PARENT, CHILD).reserved()
}

fn starting(start: UnixTime) -> Draft {
    reserved().with_terms(|terms| (terms.start, terms.duration) = (start.wire_secs(), u16::MAX))
}

fn misses(rig: &Rig) -> [u64; 2] {
    [Counters::hop_misses, Counters::key_misses].map(|read| rig.count(link_to(PARENT), read))
}

#[test]
fn secrets_are_held_for_the_longest_reservation_and_ahead_without_the_agent() {
    let mut rig = Rig::new(router());
    let longest = KEYS.secrets.schedule().max_duration();
    for periods in 0..=120 {
        assert_eq!(rig.reason(&starting(NOW - SECRET_PERIOD * periods - SECOND)), "reserved", "{periods} periods ago");
    }
    let retired = starting(NOW - longest - 2 * SECRET_PERIOD);
    assert_eq!(rig.reason(&retired), "unknown_secret");

    let ahead = |periods| NOW + SECRET_PERIOD * periods;
    let early = starting(ahead(5)).sent_at(ahead(5)).frame();
    assert_eq!(rig.run(&early).verdict.reason().name(), "reservation_early");
    rig.now = ahead(130) + SECOND;
    assert_eq!(rig.reason(&starting(ahead(130))), "reserved");
    rig.now = ahead(200) + SECOND;
    assert_eq!(rig.reason(&starting(ahead(200))), "unknown_secret");

    rig.reset(router(), rig.now);
    assert_eq!(rig.reason(&starting(ahead(200))), "reserved");
    assert_eq!(rig.reason(&starting(NOW - SECOND)), "unknown_secret", "its key is cached, but its secret has retired");
}

fn changing_keys(activation: Option<u32>) -> Settings {
    let previous = activation.map(|activation| (KEYS.clone(), activation));
    router_with(|it| it.keys = Keys { current: OTHER_KEYS.clone(), previous })
}

#[test]
fn the_previous_master_key_serves_old_paths_and_reservations_until_it_is_withdrawn() {
    let activation = NOW - 30 * SECOND;
    let (old, new) = (&*KEYS, &*OTHER_KEYS);
    let signed = |draft: Draft, hop_keys, flyover_keys| Draft { hop_keys, flyover_keys, ..draft };
    let (before, after) = (|| starting(activation - SECOND), || starting(activation));
    // The reasons with the old key alone, with both, and with the new key alone.
    let cases = [
        (signed(Draft::through(PARENT, CHILD), old, old), ["best_effort", "best_effort", "bad_mac"]),
        (signed(Draft::through(PARENT, CHILD), new, new), ["bad_mac", "best_effort", "best_effort"]),
        (signed(before(), old, old), ["reserved", "reserved", "bad_mac"]),
        (signed(before(), new, old), ["bad_mac", "reserved", "bad_mac"]),
        (signed(before(), new, new), ["bad_mac", "bad_mac", "reserved"]),
        (signed(after(), old, old), ["reserved", "bad_mac", "bad_mac"]),
        (signed(after(), old, new), ["bad_mac", "reserved", "bad_mac"]),
        (signed(after(), new, new), ["bad_mac", "reserved", "reserved"]),
    ];
    let phases = [router(), changing_keys(Some(activation.wire_secs())), changing_keys(None)];
    let mut rig = Rig::new(router());
    for phase in [0, 1, 2, 1, 0, 2] {
        rig.reset(phases[phase].clone(), NOW);
        for (id, (draft, reasons)) in (0..).zip(&cases) {
            // With a ResID of its own, each case finds in the cache what it left there in the last phase.
            let draft = draft.clone().with(|it| it.terms.iter_mut().for_each(|it| it.res_id = id.try_into().unwrap()));
            assert_eq!([rig.reason(&draft), rig.reason(&draft)], [reasons[phase]; 2], "case {id} in phase {phase}");
        }
    }
}

#[test]
fn a_known_flow_misses_once_and_a_reload_keeps_it_known() {
    let mut rig = Rig::new(router());
    for _ in 0..10 {
        assert_eq!(rig.reason(&reserved()), "reserved");
        rig.wait(SECOND);
    }
    rig.reset(router_with(|it| link(it, CORE).up = false), NOW + 2 * SECRET_PERIOD);
    assert_eq!(rig.reason(&reserved()), "reserved");
    assert_eq!(misses(&rig), [1, 1]);
}

#[test]
fn a_cached_key_serves_no_other_terms_of_its_res_id() {
    let changes: [fn(&mut ReservationTerms); 4] = [
        |terms| terms.start -= 1,
        |terms| terms.duration += 1,
        |terms| terms.bandwidth_code = 1023.try_into().unwrap(),
        |terms| terms.res_id = (terms.res_id.get() + (1 << 20)).try_into().unwrap(),
    ];
    let mut rig = Rig::new(router());
    for change in changes {
        let other = reserved().with_terms(change);
        let (at, claimed) = (other.hop_at(1) + 12, other.terms.unwrap().flyover(NOW.wire_secs()).unwrap());
        let upgraded = reserved().edited(|packet| packet[at..at + 8].copy_from_slice(&claimed.to_bytes()));
        assert_eq!(rig.reason(&reserved()), "reserved");
        assert_eq!(rig.run(&upgraded).verdict.reason().name(), "bad_mac");
        assert_eq!(rig.reason(&other), "reserved");
    }
    for (ingress, egress) in [(PARENT2, CHILD), (PARENT, CHILD2)] {
        let other = Draft::through(ingress, egress).reserved();
        let borrowed =
            other.clone().with_terms(|it| (it.ingress, it.egress) = (InterfaceId(PARENT), InterfaceId(CHILD)));
        assert_eq!(
            [&reserved(), &borrowed, &other].map(|draft| rig.reason(draft)),
            ["reserved", "bad_mac", "reserved"]
        );
    }
}

#[test]
fn forged_packets_evict_nothing() {
    let mut rig = Rig::new(router());
    let (plain, victim) = (Draft::through(PARENT, CHILD), reserved());
    assert_eq!(rig.reason(&victim), "reserved");
    for step in 1..=100 {
        // The victim's own MAC and ResID, so that each forgery lands on its cache entries.
        let other_hop = plain.edited(|packet| packet[plain.hop_at(1) + 4] ^= step);
        let other_terms = victim.edited(|packet| packet[victim.hop_at(1) + 19] ^= step);
        for frame in [other_hop, other_terms] {
            assert_eq!(rig.run(&frame).verdict.reason().name(), "bad_mac");
        }
    }
    let before = misses(&rig);
    assert_eq!(rig.reason(&victim), "reserved");
    assert_eq!(misses(&rig), before);

    // A packet that verifies does take the entry.
    assert_eq!(rig.reason(&victim.clone().with_terms(|terms| terms.duration += 1)), "reserved");
    assert_eq!(rig.reason(&victim), "reserved");
    assert_eq!(misses(&rig), [before[0], before[1] + 2]);
}

#[test]
fn more_flows_than_the_caches_hold_all_verify() {
    let flow = |id: u32| {
        let draft = Draft::through(PARENT, CHILD).reserving(id, Bandwidth::from_mbps(1));
        draft.with(|it| it.path.segments[0].info.seg_id = id as u16).frame()
    };
    let (mut rig, frames) = (Rig::new(router()), (0..9000).map(flow).collect::<Vec<_>>());
    for frame in frames.iter().chain(&frames[..2000]) {
        assert!(rig.run(frame).verdict.priority());
    }
    assert!(misses(&rig).iter().all(|&misses| misses > 9000), "nothing was evicted, so this shows nothing");
}
