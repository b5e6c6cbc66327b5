//! Algorithm 2 of GLWP, with its monitor and its duplicate filter: the routers' part of requirements F3 to F10.

use std::collections::BTreeMap;
use std::sync::{Arc, Barrier, LazyLock};
use std::time::Duration;

use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::{Action, Pipeline, Settings, Shaping, Tables, glwp};
use fulmar_wire::glwp::{AllocationId, HopKey, Secret, Stamper, Terms};
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, MasterKey, Protocol, UnixTime};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

use crate::draft::{Draft, arriving};
use crate::fixture::*;
use crate::rig::Rig;

static SECRETS: LazyLock<[Secret; 2]> =
    LazyLock::new(|| [1, 2].map(|seed| Secret::derive(&MasterKey::new([seed; 16]))));
/// With the stamp and the underlay, a packet of this length is charged 8,000 bits.
const LEN: usize = 1000 - 90 - 52;

/// The fixture's router, with so much for every pair of interfaces.
fn router_giving(pair: Bandwidth) -> Settings {
    let all = Vec::from_iter(INTERFACES.iter().map(|&(id, _)| InterfaceId(id)).chain([InterfaceId::INTERNAL]));
    let limits = all.iter().flat_map(|&from| all.iter().map(move |&to| (from, to, pair))).collect();
    router_with(|it| it.glwp = Some(glwp::Settings { secrets: SECRETS[..1].to_vec(), limits, packet_rate: 131_072 }))
}

fn rig() -> Rig {
    Rig::new(router_giving(Bandwidth::from_mbps(1000)))
}

/// The source of one guarantee through our AS.
#[derive(Clone)]
struct Source {
    draft: Draft,
    terms: Terms,
    /// What our AS's key was made for.
    crossing: (u16, u16),
    secret: usize,
}

impl Source {
    /// At 80 kbit/s, ten packets fill a second.
    fn new(draft: Draft, path: u64) -> Self {
        let id = AllocationId(path.wrapping_mul(0x2545_f491_4f6c_dd1d).to_be_bytes());
        let terms = Terms { source: draft.source.isd_as, id, kbps: 80, expiry: NOW.wire_secs() + 5000 };
        Self { crossing: (draft.ingress, draft.egress), draft, terms, secret: 0 }
    }

    fn transit(path: u64) -> Self {
        Self::new(Draft::through(PARENT, CHILD).sized(LEN), path)
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn stamper(&self) -> Stamper {
        let (crossings, (ingress, egress)) = (self.draft.path.crossings(), self.crossing);
        let ours = crossings.iter().rposition(|at| at.hop <= self.draft.path.current_hop).unwrap();
        let mut keys = vec![HopKey::from_bytes([0; 16]); crossings.len()];
        keys[ours] = SECRETS[self.secret].hop_key(&self.terms, InterfaceId(ingress), InterfaceId(egress));
        Stamper::new(self.terms, &keys)
    }

    fn packet(&self, time: UnixTime) -> Vec<u8> {
        self.stamper().stamp(&self.draft.packet(), time).unwrap()
    }

    #[track_caller]
    fn send(&self, rig: &mut Rig) -> &'static str {
        rig.wait(NS);
        let packet = self.packet(rig.now);
        self.deliver(rig, &packet)
    }

    #[track_caller]
    fn deliver(&self, rig: &mut Rig, packet: &[u8]) -> &'static str {
        let verdict = rig.run(&arriving(self.draft.ingress, packet)).verdict;
        assert_eq!(verdict.priority(), verdict.reason().name() == "guaranteed");
        verdict.reason().name()
    }
}

type Tally = BTreeMap<&'static str, usize>;

/// For one second, each source sends so many packets at even intervals.
fn second(rig: &mut Rig, load: &[(&Source, u32)]) -> Vec<Tally> {
    let times = |(at, &(_, count)): (usize, &(_, u32))| (0..count).map(move |number| (SECOND / count * number, at));
    let mut packets = Vec::from_iter(load.iter().enumerate().flat_map(times));
    packets.sort();
    let (start, mut tallies) = (rig.now, vec![Tally::new(); load.len()]);
    for (offset, at) in packets {
        rig.now = rig.now.max(start + offset);
        *tallies[at].entry(load[at].0.send(rig)).or_default() += 1;
    }
    rig.now = start + SECOND;
    tallies
}

