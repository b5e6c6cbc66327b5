//! The `[dns]` table.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use fulmar_keys::drkey::AsName;
use serde::{Deserialize, Serialize};

use super::DnsError;

const MAX_PROXIES: usize = 64;
const MAX_THREADS: usize = 64;

/// The proxies of one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Those in front of name servers.
    pub verify: Vec<Verify>,
    /// Those that clients ask.
    pub sign: Vec<Sign>,
    /// How many threads each has.
    pub threads: usize,
    /// The routing table that brings name servers' answers back.
    pub route_table: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { verify: Vec::new(), sign: Vec::new(), threads: 1, route_table: 65401 }
    }
}

/// What becomes of messages without the option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unsigned {
    /// They go on.
    Pass,
    /// They do not.
    Drop,
}

/// A proxy in front of a name server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    /// The service's public address.
    pub listen: SocketAddr,
    /// Where the name server listens, on loopback.
    pub name_server: SocketAddr,
    /// For UDP queries.
    #[serde(default = "pass")]
    pub unsigned: Unsigned,
}

/// A proxy that signs queries to one server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    /// Where clients ask.
    pub listen: SocketAddr,
    /// The server's public address.
    pub server: SocketAddr,
    /// The server's AS.
    #[serde(rename = "as")]
    pub server_as: AsName,
    /// For UDP answers, and for queries when there is no key.
    #[serde(default = "drop")]
    pub unsigned: Unsigned,
}

fn pass() -> Unsigned {
    Unsigned::Pass
}

fn drop() -> Unsigned {
    Unsigned::Drop
}

fn require(holds: bool, key: &str, rule: &'static str) -> Result<(), DnsError> {
    if holds { Ok(()) } else { Err(DnsError::Config { key: format!("dns{key}"), rule }) }
}

fn specific(key: &str, address: SocketAddr) -> Result<(), DnsError> {
    let ip = address.ip();
    let holds = address.port() != 0 && !ip.is_unspecified() && !ip.is_multicast() && ip == ip.to_canonical();
    require(holds, key, "it must be one host's address and a port, like 192.0.2.53:53")
}

impl Config {
    /// Whether a proxy verifies the option at this address. Only then may the guard leave such queries to it.
    pub fn verifies(&self, address: SocketAddr) -> bool {
        self.verify.iter().any(|proxy| proxy.listen == address)
    }

    /// Checks the table for a machine in the AS `local`.
    pub fn validate(&self, local: AsName) -> Result<(), DnsError> {
        let count = self.verify.len() + self.sign.len();
        require((1..=MAX_PROXIES).contains(&count), "", "it takes 1 to 64 of [[dns.verify]] and [[dns.sign]]")?;
        require((1..=MAX_THREADS).contains(&self.threads), ".threads", "it must be from 1 to 64")?;
        require(self.route_table > 255, ".route_table", "it must be over 255, clear of the system's tables")?;
        let mut taken = BTreeSet::new();
        let mut listen = |key: String, address| {
            specific(&key, address)?;
            require(taken.insert(address), &key, "another proxy listens there")
        };
        for (index, proxy) in self.verify.iter().enumerate() {
            listen(format!(".verify[{index}].listen"), proxy.listen)?;
        }
        for (index, proxy) in self.sign.iter().enumerate() {
            listen(format!(".sign[{index}].listen"), proxy.listen)?;
        }
        for (index, &Verify { listen, name_server, .. }) in self.verify.iter().enumerate() {
            let key = format!(".verify[{index}].name_server");
            specific(&key, name_server)?;
            require(name_server.ip().is_loopback(), &key, "it must be on loopback, where only the proxy reaches it")?;
            require(name_server.is_ipv4() == listen.is_ipv4(), &key, "it must be of the same family as `listen`")?;
            require(!taken.contains(&name_server), &key, "a proxy listens there, so queries would circle")?;
        }
        for (index, proxy) in self.sign.iter().enumerate() {
            let key = format!(".sign[{index}].server");
            specific(&key, proxy.server)?;
            let circles = self.sign.iter().any(|other| other.listen == proxy.server);
            require(!circles, &key, "a signing proxy listens there, so queries would circle")?;
            require(local.number().is_some(), ".sign", "the option holds an Internet AS number, which keys.as is not")?;
        }
        Ok(())
    }
}
