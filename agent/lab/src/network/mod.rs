//! The network file: which ASes there are, what is in them and how they are linked.

mod address;
mod check;
mod file;
mod market;
mod name;
mod sites;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, LinkType};
use serde::{Deserialize, Serialize};
use toml::Table;

pub use address::{Address, BadAddress};
pub use check::{Fault, Problem};
pub use market::{LEDGER, Market, MarketFault};
pub use name::{BadName, Name};
pub use sites::{Gateway, SiteFault, StandingReservation};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A network file that could not be used.
#[derive(Debug, thiserror::Error)]
#[error("network file {}", path.display())]
pub struct Error {
    path: PathBuf,
    #[source]
    problem: Box<Problem>,
}

/// A network whose names all resolve and whose links obey SCION's rules.
#[derive(Debug)]
pub struct Network {
    ases: Vec<As>,
    links: Vec<Link>,
    gateways: Vec<Gateway>,
    reservations: Vec<StandingReservation>,
    market: Option<Market>,
    glwp: Option<Table>,
    settings: Table,
    /// For the routers that `engines` does not name.
    engine: Engine,
    engines: BTreeMap<Name, Engine>,
}

/// An autonomous system: routers and hosts on one LAN.
#[derive(Debug)]
pub struct As {
    /// What the file calls it.
    pub name: Name,
    /// Its SCION address.
    pub isd_as: IsdAs,
    /// Whether it is in the core of its ISD.
    pub core: bool,
    /// Its border routers; at least one.
    pub routers: Vec<Name>,
    /// Its end hosts.
    pub hosts: Vec<Name>,
    /// Where its routers and hosts are on its LAN, outside the lab.
    pub addresses: BTreeMap<Name, Address>,
    /// The IP version of its LAN.
    pub underlay: Underlay,
    /// The IP MTU of its LAN.
    pub mtu: u16,
    /// Laid over the configuration of each of its routers.
    pub settings: Table,
}

/// A link between the routers of two ASes.
#[derive(Debug)]
pub struct Link {
    /// The file's `from` and `to`.
    pub ends: [End; 2],
    /// Its capacity in each direction, if it is limited.
    pub rate: Option<Bandwidth>,
    /// Where its ends are, outside the lab.
    pub addresses: Option<[Address; 2]>,
    /// Its IP version.
    pub underlay: Underlay,
    /// Its IP MTU.
    pub mtu: u16,
    /// Laid over the link's table in the configuration of the routers of both ASes.
    pub settings: Table,
}

/// One end of a [`Link`].
#[derive(Debug)]
pub struct End {
    /// The position of the AS in [`Network::ases`].
    pub as_index: usize,
    /// The router that owns the interface.
    pub router: Name,
    /// The interface's number within the AS.
    pub interface: InterfaceId,
    /// What the AS at the other end is to this one.
    pub link_to: LinkType,
}

/// A link as one of its ends sees it.
#[derive(Clone, Copy, Debug)]
pub struct Crossing<'a> {
    /// The position of the link in [`Network::links`].
    pub link_index: usize,
    /// Which of the link's ends is the near one.
    pub side: usize,
    /// The link.
    pub link: &'a Link,
    /// The end that looks.
    pub near: &'a End,
    /// The other end.
    pub far: &'a End,
}

/// The IP version under SCION.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Underlay {
    /// UDP over IPv4.
    #[default]
    Ipv4,
    /// UDP over IPv6.
    Ipv6,
}

/// How packets reach a router's pipeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// In the kernel, as they arrive.
    #[default]
    Xdp,
    /// In the agent, through UDP sockets.
    Socket,
    /// In the agent, through AF_XDP sockets.
    Afxdp,
    /// In the agent, through DPDK.
    Dpdk,
}

impl Network {
    /// Reads and checks a network file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        read(path).and_then(|text| text.parse()).map_err(|problem| Error { path: path.into(), problem: problem.into() })
    }

    /// The ASes, in the order of their names.
    pub fn ases(&self) -> &[As] {
        &self.ases
    }

    /// The links, in the order of the file.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// The gateways, in the order of their names.
    pub fn gateways(&self) -> &[Gateway] {
        &self.gateways
    }

    /// The standing reservations, in the order of the file.
    pub fn reservations(&self) -> &[StandingReservation] {
        &self.reservations
    }

    /// The ledger and its sellers, if there is one.
    pub fn market(&self) -> Option<&Market> {
        self.market.as_ref()
    }

    /// What is laid over the `[glwp]` of every router, if the ASes give guarantees.
    pub fn glwp(&self) -> Option<&Table> {
        self.glwp.as_ref()
    }

    /// What is laid over the configuration of every router.
    pub fn settings(&self) -> &Table {
        &self.settings
    }

    /// The engine that a router runs on.
    pub fn engine(&self, router: &Name) -> Engine {
        self.engines.get(router).copied().unwrap_or(self.engine)
    }

    /// Moves every router that would run on `xdp` to another engine.
    pub fn replace_xdp(&mut self, other: Engine) {
        for engine in self.engines.values_mut().chain([&mut self.engine]).filter(|engine| **engine == Engine::Xdp) {
            *engine = other;
        }
    }

    /// The links that leave an AS.
    pub fn crossings(&self, as_index: usize) -> impl Iterator<Item = Crossing<'_>> {
        let links = self.links.iter().enumerate();
        links
            .flat_map(|(link_index, link)| [0, 1].map(|side| link.crossing(link_index, side)))
            .filter(move |crossing| crossing.near.as_index == as_index)
    }

    /// The links from an AS to its parents.
    pub fn uplinks(&self, as_index: usize) -> impl Iterator<Item = Crossing<'_>> {
        self.crossings(as_index).filter(|crossing| crossing.near.link_to == LinkType::Parent)
    }
}

impl FromStr for Network {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        check::resolve(file::File::parse(text)?)
    }
}

impl As {
    fn has(&self, node: &Name) -> bool {
        self.routers.contains(node) || self.hosts.contains(node)
    }
}

impl Link {
    pub(crate) fn crossing(&self, link_index: usize, side: usize) -> Crossing<'_> {
        Crossing { link_index, side, link: self, near: &self.ends[side], far: &self.ends[1 - side] }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.router, self.interface)
    }
}

impl Engine {
    /// What `fulmar run --engine` calls it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Xdp => "xdp",
            Self::Socket => "socket",
            Self::Afxdp => "afxdp",
            Self::Dpdk => "dpdk",
        }
    }
}

impl FromStr for Engine {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

impl Underlay {
    /// The longest SCION packet that fits into an IP packet of `mtu` bytes.
    pub fn scion_mtu(self, mtu: u16) -> u16 {
        const UDP_HEADER: u16 = 8;
        let ip_header = match self {
            Self::Ipv4 => 20,
            Self::Ipv6 => 40,
        };
        mtu - ip_header - UDP_HEADER
    }
}

fn read(path: &Path) -> Result<String, Problem> {
    let text = io::read_to_string(fs::File::open(path)?.take(MAX_FILE_BYTES + 1))?;
    check::at_most(text.len(), MAX_FILE_BYTES as usize, "bytes")?;
    Ok(text)
}
