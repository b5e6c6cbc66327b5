//! The TUN device, its addresses and its routes. The kernel removes them all when the process ends.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::TryStreamExt;
use ipnet::IpNet;
use rtnetlink::packet_route::address::{AddressAttribute, AddressFlags};
use rtnetlink::{Handle, RouteMessageBuilder};
use tun_rs::{DeviceBuilder, SyncDevice};

use crate::site::covers;
use crate::{Config, GatewayError};

/// What IPv6 needs. On a path with less room the gateway splits packets.
pub const LEAST_MTU: u16 = 1280;
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(2);
const QUEUE_LEN: u32 = 2000;

pub struct Device {
    pub name: String,
    pub tun: SyncDevice,
}

impl Device {
    pub async fn create(config: &Config) -> Result<Self, GatewayError> {
        let name = config.device.clone();
        let open = || {
            // With offloads the kernel hands over, and takes, up to 64 KB of a TCP stream in one system call.
            let tun = DeviceBuilder::new()
                .name(&name)
                .mtu(LEAST_MTU)
                .offload(true)
                .tx_queue_len(QUEUE_LEN)
                .enable(true)
                .build_sync()?;
            tun.set_nonblocking(true)?;
            Ok((nix::net::if_::if_nametoindex(name.as_str())?, tun))
        };
        let (index, tun) = open().map_err(|cause| GatewayError::Device { name: name.clone(), cause })?;

        let (connection, netlink, _) = rtnetlink::new_connection()?;
        tokio::spawn(connection);
        install(&netlink, config, index, Err).await?;
        tokio::spawn(maintain(netlink, config.clone(), index));
        Ok(Self { name, tun })
    }

    pub fn failure(&self, cause: io::Error) -> GatewayError {
        GatewayError::Device { name: self.name.clone(), cause }
    }
}

/// The kernel drops a route when its source address goes, however briefly, and all of them when the device is
/// taken down. The site's traffic would then follow the default route, unnoticed.
async fn maintain(netlink: Handle, config: Config, index: u32) {
    loop {
        tokio::time::sleep(MAINTENANCE_INTERVAL).await;
        // Mostly each is refused because it is still there.
        let _ = install(&netlink, &config, index, |_| Ok(())).await;
    }
}

/// Adds the addresses and the routes. `judge` says whether a refusal of one ends it.
async fn install(
    netlink: &Handle,
    config: &Config,
    index: u32,
    judge: impl Fn(GatewayError) -> Result<(), GatewayError>,
) -> Result<(), GatewayError> {
    for address in &config.addresses {
        let mut request = netlink.address().add(index, address.addr(), address.prefix_len());
        request.message_mut().attributes.push(AddressAttribute::Flags(AddressFlags::Nodad));
        request
            .execute()
            .await
            .map_err(refused(format!("the address {address} (gateway.addresses)")))
            .or_else(&judge)?;
    }
    let ours = addresses(netlink).await.map_err(refused("routes".to_owned()))?;
    let routes: Vec<_> =
        config.peers.iter().flat_map(|(name, peer)| peer.prefixes.iter().map(move |prefix| (name, prefix))).collect();
    for (peer, prefix) in routes {
        // The peer takes only sources in our prefixes, so this machine's own programs should send from one.
        let source = ours.iter().find(|ip| ip.is_ipv4() == prefix.addr().is_ipv4() && covers(&config.prefixes, **ip));
        let mut added = add_route(netlink, *prefix, index, source.copied()).await;
        if added.is_err() && source.is_some() {
            // An IPv6 address cannot be a route's source while duplicate detection runs.
            added = add_route(netlink, *prefix, index, None).await;
        }
        added.map_err(refused(format!("a route to {prefix}, for the peer {peer:?}"))).or_else(&judge)?;
    }
    Ok(())
}

async fn addresses(netlink: &Handle) -> Result<Vec<IpAddr>, rtnetlink::Error> {
    let messages: Vec<_> = netlink.address().get().execute().try_collect().await?;
    let attributes = messages.into_iter().flat_map(|message| message.attributes);
    Ok(attributes
        .filter_map(|attribute| if let AddressAttribute::Address(ip) = attribute { Some(ip) } else { None })
        .collect())
}

async fn add_route(
    netlink: &Handle,
    prefix: IpNet,
    device: u32,
    source: Option<IpAddr>,
) -> Result<(), rtnetlink::Error> {
    let route = RouteMessageBuilder::<IpAddr>::new()
        .output_interface(device)
        .destination_prefix(prefix.addr(), prefix.prefix_len());
    let route = source.into_iter().fold(route, |route, source| route?.pref_source(source));
    netlink.route().add(route.map_err(|_| rtnetlink::Error::RequestFailed)?.build()).execute().await
}

fn refused(what: String) -> impl FnOnce(rtnetlink::Error) -> GatewayError {
    |error| match error {
        rtnetlink::Error::NetlinkError(message) => GatewayError::Netlink { what, cause: message.to_io() },
        other => GatewayError::Netlink { what, cause: io::Error::other(other) },
    }
}
