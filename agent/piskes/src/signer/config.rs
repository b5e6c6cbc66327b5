//! The `[signer]` table.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::num::NonZeroU16;

use fulmar_keys::drkey::AsName;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, de};

const MAX_DEVICES: usize = 64;
const MAX_DESTINATIONS: usize = 4096;
const MAX_CLIENT_PREFIXES: usize = 1024;

/// Whose packets are signed, and towards which servers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The devices that face the servers.
    pub devices: Vec<String>,
    /// The hosts behind a middlebox. The machine's own addresses always count.
    pub clients: Vec<Prefix>,
    /// What becomes of a request that cannot be signed.
    pub fallback: Fallback,
    /// The servers.
    #[serde(rename = "destination")]
    pub destinations: Vec<Destination>,
}

/// What becomes of a request that cannot be signed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    /// It leaves as it is, and its reply needs no trailer.
    #[default]
    Unsigned,
    /// It does not leave.
    Drop,
}

/// Servers behind a guard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    /// Their addresses.
    pub prefix: Prefix,
    /// Their UDP port, or every one.
    pub port: Option<NonZeroU16>,
    /// Their AS.
    #[serde(rename = "as")]
    pub server_as: AsName,
    /// Tags cover the payload, in both directions.
    #[serde(default)]
    pub cover_payload: bool,
    /// Replies need no trailer.
    #[serde(default)]
    pub accept_unsigned: bool,
    /// In place of the signer's.
    pub fallback: Option<Fallback>,
}

/// A prefix, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Prefix(pub IpNet);

impl<'de> Deserialize<'de> for Prefix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        match text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            Ok(prefix) if prefix == prefix.trunc() => Ok(Self(prefix)),
            Ok(prefix) => Err(de::Error::custom(format_args!("write {} or {}", prefix.trunc(), prefix.addr()))),
            Err(_) => Err(de::Error::custom("expected an address, or a prefix like \"192.0.2.0/24\"")),
        }
    }
}

/// Why a `[signer]` table cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    /// A list is too short or too long.
    #[error("signer.{key} has {len} entries; it takes from {least} to {most}")]
    #[allow(missing_docs, reason = "the message explains them")]
    Count { key: &'static str, len: usize, least: usize, most: usize },
    /// Two destinations are the same servers.
    #[error("signer.destination has {0} twice with the same port")]
    Repeated(IpNet),
    /// The trailer has no room for the local AS.
    #[error("keys.as is {0}, but a trailer names its client by an Internet AS number; over SCION, hosts use SPAO")]
    NoAsNumber(AsName),
}

impl Config {
    /// Checks what the types do not, and gives the number of the local AS.
    pub fn validate(&self, local_as: AsName) -> Result<u32, ConfigError> {
        for (key, len, least, most) in [
            ("devices", self.devices.len(), 1, MAX_DEVICES),
            ("destination", self.destinations.len(), 1, MAX_DESTINATIONS),
            ("clients", self.clients.len(), 0, MAX_CLIENT_PREFIXES),
        ] {
            if !(least..=most).contains(&len) {
                return Err(ConfigError::Count { key, len, least, most });
            }
        }
        let mut seen = BTreeSet::new();
        if let Some(again) = self.destinations.iter().find(|to| !seen.insert((to.prefix, to.port))) {
            return Err(ConfigError::Repeated(again.prefix.0));
        }
        local_as.number().ok_or(ConfigError::NoAsNumber(local_as))
    }
}
