//! The counters that betray a fault of the machine, read twice.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use fulmar_dataplane::driver::Errors;

use super::finding::{About, Check, Finding, Level};
use super::site::Site;
use crate::daemon::{Instance, control};

const ROUTER: &str = "router";
/// How many frames a second a switch may send of protocols, such as LLDP, that the kernel counts as dropped.
const CHATTER: u64 = 5;

/// The counts by name: of each device, and then of the router.
type Sample = BTreeMap<(bool, String), BTreeMap<String, u64>>;

pub async fn watch(site: &Site, instance: &Instance, time: Duration) -> io::Result<Vec<Finding>> {
    let before = sample(site, instance)?;
    if !before.is_empty() {
        tokio::time::sleep(time).await;
    }
    let judge = |(key, after): (&(bool, String), _)| compare(&key.1, before.get(key).unwrap_or(after), after, time);
    Ok(sample(site, instance)?.iter().flat_map(judge).collect())
}

fn sample(site: &Site, instance: &Instance) -> io::Result<Sample> {
    let (mut errors, mut sample) = (Errors::read(site.ports.iter().map(|port| port.index))?, Sample::new());
    for port in &site.ports {
        let Some(errors) = errors.remove(&port.index) else { continue };
        let standard = errors.standard().map(|(name, count)| (name.to_owned(), count));
        sample.insert((false, port.nic.name.clone()), standard.into_iter().chain(errors.xdp).collect());
    }
    if let Some(mut status) = site.status().and_then(|_| control::request_status(instance).ok()?.router) {
        status.reasons.insert("send_errors".to_owned(), status.send_errors);
        sample.insert((true, ROUTER.to_owned()), status.reasons);
    }
    Ok(sample)
}

/// What a counter means and what to do about it, if it tells of a fault.
fn meaning(counter: &str) -> Option<(&'static str, &'static str)> {
    Some(match counter {
        "stale" => ("packets lost their priority for their timestamp", "check this clock, and the senders'"),
        "too_big" => ("packets were too long for their egress device", "make topology.json's MTUs fit the devices"),
        "other_device" => {
            ("packets of a link came by another device, and took the slow way", "route both directions by one device")
        }
        "send_errors" => ("packets of the agent's were refused by the kernel", "check the routes and the firewall"),
        "rx_missed" => (
            "frames found the receive ring full, where no reservation protects them",
            "enlarge it with `ethtool -G`, and spread the link over more cores",
        ),
        "rx_errors" => ("frames arrived damaged or too long", "check the cable, and the MTU at both ends"),
        "rx_dropped" => (
            "frames were dropped after they arrived, by the kernel or by a redirect that failed",
            "a few are of protocols that nobody here speaks; if they are many, see the peer and mtu checks",
        ),
        "tx_dropped" | "tx_errors" => {
            ("frames were dropped instead of sent", "see the peer and mtu checks, and that no link's rate is too high")
        }
        name if name.contains("xdp") => (
            "frames that the router counts as forwarded were dropped by the driver",
            "see the peer and mtu checks, and that no link's rate is too high",
        ),
        _ => return None,
    })
}

pub fn compare(
    subject: &str,
    before: &BTreeMap<String, u64>,
    after: &BTreeMap<String, u64>,
    time: Duration,
) -> Vec<Finding> {
    let chatter = CHATTER * (time.as_secs() + 1);
    let (about, time) = (About(Check::Traffic, subject), humantime::format_duration(time));
    let judge = |(name, &total): (&String, &u64)| {
        let (text, fix) = meaning(name).filter(|_| total > 0)?;
        // A driver may have reset its counters meanwhile.
        Some(match total.checked_sub(before.get(name).copied().unwrap_or_default()).unwrap_or(total) {
            0 => about.note(format!("{total} {text} ({name}), but none in {time}"), fix),
            new => {
                let level = if name == "rx_dropped" && new <= chatter { Level::Note } else { Level::Warning };
                about.at(level, format!("{new} {text} ({name}) in {time}, and {total} in all"), fix)
            }
        })
    };
    let findings = Vec::from_iter(after.iter().filter_map(judge));
    if findings.is_empty() { vec![about.ok("no counter tells of a fault")] } else { findings }
}
