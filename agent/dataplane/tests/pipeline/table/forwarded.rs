//! Rows of packets that go on, by the pipeline or by the agent.

use fulmar_dataplane::{Action, MAX_PACKET_LEN};
use fulmar_wire::{Bandwidth, Flyover, Header, HostAddr, OneHopPath, Path, Protocol, Service};

use super::Row;
use crate::draft::{Draft, arriving, to_port};
use crate::fixture::*;

pub fn routes() -> Vec<Row> {
    let transit = || Draft::through(PARENT, CHILD);
    let far_v6 = v6(1, 1, 0).ip();
    let routes = [
        ("from a host", Draft::through(LOCAL, PARENT)),
        ("to a host", Draft::through(PARENT, LOCAL)),
        ("transit", transit()),
        ("to a sibling", Draft::through(PARENT, SIBLING_CHILD)),
        ("from a sibling", Draft::through(SIBLING_PARENT, CHILD)),
        ("segment change", Draft::crossover(CHILD, CORE)),
        ("segment change, to a sibling", Draft::crossover(CHILD, SIBLING_CORE)),
        ("segment change, from a sibling", Draft::crossover(SIBLING_CHILD, CORE)),
        ("to a peer", Draft::peering(CHILD, PEER)),
        ("from a peer", Draft::peering(PEER, CHILD)),
        ("to a sibling's peer", Draft::peering(CHILD, SIBLING_PEER)),
        ("from a sibling's peer", Draft::peering(SIBLING_PEER, CHILD)),
        ("IPv4 to IPv6", Draft::through(PARENT, CHILD_V6)),
        ("IPv6 to IPv4", Draft::through(PARENT_V6, CHILD)),
        ("IPv6, with the flyover moved", Draft::crossover(SIBLING_CHILD, CHILD_V6)),
        ("IPv6 hosts", Draft::through(LOCAL, CHILD).for_host(far_v6).with(|it| it.source.host = far_v6.into())),
        ("to a service elsewhere", transit().for_host(HostAddr::Service(Service::CONTROL))),
        ("late in a long segment", transit().lengthened(38, 0)),
        ("64 hops", Draft::crossover(CHILD, SIBLING_CORE).lengthened(30, 30)),
        ("no payload", transit().carrying(Protocol::UDP, [])),
        ("an experimental protocol", transit().carrying(Protocol(253), [1])),
        ("another experimental protocol", transit().carrying(Protocol(254), [1])),
        ("BFD on a full path", transit().carrying(Protocol::BFD, [0; 24])),
        ("a jumbo frame", transit().sized(8900)),
        ("a sibling's alert", Draft::through(PARENT, SIBLING_CHILD).with_hop(1, |hop| hop.egress_alert = true)),
    ];
    let mut rows = Vec::new();
    for (name, draft) in routes {
        let flipped = draft.clone().against();
        // An alert's flag names the other interface once the direction is flipped.
        let flipped = flipped.with_hop(1, |hop| std::mem::swap(&mut hop.ingress_alert, &mut hop.egress_alert));
        for (name, draft) in [(name.to_owned(), draft), (format!("{name}, flipped"), flipped)] {
            rows.push(Row::forward(&name, draft.clone(), "best_effort"));
            rows.push(Row::forward(&format!("{name}, no flyover"), draft.clone().hummingbird(), "best_effort"));
            rows.push(Row::forward(&format!("{name}, reserved"), draft.reserved(), "reserved"));
        }
    }
    let after_flyovers = transit().reserved().lengthened(3, 0);
    let after_flyovers = [0, 2]
        .into_iter()
        .fold(after_flyovers, |it, hop| it.with_hop(hop, |hop| hop.flyover = Some(Flyover::default())));
    rows.extend([
        Row::forward("behind hop fields of both sizes", after_flyovers, "reserved"),
        Row::forward("the longest packet", transit().reserved().sized(MAX_PACKET_LEN), "reserved"),
        Row::forward("the longest header", Draft::crossover(CHILD, CORE).reserved().lengthened(37, 38), "reserved"),
        Row::forward("the last ResID", transit().reserving((1 << 22) - 1, Bandwidth::from_mbps(1)), "reserved"),
        Row::forward("slack on a standard path", transit().with(|it| it.slack_lines = 3), "best_effort"),
        Row::forward("EPIC, far from the end", transit().lengthened(0, 1).with(|it| it.epic = true), "best_effort"),
        Row::forward("exactly the MTU", Draft::through(PARENT, CHILD_MTU_1500).sized(1472), "best_effort"),
    ]);
    rows
}

/// The bytes go on exactly as they would with priority.
pub fn demotions() -> Vec<Row> {
    let reserved = || Draft::through(PARENT, CHILD).reserved();
    let early = reserved().with_terms(|terms| terms.start = NOW.wire_secs() + 1).sent_at(NOW + SECOND);
    vec![
        Row::forward("sent long ago", reserved().sent_at(NOW - 10 * SECOND), "stale"),
        Row::forward("sent in the future", reserved().sent_at(NOW + 10 * SECOND), "stale"),
        Row::forward("before the start", early, "reservation_early"),
        Row::forward("after the end", reserved().with_terms(|terms| terms.duration = 99), "reservation_expired"),
        Row::forward("more than the burst", reserved().reserving(8, Bandwidth::from_kbps(1)), "over_rate"),
        Row::forward("no bandwidth at all", reserved().reserving(9, Bandwidth::ZERO), "over_rate"),
        Row::forward("slack after the path", reserved().with(|it| it.slack_lines = 1), "padded"),
        Row::forward(
            "stale, to a sibling",
            Draft::crossover(CHILD, SIBLING_CORE).reserved().sent_at(NOW - 10 * SECOND),
            "stale",
        ),
    ]
}

