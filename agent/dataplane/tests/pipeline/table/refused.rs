//! Rows of packets that go no further, and of frames that are not ours.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use etherparse::PacketBuilder;
use fulmar_dataplane::{Action, MAX_PACKET_LEN, Scmp, trace};
use fulmar_wire::{Flyover, InterfaceId, Protocol};

use super::Row;
use crate::draft::{Draft, arriving};
use crate::fixture::*;
use crate::underlay::edit_ipv4;

fn transit() -> Draft {
    Draft::through(PARENT, CHILD)
}

fn changed(mut frame: Vec<u8>, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    change(&mut frame);
    frame
}

pub fn frames() -> Vec<Row> {
    let pass = |name, frame| Row::new(name, frame, Action::Pass, "not_scion");
    let bad = |name, frame| Row::drop(name, frame, "bad_underlay");
    let (ipv4, ipv6) = (|| transit().frame(), || Draft::through(PARENT_V6, CHILD).frame());
    let between = |from, to| trace::frame(from, to, &transit().packet()).unwrap();
    let (local, remote) = ends(PARENT);
    let mapped = |host| (Ipv4Addr::new(10, 0, PARENT as u8, host).to_ipv6_mapped(), 50000 + u16::from(host)).into();
    let mut ssh = Vec::new();
    let tcp = PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4([10, 0, 0, 100], [10, 0, 0, 1], 64).tcp(40000, 22, 1, 512);
    tcp.write(&mut ssh, b"SSH-2.0-").unwrap();
    vec![
        pass("SSH", ssh),
        pass("ARP", changed(ipv4(), |frame| frame[13] = 0x06)),
        pass("two VLAN tags", changed(ipv4(), |frame| drop(frame.splice(12..12, [0x81, 0, 0, 5].repeat(2))))),
        pass("an Ethernet header alone", ipv4()[..14].to_vec()),
        pass("half a UDP header", ipv4()[..41].to_vec()),
        pass("half a UDP header on IPv6", ipv6()[..61].to_vec()),
        pass("TCP on a link's ports", edit_ipv4(ipv4(), |ip| ip.protocol = 6.into())),
        pass("a first fragment", edit_ipv4(ipv4(), |ip| ip.more_fragments = true)),
        pass("a last fragment", edit_ipv4(ipv4(), |ip| ip.fragment_offset = 1.try_into().unwrap())),
        pass("IPv4 options", edit_ipv4(ipv4(), |ip| ip.options = [1; 4].into())),
        pass("an IPv6 fragment header", changed(ipv6(), |frame| frame[20] = 44)),
        pass("IPv4 in IPv6's clothes", between(mapped(2), mapped(1))),
        pass("another local port", between(remote, (local.ip(), 53).into())),
        pass("another local address", between(remote, v4(3, 9, local.port()))),
        pass("a stranger on a link's port", between(v4(3, 9, remote.port()), local)),
        pass("the neighbour's other port", between((remote.ip(), 53).into(), local)),
        Row::new("another device", Draft::through(PARENT_ON_OTHER_DEVICE, CHILD).frame(), Action::Pass, "other_device"),
        bad("a wrong IPv4 checksum", changed(ipv4(), |frame| frame[24] ^= 1)),
        bad("a frame shorter than IPv4 says", changed(ipv4(), |frame| frame.truncate(frame.len() - 1))),
        bad("a frame shorter than IPv6 says", changed(ipv6(), |frame| frame.truncate(frame.len() - 1))),
        bad("IPv4 shorter than its header", edit_ipv4(ipv4(), |ip| ip.total_len = 19)),
        bad("UDP longer than IP", changed(ipv4(), |frame| frame[39] += 1)),
        bad("UDP shorter than its header", changed(ipv4(), |frame| frame[38..40].copy_from_slice(&[0, 7]))),
    ]
}

