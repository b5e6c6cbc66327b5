//! The kernel's devices, routes and neighbours, followed over netlink.

mod device;
mod stack;

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;

use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use rtnetlink::packet_core::NetlinkPayload;
use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::packet_route::address::AddressAttribute;
use rtnetlink::packet_route::neighbour::{NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourState};
use rtnetlink::packet_route::route::{RouteAddress, RouteAttribute, RouteMessage, RouteType, RouteVia};
use rtnetlink::{Handle, MulticastGroup, RouteMessageBuilder};

pub use self::device::{Device, Kind, Member};
pub use self::stack::{Obstacle, Port, Stack, Vlan};
use crate::netlink;
use crate::settings::NextHop;

/// The kernel's way to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The index of the device.
    pub device: u32,
    /// The neighbour on it, or `None` if the address is this machine's or no single host's.
    pub via: Option<IpAddr>,
}

#[derive(Clone, Copy)]
struct Neighbour {
    mac: Option<[u8; 6]>,
    state: NeighbourState,
}

/// The kernel's view of this network namespace, as of the last [`Kernel::refresh`].
pub struct Kernel {
    handle: Handle,
    /// Whether each notification may have changed a route.
    events: BoxStream<'static, bool>,
    devices: HashMap<u32, Device>,
    addresses: HashMap<IpAddr, u32>,
    neighbours: HashMap<(u32, IpAddr), Neighbour>,
    routes: HashMap<(IpAddr, IpAddr), Option<Route>>,
}

impl Kernel {
    /// Connects, subscribes and takes the first view. Needs a Tokio runtime, and no privilege.
    pub async fn connect() -> io::Result<Self> {
        use MulticastGroup::{Ipv4Ifaddr, Ipv4Route, Ipv4Rule, Ipv6Ifaddr, Ipv6Route, Ipv6Rule, Link, Neigh};
        // Requests get a socket of their own, so that a storm of notifications cannot cost an answer.
        let (mut requests, handle, _) = rtnetlink::new_connection()?;
        requests.set_forward_done(true);
        let groups = [Link, Neigh, Ipv4Ifaddr, Ipv6Ifaddr, Ipv4Route, Ipv6Route, Ipv4Rule, Ipv6Rule];
        let (notifications, _, events) = rtnetlink::new_multicast_connection(&groups)?;
        tokio::spawn(requests);
        tokio::spawn(notifications);
        let events = events.map(|(event, _)| {
            !matches!(event.payload, NetlinkPayload::InnerMessage(Message::NewNeighbour(_) | Message::DelNeighbour(_)))
        });
        let mut kernel = Self {
            handle,
            events: events.chain(futures_util::stream::pending()).boxed(),
            devices: HashMap::new(),
            addresses: HashMap::new(),
            neighbours: HashMap::new(),
            routes: HashMap::new(),
        };
        kernel.refresh().await?;
        Ok(kernel)
    }

    /// Waits until the kernel reports a change. It is safe to cancel.
    pub async fn changed(&mut self) {
        if self.events.next().await == Some(true) {
            self.routes.clear();
        }
    }

    /// Takes a new view.
    pub async fn refresh(&mut self) -> io::Result<()> {
        while self.changed().now_or_never().is_some() {}
        // A flood of packets for made-up hosts must not grow the cache without end.
        if self.routes.len() > 2 * crate::MAX_HOSTS {
            self.routes.clear();
        }
        let links = netlink::dump(&mut self.handle, Message::GetLink(Default::default())).await?;
        self.devices.clear();
        for message in links {
            let Message::NewLink(link) = message else { continue };
            self.devices.insert(link.header.index, Device::from_netlink(link));
        }

        let addresses = netlink::dump(&mut self.handle, Message::GetAddress(Default::default())).await?;
        self.addresses.clear();
        for message in addresses {
            let Message::NewAddress(address) = message else { continue };
            // On a point-to-point link, `Address` is the other end's and `Local`, which comes later, is ours.
            let ours = address.attributes.iter().rev().find_map(|attribute| match attribute {
                AddressAttribute::Local(ip) | AddressAttribute::Address(ip) => Some(*ip),
                _ => None,
            });
            self.addresses.extend(ours.map(|ip| (ip, address.header.index)));
        }

        let neighbours = netlink::dump(&mut self.handle, Message::GetNeighbour(Default::default())).await?;
        self.neighbours = neighbours.into_iter().filter_map(neighbour).collect();
        Ok(())
    }

    /// A device by its index.
    pub fn device(&self, index: u32) -> Option<&Device> {
        self.devices.get(&index)
    }

    /// A device by its name.
    pub fn device_named(&self, name: &str) -> Option<&Device> {
        self.devices.values().find(|device| device.name == name)
    }

