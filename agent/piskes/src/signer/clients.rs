//! Whose keys the signer fetches, and which of them before any packet asks.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fulmar_wire::IsdAs;
use ipnet::IpNet;

use super::Config;
use super::keyring::Pair;

/// A prefix of clients with no more host bits is fetched whole.
const HOST_BITS_AHEAD: u8 = 8;
const MAX_AHEAD: usize = 4096;

/// The clients of one configuration, on a machine with given addresses.
pub struct Clients {
    own: BTreeSet<IpAddr>,
    prefixes: Vec<IpNet>,
    /// The AS of each destination, and whether its addresses are IPv6.
    servers: BTreeSet<(IsdAs, bool)>,
    /// The pairs whose keys are kept whether or not they are used.
    pub ahead: BTreeSet<Pair>,
}

impl Clients {
    /// `addresses` are the machine's, each with the name of its device.
    pub fn new(config: &Config, addresses: &[(String, IpAddr)]) -> Self {
        let prefixes: Vec<_> = config.clients.iter().map(|prefix| prefix.0).collect();
        let servers: BTreeSet<_> =
            config.destinations.iter().map(|to| (to.server_as.0, to.prefix.0.addr().is_ipv6())).collect();

        let is_link_local = |ip: &IpAddr| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
        let facing = addresses.iter().filter(|(device, ip)| config.devices.contains(device) && !is_link_local(ip));
        let few = prefixes.iter().filter(|prefix| prefix.max_prefix_len() - prefix.prefix_len() <= HOST_BITS_AHEAD);
        let ahead = facing.map(|&(_, ip)| ip).chain(few.flat_map(IpNet::hosts)).flat_map(|client| {
            servers.iter().filter(move |&&(_, ipv6)| ipv6 == client.is_ipv6()).map(move |&(to, _)| (client, to))
        });
        let ahead = ahead.take(MAX_AHEAD).collect();
        Self { own: addresses.iter().map(|&(_, ip)| ip).collect(), prefixes, servers, ahead }
    }

    /// Whether the signer vouches for this client towards this AS.
    pub fn allows(&self, (client, server_as): Pair) -> bool {
        self.servers.contains(&(server_as, client.is_ipv6()))
            && (self.own.contains(&client) || self.prefixes.iter().any(|prefix| prefix.contains(&client)))
    }
}

/// The addresses of this machine, each with the name of its device.
pub fn own_addresses() -> nix::Result<Vec<(String, IpAddr)>> {
    let addresses = nix::ifaddrs::getifaddrs()?.filter_map(|entry| {
        let address = entry.address?;
        let ipv4 = address.as_sockaddr_in().map(|address| IpAddr::from(address.ip()));
        Some((entry.interface_name, ipv4.or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))?))
    });
    Ok(addresses.collect())
}
