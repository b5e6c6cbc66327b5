//! What a lab holds, written down for the commands that come after `up`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use fulmar_keys::file::{Access, JsonFormat};
use fulmar_wire::{Bandwidth, IsdAs, ScionSocketAddr};
use serde::{Deserialize, Serialize};

use super::error::Error;
use super::layout::Layout;
use super::wiring;
use crate::network::{Engine, Name};
use crate::plan::{Plan, PlannedPath, cabling};

const FORMAT: JsonFormat = JsonFormat { name: "lab inventory", version: 1, limit: 64 << 20, access: Access::Public };

/// The nodes, queues and paths of a lab.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inventory {
    version: u64,
    /// Every router and host.
    pub nodes: Vec<NodeEntry>,
    /// Both directions of every rated link.
    pub queues: Vec<QueueEntry>,
    /// The paths between every two ASes, shortest first.
    pub paths: Vec<PathEntry>,
    /// Its market, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub market: Option<MarketEntry>,
}

/// A lab's ledger.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MarketEntry {
    /// The router or host that runs it.
    pub ledger: Name,
    /// Where every router and host reaches it.
    pub url: String,
    /// The address of the account that may set roots.
    pub admin: String,
    /// That account's configuration file.
    pub config: PathBuf,
    /// The routers that run an issuer.
    pub issuers: Vec<Name>,
}

/// A router or a host.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeEntry {
    /// Its name, which is also that of its namespace.
    pub name: Name,
    /// The name of its AS.
    #[serde(rename = "as")]
    pub as_name: Name,
    /// The address of its AS.
    pub isd_as: IsdAs,
    /// Its address on the LAN of its AS.
    pub ip: IpAddr,
    /// Its configuration file, if it is a router or a gateway, or the lab has a market.
    pub config: Option<PathBuf>,
    /// Its engine, if it is a router.
    pub engine: Option<Engine>,
    /// Whether it is a gateway.
    pub gateway: bool,
}

/// The FIFO in one direction of a rated link.
#[derive(Debug, Serialize, Deserialize)]
pub struct QueueEntry {
    /// The end that sends into it, as `ROUTER#INTERFACE`.
    pub from: String,
    /// How fast it drains.
    pub rate: Bandwidth,
    /// The namespace in the middle of the link.
    pub namespace: String,
    /// The device there that has the queue.
    pub device: String,
}

/// A path file.
#[derive(Debug, Serialize, Deserialize)]
pub struct PathEntry {
    /// The name of the source AS.
    pub from: Name,
    /// The name of the destination AS.
    pub to: Name,
    /// Its ASes and interfaces, such as `a 1>2 b 3>1 c`.
    pub route: String,
    /// Where it is.
    pub file: PathBuf,
}

impl NodeEntry {
    /// The SCION address of one of its UDP ports.
    pub fn scion_address(&self, port: u16) -> ScionSocketAddr {
        ScionSocketAddr::new(self.isd_as, SocketAddr::new(self.ip, port))
    }
}

impl Inventory {
    pub(super) fn new(layout: &Layout, plan: &Plan, paths: &[PlannedPath], market: Option<MarketEntry>) -> Self {
        let ases = plan.network().ases();
        let nodes = plan.nodes().iter().map(|node| {
            let home = &ases[node.as_index];
            NodeEntry {
                name: node.name.clone(),
                as_name: home.name.clone(),
                isd_as: home.isd_as,
                ip: node.address.addr(),
                config: plan.has_config(node).then(|| layout.config(&home.name, &node.name)),
                engine: node.is_router.then(|| plan.network().engine(&node.name)),
                gateway: plan.gateway(node).is_some(),
            }
        });
        let queues = plan.network().links().iter().filter_map(|link| {
            let rate = link.rate?;
            Some([0, 1].map(|side| QueueEntry {
                from: link.ends[side].to_string(),
                rate,
                namespace: cabling::wire_name(link),
                device: wiring::wire_port(1 - side),
            }))
        });
        let paths = paths.iter().map(|planned| PathEntry {
            from: planned.from.clone(),
            to: planned.to.clone(),
            route: planned.route.clone(),
            file: layout.path_file(planned),
        });
        Self {
            version: FORMAT.version,
            nodes: nodes.collect(),
            queues: queues.flatten().collect(),
            paths: paths.collect(),
            market,
        }
    }

    pub(super) fn of_hosts(nodes: Vec<NodeEntry>) -> Self {
        Self { version: FORMAT.version, nodes, queues: Vec::new(), paths: Vec::new(), market: None }
    }

    pub(super) fn load(layout: &Layout) -> Result<Self, Error> {
        match FORMAT.load(&layout.inventory()) {
            Err(error) if error.is_not_found() => Err(Error::NoLab(layout.root().into())),
            other => Ok(other?),
        }
    }
}