fn all(reason: &'static str, count: usize) -> Tally {
    [(reason, count)].into()
}

#[test]
fn a_guarantee_holds_at_every_place_on_every_kind_of_path_and_only_the_path_changes() {
    let mut rig = rig();
    let drafts = [
        Draft::through(LOCAL, CHILD),
        Draft::through(PARENT, LOCAL),
        Draft::through(PARENT_V6, CHILD_V6).lengthened(9, 4),
        Draft::through(PARENT, SIBLING_CHILD),
        Draft::through(SIBLING_PARENT, CHILD),
        Draft::crossover(CHILD, CORE),
        Draft::crossover(CHILD, SIBLING_CORE).lengthened(2, 0),
        Draft::crossover(SIBLING_CHILD, CORE),
        Draft::peering(CHILD, PEER),
        Draft::peering(CHILD, SIBLING_PEER),
        Draft::peering(PEER, CHILD),
        Draft::through(PARENT, CHILD).sized(9000),
        Draft::through(PARENT, CHILD).carrying(Protocol::END_TO_END, [17, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8]),
    ];
    for (path, draft) in (0..).zip(drafts.into_iter().flat_map(|draft| [draft.clone().against(), draft])) {
        let source = Source::new(draft, path).with(|it| it.terms.kbps = 1000);
        for time in [NOW, NOW + NS] {
            let outcome = rig.run(&arriving(source.draft.ingress, &source.packet(time)));
            assert_eq!(
                (outcome.verdict.reason().name(), outcome.verdict.action()),
                ("guaranteed", Action::Forward),
                "{path}"
            );
            assert_eq!(outcome.packet(), source.stamper().stamp(&source.draft.forwarded(), time).unwrap(), "{path}");
        }
    }
    rig.audit("at the end");
    assert_eq!(rig.count(link_to(PEER), |counters| counters.key_misses()), 2, "the second packet hits the cache");
}

#[test]
fn each_failure_gives_best_effort_under_its_reason() {
    let (mut rig, source) = (rig(), Source::transit(1));
    let option = source.draft.packet().len() - source.draft.payload.len();
    let edited = |at: usize, value: u8| {
        let mut packet = source.packet(NOW);
        packet[option + at] = value;
        packet
    };
    let changed = |change: fn(&mut Source)| source.clone().with(change).packet(NOW);
    for (packet, reason) in [
        (source.packet(NOW - 2 * SECOND), "guaranteed"),
        (source.packet(NOW + 2 * SECOND), "guaranteed"),
        (source.packet(NOW - 2 * SECOND - NS), "glwp_stale"),
        (source.packet(NOW + 2 * SECOND + NS), "glwp_stale"),
        (changed(|it| it.terms.expiry = NOW.wire_secs()), "glwp_expired"),
        (changed(|it| it.terms.kbps = 0), "glwp_malformed"),
        (changed(|it| it.draft = it.draft.clone().hummingbird()), "glwp_malformed"),
        (changed(|it| it.draft.epic = true), "epic"),
        (edited(3, 39), "glwp_malformed"),
        (edited(3, 49), "glwp_malformed"),
        (edited(2, 253), "best_effort"),
        (edited(7, b'2'), "best_effort"),
        (changed(|it| it.secret = 1), "glwp_forged"),
    ] {
        assert_eq!(source.deliver(&mut rig, &packet), reason);
    }
    assert_eq!(rig.count(link_to(CHILD), |counters| counters.demoted()), 8);
    rig.reset(router(), NOW);
    assert_eq!(source.send(&mut rig), "best_effort", "a router without GLWP forwards it");
}

