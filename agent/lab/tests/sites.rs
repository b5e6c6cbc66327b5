//! Gateways and standing reservations, from the network file to what each machine gets.

use std::time::Duration;

use fulmar_endhost::source::{PathSource, ReservationSource};
use fulmar_hummingbird::Standing;
use fulmar_keys::MasterKeys;
use fulmar_lab::plan::{Plan, ResIds};
use fulmar_wire::{Bandwidth, UnixTime, tunnel};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use toml::{Table, toml};

/// Three sites under a hub. `east` has two links to it, and its gateway has a host of its own.
const NETWORK: &str = r#"
version = 1
link = [
    { from = "hub#1", to = "west#1", type = "child", rate = "10mbit", addresses = ["192.0.2.1", "192.0.2.2"] },
    { from = "hub#2", to = "east#1", type = "child", rate = "20mbit", addresses = ["192.0.2.5", "192.0.2.6"] },
    { from = "hub#3", to = "east#2", type = "child", rate = "5mbit", addresses = ["192.0.2.5:7", "192.0.2.10"] },
    { from = "hub#4", to = "south#1", type = "child", rate = "1gbit", addresses = ["2001:db8::1", "2001:db8::2"] },
]
as.hub = { isd_as = "1-1", core = true }
as.west = { isd_as = "1-2" }
as.east = { isd_as = "1-3", hosts = ["gw", "idle"], addresses = { east = "10.3.0.1", gw = "10.3.0.2" } }
as.south = { isd_as = "1-4" }
gateway.west = { prefixes = ["192.168.1.0/24", "fd01::/64"] }
gateway.gw = { prefixes = ["192.168.2.0/24"], addresses = ["192.168.2.9"], port = 4000 }
gateway.south = { prefixes = ["192.168.3.0/24"] }

[[reservation]]
between = ["west", "gw"]
bandwidth = "1mbit"
packet_size = 200
rules = [{ source = "192.168.1.5/32", dscp = 46 }]
"#;

fn real(text: &str) -> Result<Plan, String> {
    Plan::real(text.parse().map_err(|problem| format!("{problem}"))?).map_err(|error| error.to_string())
}

fn refusal(text: &str) -> Option<String> {
    real(text).and_then(|plan| plan.sites(&mut ResIds::default()).map_err(|error| error.to_string())).err()
}

fn config(plan: &Plan, name: &str) -> Table {
    let node = plan.nodes().iter().find(|node| node.name.as_str() == name).unwrap();
    plan.config(node, &plan.sites(&mut ResIds::default()).unwrap(), &Table::new())
}

fn with_reservation(first: &str, second: &str, bandwidth: &str) -> String {
    format!("{NETWORK}[[reservation]]\nbetween = [{first:?}, {second:?}]\nbandwidth = {bandwidth:?}\npacket_size = 200")
}

#[test]
fn a_gateway_gets_its_peers_and_the_rules_mirrored() {
    let plan = real(NETWORK).unwrap();
    let expected = toml! {
        [gateway]
        listen = "1-3,10.3.0.2:4000"
        addresses = ["192.168.2.9/32"]
        prefixes = ["192.168.2.0/24"]
        network = "network.json"
        [gateway.peers.south]
        address = "1-4,127.0.0.1:30256"
        prefixes = ["192.168.3.0/24"]
        reserve = []
        [gateway.peers.west]
        address = "1-2,127.0.0.1:30256"
        prefixes = ["192.168.1.0/24", "fd01::/64"]
        reserve = [{ destination = "192.168.1.5/32", dscp = 46 }]
    };
    assert_eq!(config(&plan, "gw"), expected);

    let west = config(&plan, "west");
    assert_eq!(west["gateway"]["peers"]["gw"]["reserve"][0]["source"].as_str(), Some("192.168.1.5/32"));
    assert_eq!(west["hummingbird"]["secret_period"].as_str(), Some("1h"));
    assert!(plan.nodes().iter().all(|node| node.name.as_str() != "idle"));
}

#[test]
fn the_lab_ignores_real_addresses_and_gives_the_device_one_from_each_prefix() {
    let plan = Plan::new(NETWORK.parse().unwrap());
    let gateway = &config(&plan, "west")["gateway"];
    assert_eq!(gateway["listen"].as_str(), Some("1-2,10.0.4.1:30256"));
    assert_eq!(gateway["addresses"], vec!["192.168.1.1/32", "fd01::1/128"].into());
}

