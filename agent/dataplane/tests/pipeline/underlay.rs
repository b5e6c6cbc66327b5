//! The Ethernet, IP and UDP headers that the pipeline writes, as an independent parser reads them.

use std::net::{IpAddr, SocketAddr};

use etherparse::checksum::Sum16BitWords;
use etherparse::{Ipv4Header, LinkSlice, NetSlice, SlicedPacket, TransportSlice};
use fulmar_dataplane::trace::{self, Outcome, SOME_NEXT_HOP};
use fulmar_dataplane::{Action, MAX_PACKET_LEN, NextHop};

use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::Rig;

const ETHERNET_LEN: usize = 14;

/// The frame is well formed, ends with its datagram, and goes from `source` to `destination`.
#[track_caller]
pub fn assert_underlay(name: &str, outcome: &Outcome, source: SocketAddr, destination: SocketAddr) {
    let SlicedPacket {
        link: Some(LinkSlice::Ethernet2(ethernet)), net, transport: Some(TransportSlice::Udp(udp)), ..
    } = SlicedPacket::from_ethernet(&outcome.frame).unwrap()
    else {
        panic!("{name}: not UDP over Ethernet");
    };
    let (from, to, ip_len, hop_limit, traffic_class): (IpAddr, IpAddr, _, _, _) = match net {
        Some(NetSlice::Ipv4(ip)) => {
            let header = ip.header().to_header();
            assert_eq!(header.header_checksum, header.calc_header_checksum(), "{name}: IPv4 checksum");
            assert!(header.dont_fragment && !header.is_fragmenting_payload(), "{name}: {header:?}");
            assert_eq!(udp.checksum(), 0, "{name}: UDP checksum over IPv4");
            let tos = header.dscp.value() << 2 | header.ecn.value();
            (header.source.into(), header.destination.into(), header.total_len, header.time_to_live, tos)
        }
        Some(NetSlice::Ipv6(ip)) => {
            let header = ip.header().to_header();
            let checksum = udp.to_header().calc_checksum_ipv6(&header, udp.payload()).unwrap();
            assert_eq!(udp.checksum(), checksum, "{name}: UDP checksum");
            let len = 40 + header.payload_length;
            (header.source.into(), header.destination.into(), len, header.hop_limit, header.traffic_class)
        }
        _ => panic!("{name}: not IP"),
    };
    assert_eq!(
        (ethernet.source(), ethernet.destination()),
        (SOME_NEXT_HOP.source, SOME_NEXT_HOP.destination),
        "{name}"
    );
    assert_eq!(
        ((from, udp.source_port()).into(), (to, udp.destination_port()).into()),
        (source, destination),
        "{name}"
    );
    assert_eq!((hop_limit, traffic_class), (64, if outcome.verdict.priority() { 46 << 2 } else { 0 }), "{name}");
    assert_eq!(outcome.frame.len(), ETHERNET_LEN + usize::from(ip_len), "{name}: bytes after the IP packet");
    assert!(outcome.frame.ends_with(udp.payload()) && udp.payload() == outcome.packet(), "{name}: UDP length");
}

/// Changes a frame's IPv4 header, and keeps its checksum right.
pub fn edit_ipv4(frame: Vec<u8>, edit: impl FnOnce(&mut Ipv4Header)) -> Vec<u8> {
    let (mut header, rest) = Ipv4Header::from_slice(&frame[ETHERNET_LEN..]).unwrap();
    edit(&mut header);
    header.header_checksum = header.calc_header_checksum();
    [&frame[..ETHERNET_LEN], &header.to_bytes(), rest].concat()
}

/// The draft's frame with each UDP checksum that its link may see.
pub fn with_each_checksum(draft: &Draft) -> Vec<(&'static str, Vec<u8>)> {
    let (frame, len) = (draft.frame(), draft.packet().len());
    let ipv4 = ends(draft.ingress).0.is_ipv4();
    let addresses = if ipv4 { &frame[26..34] } else { &frame[22..54] };
    let pseudo_header = Sum16BitWords::new().add_slice(addresses).add_2bytes([0, 17]);
    let unfinished = !pseudo_header.add_2bytes((len as u16 + 8).to_be_bytes()).ones_complement();
    let with = |checksum: u16| [&frame[..frame.len() - len - 2], &checksum.to_ne_bytes(), &draft.packet()].concat();
    let mut frames = vec![("valid", frame.clone()), ("unfinished", with(unfinished))];
    frames.extend(ipv4.then(|| ("zero", with(0))));
    frames
}

