//! The `[glwp]` table.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use fulmar_endhost::Guarantees;
use fulmar_wire::{Bandwidth, InterfaceId};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, MapPreventDuplicates, Same, serde_as};

use crate::{Matrix, Routers};

/// What guarantees and reservations together may take of a link.
const PROTECTED: f64 = 0.9;
const MAX_HOSTS: usize = 256;

/// GLWP in one router's file.
#[serde_as]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where the AS's service listens for its neighbours, if it runs in this agent.
    pub listen: Option<SocketAddr>,
    /// Where it listens for hosts.
    pub relay: Option<SocketAddr>,
    /// The hosts that may use it. Without any, all may.
    pub hosts: Vec<IpNet>,
    /// Where the service of the AS behind each interface listens.
    #[serde_as(
        serialize_as = "BTreeMap<DisplayFromStr, Same>",
        deserialize_as = "MapPreventDuplicates<DisplayFromStr, Same>"
    )]
    pub neighbours: BTreeMap<InterfaceId, SocketAddr>,
    /// The share of each link's rate in the default matrix.
    pub share: f64,
    /// A CSV file in place of the default matrix.
    pub matrix: Option<PathBuf>,
    /// How long a guarantee lasts.
    #[serde(with = "humantime_serde")]
    pub lifetime: Duration,
    /// The guaranteed packets a second for which the duplicate filter is sized.
    pub packet_rate: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: None,
            relay: None,
            hosts: Vec::new(),
            neighbours: BTreeMap::new(),
            share: 0.1,
            matrix: None,
            lifetime: Self::MAX_LIFETIME,
            packet_rate: 131_072,
        }
    }
}

/// `[glwp]` makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("glwp.{0}: {1}")]
pub struct ConfigError(String, String);

fn require(holds: bool, key: &str, problem: &str) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError(key.to_owned(), problem.to_owned())) }
}

impl Config {
    /// For so long a router accepts the previous master key.
    const MAX_LIFETIME: Duration = Duration::from_secs(86_400);

    /// Checks all that needs no other table and no file.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let neighbours = self.neighbours.iter().map(|(link, &address)| (format!("neighbours.{link}"), Some(address)));
        for (key, address) in
            [("listen".to_owned(), self.listen), ("relay".to_owned(), self.relay)].into_iter().chain(neighbours)
        {
            let is_whole = address.is_none_or(|address| !address.ip().is_unspecified() && address.port() != 0);
            require(is_whole, &key, "others need its address and port in full")?;
        }
        let is_for_service = self.relay.is_some() || !self.hosts.is_empty();
        require(
            self.listen.is_some() || !is_for_service,
            "listen",
            "it is missing, and relay and hosts are the service's",
        )?;
        require(
            self.listen.is_none() || self.listen != self.relay(),
            "relay",
            "it needs another port than glwp.listen",
        )?;
        require(self.hosts.len() <= MAX_HOSTS, "hosts", "it takes up to 256 prefixes")?;
        require((0.0..=PROTECTED).contains(&self.share), "share", "it must be from 0 to 0.9")?;
        let lifetimes = Duration::from_secs(10)..=Self::MAX_LIFETIME;
        require(lifetimes.contains(&self.lifetime), "lifetime", "it must be from 10s to 1day")?;
        require((1024..=1 << 23).contains(&self.packet_rate), "packet_rate", "it must be from 1024 to 8388608")
    }

    /// Where the service listens for hosts, if it runs here.
    pub fn relay(&self) -> Option<SocketAddr> {
        self.listen.map(|listen| self.relay.unwrap_or((listen.ip(), Guarantees::PORT).into()))
    }

    /// The matrix that it asks for. `links` has every interface of the AS, with its rate and its reservable share.
    pub fn matrix(
        &self,
        links: &BTreeMap<InterfaceId, Option<(Bandwidth, f64)>>,
        routers: &Routers,
    ) -> Result<Matrix, ConfigError> {
        let fault = |key: &str, problem: String| ConfigError(key.to_owned(), problem);
        for &interface in self.neighbours.keys() {
            let key = format!("neighbours.{interface}");
            require(
                !interface.is_internal() && links.contains_key(&interface),
                &key,
                "topology.json has no such link",
            )?;
            require(links[&interface].is_some(), &key, &format!("the link has no rate; set links.{interface}.rate"))?;
        }
        let room = links.iter().map(|(&interface, link)| match link {
            Some((rate, reservable)) => (interface, Self::room(*rate, rate.scaled(*reservable))),
            None => (interface, Bandwidth::from_bps(if interface.is_internal() { u64::MAX } else { 0 })),
        });
        let room = BTreeMap::from_iter(room);
        if let Some(file) = &self.matrix {
            let matrix = Matrix::load(file, &room).map_err(|error| match error {
                crate::MatrixError::File(error) => fault("matrix", error.to_string()),
                error => fault("matrix", format!("{}: {error}", file.display())),
            })?;
            let (taken, room) = (matrix.share(InterfaceId::INTERNAL, routers), room[&InterfaceId::INTERNAL]);
            let problem = format!(
                "{}: with the transit between routers, {taken} cross interface 0, which has room for {room}",
                file.display()
            );
            return require(taken <= room, "matrix", &problem).map(|()| matrix);
        }
        let in_use =
            links.iter().filter(|(interface, _)| interface.is_internal() || self.neighbours.contains_key(interface));
        let mut shares = BTreeMap::new();
        for (&interface, (rate, reservable)) in in_use.filter_map(|(interface, link)| Some((interface, (*link)?))) {
            if self.share + reservable > PROTECTED + f64::EPSILON {
                return Err(fault(
                    "share",
                    format!("with links.{interface}.reservable it exceeds 0.9; lower one of them"),
                ));
            }
            shares.insert(interface, rate.scaled(self.share).min(room[&interface]));
        }
        let matrix = Matrix::of_shares(&shares).map_err(|error| fault("neighbours", error.to_string()))?;
        let taken = matrix.share(InterfaceId::INTERNAL, routers);
        let Some(inner) = shares.get(&InterfaceId::INTERNAL).filter(|&&share| share < taken) else { return Ok(matrix) };
        let shrink = |rate: Bandwidth| u128::from(rate.bps()) * u128::from(inner.bps()) / u128::from(taken.bps());
        Ok(matrix.entries().map(|(from, to, rate)| (from, to, Bandwidth::from_bps(shrink(rate) as u64))).collect())
    }

    /// What a link of this rate can still protect, when guarantees or reservations have `taken` their part.
    pub fn room(rate: Bandwidth, taken: Bandwidth) -> Bandwidth {
        Bandwidth::from_bps(rate.scaled(PROTECTED).bps().saturating_sub(taken.bps()))
    }
}
