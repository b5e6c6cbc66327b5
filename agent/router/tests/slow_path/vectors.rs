//! Replies against those that Hummingbird's reference router was recorded sending.

use std::net::SocketAddr;
use std::time::Duration;

use fulmar_dataplane::{KeySet, Link, LinkId};
use fulmar_keys::SecretSchedule;
use fulmar_wire::scmp::Message;
use fulmar_wire::{ForwardingPath, Header, InfoField, MasterKey, Packet, Path, UnixTime};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::network::Router;

/// The reference's reply has a SegID that the previous AS refuses. Ours has the one that the packet came with.
const SEGMENT_ID_DIFFERS: [&str; 4] = [
    "bad-aggmac-against-consdir",
    "bad-mac-key-in-construction-order",
    "unknown-egress-against-consdir",
    "traceroute-against-consdir",
];

/// The flyover had verified, so our reply and quote have the plain hop MAC where the reference leaves the aggregate.
const MAC_DIFFERS: [&str; 5] = [
    "unknown-egress-consdir",
    "unknown-egress-against-consdir",
    "traceroute-ingress",
    "traceroute-egress",
    "traceroute-against-consdir",
];

fn get<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

fn our_reply(case: &Value) -> Vec<u8> {
    let at = |machine: u8, port| SocketAddr::from(([203, 0, 113, machine], port));
    let (router, internal) = (&case["router"], at(1, 30042));
    let mut links = vec![Link::new(LinkId::Internal, internal, None)];
    for interface in router["interfaces"].as_array().unwrap() {
        assert_eq!(interface["owner"], "self");
        let id = get(&interface["id"]);
        let link = Link::new(LinkId::External(id), at(2, id.0), Some(at(3, id.0)));
        links.push(Link { interfaces: vec![(id, get(&interface["link_type"]))], ..link });
    }
    let keys = KeySet::derive(&MasterKey::new(bytes(&router["master_key"])), SecretSchedule::default());
    let mut ours = Router::new(get(&router["isd_as"]), keys, links);
    ours.profile.address = get(&router["host_addr"]);

    let (from, to) = match get(&case["ingress"]["interface"]) {
        0 => (at(4, 31000), internal),
        interface => (at(3, interface), at(2, interface)),
    };
    let now = UnixTime::from_secs(get(&case["now"]["sec"])) + Duration::from_nanos(get(&case["now"]["nsec"]));
    let sent = ours.receive(from, to, &bytes(&case["packet_in"]), now, 0).unwrap();
    assert_eq!(sent.to, from);
    sent.packet
}

fn path(packet: &[u8]) -> ForwardingPath {
    let Ok(Path::Forwarding(path)) = Packet::parse_partial(packet).unwrap().header.path() else { panic!() };
    path
}

/// The reference's reply, changed where ours differs on purpose.
fn corrected(case: &Value, name: &str) -> Vec<u8> {
    let (reply, request) = (bytes(&case["expect"]["reply"]), bytes(&case["packet_in"]));
    let (packet, arrived) = (Packet::parse(&reply).unwrap(), path(&request));
    let (mut path, message) = (path(&reply), packet.scmp().unwrap());
    let mut quote = if let Message::Error(_, quote) = message { quote.to_vec() } else { Vec::new() };

    if name.starts_with("traceroute") {
        path.hops_mut().for_each(|hop| (hop.ingress_alert, hop.egress_alert) = (false, false));
    }
    if MAC_DIFFERS.contains(&name) {
        let ((&arrived_info, hop), (sent_back, _)) = (arrived.current().unwrap(), path.current().unwrap());
        // Against construction direction, the reference's SegID is the verified one with the aggregate xored in.
        let seg_id = if arrived_info.cons_dir { arrived_info.seg_id } else { sent_back.seg_id ^ hop.mac.chain() };
        let key = MasterKey::new(bytes(&case["router"]["master_key"])).hop_key();
        let plain = key.mac(&InfoField { seg_id, ..arrived_info }, hop);
        path.hops_mut().find(|field| field.mac == hop.mac).unwrap().mac = plain;
        if let Some(at) = quote.windows(6).position(|bytes| bytes == hop.mac.0) {
            quote[at..at + 6].copy_from_slice(&plain.0);
        }
    }
    assert_eq!(SEGMENT_ID_DIFFERS.contains(&name), case["expect"]["reply_reaches_source"] == false, "{name}");
    if SEGMENT_ID_DIFFERS.contains(&name) {
        path.current_mut().unwrap().0.seg_id = arrived.current().unwrap().0.seg_id;
        // The reference's quote gives away two bytes of the flyover MAC that it expected.
        if name.starts_with("bad-") {
            quote = request;
        }
    }

    let message = if let Message::Error(problem, _) = message { Message::Error(problem, &quote) } else { message };
    Header { path: path.into(), ..packet.header.decode().unwrap() }.build_scmp(&message, None).unwrap()
}

#[test]
fn replies_are_the_references_but_for_its_defects() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/vectors/hummingbird.json");
    if !std::fs::exists(file).unwrap() {
        return eprintln!("skipped: ../shared/vectors/hummingbird.json is missing");
    }
    let vectors: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let cases = ["packets", "quirks"].into_iter().flat_map(|section| vectors[section].as_array().unwrap());
    let (mut replies, mut differing) = (0, Vec::new());
    for case in cases {
        let (name, _step) = case["name"].as_str().unwrap().split_once('/').unwrap();
        if case["expect"]["verdict"] == "panic" {
            assert_eq!(Packet::parse(&our_reply(case)).unwrap().scmp().unwrap().type_and_code(), [4, 52]);
        } else if case["expect"]["reply"].is_string() {
            replies += 1;
            let (ours, expected) = (hex::encode(our_reply(case)), hex::encode(corrected(case, name)));
            differing.extend((ours != expected).then(|| format!("{name}:\n{ours}\n{expected}")));
        }
    }
    assert_eq!((replies, differing.join("\n").as_str()), (23, ""));
}
