//! The `[guard]` table, and the secrets that the guard holds.

use fulmar_dataplane::guard::{Rate, Rule, Service, Unsigned};
use fulmar_keys::drkey::{Epoch, Key, KeyId, KeySource, KeyUnavailable, SourceStatus};
use fulmar_piskes::guard::{Config, Listen, MAX_RULES, Secrets, ServiceConfig};
use fulmar_wire::{IsdAs, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MANUAL: &str = include_str!("../../../../docs/guard.md");
const SERVICE: &str = "[services.a]\nlisten = ['192.0.2.53:53']";

fn parse(text: &str) -> Result<Config, String> {
    let config: Config = toml::from_str(text).map_err(|error| error.message().to_owned())?;
    config.validate().map(|()| config).map_err(|error| error.to_string())
}

fn rules(guard: &str, service: &str) -> Service {
    parse(&format!("{guard}\n{SERVICE}\n{service}")).unwrap().rules(|_| false).remove(0)
}

fn limit(rate: u32) -> Rule {
    Rule::Limit(Rate::per_second(rate))
}

#[test]
fn by_default_unsigned_packets_are_limited_and_port_53_is_dns() {
    let unsigned = Unsigned::Limit { per_prefix: Rate::per_second(20), in_all: Rate::per_second(10_000) };
    assert_eq!(rules("", ""), Service { dns: true, ..Service::new("192.0.2.53/32".parse().unwrap(), 53, unsigned) });
}

#[test]
fn a_block_beats_a_longer_prefix_and_a_rate_admits_nobody() {
    let service = rules(
        "block = ['10.1.0.0/16']\nprefix_rates = { '10.2.0.0/16' = 5, '172.16.0.0/12' = 6 }",
        "admit = ['10.0.0.0/8', '10.1.1.0/24', '10.2.2.2']",
    );
    let expected = [
        ("0.0.0.0/0", Rule::Block),
        ("10.0.0.0/8", Rule::Admit),
        ("10.1.0.0/16", Rule::Block),
        ("10.1.1.0/24", Rule::Block),
        ("10.2.0.0/16", limit(5)),
        ("10.2.2.2/32", limit(5)),
        ("172.16.0.0/12", Rule::Block),
        ("::/0", Rule::Block),
    ];
    assert_eq!(service.sources, expected.map(|(net, rule)| (net.parse().unwrap(), rule)));
}

#[test]
fn the_same_holds_for_ases() {
    let guard = "block = [1]\nas_rate = 9\nas_rates = { AS1 = 5, AS2 = 6, 3 = 7 }";
    let open = rules(guard, "");
    assert_eq!((open.ases, open.other_ases), (vec![(1, Rule::Block), (2, limit(6)), (3, limit(7))], limit(9)));
    let closed = rules(guard, "admit = ['AS1', 'AS2', 4]");
    assert_eq!(closed.ases, [(1, Rule::Block), (2, limit(6)), (3, Rule::Block), (4, limit(9))]);
    assert_eq!((closed.other_ases, closed.sources), (Rule::Block, Vec::new()));
}

#[test]
fn the_dns_option_is_let_through_only_where_the_proxy_listens() {
    let config = parse("devices = ['a']\nservices.a.listen = ['10.0.0.0:53', '10.0.0.1:53', '10.0.0.0/8:53']").unwrap();
    let services = config.rules(|address| address == "10.0.0.0:53".parse().unwrap());
    assert_eq!(Vec::from_iter(services.iter().map(|service| service.dns_proxy)), [true, false, false]);
}

#[test]
fn a_bad_value_is_refused_with_its_cause() {
    let many = format!("block = {:?}", Vec::from_iter(1..=MAX_RULES + 1));
    for (text, cause) in [
        ("block = ['10.0.0.1/8']", "write 10.0.0.0/8 or 10.0.0.1"),
        ("block = ['AS0']", "not an AS number"),
        ("as_rates = { '1-ff00:0:110' = 1 }", "not an AS number"),
        ("as_rate = 0", "guard.as_rate is 0"),
        ("window = '4s'", "guard.window is 4s"),
        ("services.b.listen = ['192.0.2.53:53']", "listed already"),
        ("services.b.listen = ['2001:db8::1:53']", "is not like"),
        ("services.b.listen = ['192.0.2.1:0']", "is not like"),
        ("services.b.listen = ['0.0.0.0:53']", "guard.devices is missing"),
        ("services.b.dns = true", "guard.services.b.listen is missing"),
        ("services.'b\"'.dns = true", "letters, digits"),
        (&many, "the limit is 4096"),
    ] {
        let error = parse(&format!("{text}\nservices.a.listen = ['192.0.2.53:53']")).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn the_manual_has_every_key_with_its_default() {
    fn check<T: Default + serde::Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug>(heading: &str) {
        let section = MANUAL.split("\n### ").find(|section| section.starts_with(heading)).unwrap();
        let rows = section.lines().skip_while(|line| !line.starts_with("| `")).take_while(|line| !line.is_empty());
        let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split('|').skip(1).map(str::trim))));
        let mut documented = Vec::from_iter(rows.iter().map(|row| row[0].trim_matches('`')));
        documented.sort_unstable();
        let defaults = serde_json::to_value(T::default()).unwrap();
        let mut in_code = Vec::from_iter(defaults.as_object().unwrap().keys());
        in_code.sort_unstable();
        assert_eq!(documented, in_code);
        let stated = rows.iter().filter(|row| row[1].starts_with('`'));
        let stated: String = stated.map(|row| format!("{} = {}\n", row[0], row[1]).replace('`', "")).collect();
        assert_eq!(toml::from_str::<T>(&stated).unwrap(), T::default());
    }
    check::<Config>("`[guard]`");
    check::<ServiceConfig>("`[guard.services.NAME]`");
}

