//! How every machine reaches the ledger, and which routers sell.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use toml::{Table, toml};

use super::config::{nested, overlay};
use super::gateway::first_address;
use super::{Node, Plan, Venue, addresses};
use crate::network::Market;

/// Where the ledger listens, on every address of its machine.
pub const LEDGER_PORT: u16 = 9000;

impl Plan {
    /// The market that is part of the plan. Real machines have none: their settings name a chain that exists.
    pub fn market(&self) -> Option<&Market> {
        self.network.market().filter(|_| self.venue != Venue::Real)
    }

    /// A machine's address on the market's LAN, which joins them all and crosses no link.
    pub fn market_address(&self, node: &Node) -> IpNet {
        addresses::market(node.as_index, node.address.addr())
    }

    /// The machine that runs the ledger.
    pub fn ledger_node(&self) -> Option<&Node> {
        let market = self.market()?;
        self.nodes.iter().find(|node| node.name == market.ledger)
    }

    /// The ledger's address on the market's LAN.
    pub fn ledger_url(&self) -> Option<String> {
        self.ledger_node().map(|node| url(self.market_address(node).addr()))
    }

    /// Whether a router runs the issuer of its AS, as the first of one that sells does.
    pub fn is_issuer(&self, node: &Node) -> bool {
        self.market().is_some_and(|market| market.sellers.contains_key(&node.as_index))
            && self.network.ases()[node.as_index].routers[0] == node.name
    }

    /// A machine's `[chain]` and `[issuer]`.
    pub(super) fn market_config(&self, node: &Node) -> Table {
        let (Some(market), Some(ledger)) = (self.market(), self.ledger_node()) else { return Table::new() };
        // An issuer must deliver even while no tunnel works, so one that shares a gateway's machine keeps to the LAN.
        let tunnelled = market.tunnel && self.gateway(node).is_some() && !self.is_issuer(node);
        let site = self.gateway(ledger).filter(|_| tunnelled).into_iter().flat_map(|gateway| &gateway.prefixes);
        let ip = site.map(first_address).find(IpAddr::is_ipv4).unwrap_or(self.market_address(ledger).addr());
        let mut config = chain_config(node.name.as_str(), &url(ip));
        if self.is_issuer(node) {
            overlay(&mut config, &nested("issuer", market.issuer.clone()));
            overlay(&mut config, &nested("issuer", market.sellers[&node.as_index].clone()));
        }
        config
    }
}

/// The `[chain]` of an account whose files lie beside its configuration.
pub fn chain_config(account: &str, url: &str) -> Table {
    let keystore = keystore_file(account);
    toml! {
        [chain]
        url = url
        faucet = url
        keystore = keystore
    }
}

/// The name of an account's keystore, beside its configuration.
pub fn keystore_file(account: &str) -> String {
    format!("{account}.keystore")
}

fn url(ip: IpAddr) -> String {
    format!("http://{}", SocketAddr::new(ip, LEDGER_PORT))
}
