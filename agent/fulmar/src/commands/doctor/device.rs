//! One port: its driver, its peer, its MTU and its offloads.

use std::path::Path;

use fulmar_dataplane::kernel::Vlan;
use fulmar_dataplane::survey::{Feature, KernelVersion, Nic, ONE_PAGE_MTU, Peer};
use fulmar_dataplane::xdp::Mode;

use super::finding::{About, Check, Finding, Level, quoted};
use super::mode;
use super::site::{Port, Site};

pub fn check(site: &Site, port: &Port) -> Vec<Finding> {
    let mut findings = vec![driver(port)];
    let native = mode::of(site, port) == Mode::Native;
    let hidden = hidden_headers(&port.nic).filter(|_| native && (port.routes || port.guards));
    // Generic XDP sends as the kernel does, to any device and at any length.
    if port.routes && native {
        findings.extend(redirects(port));
        findings.extend(jumbo(site, &port.nic).filter(|_| hidden.is_none()));
    }
    findings.extend(hidden);
    findings.extend(peer_mtu(&port.nic));
    if port.routes || port.guards {
        findings.extend(offloads(port));
    }
    if port.filtered && port.nic.ingress_qdisc {
        findings.push(About(Check::Admission, &port.nic.name).error(
            "its ingress qdisc is in the place of the clsact qdisc that the tc filter needs",
            "replace it with clsact, which takes the same ingress filters",
        ));
    }
    findings
}

/// A command as it is run in the namespace of a veth's peer.
pub fn on_peer(namespace: Option<&Path>, command: &str) -> String {
    namespace.map_or(command.to_owned(), |path| format!("nsenter --net={} {command}", quoted(&path.to_string_lossy())))
}

fn driver(port: &Port) -> Finding {
    let (about, nic) = (About(Check::Driver, &port.nic.name), &port.nic);
    let level = if port.spare { Level::Warning } else { Level::Error };
    if !nic.enabled {
        about.at(level, "it is down", "set it up").with(format!("ip link set dev {} up", quoted(&nic.name)))
    } else if !nic.carrier {
        about.at(level, "it has no carrier", "check its cable and the other end")
    } else {
        let firmware = Some(&nic.driver.firmware).filter(|version| !["", "N/A"].contains(&version.as_str()));
        let facts = [
            Some(nic.driver.name.clone()).filter(|name| !name.is_empty()),
            firmware.map(|version| format!("firmware {version}")),
            nic.speed.filter(|_| nic.peer.is_none()).map(|speed| speed.to_string()),
            Some(format!("MTU {}", nic.mtu)),
        ];
        about.ok(Vec::from_iter(facts.into_iter().flatten()).join(", "))
    }
}

/// Whether a frame that is redirected to the port leaves it.
fn redirects(port: &Port) -> Option<Finding> {
    const VANISH: &str = "so frames that XDP sends to it vanish";
    let (about, nic) = (About(Check::Peer, &port.nic.name), &port.nic);
    let runs = |nic: &Nic| matches!(nic.program, Some((_, Mode::Native)));
    Some(match (&nic.peer, nic.features) {
        (Some(Peer::Seen { nic: peer, .. }), _) if peer.gro.on || runs(peer) => {
            about.ok(format!("{} takes redirected frames", peer.name))
        }
        (Some(Peer::Seen { nic: peer, namespace }), _) => about
            .error(format!("its peer {} has neither GRO nor native XDP, {VANISH}", peer.name), "switch GRO on there")
            .with(on_peer(namespace.as_deref(), &format!("ethtool -K {} gro on", quoted(&peer.name)))),
        (Some(Peer::Hidden), Some(features)) if features.takes_redirects => {
            about.ok("its peer takes redirected frames")
        }
        (Some(Peer::Hidden), Some(_)) => about.error(
            format!("its peer has neither GRO nor native XDP, {VANISH}"),
            "run `ethtool -K PEER gro on` in the peer's namespace, which for a container is the host's",
        ),
        (Some(Peer::Hidden), None) => about.unknown(
            "its peer is in a namespace that this process cannot enter",
            "see with `ethtool -k` there that it has GRO on; without, frames that XDP sends to it vanish",
        ),
        // Most drivers say that they take redirected frames only while they run a program.
        (None, Some(features))
            if features.native && !(features.redirects && (features.takes_redirects || !runs(nic))) =>
        {
            let text = format!("{} runs XDP but cannot redirect, so forwarded frames vanish", nic.driver.name);
            About(Check::Mode, &nic.name).error(text, "set xdp.mode = \"generic\"")
        }
        (None, _) => return None,
    })
}

