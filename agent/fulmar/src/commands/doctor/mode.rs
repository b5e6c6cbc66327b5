//! Which mode XDP runs in on each port, or will run in, and why.

use fulmar_dataplane::survey::{Holder, ONE_PAGE_MTU, Peer};
use fulmar_dataplane::xdp::{Mode, ModeChoice};

use super::device::on_peer;
use super::finding::{About, Check, Finding, quoted};
use super::site::{Agent, Port, Site};

/// The drivers that every supported kernel has XDP in.
const KNOWN_DRIVERS: [&str; 3] = ["veth", "tun", "virtio_net"];
const RESTART: &str = "stop the agent, run `fulmar detach` and start it again";

/// Why a driver will not run the program.
struct Refusal {
    cause: String,
    fix: String,
    command: Option<String>,
}

fn refusal(port: &Port) -> Option<Refusal> {
    let Port { nic, .. } = port;
    let (name, driver) = (quoted(&nic.name), nic.driver.name.as_str());
    let refuse = |cause: String, fix: &str, command| Some(Refusal { cause, fix: fix.to_owned(), command });
    if matches!(nic.program, Some((_, Mode::Native))) {
        return None;
    }
    if let Some(obstacle) = &port.obstacle {
        return refuse(obstacle.to_string(), "change that, or accept the speed with xdp.mode = \"generic\"", None);
    }
    // Such a veth says that it has no XDP at all.
    if let Some(Peer::Seen { nic: peer, namespace }) = &nic.peer
        && let (send, receive) = (peer.channels.send, nic.channels.receive)
        && send > receive
    {
        let command = on_peer(namespace.as_deref(), &format!("ethtool -L {} tx {receive}", quoted(&peer.name)));
        let cause = format!("its peer sends on {send} queues, and it receives on only {receive}");
        return refuse(cause, "give the peer fewer", Some(command));
    }
    if nic.peer.is_some() && nic.features.is_some_and(|features| !features.native) {
        let cause = "its peer sends on more queues than it receives on".to_owned();
        return refuse(cause, "give the peer fewer with `ethtool -L`, in its own namespace", None);
    }
    let is_software = nic.kind.is_some() && !KNOWN_DRIVERS.contains(&driver) && driver != "bonding";
    if nic.features.map_or(is_software, |features| !features.native) {
        let what = nic.kind.as_ref().map_or(format!("the driver {driver}"), |kind| format!("a {kind} device"));
        return refuse(format!("{what} has no XDP"), "use a NIC whose driver has it, or xdp.mode = \"generic\"", None);
    }
    if driver == "virtio_net" && nic.hardware_gro.on && !nic.hardware_gro.changeable {
        return refuse(
            "the hypervisor merges packets, and does not let the guest switch that off".to_owned(),
            "in QEMU give the device ctrl_guest_offloads=on; in VirtualBox, which cannot, set xdp.mode = \"generic\"",
            None,
        );
    }
    let takes_pages = nic.features.map_or(driver != "virtio_net", |features| features.receives_pages);
    if nic.mtu > ONE_PAGE_MTU && !takes_pages && driver != "tun" {
        return refuse(
            format!("its MTU is {}, and XDP in {driver} takes {ONE_PAGE_MTU} at the most", nic.mtu),
            "lower the MTU at both ends and in topology.json (some drivers take less), or use a newer kernel",
            Some(format!("ip link set dev {name} mtu {ONE_PAGE_MTU}")),
        );
    }
    None
}

/// The mode of Fulmar's program on a port, if one is there.
fn running(port: &Port) -> Option<Mode> {
    port.holder.and(port.nic.program).map(|(_, mode)| mode)
}

/// The port that takes this one into generic mode with it: a driver cannot redirect to a device in that mode.
fn culprit<'a>(site: &'a Site, port: &Port) -> Option<&'a Port> {
    site.ports.iter().find(|other| port.routes && other.routes && refusal(other).is_some())
}

/// The mode that a port runs in, or else that it would.
pub fn of(site: &Site, port: &Port) -> Mode {
    let held_back = || site.ports.iter().any(|it| port.routes && it.routes && running(it) == Some(Mode::Generic));
    running(port).unwrap_or_else(|| match site.config.xdp.mode {
        ModeChoice::Native => Mode::Native,
        ModeChoice::Auto if refusal(port).is_none() && culprit(site, port).is_none() && !held_back() => Mode::Native,
        _ => Mode::Generic,
    })
}

