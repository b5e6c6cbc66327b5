//! Packets of every kind that the router knows.

use fulmar_wire::drkey::{self, Epoch};
use fulmar_wire::scmp::{Echo, Message, Problem, Traceroute};
use fulmar_wire::signet::{self, Notification};
use fulmar_wire::spao::{Side, Signer, Spi};
use fulmar_wire::stun::BindingRequest;
use fulmar_wire::{Bandwidth, Header, HopField, HostAddr, InterfaceId, OneHopPath, Packet, Path, Protocol, Service};

use super::router::{GUARANTEED, ON_A_VLAN, RAW, SIGNED, TAGGED, TIMELY, number};
use super::sender;
use crate::draft::{Draft, arriving};
use crate::fixture::*;
use crate::input::{join, step};
use crate::keys::secret;

fn routes() -> Vec<Draft> {
    vec![
        Draft::through(PARENT, CHILD),
        Draft::through(LOCAL, CHILD),
        Draft::through(PARENT, LOCAL),
        Draft::through(PARENT_V6, LOCAL).for_host(v6(0, 5, 0).ip()),
        Draft::through(PARENT, CHILD_V6).lengthened(2, 3),
        Draft::through(PARENT_V6, CHILD_V6).against(),
        Draft::through(PARENT, SIBLING_CHILD),
        Draft::through(SIBLING_PARENT, CHILD),
        Draft::crossover(CHILD, CORE),
        Draft::crossover(CHILD_V6, ON_A_VLAN),
        Draft::crossover(CHILD, SIBLING_CORE),
        Draft::crossover(SIBLING_CHILD, CORE),
        Draft::peering(CHILD, PEER),
        Draft::peering(PEER, CHILD),
    ]
}

fn header(draft: &Draft) -> Header {
    Header::new(draft.source, draft.destination, Path::Empty)
}

/// With a genuine request for a stamp.
fn notification(draft: Draft, len: usize) -> Draft {
    let (source, destination, notification) = (draft.source, draft.destination, &vec![0xee; len]);
    let message = signet::Message { source, source_port: 1, destination, destination_port: HOST.port(), notification };
    let key = secret(drkey::Protocol::SIGNET, Epoch::at(NOW)).level1(source.isd_as);
    let key = key.as_host(drkey::Protocol::SIGNET, source.host);
    let slots = [SOURCE_AS, OUR_AS].map(|witness| message.request(witness, &key, NOW.as_millis()));
    let datagram = header(&draft).datagram(1, HOST.port(), notification).unwrap();
    draft.carrying(Protocol::HOP_BY_HOP, [Notification::extension(&slots).unwrap(), datagram].concat())
}

fn scmp(draft: Draft, message: Message<'_>, side: Option<Side>) -> Draft {
    let (epoch, protocol) = (Epoch::at(NOW), drkey::Protocol::SCMP);
    let signer = side.map(|side| {
        let host = if side == Side::Sender { draft.destination } else { draft.source };
        let key = secret(protocol, epoch).level1(host.isd_as).as_host(protocol, host.host);
        Signer { spi: Spi::as_host(protocol, side), timestamp: NOW.since(epoch.start()), key }
    });
    let whole = Packet::parse(&draft.packet()).and_then(|packet| packet.header.decode()).unwrap();
    let packet = whole.build_scmp(&message, signer.as_ref()).unwrap();
    draft.carrying(Protocol(packet[4]), &packet[whole.encoded_len()..])
}

fn one_hop(draft: &Draft, protocol: Protocol) -> (u16, Vec<u8>) {
    let (info, mut first) =
        (draft.path.segments[0].info, HopField { cons_egress: InterfaceId(CHILD), ..HopField::default() });
    first.mac = KEYS.hop.mac(&info, &first);
    let header = Header { path: OneHopPath { info, first, second: HopField::default() }.into(), ..header(draft) };
    (draft.ingress, header.build(protocol, &header.datagram(1, HOST.port(), &[0; 24]).unwrap()).unwrap())
}