#[test]
fn f6_a_key_serves_only_its_own_path_source_rate_and_time() {
    let (mut rig, source) = (rig(), Source::transit(1));
    assert_eq!(source.send(&mut rig), "guaranteed");
    for (ingress, egress) in [(PARENT, CHILD2), (PARENT2, CHILD), (PARENT, LOCAL)] {
        let elsewhere = source.clone().with(|it| it.draft = Draft::through(ingress, egress));
        assert_eq!(elsewhere.send(&mut rig), "glwp_forged");
    }
    // The source's AS, the id, the rate, the expiry and the time.
    let option = source.draft.packet().len() - source.draft.payload.len();
    for at in [27, option + 8, option + 17, option + 23, option + 31] {
        let mut packet = source.packet(NOW + MS);
        packet[at] ^= 4;
        assert_eq!(source.deliver(&mut rig, &packet), "glwp_forged", "byte {at}");
    }
    let mut longer = [source.packet(NOW + MS), vec![0]].concat();
    longer[7] += 1;
    assert_eq!(source.deliver(&mut rig, &longer), "glwp_forged");
}

#[test]
fn f4_twice_the_guarantee_is_demoted_from_the_next_second_and_blocked_in_the_fourth_while_others_keep_theirs() {
    // The three of them fill their pair.
    let mut rig = Rig::new(router_giving(Bandwidth::from_kbps(2400)));
    let [cheat, first, other] = [1, 2, 3].map(|path| Source::transit(path).with(|it| it.terms.kbps = 800));
    let mut cheats = Vec::new();
    for _ in 0..5 {
        let tallies = second(&mut rig, &[(&cheat, 200), (&first, 100), (&other, 100)]);
        assert_eq!(tallies[1..], [all("guaranteed", 100), all("guaranteed", 100)]);
        cheats.push(tallies[0].clone());
    }
    assert!(cheats[0].contains_key("glwp_over_pair") && !cheats[0].contains_key("glwp_overuse"), "{cheats:?}");
    assert!(cheats[1]["glwp_overuse"] == 100 && cheats[2]["glwp_overuse"] == 100, "{cheats:?}");
    assert_eq!((cheats[3]["glwp_blocked"], &cheats[4]), (99, &all("glwp_blocked", 200)));
    let until = NOW + 63 * SECOND;
    assert_eq!(rig.blocked(), [glwp::Blocked { source: SOURCE_AS, id: cheat.terms.id, until }]);

    rig.now = until - MS;
    assert_eq!(cheat.send(&mut rig), "glwp_blocked");
    rig.now = until;
    assert_eq!((second(&mut rig, &[(&cheat, 100)]), rig.blocked()), (vec![all("guaranteed", 100)], vec![]));
    rig.audit("at the end");
}

#[test]
fn overuse_in_three_seconds_that_no_minute_holds_blocks_nothing() {
    let (mut rig, source) = (rig(), Source::transit(1));
    for _ in 0..4 {
        assert!(second(&mut rig, &[(&source, 30)])[0].contains_key("glwp_overuse"));
        rig.wait(29 * SECOND);
    }
    assert_eq!((source.send(&mut rig), rig.blocked()), ("guaranteed", vec![]));
}

#[test]
fn f3_two_keys_for_a_path_share_one_allowance_also_across_a_change_of_master_key() {
    let mut settings = router_giving(Bandwidth::from_mbps(1000));
    settings.glwp.as_mut().unwrap().secrets = SECRETS.to_vec();
    let (mut rig, first) = (Rig::new(settings), Source::transit(1));
    let again = first.clone().with(|it| (it.terms.expiry, it.secret) = (it.terms.expiry + 1, 1));
    assert_eq!(second(&mut rig, &[(&first, 5), (&again, 5)]), [all("guaranteed", 5), all("guaranteed", 5)]);

    let (other_path, other_source) = (
        Source::transit(2),
        Source::transit(1).with(|it| {
            (it.terms.source, it.draft.source.isd_as) = (IsdAs(5), IsdAs(5));
        }),
    );
    let load = [&first, &again, &other_path, &other_source].map(|source| (source, 10));
    let tallies = (0..5).map(|_| second(&mut rig, &load)).last().unwrap();
    assert_eq!(tallies, ["glwp_blocked", "glwp_blocked", "guaranteed", "guaranteed"].map(|reason| all(reason, 10)));
}