pub fn check(site: &Site) -> Vec<Finding> {
    let judge = |port: &Port| match (port.routes || port.guards, port.holder) {
        (true, _) => Some(occupant(site, port).unwrap_or_else(|| mode(site, port))),
        (false, Some(Holder::Us)) if !site.has_guard() => Some(About(Check::Mode, &port.nic.name).error(
            "this router's XDP program is still there, and would take the packets of another engine",
            "stop the agent and run `fulmar detach`",
        )),
        (false, _) => None,
    };
    site.ports.iter().filter_map(judge).collect()
}

/// Whoever else has the one place that a device has for a program.
fn occupant(site: &Site, port: &Port) -> Option<Finding> {
    let about = About(Check::Mode, &port.nic.name);
    if port.guards && port.has_other_guard {
        let fix = "put [guard] and [signer] in one file, or end the other with `fulmar detach`";
        return Some(about.error("another agent's guard or signer is on it", fix));
    }
    let (id, _) = port.nic.program?;
    match port.holder {
        Some(Holder::Router) if port.routes && !site.wires.is_empty() => {
            Some(about.error("another Fulmar router is on it", "use another device, or end that with `fulmar detach`"))
        }
        Some(_) => None,
        None if !site.privileged => {
            Some(about.unknown(format!("it runs XDP program {id}, which may be ours"), "run doctor as root"))
        }
        None => {
            let name = port.nic.program_name().map(|name| format!(" ({name})")).unwrap_or_default();
            Some(about.error(
                format!("it runs XDP program {id}{name}, which is not ours and which the agent will not evict"),
                "have its owner detach it; pinned and named in xdp.next, it gets the frames that are not the router's",
            ))
        }
    }
}

fn mode(site: &Site, port: &Port) -> Finding {
    let (about, choice) = (About(Check::Mode, &port.nic.name), site.config.xdp.mode);
    let verb = if running(port).is_some() { "runs" } else { "would run" };
    let slower = format!("XDP {verb} in generic mode, which is slower");
    if choice == ModeChoice::Generic && running(port) == Some(Mode::Native) {
        return about.warning("xdp.mode is \"generic\", but XDP still runs in the driver", "restart the agent");
    }
    if choice == ModeChoice::Generic {
        return about.note(format!("{slower}, as xdp.mode says"), "set xdp.mode = \"auto\" for the driver's speed");
    }
    if let Some(Refusal { cause, fix, command }) = refusal(port) {
        let fix = if running(port).is_some() { format!("{fix}; then {RESTART}") } else { fix };
        return match choice {
            ModeChoice::Native => about.error(format!("xdp.mode is \"native\", but {cause}"), fix),
            _ => about.warning(format!("{slower}: {cause}"), fix),
        }
        .with(command);
    }
    match (of(site, port), culprit(site, port)) {
        (Mode::Generic, Some(other)) => {
            about.note(format!("{slower}, because it must on {}", other.nic.name), format!("mend {}", other.nic.name))
        }
        (Mode::Generic, None) => about.warning(
            format!("{slower}: a device refused native mode, or was left in generic"),
            format!("{RESTART}; its log then names any device that refuses"),
        ),
        (Mode::Native, _) if running(port).is_some() => about.ok("XDP runs in the driver"),
        (Mode::Native, _) => bare(site, about, port),
    }
}

fn bare(site: &Site, about: About<'_>, port: &Port) -> Finding {
    let nic = &port.nic;
    // `--engine` may ask about another engine than the one that runs.
    let is_due = port.guards || site.status().is_some_and(|status| Some(status.engine) == site.engine);
    if is_due && matches!(site.agent, Agent::Running(_)) {
        about.error("the agent runs, and its program is not on this device", "reload it, and see its log")
    } else if nic.features.is_none() && !KNOWN_DRIVERS.contains(&nic.driver.name.as_str()) {
        let text = format!("before Linux 6.3 only attaching shows whether {} has XDP", nic.driver.name);
        about.unknown(text, "start the agent, and ask again")
    } else {
        about.ok("XDP would run in the driver")
    }
}
