//! The gateway's part of a host's configuration.

use std::net::{IpAddr, SocketAddr};

use fulmar_wire::ScionSocketAddr;
use ipnet::IpNet;
use toml::{Table, Value, toml};

use super::{Node, Plan, Sites, Venue};
use crate::network::Gateway;

/// The name of a gateway's trust file, beside its configuration.
pub const TRUST_FILE: &str = "network.json";

impl Plan {
    /// The gateway that a router or host runs, if any.
    pub fn gateway(&self, node: &Node) -> Option<&Gateway> {
        self.network.gateways().iter().find(|gateway| gateway.node == node.name)
    }

    pub(super) fn gateway_address(&self, gateway: &Gateway) -> ScionSocketAddr {
        let node = self.nodes.iter().find(|node| node.name == gateway.node).expect("a gateway's host is placed");
        ScionSocketAddr::new(
            self.network.ases()[gateway.as_index].isd_as,
            SocketAddr::new(node.address.addr(), gateway.port),
        )
    }

    /// The `[gateway]` table.
    pub(super) fn gateway_config(&self, gateway: &Gateway, sites: &Sites) -> Table {
        let listen = self.gateway_address(gateway).to_string();
        let prefixes = texts(&gateway.prefixes);
        let addresses = match self.venue {
            Venue::Lab | Venue::Guests => texts(gateway.prefixes.iter().map(first_address).map(IpNet::from)),
            Venue::Real => texts(gateway.addresses.iter().copied().map(IpNet::from)),
        };
        let is_peer = |other: &&Gateway| {
            sites.peers(gateway).iter().any(|peer| peer.isd_as == self.network.ases()[other.as_index].isd_as)
        };
        let peers = self.network.gateways().iter().filter(is_peer);
        let peers: Table = peers.map(|peer| (peer.node.to_string(), self.peer_config(gateway, peer).into())).collect();
        toml! {
            listen = listen
            addresses = addresses
            prefixes = prefixes
            network = TRUST_FILE
            peers = peers
        }
    }

    fn peer_config(&self, gateway: &Gateway, peer: &Gateway) -> Table {
        let address = self.gateway_address(peer).to_string();
        let prefixes = texts(&peer.prefixes);
        let rules = self.network.reservations().iter().find_map(|reservation| {
            let ends = reservation.between.map(|site| &self.network.gateways()[site].node);
            let side = ends.iter().position(|&end| *end == gateway.node)?;
            (*ends[1 - side] == peer.node).then(|| reservation.rules(side))
        });
        let rules = rules.unwrap_or_default();
        toml! {
            address = address
            prefixes = prefixes
            reserve = rules
        }
    }
}

fn texts(items: impl IntoIterator<Item = impl ToString>) -> Value {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).into()
}

/// Such as 192.168.1.1 in 192.168.1.0/24, and fd01::1 in fd01::/64.
pub(super) fn first_address(prefix: &IpNet) -> IpAddr {
    prefix.hosts().find(|&host| host != prefix.network()).unwrap_or(prefix.network())
}
