//! Packets on minted paths, through every router on the way and back again.
//!
//! ```text
//!     1 ---- 2 ---- 3      the core
//!     |             |
//!     4 - - peer- - 7
//!    / \            |
//!   5   6           8
//! ```

use std::net::SocketAddr;
use std::sync::LazyLock;

use fulmar_dataplane::{Action, KeySet, Link, LinkId, Settings, trace};
use fulmar_keys::SecretSchedule;
use fulmar_wire::LinkType::{Child, Core, Peer};
use fulmar_wire::{
    Bandwidth, ForwardingPath, Header, InterfaceId, IsdAs, LinkType, Mac, MasterKey, PacketStamp, PathSegment,
    Protocol, ScionAddr, Segment,
};

use crate::draft::{terms, to_port};
use crate::fixture::{HOST, NOW, bare_router, v4, v6};
use crate::model;
use crate::rig::Rig;
use crate::underlay::assert_underlay;

/// What the second AS is to the first.
const LINKS: [(u8, u8, LinkType); 8] = [
    (1, 2, Core),
    (2, 3, Core),
    (1, 4, Child),
    (4, 5, Child),
    (4, 6, Child),
    (3, 7, Child),
    (7, 8, Child),
    (4, 7, Peer),
];

fn keys(number: u8) -> &'static KeySet {
    static KEYS: LazyLock<Vec<KeySet>> = LazyLock::new(|| {
        (1..=8).map(|n| KeySet::derive(&MasterKey::new([n; 16]), SecretSchedule::default())).collect()
    });
    &KEYS[usize::from(number) - 1]
}

fn isd_as(number: u8) -> IsdAs {
    IsdAs(0x0001_ff00_0000_0100 | u64::from(number))
}

/// The interface of one AS towards another.
fn interface(at: u8, towards: Option<&u8>) -> InterfaceId {
    InterfaceId(towards.map_or(0, |&towards| u16::from_be_bytes([at, towards])))
}

fn segment(ases: &[u8]) -> Segment {
    let start = Segment::new(NOW.wire_secs() - 100 * u32::from(ases[0]), 0x1111 * u16::from(ases[ases.len() - 1]));
    ases.iter().enumerate().fold(start, |segment, (index, &at)| {
        let (ingress, egress) = (interface(at, ases[..index].last()), interface(at, ases.get(index + 1)));
        segment.extend(isd_as(at), &keys(at).hop, ingress, egress)
    })
}

/// One router's part in a walk.
struct Stop {
    settings: Settings,
    /// Which AS of the path it is in.
    place: usize,
    from: Link,
    to: Link,
}

/// The routers on the way. With `split`, a transit AS has one for the way in and another for the way out.
fn stops(ases: &[u8], split: bool) -> Vec<Stop> {
    let mut stops = Vec::new();
    for (place, &at) in ases.iter().enumerate() {
        let external = |&other: &u8| {
            let seen_from_here = |&(a, b, kind): &(u8, u8, LinkType)| {
                ((a, b) == (at, other)).then_some(kind).or(((b, a) == (at, other)).then_some(kind.opposite()))
            };
            let (number, subnet) = (interface(at, Some(&other)), at * other);
            let end = |host: u8| if subnet % 2 == 0 { v4(subnet, host, 50000) } else { v6(1, host.into(), 50000) };
            let interfaces = vec![(number, LINKS.iter().find_map(seen_from_here).unwrap())];
            Link { interfaces, ..Link::new(LinkId::External(number), end(at), Some(end(other))).traced() }
        };
        let mut stop = |internal: SocketAddr, from: Option<Link>, to: Option<Link>| {
            let mut settings = bare_router(isd_as(at), keys(at), internal);
            settings.links.extend(from.iter().chain(&to).cloned());
            let [from, to] = [from, to].map(|link| link.unwrap_or(settings.links[0].clone()));
            stops.push(Stop { settings, place, from, to });
        };
        let sibling = |local, remote, link: &Link| Link {
            interfaces: link.interfaces.clone(),
            ..Link::new(LinkId::Sibling(remote), local, Some(remote)).traced()
        };
        let (first, second) = (v4(0, 1, 30042), v4(0, 2, 30042));
        match (ases[..place].last().map(external), ases.get(place + 1).map(external)) {
            (Some(ingress), Some(egress)) if split => {
                stop(first, Some(ingress.clone()), Some(sibling(first, second, &egress)));
                stop(second, Some(sibling(second, first, &ingress)), Some(egress));
            }
            (ingress, egress) => stop(first, ingress, egress),
        }
    }
    stops
}

/// A packet on its way, as the model has it.
struct Traveller {
    ends: [ScionAddr; 2],
    path: ForwardingPath,
    hop_macs: Vec<Mac>,
    /// A bit for each AS of the path that it has a reservation in.
    reserved: u8,
    protocol: Protocol,
    payload: Vec<u8>,
}

impl Traveller {
    fn header(&self) -> Header {
        Header::new(self.ends[0], self.ends[1], self.path.clone())
    }

    fn packet(&self) -> Vec<u8> {
        self.header().build(self.protocol, &self.payload).unwrap()
    }

