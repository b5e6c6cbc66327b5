//! What the running agent says of itself, and what it means if none runs.

use fulmar_dataplane::survey::Holder;
use fulmar_router::bfd::State;
use fulmar_wire::InterfaceId;

use super::finding::{About, Check, Finding};
use super::site::{Agent, Site};

pub fn check(site: &Site) -> Vec<Finding> {
    let about = About(Check::Agent, "agent");
    let attached = site.ports.iter().any(|port| port.holder == Some(Holder::Us));
    let mut findings = vec![match &site.agent {
        Agent::Unasked => return Vec::new(),
        Agent::Stopped if attached => about.warning(
            "it is not running, and XDP works on alone until its next hops, keys and BFD's grace run out",
            "start it, or end that with `fulmar detach`",
        ),
        Agent::Stopped => about
            .note("it is not running in this network namespace as this user", "start it with `fulmar run` or its unit"),
        Agent::Mute(error) => about.error(error, "see its log, and restart it"),
        Agent::Running(_) => about.ok("running"),
    }];
    if let Some(error) = site.status().and_then(|status| status.reloads.last_error.as_ref()) {
        findings.push(about.warning(format!("it refused its last reload: {error}"), "mend that, and reload again"));
    } else if matches!(&site.agent, Agent::Running(report) if report.reload_refused) {
        findings.push(about.warning("it refused its last reload", "run `fulmar reload`, which says why"));
    }
    let Some(status) = site.status() else { return findings };
    if let Some(trouble) = &status.trouble {
        findings.push(about.error(format!("it cannot attach: {trouble}"), "mend that; it retries every second"));
    }
    if let Some(trouble) = status.afxdp.as_ref().and_then(|afxdp| afxdp.trouble.as_ref()) {
        findings.push(about.warning(format!("XDP forwards in place of AF_XDP: {trouble}"), "it retries every second"));
    }
    for link in status.links.iter().filter(|link| link.bfd.is_some_and(|state| state != State::Up)) {
        let Some(remote) = link.remote else { continue };
        let subject = match link.interface {
            InterfaceId::INTERNAL => format!("the link to sibling {remote}"),
            interface => format!("interface {interface}"),
        };
        findings.push(About(Check::Agent, &subject).error(
            format!("BFD does not hear {remote}, so the link is down"),
            format!(
                "see that a router runs there, with BFD on and {} as its remote, and that no firewall is between",
                link.local
            ),
        ));
    }
    findings
}
