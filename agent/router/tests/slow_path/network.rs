//! Seven ASes. Each calls an interface by the number of the AS that it leads to.
//!
//! ```text
//!       1 ---core--- 2
//!       |            |
//!       3 ---peer--- 4
//!      / \           |
//!     5   7          6
//! ```

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;

use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::trace::{Build, Tracer, frame};
use fulmar_dataplane::{Action, KeySet, Link, LinkId, Policy, Settings, TrafficClass};
use fulmar_keys::SecretSchedule;
use fulmar_router::slow_path::{Authentication, Job, Profile};
use fulmar_wire::LinkType::{Child, Core, Peer};
use fulmar_wire::{InterfaceId, IsdAs, LinkType, MasterKey, ScionAddr, UnixTime};

pub const NOW: UnixTime = UnixTime::from_secs(1_800_000_000);
pub const PORT: u16 = 31000;
pub const DISPATCHER_PORT: u16 = 30041;

const LINKS: [(u8, u8, LinkType); 7] =
    [(1, 2, Core), (1, 3, Child), (2, 4, Child), (3, 4, Peer), (3, 5, Child), (3, 7, Child), (4, 6, Child)];

pub fn isd_as(number: u8) -> IsdAs {
    IsdAs(0x0001_ff00_0000_0000 | u64::from(number))
}

pub fn master(number: u8) -> MasterKey {
    MasterKey::new([number; 16])
}

pub fn keys(number: u8) -> &'static KeySet {
    static KEYS: LazyLock<[KeySet; 8]> = LazyLock::new(|| {
        std::array::from_fn(|number| KeySet::derive(&master(number as u8), SecretSchedule::default()))
    });
    &KEYS[usize::from(number)]
}

/// The last that became of a packet: the name of a purpose, a refusal or the pipeline's reason.
pub type Fate = &'static str;

/// A datagram that a router sends.
#[derive(Debug)]
pub struct Sent {
    pub fate: Fate,
    /// `None` if the pipeline sent it by itself.
    pub class: Option<TrafficClass>,
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub packet: Vec<u8>,
}

pub struct Router {
    pub settings: Settings,
    pub profile: Profile,
}

impl Router {
    pub fn new(isd_as: IsdAs, keys: KeySet, links: Vec<Link>) -> Self {
        let profile = Profile {
            address: links[0].local.ip(),
            neighbours: BTreeMap::new(),
            services: BTreeMap::new(),
            glwp_services: BTreeMap::new(),
            authenticator: Authentication::Off.into(),
        };
        let settings = Settings {
            isd_as,
            links: links.into_iter().map(Link::traced).collect(),
            hosts: BTreeMap::new(),
            policy: Policy { dispatched_ports: PORT..=32767, ..Policy::default() },
            keys: keys.into(),
            witness: None,
            glwp: None,
            wall_offset: WallOffset::default(),
        };
        Self { settings, profile }
    }

    /// Takes one datagram through the pipeline and, if that hands it over, the slow path.
    pub fn receive(
        &self,
        from: SocketAddr,
        to: SocketAddr,
        packet: &[u8],
        now: UnixTime,
        lot: u32,
    ) -> Result<Sent, Fate> {
        let mut tracer = Tracer::new(Build::Native, self.settings.clone(), now).unwrap();
        let outcome = tracer.run(&frame(from, to, packet).unwrap(), now).unwrap();
        let (verdict, snapshot) = (&outcome.verdict, &*tracer.snapshot());
        let sent = |fate, class, link, host, packet: &[u8]| {
            let link = snapshot.link(link).unwrap();
            Sent { fate, class, from: link.local, to: link.remote.unwrap_or(host), packet: packet.to_vec() }
        };
        if verdict.reason().is_forwarded() {
            return Ok(sent(verdict.reason().name(), None, verdict.to(), verdict.host(), outcome.packet()));
        }
        if verdict.action() != Action::Agent {
            return Err(verdict.reason().name());
        }
        let job = Job { verdict, packet: outcome.packet(), snapshot, profile: &self.profile, now, lot };
        let dispatch = job.finish().map_err(|refusal| refusal.name())?;
        Ok(sent(dispatch.purpose.name(), Some(dispatch.class()), dispatch.link, dispatch.host, &dispatch.packet))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Each interface has a router of its own.
    pub split: bool,
    pub ipv6: bool,
}

impl Layout {
    pub const PLAIN: Self = Self { split: false, ipv6: false };
    pub const BOTH: [Self; 2] = [Self::PLAIN, Self { split: true, ipv6: true }];

