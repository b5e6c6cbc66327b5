//! What each machine of a network needs: addresses, configuration and paths. Nothing here does I/O.

mod addresses;
pub(crate) mod cabling;
mod config;
mod error;
mod gateway;
mod glwp;
mod keys;
mod market;
mod paths;
mod real;
mod routes;
mod sites;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;

use ipnet::IpNet;

use crate::network::{Crossing, Name, Network};

pub use addresses::{INTERNAL_PORT, LINK_PORT};
pub use config::SECRET_PERIOD;
pub(crate) use config::overlay;
pub use error::Error;
pub use gateway::TRUST_FILE;
pub use keys::root_file;
pub use market::{LEDGER_PORT, chain_config, keystore_file};
pub use paths::{PlannedPath, PlannedRoute};
pub use sites::{ResIds, Reserved, Sites};

/// A network with an address for everything in it.
#[derive(Debug)]
pub struct Plan {
    network: Network,
    nodes: Vec<Node>,
    /// By the position of the link.
    link_ends: Vec<[SocketAddr; 2]>,
    venue: Venue,
}

/// Where a plan is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Venue {
    Lab,
    /// A lab whose machines share no files.
    Guests,
    Real,
}

/// A machine on the LAN of an AS.
#[derive(Debug)]
pub struct Node {
    /// What the network file calls it.
    pub name: Name,
    /// Whether it is a border router rather than an end host.
    pub is_router: bool,
    /// The position of its AS in [`Network::ases`].
    pub as_index: usize,
    /// Its address, and in a lab the prefix of the LAN.
    pub address: IpNet,
    /// Where it listens, if it is a router.
    port: u16,
}

impl Plan {
    /// Numbers the LANs and links of a network, for a lab.
    pub fn new(network: Network) -> Self {
        let mut nodes = Vec::new();
        for (as_index, this) in network.ases().iter().enumerate() {
            for (position, name) in this.routers.iter().cloned().enumerate() {
                let address = addresses::router(this.underlay, as_index, position);
                nodes.push(Node { name, is_router: true, as_index, address, port: INTERNAL_PORT });
            }
            for (position, name) in this.hosts.iter().cloned().enumerate() {
                let address = addresses::host(this.underlay, as_index, position);
                nodes.push(Node { name, is_router: false, as_index, address, port: INTERNAL_PORT });
            }
        }
        let link_ends = network.links().iter().enumerate().map(|(index, link)| {
            [0, 1].map(|side| SocketAddr::new(addresses::link_end(link.underlay, index, side).addr(), LINK_PORT))
        });
        Self { link_ends: link_ends.collect(), network, nodes, venue: Venue::Lab }
    }

    /// The same addresses, for a lab of virtual machines.
    pub fn guests(network: Network) -> Self {
        Self { venue: Venue::Guests, ..Self::new(network) }
    }

    pub(crate) fn is_for_guests(&self) -> bool {
        self.venue == Venue::Guests
    }

    /// The network that was planned.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Every router and host.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Every router.
    pub fn routers(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_router)
    }

    /// The address of one end of a link in a lab, and the link's prefix.
    pub fn link_address(&self, link_index: usize, side: usize) -> IpNet {
        addresses::link_end(self.network.links()[link_index].underlay, link_index, side)
    }

    /// The links that a router owns.
    pub(crate) fn crossings(&self, router: &Node) -> impl Iterator<Item = Crossing<'_>> {
        self.network.crossings(router.as_index).filter(|crossing| crossing.near.router == router.name)
    }
}

impl Node {
    /// Where a router takes packets from its own AS.
    fn internal_address(&self) -> SocketAddr {
        SocketAddr::new(self.address.addr(), self.port)
    }
}
