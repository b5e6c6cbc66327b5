//! Packets for the fixture's router. A draft is signed last, so any of its fields can be changed first.

use fulmar_dataplane::{KeySet, LinkId, trace};
use fulmar_wire::{
    Bandwidth, BandwidthEncoding, EpicPath, ForwardingPath, Header, HopField, HostAddr, InfoField, InterfaceId, Mac,
    PacketStamp, Path, PathSegment, Protocol, ReservationTerms, ScionAddr, UnixTime,
};

use crate::fixture::*;
use crate::model::{self, hop_mut};

/// The interfaces of a hop field of some other AS.
const ELSEWHERE: (u16, u16) = (0x4142, 0x4344);

#[derive(Clone)]
pub struct Draft {
    /// The packet arrives by the link to this interface.
    pub ingress: u16,
    pub egress: u16,
    pub source: ScionAddr,
    pub destination: ScionAddr,
    pub path: ForwardingPath,
    pub epic: bool,
    pub terms: Option<ReservationTerms>,
    pub slack_lines: u8,
    pub protocol: Protocol,
    pub payload: Vec<u8>,
    pub hop_keys: &'static KeySet,
    pub flyover_keys: &'static KeySet,
}

/// A segment in construction direction.
fn segment(hops: &[(u16, u16)], peering: bool) -> PathSegment {
    let hop = |&(ingress, egress)| HopField {
        exp_time: 63,
        cons_ingress: InterfaceId(ingress),
        cons_egress: InterfaceId(egress),
        mac: Mac(*b"abcdef"),
        ..HopField::default()
    };
    let info = InfoField { peering, cons_dir: true, seg_id: 0x5a17, timestamp: NOW.wire_secs() - 1000 };
    PathSegment { info, hops: hops.iter().map(hop).collect() }
}

/// Flips a segment's construction direction, and keeps the way that the packet travels.
fn flip(segment: &mut PathSegment) {
    segment.info.cons_dir ^= true;
    segment.hops.iter_mut().for_each(|hop| std::mem::swap(&mut hop.cons_ingress, &mut hop.cons_egress));
}

/// A UDP or TCP header as far as a router reads it, filled up to `len`.
pub fn to_port(port: u16, len: usize) -> Vec<u8> {
    [0x12, 0x34].into_iter().chain(port.to_be_bytes()).chain((1..=251).cycle()).take(len).collect()
}

/// A reservation of ten minutes that began 100 s ago.
pub fn terms(ingress: InterfaceId, egress: InterfaceId, id: u32, bandwidth: Bandwidth) -> ReservationTerms {
    let bandwidth_code = BandwidthEncoding::Float.code_at_least(bandwidth).unwrap();
    let (res_id, start) = (id.try_into().unwrap(), NOW.wire_secs() - 100);
    ReservationTerms { ingress, egress, res_id, bandwidth_code, start, duration: 600 }
}

impl Draft {
    fn new(ingress: u16, egress: u16, segments: Vec<PathSegment>, current_hop: usize) -> Self {
        let end = |interface, far| ScionAddr::new(if interface == LOCAL { OUR_AS } else { far }, HOST.ip());
        Self {
            ingress,
            egress,
            source: end(ingress, SOURCE_AS),
            destination: end(egress, DESTINATION_AS),
            path: ForwardingPath { segments, current_hop, stamp: None },
            epic: false,
            terms: None,
            slack_lines: 0,
            protocol: Protocol::UDP,
            payload: to_port(HOST.port(), 30),
            hop_keys: &KEYS,
            flyover_keys: &KEYS,
        }
    }

    /// Through our AS on one segment, in construction direction.
    pub fn through(ingress: u16, egress: u16) -> Self {
        let (before, after) = (usize::from(ingress != LOCAL), usize::from(egress != LOCAL || ingress == LOCAL));
        let hops = [vec![ELSEWHERE; before], vec![(ingress, egress)], vec![ELSEWHERE; after]].concat();
        Self::new(ingress, egress, vec![segment(&hops, false)], before)
    }

    /// Up one segment to our AS, and down another.
    pub fn crossover(ingress: u16, egress: u16) -> Self {
        let mut up = segment(&[ELSEWHERE, (ingress, 0)], false);
        flip(&mut up);
        let crossed = matches!(link_to(ingress), LinkId::Sibling(_));
        Self::new(ingress, egress, vec![up, segment(&[(0, egress), ELSEWHERE], false)], 1 + usize::from(crossed))
    }

