//! The indexed book against the plain algorithm, and the store against the book.

use std::fs;

use fulmar_hummingbird::{Book, Capacities, Direction, Grant, GrantError, Lot, MAX_GRANTS, Store, Ticket};
use fulmar_wire::{Bandwidth, InterfaceId, ResId, ReservationTerms, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::{AS, capacities};

fn wish(start: u32, duration: u16, mbps: u64) -> Grant {
    let (ingress, egress, res_id) = (InterfaceId(0), InterfaceId(1), ResId::MAX);
    let terms = ReservationTerms { ingress, egress, res_id, bandwidth_code: Default::default(), start, duration };
    Grant { terms, bandwidth: Bandwidth::from_mbps(mbps) }
}

fn covers(grant: &Grant, second: u32) -> bool {
    (grant.terms.start..grant.terms.start + u32::from(grant.terms.duration)).contains(&second)
}

fn at(second: u32) -> UnixTime {
    UnixTime::from_secs(second.into())
}

/// Grants, sells, withdraws and lets time pass. `update` gives the book as of some second.
fn agrees_with_lists(steps: &[(u8, u32, u16, u64)], mut update: impl FnMut(u32, &mut dyn FnMut(&mut Book))) {
    // A round number of seconds lies just ahead, where the indexes branch.
    let first = (1 << 20) - 50;
    let (mut now, mut grants, mut sales) = (first, Vec::<Grant>::new(), Vec::<Grant>::new());
    for (number, &(kind, ahead, duration, mbps)) in steps.iter().enumerate() {
        now += u32::from(kind == 0) * ahead / 8;
        [&mut grants, &mut sales].into_iter().for_each(|list| list.retain(|it| at(now) < it.terms.ends_at()));
        let mut wanted = wish(now + ahead, duration, mbps);
        let seconds = now + ahead..now + ahead + u32::from(duration);
        let overlaps = |other: &&Grant| seconds.clone().any(|second| covers(other, second));
        let taken: Vec<_> = grants.iter().chain(&sales).filter(overlaps).map(|it| it.terms.res_id.get()).collect();
        wanted.terms.res_id = (0..).find(|id| !taken.contains(id)).unwrap().try_into().unwrap();
        let used = |second| grants.iter().filter(|it| covers(it, second)).map(|it| it.bandwidth.bps()).sum::<u64>();
        let peak = seconds.clone().rev().map(|second| (second, used(second))).max_by_key(|&(_, used)| used).unwrap();

        update(now, &mut |book| match kind {
            0 => {}
            1 if !grants.is_empty() => book.withdraw(&grants.remove(ahead as usize % grants.len()).terms),
            1..=5 => match book.allocate(wish(now + ahead, duration, mbps), &capacities(&[(1, 50)])) {
                Ok(grant) if grant == wanted && peak.1 + grant.bandwidth.bps() <= 50_000_000 => grants.push(grant),
                Err(GrantError::SoldOut { at: when, free, .. }) if free < wanted.bandwidth => {
                    assert_eq!((when, free.bps()), (at(peak.0), 50_000_000 - peak.1));
                }
                other => panic!("{other:?} for {wanted:?}"),
            },
            _ => {
                for _ in 0..2 {
                    let ticket = Ticket((number as u128).to_be_bytes());
                    assert_eq!(book.assign(ticket, wish(now + ahead, duration, mbps)).unwrap(), wanted);
                }
                sales.push(wanted);
            }
        });
    }
    update(now, &mut |book| assert_eq!((book.grants(), book.sales().copied().collect()), (&grants[..], sales.clone())));
}

fn steps(most: usize) -> impl Strategy<Value = Vec<(u8, u32, u16, u64)>> {
    proptest::collection::vec((0..12u8, 0..60u32, 1..25u16, 1..12u64), 1..most)
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

#[test]
fn a_full_book_takes_no_more_until_a_reservation_ends() {
    let (mut book, ticket) = (Book::default(), |number: u32| Ticket(u128::from(number).to_be_bytes()));
    let full = MAX_GRANTS as u32;
    for number in 0..full {
        book.assign(ticket(number), wish(number, 1, 1)).unwrap();
    }
    let (more, capacities) = (wish(full, 1, 1), capacities(&[(1, 50)]));
    assert!(matches!(book.assign(ticket(full), more), Err(GrantError::TooMany)));
    assert!(matches!(book.allocate(more, &capacities), Err(GrantError::TooMany)));
    book.prune(at(1));
    book.allocate(more, &capacities).unwrap();
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_book_agrees_with_plain_lists(steps in steps(400)) {
        let mut book = Book::default();
        agrees_with_lists(&steps, |now, change| {
            book.prune(at(now));
            change(&mut book);
        });
    }

    /// Every asset is paired in the worst way that a greedy buyer finds, beside the grants that still fit.
    #[test]
    fn no_pairing_of_assets_overloads_a_link(
        limits in [1..30u64, 1..30, 1..30, 1..30],
        routers in [1..3u16, 1..3, 1..3],
        wishes in proptest::collection::vec((0..3u8, 0..4u16, 1..4u16, 1..9u64), 1..80),
        pairs in proptest::collection::vec((0..4usize, 1..4usize), 40),
    ) {
        let homes = (1..).zip(routers).map(|(id, port)| (InterfaceId(id), ([127, 0, 0, 1], port).into()));
        let capacities: Capacities = capacities(&(0..).zip(limits).collect::<Vec<_>>()).with_routers(homes);
        let (mut book, mut assets, mut flows) = (Book::default(), [[0; 4]; 2], Vec::new());
        for (kind, id, step, mbps) in wishes {
            let (interface, bandwidth) = (InterfaceId(id), Bandwidth::from_mbps(mbps));
            if let Some(&direction) = [Direction::Ingress, Direction::Egress].get(usize::from(kind)) {
                if book.issue_lot(Lot { interface, direction, seconds: 0..10, bandwidth }, "a", &capacities).is_ok() {
                    assets[usize::from(kind)][usize::from(id)] += mbps;
                }
            } else {
                let mut grant = wish(0, 10, mbps);
                (grant.terms.ingress, grant.terms.egress) = (interface, InterfaceId((id + step) % 4));
                flows.extend(book.allocate(grant, &capacities).map(|_| (id.into(), usize::from((id + step) % 4), mbps)));
            }
        }
        for (from, to) in pairs.into_iter().map(|(from, step)| (from, (from + step) % 4)) {
            let mbps = assets[0][from].min(assets[1][to]);
            assets[0][from] -= mbps;
            assets[1][to] -= mbps;
            flows.push((from, to, mbps));
        }
        let mut loads = [[0; 4]; 2];
        for (from, to, mbps) in flows {
            let inner = if from != 0 && to != 0 && routers[from - 1] != routers[to - 1] { mbps } else { 0 };
            for (loads, own) in loads.iter_mut().zip([from, to]) {
                loads[own] += mbps;
                loads[0] += inner;
            }
        }
        prop_assert!(loads.iter().all(|loads| loads.iter().zip(limits).all(|(&load, limit)| load <= limit)), "{loads:?}");
    }
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn two_processes_on_one_store_agree_with_plain_lists(steps in steps(100)) {
        let folder = tempfile::tempdir().unwrap();
        let stores = [(); 2].map(|()| Store::new(folder.path(), AS));
        let mut turns = [0, 0, 1, 0, 1, 1, 1].into_iter().cycle();
        agrees_with_lists(&steps, |now, change| {
            let update = |book: &mut Book| {
                change(book);
                Ok::<_, GrantError>(())
            };
            stores[turns.next().unwrap()].update(at(now), update).unwrap();
        });
    }
}

const FIRST_VERSION: &str = r#"{"version": 1, "grants": [
    {"ingress": 0, "egress": 1, "res_id": 2, "bandwidth_code": 300, "start": 100, "duration": 60, "bandwidth": "30 Mbit/s"},
    {"ingress": 2, "egress": 1, "res_id": 0, "bandwidth_code": 301, "start": 4294967295, "duration": 65535, "bandwidth": "1.5 kbit/s"},
    {"ingress": 0, "egress": 1, "res_id": 0, "bandwidth_code": 302, "start": 130, "duration": 9, "bandwidth": "15 Mbit/s"}]}"#;

