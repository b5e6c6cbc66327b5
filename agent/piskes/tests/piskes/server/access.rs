//! Who gets which key, with no sockets.

use std::net::IpAddr;

use fulmar_keys::drkey::KeyKind;
use fulmar_piskes::server::{Caller, Refusal};
use fulmar_piskes::trust::{Distrust, load_certificates};
use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed, TestRunner};

use super::*;

const ME: &str = "192.0.2.2";
const OTHER: &str = "192.0.2.3";
const OUTSIDE: &str = "203.0.113.2";

/// AS B's rules, with a middlebox, a guard, and a client whose certificate ends at noon.
struct Rules {
    site: Site,
    policy: Policy,
}

impl Rules {
    fn new() -> Self {
        let site = Site::new(B);
        let table = [
            "prefixes = ['192.0.2.0/24', '2001:db8::/48']\n",
            "nat = { '10.0.0.0/8' = '192.0.2.100', '10.9.0.0/16' = '192.0.2.109' }\n",
            &site.enrol("box", &ALWAYS),
            "prefixes = ['192.0.2.128/25']\n",
            &site.enrol("guard", &ALWAYS),
            "protocols = ['guard']\n",
            &site.enrol("brief", &(NOON - DAY..=NOON)),
            "protocols = ['guard']\n",
        ];
        site.enrol("unlisted", &ALWAYS);
        Self { policy: site.policy(&table.concat()).unwrap(), site }
    }

    fn caller(&self, address: &str, certificate: &str, now: UnixTime) -> Caller {
        let path = Some(certificate).filter(|name| !name.is_empty()).map(|name| self.site.path(&format!("{name}.pem")));
        let chain = path.map(|path| load_certificates(&path).unwrap()).unwrap_or_default();
        self.policy.identify(ip(address), &chain, now)
    }

    fn ask(&self, (address, certificate): (&str, &str), protocol: Protocol, kind: KeyKind) -> &'static str {
        let id = KeyId { protocol, epoch: TODAY, kind };
        let caller = self.caller(address, certificate, NOON);
        let granted = self.policy.authorise(&caller, Method::of(kind), &(&id).into(), NOON);
        granted.inspect(|granted| assert_eq!(*granted, id)).map_or_else(|refusal| refusal.reason(), |_| "served")
    }
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn key(src: IsdAs, src_host: &str, dst: IsdAs, dst_host: &str) -> KeyKind {
    KeyKind::between(src, dst, src_host.parse().ok(), dst_host.parse().ok())
}

#[test]
fn a_host_gets_only_its_own_keys() {
    let rules = Rules::new();
    for (caller, kind, outcome) in [
        ((ME, ""), key(A, "", B, ME), "served"),
        (("::ffff:192.0.2.2", ""), key(A, "", B, ME), "served"),
        (("2001:db8::2", ""), key(A, "", B, "2001:db8::2"), "served"),
        ((ME, ""), key(B, ME, A, ""), "served"),
        ((ME, ""), key(B, ME, A, OUTSIDE), "served"),
        ((ME, ""), key(A, OUTSIDE, B, ME), "served"),
        ((ME, ""), key(A, "", B, OTHER), "other_host"),
        ((ME, ""), key(B, OTHER, A, ""), "other_host"),
        // Another AS may have a host with the same address.
        ((ME, ""), key(A, ME, B, OTHER), "other_host"),
        ((ME, ""), key(B, "", A, ME), "other_as"),
        ((ME, ""), key(A, ME, B, ""), "other_as"),
        ((ME, ""), key(A, "", C, ME), "other_as"),
        ((ME, ""), key(A, "", B, ""), "not_delegated"),
        ((ME, ""), KeyKind::SecretValue, "not_delegated"),
        ((OUTSIDE, ""), key(A, "", B, OUTSIDE), "outsider"),
        ((OUTSIDE, "box"), key(A, "", B, "192.0.2.200"), "served"),
        ((OUTSIDE, "box"), key(A, "", B, OUTSIDE), "other_host"),
        ((ME, "box"), key(A, "", B, ME), "served"),
        ((ME, "box"), key(A, "", B, OTHER), "other_host"),
        ((ME, "box"), KeyKind::SecretValue, "not_delegated"),
        ((ME, "unlisted"), key(A, "", B, ME), "unknown_certificate"),
        ((ME, "server"), KeyKind::SecretValue, "unknown_certificate"),
        (("10.0.0.5", ""), key(A, "", B, "192.0.2.100"), "served"),
        (("10.0.0.5", ""), key(A, "", B, "192.0.2.109"), "other_host"),
        (("10.0.0.5", ""), key(A, "", B, "10.0.0.5"), "other_host"),
    ] {
        assert_eq!(rules.ask(caller, Protocol::GUARD, kind), outcome, "{caller:?} asks for the {kind}");
    }
    assert_eq!(rules.ask((ME, ""), Protocol::GENERIC, key(A, "", B, ME)), "malformed");
}