    /// Over a peering link of ours, in or out.
    pub fn peering(ingress: u16, egress: u16) -> Self {
        let hops = [ELSEWHERE, (ingress, egress), ELSEWHERE];
        let (up, down) = hops.split_at(if matches!(ingress, PEER | PEER2 | SIBLING_PEER) { 1 } else { 2 });
        let mut up = segment(up, true);
        flip(&mut up);
        Self::new(ingress, egress, vec![up, segment(down, true)], 1)
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// The same way with every construction direction flipped.
    pub fn against(self) -> Self {
        self.with(|it| it.path.segments.iter_mut().for_each(flip))
    }

    /// Adds hop fields of other ASes at both ends of the path.
    pub fn lengthened(mut self, before: usize, after: usize) -> Self {
        let other = segment(&[ELSEWHERE], false).hops[0];
        self.path.segments[0].hops.splice(..0, vec![other; before]);
        self.path.segments.last_mut().unwrap().hops.extend(vec![other; after]);
        self.path.current_hop += before;
        self
    }

    pub fn with_hop(self, hop: usize, change: impl FnOnce(&mut HopField)) -> Self {
        self.with(|it| change(hop_mut(&mut it.path, hop)))
    }

    pub fn hummingbird(self) -> Self {
        self.with(|it| it.path.stamp = Some(PacketStamp::new(NOW, 0x2a_bcde)))
    }

    /// With a reservation that no test outruns.
    pub fn reserved(self) -> Self {
        self.reserving(7, Bandwidth::from_mbps(10_000))
    }

    pub fn reserving(self, id: u32, bandwidth: Bandwidth) -> Self {
        let terms = terms(InterfaceId(self.ingress), InterfaceId(self.egress), id, bandwidth);
        Self { terms: Some(terms), ..self.hummingbird() }
    }

    pub fn with_terms(self, change: impl FnOnce(&mut ReservationTerms)) -> Self {
        self.with(|it| change(it.terms.as_mut().unwrap()))
    }

    pub fn sent_at(self, time: UnixTime) -> Self {
        self.with(|it| it.path.stamp = it.path.stamp.map(|stamp| PacketStamp::new(time, stamp.counter)))
    }

    pub fn carrying(self, protocol: Protocol, payload: impl Into<Vec<u8>>) -> Self {
        Self { protocol, payload: payload.into(), ..self }
    }

    pub fn for_host(self, host: impl Into<HostAddr>) -> Self {
        self.with(|it| it.destination.host = host.into())
    }

    /// With the payload that makes the SCION packet this long.
    pub fn sized(self, len: usize) -> Self {
        let header_len = self.packet().len() - self.payload.len();
        self.carrying(Protocol::UDP, to_port(HOST.port(), len - header_len))
    }

    /// Where a hop field lies in the packet.
    pub fn hop_at(&self, hop: usize) -> usize {
        self.path_at() + self.signed().0.hop_offset(hop)
    }

    pub fn path_at(&self) -> usize {
        self.header(self.path.clone()).path_offset()
    }

    pub fn packet(&self) -> Vec<u8> {
        self.build(self.signed().0)
    }

    pub fn frame(&self) -> Vec<u8> {
        self.edited(|_| ())
    }

    /// The frame, with the packet changed after it was signed.
    pub fn edited(&self, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut packet = self.packet();
        edit(&mut packet);
        arriving(self.ingress, &packet)
    }

    /// The packet as the router should send it on.
    pub fn forwarded(&self) -> Vec<u8> {
        let (mut path, hop_mac) = self.signed();
        model::forward(&mut path, hop_mac, link_to(self.ingress), link_to(self.egress));
        self.build(path)
    }

    /// The path as it arrives, and the current hop's plain MAC.
    fn signed(&self) -> (ForwardingPath, Mac) {
        let (mut path, current) = (self.path.clone(), self.path.current_hop);
        for hop in current..=current + usize::from(path.is_crossover(current)) {
            let (info, field) = path.hops().nth(hop).unwrap();
            hop_mut(&mut path, hop).mac = self.hop_keys.hop.mac(info, field);
        }
        if matches!(link_to(self.ingress), LinkId::External(_)) {
            model::chain(&mut path, false);
        }
        let hop_mac = hop_mut(&mut path, current).mac;
        if let Some(terms) = &self.terms {
            let other_len = self.path_at() + self.payload.len();
            let (key, stamp) = (self.flyover_keys.secrets.reservation_key(terms), path.stamp.unwrap());
            path = path.reserve(&[(current, terms, &key)], stamp, self.destination.isd_as, other_len).unwrap();
        }
        (path, hop_mac)
    }

    fn header(&self, path: ForwardingPath) -> Header {
        let path = match self.epic {
            true => Path::Epic(EpicPath { timestamp: 1, counter: 2, penultimate_hvf: [3; 4], last_hvf: [4; 4], path }),
            false => path.into(),
        };
        Header {
            traffic_class: 0xb8,
            slack_lines: self.slack_lines,
            ..Header::new(self.source, self.destination, path)
        }
    }

    fn build(&self, path: ForwardingPath) -> Vec<u8> {
        self.header(path).build(self.protocol, &self.payload).unwrap()
    }
}

/// A frame that brings `packet` over the link to an interface.
pub fn arriving(interface: u16, packet: &[u8]) -> Vec<u8> {
    let (local, remote) = ends(interface);
    trace::frame(remote, local, packet).unwrap()
}