    fn set_out(&mut self, ases: &[u8]) {
        self.ends = [ases[0], ases[ases.len() - 1]].map(|end| ScionAddr::new(isd_as(end), HOST.ip()));
        self.hop_macs = self.path.hops().map(|(_, hop)| hop.mac).collect();
        let Some(stamp) = self.path.stamp else { return };
        let mut reservations = Vec::new();
        for (place, (crossing, &at)) in self.path.crossings().into_iter().zip(ases).enumerate() {
            if self.reserved >> place & 1 == 1 {
                let terms = terms(crossing.ingress, crossing.egress, at.into(), Bandwidth::from_mbps(100));
                reservations.push((crossing.hop, terms, keys(at).secrets.reservation_key(&terms)));
            }
        }
        let flyovers: Vec<_> = reservations.iter().map(|(hop, terms, key)| (*hop, terms, key)).collect();
        let other_len = self.header().path_offset() + self.payload.len();
        self.path = self.path.clone().reserve(&flyovers, stamp, self.ends[1].isd_as, other_len).unwrap();
    }

    fn pass(&mut self, rig: &mut Rig, stop: &Stop, name: &str) {
        let outcome =
            rig.run(&trace::frame(stop.from.remote.unwrap_or(HOST), stop.from.local, &self.packet()).unwrap());
        let hop_mac = self.hop_macs[self.path.current_hop];
        model::forward(&mut self.path, hop_mac, stop.from.id, stop.to.id);

        let name = format!("{name}, {:?} reserved in {:#b}, to {}", self.path.path_type(), self.reserved, stop.to.id);
        let reason = if self.reserved >> stop.place & 1 == 1 { "reserved" } else { "best_effort" };
        assert_eq!((outcome.verdict.action(), outcome.verdict.reason().name()), (Action::Forward, reason), "{name}");
        assert_eq!(outcome.packet(), self.packet(), "{name}");
        assert_underlay(&name, &outcome, stop.to.local, stop.to.remote.unwrap_or(HOST));
    }
}

fn travellers(path: &ForwardingPath) -> Vec<Traveller> {
    let udp = to_port(HOST.port(), 21);
    let extended = [&[201, 0, 0, 0, 17, 1, 1, 4, 0, 0, 0, 0][..], &udp].concat();
    let mut travellers = Vec::new();
    for reserved in [None, Some(0), Some(0xff), Some(0x55), Some(0xaa)] {
        for (protocol, payload) in [(Protocol::UDP, udp.clone()), (Protocol::HOP_BY_HOP, extended.clone())] {
            let path = ForwardingPath { stamp: reserved.map(|_| PacketStamp::new(NOW, 5)), ..path.clone() };
            let (ends, reserved) = ([ScionAddr::new(isd_as(0), HOST.ip()); 2], reserved.unwrap_or(0));
            travellers.push(Traveller { ends, path, hop_macs: Vec::new(), reserved, protocol, payload });
        }
    }
    travellers
}

/// The reply takes the path that was delivered, so it verifies only if each router left that as it should.
fn there_and_back(rig: &mut Rig, ases: &[u8], pieces: Vec<PathSegment>) {
    let path = ForwardingPath::combine(pieces).unwrap();
    for split in [false, true] {
        let mut travellers = travellers(&path);
        for ases in [ases.to_vec(), ases.iter().rev().copied().collect()] {
            travellers.iter_mut().for_each(|traveller| traveller.set_out(&ases));
            for stop in stops(&ases, split) {
                rig.reset(stop.settings.clone(), NOW);
                let name = format!("{ases:?} at {}", ases[stop.place]);
                travellers.iter_mut().for_each(|traveller| traveller.pass(rig, &stop, &name));
            }
            travellers.iter_mut().for_each(|traveller| traveller.path.reverse());
        }
    }
}

fn rig() -> Rig {
    Rig::new(bare_router(isd_as(1), keys(1), v4(0, 1, 30042)))
}

fn cut(ases: &[u8], from: u8, to: u8) -> PathSegment {
    segment(ases).between(isd_as(from), isd_as(to)).unwrap()
}

#[test]
fn one_segment_whole_or_cut() {
    let mut rig = rig();
    there_and_back(&mut rig, &[1, 4, 5], vec![segment(&[1, 4, 5]).down()]);
    there_and_back(&mut rig, &[5, 4], vec![cut(&[1, 4, 5], 5, 4)]);
    there_and_back(&mut rig, &[1, 4], vec![cut(&[1, 4, 5], 1, 4)]);
}

#[test]
fn through_the_core() {
    let (mut rig, up, down) = (rig(), segment(&[1, 4, 5]).up(), segment(&[3, 7, 8]).down());
    there_and_back(&mut rig, &[5, 4, 1, 2, 3, 7, 8], vec![up, segment(&[3, 2, 1]).up(), down]);
    there_and_back(&mut rig, &[4, 1, 2], vec![cut(&[1, 4, 5], 4, 1), segment(&[1, 2]).down()]);
}

#[test]
fn a_shortcut() {
    there_and_back(&mut rig(), &[5, 4, 6], vec![cut(&[1, 4, 5], 5, 4), cut(&[1, 4, 6], 4, 6)]);
}

#[test]
fn over_a_peering_link() {
    let up = |ases| segment(ases).up_to_peer(isd_as(4), &keys(4).hop, interface(4, Some(&7))).unwrap();
    let down = |ases| segment(ases).down_from_peer(isd_as(7), &keys(7).hop, interface(7, Some(&4))).unwrap();
    let mut rig = rig();
    there_and_back(&mut rig, &[5, 4, 7, 8], vec![up(&[1, 4, 5]), down(&[3, 7, 8])]);
    there_and_back(&mut rig, &[4, 7, 8], vec![up(&[1, 4]), down(&[3, 7, 8])]);
    there_and_back(&mut rig, &[4, 7], vec![up(&[1, 4]), down(&[3, 7])]);
}
