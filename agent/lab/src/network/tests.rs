use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TWO_ASES: &str = r#"
version = 1
as.up = { isd_as = "1-ff00:0:1", core = true, routers = ["east", "west"] }
as.down = { isd_as = "1-ff00:0:2", hosts = ["alice"], underlay = "ipv6", mtu = 9000 }

[[link]]
from = "west#7"
to = "down#1"
type = "child"
rate = "20mbit"
"#;

fn refusal(text: &str) -> String {
    text.parse::<Network>().expect_err(text).to_string()
}

fn with_link(from: &str, to: &str, link_type: &str) -> String {
    format!("{TWO_ASES}[[link]]\nfrom = {from:?}\nto = {to:?}\ntype = {link_type:?}\n")
}

#[test]
fn names_resolve_and_defaults_apply() {
    let network: Network = TWO_ASES.parse().unwrap();
    let [down, up] = network.ases() else { panic!("two ASes") };
    assert_eq!((down.routers[0].as_str(), down.underlay, down.mtu), ("down", Underlay::Ipv6, 9000));
    assert_eq!((up.routers.len(), up.underlay, up.mtu), (2, Underlay::Ipv4, 1500));
    let ends = network.links()[0].ends.each_ref().map(|end| (end.as_index, end.router.as_str(), end.link_to));
    assert_eq!(ends, [(1, "west", LinkType::Child), (0, "down", LinkType::Parent)]);
}

#[test]
fn a_router_has_its_own_engine_or_else_the_networks() {
    let engines = |head: &str| {
        let network: Network = format!("{head}{TWO_ASES}").parse().unwrap();
        Vec::from_iter(network.ases()[1].routers.iter().map(|router| network.engine(router)))
    };
    assert_eq!(engines(""), [Engine::Xdp, Engine::Xdp]);
    assert_eq!(engines("engines.west = 'socket'"), [Engine::Xdp, Engine::Socket]);
    assert_eq!(engines("engine = 'socket'\nengines.west = 'xdp'"), [Engine::Socket, Engine::Xdp]);
}

#[test]
fn another_engine_replaces_only_xdp() {
    let engines = |head: &str| {
        let mut network: Network = format!("{head}{TWO_ASES}").parse().unwrap();
        network.replace_xdp("afxdp".parse().unwrap());
        Vec::from_iter(network.ases()[1].routers.iter().map(|router| network.engine(router)))
    };
    assert_eq!(engines("engines.west = 'socket'"), [Engine::Afxdp, Engine::Socket]);
    assert_eq!(engines("engine = 'socket'\nengines.west = 'xdp'"), [Engine::Socket, Engine::Afxdp]);
}