pub fn deliveries() -> Vec<Row> {
    let inbound = |protocol, payload: &[u8]| Draft::through(PARENT, LOCAL).carrying(protocol, payload);
    let udp = |port| inbound(Protocol::UDP, &to_port(port, 8));
    // Type, code, checksum, identifier 32000, sequence number.
    let scmp = |kind| inbound(Protocol::SCMP, &[kind, 0, 0x7d, 0x01, 0x7d, 0x00, 0, 1]);
    let extended = |first, headers: &[u8]| inbound(first, &[headers, &to_port(31007, 8)].concat());
    let far_extension = [&[201, 255][..], &[0; 1022], &[17, 255], &[0; 1022]].concat();
    let relayed = |row| Row { action: Action::Agent, ..row };
    vec![
        Row::deliver("below the dispatched ports", udp(30999), DISPATCHER_PORT),
        Row::deliver("the first dispatched port", udp(31000), 31000),
        Row::deliver("the last dispatched port", udp(32767), 32767),
        Row::deliver("above the dispatched ports", udp(32768), DISPATCHER_PORT),
        Row::deliver("TCP", inbound(Protocol::TCP, &to_port(31005, 20)), 31005),
        Row::deliver("an unknown protocol", inbound(Protocol(253), &to_port(31005, 20)), DISPATCHER_PORT),
        Row::deliver("an echo request", scmp(128), DISPATCHER_PORT),
        Row::deliver("an echo reply", scmp(129), 32000),
        Row::deliver("a traceroute request", scmp(130), DISPATCHER_PORT),
        Row::deliver("a traceroute reply", scmp(131), 32000),
        Row::deliver("behind a hop-by-hop header", extended(Protocol::HOP_BY_HOP, &[17, 0, 0, 0]), 31007),
        Row::deliver("behind an end-to-end header", extended(Protocol::END_TO_END, &[17, 1, 1, 4, 0, 0, 0, 0]), 31007),
        Row::deliver("behind the longest extensions", extended(Protocol::HOP_BY_HOP, &far_extension), 31007),
        Row::deliver("behind slack", udp(31000).with(|it| it.slack_lines = 9), 31000),
        relayed(Row::deliver("an unresolved host", udp(31000).for_host(v4(0, 101, 0).ip()), 31000)),
        relayed(Row::deliver("a host of the other IP version", udp(31000).for_host(v6(0, 101, 0).ip()), 31000)),
        relayed(Row::forward("an unresolved link", Draft::through(PARENT, CHILD_UNRESOLVED).reserved(), "reserved")),
        Row::agent("an SCMP error", scmp(4).frame(), "scmp_error"),
        Row::agent("a service", udp(0).for_host(HostAddr::Service(Service::CONTROL)).frame(), "service"),
        Row::drop("half a UDP header", inbound(Protocol::UDP, &to_port(31000, 7)).frame(), "truncated"),
        Row::drop("half a TCP header", inbound(Protocol::TCP, &to_port(31000, 19)).frame(), "truncated"),
    ]
}

pub fn for_the_agent() -> Vec<Row> {
    let transit = || Draft::through(PARENT, CHILD);
    let pathless = |interface, path: Path, protocol| {
        let header = Header::new(transit().source, transit().destination, path);
        arriving(interface, &header.build(protocol, &[0; 24]).unwrap())
    };
    let alert = |name, plain: Draft, (ingress_alert, egress_alert), reason| {
        let alerted = plain.with_hop(1, |hop| (hop.ingress_alert, hop.egress_alert) = (ingress_alert, egress_alert));
        Row::agent(name, alerted.frame(), reason)
    };
    let stun = [&[0, 1, 0, 0, 0x21, 0x12, 0xa4, 0x42][..], &[7; 12]].concat();
    let epic = transit().with(|it| it.epic = true);
    vec![
        Row {
            packet: Some(transit().packet()),
            ..alert("an ingress alert", transit(), (true, false), "ingress_alert")
        },
        Row { packet: Some(transit().packet()), ..alert("an egress alert", transit(), (false, true), "egress_alert") },
        alert("both alerts", transit().reserved(), (true, true), "ingress_alert"),
        alert("an ingress alert, flipped", transit().against(), (false, true), "ingress_alert"),
        alert("an egress alert, flipped", transit().against(), (true, false), "egress_alert"),
        Row::agent("STUN from a host", arriving(LOCAL, &stun), "stun"),
        Row::drop("STUN from outside", arriving(PARENT, &stun), "truncated"),
        Row::agent("BFD from a sibling", pathless(SIBLING_CORE, Path::Empty, Protocol::BFD), "bfd"),
        Row::agent("BFD from a neighbour", pathless(CORE, OneHopPath::default().into(), Protocol::BFD), "bfd"),
        Row::agent("a beacon", pathless(CORE, OneHopPath::default().into(), Protocol::UDP), "one_hop"),
        Row::drop("data on an empty path", pathless(LOCAL, Path::Empty, Protocol::UDP), "bad_path_type"),
        Row { action: Action::Agent, ..Row::forward("EPIC at the last hop but one", epic, "epic") },
    ]
}
