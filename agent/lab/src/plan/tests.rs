use std::collections::BTreeSet;

use fulmar_wire::{HopKey, MasterKey, UnixTime};
use serde_json::json;
use toml::toml;

use super::*;

/// Two cores. Under `west` is `mid`, with the children `a` and `b`; under `east` is `c`, which peers with `mid`.
const NETWORK: &str = r#"
version = 1
link = [
    { from = "west1#1", to = "east#1", type = "core", underlay = "ipv6" },
    { from = "west2#2", to = "mid#1", type = "child", rate = "20mbit", settings = { admission = false } },
    { from = "mid#2", to = "a#1", type = "child" },
    { from = "b#1", to = "mid#3", type = "parent", mtu = 1400 },
    { from = "east#2", to = "c#1", type = "child" },
    { from = "mid#4", to = "c#2", type = "peer" },
]
settings.hummingbird = { freshness = "1s", burst = "10ms" }

[as]
west = { isd_as = "1-1", core = true, routers = ["west1", "west2"], settings.hummingbird.burst = "20ms" }
east = { isd_as = "2-1", core = true }
mid = { isd_as = "1-2" }
a = { isd_as = "1-3", hosts = ["alice"] }
b = { isd_as = "1-4", hosts = ["bob"], underlay = "ipv6" }
c = { isd_as = "2-2" }
"#;

fn plan(text: &str) -> Plan {
    Plan::new(text.parse().unwrap())
}

fn paths(plan: &Plan) -> Vec<PlannedPath> {
    let keys: Vec<HopKey> = (0..).zip(plan.network.ases()).map(|(n, _)| MasterKey::new([n; 16]).hop_key()).collect();
    plan.paths(&keys, UnixTime::from_secs(1_800_000_000)).unwrap()
}

#[test]
fn routes_have_no_valley_and_take_shortcuts() {
    let paths = paths(&plan(NETWORK));
    let between = |from, to| -> Vec<_> {
        let chosen = paths.iter().filter(|planned| (planned.from.as_str(), planned.to.as_str()) == (from, to));
        chosen
            .map(|planned| {
                let segments = planned.path.forwarding().segments.iter();
                (planned.route.as_str(), Vec::from_iter(segments.map(|segment| segment.hops.len())))
            })
            .collect()
    };
    assert_eq!(between("a", "b"), [("a 1>2 mid 3>1 b", vec![2, 2])]);
    assert_eq!(between("a", "mid"), [("a 1>2 mid", vec![2])]);
    assert_eq!(between("west", "east"), [("west 1>1 east", vec![2])]);
    assert_eq!(
        between("a", "c"),
        [("a 1>2 mid 4>2 c", vec![2, 1]), ("a 1>2 mid 1>2 west 1>1 east 2>1 c", vec![3, 2, 2])]
    );
    // Going down to c and across its peering link would make c carry its provider's traffic.
    assert_eq!(between("east", "mid"), [("east 1>1 west 2>1 mid", vec![2, 2])]);
}

#[test]
fn a_path_starts_at_the_router_of_its_first_link_and_has_the_least_mtu() {
    let paths = paths(&plan(NETWORK));
    let find = |route| &paths.iter().find(|planned| planned.route == route).unwrap().path;
    assert_eq!(find("west 1>1 east").next_hop().to_string(), "10.0.6.1:30042");
    assert_eq!(find("west 2>1 mid").next_hop().to_string(), "10.0.6.2:30042");
    assert_eq!(["west 2>1 mid", "west 1>1 east", "mid 3>1 b"].map(|route| find(route).mtu()), [1472, 1452, 1372]);
}

#[test]
fn the_topology_is_in_upstreams_format() {
    let interface = |local, remote, isd_as, link_to, mtu| {
        json!({"underlay": {"local": local, "remote": remote}, "isd_as": isd_as, "link_to": link_to,
               "remote_interface_id": 1, "mtu": mtu})
    };
    let expected = json!({
        "isd_as": "1-1", "attributes": ["core"], "mtu": 1472, "dispatched_ports": "all",
        "border_routers": {
            "west1": {"internal_addr": "10.0.6.1:30042", "interfaces": {
                "1": interface("[fd00:1:1::1]:50000", "[fd00:1:1::2]:50000", "2-1", "core", 1452)}},
            "west2": {"internal_addr": "10.0.6.2:30042", "interfaces": {
                "2": interface("10.1.2.1:50000", "10.1.2.2:50000", "1-2", "child", 1472)}},
        },
    });
    assert_eq!(plan(NETWORK).topology(5), expected);
}

#[test]
fn narrower_settings_override_wider_ones_key_by_key() {
    let plan = plan(NETWORK);
    let west2 = plan.routers().find(|router| router.name.as_str() == "west2").unwrap();
    let expected: toml::Table = r#"
        general = { id = "west2", config_dir = "." }
        hummingbird = { freshness = "3s", burst = "20ms" }
        links.2 = { rate = "20 Mbit/s", admission = false }"#
        .parse()
        .unwrap();
    assert_eq!(plan.router_config(west2, &toml! { hummingbird.freshness = "3s" }), expected);

    let west1 = plan.routers().find(|router| router.name.as_str() == "west1").unwrap();
    assert_eq!(plan.router_config(west1, &toml::Table::new())["links"], expected["links"]);
}

#[test]
fn the_largest_mesh_has_distinct_addresses_and_a_bounded_number_of_paths() {
    let mut text = String::from("version = 1\n");
    for n in 0..32 {
        text += &format!("[as.n{n}]\nisd_as = '1-{}'\ncore = true\nhosts = ['h{n}']\n", n + 1);
    }
    for (n, step) in (0..32).flat_map(|n| (1..=4).map(move |step| (n, step))) {
        text += &format!("[[link]]\nfrom = 'n{n}#{step}'\nto = 'n{}#1{step}'\ntype = 'core'\n", (n + step) % 32);
    }
    let plan = plan(&text);
    let link_ends = (0..128).flat_map(|link| [0, 1].map(|side| plan.link_address(link, side)));
    let addresses: BTreeSet<_> = plan.nodes().iter().map(|node| node.address).chain(link_ends).collect();
    assert_eq!(addresses.len(), 64 + 256);
    assert_eq!(paths(&plan).len(), 32 * 31 * 8);
}