#[test]
fn f8_neither_spoofing_nor_replay_nor_delay_frames_a_source() {
    let (mut rig, source) = (rig(), Source::transit(1));
    let spoofer = source.clone().with(|it| it.secret = 1);
    for _ in 0..6 {
        // Two seconds' packets are held back, and arrive together with three copies and three forgeries each.
        let packets = Vec::from_iter((0..20).map(|number| source.packet(rig.now + SECOND / 10 * number)));
        rig.wait(2 * SECOND - MS);
        for packet in &packets {
            assert_eq!(source.deliver(&mut rig, packet), "guaranteed");
            for _ in 0..3 {
                assert_eq!(source.deliver(&mut rig, packet), "glwp_duplicate");
                assert_eq!(spoofer.send(&mut rig), "glwp_forged");
            }
        }
        rig.wait(MS);
    }
    assert_eq!(rig.blocked(), []);

    // So many packets of its own do get it blocked.
    (0..3).for_each(|_| drop(second(&mut rig, &[(&source, 40)])));
    assert_eq!(rig.blocked().len(), 1);
}

#[test]
fn f8_copies_that_race_on_two_cpus_get_priority_once_and_frame_no_suspect() {
    let mut settings = router_giving(Bandwidth::from_mbps(1000));
    settings.wall_offset = WallOffset::between(SECOND, NOW);
    let (tables, source) =
        (Tables::native(settings, NOW, 2).unwrap(), Source::transit(1).with(|it| it.terms.kbps = 8000));
    let mut pipelines = [(); 2].map(|()| Pipeline::new(Arc::clone(&tables)).unwrap());
    let ((local, remote), barrier) = (ends(PARENT), Barrier::new(2));
    // One packet too many makes it a suspect, and from then on it uses its whole budget.
    for (second, count) in (0..).zip([1001, 1000, 1000, 1000, 1000, 1000]) {
        let packets = Vec::from_iter((0..count).map(|number| source.packet(NOW + SECOND * second + NS * number)));
        let run = |pipeline: &mut Pipeline| {
            let mut packets = packets.clone();
            pipeline.begin(SECOND * (second + 1));
            barrier.wait();
            Vec::from_iter(packets.iter_mut().map(|packet| pipeline.process_datagram(remote, local, packet).priority()))
        };
        let [one, other] = std::thread::scope(|scope| {
            pipelines.each_mut().map(|pipeline| scope.spawn(|| run(pipeline))).map(|thread| thread.join().unwrap())
        });
        assert!(one.iter().zip(&other).all(|(one, other)| !(one & other)));
        assert!(one.iter().chain(&other).filter(|&&has_priority| has_priority).count() >= 990);
    }
    assert_eq!(tables.blocked(NOW + 6 * SECOND), []);
}

#[test]
fn an_honest_source_is_never_blamed_even_when_cheats_fill_the_sketch() {
    let mut rig = rig();
    let small = |path| Source::new(Draft::through(PARENT, CHILD), path);
    let honest = Vec::from_iter((0..60).map(|path| small(path).with(|it| it.terms.kbps = 5)));
    // One packet of theirs is over a second's worth. They spoil a quarter of each row, and take the suspects' places.
    let cheats = Vec::from_iter((100..4700).map(|path| small(path).with(|it| it.terms.kbps = 1)));
    let cost = honest[0].terms.cost(honest[0].packet(NOW).len());
    assert!((SECOND / 3..=SECOND / 2).contains(&cost));
    for _ in 0..5 {
        let load = Vec::from_iter(cheats.iter().map(|cheat| (cheat, 1)).chain(honest.iter().map(|source| (source, 2))));
        assert_eq!(second(&mut rig, &load)[cheats.len()..], vec![all("guaranteed", 2); honest.len()]);
    }
    assert!(!rig.blocked().is_empty());
    assert!(rig.blocked().iter().all(|blocked| honest.iter().all(|source| source.terms.id != blocked.id)));
}

