//! A SCION packet, as the hosts read it. If the byte before it is odd, its length and checksum are made right.

#[allow(unused)]
#[path = "../../../signet/src/recipient/inbox.rs"]
mod inbox;

use std::sync::Arc;

use fulmar_chain::Address;
use fulmar_endhost::Flow;
use fulmar_endhost::spao::{Scmp, Session};
use fulmar_signet::notifier::{Courier, Duty, Notice, Route, Witness};
use fulmar_wire::drkey::{self, Epoch};
use fulmar_wire::signet::{Notification, Receipt, Schedule};
use fulmar_wire::spao::Spao;
use fulmar_wire::{
    EpicPath, ForwardingPath, Header, InterfaceId, IsdAs, Packet, Path, Protocol, ScionSocketAddr, Segment, tunnel,
};

use crate::fixture::*;
use crate::input::step;
use crate::keys::{AllKeys, secret};
use crate::pipeline::{seeds, sender};

const ASES: [IsdAs; 3] = [SOURCE_AS, OUR_AS, DESTINATION_AS];

/// A host's path through our AS.
pub fn path() -> fulmar_endhost::Path {
    let hops = ASES.into_iter().zip([[0, 1], [2, 3], [4, 0]].map(|pair| pair.map(InterfaceId)));
    let extend = |segment: Segment, (isd_as, [from, to]): (_, [_; 2])| segment.extend(isd_as, &KEYS.hop, from, to);
    let segment = hops.fold(Segment::new(NOW.wire_secs(), 7), extend);
    fulmar_endhost::Path::new(ForwardingPath::combine([segment.down()]).unwrap(), &ASES, INTERNAL, 1400).unwrap()
}

fn repair(bytes: &mut [u8]) -> Option<()> {
    sender::set_length(bytes)?;
    let packet = Packet::parse(bytes).ok()?;
    let (header, protocol) =
        (Header::new(packet.header.source, packet.header.destination, Path::Empty), packet.protocol);
    let start = bytes.len() - packet.upper_layer.len();
    let upper_layer = &mut bytes[start..];
    let (at, len) = (if protocol == Protocol::UDP { 6 } else { 2 }, upper_layer.len() as u16);
    upper_layer.get_mut(at..at + 2)?.fill(0);
    if protocol == Protocol::UDP {
        upper_layer[4..6].copy_from_slice(&len.to_be_bytes());
    }
    let checksum = header.checksum(protocol, upper_layer);
    upper_layer[at..at + 2].copy_from_slice(&checksum.to_be_bytes());
    Some(())
}

fn repaired(input: &[u8]) -> Vec<u8> {
    let mut bytes = input.get(1..).unwrap_or_default().to_vec();
    if input.first().is_some_and(|flags| flags % 2 == 1) {
        repair(&mut bytes);
    }
    bytes
}

fn check_path(path: &ForwardingPath) {
    assert!(path.crossings().len() <= path.hop_count());
    let mut back = path.clone();
    back.reverse();
    assert_eq!((back.expiry(), back.hop_count()), (path.expiry(), path.hop_count()));
    if path.check_routable().is_ok() {
        assert_eq!(back.crossings().len(), path.crossings().len());
    }
}

pub fn run(input: &[u8]) -> bool {
    let bytes = repaired(input);
    let Ok(packet) = Packet::parse_partial(&bytes) else { return false };
    let (source, destination, keys) = (packet.header.source, packet.header.destination, Arc::new(AllKeys(OUR_AS)));
    let signed = [
        Scmp::new(keys.clone(), destination).verify(&packet, NOW),
        Session::new(keys, tunnel::DRKEY_PROTOCOL, destination, source).verify(&packet, NOW),
    ];
    assert!(signed.into_iter().flatten().all(|sent| (NOW - Spao::WINDOW..=NOW + Spao::WINDOW).contains(&sent)));
    assert_ne!(packet.sender_port(), Some(0));
    if let Some(arrival) = inbox::Arrival::parse(&bytes, ScionSocketAddr::new(DESTINATION_AS, HOST), 0) {
        assert!(bytes.ends_with(&arrival.data));
    }

    let Ok(header) = packet.header.decode() else { return false };
    if let Path::Forwarding(path) | Path::Epic(EpicPath { path, .. }) = &header.path {
        check_path(path);
    }
    let built = header.build(packet.header.next_header, &[packet.extensions, packet.upper_layer].concat()).unwrap();
    assert_eq!(Packet::parse(&built).and_then(|it| it.header.decode()).as_ref(), Ok(&header));
    if let Ok(message) = packet.scmp() {
        let built = header.build_scmp(&message, None).unwrap();
        assert_eq!(Packet::parse(&built).unwrap().scmp().unwrap().type_and_code(), message.type_and_code());
    }
    if let Ok(notification) = Notification::parse(&packet)
        && let Ok(built) = notification.build(&header)
    {
        assert_eq!(Notification::parse(&Packet::parse(&built).unwrap()), Ok(notification));
    }
    let mut buffer = [0; 2048];
    if let Ok(len) = Flow::reply_to(&packet).and_then(|mut flow| flow.build(NOW, b"back", &mut buffer)) {
        let reply = Packet::parse(&buffer[..len]).unwrap();
        assert_eq!((reply.header.destination, reply.udp().unwrap().payload), (source, &b"back"[..]));
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    seeds::packets().iter().map(|(_, packet)| step([1], packet)).collect()
}

/// A notifier that has sent one request, and the witness's receipt for it.
fn waiting_notifier() -> (Courier, Vec<u8>) {
    let (from, id) = (ScionSocketAddr::new(SOURCE_AS, HOST), Address::new([1; 32]));
    let mut courier = Courier::new(from, Arc::new(AllKeys(SOURCE_AS)));
    courier.set_routes([(DESTINATION_AS, [Route { path: path(), reservations: Vec::new() }].into())].into(), NOW);
    let witnesses = [Witness { id, isd_as: OUR_AS, schedule: Schedule::new(10_000, 2000, 200).unwrap() }].into();
    let (notice, to) =
        (Arc::new(Notice::new(id, NOW.as_millis(), b"news")), ScionSocketAddr::new(DESTINATION_AS, HOST));
    courier.assign(Duty { subscription: id, notice, to, sla: 3000, witnesses, proved: Vec::new() }, NOW);
    let (sent, _) = courier.poll(NOW).unwrap();
    let request = Notification::parse(&Packet::parse(&sent).unwrap()).unwrap().slots[0].tag;
    (courier, Receipt { request, ts: NOW.as_millis(), tag: [5; 16] }.to_bytes().into())
}

/// The payload of a receipt, which its witness then signs.
pub fn receipt(input: &[u8]) -> bool {
    let Ok(receipt) = Receipt::parse(input) else { return false };
    assert_eq!(receipt.to_bytes(), input);
    let (notifier, protocol) = (ScionSocketAddr::new(SOURCE_AS, HOST).addr(), drkey::Protocol::SIGNET);
    let key = secret(protocol, Epoch::at(NOW)).level1(SOURCE_AS).as_host(protocol, notifier.host);
    let packet = receipt.build(&Header::new(notifier, notifier, Path::Empty), (1, HOST.port()), key, NOW).unwrap();
    let (mut courier, genuine) = waiting_notifier();
    let is_proof = !courier.receive(&packet, NOW).is_empty();
    assert!(!is_proof || (input[..16] == genuine[..16] && receipt.ts.abs_diff(NOW.as_millis()) <= 3000));
    is_proof
}

pub fn receipt_seeds() -> Vec<Vec<u8>> {
    vec![waiting_notifier().1]
}
