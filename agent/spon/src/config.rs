//! The `[overlay]` table.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::PublicKey;

const MAX_PEERS: usize = 8;

/// A relay, and the adapters beside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The relay's secret key.
    pub key: PathBuf,
    /// The key that signs topologies.
    pub admin: PublicKey,
    /// A signed topology to begin with.
    pub topology: PathBuf,
    /// Where it listens, if not at its addresses in the topology.
    #[serde(default)]
    pub listen: Vec<SocketAddr>,
    /// Its connector's peerings, by the name of the peer's relay.
    #[serde(default)]
    pub peers: BTreeMap<String, PeerConfig>,
}

/// One peering of a connector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeerConfig {
    /// Where the connector connects.
    pub listen: SocketAddr,
    /// The file with the token that it must show.
    pub token: PathBuf,
    /// Where the connector takes ILP over HTTP. Without it, the adapter speaks BTP.
    pub url: Option<String>,
    /// How many paths that share no relay. With 0 it floods.
    #[serde(default = "two")]
    pub paths: u8,
    /// Whether payments too go by the Reliable service.
    #[serde(default)]
    pub reliable: bool,
}

const fn two() -> u8 {
    2
}

/// `[overlay]` makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("overlay.{0}: {1}")]
pub struct ConfigError(pub(crate) String, pub(crate) String);

impl Config {
    /// Checks all that needs no file.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let require = |holds, key: &str, problem: &str| {
            if holds { Ok(()) } else { Err(ConfigError(key.to_owned(), problem.to_owned())) }
        };
        require(self.listen.len() <= 3, "listen", "it takes up to 3 addresses")?;
        require(self.peers.len() <= MAX_PEERS, "peers", "there may be up to 8")?;
        let mut addresses = BTreeSet::new();
        for (name, peer) in &self.peers {
            let key = |key| format!("peers.{}.{key}", name.escape_debug());
            require(peer.paths <= 8, &key("paths"), "it must be from 0 to 8")?;
            require(addresses.insert(peer.listen), &key("listen"), "another peer has that address")?;
            let is_plain = |url: &String| {
                reqwest::Url::parse(url).is_ok_and(|url| url.scheme() == "http" && url.password().is_none())
            };
            require(peer.url.as_ref().is_none_or(is_plain), &key("url"), "it must be like http://127.0.0.1:7768/")?;
        }
        Ok(())
    }

    /// The files that it names.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.key, &mut self.topology].into_iter().chain(self.peers.values_mut().map(|peer| &mut peer.token))
    }
}
