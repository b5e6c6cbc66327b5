//! What each machine of a network needs: addresses, configuration and paths. Nothing here does I/O.

mod addresses;
mod config;
mod paths;
mod routes;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;

use ipnet::IpNet;

use crate::network::{Crossing, Name, Network};

pub use paths::{PlannedPath, PlannedRoute};

/// A network with an address for everything in it.
#[derive(Debug)]
pub struct Plan {
    network: Network,
    nodes: Vec<Node>,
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
    /// Its address, and the prefix of the LAN.
    pub address: IpNet,
}

impl Plan {
    /// Numbers the LANs and links of a network.
    pub fn new(network: Network) -> Self {
        let mut nodes = Vec::new();
        for (as_index, this) in network.ases().iter().enumerate() {
            for (position, name) in this.routers.iter().cloned().enumerate() {
                let address = addresses::router(this.underlay, as_index, position);
                nodes.push(Node { name, is_router: true, as_index, address });
            }
            for (position, name) in this.hosts.iter().cloned().enumerate() {
                let address = addresses::host(this.underlay, as_index, position);
                nodes.push(Node { name, is_router: false, as_index, address });
            }
        }
        Self { network, nodes }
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

    /// The address of one end of a link, and the link's prefix.
    pub fn link_address(&self, link_index: usize, side: usize) -> IpNet {
        addresses::link_end(self.network.links()[link_index].underlay, link_index, side)
    }

    /// The links that a router owns.
    fn crossings(&self, router: &Node) -> impl Iterator<Item = Crossing<'_>> {
        self.network.crossings(router.as_index).filter(|crossing| crossing.near.router == router.name)
    }
}

impl Node {
    /// Where a router takes packets from its own AS.
    fn internal_address(&self) -> SocketAddr {
        SocketAddr::new(self.address.addr(), addresses::INTERNAL_PORT)
    }
}
