//! The `[gateway]` table.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use fulmar_wire::ScionSocketAddr;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{Authentication, BudgetConfig, BuyConfig, Rule};

const MAX_PEERS: usize = 64;
/// Of prefixes, addresses or rules in one list.
const MAX_LIST: usize = 256;
const MAX_DEVICE_NAME: usize = 15;

/// A gateway's configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Its own SCION address.
    pub listen: ScionSocketAddr,
    /// The name of its TUN device.
    #[serde(default = "default_device")]
    pub device: String,
    /// Addresses to put on that device.
    #[serde(default)]
    pub addresses: Vec<IpNet>,
    /// This site's prefixes. Peers may send to no others.
    pub prefixes: Vec<IpNet>,
    /// The file that paths and standing reservations are minted from.
    pub network: Option<PathBuf>,
    /// The address of the SCION daemon that paths come from.
    pub daemon: Option<String>,
    /// A folder of granted reservations.
    pub reservations: Option<PathBuf>,
    /// The AS's GLWP service, whose guarantees stand in where a path has no reservation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glwp: Option<SocketAddr>,
    /// Whether it heeds only those SCMP messages that their AS has signed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub authentic_scmp: bool,
    /// What it may spend on reservations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetConfig>,
    /// The other sites, by name.
    pub peers: BTreeMap<String, PeerConfig>,
}

fn default_device() -> String {
    "fulmar0".to_owned()
}

/// Another site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeerConfig {
    /// Its gateway's SCION address.
    pub address: ScionSocketAddr,
    /// What is routed to it, and the only sources that it may send from.
    pub prefixes: Vec<IpNet>,
    /// A packet that matches any of these gets the reservation.
    #[serde(default)]
    pub reserve: Vec<Rule>,
    /// A packet that matches any of these gets it even when it is full, as those of the gateway's own ledger do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urgent: Vec<Rule>,
    /// Whether its packets must be signed. Unless this says otherwise, they must if the gateway has a source of keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<Authentication>,
    /// The reservation that is bought for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buy: Option<BuyConfig>,
}

/// What is wrong with a gateway's configuration.
#[derive(Debug, thiserror::Error)]
#[error("gateway.{key}: {problem}")]
pub struct ConfigError {
    key: String,
    problem: String,
}

pub(crate) fn require(holds: bool, key: &str, problem: impl FnOnce() -> String) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError { key: key.to_owned(), problem: problem() }) }
}

pub(crate) fn limit(key: &str, len: usize, least: usize, most: usize) -> Result<(), ConfigError> {
    require((least..=most).contains(&len), key, || {
        format!("it has {len} entries, and must have from {least} to {most}")
    })
}

impl Config {
    /// Checks what its types cannot.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let Self { listen, device, .. } = self;
        require(!listen.ip.is_unspecified() && listen.port != 0, "listen", || {
            "peers need its address and port in full".into()
        })?;
        let plain = device.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        require(plain && (1..=MAX_DEVICE_NAME).contains(&device.len()), "device", || {
            format!("{device:?} is no name of up to {MAX_DEVICE_NAME} letters, digits, hyphens and underscores")
        })?;
        require(self.network.is_some() != self.daemon.is_some(), "network", || {
            "paths come from either a network file or gateway.daemon; set one of the two".into()
        })?;
        limit("addresses", self.addresses.len(), 0, MAX_LIST)?;
        limit("peers", self.peers.len(), 1, MAX_PEERS)?;
        self.budget.as_ref().map_or(Ok(()), BudgetConfig::validate)?;

