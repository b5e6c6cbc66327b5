//! Upstream's `topology.json`, and one router's view of it.

mod file;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use fulmar_keys::file::{FileError, read_text};
use fulmar_wire::{InterfaceId, IsdAs, LinkType, Service};

pub use file::BfdOptions;

/// The largest file that is read, in bytes.
pub const SIZE_LIMIT: u64 = 4 << 20;

/// Why a topology was refused.
#[derive(Debug, thiserror::Error)]
pub enum TopologyError {
    /// The file could not be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// Something in it is wrong.
    #[error("{}: {key}: {problem}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// Where in it.
        key: String,
        /// What is wrong, and what to do.
        problem: String,
    },
}

/// A key of the file, and what is wrong with it.
type Fault = (String, String);

/// An AS's topology.
#[derive(Clone, Debug)]
pub struct Topology {
    /// The AS.
    pub isd_as: IsdAs,
    /// The ports that hosts listen on themselves. May be empty.
    pub dispatched_ports: RangeInclusive<u16>,
    /// The instances of each service.
    pub services: BTreeMap<Service, Vec<SocketAddr>>,
    /// The file's text, which upstream's HTTP endpoint shows.
    pub text: String,
    routers: BTreeMap<String, file::Router>,
    path: PathBuf,
}

/// One router's part of a topology.
#[derive(Clone, Debug, PartialEq)]
pub struct RouterView {
    /// Its address inside the AS.
    pub internal: SocketAddr,
    /// Every interface of the AS.
    pub interfaces: BTreeMap<InterfaceId, Interface>,
}

/// An interface of the AS.
#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    /// The AS at its other end.
    pub neighbour: IsdAs,
    /// What that AS is to ours.
    pub link_type: LinkType,
    /// The neighbour's number for a peering link.
    pub remote_interface: Option<InterfaceId>,
    /// The longest SCION packet that paths over it are said to carry.
    pub mtu: u32,
    /// Its own BFD settings.
    pub bfd: BfdOptions,
    /// Which router has it.
    pub owner: Owner,
}

/// Which router has an interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// This one.
    Us {
        /// Our end. Its address may be unspecified, and is then the kernel's choice.
        local: SocketAddr,
        /// The neighbour's end.
        remote: SocketAddr,
    },
    /// The one with this internal address.
    Sibling(SocketAddr),
}

impl Topology {
    /// Reads a topology.
    pub fn load(path: &Path) -> Result<Self, TopologyError> {
        Self::parse(read_text(path, SIZE_LIMIT)?, path).map_err(|fault| invalid(path, fault))
    }

    fn parse(text: String, path: &Path) -> Result<Self, Fault> {
        let file = file::Topology::parse(&text)?;
        if file.isd_as.is_wildcard() {
            return Err(("isd_as".to_owned(), format!("{} is a wildcard; name this AS", file.isd_as)));
        }
        let mut services = BTreeMap::new();
        for (service, key, servers) in [
            (Service::CONTROL, "control_service", file.control_service),
            (Service::DISCOVERY, "discovery_service", file.discovery_service),
        ] {
            let addresses =
                servers.iter().flatten().map(|(name, server)| address(&server.addr, &format!("{key}.{name}.addr")));
            services.insert(service, addresses.collect::<Result<_, _>>()?);
        }
        let dispatched_ports = port_range(file.dispatched_ports.as_deref().unwrap_or_default())?;
        Ok(Self {
            isd_as: file.isd_as,
            dispatched_ports,
            services,
            text,
            routers: file.border_routers,
            path: path.to_owned(),
        })
    }

    /// The names of the AS's routers.
    pub fn router_ids(&self) -> impl Iterator<Item = &str> {
        self.routers.keys().map(String::as_str)
    }

    /// The name of the router that has an interface.
    pub fn owner_of(&self, interface: InterfaceId) -> Option<&str> {
        self.routers.iter().find(|(_, router)| router.interfaces.contains_key(&interface)).map(|(id, _)| id.as_str())
    }

    /// The topology as the router `id` sees it.
    pub fn router(&self, id: &str) -> Result<RouterView, TopologyError> {
        self.view(id).map_err(|fault| invalid(&self.path, fault))
    }

