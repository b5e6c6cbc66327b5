//! All that bears on XDP about one device.

use std::io;
use std::path::PathBuf;

use fulmar_wire::Bandwidth;
use futures_util::TryStreamExt;
use rtnetlink::Handle;
use rtnetlink::packet_route::link::{LinkAttribute, LinkFlags, LinkInfo, LinkXdp};
use rtnetlink::packet_route::tc::TcAttribute;

use super::namespace::{self, Namespace};
use super::{Channels, Driver, Ethtool, Feature, XdpFeatures};
use crate::xdp::{Mode, Pins};

/// A device and its driver.
#[derive(Clone, Debug, Default)]
pub struct Nic {
    /// Its name.
    pub name: String,
    /// What `ip link add` calls it, if it is made in software.
    pub kind: Option<String>,
    /// Its driver.
    pub driver: Driver,
    /// Whether it has been set up.
    pub enabled: bool,
    /// Whether it has a carrier.
    pub carrier: bool,
    /// Its MTU.
    pub mtu: u32,
    /// Its negotiated speed.
    pub speed: Option<Bandwidth>,
    /// Its queues.
    pub channels: Channels,
    /// Whether the kernel merges packets that arrive.
    pub gro: Feature,
    /// Whether the device does, reversibly.
    pub hardware_gro: Feature,
    /// Whether the device does, for good.
    pub lro: Feature,
    /// Whether the device strips 802.1Q tags.
    pub strips_tags: Feature,
    /// Whether it strips 802.1ad tags.
    pub strips_service_tags: Feature,
    /// Whether it adds 802.1Q tags itself. A veth then hands them to its peer beside the frame.
    pub inserts_tags: Feature,
    /// The same for 802.1ad tags.
    pub inserts_service_tags: Feature,
    /// Whether mlx5 packs frames end to end as it receives them.
    pub striding: bool,
    /// What the driver says of its XDP, if the kernel asks it.
    pub features: Option<XdpFeatures>,
    /// The id and mode of the XDP program that it runs.
    pub program: Option<(u32, Mode)>,
    /// Whether an `ingress` qdisc is in the place that `clsact` needs.
    pub ingress_qdisc: bool,
    /// A veth's other end.
    pub peer: Option<Peer>,
}

/// The other end of a veth.
#[derive(Clone, Debug)]
pub enum Peer {
    /// It could be looked at.
    Seen {
        /// The device.
        nic: Box<Nic>,
        /// Its network namespace, if that is another.
        namespace: Option<PathBuf>,
    },
    /// It is in a namespace that this process cannot find or enter.
    Hidden,
}

/// Whose pinned link is on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// This agent's, or its predecessor's.
    Us,
    /// That of another agent's router.
    Router,
    /// That of another agent's guard or signer.
    Guard,
}

impl Holder {
    /// Looks among the pins of an agent's router and guard, and those beside them.
    pub fn of_link(device: u32, router: &Pins, guard: &Pins) -> Option<Self> {
        if router.holds(device) || guard.holds(device) {
            Some(Self::Us)
        } else if router.router_on(device).is_some() {
            Some(Self::Router)
        } else {
            Self::has_other_guard(device, guard).then_some(Self::Guard)
        }
    }

    /// Whether another agent's guard or signer is on a device, by a link of its own or behind a router.
    pub fn has_other_guard(device: u32, guard: &Pins) -> bool {
        guard.guard_on(device).is_some()
    }
}

/// A veth's other end: its index, and the id of its namespace if that is another.
type FarEnd = (u32, Option<i32>);

impl Nic {
    /// Reads the device with this index.
    pub fn read(index: u32) -> io::Result<Self> {
        Namespace::Own.ask(async |mut handle| {
            let (mut nic, far_end) = read(&handle, index).await?;
            if let Some((index, id)) = far_end {
                nic.peer = Some(read_peer(&mut handle, index, id).await.unwrap_or(Peer::Hidden));
            }
            Ok(nic)
        })
    }