        let mut claimed = Vec::new();
        claim("prefixes".to_owned(), &self.prefixes, &mut claimed)?;
        for (index, (name, peer)) in self.peers.iter().enumerate() {
            let key = |field| format!("peers.{}.{field}", name.escape_debug());
            require(peer.address.isd_as != listen.isd_as, &key("address"), || "a peer must be in another AS".into())?;
            let twin = self.peers.iter().take(index).find(|(_, other)| other.address == peer.address);
            require(twin.is_none(), &key("address"), || "another peer has it too".into())?;
            claim(key("prefixes"), &peer.prefixes, &mut claimed)?;
            limit(&key("reserve"), peer.reserve.len(), 0, MAX_LIST)?;
            limit(&key("urgent"), peer.urgent.len(), 0, MAX_LIST)?;
            if let Some(buy) = &peer.buy {
                buy.validate(&key("buy"))?;
                require(self.budget.is_some(), &key("buy"), || {
                    "buying needs a limit; set gateway.budget.amount".into()
                })?;
                require(!peer.reserve.is_empty(), &key("reserve"), || {
                    "no packet would use what is bought; add a rule, such as {} for all of them".into()
                })?;
            }
        }
        self.check_underlay(listen.ip)
    }

    /// Refuses what a gateway without a source of keys cannot do.
    pub fn check_keyless(&self) -> Result<(), ConfigError> {
        let problem = || format!("it needs keys; set gateway.network, or a [keys] table for {}", self.listen.isd_as);
        for (name, peer) in &self.peers {
            let is_off = peer.authentication.is_none_or(|setting| setting == Authentication::Off);
            require(is_off, &format!("peers.{}.authentication", name.escape_debug()), problem)?;
        }
        require(!self.authentic_scmp, "authentic_scmp", problem)
    }

    /// Whether it buys for any peer.
    pub fn buys(&self) -> bool {
        self.peers.values().any(|peer| peer.buy.is_some())
    }

    /// Refuses a peer's prefix that would route the tunnel's own packets to or from `ip` into the tunnel.
    pub fn check_underlay(&self, ip: IpAddr) -> Result<(), ConfigError> {
        for (name, peer) in &self.peers {
            for prefix in &peer.prefixes {
                require(!prefix.contains(&ip), &format!("peers.{}.prefixes", name.escape_debug()), || {
                    format!("{prefix} contains {ip}, which the tunnel itself runs over; use a narrower prefix")
                })?;
            }
        }
        Ok(())
    }
}

/// Adds a site's prefixes to those of the others, with which none may overlap.
fn claim(key: String, prefixes: &[IpNet], claimed: &mut Vec<(IpNet, String)>) -> Result<(), ConfigError> {
    limit(&key, prefixes.len(), 1, MAX_LIST)?;
    for &prefix in prefixes {
        require(prefix == prefix.trunc(), &key, || {
            format!("{prefix} has host bits set; did you mean {}?", prefix.trunc())
        })?;
        for (other, owner) in &*claimed {
            require(!prefix.contains(other) && !other.contains(&prefix), &key, || {
                format!("{prefix} overlaps {other} of gateway.{owner}; each address must belong to one site")
            })?;
        }
        claimed.push((prefix, key.clone()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"
        listen = "1-ff00:0:111,10.0.1.1:30256"
        prefixes = ["192.168.1.0/24"]
        network = "network.json"
        peers.b = { address = "1-ff00:0:112,10.0.2.1:30256", prefixes = ["192.168.2.0/24"] }
        budget.amount = "10 SUI"
        peers.d.address = "1-ff00:0:114,10.0.4.1:30256"
        peers.d.prefixes = ["fd04::/64"]
        peers.d.reserve = [{}]
        peers.d.buy = { bandwidth = "1mbit", lease = "1h", max_price = "1 SUI" }
        peers.c = { address = "1-ff00:0:113,10.0.3.1:30256", prefixes = ["fd03::/64"] }
    "#;

    #[test]
    fn each_fault_is_refused_by_its_key() {
        let check = |text: &str| toml::from_str::<Config>(text).unwrap().validate().map_err(|error| error.to_string());
        assert_eq!(check(GOOD), Ok(()));
        for (good, bad, expected) in [
            (
                "192.168.2.0/24",
                "192.168.0.0/16",
                "peers.b.prefixes: 192.168.0.0/16 overlaps 192.168.1.0/24 of gateway.prefixes",
            ),
            ("fd03::/64", "192.168.2.128/25", "overlaps 192.168.2.0/24 of gateway.peers.b.prefixes"),
            ("192.168.2.0/24", "192.168.2.1/24", "did you mean 192.168.2.0/24?"),
            ("192.168.2.0/24", "10.0.0.0/8", "contains 10.0.1.1"),
            ("\"fd03::/64\"", "", "peers.c.prefixes: it has 0 entries"),
            ("113,10.0.3.1", "112,10.0.2.1", "peers.c.address: another peer"),
            ("0:112", "0:111", "peers.b.address: a peer must be in another AS"),
            ("10.0.1.1", "0.0.0.0", "gateway.listen"),
            ("network =", "daemon = 'localhost:30255'\nnetwork =", "set one of the two"),
            ("network =", "device = 'tun%d'\nnetwork =", "gateway.device"),
            ("budget.amount", "# ", "peers.d.buy: buying needs a limit"),
            ("10 SUI", "0.5 SUI", "budget.max_gas"),
            ("budget.amount", "budget.period = '0s'\nbudget.amount", "budget.period"),
            ("[{}]", "[]", "peers.d.reserve: no packet would use"),
            ("1mbit", "99kbit", "peers.d.buy.bandwidth"),
            ("1h", "9s", "peers.d.buy.lease"),
            ("1h", "19h", "peers.d.buy.lease"),
            ("lease =", "ases = [], lease =", "peers.d.buy.ases"),
        ] {
            let error = check(&GOOD.replace(good, bad)).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