#[test]
fn a_reservation_covers_the_real_headers_and_its_gateway_gets_only_the_keys_on_its_routes() {
    let plan = real(&NETWORK.replace("gateway.south", "# ")).unwrap();
    let sites = plan.sites(&mut ResIds::default()).unwrap();
    let keys = Vec::from_iter((0..4).map(|_| MasterKeys::generate().unwrap()));
    let mut domain = sites.trust_domain(&plan.network().gateways()[1], &keys).unwrap();
    assert_eq!(Vec::from_iter(domain.ases().map(|known| known.isd_as.to_string())), ["1-1", "1-2", "1-3"]);
    assert!(domain.ases().all(|known| known.schedule.period() == Some(Duration::from_secs(3600))));

    let now = UnixTime::from_secs(1_800_000_000);
    let paths = domain.paths("1-3".parse().unwrap(), now).unwrap();
    assert_eq!(paths.len(), 2);
    for path in paths {
        // The common and address headers, the path with its longer meta header, three flyovers and the authenticator.
        let header_len = 12 + 24 + path.forwarding().encoded_len() + 8 + 3 * 8 + 32;
        let needed = tunnel::reserved_rate(Bandwidth::from_mbps(1), 200, header_len);
        let reservations = domain.reservations(&path, now).unwrap();
        assert_eq!(reservations.len(), 3);
        assert!(reservations.iter().all(|held| (needed..needed.scaled(1.04)).contains(&held.bandwidth)));
    }
}

#[test]
fn res_ids_outlast_edits_and_are_never_used_again() {
    let mut ids = ResIds::default();
    let mut of = |text: &str| {
        let reserved = real(text).unwrap().sites(&mut ids).unwrap().into_reserved();
        Vec::from_iter(reserved.iter().map(|reserved| reserved.res_id.get() - Standing::FIRST_ID))
    };
    assert_eq!(of(NETWORK), [0, 1]);
    assert_eq!(of(&NETWORK.replace(r#"["west", "gw"]"#, r#"["west", "south"]"#)), [2, 3]);
    assert_eq!(of(&with_reservation("south", "west", "1mbit")), [0, 1, 3, 2]);
}

#[test]
fn each_mistake_is_named() {
    let edited = |old, new| NETWORK.replace(old, new);
    let cases = [
        (edited("192.168.3.0/24", "192.168.0.0/16"), "its prefix 192.168.0.0/16 overlaps 192.168.2.0/24 of gateway gw"),
        (edited("fd01::/64", "192.168.1.128/25"), "overlaps 192.168.1.0/24 of gateway west"),
        (edited("192.168.3.0/24", "192.168.3.1/24"), "write 192.168.3.0/24"),
        (edited(r#"["192.168.3.0/24"]"#, "[]"), "gateway south: it has no prefix"),
        (edited("192.168.2.9", "192.168.7.9"), "192.168.7.9 is in none of its prefixes"),
        (edited("gateway.south", "gateway.north"), "gateway north: no router or host has that name"),
        (edited("gateway.south", "gateway.idle"), "AS east already has the gateway gw"),
        (edited("\"1mbit", "\"0mbit"), "a bandwidth of zero"),
        (edited("= 200", "= 5"), "a packet_size of 5"),
        (with_reservation("gw", "west", "1mbit"), "these sites have another already"),
        (with_reservation("gw", "gw", "1mbit"), "both ends are the same"),
        (with_reservation("gw", "hub", "1mbit"), "there is no gateway hub"),
        // The best route could carry it, but not the one that it would fail over to.
        (
            edited("\"1mbit", "\"2mbit"),
            "too large for AS east: it needs 4.736 Mbit/s with its headers, and interface 2",
        ),
        (with_reservation("south", "gw", "1mbit"), "interface 2 has 1.632 Mbit/s left of the 4 Mbit/s"),
        (edited(r#"rate = "5mbit""#, r#"rate = "5mbit", settings.reservable = 0.1"#), "of the 500 kbit/s"),
        (edited(r#"rate = "5mbit","#, ""), "the link at east#2 has no `rate`"),
        (edited(r#", addresses = ["192.0.2.1", "192.0.2.2"]"#, ""), r#"link from "hub#1" to "west#1": give its two"#),
        (edited(r#"east = "10.3.0.1", "#, ""), "add addresses.east"),
        (edited(r#"east = "10.3.0.1""#, r#"west = "10.3.0.1""#), "name west, which is not one of its"),
        (edited("192.0.2.5:7", "192.0.2.5"), "hub#2 and hub#3 are both at 192.0.2.5:50000"),
        (edited("192.0.2.2", "192.0.2.1"), "are both at 192.0.2.1:50000"),
        (edited("192.0.2.2", "192.0.2.2/30"), "without a prefix length"),
        (edited("2001:db8::2", "192.0.2.99"), "it mixes IPv4 and IPv6"),
        (edited("version = 1", "version = 1\nsettings.hummingbird.secret_period = '1ms'"), "a secret period of 1ms"),
    ];
    assert_eq!(refusal(NETWORK), None);
    for (text, expected) in cases {
        let refusal = refusal(&text).unwrap_or_default();
        assert!(refusal.contains(expected), "{expected:?} is not in {refusal:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_refused_or_fits_its_links(at in 0..NETWORK.len(), damage in "[ -~]{0,2}") {
        let mut text = NETWORK.to_owned();
        text.replace_range(at..=at, &damage);
        if let Ok(plan) = real(&text) && let Ok(sites) = plan.sites(&mut ResIds::default()) {
            let narrowest = plan.network().links()[..3].iter().filter_map(|link| link.rate).min();
            prop_assert!(sites.into_reserved().iter().all(|reserved| Some(reserved.on_the_wire) < narrowest));
        }
    }
}
