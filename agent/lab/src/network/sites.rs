//! Gateways, and the standing reservations between them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use fulmar_wire::Bandwidth;
use ipnet::IpNet;
use toml::Table;

use super::check::{Problem, at_most};
use super::file::{GatewayEntry, ReservationEntry};
use super::{As, Name};

/// That of upstream's IP gateway.
const DEFAULT_PORT: u16 = 30256;
const MAX_PREFIXES: usize = 64;
const MAX_RULES: usize = 64;
/// From a bare UDP header over IPv4 to a jumbo frame.
const PACKET_SIZES: RangeInclusive<u16> = 28..=9000;

/// What carries the IP traffic of one site. An AS has one at most.
#[derive(Debug)]
pub struct Gateway {
    /// The router or host that runs it.
    pub node: Name,
    /// The position of its AS in [`super::Network::ases`].
    pub as_index: usize,
    /// Its UDP port.
    pub port: u16,
    /// The addresses of its site.
    pub prefixes: Vec<IpNet>,
    /// What its TUN device gets outside the lab.
    pub addresses: Vec<IpAddr>,
    /// Laid over the configuration of its host.
    pub settings: Table,
}

/// Bandwidth that two sites always have between them, in each direction.
#[derive(Debug)]
pub struct StandingReservation {
    /// The positions of the two in [`super::Network::gateways`].
    pub between: [usize; 2],
    /// The rate of the IP packets that it must carry.
    pub bandwidth: Bandwidth,
    /// Their usual length, on which the cost of the headers depends.
    pub packet_size: u16,
    /// Which packets from the first site use it.
    rules: Vec<Table>,
}

/// What is wrong with a gateway or a standing reservation.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum SiteFault {
    #[error("no router or host has that name: name the gateway after the one that runs it")]
    UnknownNode,
    #[error("AS {0} already has the gateway {1}: give that one these prefixes too")]
    SecondInAs(Name, Name),
    #[error("it has no prefix: list the addresses of its site, as in prefixes = [\"192.168.1.0/24\"]")]
    NoPrefix,
    #[error("the prefix {0} has bits set beyond its length: write {fixed}", fixed = .0.trunc())]
    HostBits(IpNet),
    #[error("its prefix {prefix} overlaps {other} of gateway {owner}: an address can belong to one site only")]
    Overlap { prefix: IpNet, other: IpNet, owner: Name },
    #[error("its address {0} is in none of its prefixes, so its peers would refuse it: add a prefix that holds it")]
    ForeignAddress(IpAddr),
    #[error("there is no gateway {0}: add a table [gateway.{0}]")]
    UnknownGateway(Name),
    #[error("both ends are the same: name two gateways")]
    SameSite,
    #[error("these sites have another already: merge the two, adding up their bandwidths and rules")]
    Repeated,
    #[error("a bandwidth of zero carries nothing: raise it, or remove the reservation")]
    ZeroBandwidth,
    #[error("a packet_size of {0} is out of range: use {min} to {max}", min = PACKET_SIZES.start(), max = PACKET_SIZES.end())]
    PacketSize(u16),
}

impl StandingReservation {
    /// The rules for what one of its two sites sends. The second site's have source and destination swapped.
    pub fn rules(&self, side: usize) -> Vec<Table> {
        let mirror = |key: &str| match (side, key) {
            (1, "source") => "destination".to_owned(),
            (1, "destination") => "source".to_owned(),
            _ => key.to_owned(),
        };
        self.rules.iter().map(|rule| rule.iter().map(|(key, value)| (mirror(key), value.clone())).collect()).collect()
    }
}

pub(super) fn gateways(ases: &[As], entries: BTreeMap<Name, GatewayEntry>) -> Result<Vec<Gateway>, Problem> {
    let mut gateways = Vec::new();
    for (name, entry) in entries {
        at_most(entry.prefixes.len(), MAX_PREFIXES, &format!("prefixes at gateway {name}"))?;
        gateways.push(gateway(ases, &gateways, &name, entry).map_err(|fault| Problem::Gateway { name, fault })?);
    }
    Ok(gateways)
}

fn gateway(ases: &[As], earlier: &[Gateway], node: &Name, entry: GatewayEntry) -> Result<Gateway, SiteFault> {
    let GatewayEntry { prefixes, addresses, port, settings } = entry;
    let as_index = ases.iter().position(|this| this.has(node)).ok_or(SiteFault::UnknownNode)?;
    if let Some(first) = earlier.iter().find(|other| other.as_index == as_index) {
        return Err(SiteFault::SecondInAs(ases[as_index].name.clone(), first.node.clone()));
    }
    if prefixes.is_empty() {
        return Err(SiteFault::NoPrefix);
    }
    let mut taken: Vec<_> =
        earlier.iter().flat_map(|other| other.prefixes.iter().map(|&net| (net, &other.node))).collect();
    for &prefix in &prefixes {
        if prefix != prefix.trunc() {
            return Err(SiteFault::HostBits(prefix));
        }
        if let Some(&(other, owner)) = taken.iter().find(|(other, _)| other.contains(&prefix) || prefix.contains(other))
        {
            return Err(SiteFault::Overlap { prefix, other, owner: owner.clone() });
        }
        taken.push((prefix, node));
    }
    if let Some(&address) = addresses.iter().find(|&address| !prefixes.iter().any(|prefix| prefix.contains(address))) {
        return Err(SiteFault::ForeignAddress(address));
    }
    let port = port.map_or(DEFAULT_PORT, Into::into);
    Ok(Gateway { node: node.clone(), as_index, port, prefixes, addresses, settings })
}

pub(super) fn reservations(
    gateways: &[Gateway],
    entries: Vec<ReservationEntry>,
) -> Result<Vec<StandingReservation>, Problem> {
    let mut reservations = Vec::new();
    for entry in entries {
        let [first, second] = entry.between.clone();
        at_most(entry.rules.len(), MAX_RULES, &format!("rules between {first} and {second}"))?;
        let resolved = reservation(gateways, &reservations, entry);
        reservations.push(resolved.map_err(|fault| Problem::Reservation { first, second, fault })?);
    }
    Ok(reservations)
}

fn reservation(
    gateways: &[Gateway],
    earlier: &[StandingReservation],
    ReservationEntry { between, bandwidth, packet_size, rules }: ReservationEntry,
) -> Result<StandingReservation, SiteFault> {
    let [first, second] = between
        .map(|name| gateways.iter().position(|gateway| gateway.node == name).ok_or(SiteFault::UnknownGateway(name)));
    let between = [first?, second?];
    if between[0] == between[1] {
        Err(SiteFault::SameSite)
    } else if earlier.iter().any(|other| between.iter().all(|site| other.between.contains(site))) {
        Err(SiteFault::Repeated)
    } else if bandwidth == Bandwidth::ZERO {
        Err(SiteFault::ZeroBandwidth)
    } else if !PACKET_SIZES.contains(&packet_size) {
        Err(SiteFault::PacketSize(packet_size))
    } else {
        Ok(StandingReservation { between, bandwidth, packet_size, rules })
    }
}
