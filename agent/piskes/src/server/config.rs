//! The `[key_server]` table.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use fulmar_keys::drkey::{AsName, AsNameError, Protocol};
use fulmar_wire::IsdAs;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_with::SerializeDisplay;

use crate::proto::{PROTOCOL_NAMES, parse_protocol};
use crate::trust::Fingerprint;

/// Where a key server listens unless told otherwise.
pub const DEFAULT_PORT: u16 = 30260;

/// The `[key_server]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where hosts and other ASes connect.
    pub listen: SocketAddr,
    /// Where clients find the AS's key servers. Only enrolment reads it.
    pub addresses: Vec<String>,
    /// The certificate chain, which names the AS.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
    /// The AS's addresses.
    pub prefixes: Vec<IpNet>,
    /// The public address of each inside prefix.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nat: BTreeMap<IpNet, IpAddr>,
    /// The protocols whose keys are fetched from every listed peer before anybody asks.
    pub prefetch: Vec<ProtocolName>,
    /// How the key servers of other ASes are found in the DNS.
    pub discovery: Option<Discovery>,
    /// New connections a second from one address, or one /64.
    pub handshake_rate: u32,
    /// New connections a second from all of the AS's hosts, and as many again from everywhere else.
    pub total_handshake_rate: u32,
    /// Other ASes, one by one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peer: Vec<Peer>,
    /// Authorities for many ASes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub authority: Vec<Authority>,
    /// The enrolled clients.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub client: Vec<Client>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv6Addr::UNSPECIFIED, DEFAULT_PORT).into(),
            addresses: Vec::new(),
            certificate: "server.pem".into(),
            key: "server.key".into(),
            prefixes: Vec::new(),
            nat: BTreeMap::new(),
            prefetch: [Protocol::GUARD, Protocol::DNS].map(ProtocolName).into(),
            discovery: None,
            handshake_rate: 20,
            total_handshake_rate: 500,
            peer: Vec::new(),
            authority: Vec::new(),
            client: Vec::new(),
        }
    }
}

impl Config {
    /// The files that it names.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.certificate, &mut self.key].into_iter().chain(trusted_files(&mut self.peer, &mut self.authority))
    }

    /// Those of them that vouch for other ASes.
    pub fn trusted_files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        trusted_files(&mut self.peer, &mut self.authority)
    }
}

fn trusted_files<'a>(peers: &'a mut [Peer], authorities: &'a mut [Authority]) -> impl Iterator<Item = &'a mut PathBuf> {
    let of_authorities = authorities.iter_mut().flat_map(|it| it.ca.iter_mut().chain(&mut it.trc));
    peers.iter_mut().flat_map(|peer| &mut peer.ca).chain(of_authorities)
}

/// `[key_server.discovery]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Discovery {
    /// The zone under which each AS has SRV records.
    pub zone: String,
    /// The name server to ask.
    pub resolver: SocketAddr,
}

/// `[[key_server.peer]]`. With neither `ca` nor `keys`, an [`Authority`] must cover it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    /// The AS.
    #[serde(rename = "as")]
    pub isd_as: AsName,
    /// Its key servers, each as `host:port`.
    #[serde(default)]
    pub servers: Vec<String>,
    /// Its authority's certificate, which is trusted for this AS only.
    pub ca: Option<PathBuf>,
    /// The public keys of its key servers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<Fingerprint>,
}

/// `[[key_server.authority]]`: a `ca` with `ases`, or a `trc`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Authority {
    /// Its certificate.
    pub ca: Option<PathBuf>,
    /// An ISD's TRC.
    pub trc: Option<PathBuf>,
    /// The ASes that it may certify. A TRC without any may certify its whole ISD.
    pub ases: Vec<AsRange>,
}

/// `[[key_server.client]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    /// What logs call it.
    pub name: String,
    /// The hash of its whole certificate, so that the holder cannot give itself other dates.
    pub fingerprint: Fingerprint,
    /// The hosts whose keys it may have.
    #[serde(default)]
    pub prefixes: Vec<IpNet>,
    /// The protocols whose secret values and level-1 keys it may have.
    #[serde(default)]
    pub protocols: Vec<ProtocolName>,
}

/// One AS, or `FIRST..LAST` with both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerializeDisplay)]
pub struct AsRange(pub IsdAs, pub IsdAs);

impl FromStr for AsRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let parse = |text: &str| text.parse::<AsName>().map_err(|error: AsNameError| error.to_string());
        match (parse(first)?.0, parse(last)?.0) {
            (first, last) if first <= last && first.isd() == last.isd() => Ok(Self(first, last)),
            _ => Err("a range goes from a lower AS to a higher one of the same ISD".into()),
        }
    }
}

impl fmt::Display for AsRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", AsName(self.0), AsName(self.1))
    }
}

/// A protocol with a secret value of its own, by name or by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerializeDisplay)]
pub struct ProtocolName(pub Protocol);

impl FromStr for ProtocolName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let protocol = parse_protocol(text).filter(|protocol| protocol.hierarchy() == *protocol);
        protocol.map(Self).ok_or("expected guard, dns, glwp, scmp, generic, or a number from 0xf000 to 0xf0ff")
    }
}

impl fmt::Display for ProtocolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match PROTOCOL_NAMES.iter().find(|(_, protocol)| *protocol == self.0) {
            Some((name, _)) => f.pad(name),
            None => write!(f, "{:#x}", self.0.0),
        }
    }
}

fn number_or_text<'de, T: FromStr<Err: fmt::Display>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number or a string")]
    enum Written {
        Number(u64),
        Text(String),
    }

    let text = match Written::deserialize(deserializer)? {
        Written::Number(number) => number.to_string(),
        Written::Text(text) => text,
    };
    text.parse().map_err(de::Error::custom)
}

impl<'de> Deserialize<'de> for AsRange {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_text(deserializer)
    }
}

impl<'de> Deserialize<'de> for ProtocolName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_text(deserializer)
    }
}
