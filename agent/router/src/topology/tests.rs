//! No text here is a host name with a port, other than `localhost`, so nothing asks a name server.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const OURS: &str = "/border_routers/br1/interfaces/1";
const UNDERLAY: &str = "/border_routers/br1/interfaces/1/underlay";

fn sample() -> Value {
    let interface = |local: &str, remote: &str, link_to: &str| json!({"underlay": {"local": local, "remote": remote}, "isd_as": "1-ff00:0:111", "link_to": link_to, "mtu": 1472});
    json!({
        "isd_as": "1-ff00:0:110",
        "mtu": 1472,
        "attributes": ["core"],
        "dispatched_ports": "31000-32767",
        "control_service": {"cs1": {"addr": "192.0.2.10:30252"}, "cs2": {"addr": "192.0.2.11:30252"}},
        "discovery_service": {"cs1": {"addr": "192.0.2.10:30253"}},
        "border_routers": {
            "br1": {"internal_addr": "192.0.2.1:30042", "interfaces": {
                "1": interface("198.51.100.1:50000", "198.51.100.2:50000", "child"),
                "2": interface("[2001:db8::1]:50000", "[2001:db8::2]:50000", "core"),
            }},
            "br2": {"internal_addr": "192.0.2.2:30042", "interfaces": {
                "65535": interface("203.0.113.1:50000", "203.0.113.2:50000", "peer"),
            }},
        },
    })
}

/// The sample with one key set, whether it was there or not.
fn with(pointer: &str, value: Value) -> String {
    let (mut topology, (parent, key)) = (sample(), pointer.rsplit_once('/').unwrap());
    topology.pointer_mut(parent).unwrap()[key] = value;
    topology.to_string()
}

fn read(text: String) -> Result<(Topology, RouterView), String> {
    let path = Path::new("as/topology.json");
    let topology = Topology::parse(text, path).map_err(|fault| invalid(path, fault).to_string())?;
    let view = topology.router("br1").map_err(|error| error.to_string())?;
    Ok((topology, view))
}

fn first_interface(text: String) -> Interface {
    read(text).unwrap().1.interfaces[&InterfaceId(1)].clone()
}

