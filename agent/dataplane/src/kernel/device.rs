//! One network device, as netlink describes it.

use rtnetlink::packet_route::link::{
    BondAdInfo, BondMode, BondPortState, InfoBond, InfoBondPort, InfoData, InfoKind, InfoPortData, InfoVlan,
    LinkAttribute, LinkFlags, LinkInfo, LinkLayerType, LinkMessage, LinkXdp, MiiStatus,
};

use super::Vlan;
use crate::xdp::Mode;

/// A network device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// The kernel's index.
    pub index: u32,
    /// Its name.
    pub name: String,
    /// Its address, if it speaks Ethernet. The pipeline reads no other frames.
    pub mac: Option<[u8; 6]>,
    /// Its MTU.
    pub mtu: u32,
    /// Whether it is up and has a carrier.
    pub up: bool,
    /// The id and mode of the XDP program that it runs, whoever's that is.
    pub xdp: Option<(u32, Mode)>,
    /// What it is made of.
    pub kind: Kind,
    /// Its place in a bond, if it has one.
    pub member: Option<Member>,
}

/// What a device is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Nothing else: it gets frames as they were on its wire.
    #[default]
    Plain,
    /// Something that the pipeline does not look through, such as a bridge or a tunnel.
    Opaque,
    /// One VLAN of another device in this namespace.
    Vlan {
        /// That device's index.
        parent: u32,
        /// The tag of its frames there.
        vlan: Vlan,
    },
    /// Several devices as one.
    Bond {
        /// Whether any active member may send any frame as it is. Other modes copy frames, or change their addresses.
        interchangeable: bool,
        /// The group of members that LACP has chosen.
        aggregator: Option<u16>,
    },
}

/// A device's place in a bond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    /// The bond's index.
    pub bond: u32,
    /// Whether the bond finds it working, and does not keep it in reserve.
    pub active: bool,
    /// The group that LACP has put it in.
    pub aggregator: Option<u16>,
}

impl Device {
    /// Whether it is a bond.
    pub fn is_bond(&self) -> bool {
        matches!(self.kind, Kind::Bond { .. })
    }

    pub(super) fn from_netlink(link: LinkMessage) -> Self {
        let up = link.header.flags.contains(LinkFlags::Up | LinkFlags::LowerUp);
        let mut device = Self { index: link.header.index, up, ..Self::default() };
        let (mut parent, mut parent_is_elsewhere, mut controller, mut infos) = (None, false, None, Vec::new());
        for attribute in link.attributes {
            match attribute {
                LinkAttribute::IfName(name) => device.name = name,
                LinkAttribute::Mtu(mtu) => device.mtu = mtu,
                LinkAttribute::Address(mac) if link.header.link_layer_type == LinkLayerType::Ether => {
                    device.mac = mac.try_into().ok();
                }
                LinkAttribute::Xdp(programs) => {
                    device.xdp = programs.into_iter().find_map(|program| match program {
                        LinkXdp::DrvProgId(id) | LinkXdp::HwProgId(id) => Some((id, Mode::Native)),
                        LinkXdp::SkbProgId(id) => Some((id, Mode::Generic)),
                        _ => None,
                    });
                }
                LinkAttribute::Link(index) => parent = Some(index),
                LinkAttribute::LinkNetNsId(_) => parent_is_elsewhere = true,
                LinkAttribute::Controller(index) => controller = Some(index),
                LinkAttribute::LinkInfo(all) => infos = all,
                _ => {}
            }
        }
        for info in infos {
            match info {
                LinkInfo::Kind(InfoKind::Veth | InfoKind::Tun) => {}
                LinkInfo::Kind(_) if device.kind == Kind::Plain => device.kind = Kind::Opaque,
                LinkInfo::Data(InfoData::Vlan(facts)) if !parent_is_elsewhere => {
                    device.kind = parent.map_or(Kind::Opaque, |parent| Kind::Vlan { parent, vlan: vlan(&facts) });
                }
                LinkInfo::Data(InfoData::Bond(facts)) => device.kind = bond(&facts),
                LinkInfo::PortData(InfoPortData::BondPort(facts)) => {
                    device.member = controller.map(|bond| member(bond, &facts));
                }
                _ => {}
            }
        }
        device
    }
}

fn vlan(facts: &[InfoVlan]) -> Vlan {
    facts.iter().fold(Vlan::new(0), |vlan, fact| match *fact {
        InfoVlan::Id(id) => Vlan { id, ..vlan },
        InfoVlan::Protocol(protocol) => Vlan { protocol: protocol.into(), ..vlan },
        _ => vlan,
    })
}

fn bond(facts: &[InfoBond]) -> Kind {
    use BondMode::{ActiveBackup, BalanceRr, BalanceXor, Ieee8023Ad};
    let interchangeable =
        facts.iter().any(|fact| matches!(fact, InfoBond::Mode(ActiveBackup | BalanceRr | BalanceXor | Ieee8023Ad)));
    let mut lacp = facts.iter().flat_map(|fact| if let InfoBond::AdInfo(lacp) = fact { &lacp[..] } else { &[] });
    let aggregator = lacp.find_map(|fact| if let BondAdInfo::Aggregator(id) = fact { Some(*id) } else { None });
    Kind::Bond { interchangeable, aggregator }
}

fn member(bond: u32, facts: &[InfoBondPort]) -> Member {
    let active = facts.contains(&InfoBondPort::BondPortState(BondPortState::Active))
        && facts.contains(&InfoBondPort::MiiStatus(MiiStatus::Up));
    let aggregator =
        facts.iter().find_map(|fact| if let InfoBondPort::AdAggregatorId(id) = fact { Some(*id) } else { None });
    Member { bond, active, aggregator }
}