#[test]
fn a_service_gets_only_its_own_protocols_secrets() {
    let (rules, guard) = (Rules::new(), (OUTSIDE, "guard"));
    for kind in [KeyKind::SecretValue, key(B, "", A, ""), key(B, "", A, OTHER)] {
        assert_eq!(rules.ask(guard, Protocol::GUARD, kind), "served");
        for other in [Protocol::DNS, Protocol::SCMP, Protocol::GENERIC, Protocol(7)] {
            assert_ne!(rules.ask(guard, other, kind), "served", "{other:?}, {kind}");
        }
    }
    assert_eq!(rules.ask(guard, Protocol::GUARD, key(A, "", C, "")), "other_as");
    assert_eq!(rules.ask(guard, Protocol::GUARD, key(A, "", B, "")), "not_delegated");
    assert_eq!(rules.ask(guard, Protocol::GUARD, key(A, "", B, OTHER)), "other_host");
}

#[test]
fn an_empty_host_is_the_callers_public_address() {
    let rules = Rules::new();
    let request = KeyRequest { src_ia: A.0, dst_ia: B.0, ..KeyRequest::bare(Protocol::GUARD, TODAY) };
    for (inside, public) in [(ME, ME), ("10.0.0.5", "192.0.2.100"), ("10.9.0.5", "192.0.2.109")] {
        let id = rules.policy.authorise(&rules.caller(inside, "", NOON), Method::AsHost, &request, NOON);
        assert_eq!(id.unwrap().kind, key(A, "", B, public));
    }
}

#[test]
fn only_three_epochs_are_served_and_only_while_the_certificate_lasts() {
    let (rules, later) = (Rules::new(), NOON + Duration::from_secs(1));
    let ask = |caller: &Caller, epoch, now| {
        rules.policy.authorise(caller, Method::SecretValue, &KeyRequest::bare(Protocol::GUARD, epoch), now).err()
    };
    let connected = rules.caller(ME, "brief", NOON);
    for epoch in [TODAY.previous(), TODAY, TODAY.next()] {
        assert_eq!(ask(&connected, epoch, NOON), None);
    }
    for epoch in [TODAY.previous().previous(), TODAY.next().next()] {
        assert_eq!(ask(&connected, epoch, NOON), Some(Refusal::Epoch));
    }
    for caller in [connected, rules.caller(ME, "brief", later)] {
        assert_eq!(ask(&caller, TODAY, later), Some(Distrust::Expired(NOON).into()));
    }
    assert_eq!(ask(&rules.caller(ME, "brief", NOON - 2 * DAY), TODAY, NOON), Some(Distrust::Early(NOON - DAY).into()));
}

