use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use fulmar_dataplane::{LinkId, Policy, Reason, Shaping};
use fulmar_wire::{Bandwidth, BandwidthEncoding, InterfaceId};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const MANUAL: &str = include_str!("../../../../docs/configuration.md");

/// Every key that upstream's router knows.
const UPSTREAM: &str = r#"
[general]
id = "br"
config_dir = "/etc/scion"
[log.console]
level = "debug"
format = "json"
stacktrace_level = "none"
disable_caller = true
[metrics]
prometheus = "127.0.0.1:30442"
[api]
addr = "127.0.0.1:31142"
[features]
experimental_scmp_authentication = true
appropriate_digest_algorithm = true
[router]
receive_buffer_size = 65536
send_buffer_size = 0
num_processors = 8
num_slow_processors = 1
batch_size = 256
dispatched_port_start = 1024
dispatched_port_end = 65535
[router.bfd]
disable = false
detect_mult = 3
desired_min_tx_interval = "200ms"
required_min_rx_interval = "200ms"
"#;

fn parse(lines: &str) -> Result<Config, String> {
    Config::parse(&format!("general.id = 'br'\n{lines}")).map_err(|error| format!("{error:#}"))
}

/// Loads a router that has interfaces 1 to `own`, and a sibling with 1001 and 1002.
fn load(lines: &str, own: u16) -> (Result<Setup, String>, TempDir) {
    let interfaces = |ids: std::ops::RangeInclusive<u16>| {
        let underlay = |id| json!({"local": format!("198.51.100.1:{id}"), "remote": "198.51.100.2:50000"});
        ids.map(|id| (id.to_string(), json!({"isd_as": "1-1", "link_to": "child", "underlay": underlay(id)}))).collect()
    };
    let topology = json!({"isd_as": "1-ff00:0:110", "dispatched_ports": "31000-32767", "border_routers": {
        "br": {"internal_addr": "192.0.2.1:30042", "interfaces": Value::Object(interfaces(1..=own))},
        "sibling": {"internal_addr": "192.0.2.2:30042", "interfaces": Value::Object(interfaces(1001..=1002))},
    }});
    let dir = TempDir::new().unwrap();
    MasterKeys::generate().unwrap().write(dir.path()).unwrap();
    fs::write(dir.path().join("topology.json"), topology.to_string()).unwrap();
    fs::write(dir.path().join("br.toml"), format!("general.id = 'br'\n{lines}")).unwrap();
    (Setup::load(&dir.path().join("br.toml")).map_err(|error| format!("{error:#}")), dir)
}

#[test]
fn upstreams_file_is_read_as_it_is_and_as_windows_saves_it() {
    let config = Config::parse(UPSTREAM).unwrap();
    assert_eq!((config.log.console.level, config.log.console.format), (LogLevel::Debug, LogFormat::Json));
    assert_eq!((config.router.receive_buffer_size, config.router.dispatched_port_start), (65536, Some(1024)));
    assert_eq!(config.router.bfd.options().desired_min_tx_interval, Duration::from_millis(200));

    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("br.toml"), format!("\u{feff}{}", UPSTREAM.replace('\n', " \r\n"))).unwrap();
    assert_eq!(Config::load(&dir.path().join("br.toml")).unwrap(), config);
}