/// Each with the interface that it arrives by.
pub fn packets() -> Vec<(u16, Vec<u8>)> {
    let [transit, leaving, inbound] = [0, 1, 2].map(|at| routes().remove(at));
    let alerted = transit.clone().with_hop(1, |hop| hop.ingress_alert = true);
    let (trace, quote) = (Traceroute { identifier: 9, ..Traceroute::default() }, leaving.packet());
    let down = Problem::ExternalInterfaceDown { isd_as: SOURCE_AS, interface: InterfaceId(1) };
    let mut drafts = Vec::from_iter(routes().into_iter().flat_map(|draft| [draft.clone().reserved(), draft]));
    drafts.extend([CHILD_DOWN, CHILD_64_KBIT, CHILD_UNRESOLVED, UNKNOWN].map(|egress| Draft::through(PARENT, egress)));
    drafts.extend([
        Draft::through(PARENT, CHILD_MTU_1500).sized(1500),
        transit.clone().reserved().with(|it| (it.hop_keys, it.flyover_keys) = (&OTHER_KEYS, &OTHER_KEYS)),
        transit.clone().with(|it| it.epic = true),
        inbound.clone().with(|it| it.epic = true),
        inbound.clone().for_host(HostAddr::Service(Service::CONTROL)),
        notification(transit.clone(), 32),
        notification(Draft::through(PARENT_V6, CHILD_V6).reserved(), 300),
        scmp(alerted.clone(), Message::TracerouteRequest(trace), Some(Side::Receiver)),
        scmp(alerted.reserved(), Message::TracerouteRequest(trace), None),
        scmp(inbound.clone(), Message::EchoReply(Echo { identifier: 31000, sequence: 1, data: b"ping" }), None),
        scmp(inbound.clone(), Message::Error(down, &quote), Some(Side::Sender)),
    ]);
    let mut packets = Vec::from_iter(drafts.iter().map(|draft| (draft.ingress, draft.packet())));
    packets.extend(routes().iter().filter_map(|it| Some((it.ingress, sender::guarantee(&it.packet(), 8, NOW)?))));
    packets.extend([
        one_hop(&leaving, Protocol::UDP),
        one_hop(&inbound, Protocol::UDP),
        one_hop(&inbound, Protocol::BFD),
    ]);
    packets.push((SIBLING_CORE, header(&leaving).build(Protocol::BFD, &[0; 24]).unwrap()));
    packets.push((LOCAL, BindingRequest { transaction: [7; 12] }.to_bytes()));
    packets
}

pub fn datagrams() -> Vec<Vec<u8>> {
    let both =
        |(ingress, packet): (u16, Vec<u8>)| [0, SIGNED].map(|flags| step([flags, number(ingress), 0, 0], &packet));
    packets().into_iter().flat_map(both).collect()
}

pub fn frames() -> Vec<Vec<u8>> {
    let mut seeds = datagrams();
    seeds.extend(packets().iter().map(|(ingress, packet)| step([RAW, 0, 0, 0], &arriving(*ingress, packet))));
    seeds.push(step([SIGNED | TAGGED, number(ON_A_VLAN), 0, 0], &Draft::crossover(ON_A_VLAN, CHILD).packet()));
    seeds.push(join(datagrams().into_iter().step_by(9)));
    seeds
}

pub fn flows() -> Vec<Vec<u8>> {
    const ALL_SECONDS_FULL: u8 = 32 * 4 + 2;
    let flow = |flags, id, pace, draft: Draft| {
        step([SIGNED | TIMELY | flags, number(draft.ingress), id, pace], &draft.packet())
    };
    let transit = |egress| Draft::through(PARENT, egress);
    vec![
        flow(0, 0, 2, transit(CHILD).reserving(1, Bandwidth::from_kbps(64))),
        flow(0, 0, 2, transit(CHILD_64_KBIT)),
        flow(0, 0, 3, transit(CHILD_V6).sized(1400)),
        flow(0, 0, 3, notification(transit(CHILD), 512).lengthened(15, 15)),
        flow(GUARANTEED, 20, 3, transit(CHILD).sized(1400)),
        join((0..8).map(|_| flow(GUARANTEED, 0, ALL_SECONDS_FULL, transit(CHILD)))),
        join((0..8).map(|id| flow(GUARANTEED, 28 * id, 2, transit(CHILD)))),
    ]
}
