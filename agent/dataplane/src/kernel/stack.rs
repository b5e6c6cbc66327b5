//! The ports under a VLAN or a bond.
//!
//! A VLAN device has no native XDP. A bond's runs on its members, but under their indexes. So the program goes on the
//! ports themselves, and the pipeline does the work of the devices above: it handles the tag and picks the member.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;

use super::{Device, Kind};
use crate::settings::NextHop;
use crate::xdp::Mode;

/// A VLAN, as its tags name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vlan {
    /// Its number.
    pub id: u16,
    /// The Ethernet type of its tags.
    pub protocol: u16,
}

impl Vlan {
    /// The protocol of ordinary VLANs.
    pub const DOT1Q: u16 = 0x8100;
    /// The protocol of a provider's VLANs.
    pub const DOT1AD: u16 = 0x88a8;

    /// An ordinary VLAN.
    pub const fn new(id: u16) -> Self {
        Self { id, protocol: Self::DOT1Q }
    }
}

/// A device that runs XDP for a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    /// Its index.
    pub device: u32,
    /// Whether it carries the link now. A bond's other members stand by, with the program ready.
    pub active: bool,
}

/// Where a device's frames really come and go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// Their tag there.
    pub vlan: Option<Vlan>,
    /// In the order of their indexes.
    pub ports: Vec<Port>,
}

/// Why XDP cannot serve a link on the ports under its device. Each names a device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Obstacle {
    /// A VLAN whose parent never shows XDP the tag, or has a tag of its own.
    #[error(
        "{0} is a VLAN of another VLAN, a bridge or a tunnel, so its links need generic mode, which is slower; put \
         the VLAN directly on a NIC or a bond"
    )]
    Parent(String),
    /// A bond whose work the pipeline cannot do.
    #[error(
        "the bond {0} copies frames or changes their addresses, so its links need generic mode, which is slower; \
         use the mode active-backup, 802.3ad, balance-xor or balance-rr"
    )]
    BondMode(String),
    /// The kernel attaches nothing below a device that has a program.
    #[error(
        "{upper} runs an XDP program, so the kernel allows none on {port}, and its links need generic mode, which is \
         slower; if that is a guard or a signer, give it the NICs as its `devices`; then run `fulmar detach` and \
         start again"
    )]
    Covered {
        /// The VLAN or the bond.
        upper: String,
        /// The device below it.
        port: String,
    },
    /// There, frames come under the members' indexes, and a router would not know to call the bond's guard.
    #[error(
        "the bond {0} runs a native XDP program, which a router cannot share, so the agent forwards its links' \
         packets and the kernel's traffic on them meets no admission; if that is a guard or a signer, give it the \
         bond's members as its `devices`, or set xdp.mode = \"generic\""
    )]
    NativeBond(String),
}

impl Obstacle {
    /// What is left for a link on that device.
    pub(super) fn detour(&self, device: u32) -> Stack {
        if matches!(self, Self::NativeBond(_)) { Stack::default() } else { Stack::plain(device) }
    }
}

impl Stack {
    /// A device that is its own port.
    pub fn plain(device: u32) -> Self {
        Self { vlan: None, ports: vec![Port { device, active: true }] }
    }

    pub(super) fn under(top: &Device, all: &HashMap<u32, Device>) -> Result<Self, Obstacle> {
        let (vlan, base) = match top.kind {
            Kind::Plain | Kind::Opaque => return Ok(Self::plain(top.index)),
            Kind::Bond { .. } if matches!(top.xdp, Some((_, Mode::Native))) => {
                return Err(Obstacle::NativeBond(top.name.clone()));
            }
            Kind::Bond { .. } => (None, top),
            Kind::Vlan { parent, vlan } => {
                let parent = all.get(&parent).filter(|parent| parent.kind == Kind::Plain || parent.is_bond());
                (Some(vlan), parent.ok_or_else(|| Obstacle::Parent(top.name.clone()))?)
            }
        };
        let ports = match base.kind {
            Kind::Bond { interchangeable: false, .. } => return Err(Obstacle::BondMode(base.name.clone())),
            Kind::Bond { aggregator, .. } => members(base.index, aggregator, all),
            _ => Self::plain(base.index).ports,
        };
        match ports.iter().find_map(|port| cover(all.get(&port.device)?, all)) {
            Some(obstacle) => Err(obstacle),
            None => Ok(Self { vlan, ports }),
        }
    }

    /// Moves a next hop from the device on top to a port, if any is active.
    ///
    /// Each neighbour ranks the ports in an order of its own and takes the first. So its packets stay in order, and
    /// it moves only when that port fails or a better one joins.
    pub fn lower(&self, next_hop: NextHop, neighbour: IpAddr) -> Option<NextHop> {
        let rank = |port: &&Port| BuildHasherDefault::<DefaultHasher>::new().hash_one((neighbour, port.device));
        let port = self.ports.iter().filter(|port| port.active).max_by_key(rank)?;
        Some(NextHop { device: port.device, vlan: self.vlan, ..next_hop })
    }
}

fn members(bond: u32, aggregator: Option<u16>, all: &HashMap<u32, Device>) -> Vec<Port> {
    let port = |device: &Device| {
        let member = device.member.filter(|member| member.bond == bond)?;
        let chosen = aggregator.is_none() || member.aggregator == aggregator;
        Some(Port { device: device.index, active: device.up && member.active && chosen })
    };
    let mut ports: Vec<_> = all.values().filter_map(port).collect();
    ports.sort_by_key(|port| port.device);
    ports
}

/// The program directly above a port, unless the port had its own first.
fn cover(port: &Device, all: &HashMap<u32, Device>) -> Option<Obstacle> {
    let is_above = |upper: &&Device| match upper.kind {
        Kind::Vlan { parent, .. } => parent == port.index,
        _ => port.member.is_some_and(|member| member.bond == upper.index),
    };
    let running = all.values().filter(|upper| upper.xdp.is_some() && port.xdp.is_none());
    let upper = running.filter(is_above).min_by_key(|upper| upper.index)?;
    Some(Obstacle::Covered { upper: upper.name.clone(), port: port.name.clone() })
}