#[test]
fn each_limit_is_accepted_and_the_next_value_refused_by_its_key() {
    for (key, accepted, refused) in [
        ("router.receive_buffer_size", ["0", "536870912"], ["-1", "536870913"]),
        ("router.send_buffer_size", ["0", "536870912"], ["-1", "536870913"]),
        ("router.num_processors", ["0", "1024"], ["-1", "1025"]),
        ("links.2.rate", ["'64kbit'", "'10 Tbit/s'"], ["'63999bit'", "'10000000000001bit'"]),
        ("links.2.rate", ["'1.5 Gbps'", "'100Mbit'"], ["100", "'100MBps'"]),
        ("links.2.queue", ["'100us'", "'1s'"], ["'99us'", "'1001ms'"]),
        ("links.2.overhead", ["0", "255"], ["-1", "256"]),
        ("links.2.reservable", ["0", "0.9"], ["-0.01", "0.91"]),
        ("links.2.reservable", ["0.0", "0.5"], ["nan", "'80%'"]),
        ("hummingbird.freshness", ["'1ms'", "'1h'"], ["'999us'", "'1h 1ms'"]),
        ("hummingbird.burst", ["'1ms'", "'10s'"], ["'999us'", "'10001ms'"]),
        ("hummingbird.dscp", ["0", "63"], ["-1", "64"]),
        ("hummingbird.bandwidth_encoding", ["'float'", "'log'"], ["'linear'", "1"]),
        ("xdp.mode", ["'native'", "'generic'"], ["'offload'", "true"]),
        ("xdp.spread", ["[]", "[3, 1]"], ["[1, 1]", "true"]),
        ("afxdp.ring", ["64", "16384"], ["32", "32768"]),
        ("afxdp.ring", ["128", "4096"], ["0", "1000"]),
        ("afxdp.cpus", ["[]", "[3, 1]"], ["[1, 1]", "[-1]"]),
        ("afxdp.mode", ["'zero-copy'", "'copy'"], ["'native'", "true"]),
        ("agent.clock_offset", ["'-5s'", "'+250ms'"], ["5", "'300years'"]),
        ("metrics.prometheus", ["':30442'", "''"], ["'30442'", "'localhost'"]),
        ("api.addr", ["'[::1]:65535'", "'localhost:1'"], ["'[::1]:65536'", "'127.0.0.1:'"]),
        ("log.console.level", ["'ERROR'", "''"], ["'loud'", "3"]),
    ] {
        for value in accepted {
            parse(&format!("{key} = {value}")).unwrap();
        }
        for value in refused {
            let error = parse(&format!("{key} = {value}")).expect_err(value);
            assert!(error.contains(key), "{key} = {value}: {error}");
        }
    }
    let named = |len| Config::parse(&format!("general.id = '{}'", "x".repeat(len))).is_ok();
    assert_eq!([0, 1, 64, 65].map(named), [false, true, true, false]);
}

#[test]
fn a_slip_is_refused_with_its_place() {
    for (lines, expected) in [
        ("\n[links.2]\nrat = '1mbit'", "line 4: links.2.rat: unknown field `rat`, expected one of `rate`"),
        ("[router.bfd]\ndisabled = true", "line 3: router.bfd.disabled: unknown field"),
        ("[link.2]", "line 2: link: unknown field"),
        ("[links.eth0]", "a number from 0 to 65535"),
        ("[links.65536]", "a number from 0 to 65535"),
        ("[links.2]\n[links.02]", "duplicate"),
        ("xdp.mode = 'auto'\nxdp.mode = 'native'", "line 3: this is not TOML: duplicate key"),
        ("router.dispatched_port_start = 1", "go together"),
        ("router = {dispatched_port_start = 2, dispatched_port_end = 1}", "the lower one first"),
        ("links.3.rate = '1mbit'", "links.3: topology.json has no such interface; it has 0, 1, 2, 1001, 1002"),
        ("hummingbird.secret_period = '1500ms'", "hummingbird.secret_period: a secret period of 1s 500ms"),
        ("hummingbird.secret_period = '0s'", "whole seconds"),
    ] {
        let error = load(lines, 2).0.err().expect(lines);
        assert!(error.contains("br.toml: ") && error.contains(expected), "{lines}: {error}");
    }
}

#[test]
fn paths_are_relative_to_the_file() {
    let (setup, dir) = load("agent = {state_dir = 'state', runtime_dir = '/run/x'}", 1);
    let config = setup.unwrap().config;
    assert_eq!(config.general.config_dir, dir.path());
    assert_eq!((config.agent.state_dir, config.agent.runtime_dir), (dir.path().join("state"), Some("/run/x".into())));
}

#[test]
fn the_keys_reach_the_pipeline() {
    let lines = "
        router = {dispatched_port_start = 5, dispatched_port_end = 6}
        hummingbird = {freshness = '3s', burst = '1s', bandwidth_encoding = 'log', dscp = 8, secret_period = '2h'}
        links.0.rate = '1gbit'
        links.1 = {rate = '10mbit', queue = '2ms', overhead = 0}
        links.2 = {rate = '10mbit', admission = false}
        links.1001.rate = '10mbit'";
    let (settings, second) = (load(lines, 3).0.unwrap().settings(), Duration::from_secs(1));
    let (encoding, dispatched_ports) = (BandwidthEncoding::Log, 5..=6);
    let policy =
        Policy { freshness: 3 * second, burst: second, encoding, dscp: 8, dispatched_ports, ..Policy::default() };
    assert_eq!(settings.policy, policy);
    assert_eq!(settings.keys.current.secrets.schedule().period(), Some(7200 * second));

    let external = |id| LinkId::External(InterfaceId(id));
    let links: Vec<_> = settings.links.iter().map(|link| (link.id, link.interfaces.len(), link.shaping)).collect();
    let expected = [
        (LinkId::Internal, 0, Some(Shaping::new(Bandwidth::from_mbps(1000)))),
        (
            external(1),
            1,
            Some(Shaping { rate: Bandwidth::from_mbps(10), queue: second / 500, overhead: 0, kernel_traffic: true }),
        ),
        (external(2), 1, None),
        (external(3), 1, None),
        (LinkId::Sibling("192.0.2.2:30042".parse().unwrap()), 2, None),
    ];
    assert_eq!(links, expected);
    assert_eq!(
        load("", 1).0.unwrap().settings().policy,
        Policy { dispatched_ports: 31000..=32767, ..Policy::default() }
    );
}

