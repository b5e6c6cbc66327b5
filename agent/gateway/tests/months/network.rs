//! Three ASes in a line, each with a router that is the real native pipeline on a clock of its own.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::trace::{self, Build, SOME_NEXT_HOP, Tracer};
use fulmar_dataplane::{KeySet, Link, LinkId, Policy, Reason, Settings};
use fulmar_endhost::AsHop;
use fulmar_endhost::source::{Direction, DomainAs, Leg, PeerAs, Route, Standing, TrustDomain};
use fulmar_keys::SecretSchedule;
use fulmar_wire::{
    Bandwidth, BandwidthEncoding, ClockOffset, InterfaceId, IsdAs, LinkType, MasterKey, ScionSocketAddr, UnixTime,
};

/// From AS 1 up to AS 2 and down to AS 3. Interface `n` leads to AS `n`.
const HOPS: [AsHop; 3] = [hop(1, 0, 2), hop(2, 1, 3), hop(3, 2, 0)];
/// How far each router's clock is from the sender's, in ms: either way, and nearly as far as packets stay fresh.
const SKEWS: [i64; 3] = [1900, -1900, -700];

const fn hop(isd_as: u64, ingress: u16, egress: u16) -> AsHop {
    AsHop { isd_as: IsdAs(isd_as), ingress: InterfaceId(ingress), egress: InterfaceId(egress) }
}

/// A router's own end of a link is machine 1, and the other end machine 2.
fn end(interface: InterfaceId, machine: u8) -> SocketAddr {
    (Ipv4Addr::new(192, 0, 2, machine), 50_000 + interface.0).into()
}

/// The gateways of the first and the last AS.
pub fn gateways() -> [ScionSocketAddr; 2] {
    [HOPS[0], HOPS[2]].map(|hop| ScionSocketAddr::new(hop.isd_as, end(InterfaceId::INTERNAL, 2)))
}

struct Router {
    hop: AsHop,
    skew: ClockOffset,
    tracer: Tracer,
}

impl Router {
    fn new(hop: AsHop, shared: &DomainAs, skew: ClockOffset, now: UnixTime) -> Self {
        let link_type = if hop == HOPS[1] { LinkType::Child } else { LinkType::Parent };
        let external = [hop.ingress, hop.egress].into_iter().filter(|id| !id.is_internal()).map(|id| Link {
            interfaces: vec![(id, link_type)],
            ..Link::new(LinkId::External(id), end(id, 1), Some(end(id, 2)))
        });
        let internal = Link::new(LinkId::Internal, end(InterfaceId::INTERNAL, 1), None);
        let settings = Settings {
            isd_as: hop.isd_as,
            links: [internal].into_iter().chain(external).map(Link::traced).collect(),
            hosts: BTreeMap::from([(end(InterfaceId::INTERNAL, 2).ip(), SOME_NEXT_HOP)]),
            policy: Policy { encoding: shared.encoding, ..Policy::default() },
            keys: KeySet::derive(&shared.master, shared.schedule).into(),
            witness: None,
            glwp: None,
            wall_offset: WallOffset::between(Duration::ZERO, now),
        };
        Self { hop, skew, tracer: Tracer::new(Build::Native, settings, now + skew).unwrap() }
    }
}

pub struct Network {
    pub domain: TrustDomain,
    routers: Vec<Router>,
}

impl Network {
    /// With these secret periods, in seconds.
    pub fn new(periods: [Option<u64>; 3], now: UnixTime) -> Self {
        let ases = Vec::from_iter(HOPS.iter().zip(periods).map(|(hop, period)| DomainAs {
            isd_as: hop.isd_as,
            master: MasterKey::new([hop.isd_as.0 as u8; 16]),
            schedule: SecretSchedule::new(period.map(Duration::from_secs)).unwrap(),
            encoding: if *hop == HOPS[1] { BandwidthEncoding::Log } else { BandwidthEncoding::Float },
        }));
        let skews = SKEWS.map(|millis| ClockOffset::from_nanos(millis * 1_000_000));
        let routers = (0..HOPS.len()).map(|n| Router::new(HOPS[n], &ases[n], skews[n], now)).collect();

        let leg = |to, direction| Leg { beacon: vec![hop(2, 0, to), hop(to.into(), 2, 0)], direction, peering: None };
        let legs = vec![leg(1, Direction::Up), leg(3, Direction::Down)];
        let routes = vec![Route { legs, next_hop: end(InterfaceId::INTERNAL, 1), mtu: 1472 }];
        let (res_id, bandwidth) = (5.try_into().unwrap(), Bandwidth::from_mbps(1));
        let standing = HOPS.map(|hop| Standing { isd_as: hop.isd_as, res_id, bandwidth }).into();
        let peers = vec![PeerAs { isd_as: HOPS[2].isd_as, routes, standing }];
        Self { domain: TrustDomain::new(ases, peers).unwrap(), routers }
    }

    /// Does what each router's agent does as time passes: it loads the secrets that are due, and retires old ones.
    pub fn rotate_secrets(&mut self, now: UnixTime) {
        for Router { tracer, skew, .. } in &self.routers {
            tracer.tables().update(tracer.snapshot().settings().clone(), now + *skew).unwrap();
        }
    }

    /// What each router makes of a packet, as far as it gets.
    pub fn carry(&mut self, packet: &[u8], now: UnixTime) -> Vec<Reason> {
        let (mut packet, mut reasons) = (packet.to_vec(), Vec::new());
        for Router { hop, skew, tracer } in &mut self.routers {
            let frame = trace::frame(end(hop.ingress, 2), end(hop.ingress, 1), &packet).unwrap();
            let outcome = tracer.run(&frame, now + *skew).unwrap();
            reasons.push(outcome.verdict.reason());
            if !outcome.verdict.reason().is_forwarded() {
                break;
            }
            packet = outcome.packet().to_vec();
        }
        reasons
    }
}