    fn view(&self, id: &str) -> Result<RouterView, Fault> {
        let internal_of = |name: &str, router: &file::Router| {
            let key = format!("border_routers.{name}.internal_addr");
            address(&router.internal_addr, &key).and_then(|address| specified(address, &key))
        };
        let Some(us) = self.routers.get(id) else {
            let known = self.router_ids().collect::<Vec<_>>().join(", ");
            return Err((
                "border_routers".to_owned(),
                format!("there is no {id:?}; set general.id to one of: {known}"),
            ));
        };
        let internal = internal_of(id, us)?;

        let mut interfaces = BTreeMap::<InterfaceId, Interface>::new();
        for (name, router) in &self.routers {
            let sibling = internal_of(name, router)?;
            if name != id && (sibling == internal || sibling.is_ipv4() != internal.is_ipv4()) {
                let problem = format!("{sibling} must differ from {id}'s {internal}, and be of the same IP version");
                return Err((format!("border_routers.{name}.internal_addr"), problem));
            }
            for (&number, interface) in &router.interfaces {
                let key = format!("border_routers.{name}.interfaces.{number}");
                let owner = if name == id { own_ends(interface, &key)? } else { Owner::Sibling(sibling) };
                if number.is_internal() || interfaces.contains_key(&number) {
                    return Err((
                        key,
                        "an interface needs a number from 1 to 65535 that no other in the AS has".to_owned(),
                    ));
                }
                if let Owner::Us { local, .. } = owner
                    && (local == internal || interfaces.values().any(|other| other.owner == owner))
                {
                    return Err((
                        key + ".underlay",
                        "another link of this router uses it; choose another port".to_owned(),
                    ));
                }
                let file::Interface {
                    isd_as: neighbour,
                    link_to: link_type,
                    remote_interface_id: remote_interface,
                    ..
                } = *interface;
                let (mtu, bfd) = (interface.mtu.unwrap_or_default(), interface.bfd.unwrap_or_default());
                interfaces.insert(number, Interface { neighbour, link_type, remote_interface, mtu, bfd, owner });
            }
        }
        Ok(RouterView { internal, interfaces })
    }
}

fn invalid(path: &Path, (key, problem): Fault) -> TopologyError {
    TopologyError::Invalid { path: path.to_owned(), key, problem }
}

fn own_ends(interface: &file::Interface, key: &str) -> Result<Owner, Fault> {
    let underlay = interface.underlay.clone().unwrap_or_default();
    let key = |name| format!("{key}.underlay.{name}");
    let present = |text: Option<String>| text.filter(|text| !text.is_empty());
    let required =
        |text, name| present(text).ok_or_else(|| (key(name), "is missing; give an address and a port".to_owned()));
    if let Some(provider) = present(underlay.provider).filter(|provider| provider != "udpip") {
        return Err((key("provider"), format!("{provider:?} is not supported; the only underlay is \"udpip\"")));
    }

    let remote = specified(address(&required(underlay.remote, "remote")?, &key("remote"))?, &key("remote"))?;
    let local = required(present(underlay.local).or(underlay.public), "local")?;
    let any: IpAddr = if remote.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let mut local = match local.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => SocketAddr::new(any, port),
        None => address(&local, &key("local"))?,
    };
    if let Some(bind) = present(underlay.bind) {
        local.set_ip(bind.parse().or_else(|_| address(&bind, &key("bind")).map(|bind| bind.ip()))?);
    }
    if local.ip().is_unspecified() {
        local.set_ip(any);
    }
    if local.is_ipv4() != remote.is_ipv4() || local.port() == 0 {
        return Err((key("local"), format!("{local} needs a port, and the IP version of the remote {remote}")));
    }
    Ok(Owner::Us { local, remote })
}

/// An address or a host name, with a port.
fn address(text: &str, key: &str) -> Result<SocketAddr, Fault> {
    let resolve = || {
        let (host, port) = text.rsplit_once(':')?;
        // The C library would take a slip such as "10.0.1" or "010.0.0.1" for some other address.
        if host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            return text.parse().ok();
        }
        let found = (without_idle_zone(host.trim_matches(['[', ']'])), port.parse().ok()?).to_socket_addrs().ok()?;
        // As upstream does, prefer a name's IPv4 address.
        found.min_by_key(SocketAddr::is_ipv6)
    };
    let mut address = resolve().ok_or_else(|| {
        (key.to_owned(), format!("{text:?} is no address or known host name with a port, such as \"192.0.2.1:50000\""))
    })?;
    address.set_ip(address.ip().to_canonical());
    Ok(address)
}

/// The kernel heeds a zone only on a link-local address, so on any other it need not name a device of this machine.
fn without_idle_zone(host: &str) -> &str {
    match host.split_once('%') {
        Some((ip, _)) if ip.parse().is_ok_and(|ip: Ipv6Addr| !ip.is_unicast_link_local()) => ip,
        _ => host,
    }
}

fn specified(address: SocketAddr, key: &str) -> Result<SocketAddr, Fault> {
    if address.ip().is_unspecified() || address.port() == 0 {
        return Err((key.to_owned(), format!("nothing can be sent to {address}; give the address and port in full")));
    }
    Ok(address)
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>, Fault> {
    let bounds = || {
        let (first, last) = text.split_once('-')?;
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
            .filter(|range| *range.start() > 0 && !range.is_empty())
    };
    match text {
        "" | "-" => Ok(0..=0),
        "all" | "ALL" => Ok(1..=u16::MAX),
        _ => bounds().ok_or_else(|| {
            (
                "dispatched_ports".to_owned(),
                format!("{text:?} is no range of ports; write \"31000-32767\", \"all\" or \"-\""),
            )
        }),
    }
}