#[test]
fn the_manual_has_every_reason() {
    let section = MANUAL.split("\n## ").find(|section| section.starts_with("Reasons")).unwrap();
    let missing = fulmar_dataplane::guard::Reason::all().filter(|it| !section.contains(&format!("`{}`", it.name())));
    assert_eq!(Vec::from_iter(missing.map(|reason| reason.name())), [""; 0]);
}

#[derive(Debug)]
struct KeyServer {
    up: bool,
}

impl KeySource for KeyServer {
    fn local_as(&self) -> IsdAs {
        IsdAs(64496)
    }

    fn get(&self, _: &KeyId) -> Result<Key, KeyUnavailable> {
        self.up.then(|| Key::from_bytes([7; 16])).ok_or(KeyUnavailable::Unreachable("it is down".into()))
    }

    fn status(&self) -> SourceStatus {
        SourceStatus::default()
    }
}

#[test]
fn secrets_come_a_day_ahead_and_last_to_their_end_without_a_key_server() {
    let today = Epoch::at(UnixTime::from_secs(1_800_000_000));
    let (tomorrow, mut secrets) = (today.next(), Secrets::default());
    let mut at = |second: u32, up| {
        let has_present = secrets.refresh(&KeyServer { up }, UnixTime::from_secs(second.into())).is_ok();
        (has_present, Vec::from_iter(secrets.to_vec().into_iter().map(|(epoch, _)| epoch)))
    };
    assert_eq!(at(today.begin + 100, true), (true, vec![today, tomorrow]));
    assert_eq!(at(tomorrow.begin + 3, false), (true, vec![today, tomorrow]));
    assert_eq!(at(tomorrow.end - 1, false), (true, vec![tomorrow]));
    assert_eq!(at(tomorrow.end + 100, false), (false, vec![]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_place_that_is_read_prints_as_itself(
        text in r"(\[(2001:db8)?::[01]?(/[0-9]{1,3})?\]|(0|10)\.0\.0\.[01](/[0-9]{1,2})?|.{0,4}):[0-9]{1,5}",
    ) {
        if let Ok(listen) = text.parse::<Listen>() {
            prop_assert_eq!(listen.to_string().parse(), Ok(listen));
        }
    }
}
