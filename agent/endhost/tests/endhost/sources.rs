//! The sources of paths and reservations.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use fulmar_endhost::source::*;
use fulmar_endhost::{AsHop, Path, Reservation};
use fulmar_keys::SecretSchedule;
use fulmar_wire::{Bandwidth, BandwidthEncoding, InterfaceId, IsdAs, MasterKey, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::common;

const START: u32 = 1_800_000_000;
const PEER: IsdAs = IsdAs(3);

fn at(secs: u32) -> UnixTime {
    UnixTime::from_secs(secs.into())
}

fn member(n: u8, period: Option<u64>) -> DomainAs {
    let schedule = SecretSchedule::new(period.map(Duration::from_secs)).unwrap();
    DomainAs { isd_as: IsdAs(n.into()), master: MasterKey::new([n; 16]), schedule, encoding: BandwidthEncoding::Float }
}

/// From AS 1 up to AS 2 and down to AS 3, with 10 Mbit/s in the first two.
fn peer() -> PeerAs {
    let hop =
        |n, ingress, egress| AsHop { isd_as: IsdAs(n), ingress: InterfaceId(ingress), egress: InterfaceId(egress) };
    let leg = |to, direction| Leg { beacon: vec![hop(2, 0, to), hop(to.into(), 2, 0)], direction, peering: None };
    let legs = vec![leg(1, Direction::Up), leg(3, Direction::Down)];
    let standing =
        |n| Standing { isd_as: IsdAs(n), res_id: 7.try_into().unwrap(), bandwidth: Bandwidth::from_mbps(10) };
    let route = Route { legs, next_hop: "10.0.0.1:30042".parse().unwrap(), mtu: 1472 };
    PeerAs { isd_as: PEER, routes: vec![route], standing: vec![standing(1), standing(2)] }
}

fn domain(period: Option<u64>) -> TrustDomain {
    TrustDomain::new(Vec::from_iter((1..=4).map(|n| member(n, period))), vec![peer()]).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_a_domain_gives_has_time_on_both_sides(period in prop::option::of(prop_oneof![Just(1), 1..5000u64]), times: [u32; 16]) {
        let mut domain = domain(period);
        let (skew, longest) = (Duration::from_secs(39), member(1, period).schedule.max_duration());
        for now in times.map(|secs| at(START + secs % START)) {
            let path = domain.paths(PEER, now).unwrap().remove(0);
            prop_assert!(path.forwarding().expiry().since(now) >= Duration::from_secs(16 * 3600));
            let reservations = domain.reservations(&path, now).unwrap();
            prop_assert_eq!(Vec::from_iter(reservations.iter().map(Reservation::hop)), &path.ases()[..2]);
            for Reservation { terms, bandwidth, .. } in reservations {
                prop_assert!(terms.is_active(now - skew) && terms.is_active(now + skew));
                prop_assert!(terms.ends_at().since(terms.starts_at()) <= longest);
                prop_assert_eq!((terms.res_id.get(), bandwidth), (7, Bandwidth::from_kbps(10_240)));
            }
        }
    }
}

#[test]
fn a_minted_path_stays_the_same_for_hours() {
    let mut domain = domain(None);
    let mut day = Vec::from_iter((0..24 * 60).map(|minute| domain.paths(PEER, at(START + minute * 60)).unwrap()));
    day.dedup();
    assert_eq!(day.len(), 6);
}

#[test]
fn a_trust_file_is_private_holds_only_the_keys_needed_and_gives_the_same_answers() {
    let folder = tempfile::tempdir().unwrap();
    let (file, original) = (folder.path().join("network.json"), domain(Some(60)));
    original.save(&file).unwrap();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let loaded = TrustDomain::load(&file).unwrap();
    assert_eq!(Vec::from_iter(loaded.ases().map(|shared| shared.isd_as.0)), [1, 2, 3]);
    let [before, after] = [original, loaded].map(|mut domain| {
        let path = domain.paths(PEER, at(START)).unwrap().remove(0);
        serde_json::to_string(&(domain.reservations(&path, at(START)).unwrap(), path)).unwrap()
    });
    assert_eq!(before, after);

    let (text, key) = (fs::read_to_string(&file).unwrap(), "02".repeat(16));
    for (from, to, refusal) in [
        ("\"version\": 1", "\"version\": 2", "trust file of version 2"),
        (&key, &key[1..], "at least 32 hex digits"),
        ("10 Mbit/s", "100 Tbit/s", "cannot reserve 100 Tbit/s"),
    ] {
        fs::write(&file, text.replace(from, to)).unwrap();
        let error = TrustDomain::load(&file).unwrap_err().to_string();
        assert!(error.contains(refusal) && error.contains("network.json") && !error.contains("0202"), "{error}");
    }
}

#[test]
fn a_domain_that_contradicts_itself_is_refused() {
    let refusal = |ases: &[u8], edit: fn(&mut PeerAs)| {
        let mut peer = peer();
        edit(&mut peer);
        TrustDomain::new(ases.iter().map(|&n| member(n, None)).collect(), vec![peer]).unwrap_err()
    };
    assert_eq!(refusal(&[1, 3], |_| {}), DomainError::NoKey(IsdAs(2)));
    assert_eq!(refusal(&[1, 2, 3], |peer| peer.standing.push(peer.standing[0])), DomainError::Duplicate(IsdAs(1)));
    assert_eq!(refusal(&[1, 2, 3], |peer| peer.routes[0].legs[1].beacon.clear()), DomainError::EmptyLeg);
    assert_eq!(refusal(&[1, 2, 3], |peer| peer.isd_as.0 = 4), DomainError::WrongEnd { peer: IsdAs(4), end: PEER });
    assert!(domain(None).paths(IsdAs(4), at(START)).unwrap_err().to_string().contains("no route to 0-4"));
}

/// When the reservations in use at `now` started, in seconds after [`START`].
fn starts(granted: &mut Granted, path: &Path, now: u32) -> Vec<u32> {
    granted.reservations(path, at(START + now)).unwrap().iter().map(|held| held.terms.start - START).collect()
}

#[test]
fn a_granted_reservation_takes_over_once_skewed_routers_honour_it_too() {
    let folder = tempfile::tempdir().unwrap();
    let path = common::path(START, "10.0.0.1:30042".parse().unwrap());
    let grant = |name, hop, start| common::reservation(hop, START + start).save(&folder.path().join(name)).unwrap();
    let (hop, mut granted) = (path.ases()[1], Granted::new(folder.path().into()));

    grant("first.json", hop, 0);
    grant("elsewhere.json", AsHop { egress: InterfaceId(9), ..hop }, 50);
    fs::write(folder.path().join("broken.json"), "{").unwrap();
    assert_eq!([1, 100, 600].map(|now| starts(&mut granted, &path, now)), [vec![0], vec![0], vec![]]);

    grant("second.json", hop, 300);
    assert_eq!([299, 302, 305].map(|now| starts(&mut granted, &path, now)), [[0], [0], [300]]);

    grant("second.json", hop, 200);
    grant("broken.json", path.ases()[2], 100);
    assert_eq!(starts(&mut granted, &path, 305), [200, 100]);

    fs::remove_file(folder.path().join("second.json")).unwrap();
    assert_eq!(starts(&mut granted, &path, 305), [0, 100]);

    let error = Granted::new(folder.path().join("missing")).reservations(&path, at(START)).unwrap_err();
    assert!(error.to_string().contains("missing: cannot read it"), "{error}");
}

#[test]
fn a_folder_gives_the_paths_between_two_ases_until_they_expire() {
    let folder = tempfile::tempdir().unwrap();
    let path = common::path(START, "10.0.0.1:30042".parse().unwrap());
    path.save(&folder.path().join("path.json")).unwrap();
    fs::write(folder.path().join("broken.json"), "{").unwrap();
    let count = |from, to, now| PathFiles::new(folder.path().into(), from).paths(to, now).unwrap().len();

    let (from, to) = (path.source(), path.destination());
    assert_eq!(count(from, to, at(START)), 1);
    assert_eq!([count(from, from, at(START)), count(to, to, at(START)), count(from, to, path.expiry())], [0; 3]);
}

#[test]
fn a_silent_daemon_is_given_up_on_and_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let error = Daemon::new(&address, IsdAs(1)).paths(PEER, at(START)).unwrap_err().to_string();
    assert_eq!(error, format!("the SCION daemon at {address} gave no path to 0-3: it did not answer within 3s"));
}