#[track_caller]
fn assert_forwards(rig: &mut Rig, name: &str, draft: &Draft, frame: &[u8]) {
    let (outcome, (local, remote)) = (rig.run(frame), ends(draft.egress));
    assert_eq!(outcome.verdict.action(), Action::Forward, "{name}: {:?}", outcome.verdict);
    assert!(outcome.packet() == draft.forwarded(), "{name}: the SCION packet");
    assert_underlay(name, &outcome, local, remote);
}

pub const FAMILIES: [(u16, u16); 4] = [(PARENT, CHILD), (PARENT, CHILD_V6), (PARENT_V6, CHILD), (PARENT_V6, CHILD_V6)];

#[test]
fn checksums_come_out_valid_whatever_came_in() {
    let mut rig = Rig::new(router());
    // Around the chunks of the checksum helper, the kernel's first buffer and its pages.
    let lens =
        [512, 1024, 1500, 3456, 3520, 4096, 7616, 8192, MAX_PACKET_LEN - 3].into_iter().flat_map(|n| n - 3..=n + 3);
    for len in lens.rev() {
        for (ingress, egress) in FAMILIES {
            let draft = Draft::through(ingress, egress);
            let draft = if len % 3 == 0 { draft.against() } else { draft.reserved() }.sized(len);
            for (checksum, frame) in with_each_checksum(&draft) {
                let name = format!("{len} bytes from {ingress} to {egress}, {checksum} checksum");
                assert_forwards(&mut rig, &name, &draft, &frame);
            }
        }
    }
}

#[test]
fn a_checksum_that_sums_to_zero_is_sent_as_all_ones() {
    let mut rig = Rig::new(router());
    let checksum = |outcome: Outcome| [outcome.frame[60], outcome.frame[61]];
    let draft = Draft::through(PARENT, CHILD_V6).with(|it| it.payload[8..10].fill(0));
    let balance = checksum(rig.run(&draft.frame()));
    let draft = draft.with(|it| it.payload[8..10].copy_from_slice(&balance));
    for (name, frame) in with_each_checksum(&draft) {
        assert_eq!(checksum(rig.run(&frame)), [0xff; 2], "{name}");
    }
}

#[test]
fn bytes_after_the_datagram_are_cut_off() {
    let mut rig = Rig::new(router());
    for (len, trailer) in [(130, 1), (131, 18), (200, 3000), (200, 9000), (3400, 200), (8001, 1), (5000, 5000)] {
        for (ingress, egress) in FAMILIES {
            let draft = Draft::through(ingress, egress).reserved().sized(len);
            for (checksum, frame) in with_each_checksum(&draft) {
                let name = format!("{len}+{trailer} bytes from {ingress} to {egress}, {checksum} checksum");
                let frame = [frame, vec![0xee; trailer]].concat();
                assert_forwards(&mut rig, &name, &draft, &frame);
                if ingress == PARENT {
                    let inside_ip = edit_ipv4(frame, |ip| ip.total_len += trailer as u16);
                    assert_forwards(&mut rig, &name, &draft, &inside_ip);
                }
            }
        }
    }
}

#[test]
fn a_sender_cannot_choose_the_dscp_or_ttl() {
    let mut rig = Rig::new(router());
    let draft = Draft::through(PARENT, CHILD);
    let marked = edit_ipv4(draft.frame(), |ip| (ip.dscp, ip.time_to_live) = (46.try_into().unwrap(), 1));
    assert_forwards(&mut rig, "marked by its sender", &draft, &marked);

    rig.reset(router_with(|it| it.policy.dscp = 10), NOW);
    assert_eq!(rig.run(&draft.reserved().frame()).frame[ETHERNET_LEN + 1], 10 << 2);
}

#[test]
fn the_mtu_counts_the_headers_of_the_egress_link() {
    let mut rig =
        Rig::new(router_with(|it| link(it, CHILD_V6).next_hop = Some(NextHop { mtu: 1500, ..SOME_NEXT_HOP })));
    let reasons = [1452, 1453].map(|len| rig.reason(&Draft::through(PARENT, CHILD_V6).sized(len)));
    assert_eq!(reasons, ["best_effort", "too_big"]);
}

#[test]
fn an_as_may_be_ipv6_inside() {
    let (internal, host) = (v6(0, 1, 30042), v6(0, 100, 31000));
    let mut rig = Rig::new(router_with(|it| {
        link(it, LOCAL).local = internal;
        it.hosts = [(host.ip(), SOME_NEXT_HOP)].into();
    }));
    let inbound = Draft::through(PARENT, LOCAL).for_host(host.ip()).reserved();
    let outcome = rig.run(&inbound.frame());
    assert_eq!(outcome.packet(), inbound.forwarded());
    assert_underlay("to a host", &outcome, internal, host);

    let outbound = Draft::through(LOCAL, PARENT).reserved();
    assert_forwards(&mut rig, "from a host", &outbound, &trace::frame(host, internal, &outbound.packet()).unwrap());
}