#[test]
fn a_market_names_what_exists_and_has_something_to_sell() {
    let with = |market: &str| format!("{TWO_ASES}[as.idle]\nisd_as = '2-1'\ncore = true\n[market]\n{market}");
    let network: Network = with("ledger = 'alice'\nissuers.up.price = 7").parse().unwrap();
    let sellers = network.market().unwrap().sellers.iter().map(|(&as_index, own)| (as_index, own.len()));
    assert_eq!(Vec::from_iter(sellers), [(0, 0), (2, 1)]);
    for (market, expected) in [
        ("ledger = 'bob'", "no router or host bob"),
        ("ledger = 'alice'\ntunnel = true", "alice has no gateway"),
        ("ledger = 'alice'\nsellers = ['east']", "no AS east"),
        ("ledger = 'alice'\nsellers = ['idle']", "nothing to sell"),
        ("ledger = 'alice'\nsellers = ['down']\nissuers.up.price = 7", "up, which does not sell"),
        ("ledger = 'alice'\n[as.ledger]\nisd_as = '3-1'\ncore = true", "rename it"),
    ] {
        assert!(refusal(&with(market)).contains(expected), "{market}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", TWO_ASES.replace('\n', "  \r\n"));
    let [clean, saved] = [TWO_ASES, &saved].map(|text| format!("{:?}", text.parse::<Network>().unwrap()));
    assert_eq!(clean, saved);
}

#[test]
fn each_mistake_is_named() {
    let edited = |old, new| TWO_ASES.replace(old, new);
    let third_as = |entry: &str| TWO_ASES.replace("[[link]]", &format!("as.third = {{ {entry} }}\n[[link]]"));
    let looped = third_as(r#"isd_as = "1-ff00:0:3""#)
        + "[[link]]\nfrom = 'down#2'\nto = 'third#1'\ntype = 'child'\n"
        + "[[link]]\nfrom = 'third#2'\nto = 'down#3'\ntype = 'child'\n";
    let cases = [
        (edited("version = 1", ""), "it has no version"),
        (edited("version = 1", "version = 2\nnovelty = true"), "version 2 is unknown"),
        ("version = 1".into(), "it has no AS"),
        (edited("rate", "speed"), "unknown field `speed`"),
        (edited("20mbit", "fast"), "line 10"),
        (edited("20mbit", "0mbit"), "zero"),
        (edited("alice", "../alice"), r#""../alice" is not a name"#),
        (edited("alice", "east"), "the name east is used twice"),
        (edited("alice", "up"), "the name up is used twice"),
        (edited("0:2", "0:1"), "ASes down and up are both 1-ff00:0:1"),
        (edited("1-ff00:0:2", "1-0"), "AS down: 1-0 is a wildcard"),
        (edited("1-ff00:0:2", "0-ff00:0:2"), "AS down: 0-ff00:0:2 is a wildcard"),
        (edited("9000", "576"), "AS down: an MTU of 576"),
        (edited("rate =", "addresses = ['::ffff:192.0.2.1', '2001:db8::1']\nrate ="), "mixes IPv4 and IPv6"),
        (edited("west#7", "west"), "ROUTER#INTERFACE"),
        (edited("west#7", "west#0"), "ROUTER#INTERFACE"),
        (edited("west#7", "up#7"), r#"there is no router "up""#),
        (edited("child", "core"), "set `core = true` on down"),
        (edited("child", "parent"), "core AS up cannot have a parent"),
        (edited("1-ff00:0:2", "2-ff00:0:2"), "must be in one ISD"),
        (with_link("east#7", "down#2", "child"), "AS up already has an interface 7"),
        (with_link("east#1", "west#2", "core"), "both ends are in AS up"),
        (third_as(r#"isd_as = "1-ff00:0:3""#), "AS third: it is not core and has no parent"),
        (edited("version = 1", "version = 1\nengine = 'vpp'"), "expected one of `xdp`, `socket`"),
        (edited("version = 1", "version = 1\nengines.alice = 'xdp'"), "[engines] names alice, which is no router"),
        (looped, "its parents form a loop"),
    ];
    for (text, expected) in cases {
        assert!(refusal(&text).contains(expected), "{expected:?} is not in {:?}", refusal(&text));
    }
}

#[test]
fn limits_are_stated() {
    let ases: String = (0..33).map(|n| format!("as.n{n} = {{ isd_as = '1-{}', core = true }}\n", n + 1)).collect();
    assert!(refusal(&format!("version = 1\n{ases}")).contains("more than 32 ASes"));
    let endless = Network::load(Path::new("/dev/zero")).unwrap_err();
    assert!(endless.problem.to_string().contains("more than 1048576 bytes"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_refused_or_can_be_planned(at in 0..TWO_ASES.len(), damage in "[ -~]{0,2}") {
        let mut text = TWO_ASES.to_owned();
        text.replace_range(at..=at, &damage);
        match text.parse::<Network>() {
            Ok(network) => prop_assert!(crate::plan::Plan::new(network).topology(0)["isd_as"].is_string()),
            Err(problem) => prop_assert!(!problem.to_string().is_empty()),
        }
    }
}
