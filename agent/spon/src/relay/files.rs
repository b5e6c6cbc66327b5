//! What a relay reads and stores.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use fulmar_keys::file::{Access, Existing, JsonFormat, read_text, refuse_keystore};
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::RelayError;
use crate::adapter::Peer;
use crate::frame::Signed;
use crate::{Config, ConfigError, Identity, Node, PublicKey, Refusal, Topology, TopologyError};

const STATE: JsonFormat = JsonFormat { name: "relay's state", version: 1, limit: 4096, access: Access::Private };
const TOKEN_LIMIT: u64 = 1024;

#[derive(Serialize, Deserialize)]
struct State {
    incarnation: u64,
}

/// A configuration, with the files that it names.
#[derive(Clone)]
pub struct Files {
    pub(super) identity: Identity,
    admin: PublicKey,
    /// The newer of the one in the configuration and the one that was last in force.
    pub(super) topology: Signed<Topology>,
    pub(super) addresses: Vec<SocketAddr>,
    pub(super) peers: Vec<Peer>,
    pub(super) stored_topology: PathBuf,
    state: PathBuf,
}

fn fault(key: impl Into<String>, problem: impl ToString) -> ConfigError {
    ConfigError(key.into(), problem.to_string())
}

impl Files {
    /// Reads and checks them, and changes nothing.
    pub fn read(config: &Config, state_dir: &Path) -> Result<Self, RelayError> {
        config.validate()?;
        let identity = Identity::load(&config.key).map_err(|error| fault("key", error))?;
        let given = Signed::<Topology>::load(&config.topology).map_err(|error| fault("topology", error))?;
        if !given.is_by(&config.admin) {
            return Err(
                fault("topology", "the key in overlay.admin has not signed it; see `fulmar overlay sign`").into()
            );
        }
        let stored_topology = state_dir.join("overlay-topology.json");
        let stored = match Signed::<Topology>::load(&stored_topology) {
            Err(TopologyError::File(error)) if error.is_not_found() => None,
            stored => Some(stored?),
        };
        let topology =
            stored.filter(|stored| stored.serial >= given.serial && stored.is_by(&config.admin)).unwrap_or(given);

        let member = topology.relays.values().find(|relay| relay.key == identity.public());
        let member = member.ok_or_else(|| {
            fault("key", format!("topology {} has no relay with the key {}", topology.serial, identity.public()))
        })?;
        let addresses = if config.listen.is_empty() { member.addresses.clone() } else { config.listen.clone() };
        if addresses.len() != member.addresses.len() || addresses.iter().any(|address| address.port() == 0) {
            return Err(fault(
                "listen",
                "it needs an address and a port for each of the relay's addresses in the topology",
            )
            .into());
        }
        let mut peers = Vec::new();
        for (name, config) in config.peers.clone() {
            let key = format!("peers.{}", name.escape_debug());
            if topology.find(&name).is_none() || name == member.name {
                return Err(fault(key, "the topology has no other relay of that name").into());
            }
            let token = read_text(&config.token, TOKEN_LIMIT).map_err(|error| fault(format!("{key}.token"), error))?;
            let token = token.trim().to_owned();
            refuse_keystore(token.as_bytes()).map_err(|error| fault(format!("{key}.token"), error))?;
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(fault(format!("{key}.token"), "the file must hold one word of ASCII").into());
            }
            peers.push(Peer { name, config, token });
        }
        Ok(Self {
            identity,
            admin: config.admin,
            topology,
            addresses,
            peers,
            stored_topology,
            state: state_dir.join("overlay.json"),
        })
    }

    /// Whether a relay that runs by these files can take up the others without a restart.
    pub fn is_like(&self, other: &Self) -> bool {
        let fixed = |it: &Self| (it.identity.public(), it.admin, it.addresses.clone(), it.state.clone());
        fixed(self) == fixed(other) && self.peers == other.peers
    }

    /// An incarnation above all earlier ones, even if the clock has gone back or the state is lost.
    pub(super) fn reincarnate(&self, now: UnixTime) -> Result<u64, RelayError> {
        let last = match STATE.load(&self.state) {
            Err(error) if error.is_not_found() => 0,
            state => state.map(|State { incarnation }| incarnation)?,
        };
        let incarnation = now.as_millis().max(last.saturating_add(1));
        STATE.save(&self.state, &State { incarnation }, Existing::Replace)?;
        Ok(incarnation)
    }

    pub(super) fn node(&self, incarnation: u64) -> Result<Node, ConfigError> {
        Node::new(self.identity.clone(), incarnation, self.admin, self.topology.clone())
            .map_err(|why: Refusal| fault("topology", why))
    }
}