    /// The device that has an address.
    pub fn device_with(&self, ip: IpAddr) -> Option<&Device> {
        // All of 127.0.0.0/8 is on the loopback device, which is the first in every namespace.
        self.device(if ip.is_loopback() { 1 } else { *self.addresses.get(&ip)? })
    }

    /// Where XDP finds a device's frames: on the ports under it, or past an [`Obstacle`] where it can.
    pub fn stack(&self, device: u32) -> Stack {
        let Some(device) = self.device(device) else { return Stack::default() };
        Stack::under(device, &self.devices).unwrap_or_else(|obstacle| obstacle.detour(device.index))
    }

    /// What keeps XDP from the ports under a VLAN or a bond, if anything does.
    pub fn obstacle(&self, device: u32) -> Option<Obstacle> {
        Stack::under(self.device(device)?, &self.devices).err()
    }

    /// The resolved neighbours on a device.
    pub fn neighbours_on(&self, device: u32) -> impl Iterator<Item = IpAddr> {
        let usable = move |(&(on, ip), entry): (&(u32, IpAddr), &Neighbour)| {
            (on == device && entry.mac.is_some() && entry.state != NeighbourState::Noarp).then_some(ip)
        };
        self.neighbours.iter().filter_map(usable)
    }

    /// The way from one of our addresses to another address, if there is one.
    pub async fn route(&mut self, from: IpAddr, to: IpAddr) -> Option<Route> {
        if let Some(known) = self.routes.get(&(from, to)) {
            return *known;
        }
        let whole = if to.is_ipv4() { 32 } else { 128 };
        let request =
            RouteMessageBuilder::<IpAddr>::new().destination_prefix(to, whole).ok()?.source_prefix(from, whole).ok()?;
        let answer = self.handle.route().get(request.build()).execute().next().await;
        let found = answer.and_then(Result::ok).and_then(|answer| route(&answer, to));
        self.routes.insert((from, to), found);
        found
    }

    /// The Ethernet addresses for a route, if its neighbour is resolved.
    ///
    /// What XDP sends never touches the kernel's entry, which would go stale unnoticed. So this also has the kernel
    /// resolve or confirm an entry that needs it.
    pub async fn next_hop(&self, route: Route) -> Option<NextHop> {
        let (device, via) = (self.device(route.device)?, route.via?);
        let source = device.mac?;
        let entry = self.neighbours.get(&(device.index, via));
        let state = entry.map_or(NeighbourState::None, |entry| entry.state);
        if device.up && matches!(state, NeighbourState::None | NeighbourState::Stale | NeighbourState::Failed) {
            let request = self.handle.neighbours().add(device.index, via).state(NeighbourState::None);
            if let Err(error) = request.flags(NeighbourFlags::Use).replace().execute().await {
                tracing::debug!(neighbour = %via, %error, "cannot ask for a neighbour");
            }
        }
        Some(NextHop::untagged(device.index, device.mtu, source, entry?.mac?))
    }

    /// Whether the kernel has given up on a route's neighbour, or forgotten it.
    pub fn has_lost(&self, route: Route) -> bool {
        let entry = route.via.map(|via| self.neighbours.get(&(route.device, via)));
        entry.is_some_and(|entry| entry.is_none_or(|entry| entry.state == NeighbourState::Failed))
    }
}

fn neighbour(message: Message) -> Option<((u32, IpAddr), Neighbour)> {
    let Message::NewNeighbour(message) = message else { return None };
    let (mut ip, mut mac) = (None, None);
    for attribute in message.attributes {
        match attribute {
            NeighbourAttribute::Destination(NeighbourAddress::Inet(v4)) => ip = Some(v4.into()),
            NeighbourAttribute::Destination(NeighbourAddress::Inet6(v6)) => ip = Some(v6.into()),
            NeighbourAttribute::LinkLayerAddress(bytes) => mac = bytes.try_into().ok(),
            _ => {}
        }
    }
    Some(((message.header.ifindex, ip?), Neighbour { mac, state: message.header.state }))
}

fn route(message: &RouteMessage, to: IpAddr) -> Option<Route> {
    let (mut device, mut via) = (None, to);
    for attribute in &message.attributes {
        match attribute {
            RouteAttribute::Oif(index) => device = Some(*index),
            RouteAttribute::Gateway(RouteAddress::Inet(ip)) | RouteAttribute::Via(RouteVia::Inet(ip)) => {
                via = (*ip).into()
            }
            RouteAttribute::Gateway(RouteAddress::Inet6(ip)) | RouteAttribute::Via(RouteVia::Inet6(ip)) => {
                via = (*ip).into()
            }
            _ => {}
        }
    }
    Some(Route { device: device?, via: (message.header.kind == RouteType::Unicast).then_some(via) })
}