#[test]
fn a_router_has_255_links_at_most() {
    assert_eq!(load("", 253).0.unwrap().links().len(), 255);
    let error = load("", 254).0.err().unwrap();
    assert!(error.contains("256 links") && error.contains("the limit is 255"), "{error}");
}

/// The cells of the table rows under a heading of the manual that begin with a name in code.
fn documented(heading: &str) -> Vec<Vec<&'static str>> {
    let section = MANUAL.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `"));
    rows.map(|row| row.split('|').skip(1).map(str::trim).collect()).collect()
}

fn leaves(value: &Value, key: &str) -> Vec<String> {
    let Value::Object(table) = value else { return vec![key[1..].to_owned()] };
    table.iter().flat_map(|(name, value)| leaves(value, &format!("{key}.{name}"))).collect()
}

#[test]
fn the_manual_has_every_key_with_its_default() {
    const NO_DEFAULT: &str = "issuer.prices.7 = 1\nxdp.next.DEVICE = 'pin'\n";
    let (rows, defaults) = (documented("Keys"), parse(&format!("{NO_DEFAULT}links.7 = {{}}\nchain = {{}}")).unwrap());
    let key = |row: &[&str]| row[0].trim_matches('`').replace(".N", ".7");
    let in_code = BTreeSet::from_iter(leaves(&serde_json::to_value(&defaults).unwrap(), ""));
    assert_eq!(rows.iter().map(|row| key(row)).collect::<BTreeSet<_>>(), in_code);

    let stated = rows.iter().filter(|row| row[1].starts_with('`'));
    let stated: String = stated.map(|row| format!("{} = {}\n", key(row), row[1].trim_matches('`'))).collect();
    assert_eq!(parse(&(stated + NO_DEFAULT)).unwrap(), defaults);
}

#[test]
fn the_manual_has_every_reason() {
    let documented: BTreeSet<_> = documented("Reasons").iter().map(|row| row[0].trim_matches('`')).collect();
    assert_eq!(documented, Reason::all().map(Reason::name).collect());
}

#[test]
fn the_manuals_example_is_a_valid_router() {
    let block = |language| MANUAL.split("```").find_map(|block| block.strip_prefix(language)).unwrap();
    let dir = TempDir::new().unwrap();
    MasterKeys::generate().unwrap().write(dir.path()).unwrap();
    fs::write(dir.path().join("topology.json"), block("json\n")).unwrap();
    fs::write(dir.path().join("br.toml"), block("toml\n")).unwrap();
    assert_eq!(Setup::load(&dir.path().join("br.toml")).unwrap().links().len(), 3);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_place(at: Index, cut in 0..4usize, inserted in "[\\[\\]{}=.,'\"\n\r#é0-9a-z_ -]{0,4}") {
        let at = at.index(UPSTREAM.len() - cut);
        if let Err(error) = Config::parse(&[&UPSTREAM[..at], &inserted, &UPSTREAM[at + cut..]].concat()) {
            let error = error.to_string();
            prop_assert!(["line ", "general.", "router.", "metrics.", "api."].iter().any(|place| error.starts_with(place)), "{}", error);
        }
    }

    #[test]
    fn a_quantity_is_refused_by_its_key_or_kept_exactly(
        key in select(&["links.1.rate", "links.1.queue", "hummingbird.burst", "hummingbird.freshness", "agent.clock_offset"][..]),
        value in "-?[0-9]{1,21}(\\.[0-9]{1,12})? ?(ns|ms|s|h|years|bit|kbit|Tbps|)",
    ) {
        match parse(&format!("{key} = '{value}'")) {
            Err(error) => prop_assert!(error.contains(key), "{}", error),
            Ok(config) => {
                // What `fulmar check --json` prints can be written back.
                prop_assert_eq!(Config::parse(&toml::to_string(&config).unwrap()).unwrap(), config);
            }
        }
    }

    #[test]
    fn a_key_file_in_its_place_is_never_quoted(key in "[A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{23}=|[A-Za-z0-9+/]{24}") {
        let error = format!("{:#}", Config::parse(&format!("{key}\n")).unwrap_err());
        prop_assert!(!error.contains(&key[..8]), "{}", error);
    }
}
