//! Which relays and links exist. Only the administrator's signature makes it so.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::SocketAddr;
use std::path::Path;

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, read_text};
use fulmar_wire::Bandwidth;
use serde::{Deserialize, Serialize};

use crate::PublicKey;
use crate::frame::{MAX_FRAME, Signed};

const MAX_RELAYS: usize = 32;
const MAX_ADDRESSES: usize = 3;
const MAX_NAME: usize = 32;
const MAX_WEIGHT: u32 = 5000;
const SIZE_LIMIT: u64 = 1 << 20;
const FORMAT: JsonFormat =
    JsonFormat { name: "signed topology", version: 1, limit: SIZE_LIMIT, access: Access::Public };

/// A relay's number, from 1 to 63.
pub type RelayId = u8;
/// A link's number.
pub type LinkId = u16;

/// An overlay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// The highest that a relay has seen holds.
    pub serial: u64,
    /// The relays.
    pub relays: BTreeMap<RelayId, Member>,
    /// The links.
    pub links: BTreeMap<LinkId, Link>,
}

/// A relay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// What people call it.
    pub name: String,
    /// It signs with this, and its links are pinned to it.
    pub key: PublicKey,
    /// Where its neighbours reach it.
    pub addresses: Vec<SocketAddr>,
}

/// Two relays that talk to each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// The relays, the lower first.
    pub ends: [RelayId; 2],
    /// The least that either may claim: its usual delay in ms.
    pub weight: u32,
    /// What it carries, if that is known. Loss then does not slow it.
    pub rate: Option<Bandwidth>,
}

/// A topology cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TopologyError {
    /// Its file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// It breaks a rule.
    #[error("{0}")]
    Invalid(String),
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), TopologyError> {
    if holds { Ok(()) } else { Err(TopologyError::Invalid(problem())) }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    serial: u64,
    relays: BTreeMap<String, WrittenRelay>,
    links: Vec<WrittenLink>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRelay {
    number: RelayId,
    key: PublicKey,
    addresses: Vec<SocketAddr>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenLink {
    ends: [String; 2],
    weight: u32,
    rate: Option<Bandwidth>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    topology: Topology,
    #[serde(with = "hex")]
    signature: [u8; 64],
}

impl Topology {
    /// Reads the administrator's TOML file.
    pub fn read(file: &Path) -> Result<Self, TopologyError> {
        Self::from_toml(&read_text(file, SIZE_LIMIT)?)
            .map_err(|error| TopologyError::Invalid(format!("{}: {error}", file.display())))
    }

    /// The same, from the file's text.
    pub fn from_toml(text: &str) -> Result<Self, TopologyError> {
        let written: Written =
            fulmar_keys::from_toml(text).map_err(|error| TopologyError::Invalid(error.to_string()))?;
        let mut topology = Self { serial: written.serial, relays: BTreeMap::new(), links: BTreeMap::new() };
        for (name, WrittenRelay { number, key, addresses }) in written.relays {
            require(!topology.relays.contains_key(&number), || format!("relay {name:?} has the number of another"))?;
            topology.relays.insert(number, Member { name, key, addresses });
        }
        for WrittenLink { ends: names, weight, rate } in written.links {
            let number = |name: &String| {
                topology
                    .find(name)
                    .ok_or_else(|| TopologyError::Invalid(format!("a link ends at {name:?}, which is no relay")))
            };
            let mut ends = [number(&names[0])?, number(&names[1])?];
            ends.sort_unstable();
            let is_new = topology.links.insert(Self::link_id(ends[0], ends[1]), Link { ends, weight, rate }).is_none();
            require(is_new, || format!("the link {names:?} is there twice"))?;
        }
        topology.validate().map(|()| topology)
    }

    /// A link's number follows from its ends, so a route means the same under every topology.
    pub const fn link_id(one: RelayId, other: RelayId) -> LinkId {
        u16::from_be_bytes(if one < other { [one, other] } else { [other, one] })
    }

    pub(crate) fn validate(&self) -> Result<(), TopologyError> {
        let count = self.relays.len();
        require((2..=MAX_RELAYS).contains(&count), || {
            format!("it has {count} relays, and must have 2 to {MAX_RELAYS}")
        })?;
        let (mut names, mut keys, mut all) = (BTreeSet::new(), BTreeSet::new(), HashSet::new());
        for (number, Member { name, key, addresses }) in &self.relays {
            let rule = |holds, problem: &str| require(holds, || format!("relay {name:.40?}: {problem}"));
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            rule(is_plain && (1..=MAX_NAME).contains(&name.len()), "a name has up to 32 letters, digits, - and _")?;
            rule((1..64).contains(number), "its number must be from 1 to 63")?;
            rule(names.insert(name) && keys.insert(key.0.to_bytes()), "another has its name or its key")?;
            rule((1..=MAX_ADDRESSES).contains(&addresses.len()), "it must have 1 to 3 addresses")?;
            rule(
                addresses.iter().all(|it| !it.ip().is_unspecified() && it.port() != 0),
                "others need its addresses and ports in full",
            )?;
            rule(addresses.iter().all(|it| all.insert(it)), "one of its addresses is there twice")?;
        }
        for (&id, &Link { ends: [one, other], weight, rate }) in &self.links {
            let rule = |holds, problem: &str| {
                require(holds, || format!("the link from {} to {}: {problem}", self.name(one), self.name(other)))
            };
            let ends = self
                .relays
                .get(&one)
                .zip(self.relays.get(&other))
                .filter(|_| one < other && id == Self::link_id(one, other));
            rule(ends.is_some(), "it must join two relays")?;
            let meet = |(one, other): (&Member, &Member)| {
                one.addresses.iter().any(|a| other.addresses.iter().any(|b| a.is_ipv4() == b.is_ipv4()))
            };
            rule(ends.is_some_and(meet), "one end has only IPv4, and the other only IPv6")?;
            rule((1..=MAX_WEIGHT).contains(&weight), "its weight must be from 1 to 5000")?;
            rule(rate.is_none_or(|rate| rate >= Bandwidth::from_kbps(64)), "its rate must be at least 64 kbit/s")?;
        }
        require(bcs::serialized_size(self).is_ok_and(|len| len + 128 < MAX_FRAME), || {
            "it does not fit a frame".to_owned()
        })
    }

    /// The relay with this name.
    pub fn find(&self, name: &str) -> Option<RelayId> {
        self.relays.iter().find(|(_, relay)| relay.name == name).map(|(&id, _)| id)
    }

    /// A relay's name.
    pub fn name(&self, relay: RelayId) -> &str {
        self.relays.get(&relay).map_or("?", |relay| &relay.name)
    }

    /// A relay's links, each after the relay at its other end.
    pub fn links_of(&self, relay: RelayId) -> impl Iterator<Item = (RelayId, &Link)> {
        self.links
            .values()
            .filter(move |link| link.ends.contains(&relay))
            .map(move |link| (link.ends[0] ^ link.ends[1] ^ relay, link))
    }
}

impl Signed<Topology> {
    /// Reads a file that `fulmar overlay sign` wrote. Its signature is yet to be checked.
    pub fn load(file: &Path) -> Result<Self, TopologyError> {
        let Stored { topology, signature } = FORMAT.load(file)?;
        topology.validate().map_err(|error| TopologyError::Invalid(format!("{}: {error}", file.display())))?;
        Ok(Self::assemble(topology, &[], |_| signature))
    }

    /// Writes such a file.
    pub fn save(&self, file: &Path) -> Result<(), FileError> {
        FORMAT.save(file, &Stored { topology: Topology::clone(self), signature: *self.parts().1 }, Existing::Replace)
    }
}
