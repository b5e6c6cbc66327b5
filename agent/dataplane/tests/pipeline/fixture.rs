//! The router that most tests ask: it has a link of every kind, and one for each thing that can be wrong with a link.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::trace::SOME_NEXT_HOP;
use fulmar_dataplane::{KeySet, Link, LinkId, NextHop, Policy, Settings, Shaping};
use fulmar_keys::SecretSchedule;
use fulmar_wire::LinkType::{Child, Core, Parent, Peer};
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, LinkType, MasterKey, UnixTime};

pub const NOW: UnixTime = UnixTime::from_secs(1_800_000_000);
pub const NS: Duration = Duration::from_nanos(1);
pub const MS: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);

pub const OUR_AS: IsdAs = IsdAs(0x0001_ff00_0000_0110);
pub const SOURCE_AS: IsdAs = IsdAs(0x0001_ff00_0000_0111);
pub const DESTINATION_AS: IsdAs = IsdAs(0x0002_ff00_0000_0222);

pub const INTERNAL: SocketAddr = v4(0, 1, 30042);
pub const HOST: SocketAddr = v4(0, 100, 31000);
pub const DISPATCHER_PORT: u16 = 30041;

/// In the place of an interface: a host of our AS.
pub const LOCAL: u16 = 0;
pub const CORE: u16 = 1;
pub const CORE2: u16 = 2;
pub const PARENT: u16 = 3;
pub const PARENT2: u16 = 4;
pub const CHILD: u16 = 5;
pub const CHILD2: u16 = 6;
pub const PEER: u16 = 7;
pub const PEER2: u16 = 8;
pub const PARENT_V6: u16 = 9;
pub const CHILD_V6: u16 = 10;
pub const CHILD_DOWN: u16 = 11;
pub const CHILD_MTU_1500: u16 = 12;
pub const CHILD_64_KBIT: u16 = 13;
pub const CHILD_UNRESOLVED: u16 = 14;
pub const PARENT_ON_OTHER_DEVICE: u16 = 15;
pub const SIBLING_CORE: u16 = 0x101;
pub const SIBLING_PARENT: u16 = 0x102;
pub const SIBLING_CHILD: u16 = 0x103;
pub const SIBLING_PEER: u16 = 0x104;
pub const DOWN_SIBLING_CHILD: u16 = 0x201;
pub const UNKNOWN: u16 = 99;

/// The high byte of a number says which router has the interface; we are 0.
pub const INTERFACES: [(u16, LinkType); 20] = [
    (CORE, Core),
    (CORE2, Core),
    (PARENT, Parent),
    (PARENT2, Parent),
    (CHILD, Child),
    (CHILD2, Child),
    (PEER, Peer),
    (PEER2, Peer),
    (PARENT_V6, Parent),
    (CHILD_V6, Child),
    (CHILD_DOWN, Child),
    (CHILD_MTU_1500, Child),
    (CHILD_64_KBIT, Child),
    (CHILD_UNRESOLVED, Child),
    (PARENT_ON_OTHER_DEVICE, Parent),
    (SIBLING_CORE, Core),
    (SIBLING_PARENT, Parent),
    (SIBLING_CHILD, Child),
    (SIBLING_PEER, Peer),
    (DOWN_SIBLING_CHILD, Child),
];

pub const SECRET_PERIOD: Duration = Duration::from_secs(60);
pub static KEYS: LazyLock<KeySet> = LazyLock::new(|| key_set(1));
pub static OTHER_KEYS: LazyLock<KeySet> = LazyLock::new(|| key_set(2));

fn key_set(seed: u8) -> KeySet {
    KeySet::derive(&MasterKey::new([seed; 16]), SecretSchedule::new(Some(SECRET_PERIOD)).unwrap())
}

pub const fn v4(subnet: u8, host: u8, port: u16) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 0, subnet, host)), port)
}

pub const fn v6(subnet: u16, host: u16, port: u16) -> SocketAddr {
    SocketAddr::new(IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0xfffe, subnet, 0, 0xabcd, 0, host)), port)
}

/// The link that leads to an interface.
pub fn link_to(interface: u16) -> LinkId {
    match interface.to_be_bytes() {
        [0, 0] => LinkId::Internal,
        [0, _] => LinkId::External(InterfaceId(interface)),
        [router, _] => LinkId::Sibling(v4(0, 1 + router, INTERNAL.port())),
    }
}

/// Our end of that link, and the other.
pub fn ends(interface: u16) -> (SocketAddr, SocketAddr) {
    match link_to(interface) {
        LinkId::Internal => (INTERNAL, HOST),
        LinkId::Sibling(sibling) => (INTERNAL, sibling),
        _ if matches!(interface, PARENT_V6 | CHILD_V6) => (v6(interface, 1, 50001), v6(interface, 2, 50002)),
        _ => (v4(interface as u8, 1, 50001), v4(interface as u8, 2, 50002)),
    }
}

pub fn link(settings: &mut Settings, interface: u16) -> &mut Link {
    settings.links.iter_mut().find(|link| link.id == link_to(interface)).unwrap()
}

/// A router with only its internal link, and one host.
pub fn bare_router(isd_as: IsdAs, keys: &KeySet, internal: SocketAddr) -> Settings {
    Settings {
        isd_as,
        links: vec![Link::new(LinkId::Internal, internal, None).traced()],
        hosts: [(HOST.ip(), SOME_NEXT_HOP)].into(),
        policy: Policy { dispatched_ports: 31000..=32767, replies_per_second: 1_000_000, ..Policy::default() },
        keys: keys.clone().into(),
        witness: None,
        glwp: None,
        wall_offset: WallOffset::default(),
    }
}

pub fn router() -> Settings {
    let mut settings = bare_router(OUR_AS, &KEYS, INTERNAL);
    for (interface, link_type) in INTERFACES {
        let (id, (local, remote)) = (link_to(interface), ends(interface));
        if settings.links.iter().all(|link| link.id != id) {
            settings.links.push(Link::new(id, local, Some(remote)).traced());
        }
        link(&mut settings, interface).interfaces.push((InterfaceId(interface), link_type));
    }
    link(&mut settings, CHILD_DOWN).up = false;
    link(&mut settings, DOWN_SIBLING_CHILD).up = false;
    link(&mut settings, CHILD_MTU_1500).next_hop = Some(NextHop { mtu: 1500, ..SOME_NEXT_HOP });
    link(&mut settings, CHILD_64_KBIT).shaping = Some(Shaping::new(Bandwidth::from_kbps(64)));
    link(&mut settings, CHILD_UNRESOLVED).next_hop = None;
    link(&mut settings, PARENT_ON_OTHER_DEVICE).device = Some(77);
    settings
}

pub fn router_with(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = router();
    change(&mut settings);
    settings
}
