//! Looks up the names in a network file, and holds it to SCION's rules and to the lab's limits.

use std::collections::BTreeSet;
use std::io;
use std::num::NonZeroU16;
use std::ops::RangeInclusive;

use fulmar_wire::{InterfaceId, IsdAs, LinkType};

use super::file::{AsEntry, File, LinkEntry};
use super::{As, End, Link, MarketFault, Name, Network, SiteFault, address, market, sites};

const MAX_ASES: usize = 32;
const MAX_LINKS: usize = 128;
/// The limit for the routers of an AS, and for its hosts.
const MAX_NODES: usize = 16;

const DEFAULT_MTU: u16 = 1500;
/// From the least that IPv6 allows to the usual jumbo frame.
const MTUS: RangeInclusive<u16> = 1280..=9000;

/// What is wrong with a network file.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Problem {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error(transparent)]
    Toml(#[from] fulmar_keys::TomlError),
    #[error("it has no version: start it with `version = 1`")]
    NoVersion,
    #[error("version {0} is unknown: this fulmar reads version 1")]
    UnknownVersion(i64),
    #[error("it has no AS: add a table such as [as.home]")]
    Empty,
    #[error("it has more than {limit} {what}, which is the limit")]
    TooMany { limit: usize, what: String },
    #[error("ASes {first} and {second} are both {isd_as}: give each its own isd_as")]
    SharedAddress { first: Name, second: Name, isd_as: IsdAs },
    #[error("the name {0} is used twice: give each AS, router and host its own")]
    SharedName(Name),
    #[error("[engines] names {0}, which is no router: name one of an AS's `routers`, or the AS if it lists none")]
    EngineWithoutRouter(Name),
    #[error("AS {name}: {fault}")]
    As { name: Name, fault: Fault },
    #[error("link from {from:?} to {to:?}: {fault}")]
    Link { from: String, to: String, fault: Fault },
    #[error("gateway {name}: {fault}")]
    Gateway { name: Name, fault: SiteFault },
    #[error("reservation between {first} and {second}: {fault}")]
    Reservation { first: Name, second: Name, fault: SiteFault },
    #[error("[market]: {0}")]
    Market(MarketFault),
    #[error("[glwp] needs a key server in each AS: set `key_servers = true` under [market]")]
    GlwpWithoutKeys,
}

/// What is wrong with one AS or link.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("{0} is a wildcard: give it an isd_as whose ISD and AS are both above 0")]
    Wildcard(IsdAs),
    #[error("an MTU of {0} is out of range: use {min} to {max}", min = MTUS.start(), max = MTUS.end())]
    Mtu(u16),
    #[error("it is not core and has no parent: set `core = true`, or link it to a parent")]
    Orphan,
    #[error("its parents form a loop: check which way the links of type \"child\" point")]
    ParentLoop,
    #[error("write each end as ROUTER#INTERFACE, with an interface from 1 to 65535, such as \"home#1\"")]
    EndSyntax,
    #[error("there is no router {0:?}: name one of an AS's `routers`, or the AS if it lists none")]
    UnknownRouter(String),
    #[error("AS {0} already has an interface {1}: choose another number")]
    InterfaceTaken(Name, InterfaceId),
    #[error("both ends are in AS {0}, whose routers already share a LAN: remove the link")]
    WithinAs(Name),
    #[error("a core link needs two core ASes: set `core = true` on {0}, or change the type")]
    NotCore(Name),
    #[error("core AS {0} cannot have a parent: swap the ends, or change the type")]
    CoreChild(Name),
    #[error("a parent and its child must be in one ISD: use a core or peer link between ISDs")]
    AcrossIsds,
    #[error("a rate of zero carries nothing: raise it, or leave it out for no limit")]
    ZeroRate,
    #[error("it mixes IPv4 and IPv6: give all its `addresses` and its `underlay` the same version")]
    MixedVersions,
    #[error("its `addresses` name {0}, which is not one of its routers or hosts")]
    UnknownNode(Name),
}

pub(super) fn resolve(file: File) -> Result<Network, Problem> {
    if file.ases.is_empty() {
        return Err(Problem::Empty);
    }
    at_most(file.ases.len(), MAX_ASES, "ASes")?;
    at_most(file.links.len(), MAX_LINKS, "links")?;

    let ases = file.ases.into_iter().map(resolve_as).collect::<Result<Vec<_>, _>>()?;
    check_distinct(&ases)?;
    if let Some(name) = file.engines.keys().find(|name| !ases.iter().any(|this| this.routers.contains(name))) {
        return Err(Problem::EngineWithoutRouter(name.clone()));
    }
    let gateways = sites::gateways(&ases, file.gateways)?;
    let reservations = sites::reservations(&gateways, file.reservations)?;
    let File { settings, engine, engines, glwp, .. } = file;
    let mut network =
        Network { ases, links: Vec::new(), gateways, reservations, market: None, glwp, settings, engine, engines };
    for entry in file.links {
        let link =
            resolve_link(&network, &entry).map_err(|fault| Problem::Link { from: entry.from, to: entry.to, fault })?;
        network.links.push(link);
    }
    check_hierarchy(&network)?;
    network.market = file.market.map(|entry| market::resolve(&network, entry)).transpose().map_err(Problem::Market)?;
    if network.glwp.is_some() && !network.market().is_some_and(|market| market.key_servers) {
        return Err(Problem::GlwpWithoutKeys);
    }
    Ok(network)
}

