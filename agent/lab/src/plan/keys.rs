//! The key servers of a lab, from which its hosts get DRKeys.

use std::net::SocketAddr;
use std::path::Path;

use fulmar_keys::pki;
use toml::{Table, toml};

use super::{Node, Plan};

const PORT: u16 = 30260;

/// The name of an ISD's root certificate, in the market's folder.
pub fn root_file(isd: u16) -> String {
    format!("ISD{isd}.root.pem")
}

impl Plan {
    /// A host's `[keys]`, or the `[key_server]` of the first router of an AS. The servers meet on the market's LAN,
    /// and know each other by the certificates with which their ASes register.
    pub(super) fn keys_config(&self, node: &Node) -> Table {
        if !self.market().is_some_and(|market| market.key_servers) {
            return Table::new();
        }
        let ases = self.network.ases();
        let servers = self.routers().filter(|router| ases[router.as_index].routers[0] == router.name);
        let (own, others): (Vec<_>, Vec<_>) = servers.partition(|server| server.as_index == node.as_index);
        let market = if self.is_for_guests() { "market" } else { "../../market" };
        let reach = |server: &Node, ip| {
            let isd_as = ases[server.as_index].isd_as;
            let ca = format!("{market}/{}", root_file(isd_as.isd()));
            let (isd_as, address) = (isd_as.to_string(), SocketAddr::new(ip, PORT).to_string());
            toml! {
                as = isd_as
                servers = [address]
                ca = ca
            }
        };
        if !node.is_router {
            let keys = reach(own[0], own[0].address.addr());
            return toml! { keys = keys };
        } else if own[0].name != node.name {
            return Table::new();
        }
        let peers = Vec::from_iter(others.iter().map(|peer| reach(peer, self.market_address(peer).addr())));
        let (here, lan) = (Path::new(""), node.address.trunc().to_string());
        let [certificate, key] = [pki::chain_path(here, ases[node.as_index].isd_as), pki::key_path(here)]
            .map(|file| file.display().to_string());
        toml! {
            [key_server]
            certificate = certificate
            key = key
            prefixes = [lan]
            prefetch = []
            peer = peers
        }
    }
}