#[test]
fn f7_f10_a_flood_and_other_guarantees_take_nothing_from_one_and_without_its_stamp_it_is_lost() {
    let mut settings = router_giving(Bandwidth::from_kbps(160));
    link(&mut settings, CHILD).shaping = Some(Shaping::new(Bandwidth::from_mbps(2)));
    let (mut rig, source) = (Rig::new(settings), Source::transit(1));
    let unstamped = Source::transit(2).with(|it| it.secret = 1);
    let flood = Source::new(Draft::through(PARENT2, CHILD).sized(LEN), 3).with(|it| it.secret = 1);
    // Its keys are for far more than its pair has, as if the ASes before had lied.
    let liar = Source::new(Draft::through(PARENT2, CHILD).sized(LEN), 4).with(|it| it.terms.kbps = 100_000);

    let tallies = second(&mut rig, &[(&flood, 1000), (&liar, 500), (&source, 10), (&unstamped, 10)]);
    assert_eq!(tallies[2], all("guaranteed", 10));
    assert!(tallies[3]["link_full"] >= 3, "{tallies:?}");
    assert!((40..=44).contains(&tallies[1]["guaranteed"]), "{tallies:?}");
}

#[test]
fn f7_a_budget_sent_in_one_burst_loses_priority_before_a_source_with_a_fast_clock_does() {
    let mut rig = Rig::new(router_giving(Bandwidth::from_mbps(16)));
    let [bursty, even] = [1, 2].map(|path| Source::transit(path).with(|it| it.terms.kbps = 8000));
    let mut bursts = Tally::new();
    for tick in 0..2000 {
        rig.now = NOW + MS * tick;
        let packet = even.packet(rig.now + SECOND / 2);
        assert_eq!(even.deliver(&mut rig, &packet), "guaranteed", "{tick}");
        for _ in (0..1000).filter(|_| tick % 1000 == 950) {
            *bursts.entry(bursty.send(&mut rig)).or_default() += 1;
        }
    }
    assert!(bursts["glwp_over_pair"] > 1700 && bursts.len() == 2, "{bursts:?}");
}

#[test]
fn f10_the_smallest_guarantees_of_a_full_pair_may_all_send_at_once() {
    let mut rig = Rig::new(router_giving(Bandwidth::from_kbps(640)));
    let source = |path| Source::new(Draft::through(PARENT, CHILD).sized(1400), path).with(|it| it.terms.kbps = 16);
    let sources = Vec::from_iter((0..40).map(source));
    let load = Vec::from_iter(sources.iter().map(|source| (source, 1)));
    (0..3).for_each(|_| assert_eq!(second(&mut rig, &load), vec![all("guaranteed", 1); 40]));
}

#[test]
fn a_pair_that_the_matrix_leaves_out_gets_nothing() {
    let mut settings = router_giving(Bandwidth::from_mbps(1));
    settings.glwp.as_mut().unwrap().limits.retain(|&(from, to, _)| (from.0, to.0) != (PARENT, CHILD));
    assert_eq!(Source::transit(1).send(&mut Rig::new(settings)), "glwp_over_pair");
}

#[test]
fn damage_to_the_option_never_earns_priority_and_the_builds_agree() {
    let (mut rig, mut random) = (rig(), Random::seed_from_u64(1));
    for path in 0..3000 {
        let draft = Draft::through(PARENT, CHILD).lengthened(random.random_range(0..4), 0);
        let (source, option) = (Source::new(draft.clone(), path), draft.packet().len() - draft.payload.len());
        let (mut packet, ours) = (source.packet(rig.now), 32 + 6 * draft.path.current_hop);
        // Its next header, its lengths and other ASes' authenticators are not this router's to vouch for.
        let at = random.random_range(0..ours + 6);
        packet[option + at] ^= 1 << random.random_range(0..8);
        let is_covered = at == 2 || (4..32).contains(&at) || at >= ours;
        assert!(source.deliver(&mut rig, &packet) != "guaranteed" || !is_covered, "byte {at}");
        rig.wait(Duration::from_micros(100));
    }
    rig.audit("at the end");
}