#[test]
fn whatever_a_host_asks_it_gets_no_key_but_its_own() {
    let rules = Rules::new();
    let caller = rules.caller(ME, "", NOON);
    let ases = || prop::sample::select(vec![A.0, B.0, 0]);
    let host = || prop_oneof![Just(ME.to_owned()), Just(OTHER.to_owned()), Just(String::new()), "[0-9a-fCS:._]{1,9}"];
    let requests = (prop::sample::select(&Method::ALL[..]), -1..3, ases(), ases(), host(), host());
    let served = std::cell::Cell::new(0);
    let cases = Cases { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() };
    let run = TestRunner::new(cases).run(&requests, |(method, protocol_id, src_ia, dst_ia, host, second_host)| {
        let val_time = KeyRequest::bare(Protocol::GUARD, TODAY).val_time;
        let request = KeyRequest { val_time, protocol_id, src_ia, dst_ia, host, second_host };
        if let Ok(KeyId { kind, .. }) = rules.policy.authorise(&caller, method, &request, NOON) {
            let (((src, dst), (src_host, dst_host)), me) = ((kind.ases().unwrap(), kind.hosts()), Some(ip(ME).into()));
            prop_assert!((src, src_host) == (B, me) || (dst, dst_host) == (B, me), "{kind}");
            served.set(served.get() + 1);
        }
        Ok(())
    });
    run.unwrap();
    assert!(served.get() > 50);
}

#[test]
fn a_wrong_table_is_refused_with_its_cause() {
    let (site, other) = (Site::new(B), Site::new(A));
    let client = site.enrol("one", &ALWAYS);
    for (table, cause) in [
        (format!("{client}protocols = ['generic']"), "never delegated"),
        (format!("prefixes = ['192.0.2.0/25']\n{client}prefixes = ['192.0.2.0/24']"), "not within key_server.prefixes"),
        (client.repeat(2), "listed twice"),
        (other.entry(&[]).repeat(2), "listed twice"),
        (other.entry(&["192.0.2.1".into()]), "is not HOST:PORT"),
        (site.entry(&[]), "it is this AS"),
        ("[[peer]]\nas = 1".into(), "nothing vouches for it"),
        ("[[authority]]\nca = 'ca.pem'".into(), "a ca needs ases"),
        ("[[authority]]\ntrc = 'ca.pem'".into(), "not a signed TRC"),
        ("prefixes = ['192.0.2.1/24']".into(), "write 192.0.2.0/24"),
        ("nat = { '2001:db8::/48' = '192.0.2.1' }".into(), "different families"),
        ("handshake_rate = 0".into(), "from 1 to"),
        ("key = 'one.key'".into(), "does not belong to"),
        ("certificate = 'one.pem'\nkey = 'one.key'".into(), "does not name AS64497"),
        ("certificate = 'one.key'".into(), "no CERTIFICATE"),
        ("discovery = { zone = 'a..b', resolver = '127.0.0.1:53' }".into(), "discovery.zone"),
    ] {
        let error = site.policy(&table).err().expect(&table).to_string();
        assert!(error.contains(cause), "{table}: {error}");
    }
}

#[test]
fn the_manual_has_every_key_with_its_default() {
    let manual = include_str!("../../../../../docs/key-server.md");
    let section = manual.split("\n## ").find(|section| section.starts_with("Configuration")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `"));
    let rows: Vec<Vec<_>> =
        rows.map(|row| row.split('|').skip(1).map(|it| it.trim_matches([' ', '`'])).collect()).collect();
    let stated: String =
        rows.iter().filter(|row| row[1] != "none").map(|row| format!("{} = {}\n", row[0], row[1])).collect();
    assert_eq!(toml::from_str::<Config>(&stated).unwrap(), Config::default());

    let example = section.split("```").find_map(|block| block.strip_prefix("toml\n[key_server]\n")).unwrap();
    let example = example.replace("key_server.", "") + &Site::new(A).enrol("one", &ALWAYS);
    let in_code = toml::Table::try_from(toml::from_str::<Config>(&example).unwrap()).unwrap();
    let documented: std::collections::BTreeSet<_> = rows.iter().map(|row| row[0]).collect();
    assert_eq!(documented, in_code.keys().map(String::as_str).collect());
}