fn socket(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

#[test]
fn a_router_sees_its_own_ends_and_its_siblings() {
    let (topology, view) = read(sample().to_string()).unwrap();
    assert_eq!(topology.isd_as.to_string(), "1-ff00:0:110");
    assert_eq!(topology.services[&Service::CONTROL], ["192.0.2.10:30252", "192.0.2.11:30252"].map(socket));
    assert_eq!(topology.services[&Service::DISCOVERY], [socket("192.0.2.10:30253")]);
    assert_eq!(view.internal, socket("192.0.2.1:30042"));

    let us = |local, remote| Owner::Us { local: socket(local), remote: socket(remote) };
    let seen: Vec<_> = view.interfaces.iter().map(|(id, it)| (id.0, it.link_type, it.owner)).collect();
    let expected = [
        (1, LinkType::Child, us("198.51.100.1:50000", "198.51.100.2:50000")),
        (2, LinkType::Core, us("[2001:db8::1]:50000", "[2001:db8::2]:50000")),
        (65535, LinkType::Peer, Owner::Sibling(socket("192.0.2.2:30042"))),
    ];
    assert_eq!(seen, expected);
    assert_eq!(topology.router("br2").unwrap().interfaces[&InterfaceId(1)].owner, Owner::Sibling(view.internal));
}

#[test]
fn every_spelling_of_the_local_end_is_read() {
    let remote = "198.51.100.2:50000";
    for (mut underlay, local) in [
        (json!({"public": "198.51.100.1:50001"}), "198.51.100.1:50001"),
        (json!({"public": "203.0.113.9:50001", "bind": "10.0.0.1"}), "10.0.0.1:50001"),
        (json!({"public": "203.0.113.9:50001", "bind": "10.0.0.1:7"}), "10.0.0.1:50001"),
        (json!({"public": "198.51.100.1:50001", "local": "", "bind": ""}), "198.51.100.1:50001"),
        (json!({"local": ":50001"}), "0.0.0.0:50001"),
        (json!({"local": "[::]:50001"}), "0.0.0.0:50001"),
        (json!({"local": "[::ffff:198.51.100.1]:50001"}), "198.51.100.1:50001"),
        (json!({"local": "localhost:50001", "provider": "udpip"}), "127.0.0.1:50001"),
    ] {
        underlay["remote"] = remote.into();
        let expected = Owner::Us { local: socket(local), remote: socket(remote) };
        assert_eq!(first_interface(with(UNDERLAY, underlay.clone())).owner, expected, "{underlay}");
    }
    let ipv6 = first_interface(with(UNDERLAY, json!({"local": ":1", "remote": "[2001:db8::9]:2"})));
    assert_eq!(ipv6.owner, Owner::Us { local: socket("[::]:1"), remote: socket("[2001:db8::9]:2") });
    let zoned = first_interface(with(UNDERLAY, json!({"local": "[2001:db8::8%absent]:1", "remote": "[fe80::9%7]:2"})));
    assert_eq!(zoned.owner, Owner::Us { local: socket("[2001:db8::8]:1"), remote: socket("[fe80::9%7]:2") });
}

#[test]
fn old_spellings_and_retired_keys_change_nothing() {
    let expected = read(sample().to_string()).unwrap().1;
    for (pointer, value) in [
        (&*format!("{OURS}/link_to"), json!("CHILD")),
        (&format!("{OURS}/bandwidth"), json!(1000)),
        ("/border_routers/br1/ctrl_addr", json!("192.0.2.1:30242")),
        ("/border_routers/br2/interfaces/65535/underlay", Value::Null),
        ("/border_routers/br3", json!({"internal_addr": "192.0.2.3:30042", "interfaces": null})),
        ("/colibri_service", json!({"co1": {"addr": "192.0.2.10:30257"}})),
        ("/timestamp", json!(168_570_123)),
        ("/control_service", Value::Null),
    ] {
        assert_eq!(read(with(pointer, value)).unwrap().1, expected, "{pointer}");
    }
}

#[test]
fn an_interface_has_its_own_bfd_settings() {
    let options = json!({"disable": false, "detect_mult": 5, "desired_min_tx_interval": "10ms"});
    let bfd = first_interface(with(&format!("{OURS}/bfd"), options)).bfd;
    assert_eq!((bfd.disable, bfd.detect_mult, bfd.desired_min_tx_interval.as_millis()), (Some(false), 5, 10));
}

#[test]
fn dispatched_ports_are_a_range_all_or_none() {
    let ports = |value| read(with("/dispatched_ports", value)).unwrap().0.dispatched_ports;
    assert_eq!([json!("1024-65535"), json!("7 - 7")].map(ports), [1024..=65535, 7..=7]);
    assert_eq!([json!("all"), json!("ALL")].map(ports), [1..=65535, 1..=65535]);
    assert_eq!([json!("-"), json!(""), Value::Null].map(ports), [0..=0, 0..=0, 0..=0]);
}

#[test]
fn a_fault_is_refused_by_its_key() {
    let another = || sample().pointer(OURS).unwrap().clone();
    let (local, remote) = (&*format!("{UNDERLAY}/local"), &*format!("{UNDERLAY}/remote"));
    for (pointer, value, advice) in [
        ("/isd_as", json!("1-0"), "wildcard"),
        ("/isd_as", json!("0-ff00:0:110"), "wildcard"),
        ("/isd_as", json!("1-ff00:110"), "1-ff00:110"),
        ("/dispatched_ports", json!("2-1"), "31000-32767"),
        ("/dispatched_ports", json!("0-9"), "31000-32767"),
        ("/dispatched_ports", json!("1-65536"), "31000-32767"),
        ("/control_service/cs1/addr", json!("192.0.2.10"), "with a port"),
        ("/border_routers/br1/internal_addr", json!("0.0.0.0:30042"), "in full"),
        ("/border_routers/br1/internal_addr", json!("192.0.2.1:0"), "in full"),
        ("/border_routers/br2/internal_addr", json!("192.0.2.1:30042"), "must differ"),
        ("/border_routers/br2/internal_addr", json!("[2001:db8::7]:30042"), "same IP version"),
        ("/border_routers/br1/interfaces/0", another(), "from 1 to 65535"),
        ("/border_routers/br1/interfaces/65536", another(), "expected u16"),
        ("/border_routers/br2/interfaces/1", another(), "no other in the AS"),
        ("/border_routers/br1/interfaces/3", another(), "choose another port"),
        (&format!("{OURS}/link_to"), json!("uncle"), "core, parent, child or peer"),
        (&format!("{OURS}/mtu"), json!(-1), "expected u32"),
        (&format!("{UNDERLAY}/provider"), json!("mpls"), "udpip"),
        (UNDERLAY, json!({"local": "192.0.2.1:30042", "remote": "192.0.2.9:1"}), "choose another port"),
        (remote, Value::Null, "is missing"),
        (remote, json!("198.51.100.2:65536"), "with a port"),
        (remote, json!("198.51.2:50000"), "is no address"),
        (remote, json!("198.051.100.2:50000"), "is no address"),
        (local, json!(""), "is missing"),
        (local, json!("198.51.100.1:0"), "needs a port"),
        (local, json!("[2001:db8::1]:1"), "IP version"),
    ] {
        let (error, key) = (read(with(pointer, value)).expect_err(pointer), pointer[1..].replace('/', "."));
        assert!(error.starts_with(&format!("as/topology.json: {key}")) && error.contains(advice), "{key}: {error}");
    }
}

#[test]
fn no_part_of_a_file_is_lost_in_silence() {
    let text = sample().to_string();
    for (text, cause) in [
        (text.replacen(r#""2":"#, r#""1":"#, 1), "duplicate"),
        (text.replacen("br2", "br1", 1), "duplicate"),
        (format!(r#"{text}, "dispatched_ports": "all"}}"#), "top level: trailing characters"),
        ("{}".to_owned(), "top level: missing field `isd_as`"),
        (r#"{"isd_as": "1-1",}"#.to_owned(), "top level: trailing comma at line 1"),
        (text.replace("br1", "br0"), r#"there is no "br1"; set general.id to one of: br0, br2"#),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children = value.as_object().into_iter().flatten();
    children.flat_map(|(key, child)| pointers(child, &format!("{at}/{key}"))).chain([at.to_owned()]).collect()
}

fn odd_values() -> Vec<Value> {
    let values =
        json!([null, true, 0, -1, 1e99, [], {}, "", "-", ":", ":0", ":1", "[]", "é:é", "1.2:3", "[::]:1", "core"]);
    let addresses = ["0.0.0.0:1", "192.0.2.1:30042", "198.51.100.1:50000", "[2001:db8::2]:50000"].map(Value::from);
    values.as_array().unwrap().iter().cloned().chain(addresses).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_edited_file_is_refused_or_gives_usable_links(
        edits in prop::collection::vec((select(pointers(&sample(), "")), select(odd_values())), 1..3),
    ) {
        let mut topology = sample();
        for (pointer, value) in edits {
            topology.pointer_mut(&pointer).into_iter().for_each(|old| *old = value.clone());
        }
        match read(topology.to_string()) {
            Err(error) => prop_assert!(error.starts_with("as/topology.json: ")),
            Ok((_, view)) => for interface in view.interfaces.values() {
                let (local, remote) = match interface.owner {
                    Owner::Us { local, remote } => (local, remote),
                    Owner::Sibling(sibling) => (view.internal, sibling),
                };
                prop_assert!(local.is_ipv4() == remote.is_ipv4() && !remote.ip().is_unspecified());
                prop_assert!(local.port() != 0 && remote.port() != 0);
            },
        }
    }

    #[test]
    fn a_file_that_was_cut_short_is_refused(end: Index) {
        let text = sample().to_string();
        prop_assert!(read(text[..end.index(text.len())].to_owned()).is_err());
    }
}
