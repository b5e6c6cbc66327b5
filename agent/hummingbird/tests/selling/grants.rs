//! What is granted, what is refused, and what the store keeps.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use fulmar_hummingbird::{Book, Capacities, Direction, Grant, GrantError, Issuer, Request, Standing, Store};
use fulmar_keys::SecretSchedule;
use fulmar_wire::{Bandwidth, BandwidthEncoding, InterfaceId, IsdAs, MasterKey, ResId, ReservationTerms, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

const NOW: UnixTime = UnixTime::from_secs(1_800_000_000);
const MINUTE: Duration = Duration::from_secs(60);

/// Interfaces 1 and 2 can each protect 20 Mbit/s.
fn capacities() -> Capacities {
    [1, 2].into_iter().map(|id| (InterfaceId(id), Bandwidth::from_mbps(20))).collect()
}

fn issuer() -> (Issuer, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let issuer = Issuer {
        isd_as: IsdAs(1),
        secrets: SecretSchedule::new(Some(MINUTE)).unwrap().secrets(&MasterKey::new([1; 16])),
        encoding: BandwidthEncoding::Float,
        capacities: capacities(),
        store: Store::new(&folder.path().join("state"), IsdAs(1)),
    };
    (issuer, folder)
}

fn request(ingress: u16, egress: u16, kbps: u64) -> Request {
    let (ingress, egress) = (InterfaceId(ingress), InterfaceId(egress));
    Request { ingress, egress, bandwidth: Bandwidth::from_kbps(kbps), start: NOW, duration: MINUTE }
}

#[test]
fn bandwidth_is_rounded_up_and_charged_as_such() {
    let (issuer, _folder) = issuer();
    let first = issuer.issue(&request(1, 2, 10_000), NOW).unwrap();
    assert_eq!(first.bandwidth, Bandwidth::from_kbps(10_240));
    let secret = MasterKey::new([1; 16]).secret_root().secret(60, 30_000_000);
    assert_eq!(first.key.expose(), secret.reservation_key(&first.terms).expose());

    let error = issuer.issue(&request(0, 2, 10_000), NOW).unwrap_err().to_string();
    assert!(
        error.starts_with("interface 2 has 9.76 Mbit/s left as egress at 2027-01-15T08:00:00Z, of 20 Mbit/s"),
        "{error}"
    );
    assert_eq!(issuer.issue(&request(2, 1, 10_000), NOW).unwrap().terms.res_id.get(), 1);
}

#[test]
fn capacity_and_ids_return_when_a_grant_ends_or_is_withdrawn() {
    let (issuer, _folder) = issuer();
    let (now, next) = (request(1, 2, 16_384), Request { start: NOW + MINUTE, ..request(1, 2, 16_384) });
    let undelivered = issuer.issue(&now, NOW).unwrap();
    assert_eq!(issuer.issue(&next, NOW).unwrap().terms.res_id.get(), 0);
    assert!(issuer.issue(&now, NOW).is_err());
    issuer.withdraw(undelivered, NOW).unwrap();
    assert_eq!(issuer.issue(&now, NOW).unwrap().terms.res_id.get(), 0);

    assert_eq!(issuer.store.read(NOW).unwrap().latest_start(), Some(NOW + MINUTE));
    assert_eq!([0, 1, 2].map(|minutes| issuer.store.read(NOW + MINUTE * minutes).unwrap().grants().len()), [2, 1, 0]);
}

#[test]
fn impossible_requests_are_refused_and_take_nothing() {
    let (issuer, _folder) = issuer();
    let good = request(0, 1, 100);
    for (request, cause) in [
        (request(1, 1, 100), "both 1"),
        (request(1, 3, 100), "set `rate` under [links.3]"),
        (request(0, 1, 0), "above zero"),
        (request(0, 1, u64::MAX), "at most 67.645734912 Tbit/s"),
        (Request { duration: Duration::ZERO, ..good }, "from 1 s to 7200 s"),
        (Request { duration: MINUTE * 120 + Duration::from_nanos(1), ..good }, "from 1 s to 7200 s"),
        (Request { start: NOW - MINUTE, ..good }, "would have ended"),
        (Request { start: UnixTime::from_secs(1 << 32), ..good }, "2106"),
    ] {
        let error = issuer.issue(&request, NOW).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(issuer.store.read(NOW).unwrap(), Book::default());
    issuer.issue(&Request { duration: MINUTE * 120, ..good }, NOW).unwrap();
}

#[test]
fn a_store_that_cannot_be_read_is_left_alone_and_grants_nothing() {
    let (issuer, _folder) = issuer();
    issuer.issue(&request(1, 2, 100), NOW).unwrap();
    let (database, first) = (issuer.store.file(), &*issuer.store.file().with_extension("json"));
    for (file, content, cause) in [
        (database, "something else, in the place of a database", "not a valid"),
        (database, "", "no tables"),
        (first, r#"{"version": 3}"#, "grant store of version 3"),
        (first, r#"{"version": 1, "gra"#, "not a valid"),
    ] {
        fs::write(file, content).unwrap();
        let issuer = Issuer { store: Store::new(file.parent().unwrap(), IsdAs(1)), ..issuer.clone() };
        let error = issuer.issue(&request(1, 2, 100), NOW).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(fs::read_to_string(file).unwrap(), content);
    }
}

/// Each update opens the lock file anew, so threads contend for it as processes do.
#[test]
fn concurrent_issuers_neither_oversell_nor_share_an_id() {
    let (issuer, _folder) = issuer();
    let ids: Vec<_> = thread::scope(|scope| {
        let grant = || issuer.issue(&request(1, 2, 1024), NOW).ok().map(|granted| granted.terms.res_id.get());
        let threads: Vec<_> = (0..32).map(|_| scope.spawn(grant)).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!((ids.len(), BTreeSet::from_iter(ids)), (19, BTreeSet::from_iter(0..19)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_book_agrees_with_counting_second_by_second(
        wishes in proptest::collection::vec((0..3u16, 1..3u16, 1..12u64, 0..30u32, 1..15u16), 1..50),
    ) {
        let mut book = Book::default();
        for (ingress, step, mbps, start, duration) in wishes {
            let (ingress, egress) = (InterfaceId(ingress), InterfaceId((ingress + step) % 3));
            let terms = ReservationTerms { ingress, egress, res_id: ResId::MAX, bandwidth_code: Default::default(), start, duration };
            let before = book.clone();
            let live = |second: u32| {
                let middle = UnixTime::from_secs(second.into()) + Duration::from_millis(500);
                before.grants().iter().filter(move |grant| grant.terms.is_active(middle))
            };
            let seconds = start..start + u32::from(duration);
            let fits = |direction: Direction| {
                let link = direction.interface(&terms);
                let used = |second| live(second).filter(|grant| direction.interface(&grant.terms) == link).map(|grant| grant.bandwidth.bps()).sum::<u64>();
                link.is_internal() || seconds.clone().all(|second| used(second) + mbps * 1_000_000 <= 20_000_000)
            };
            let taken: BTreeSet<_> = seconds.clone().flat_map(live).map(|grant| grant.terms.res_id.get()).collect();

            let outcome = book.allocate(Grant { terms, bandwidth: Bandwidth::from_mbps(mbps) }, &capacities());
            if fits(Direction::Ingress) && fits(Direction::Egress) {
                prop_assert_eq!(Some(outcome.unwrap().terms.res_id.get()), (0..).find(|id| !taken.contains(id)));
            } else {
                prop_assert!(matches!(outcome, Err(GrantError::SoldOut { .. })), "{outcome:?}");
                prop_assert_eq!(&book, &before);
            }
        }
    }
}

#[test]
fn a_reservation_between_two_routers_needs_room_on_the_internal_link() {
    let limits =
        [(0, 10), (1, 100), (2, 100), (3, 100)].map(|(id, mbps)| (InterfaceId(id), Bandwidth::from_mbps(mbps)));
    let routers = [(1, 1), (2, 1), (3, 2)].map(|(id, port)| (InterfaceId(id), ([127, 0, 0, 1], port).into()));
    let (mut issuer, _folder) = issuer();
    issuer.capacities = Capacities::from_iter(limits).with_routers(routers);

    issuer.issue(&request(1, 2, 16_384), NOW).unwrap();
    issuer.issue(&request(1, 3, 8_192), NOW).unwrap();
    for refused in [request(2, 3, 8_192), request(2, 0, 8_192)] {
        assert!(issuer.issue(&refused, NOW).unwrap_err().to_string().contains("interface 0"));
    }
}

#[test]
fn a_standing_reservation_takes_its_bandwidth_once_from_each_link_that_it_may_use() {
    let standing = |mbps| Standing {
        from: IsdAs(1),
        to: IsdAs(2),
        res_id: ResId::try_from(Standing::FIRST_ID).unwrap(),
        bandwidth: Bandwidth::from_mbps(mbps),
        crossings: [(0, 2), (1, 2)].map(|(ingress, egress)| (InterfaceId(ingress), InterfaceId(egress))).into(),
    };
    let (mut issuer, folder) = issuer();
    issuer.capacities.add_standing(standing(15)).unwrap();
    assert!(matches!(issuer.capacities.add_standing(standing(6)), Err(GrantError::TooLarge { .. })));

    assert_eq!(Standing::load(folder.path()).unwrap(), []);
    Standing::save(issuer.capacities.standing(), folder.path()).unwrap();
    issuer.capacities = capacities().with_standing(Standing::load(folder.path()).unwrap());
    let error = issuer.issue(&request(0, 2, 6_000), NOW).unwrap_err().to_string();
    assert!(error.starts_with("interface 2 has 5 Mbit/s left as egress"), "{error}");
    issuer.issue(&request(0, 2, 4_096), NOW).unwrap();
    issuer.issue(&request(2, 1, 16_384), NOW).unwrap();
}
