//! Whether the ports' queues suit the workers and the links.

use fulmar_dataplane::survey::{Channels, Nic};
use fulmar_dataplane::xdp::{Mode, Spread};
use fulmar_wire::Bandwidth;

use super::finding::{About, Check, Finding, counted, quoted};
use super::mode;
use super::site::{Port, Site, Wire};
use crate::daemon::Engine;

/// From about this rate on, a link of short packets brings more of them than a core forwards.
const ONE_CORE: Bandwidth = Bandwidth::from_mbps(2500);

pub fn check(site: &Site) -> Vec<Finding> {
    let ports = site.ports.iter().filter(|port| port.routes).map(|port| queues(site, port));
    ports.chain(site.wires.iter().filter_map(|wire| one_core(site, wire))).collect()
}

fn queues(site: &Site, port: &Port) -> Finding {
    let (about, nic) = (About(Check::Queues, &port.nic.name), &port.nic);
    let Channels { receive, send, most, .. } = nic.channels;
    let workers = site.config.afxdp.cpus.len() as u32;
    if site.engine == Some(Engine::Afxdp) && workers > receive.min(send) {
        let text = format!("it has {}, and afxdp.cpus names {workers} workers", counted(receive.min(send), "queue"));
        let command = (workers <= most).then(|| set_queues(nic, workers));
        return about.error(text, "give it a queue for each, or name fewer").with(command);
    }
    if let Some(finding) = cpus_without_queue(site, port) {
        return finding;
    }
    if let Some(afxdp) = site.status().and_then(|status| status.afxdp.as_ref()) {
        let sockets = afxdp.queues.iter().filter(|queue| queue.device == nic.name).count() as u32;
        let text = format!("AF_XDP has a socket on {sockets} of {}", counted(receive, "queue"));
        return if sockets < receive { about.warning(text, "see the agent's log") } else { about.ok(text) };
    }
    // Attaching takes a further queue for each CPU, which the count then includes.
    let wanted = site.cpus as u32 + if port.holder.is_some() { 1 } else { receive };
    if nic.driver.name == "virtio_net" && mode::of(site, port) == Mode::Native && most < wanted {
        return about.note(
            format!("it has {}, too few to spare one for each CPU, so XDP sends under a lock", counted(most, "queue")),
            format!("have the hypervisor give it {} (QEMU: queues=N on the tap, mq=on on the device)", 2 * site.cpus),
        );
    }
    let links = site.wires.iter().filter(|wire| wire.ports.contains(&port.index)).count();
    let useful = most.min(site.cpus.min(links) as u32);
    if receive < useful {
        let text = format!("its {links} links share {}, and so as many cores", counted(receive, "queue"));
        return about.note(text, "give it more").with(set_queues(nic, useful));
    }
    about.ok(format!("{} for {}", counted(receive, "queue"), counted(site.cpus, "CPU")))
}

/// A frame is redirected if it leaves by another port than it came by, or has been spread.
fn cpus_without_queue(site: &Site, port: &Port) -> Option<Finding> {
    let (about, nic) = (About(Check::Queues, &port.nic.name), &port.nic);
    let Channels { send, most, .. } = nic.channels;
    let last_spread = Vec::<u16>::from(site.config.xdp.spread).into_iter().max().map(u32::from);
    let last_spread = last_spread.filter(|_| site.engine == Some(Engine::Xdp));
    let has_others = site.ports.iter().any(|other| other.routes && other.index != port.index);
    let last = last_spread.or(has_others.then_some(site.last_cpu))?;
    if last < send || !nic.driver.needs_a_queue_for_each_cpu() || mode::of(site, port) != Mode::Native {
        return None;
    }
    let (driver, queues) = (&nic.driver.name, counted(send, "queue"));
    let text = format!("it has {queues}, so {driver} drops what XDP forwards to it on CPUs from {send} up");
    let finding = match last_spread {
        Some(_) => about.error(text, "give it more, or name only lower CPUs in xdp.spread"),
        None => about.warning(text, "give it more, or keep the other ports' interrupts on lower CPUs"),
    };
    Some(finding.with((last < most).then(|| set_queues(nic, last + 1))))
}

fn set_queues(nic: &Nic, count: u32) -> String {
    let queues = if nic.channels.paired { format!("combined {count}") } else { format!("rx {count} tx {count}") };
    format!("ethtool -L {} {queues}", quoted(&nic.name))
}

fn one_core(site: &Site, wire: &Wire) -> Option<Finding> {
    let fix = match site.engine? {
        Engine::Xdp if site.config.xdp.spread == Spread::default() => "name CPUs in xdp.spread",
        Engine::Afxdp if !site.config.afxdp.spread => "set afxdp.spread = true",
        _ => return None,
    };
    let rate = wire.link.shaping.filter(|_| wire.link.remote.is_some() && site.cpus > 1)?.rate;
    let text = format!("it is one UDP flow, so one core gets all its {rate}, and short packets can overrun that");
    let fix = format!("{fix}, which shares the link out by SCION flow");
    (rate >= ONE_CORE).then(|| About(Check::Queues, &wire.link.id.to_string()).note(text, fix))
}
