//! A plan for real machines, at the addresses that the network file gives.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::addresses::{INTERNAL_PORT, LINK_PORT};
use super::{Error, Node, Plan, Venue};
use crate::network::{End, Network, Underlay};

impl Plan {
    /// Places the routers and gateways of a network. Hosts without a gateway run nothing, and are left out.
    pub fn real(network: Network) -> Result<Self, Error> {
        let nodes =
            (0..network.ases().len()).map(|as_index| nodes(&network, as_index)).collect::<Result<Vec<_>, _>>()?;
        let link_ends = network.links().iter().map(|link| {
            let [from, to] = link.ends.each_ref().map(End::to_string);
            let addresses = link.addresses.ok_or(Error::NoLinkAddresses { from, to })?;
            Ok(addresses.map(|address| address.or_port(LINK_PORT)))
        });
        let link_ends = link_ends.collect::<Result<_, Error>>()?;
        let plan = Self { nodes: nodes.into_iter().flatten().collect(), link_ends, network, venue: Venue::Real };
        (0..plan.network.ases().len()).try_for_each(|as_index| plan.check_sockets(as_index))?;
        Ok(plan)
    }

    /// Private addresses may recur in another AS, but not within one or across a link.
    fn check_sockets(&self, as_index: usize) -> Result<(), Error> {
        let routers = self.routers().filter(|router| router.as_index == as_index);
        let gateway = self.network.gateways().iter().find(|gateway| gateway.as_index == as_index);
        let mut owners = BTreeMap::new();
        let mut claim = |address: SocketAddr, second: String| match owners.insert(address, second.clone()) {
            Some(first) => Err(Error::SharedAddress { address, first, second }),
            None => Ok(()),
        };
        for router in routers {
            claim(router.internal_address(), format!("router {}", router.name))?;
        }
        for crossing in self.network.crossings(as_index) {
            let ends = self.link_ends[crossing.link_index];
            if ends[0] == ends[1] {
                claim(ends[0], crossing.far.to_string())?;
            }
            claim(ends[crossing.side], crossing.near.to_string())?;
        }
        gateway.map_or(Ok(()), |gateway| {
            claim(self.gateway_address(gateway).underlay(), format!("gateway {}", gateway.node))
        })
    }
}

fn nodes(network: &Network, as_index: usize) -> Result<Vec<Node>, Error> {
    let this = &network.ases()[as_index];
    let hosts = this.hosts.iter().filter(|&host| network.gateways().iter().any(|gateway| gateway.node == *host));
    let names = Vec::from_iter(this.routers.iter().chain(hosts));
    let loopback: IpAddr =
        if this.underlay == Underlay::Ipv4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
    let place = |&name| {
        let socket = match this.addresses.get(name) {
            Some(address) => address.or_port(INTERNAL_PORT),
            // An AS of one machine has no LAN.
            None if names.len() == 1 => SocketAddr::new(loopback, INTERNAL_PORT),
            None => return Err(Error::NoAddress { node: name.clone(), as_name: this.name.clone() }),
        };
        let is_router = this.routers.contains(name);
        Ok(Node { name: name.clone(), is_router, as_index, address: socket.ip().into(), port: socket.port() })
    };
    names.iter().map(place).collect()
}
