//! What the pipeline is to do, in Rust's terms.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use fulmar_keys::{ReservationSecrets, SecretSchedule};
use fulmar_wire::{Bandwidth, BandwidthEncoding, HopKey, InterfaceId, IsdAs, LinkType, MasterKey};

use crate::clock::WallOffset;
use crate::kernel::{Port, Stack, Vlan};
use crate::{glwp, witness};

/// All that the pipeline knows.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The router's AS.
    pub isd_as: IsdAs,
    /// The internal link and any others.
    pub links: Vec<Link>,
    /// The local hosts that can be reached without the kernel.
    pub hosts: BTreeMap<IpAddr, NextHop>,
    /// The rules for reservations and delivery.
    pub policy: Policy,
    /// What MACs are verified with.
    pub keys: Keys,
    /// What Signet's notifications are stamped with, if the router is a witness.
    pub witness: Option<witness::Keys>,
    /// What guarantees are verified with and held to, if the router honours them.
    pub glwp: Option<glwp::Settings>,
    /// How wall time follows from the monotonic clock.
    pub wall_offset: WallOffset,
}

/// What makes a link the same link across reloads and restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LinkId {
    /// To the hosts of this AS.
    Internal,
    /// To a neighbouring AS, by an interface of this router.
    External(InterfaceId),
    /// To another router of this AS, at its internal address.
    Sibling(SocketAddr),
}

impl fmt::Display for LinkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Internal => write!(f, "the internal interface"),
            Self::External(interface) => write!(f, "interface {interface}"),
            Self::Sibling(address) => write!(f, "the link to sibling {address}"),
        }
    }
}

/// One underlay connection.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// Which link it is.
    pub id: LinkId,
    /// Our end.
    pub local: SocketAddr,
    /// The other end. The internal link has many.
    pub remote: Option<SocketAddr>,
    /// The AS's interfaces that it leads to: its own, or those of the sibling.
    pub interfaces: Vec<(InterfaceId, LinkType)>,
    /// Its admission, if any. A sibling link is admitted with the internal link.
    pub shaping: Option<Shaping>,
    /// Whether packets may be sent on it.
    pub up: bool,
    /// The index of the device whose packets XDP takes for it.
    pub device: Option<u32>,
    /// What lies under that device. Without one, XDP runs on the device itself.
    pub stack: Option<Stack>,
    /// Where XDP sends its packets. Without one the agent sends them through the kernel.
    pub next_hop: Option<NextHop>,
}

impl Link {
    /// A link that is up, unshaped and on no device.
    pub fn new(id: LinkId, local: SocketAddr, remote: Option<SocketAddr>) -> Self {
        let interfaces = Vec::new();
        Self { id, local, remote, interfaces, shaping: None, up: true, device: None, stack: None, next_hop: None }
    }

    /// The devices that run XDP for the link.
    pub fn ports(&self) -> Vec<Port> {
        let under = |device| self.stack.clone().unwrap_or_else(|| Stack::plain(device)).ports;
        self.device.map(under).unwrap_or_default()
    }

    /// The VLAN that its frames have on those.
    pub fn vlan(&self) -> Option<Vlan> {
        self.stack.as_ref()?.vlan
    }

    /// The devices on which the link admits the kernel's own traffic.
    pub fn shaped_devices(&self) -> Vec<u32> {
        let admits = self.shaping.is_some_and(|shaping| shaping.kernel_traffic);
        self.ports().into_iter().filter(|_| admits).map(|port| port.device).collect()
    }
}

/// The terms of a link's admission.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shaping {
    /// What the link carries.
    pub rate: Bandwidth,
    /// The backlog from which best effort is refused.
    pub queue: Duration,
    /// Bytes that each Ethernet frame occupies beyond its length.
    pub overhead: u8,
    /// Whether what the kernel sends on the link's device is admitted too.
    pub kernel_traffic: bool,
}

impl Shaping {
    /// Shorter queues starve best-effort TCP.
    pub const DEFAULT_QUEUE: Duration = Duration::from_millis(5);
    /// Ethernet's preamble, checksum and gap.
    pub const DEFAULT_OVERHEAD: u8 = 24;

    /// What each kind of control traffic may take of a link with this rate, whatever else fills it.
    pub fn allowance(rate: Bandwidth) -> Bandwidth {
        rate.scaled(0.01).max(Bandwidth::from_kbps(16))
    }

    /// The default terms at a rate.
    pub fn new(rate: Bandwidth) -> Self {
        Self { rate, queue: Self::DEFAULT_QUEUE, overhead: Self::DEFAULT_OVERHEAD, kernel_traffic: true }
    }
}

/// Where a frame goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextHop {
    /// The index of the device to send on.
    pub device: u32,
    /// The device's MTU.
    pub mtu: u32,
    /// The device's own address.
    pub source: [u8; 6],
    /// The neighbour's address.
    pub destination: [u8; 6],
    /// The tag to put on, which does not count against the MTU.
    pub vlan: Option<Vlan>,
}

impl NextHop {
    /// One that needs no tag.
    pub const fn untagged(device: u32, mtu: u32, source: [u8; 6], destination: [u8; 6]) -> Self {
        Self { device, mtu, source, destination, vlan: None }
    }
}

/// The rules for reservations and delivery.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// How far from now a reserved packet's timestamp may be.
    pub freshness: Duration,
    /// How much of its bandwidth a reservation may send at once.
    pub burst: Duration,
    /// What the bandwidth codes mean in this AS.
    pub encoding: BandwidthEncoding,
    /// The underlay DSCP of priority packets.
    pub dscp: u8,
    /// The ports that hosts listen on themselves. Others go to a host's dispatcher.
    pub dispatched_ports: RangeInclusive<u16>,
    /// How many packets a second may earn each link an answer from the agent.
    pub replies_per_second: u32,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            freshness: Duration::from_secs(2),
            burst: Duration::from_millis(50),
            encoding: BandwidthEncoding::default(),
            dscp: 46,
            dispatched_ports: 0..=u16::MAX,
            replies_per_second: 1000,
        }
    }
}

/// What derives from one master key.
#[derive(Clone, Debug)]
pub struct KeySet {
    /// Verifies hop fields.
    pub hop: HopKey,
    /// Verify flyovers.
    pub secrets: ReservationSecrets,
}

impl KeySet {
    /// Derives the keys, which takes a few milliseconds.
    pub fn derive(master: &MasterKey, schedule: SecretSchedule) -> Self {
        Self { hop: master.hop_key(), secrets: schedule.secrets(master) }
    }
}

/// The keys in force.
#[derive(Clone, Debug)]
pub struct Keys {
    /// Those of the current master key.
    pub current: KeySet,
    /// During a change of master key: the old one's, and the Unix second before which a reservation must start to
    /// be theirs.
    pub previous: Option<(KeySet, u32)>,
}

impl From<KeySet> for Keys {
    fn from(current: KeySet) -> Self {
        Self { current, previous: None }
    }
}
