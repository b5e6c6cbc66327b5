//! The network file as it is written, before any name is looked up.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU16;

use fulmar_keys::from_toml;
use fulmar_wire::{Bandwidth, IsdAs, LinkType};
use ipnet::IpNet;
use serde::Deserialize;
use toml::Table;

use super::{Address, Engine, Name, Problem, Underlay};

/// The only version of the format so far.
const VERSION: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    pub engine: Engine,
    #[serde(default)]
    pub engines: BTreeMap<Name, Engine>,
    #[serde(default)]
    pub settings: Table,
    #[serde(default, rename = "as")]
    pub ases: BTreeMap<Name, AsEntry>,
    #[serde(default, rename = "link")]
    pub links: Vec<LinkEntry>,
    #[serde(default, rename = "gateway")]
    pub gateways: BTreeMap<Name, GatewayEntry>,
    #[serde(default, rename = "reservation")]
    pub reservations: Vec<ReservationEntry>,
    pub market: Option<MarketEntry>,
    pub glwp: Option<Table>,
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
    pub addresses: BTreeMap<Name, Address>,
    pub underlay: Option<Underlay>,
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
    pub addresses: Option<[Address; 2]>,
    pub underlay: Option<Underlay>,
    pub mtu: Option<u16>,
    #[serde(default)]
    pub settings: Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GatewayEntry {
    pub prefixes: Vec<IpNet>,
    #[serde(default)]
    pub addresses: Vec<IpAddr>,
    pub port: Option<NonZeroU16>,
    #[serde(default)]
    pub settings: Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReservationEntry {
    pub between: [Name; 2],
    pub bandwidth: Bandwidth,
    pub packet_size: u16,
    #[serde(default = "every_packet")]
    pub rules: Vec<Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MarketEntry {
    pub ledger: Name,
    #[serde(default)]
    pub tunnel: bool,
    #[serde(default)]
    pub key_servers: bool,
    pub sellers: Option<Vec<Name>>,
    #[serde(default)]
    pub issuer: Table,
    #[serde(default)]
    pub issuers: BTreeMap<Name, Table>,
}

fn every_packet() -> Vec<Table> {
    vec![Table::new()]
}

impl File {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        // The version comes first, so that a newer file is refused as such and not for its first new key.
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<i64>,
        }
        match from_toml::<Versioned>(text)?.version {
            Some(VERSION) => Ok(from_toml(text)?),
            Some(other) => Err(Problem::UnknownVersion(other)),
            None => Err(Problem::NoVersion),
        }
    }
}