    /// The name of the XDP program that it runs, if this process may ask.
    pub fn program_name(&self) -> Option<String> {
        let (id, _) = self.program?;
        let program = aya::programs::loaded_programs().map_while(Result::ok).find(|program| program.id() == id)?;
        program.name_as_str().filter(|name| !name.is_empty()).map(str::to_owned)
    }
}

async fn read_peer(handle: &mut Handle, index: u32, id: Option<i32>) -> Option<Peer> {
    let namespace = match id {
        Some(id) => Some(namespace::find(handle, id).await?),
        None => None,
    };
    let place = namespace.as_deref().map_or(Namespace::Own, Namespace::At);
    let (nic, _) = place.ask(async |handle| read(&handle, index).await).ok()?;
    Some(Peer::Seen { nic: Box::new(nic), namespace })
}

async fn read(handle: &Handle, index: u32) -> io::Result<(Nic, Option<FarEnd>)> {
    let link = handle.link().get().match_index(index).execute().try_next().await.map_err(io::Error::other)?;
    let link = link.ok_or(io::ErrorKind::NotFound)?;
    let [enabled, carrier] = [LinkFlags::Up, LinkFlags::LowerUp].map(|flag| link.header.flags.contains(flag));
    let (mut nic, mut other, mut namespace) = (Nic { enabled, carrier, ..Nic::default() }, None, None);
    for attribute in link.attributes {
        match attribute {
            LinkAttribute::IfName(name) => nic.name = name,
            LinkAttribute::Mtu(mtu) => nic.mtu = mtu,
            LinkAttribute::Link(index) => other = Some(index),
            LinkAttribute::LinkNetNsId(id) => namespace = Some(id),
            LinkAttribute::LinkInfo(infos) => {
                nic.kind = infos
                    .iter()
                    .find_map(|it| if let LinkInfo::Kind(kind) = it { Some(kind.to_string()) } else { None });
            }
            LinkAttribute::Xdp(programs) => {
                nic.program = programs.into_iter().find_map(|program| match program {
                    LinkXdp::DrvProgId(id) | LinkXdp::HwProgId(id) => Some((id, Mode::Native)),
                    LinkXdp::SkbProgId(id) => Some((id, Mode::Generic)),
                    _ => None,
                });
            }
            _ => {}
        }
    }

    let qdiscs: Vec<_> = handle.qdisc().get().execute().try_collect().await.map_err(io::Error::other)?;
    let ingress = TcAttribute::Kind("ingress".to_owned());
    nic.ingress_qdisc = qdiscs.iter().any(|it| it.header.index as u32 == index && it.attributes.contains(&ingress));
    nic.features = XdpFeatures::of(index)?;

    let ethtool = Ethtool::open(&nic.name)?;
    let feature = |name| ethtool.feature(name).map(Option::unwrap_or_default);
    (nic.gro, nic.hardware_gro, nic.lro) = (feature("rx-gro")?, feature("rx-gro-hw")?, feature("rx-lro")?);
    (nic.strips_tags, nic.strips_service_tags) = (feature("rx-vlan-hw-parse")?, feature("rx-vlan-stag-hw-parse")?);
    (nic.inserts_tags, nic.inserts_service_tags) = (feature("tx-vlan-hw-insert")?, feature("tx-vlan-stag-hw-insert")?);
    (nic.driver, nic.channels) = (ethtool.driver()?.unwrap_or_default(), ethtool.channels()?);
    nic.striding = nic.driver.name == "mlx5_core" && ethtool.private_flag("rx_striding_rq")?;
    // Some drivers refuse this question while the device is down.
    nic.speed = ethtool.speed().ok().flatten();

    let far_end = other.filter(|_| nic.kind.as_deref() == Some("veth")).map(|index| (index, namespace));
    Ok((nic, far_end))
}