pub fn headers() -> Vec<Row> {
    let extension =
        |name, first, bytes: &[u8]| Row::drop(name, transit().carrying(first, bytes).frame(), "bad_extension");
    let packet = transit().reserved().packet();
    let mut rows = vec![
        Row::drop("a byte too long", transit().sized(MAX_PACKET_LEN + 1).frame(), "oversized"),
        Row::drop("as long as UDP allows", transit().sized(65_400).frame(), "oversized"),
        Row::drop("HdrLen inside the addresses", transit().edited(|packet| packet[5] = 8), "truncated"),
        Row::drop("HdrLen past the end", transit().edited(|packet| packet[5] = 255), "truncated"),
        Row::drop("next header 99", transit().carrying(Protocol(99), [0; 8]).frame(), "bad_next_header"),
        extension("no room for an extension", Protocol::HOP_BY_HOP, &[17]),
        extension("an extension past the end", Protocol::END_TO_END, &[17, 2, 0, 0, 0, 0, 0, 0]),
        extension("two hop-by-hop headers", Protocol::HOP_BY_HOP, &[200, 0, 0, 0, 17, 0, 0, 0]),
        extension("extensions out of order", Protocol::END_TO_END, &[200, 0, 0, 0, 17, 0, 0, 0]),
        Row::drop("path type 4", transit().edited(|packet| packet[8] = 4), "bad_path_type"),
    ];
    for len in 0..packet.len() {
        let (name, frame) = (format!("cut to {len} bytes"), arriving(PARENT, &packet[..len]));
        rows.push(match len < packet.len() - transit().payload.len() {
            true => Row::drop(&name, frame, "truncated"),
            false => Row::problem(&name, frame, "bad_length", 19, 0),
        });
    }
    rows
}

pub fn paths() -> Vec<Row> {
    let bad = |name, frame| Row::drop(name, frame, "bad_path");
    let with_meta = |draft: Draft, word: u32| {
        draft.edited(|packet| packet[draft.path_at()..][..4].copy_from_slice(&word.to_be_bytes()))
    };
    let standard = |draft, info: u32, hop: u32, [a, b, c]: [u32; 3]| {
        with_meta(draft, info << 30 | hop << 24 | a << 12 | b << 6 | c)
    };
    let reserved = |line: u32, lines: u32| with_meta(transit().reserved(), line << 22 | lines << 14);
    let crossover = || Draft::crossover(CHILD, CORE);
    let long = crossover().lengthened(30, 30).with(|it| it.slack_lines = 3);
    let second_flyover = crossover().reserved().with_hop(2, |hop| hop.flyover = Some(Flyover::default()));
    let full_segment = Draft::crossover(CHILD, SIBLING_CORE).reserved().lengthened(0, 40);
    let stranger = |name, draft: Draft, by| Row::drop(name, arriving(by, &draft.packet()), "not_from_sibling");
    vec![
        bad("no segments", standard(transit(), 0, 0, [0, 0, 0])),
        bad("an empty first segment", standard(transit(), 1, 1, [0, 3, 0])),
        bad("an empty second segment", standard(crossover(), 0, 1, [2, 0, 2])),
        bad("segments longer than the header", standard(transit(), 0, 1, [4, 0, 0])),
        bad("CurrHF past the end", standard(transit(), 0, 3, [3, 0, 0])),
        bad("CurrINF past the end", standard(transit(), 3, 1, [3, 0, 0])),
        bad("CurrHF before CurrINF", standard(crossover(), 1, 1, [2, 2, 0])),
        bad("CurrHF after CurrINF", standard(crossover(), 0, 2, [2, 2, 0])),
        bad("a segment of one hop", standard(crossover(), 0, 1, [3, 1, 0])),
        bad("65 hops", standard(long, 0, 31, [32, 33, 0])),
        bad("peering on one segment", transit().with(|it| it.path.segments[0].info.peering = true).frame()),
        bad("CurrHF inside a hop field", reserved(4, 11)),
        bad("CurrHF at a flyover's own bytes", reserved(6, 11)),
        bad("a flyover across the segment's end", reserved(3, 7)),
        bad("a flyover on the second field of a crossover", second_flyover.frame()),
        bad("a flyover that the next segment has no room for", full_segment.frame()),
        stranger("transit from a host", Draft::through(SIBLING_PARENT, CHILD), LOCAL),
        stranger("transit from the wrong sibling", Draft::through(SIBLING_PARENT, CHILD), DOWN_SIBLING_CHILD),
        stranger("transit that claims our own interface", transit(), SIBLING_PARENT),
        stranger("transit that claims no known interface", Draft::through(UNKNOWN, CHILD), LOCAL),
        stranger("a segment change from a host", Draft::crossover(SIBLING_CHILD, CORE).reserved(), LOCAL),
    ]
}

