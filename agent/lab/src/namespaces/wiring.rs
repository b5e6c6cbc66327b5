//! Namespaces, veths, bridges and queues.
//!
//! ```text
//! host         switch.AS          router          wire.ROUTER.N        router
//! eth0 ---- to-HOST  to-ROUTER ---- int0  extN ---- end0    end1 ---- extM
//!              '- bridge -'                          '-bridge-'
//! ```
//!
//! A link without a rate has no namespace in its middle.

use std::num::NonZeroUsize;
use std::thread;

use fulmar_wire::Bandwidth;
use ipnet::IpNet;

use super::error::Error;
use super::netns::Netns;
use super::{Interrupt, Lab, dpdk};
use crate::network::Engine;
use crate::plan::Plan;
use crate::plan::cabling::{self, MARKET_MTU, MARKET_NIC, MARKET_SWITCH, switch_name, wire_name};

const BRIDGE: &str = "bridge";
const MAX_QUEUES: usize = 4;

/// One end of a veth pair.
pub(super) struct Device<'a> {
    pub netns: &'a Netns,
    pub name: String,
}

/// The device in a wire's namespace that faces one end of the link, and so queues what the other end sends.
pub(super) fn wire_port(side: usize) -> String {
    format!("end{side}")
}

pub(super) fn build(lab: &Lab, plan: &Plan, interrupt: &Interrupt) -> Result<(), Error> {
    for as_index in 0..plan.network().ases().len() {
        interrupt.check()?;
        build_lan(lab, plan, as_index)?;
    }
    for link_index in 0..plan.network().links().len() {
        interrupt.check()?;
        build_link(lab, plan, link_index)?;
    }
    if plan.market().is_some() { build_market_lan(lab, plan, interrupt) } else { Ok(()) }
}

fn build_market_lan(lab: &Lab, plan: &Plan, interrupt: &Interrupt) -> Result<(), Error> {
    let switch = create_switch(lab, MARKET_SWITCH)?;
    for node in plan.nodes() {
        interrupt.check()?;
        let netns = lab.netns(node.name.as_str());
        let nic = Device { netns: &netns, name: MARKET_NIC.into() };
        let port = Device { netns: &switch, name: format!("to-{}", node.name) };
        nic.connect(&port, MARKET_MTU)?;
        port.join_bridge()?;
        nic.bring_up(plan.market_address(node))?;
    }
    Ok(())
}

fn build_lan(lab: &Lab, plan: &Plan, as_index: usize) -> Result<(), Error> {
    let this = &plan.network().ases()[as_index];
    let switch = create_switch(lab, &switch_name(&this.name))?;
    for node in plan.nodes().iter().filter(|node| node.as_index == as_index) {
        let netns = lab.netns(node.name.as_str());
        netns.create()?;
        let nic = Device { netns: &netns, name: if node.is_router { "int0" } else { "eth0" }.into() };
        let port = Device { netns: &switch, name: format!("to-{}", node.name) };
        nic.connect(&port, this.mtu)?;
        port.join_bridge()?;
        if node.is_router {
            port.accept_redirects()?;
        }
        if node.is_router && plan.network().engine(&node.name) == Engine::Dpdk {
            dpdk::prepare_peer(&port)?;
            dpdk::put_behind_tap(&nic, this.mtu)?;
        }
        nic.bring_up(node.address)?;
    }
    Ok(())
}

fn build_link(lab: &Lab, plan: &Plan, link_index: usize) -> Result<(), Error> {
    let link = &plan.network().links()[link_index];
    let routers = link.ends.each_ref().map(|end| lab.netns(end.router.as_str()));
    let nics = [0, 1].map(|side| Device { netns: &routers[side], name: cabling::link_nic(&link.ends[side]) });
    let on_dpdk = link.ends.each_ref().map(|end| plan.network().engine(&end.router) == Engine::Dpdk);
    if let Some(rate) = link.rate {
        // A redirected frame skips the router's own qdisc, so the queue has to be one hop further on.
        let wire = create_switch(lab, &wire_name(link))?;
        for (side, nic) in nics.iter().enumerate() {
            let port = Device { netns: &wire, name: wire_port(side) };
            nic.connect(&port, link.mtu)?;
            port.limit(rate)?;
            port.join_bridge()?;
            port.accept_redirects()?;
            if on_dpdk[side] {
                dpdk::prepare_peer(&port)?;
            }
        }
    } else {
        nics[0].connect(&nics[1], link.mtu)?;
        // A router in generic mode, or none at all, would not take what its neighbour redirects.
        nics.iter().try_for_each(Device::accept_redirects)?;
        (0..2).filter(|&side| on_dpdk[side]).try_for_each(|side| dpdk::prepare_peer(&nics[1 - side]))?;
    }
    (0..2).filter(|&side| on_dpdk[side]).try_for_each(|side| dpdk::put_behind_tap(&nics[side], link.mtu))?;
    nics.iter().enumerate().try_for_each(|(side, nic)| nic.bring_up(plan.link_address(link_index, side)))
}

fn create_switch(lab: &Lab, name: &str) -> Result<Netns, Error> {
    let netns = lab.netns(name);
    netns.create()?;
    // With snooping, neighbour discovery would depend on which listener reports the bridge has seen.
    netns.run("ip", ["link", "add", "name", BRIDGE, "up", "type", "bridge", "mcast_snooping", "0"])?;
    Ok(netns)
}

impl Device<'_> {
    /// Creates this device and its peer. Like a real NIC they have several queues, so that CPUs forward at once.
    pub fn connect(&self, peer: &Self, mtu: u16) -> Result<(), Error> {
        let queues = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_QUEUES).to_string();
        let mtu = mtu.to_string();
        let shape = ["mtu", &mtu, "numtxqueues", &queues, "numrxqueues", &queues];
        let peer_netns = peer.netns.path().to_string_lossy();
        let near = ["link", "add", "name", &self.name];
        let far = ["type", "veth", "peer", "name", &peer.name, "netns", &peer_netns];
        self.netns.run("ip", [&near[..], &shape, &far, &shape].concat()).map(drop)
    }

    fn join_bridge(&self) -> Result<(), Error> {
        self.netns.run("ip", ["link", "set", "dev", &self.name, "master", BRIDGE, "up"]).map(drop)
    }

    pub fn bring_up(&self, address: IpNet) -> Result<(), Error> {
        self.netns.run("ip", ["address", "add", &address.to_string(), "dev", &self.name])?;
        self.netns.run("ip", ["link", "set", "dev", &self.name, "up"]).map(drop)
    }

    /// A frame that XDP redirects into a veth vanishes unless the receiving end has GRO or a program of its own.
    pub fn accept_redirects(&self) -> Result<(), Error> {
        self.netns.run("ethtool", ["--features", &self.name, "gro", "on"]).map(drop)
    }

    /// Makes the device a FIFO of 50 ms that drains at `rate`.
    fn limit(&self, rate: Bandwidth) -> Result<(), Error> {
        let fifo = cabling::fifo(rate);
        self.netns.run("tc", ["qdisc", "add", "dev", &self.name, "root"].into_iter().chain(fifo.split(' '))).map(drop)
    }
}
