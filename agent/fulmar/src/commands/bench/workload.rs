//! The router and the packets that `fulmar bench` times.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use fulmar_dataplane::bench::{FRAME_LEN, Frame};
use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::witness::Keys;
use fulmar_dataplane::{KeySet, Link, LinkId, Policy, Reason, Settings, Shaping, glwp, trace};
use fulmar_keys::SecretSchedule;
use fulmar_wire::glwp::Secret;
use fulmar_wire::signet::ChainKey;
use fulmar_wire::{
    Bandwidth, BandwidthCode, ClockOffset, ForwardingPath, Header, InterfaceId, IsdAs, LinkType, MasterKey,
    PacketStamp, ReservationTerms, ScionAddr, Segment, UDP_HEADER_LEN, UnixTime,
};

const ASES: [IsdAs; 3] = [IsdAs(0x1_ff00_0000_0110), IsdAs(0x1_ff00_0000_0111), IsdAs(0x1_ff00_0000_0112)];
pub const IN: InterfaceId = InterfaceId(1);
pub const OUT: InterfaceId = InterfaceId(2);
const HOPS: [(InterfaceId, InterfaceId); 3] = [(InterfaceId::INTERNAL, OUT), (IN, OUT), (IN, InterfaceId::INTERNAL)];
pub const SOURCE_AS: IsdAs = ASES[0];
pub const OUR_AS: IsdAs = ASES[1];
pub const PORT: u16 = 31_000;
pub const INGRESS: LinkId = LinkId::External(IN);
/// The SCION packet's share of a frame, and the share of that which comes before the path.
const PACKET_LEN: usize = FRAME_LEN - 42;
const ADDRESSES_LEN: usize = 36;
const RATE: Bandwidth = Bandwidth::from_mbps(400_000);
const STAMP_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Reserved,
    Forged,
}

impl Kind {
    pub fn reason(self) -> Reason {
        match self {
            Self::Plain => Reason::BEST_EFFORT,
            Self::Reserved => Reason::RESERVED,
            Self::Forged => Reason::BAD_MAC,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub kind: Kind,
    /// Unless it is plain, each has a reservation of its own.
    pub flows: u32,
    /// How many paths they share out.
    pub paths: u32,
    /// Whether its packets are meant to miss the caches.
    pub misses: bool,
}

/// The middle AS of three.
pub struct Rig {
    keys: KeySet,
    pub now: UnixTime,
}

fn end(interface: InterfaceId, machine: u8) -> SocketAddr {
    (Ipv4Addr::new(192, 0, 2, machine), 50_000 + interface.0).into()
}

pub fn glwp_secret() -> Secret {
    Secret::from_bytes([3; 16])
}

/// From a host of the first AS to one of the last.
pub fn header(path: ForwardingPath) -> Header {
    let host = |isd_as| ScionAddr::new(isd_as, end(InterfaceId::INTERNAL, 3).ip());
    Header::new(host(ASES[0]), host(ASES[2]), path)
}

pub fn arriving<const LEN: usize>(packet: &[u8]) -> anyhow::Result<[u8; LEN]> {
    let frame = trace::frame(end(IN, 2), end(IN, 1), packet);
    frame.and_then(|frame| frame.try_into().ok()).context("a frame has the wrong length")
}

impl Rig {
    pub fn new() -> Self {
        let schedule = SecretSchedule::new(Some(Duration::from_secs(3600))).unwrap_or_default();
        Self { keys: KeySet::derive(&MasterKey::new([0; 16]), schedule), now: SystemTime::now().into() }
    }

    /// Every role is on. Admission and policing do all their work, at rates that refuse nothing.
    pub fn settings(&self) -> Settings {
        let number = self.now.as_millis() / STAMP_INTERVAL.as_millis() as u64;
        let stamps = [number, number + 1].map(|number| (number, ChainKey::from_bytes([1; 32]).stamp_key())).into();
        let packet_rate = fulmar_glwp::Config::default().packet_rate;
        let external = |interface, link_type| Link {
            interfaces: vec![(interface, link_type)],
            shaping: Some(Shaping::new(RATE)),
            ..Link::new(LinkId::External(interface), end(interface, 1), Some(end(interface, 2)))
        };
        let internal = Link::new(LinkId::Internal, end(InterfaceId::INTERNAL, 1), None);
        Settings {
            isd_as: OUR_AS,
            links: [internal, external(IN, LinkType::Parent), external(OUT, LinkType::Child)].map(Link::traced).into(),
            hosts: BTreeMap::new(),
            policy: Policy { freshness: Duration::from_secs(3600), ..Policy::default() },
            keys: self.keys.clone().into(),
            witness: Some(Keys { interval: STAMP_INTERVAL, stamps, secrets: Vec::new() }),
            glwp: Some(glwp::Settings { secrets: vec![glwp_secret()], limits: vec![(IN, OUT, RATE)], packet_rate }),
            wall_offset: WallOffset::measure(ClockOffset::default()),
        }
    }

    pub fn frames(&self, workload: Workload) -> anyhow::Result<Vec<Frame>> {
        (0..workload.flows).map(|flow| self.frame(workload.kind, flow, flow % workload.paths)).collect()
    }

    /// One of many paths, as it arrives from the first AS.
    pub fn path(&self, number: u32) -> anyhow::Result<ForwardingPath> {
        let mut segment = Segment::new(self.now.wire_secs() - number % 10_000, number as u16);
        for (isd_as, (ingress, egress)) in ASES.into_iter().zip(HOPS) {
            segment = segment.extend(isd_as, &self.keys.hop, ingress, egress);
        }
        let mut path = ForwardingPath::combine([segment.down()])?;
        let first = &mut path.segments[0];
        first.info.seg_id ^= first.hops[0].mac.chain();
        path.advance()?;
        Ok(path)
    }

    fn frame(&self, kind: Kind, flow: u32, path: u32) -> anyhow::Result<Frame> {
        let mut path = self.path(path)?;
        if kind != Kind::Plain {
            path = self.reserve(path, flow)?;
        }
        if kind == Kind::Forged {
            path.segments[0].hops[1].mac.0[5] ^= 1;
        }
        let payload = vec![0; PACKET_LEN - ADDRESSES_LEN - path.encoded_len() - UDP_HEADER_LEN];
        arriving(&Header { flow_id: flow, ..header(path) }.build_udp(PORT, PORT, &payload)?)
    }

    fn reserve(&self, path: ForwardingPath, flow: u32) -> anyhow::Result<ForwardingPath> {
        let (res_id, bandwidth_code) = (flow.try_into()?, BandwidthCode::try_from(614)?);
        let (start, duration) = (self.now.wire_secs() - 60, 3600);
        let terms =
            HOPS.map(|(ingress, egress)| ReservationTerms { ingress, egress, res_id, bandwidth_code, start, duration });
        let keys = terms.map(|terms| self.keys.secrets.reservation_key(&terms));
        let flyovers = [0, 1, 2].map(|hop| (hop, &terms[hop], &keys[hop]));
        let path_len = path.encoded_len() + PacketStamp::LEN + flyovers.len() * fulmar_wire::Flyover::LEN;
        Ok(path.reserve(&flyovers, PacketStamp::new(self.now, flow), ASES[2], PACKET_LEN - path_len)?)
    }
}