/// An error that points at a hop field.
fn at_hop(name: &str, draft: Draft, reason: &'static str, code: u8, hop: usize) -> Row {
    Row::problem(name, draft.frame(), reason, code, draft.hop_at(hop))
}

pub fn problems() -> Vec<Row> {
    let source = |name, draft: Draft, pointer| Row::problem(name, draft.frame(), "bad_source", 33, pointer);
    let destination = |name, draft: Draft, pointer| Row::problem(name, draft.frame(), "bad_destination", 34, pointer);
    let (outbound, inbound) = (|| Draft::through(LOCAL, PARENT), || Draft::through(PARENT, LOCAL));
    let expired = |draft: Draft, hop| draft.with_hop(hop, |hop| hop.exp_time = 1);
    let elsewhere = |draft: Draft| draft.with(|it| it.ingress = PARENT2);
    let mapped = IpAddr::from(Ipv4Addr::new(10, 0, 0, 100).to_ipv6_mapped());
    let valley = Draft::crossover(PARENT, PARENT2).reserved();
    vec![
        at_hop("an expired hop", expired(transit(), 1), "hop_expired", 52, 1),
        at_hop("an expired reserved hop", expired(transit().reserved(), 1), "hop_expired", 52, 1),
        at_hop("an expired second field", expired(Draft::crossover(CHILD, CORE).reserved(), 2), "hop_expired", 52, 2),
        at_hop("expiry comes before the ingress", elsewhere(expired(transit(), 1)), "hop_expired", 52, 1),
        at_hop("another ingress", elsewhere(transit()), "wrong_ingress", 49, 1),
        at_hop("another ingress, flipped", elsewhere(transit().against()), "wrong_ingress", 50, 1),
        Row::problem("a byte past PayloadLen", transit().edited(|packet| packet.push(0)), "bad_length", 19, 0),
        source("a host that claims another AS", outbound().with(|it| it.source.isd_as = SOURCE_AS), 20),
        source("a neighbour that claims our AS", transit().with(|it| it.source.isd_as = OUR_AS), 20),
        source("a mapped source", outbound().with(|it| it.source.host = mapped.into()), 0),
        Row::problem("a source of no known type", outbound().edited(|packet| packet[9] = 0x08), "bad_source", 33, 0),
        destination("from a host to our own AS", outbound().with(|it| it.destination.isd_as = OUR_AS), 12),
        destination("for us before the last hop", transit().reserved().with(|it| it.destination.isd_as = OUR_AS), 12),
        destination("for others at the last hop", inbound().with(|it| it.destination.isd_as = DESTINATION_AS), 12),
        destination("to 0.0.0.0", inbound().for_host(IpAddr::from(Ipv4Addr::UNSPECIFIED)), 0),
        destination("to ::", inbound().for_host(IpAddr::from(Ipv6Addr::UNSPECIFIED)), 0),
        destination("to a mapped address", inbound().for_host(mapped), 0),
        Row::problem("to no known type", inbound().edited(|packet| packet[9] = 0x80), "bad_destination", 34, 0),
        at_hop("an unknown egress", Draft::through(PARENT, UNKNOWN), "unknown_egress", 50, 1),
        at_hop("a valley", Draft::through(PARENT, PARENT2).reserved(), "bad_link_types", 48, 1),
        Row::problem("a valley of two segments", valley.frame(), "bad_segment_change", 53, valley.path_at() + 20),
        at_hop("an unknown egress, flipped", Draft::through(PARENT, UNKNOWN).against(), "unknown_egress", 49, 1),
        at_hop("an unknown egress after a change", Draft::crossover(CHILD, UNKNOWN), "unknown_egress", 50, 2),
        at_hop("from a host to a sibling", Draft::through(LOCAL, SIBLING_CORE), "unknown_egress", 50, 0),
        at_hop("from sibling to sibling", Draft::through(SIBLING_PARENT, SIBLING_CHILD), "unknown_egress", 50, 1),
    ]
}