/// The programs need a frame's headers in its first buffer. Once the MTU is over a page, mlx5's striding queues leave
/// that buffer empty, for short frames too.
fn hidden_headers(nic: &Nic) -> Option<Finding> {
    let text = format!(
        "its MTU is {}, at which its striding queues hide the headers from XDP, so links' packets take the slow way \
         through the agent and signed datagrams are dropped",
        nic.mtu
    );
    let command = format!("ethtool --set-priv-flags {} rx_striding_rq off", quoted(&nic.name));
    (nic.striding && nic.mtu > ONE_PAGE_MTU)
        .then(|| About(Check::Mtu, &nic.name).error(text, "switch them off, or lower the MTU").with(command))
}

/// The program reads a frame of several pages, but kernel and driver must also pass it on.
fn jumbo(site: &Site, nic: &Nic) -> Option<Finding> {
    let about = About(Check::Mtu, &nic.name);
    let sends = nic.features.is_none_or(|features| features.sends_pages || !features.takes_redirects);
    let culprit = match nic.mtu {
        ..=ONE_PAGE_MTU => return None,
        _ if site.kernel < KernelVersion::new(6, 3, 0) => "native XDP before Linux 6.3",
        _ if !sends => &nic.driver.name,
        _ => return Some(about.ok(format!("native XDP forwards frames of {} bytes", nic.mtu))),
    };
    let text = format!("its MTU is {}, and {culprit} drops redirected frames of over {ONE_PAGE_MTU}", nic.mtu);
    let fix = "use a newer kernel, set xdp.mode = \"generic\", or lower the MTU at both ends and in topology.json";
    Some(about.error(text, fix).with(format!("ip link set dev {} mtu {ONE_PAGE_MTU}", quoted(&nic.name))))
}

fn peer_mtu(nic: &Nic) -> Option<Finding> {
    let Some(Peer::Seen { nic: peer, namespace }) = &nic.peer else { return None };
    let text = format!("its MTU is {}, and its peer {} drops what is over {}", nic.mtu, peer.name, peer.mtu);
    let command = on_peer(namespace.as_deref(), &format!("ip link set dev {} mtu {}", quoted(&peer.name), nic.mtu));
    (peer.mtu < nic.mtu).then(|| About(Check::Mtu, &nic.name).warning(text, "give both the same").with(command))
}

fn offloads(port: &Port) -> Vec<Finding> {
    let (about, nic) = (About(Check::Offloads, &port.nic.name), &port.nic);
    let off = |nic: &Nic, feature: Feature, name: &str| {
        feature.changeable.then(|| format!("ethtool -K {} {name} off", quoted(&nic.name)))
    };
    let mut findings = Vec::new();
    if nic.lro.on {
        let text = "LRO is on, with which most drivers refuse XDP";
        findings.push(about.warning(text, "switch it off").with(off(nic, nic.lro, "lro")));
    }
    for &protocol in &port.tags {
        const COST: &str = "before XDP sees them, so its links' packets take the slow way through the agent";
        let (strips, inserts, names): (_, fn(&Nic) -> Feature, _) = match protocol {
            Vlan::DOT1AD => (
                nic.strips_service_tags,
                |peer| peer.inserts_service_tags,
                ["rx-vlan-stag-hw-parse", "tx-vlan-stag-hw-insert"],
            ),
            _ => (nic.strips_tags, |peer| peer.inserts_tags, ["rxvlan", "txvlan"]),
        };
        match &nic.peer {
            // A veth strips nothing itself, but gets the tag beside the frame if its peer leaves it out.
            Some(Peer::Seen { nic: peer, namespace }) if inserts(peer).on => {
                let command = off(peer, inserts(peer), names[1]).map(|it| on_peer(namespace.as_deref(), &it));
                let text = format!("its peer {} takes VLAN tags out {COST}", peer.name);
                findings.push(about.warning(text, format!("switch {} off there", names[1])).with(command));
            }
            Some(Peer::Seen { .. }) => {}
            _ if strips.on => {
                let fix = if strips.changeable { "switch that off" } else { "use another NIC, or an untagged link" };
                findings
                    .push(about.warning(format!("it strips VLAN tags {COST}"), fix).with(off(nic, strips, names[0])));
            }
            _ => {}
        }
    }
    if findings.is_empty() { vec![about.ok("none is in XDP's way")] } else { findings }
}
