//! The network file as it is written, before any name is looked up.

use std::collections::BTreeMap;

use fulmar_wire::{Bandwidth, IsdAs, LinkType};
use serde::Deserialize;
use toml::Table;

use super::{Name, Problem, Underlay};

/// The only version of the format so far.
const VERSION: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    pub settings: Table,
    #[serde(default, rename = "as")]
    pub ases: BTreeMap<Name, AsEntry>,
    #[serde(default, rename = "link")]
    pub links: Vec<LinkEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AsEntry {
    pub isd_as: IsdAs,
    #[serde(default)]
    pub core: bool,
    #[serde(default)]
    pub routers: Vec<Name>,
    #[serde(default)]
    pub hosts: Vec<Name>,
    #[serde(default)]
    pub underlay: Underlay,
    pub mtu: Option<u16>,
    #[serde(default)]
    pub settings: Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LinkEntry {
    pub from: String,
    pub to: String,
    #[serde(rename = "type")]
    pub link_type: LinkType,
    pub rate: Option<Bandwidth>,
    #[serde(default)]
    pub underlay: Underlay,
    pub mtu: Option<u16>,
    #[serde(default)]
    pub settings: Table,
}

impl File {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        // The version comes first, so that a newer file is refused as such and not for its first new key.
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<i64>,
        }
        match toml::from_str::<Versioned>(text)?.version {
            Some(VERSION) => Ok(toml::from_str(text)?),
            Some(other) => Err(Problem::UnknownVersion(other)),
            None => Err(Problem::NoVersion),
        }
    }
}