    pub fn address(self, number: u8, machine: u8, port: u16) -> SocketAddr {
        match self.ipv6 {
            true => (Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, number.into(), machine.into()), port).into(),
            false => (Ipv4Addr::new(10, 0, number, machine), port).into(),
        }
    }

    pub fn host(self, number: u8) -> SocketAddr {
        self.address(number, 100, PORT)
    }

    pub fn scion_host(self, number: u8) -> ScionAddr {
        ScionAddr::new(isd_as(number), self.host(number).ip())
    }

    /// The internal address of the router that has an interface.
    pub fn router(self, number: u8, interface: u8) -> SocketAddr {
        self.address(number, if self.split { interface } else { 1 }, 30042)
    }

    /// An AS's end of the link behind an interface.
    pub fn end(self, number: u8, interface: u8) -> SocketAddr {
        self.address(number, 50 + interface, 50000)
    }

    fn build_router(self, number: u8, internal: SocketAddr) -> Router {
        let mut links = vec![Link::new(LinkId::Internal, internal, None)];
        for (neighbour, link_type) in neighbours(number) {
            let (id, owner) = (InterfaceId(neighbour.into()), self.router(number, neighbour));
            let link = match owner == internal {
                true => Link::new(LinkId::External(id), self.end(number, neighbour), Some(self.end(neighbour, number))),
                false => Link::new(LinkId::Sibling(owner), internal, Some(owner)),
            };
            links.push(Link { interfaces: vec![(id, link_type)], ..link });
        }
        let mut router = Router::new(isd_as(number), keys(number).clone(), links);
        router.profile.neighbours =
            neighbours(number).map(|(other, _)| (InterfaceId(other.into()), isd_as(other))).collect();
        router
    }
}

fn neighbours(number: u8) -> impl Iterator<Item = (u8, LinkType)> {
    let both_ways = LINKS.into_iter().flat_map(|(a, b, kind)| [(a, b, kind), (b, a, kind.opposite())]);
    both_ways.filter(move |link| link.0 == number).map(|(_, other, kind)| (other, kind))
}

pub struct Network {
    pub layout: Layout,
    pub now: UnixTime,
    pub lot: u32,
    routers: BTreeMap<SocketAddr, Router>,
}

impl Network {
    pub fn new(layout: Layout) -> Self {
        let places = (1..=7).flat_map(|at| neighbours(at).map(move |(other, _)| (at, layout.router(at, other))));
        let routers = places.map(|(at, internal)| (internal, layout.build_router(at, internal))).collect();
        Self { layout, now: NOW, lot: 0, routers }
    }

    pub fn router(&mut self, number: u8, interface: u8) -> &mut Router {
        self.routers.get_mut(&self.layout.router(number, interface)).unwrap()
    }

    /// Has the host of an AS send to the router of an interface, and follows the packet, or the answer to it, to a host.
    pub fn send(&self, number: u8, interface: u8, packet: &[u8]) -> Result<Sent, Fate> {
        self.follow(self.layout.host(number), self.layout.router(number, interface), packet)
    }

    pub fn follow(&self, from: SocketAddr, to: SocketAddr, packet: &[u8]) -> Result<Sent, Fate> {
        let mut sent = Sent { fate: "sent", class: None, from, to, packet: packet.to_vec() };
        for _ in 0..64 {
            let listens = |router: &&Router| router.settings.links.iter().any(|link| link.local == sent.to);
            let Some(router) = self.routers.values().find(listens) else { return Ok(sent) };
            sent = router.receive(sent.from, sent.to, &sent.packet, self.now, self.lot)?;
        }
        panic!("the packet goes round in circles: {sent:02x?}");
    }
}
