//! Whose records reach an agent that has fallen behind. XDP's ring spends 8 bytes more on a record than the native
//! queue does, so each build is flooded by itself.

use std::collections::BTreeMap;

use fulmar_dataplane::trace::Tracer;
use fulmar_wire::Packet;

use super::*;
use crate::rig::BUILDS;

/// More of the longest notifications than the queue holds.
const FLOOD: usize = witness::QUEUE_BYTES / 700;

struct Router(Tracer);

impl Router {
    fn each(settings: Settings) -> impl Iterator<Item = Self> {
        BUILDS.into_iter().map(move |build| Self(Tracer::new(build, settings.clone(), NOW).unwrap()))
    }

    /// Sends the letters in turn, and counts what became of their records.
    fn send(&mut self, letters: &[Letter], rounds: usize) -> BTreeMap<&'static str, u64> {
        let slot = self.0.snapshot().slot(link_to(PARENT)).unwrap();
        let before = self.0.tables().counters(slot).unwrap();
        let frames: Vec<_> = letters.iter().map(|letter| letter.sealed().frame()).collect();
        for frame in frames.iter().cycle().take(rounds * frames.len()) {
            assert!(self.0.run(frame, NOW).unwrap().verdict.reason().is_forwarded());
        }
        let after = self.0.tables().counters(slot).unwrap();
        let moved = |outcome| after.witnessed(outcome) - before.witnessed(outcome);
        assert_eq!(moved(witness::Outcome::STAMPED), (rounds * frames.len()) as u64, "the queue cost a stamp");
        let outcomes = witness::Outcome::all().filter(|&outcome| outcome.is_of_record() && moved(outcome) > 0);
        outcomes.map(|outcome| (outcome.name(), moved(outcome))).collect()
    }

    fn fate(&mut self, letter: Letter) -> &'static str {
        self.send(&[letter], 1).pop_first().unwrap().0
    }

    /// Empties the queue, and counts its records by source AS.
    fn drain(&self) -> BTreeMap<IsdAs, usize> {
        let mut sources = BTreeMap::new();
        self.0.tables().drain_records(|record| {
            *sources.entry(Packet::parse(record.packet).unwrap().header.source.isd_as).or_default() += 1;
        });
        sources
    }
}

fn from(source: IsdAs) -> Letter {
    Letter::new(Draft::through(PARENT, CHILD).with(|it| it.source.isd_as = source), 512)
}

fn forged(letter: Letter) -> Letter {
    letter.with(|it| it.slots[0].tag[15] ^= 1)
}

#[test]
fn forged_requests_in_the_notifiers_name_cost_it_no_record() {
    for mut router in Router::each(witness()) {
        let flood = router.send(&[forged(from(SOURCE_AS))], FLOOD);
        assert!(flood.keys().eq(&["forged_request", "queued"]), "{flood:?}");
        assert_eq!(router.send(&[from(SOURCE_AS)], 100), [("queued", 100)].into());
        assert_eq!(router.drain()[&SOURCE_AS] as u64, flood["queued"] + 100);
    }
    // Without the secret value the forgeries use up its share.
    let mut unchecked = witness();
    unchecked.witness.as_mut().unwrap().secrets.clear();
    for mut router in Router::each(unchecked) {
        router.send(&[forged(from(SOURCE_AS))], FLOOD);
        assert_eq!(router.fate(from(SOURCE_AS)), "over_share");
    }
}

#[test]
fn a_half_full_queue_checks_the_tag_and_the_time() {
    let mapped = std::net::IpAddr::V6(std::net::Ipv4Addr::new(10, 1, 2, 3).to_ipv6_mapped());
    for mut router in Router::each(witness()) {
        router.send(&[forged(from(SOURCE_AS))], FLOOD);
        for host in [HOST.ip(), v6(0, 5, 0).ip(), mapped] {
            let draft = Draft::through(PARENT, CHILD).with(|it| it.source.host = host.into());
            let letters: Vec<_> = (0..=64).chain([500, 512]).map(|len| Letter::new(draft.clone(), len)).collect();
            assert_eq!(router.send(&letters, 1), [("queued", 67)].into(), "{host}");
            let forgeries: Vec<_> = letters.into_iter().map(forged).collect();
            assert_eq!(router.send(&forgeries, 1), [("forged_request", 67)].into(), "{host}");
        }
        assert_eq!(router.fate(from(SOURCE_AS).with(|it| it.data[511] ^= 1)), "forged_request");
        assert_eq!(router.fate(from(SOURCE_AS).with(|it| it.slots[0].ts += 1)), "forged_request");
        let sent = |at| from(SOURCE_AS).with(|it| it.slots.clear()).asking(OUR_AS, at);
        for (off, fate) in [(2 * SECOND, "queued"), (2 * SECOND + MS, "stale_request")] {
            assert_eq!([router.fate(sent(NOW - off)), router.fate(sent(NOW + off))], [fate; 2]);
        }
    }
}

#[test]
fn requests_under_either_master_key_are_genuine_during_a_change() {
    let other = (Epoch::at(NOW), SecretValue::from_bytes([9; 16]));
    let ours = (Epoch::at(NOW), SECRET.clone());
    for mut router in Router::each(witness()) {
        router.send(&[forged(from(SOURCE_AS))], FLOOD);
        for (secrets, fate) in [
            (vec![other.clone(), ours.clone()], "queued"),
            (vec![ours.clone(), other.clone()], "queued"),
            (vec![other.clone(), (Epoch::at(NOW).next(), SECRET.clone())], "forged_request"),
        ] {
            let mut settings = witness();
            settings.witness.as_mut().unwrap().secrets = secrets;
            router.0.reset(settings, NOW).unwrap();
            assert_eq!(router.fate(from(SOURCE_AS)), fate);
            assert_eq!(router.fate(forged(from(SOURCE_AS))), "forged_request");
        }
    }
}

#[test]
fn ases_that_flood_are_held_to_their_shares_and_leave_room_for_others() {
    let sources = |first, count| (first..first + count).map(|number| IsdAs(SOURCE_AS.0 + number));
    for mut router in Router::each(witness()) {
        // The second time shows that taking the records gave the shares back.
        for _ in 0..2 {
            router.send(&[forged(from(SOURCE_AS))], FLOOD);
            let unequal: Vec<_> = sources(1, 3).chain(sources(1, 1).cycle().take(3)).map(from).collect();
            let flood = router.send(&unequal, FLOOD / 4);
            assert!(flood.keys().eq(&["over_share", "queued"]), "{flood:?}");
            let others = router.send(&sources(10, 10).map(from).collect::<Vec<_>>(), 1);
            assert_eq!(others, [("queued", 10)].into());

            let queued = router.drain();
            let shares: Vec<_> = sources(1, 3).map(|source| queued[&source]).collect();
            // The first sends four times as fast, and keeps what it took before the others filled up: twice as much.
            assert!(shares[0].abs_diff(2 * shares[1]) <= 4 && shares[1].abs_diff(shares[2]) <= 1, "{shares:?}");
        }
    }
}

#[test]
fn a_full_queue_loses_only_the_record() {
    let letters: Vec<_> = (0..FLOOD as u64).map(|number| from(IsdAs(SOURCE_AS.0 + number))).collect();
    for mut router in Router::each(witness()) {
        let flood = router.send(&letters, 1);
        assert!(flood["queue_full"] > 0, "{flood:?}");
        assert_eq!(router.drain().values().sum::<usize>() as u64, flood["queued"]);
        assert_eq!(router.fate(forged(from(SOURCE_AS))), "queued");
    }
}
