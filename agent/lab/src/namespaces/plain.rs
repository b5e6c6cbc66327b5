//! A lab without SCION: each AS is a LAN, and one kernel routes between them without checking source addresses.

use std::fs;
use std::net::Ipv4Addr;

use fulmar_wire::IsdAs;
use ipnet::{IpNet, Ipv4Net};

use super::error::{Doing, Error};
use super::files::{create_dir, write};
use super::wiring::Device;
use super::{Interrupt, Lab, NodeEntry};
use crate::network::Name;

/// No host's name has a dot.
const INTERNET: &str = "wire.internet";
const MTU: u16 = 1500;
/// A new namespace may inherit the machine's reverse-path filter.
const SYSCTLS: [(&str, &str); 3] = [("ip_forward", "1"), ("conf/all/rp_filter", "0"), ("conf/default/rp_filter", "0")];

/// An AS of today's Internet.
#[derive(Debug)]
pub struct PlainAs {
    /// Its name, which is also that of its bridge.
    pub name: Name,
    /// Its number, in ISD 0.
    pub isd_as: IsdAs,
    /// Its router's address, and the length of its prefix.
    pub router: Ipv4Net,
    /// Its hosts, each of which has an `eth0`.
    pub hosts: Vec<(Name, Ipv4Addr)>,
}

impl PlainAs {
    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeEntry> {
        self.hosts.iter().map(|(name, ip)| NodeEntry {
            name: name.clone(),
            as_name: self.name.clone(),
            isd_as: self.isd_as,
            ip: (*ip).into(),
            config: None,
            engine: None,
            gateway: false,
        })
    }
}

pub(super) fn build(lab: &Lab, ases: &[PlainAs], interrupt: &Interrupt) -> Result<(), Error> {
    let inventory = serde_json::to_string_pretty(&lab.inventory).doing("list the lab's nodes")?;
    write(&lab.layout.inventory(), &inventory)?;
    [lab.layout.namespaces(), lab.layout.pins()].iter().try_for_each(|dir| create_dir(dir))?;
    lab.mount_pins()?;

    let internet = lab.netns(INTERNET);
    internet.create()?;
    internet
        .within(|| SYSCTLS.iter().try_for_each(|(name, value)| fs::write(format!("/proc/sys/net/ipv4/{name}"), value)))
        .doing("make the lab's internet forward")?;
    for PlainAs { name: bridge, router, hosts, .. } in ases {
        // With snooping, the bridge would send its hosts IGMP.
        internet.run("ip", ["link", "add", "name", bridge.as_str(), "type", "bridge", "mcast_snooping", "0"])?;
        Device { netns: &internet, name: bridge.to_string() }.bring_up((*router).into())?;
        for (host, ip) in hosts {
            interrupt.check()?;
            let netns = lab.netns(host.as_str());
            netns.create()?;
            let nic = Device { netns: &netns, name: "eth0".into() };
            let port = Device { netns: &internet, name: format!("to-{host}") };
            nic.connect(&port, MTU)?;
            internet.run("ip", ["link", "set", "dev", &port.name, "master", bridge.as_str(), "up"])?;
            // As on a wire, a host receives frames whose checksums are finished.
            internet.run("ethtool", ["--features", &port.name, "tx", "off"])?;
            port.accept_redirects()?;
            nic.bring_up(IpNet::new_assert((*ip).into(), router.prefix_len()))?;
            netns.run("ip", ["route", "add", "default", "via", &router.addr().to_string()])?;
        }
    }
    Ok(())
}