pub(super) fn at_most(count: usize, limit: usize, what: &str) -> Result<(), Problem> {
    if count > limit { Err(Problem::TooMany { limit, what: what.into() }) } else { Ok(()) }
}

fn resolve_as((name, entry): (Name, AsEntry)) -> Result<As, Problem> {
    let AsEntry { isd_as, core, mut routers, hosts, addresses, underlay, mtu, settings } = entry;
    at_most(routers.len(), MAX_NODES, &format!("routers in AS {name}"))?;
    at_most(hosts.len(), MAX_NODES, &format!("hosts in AS {name}"))?;
    if routers.is_empty() {
        routers.push(name.clone());
    }
    let problem = |fault| Problem::As { name: name.clone(), fault };
    if isd_as.is_wildcard() {
        return Err(problem(Fault::Wildcard(isd_as)));
    }
    if let Some(node) = addresses.keys().find(|node| !routers.contains(node) && !hosts.contains(node)) {
        return Err(problem(Fault::UnknownNode(node.clone())));
    }
    let underlay = address::underlay(underlay, addresses.values()).map_err(problem)?;
    let mtu = resolve_mtu(mtu).map_err(problem)?;
    Ok(As { name, isd_as, core, routers, hosts, addresses, underlay, mtu, settings })
}

fn resolve_mtu(mtu: Option<u16>) -> Result<u16, Fault> {
    let mtu = mtu.unwrap_or(DEFAULT_MTU);
    if MTUS.contains(&mtu) { Ok(mtu) } else { Err(Fault::Mtu(mtu)) }
}

fn check_distinct(ases: &[As]) -> Result<(), Problem> {
    let mut names = BTreeSet::new();
    for (index, this) in ases.iter().enumerate() {
        if let Some(earlier) = ases[..index].iter().find(|earlier| earlier.isd_as == this.isd_as) {
            let (first, second) = (earlier.name.clone(), this.name.clone());
            return Err(Problem::SharedAddress { first, second, isd_as: this.isd_as });
        }
        // A router may share the name of its own AS.
        let own_name = Some(&this.name).filter(|name| !this.routers.contains(name));
        for name in this.routers.iter().chain(&this.hosts).chain(own_name) {
            if !names.insert(name) {
                return Err(Problem::SharedName(name.clone()));
            }
        }
    }
    Ok(())
}

fn resolve_link(network: &Network, entry: &LinkEntry) -> Result<Link, Fault> {
    let ends = [
        resolve_end(network, &entry.from, entry.link_type)?,
        resolve_end(network, &entry.to, entry.link_type.opposite())?,
    ];
    let [from, to] = ends.each_ref().map(|end| &network.ases[end.as_index]);
    if from.isd_as == to.isd_as {
        return Err(Fault::WithinAs(from.name.clone()));
    }
    for (end, this) in ends.iter().zip([from, to]) {
        match end.link_to {
            LinkType::Core if !this.core => return Err(Fault::NotCore(this.name.clone())),
            LinkType::Parent if this.core => return Err(Fault::CoreChild(this.name.clone())),
            LinkType::Parent if from.isd_as.isd() != to.isd_as.isd() => return Err(Fault::AcrossIsds),
            _ => {}
        }
    }
    if entry.rate.is_some_and(|rate| rate.bps() == 0) {
        return Err(Fault::ZeroRate);
    }
    let mtu = resolve_mtu(entry.mtu)?;
    let underlay = address::underlay(entry.underlay, entry.addresses.iter().flatten())?;
    Ok(Link { ends, rate: entry.rate, addresses: entry.addresses, underlay, mtu, settings: entry.settings.clone() })
}

fn resolve_end(network: &Network, text: &str, link_to: LinkType) -> Result<End, Fault> {
    let (router, interface) = text.split_once('#').ok_or(Fault::EndSyntax)?;
    let interface = InterfaceId(interface.parse::<NonZeroU16>().map_err(|_| Fault::EndSyntax)?.get());
    let (as_index, router) = (network.ases.iter().enumerate())
        .find_map(|(index, this)| Some((index, this.routers.iter().find(|name| name.as_str() == router)?)))
        .ok_or_else(|| Fault::UnknownRouter(router.into()))?;
    if network.crossings(as_index).any(|crossing| crossing.near.interface == interface) {
        return Err(Fault::InterfaceTaken(network.ases[as_index].name.clone(), interface));
    }
    Ok(End { as_index, router: router.clone(), interface, link_to })
}

/// Checks that going from parent to parent always ends in the core.
fn check_hierarchy(network: &Network) -> Result<(), Problem> {
    let fail = |index: usize, fault| Err(Problem::As { name: network.ases[index].name.clone(), fault });
    let mut unsettled: Vec<usize> = (0..network.ases.len()).filter(|&index| !network.ases[index].core).collect();
    if let Some(&orphan) = unsettled.iter().find(|&&index| network.uplinks(index).next().is_none()) {
        return fail(orphan, Fault::Orphan);
    }
    while let Some(&first) = unsettled.first() {
        let settles = |&index: &usize| network.uplinks(index).all(|uplink| !unsettled.contains(&uplink.far.as_index));
        let Some(position) = unsettled.iter().position(settles) else { return fail(first, Fault::ParentLoop) };
        unsettled.remove(position);
    }
    Ok(())
}
