//! The ledger, and the ASes that sell on it.

use std::collections::BTreeMap;

use toml::Table;

use super::file::MarketEntry;
use super::{Name, Network};

/// What the lab's commands call the ledger, wherever it runs.
pub const LEDGER: &str = "ledger";

/// A ledger that the whole network shares.
#[derive(Debug)]
pub struct Market {
    /// The router or host that runs it.
    pub ledger: Name,
    /// Whether gateways reach it through their tunnels.
    pub tunnel: bool,
    /// Whether each AS has a key server, from which its hosts get DRKeys.
    pub key_servers: bool,
    /// Laid over the `[issuer]` table of every AS that sells.
    pub issuer: Table,
    /// Those ASes by position, each with what is laid over that in turn.
    pub sellers: BTreeMap<usize, Table>,
}

/// What is wrong with a market.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum MarketFault {
    #[error("there is no router or host {0}: set `ledger` to the one that is to run it")]
    UnknownNode(Name),
    #[error(
        "{0} has no gateway with an IPv4 prefix, so no tunnel leads to its ledger: give it one, or remove `tunnel`"
    )]
    NoGateway(Name),
    #[error("a router or gateway is called {LEDGER}, which is the ledger's name in commands: rename it")]
    NameTaken,
    #[error("there is no AS {0}")]
    UnknownAs(Name),
    #[error("AS {0} has no link with a `rate`, so it has nothing to sell: give one a rate")]
    NothingToSell(Name),
    #[error("`issuers` has settings for {0}, which does not sell: add it to `sellers`, with a link that has a `rate`")]
    NoSeller(Name),
}

pub(super) fn resolve(network: &Network, entry: MarketEntry) -> Result<Market, MarketFault> {
    let MarketEntry { ledger, tunnel, key_servers, sellers, issuer, mut issuers } = entry;
    let (ases, gateways) = (network.ases(), network.gateways());
    if !ases.iter().any(|this| this.has(&ledger)) {
        return Err(MarketFault::UnknownNode(ledger));
    }
    let prefixes = gateways.iter().filter(|gateway| gateway.node == ledger).flat_map(|gateway| &gateway.prefixes);
    if tunnel && prefixes.filter(|prefix| prefix.addr().is_ipv4()).count() == 0 {
        return Err(MarketFault::NoGateway(ledger));
    }
    let mut agents = ases.iter().flat_map(|this| &this.routers).chain(gateways.iter().map(|gateway| &gateway.node));
    if agents.any(|name| name.as_str() == LEDGER) {
        return Err(MarketFault::NameTaken);
    }

    let has_rate = |&as_index: &usize| network.crossings(as_index).any(|crossing| crossing.link.rate.is_some());
    let seller = |name: Name| match ases.iter().position(|this| this.name == name) {
        Some(as_index) if has_rate(&as_index) => Ok(as_index),
        Some(_) => Err(MarketFault::NothingToSell(name)),
        None => Err(MarketFault::UnknownAs(name)),
    };
    let sellers = match sellers {
        Some(names) => names.into_iter().map(seller).collect::<Result<_, _>>()?,
        None => Vec::from_iter((0..ases.len()).filter(has_rate)),
    };
    let own = |as_index: usize| (as_index, issuers.get(&ases[as_index].name).cloned().unwrap_or_default());
    let sellers: BTreeMap<_, _> = sellers.into_iter().map(own).collect();
    issuers.retain(|name, _| sellers.keys().all(|&as_index| ases[as_index].name != *name));
    match issuers.pop_first() {
        Some((name, _)) => Err(MarketFault::NoSeller(name)),
        None => Ok(Market { ledger, tunnel, key_servers, issuer, sellers }),
    }
}
