//! `topology.json` as it is written. Like upstream's loader, this ignores keys that it does not know.

use std::collections::BTreeMap;
use std::time::Duration;

use fulmar_wire::{InterfaceId, IsdAs, LinkType};
use serde::{Deserialize, Serialize};
use serde_with::{DefaultOnNull, MapPreventDuplicates, Same, serde_as};

use super::Fault;

#[serde_as]
#[derive(Deserialize)]
pub struct Topology {
    pub isd_as: IsdAs,
    #[serde(default)]
    pub dispatched_ports: Option<String>,
    #[serde(default)]
    #[serde_as(as = "DefaultOnNull<MapPreventDuplicates<Same, Same>>")]
    pub border_routers: BTreeMap<String, Router>,
    #[serde(default)]
    pub control_service: Option<BTreeMap<String, Server>>,
    #[serde(default)]
    pub discovery_service: Option<BTreeMap<String, Server>>,
}

impl Topology {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let fault = |key: &str, error: &dyn std::error::Error| {
            (if key.is_empty() { "top level" } else { key }.to_owned(), error.to_string())
        };
        fulmar_keys::file::refuse_keystore(text.as_bytes()).map_err(|error| fault("", &error))?;
        let mut json = serde_json::Deserializer::from_str(text);
        let file = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            // The root shows as ".", and a key that could not be read as "?".
            fault(error.path().to_string().trim_end_matches(['.', '?']), error.inner())
        })?;
        // After a stray closing brace, the rest of the file would be lost in silence.
        json.end().map_err(|error| fault("", &error))?;
        Ok(file)
    }
}

#[derive(Deserialize)]
pub struct Server {
    pub addr: String,
}

#[serde_as]
#[derive(Clone, Debug, Deserialize)]
pub struct Router {
    pub internal_addr: String,
    #[serde(default)]
    #[serde_as(as = "DefaultOnNull<MapPreventDuplicates<Same, Same>>")]
    pub interfaces: BTreeMap<InterfaceId, Interface>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Interface {
    pub underlay: Option<Underlay>,
    pub isd_as: IsdAs,
    pub link_to: LinkType,
    pub mtu: Option<u32>,
    pub bfd: Option<BfdOptions>,
    pub remote_interface_id: Option<InterfaceId>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Underlay {
    pub provider: Option<String>,
    pub local: Option<String>,
    pub remote: Option<String>,
    /// The old spelling of `local`.
    pub public: Option<String>,
    /// Beside `public`: the address to use in its place, behind a NAT.
    pub bind: Option<String>,
}

/// BFD's settings, in the router's configuration or for one interface. What is absent or zero is inherited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BfdOptions {
    /// Whether the link counts as up without BFD.
    pub disable: Option<bool>,
    /// How many intervals without a packet take the link down.
    pub detect_mult: u8,
    /// How often we would like to send.
    #[serde(with = "humantime_serde")]
    pub desired_min_tx_interval: Duration,
    /// How often the neighbour may send.
    #[serde(with = "humantime_serde")]
    pub required_min_rx_interval: Duration,
}