#[test]
fn the_first_version_opens_whole_also_after_a_migration_that_was_cut_short() {
    let folder = tempfile::tempdir().unwrap();
    let (store, old) = (|| Store::new(folder.path(), AS), folder.path().join("grants-1-ff00_0_110.json"));
    let grants = serde_json::from_str::<Book>(FIRST_VERSION).unwrap().grants().to_vec();
    let allocate = |mbps| store().update(at(0), |book| book.allocate(wish(100, 60, mbps), &capacities(&[(1, 50)])));
    assert_eq!(grants.len(), 3);

    // The second round finds the database filled and the old file still there.
    for round in 0..2 {
        fs::write(&old, FIRST_VERSION).unwrap();
        assert_eq!(store().read(at(0)).unwrap().grants(), grants);
        assert_eq!(store().file().exists(), round == 1);
        assert!(matches!(allocate(6), Err(GrantError::SoldOut { .. })));
        assert!(fs::read_to_string(&old).unwrap().contains(r#""version": 2"#));
        assert_eq!(store().read(at(0)).unwrap().grants(), grants);
    }
    assert_eq!(store().latest_start(at(0)).unwrap(), Some(at(u32::MAX)));
    assert_eq!([1, 1].map(|mbps| allocate(mbps).unwrap().terms.res_id.get()), [1, 3]);
}

#[test]
fn a_change_that_fails_half_way_leaves_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    let (store, capacities) = (Store::new(folder.path(), AS), capacities(&[(1, 50)]));
    let both =
        |book: &mut Book| book.allocate(wish(0, 9, 30), &capacities).and(book.allocate(wish(0, 9, 30), &capacities));
    assert!(store.update(at(0), both).is_err());
    assert_eq!(store.update(at(0), |book| book.allocate(wish(0, 9, 50), &capacities)).unwrap().terms.res_id.get(), 0);
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn first_fit_holds_among_many_reservations_of_all_lengths(
        wishes in proptest::collection::vec((0..100_000u32, 1..=u16::MAX, 0..12u32), 1500),
    ) {
        let (mut book, mut given) = (Book::default(), Vec::<ReservationTerms>::new());
        for (number, (ahead, duration, shift)) in (0..).zip(wishes) {
            let now = 1_800_000_000 + 20 * number;
            book.prune(at(now));
            let wanted = wish(now + ahead, (duration >> (shift * (number % 2))).max(1), 1);
            let mut taken = vec![false; given.len() + 1];
            for other in given.iter().filter(|it| it.starts_at() < wanted.terms.ends_at() && wanted.terms.starts_at() < it.ends_at()) {
                taken[other.res_id.get() as usize] = true;
            }
            let terms = book.assign(Ticket(u128::from(number).to_be_bytes()), wanted).unwrap().terms;
            prop_assert_eq!(Some(terms.res_id.get() as usize), taken.iter().position(|taken| !taken));
            given.push(terms);
        }
        prop_assert!(given.iter().any(|terms| terms.res_id.get() > 128));
    }
}