pub fn forgeries() -> Vec<Row> {
    let forged = |name, draft, hop| at_hop(name, draft, "bad_mac", 51, hop);
    let reserved = || transit().reserved();
    let flipped_bit = |name: &str, draft: &Draft, at: usize, hop| {
        let name = format!("{name}: a bit of byte {at}");
        Row::problem(&name, draft.edited(|packet| packet[at] ^= 1), "bad_mac", 51, draft.hop_at(hop))
    };
    let wrong_key = || reserved().with(|it| it.flyover_keys = &OTHER_KEYS);
    let mut rows = vec![
        forged("another AS's hop key", transit().with(|it| it.hop_keys = &OTHER_KEYS), 1),
        forged("a good flyover on a forged hop", reserved().with(|it| it.hop_keys = &OTHER_KEYS), 1),
        forged("another AS's secret", wrong_key(), 1),
        forged("forged and stale", wrong_key().sent_at(NOW - 10 * SECOND), 1),
        forged("a key for another ingress", reserved().with_terms(|it| it.ingress = InterfaceId(PARENT2)), 1),
        forged("a key for another egress", reserved().with_terms(|it| it.egress = InterfaceId(CHILD2)), 1),
        forged(
            "a key for half a crossover",
            Draft::crossover(CHILD, CORE).reserved().with_terms(|it| it.egress = InterfaceId::INTERNAL),
            1,
        ),
        at_hop("a retired secret", reserved().with_terms(|it| it.start -= 20_000), "unknown_secret", 51, 1),
    ];

    // Each of these packets was forwarded by an earlier row, so the caches hold its untouched twin.
    let (plain, info, hop) = (transit(), transit().path_at() + 4, transit().hop_at(1));
    let covered = [info + 2, info + 3, info + 7, hop + 1, hop + 4, hop + 5].into_iter().chain(hop + 6..hop + 12);
    rows.extend(covered.map(|at| flipped_bit("a hop field", &plain, at, 1)));

    let (stamp, hop) = (reserved().path_at() + 4, reserved().hop_at(1));
    let covered = (12..20).chain(stamp + 3..stamp + 8).chain(hop + 6..hop + 20);
    rows.extend(covered.map(|at| flipped_bit("a flyover", &reserved(), at, 1)));

    let crossover = Draft::crossover(CHILD, CORE).reserved();
    rows.push(flipped_bit("the second field of a crossover", &crossover, crossover.hop_at(2) + 11, 2));
    let longer = reserved().edited(|packet| {
        packet.push(0);
        packet[7] += 1;
    });
    rows.push(Row::problem("a reserved packet made longer", longer, "bad_mac", 51, hop));
    rows
}

pub fn by_the_link() -> Vec<Row> {
    let down = |name, egress, kind| Row {
        scmp: Some(Scmp { kind, code: 0, pointer: 0 }),
        ..Row::agent(name, Draft::through(PARENT, egress).reserved().frame(), "link_down")
    };
    let slow = || Draft::through(PARENT, CHILD_64_KBIT);
    vec![
        down("our link is down", CHILD_DOWN, 5),
        down("the sibling is down", DOWN_SIBLING_CHILD, 6),
        Row::drop("a byte over the MTU", Draft::through(PARENT, CHILD_MTU_1500).sized(1473).frame(), "too_big"),
        Row::forward("the packet that fills a slow link", slow(), "best_effort"),
        Row::drop("the next one", slow().frame(), "link_full"),
        Row::forward("a reserved one", slow().reserved(), "reserved"),
    ]
}
