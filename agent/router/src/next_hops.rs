//! Finding the device and the neighbour for each link and local host.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use fulmar_dataplane::kernel::{Kernel, Route};
use fulmar_dataplane::{Link, LinkId, MAX_HOSTS, NextHop};
use tokio::sync::Notify;

/// The local hosts that packets have been for.
#[derive(Default)]
pub struct WantedHosts {
    hosts: Mutex<BTreeSet<IpAddr>>,
    grown: Notify,
}

impl WantedHosts {
    /// Asks for a host to be resolved.
    pub fn want(&self, host: IpAddr) {
        let mut hosts = self.lock();
        // Only a flood to made-up hosts gets here. Real ones stay in the kernel's table, or are asked for again.
        if hosts.len() >= MAX_HOSTS {
            hosts.clear();
        }
        if hosts.insert(host) {
            self.grown.notify_one();
        }
    }

    /// Waits until a new host is wanted.
    pub async fn grown(&self) {
        self.grown.notified().await;
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<IpAddr>> {
        self.hosts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A link's own address is on no device.
#[derive(Debug, thiserror::Error)]
#[error(
    "no device has {address}, the local address of {link}, so this may be the wrong host for this bundle; \
     use this host's own, add the address with `ip address add`, or correct topology.json"
)]
pub struct NoSuchAddress {
    link: LinkId,
    address: IpAddr,
}

/// Fails unless this machine has the local address of every link.
pub fn check_addresses(kernel: &Kernel, links: &[Link]) -> Result<(), NoSuchAddress> {
    let missing = links.iter().find(|link| kernel.device_with(link.local.ip()).is_none());
    missing.map_or(Ok(()), |link| Err(NoSuchAddress { link: link.id, address: link.local.ip() }))
}

/// Takes down the links that the kernel could not send on. `for_xdp` also sets each one's devices and next hop.
pub async fn resolve_links(kernel: &mut Kernel, links: &mut [Link], for_xdp: bool) {
    for link in links {
        // While the link's own device is down, a default route must not draw it on to another.
        let home = kernel.device_with(link.local.ip()).map(|device| (device.index, device.up));
        let route = match link.remote.filter(|_| home.is_some_and(|(_, up)| up)) {
            Some(SocketAddr::V6(remote)) if remote.scope_id() != 0 => {
                Some(Route { device: remote.scope_id(), via: Some((*remote.ip()).into()) })
            }
            Some(remote) => kernel.route(link.local.ip(), remote.ip()).await,
            None => None,
        };
        // A device that is down has no routes, but the program should be on it when it comes up.
        let device =
            route.map(|route| route.device).or(home.map(|(index, _)| index)).and_then(|index| kernel.device(index));
        link.device = device.filter(|device| for_xdp && device.mac.is_some()).map(|device| device.index);
        link.stack = link.device.map(|device| kernel.stack(device));
        link.up &= link.remote.is_none() || (route.is_some() && device.is_some_and(|device| device.up));
        if let Some(route) = route.filter(|_| for_xdp) {
            link.next_hop = next_hop(kernel, link, route).await;
        }
    }
}

/// The next hops of the wanted hosts and of the internal device's neighbours, where they lie behind a device
/// that faces the AS: by any other, XDP would go round an external link's admission. Forgets hosts that are gone.
pub async fn resolve_hosts(kernel: &mut Kernel, links: &[Link], wanted: &WantedHosts) -> BTreeMap<IpAddr, NextHop> {
    let Some(internal) = links.iter().find(|link| link.id == LinkId::Internal) else { return BTreeMap::new() };
    let mut candidates = wanted.lock().clone();
    candidates.extend(internal.device.into_iter().flat_map(|device| kernel.neighbours_on(device)));

    let mut hosts = BTreeMap::new();
    for host in candidates.into_iter().filter(|host| host.is_ipv4() == internal.local.is_ipv4()) {
        match kernel.route(internal.local.ip(), host).await {
            Some(route) if kernel.has_lost(route) => drop(wanted.lock().remove(&host)),
            Some(route) => {
                let inward =
                    links.iter().find(|link| link.local == internal.local && link.device == Some(route.device));
                let Some(link) = inward else { continue };
                hosts.extend(next_hop(kernel, link, route).await.map(|next_hop| (host, next_hop)));
            }
            None => {}
        }
    }
    hosts
}

/// The next hop of a route by the link's device, on one of the ports under that.
async fn next_hop(kernel: &Kernel, link: &Link, route: Route) -> Option<NextHop> {
    link.stack.as_ref()?.lower(kernel.next_hop(route).await?, route.via?)
}
