//! One of the router's links: its MTU, its rate, and the way to its other end.

use std::io;

use fulmar_dataplane::LinkId;
use fulmar_dataplane::kernel::{Device, Route};
use fulmar_dataplane::survey::Neighbour;
use futures_util::future::join_all;
use rtnetlink::Handle;

use super::finding::{About, Check, Finding, quoted};
use super::site::{Site, Wire};
use crate::daemon::Engine;

pub fn check(site: &Site, wire: &Wire) -> Vec<Finding> {
    let Some(device) = &wire.device else { return Vec::new() };
    let mut findings = Vec::from_iter(mtu(wire, device).into_iter().chain(rate(site, wire)));
    if device.mac.is_none() && site.router_uses_xdp() {
        findings.push(About(Check::Mode, &wire.link.id.to_string()).note(
            format!("{} is no Ethernet device, so the link's packets go through the agent", device.name),
            "put the link on an Ethernet device for XDP's speed",
        ));
    }
    findings
}

fn mtu(wire: &Wire, device: &Device) -> Option<Finding> {
    let subject = wire.link.id.to_string();
    let (about, promised, name) = (About(Check::Mtu, &subject), wire.promised?, &device.name);
    let underlay = if wire.link.local.is_ipv4() { 20 + 8 } else { 40 + 8 };
    let room = device.mtu.saturating_sub(underlay);
    if promised <= room {
        return Some(about.ok(format!("the {promised} bytes that topology.json promises fit {name}")));
    }
    let text =
        format!("topology.json promises {promised} bytes, and {name} carries {room}; longer packets are dropped");
    let fix = format!("set its mtu to {room} in topology.json, or raise the MTU of {name} and of the other end");
    let command = format!("ip link set dev {} mtu {}", quoted(name), u64::from(promised) + u64::from(underlay));
    Some(about.error(text, fix).with(command))
}

fn rate(site: &Site, wire: &Wire) -> Option<Finding> {
    let subject = wire.link.id.to_string();
    let about = About(Check::Admission, &subject);
    let number = match wire.link.id {
        LinkId::External(interface) => interface.to_string(),
        LinkId::Internal if wire.link.shaping.is_some() => "0".to_owned(),
        _ => return None,
    };
    let Some(shaping) = wire.link.shaping else {
        let text = "it has no admission, so a flood on it costs reserved packets too";
        return Some(about.note(text, format!("set links.{number}.rate to what it carries, with admission on")));
    };
    // The speed of a veth, or of DPDK's TAP, is made up. A link is one flow, which takes one member of a bond.
    let real = site.ports_of(wire).filter(|port| port.nic.peer.is_none() && site.engine != Some(Engine::Dpdk));
    Some(match real.filter_map(|port| Some((port.nic.speed?, &port.nic.name))).min() {
        Some((speed, name)) if speed < shaping.rate => about.error(
            format!("its rate is {}, and {name} runs at {speed}, so a flood costs reserved packets too", shaping.rate),
            format!("lower links.{number}.rate, or see with `ethtool {}` why the device is slow", quoted(name)),
        ),
        _ => about.ok(format!("admitted at {}", shaping.rate)),
    })
}

/// Asks all links' next hops at once.
pub async fn neighbours(site: &Site) -> io::Result<Vec<Finding>> {
    let (connection, handle, _) = rtnetlink::new_connection()?;
    tokio::spawn(connection);
    Ok(join_all(site.wires.iter().map(|wire| neighbour(&handle, wire))).await)
}

async fn neighbour(handle: &Handle, wire: &Wire) -> Finding {
    let subject = wire.link.id.to_string();
    let (about, local) = (About(Check::Neighbours, &subject), wire.link.local.ip());
    let no_route = |remote| about.error(format!("there is no route to {remote}"), "add one, or correct topology.json");
    let (device, via) = match (&wire.device, wire.link.remote.map(|remote| remote.ip()), wire.route) {
        (None, Some(remote), _) if local.is_unspecified() => return no_route(remote),
        (None, ..) => {
            let fix = "add it with `ip address add`, or correct topology.json";
            return about.error(format!("no device has its address {local}"), fix);
        }
        (Some(device), ..) if !device.up => {
            return about.error(format!("{} is down or has no carrier", device.name), "bring it up");
        }
        (Some(device), None, _) => return about.ok(format!("{local} is on {}", device.name)),
        (Some(_), Some(remote), None) => return no_route(remote),
        (Some(device), _, Some(Route { via: Some(via), .. })) if device.mac.is_some() => (device, via),
        (Some(device), Some(remote), _) => return about.ok(format!("{remote} needs no next hop on {}", device.name)),
    };
    let (place, shown) =
        (format!("{via} on {}", device.name), |mac: [u8; 6]| mac.map(|it| format!("{it:02x}")).join(":"));
    match Neighbour::ask(handle, device.index, via).await {
        Ok(Neighbour::Answers(mac)) => about.ok(format!("{place} answers from {}", shown(mac))),
        Ok(Neighbour::Static(mac)) => about.note(
            format!("{place} has the static address {}; if that is wrong, packets are lost in silence", shown(mac)),
            format!("unless it is meant, remove it with `ip neighbour delete {via} dev {}`", quoted(&device.name)),
        ),
        Ok(Neighbour::Silent) => about.error(
            format!("{place} does not answer {}", if via.is_ipv4() { "ARP" } else { "neighbour discovery" }),
            "check that it is up with that address, on the same cable and VLAN, and that topology.json is right",
        ),
        Err(error) => about.unknown(format!("cannot ask for {place}: {error}"), "run doctor as root"),
    }
}
