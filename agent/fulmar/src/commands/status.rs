//! `fulmar status`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use fulmar_dataplane::engine::{Report, afxdp, dpdk};
use fulmar_piskes::guard;
use fulmar_wire::{Bandwidth, UnixTime};
use serde::Deserialize;
use serde_json::Value;

use crate::config::{Config, ConfigArg};
use crate::daemon::status::{DeviceStatus, LinkKind, LinkStatus, Status};
use crate::daemon::upgrade::Agent;
use crate::daemon::{Instance, control};
use crate::output::{self, or_dash};

/// Show a running router's links and counters, and the state of the agent's other roles
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fulmar status --config /etc/scion/br.toml\n  \
    fulmar status --config /etc/scion/br.toml --json | jq .reasons")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let status = control::request_status(&Instance::existing(&Config::load(&args.config.config)?)?)?;
    if args.json {
        return output::json(&status);
    }
    let mut gap = if status.router.is_some() { "\n" } else { "" };
    let mut begin = || write!(io::stdout(), "{}", std::mem::replace(&mut gap, "\n"));
    status.router.map_or(Ok(()), print_router)?;
    if let Some(gateway) = status.gateway {
        begin()?;
        print_gateway(gateway)?;
    }
    for (name, service) in &status.services {
        begin()?;
        if let Some(guard) = guard::Status::deserialize(service).ok().filter(|_| name == "guard") {
            print_guard(guard)?;
            continue;
        }
        output::table([name.to_uppercase().replace('_', " ").as_str(), "VALUE"], leaves("", service))?;
    }
    Ok(status.agent.map_or(Ok(()), print_agent)?)
}

fn print_agent(agent: Agent) -> io::Result<()> {
    if let Some(error) = agent.upgrades.last_error {
        writeln!(io::stdout(), "\nThe last upgrade failed: {error}")?;
    }
    if agent.outdated {
        let (program, version) = (agent.program.display(), agent.version);
        writeln!(io::stdout(), "\nVersion {version} runs, and {program} has changed since; see `fulmar upgrade`.")?;
    }
    Ok(())
}

/// Each value that is there, beside its dotted key. A table in a list takes one row.
fn leaves(key: &str, value: &Value) -> Vec<[String; 2]> {
    match value {
        Value::Null => Vec::new(),
        Value::Object(table) => {
            table.iter().flat_map(|(name, value)| leaves(&format!("{key}.{name}"), value)).collect()
        }
        Value::Array(list) => {
            list.iter().zip(0..).flat_map(|(value, n)| leaves(&format!("{key}.{n}"), &in_one_line(value))).collect()
        }
        _ => {
            let text = value.as_str().map_or_else(|| value.to_string(), |text| text.replace(char::is_control, " "));
            vec![[key.trim_start_matches('.').to_owned(), text]]
        }
    }
}

fn in_one_line(value: &Value) -> Value {
    if !value.is_object() {
        return value.clone();
    }
    let members = Vec::from_iter(leaves("", value).into_iter().map(|[name, text]| format!("{name}={text}")));
    Value::String(members.join(" "))
}

fn print_gateway(status: fulmar_gateway::Status) -> anyhow::Result<()> {
    writeln!(io::stdout(), "gateway on {}, MTU {}\n", status.device, status.mtu)?;
    let buying = Vec::from_iter(status.peers.iter().filter_map(|peer| Some((peer.name.clone(), peer.buying.clone()?))));
    let rows = status.peers.into_iter().map(|peer| {
        let state = peer.vanishes_at.map_or(peer.state.to_string(), |culprit| format!("{} (at {culprit})", peer.state));
        let [a, b, c, d] =
            [peer.sent.reserved, peer.sent.best_effort, peer.sent.excess, peer.received].map(|n| n.to_string());
        let reservation = or_dash(peer.reserved_bps.or(peer.guaranteed_bps).map(Bandwidth::from_bps));
        [peer.name, state, reservation, a, b, c, d, peer.authentication.to_string(), or_dash(peer.path)]
    });
    let headings =
        ["PEER", "STATE", "RESERVATION", "RESERVED", "BEST EFFORT", "EXCESS", "RECEIVED", "AUTHENTICATION", "PATH"];
    output::table(headings, rows)?;
    if let Some(budget) = status.budget {
        let period = humantime::format_duration(std::time::Duration::from_secs(budget.period_seconds));
        let [spent, amount] = [budget.spent_mist, budget.amount_mist].map(fulmar_chain::Mist);
        writeln!(io::stdout(), "\nIt has spent {spent} of its budget of {amount} in the last {period}.")?;
    }
    for (peer, buying) in buying {
        if let Some(end) = buying.paid_until {
            writeln!(io::stdout(), "The path to {peer} is paid until {end}.")?;
        }
        if let Some(trouble) = buying.trouble {
            writeln!(io::stdout(), "CANNOT BUY for {peer}: {}", trouble.message)?;
        }
    }
    Ok(print_counts("REFUSED", status.refused)?)
}

fn print_guard(status: guard::Status) -> anyhow::Result<()> {
    let mut out = io::stdout();
    let devices = status.devices.iter().map(|device| {
        format!("{} ({}{})", device.name, device.mode, if device.behind_router { ", behind the router" } else { "" })
    });
    let devices = Vec::from_iter(devices).join(", ");
    writeln!(out, "guard on {}\n", if devices.is_empty() { "NO DEVICE" } else { &devices })?;
    let rows = status.services.into_iter().map(|(name, service)| {
        let count = |reason| service.reasons.get(reason).copied().unwrap_or(0).to_string();
        let listen = Vec::from_iter(service.listen.iter().map(ToString::to_string)).join(" ");
        let policy = format!("{:?}", service.unsigned).to_lowercase();
        let refused = format!("{}{}", service.refused, if service.report_only { " (only reported)" } else { "" });
        [name, listen, policy, count("verified"), count("unsigned_passed"), refused]
    });
    output::table(["SERVICE", "LISTENS ON", "POLICY", "VERIFIED", "PASSED UNSIGNED", "REFUSED"], rows)?;
    print_counts("REASON", status.reasons)?;
    writeln!(out)?;
    if let Some(end) = status.keys.valid_until {
        writeln!(out, "Its secret values last until {}.", UnixTime::from_secs(end.into()))?;
    }
    if let Some(rpki) = &status.rpki {
        writeln!(out, "It has {} records of ownership, read at {}.", rpki.records, UnixTime::from_secs(rpki.read_at))?;
    }
    let servers = status.keys.source.servers.into_iter();
    let troubles = [
        ("NO SECRET VALUE".to_owned(), status.keys.problem),
        ("EXPORT REFUSED".to_owned(), status.rpki.and_then(|rpki| rpki.last_error)),
        ("TROUBLE".to_owned(), status.trouble),
    ];
    for (what, cause) in
        troubles.into_iter().chain(servers.map(|it| (format!("KEY SERVER {}", it.address), it.problem)))
    {
        cause.map_or(Ok(()), |cause| writeln!(out, "{what}: {}", cause.replace(char::is_control, " ")))?;
    }
    Ok(())
}

fn print_counts(heading: &str, counts: BTreeMap<String, u64>) -> io::Result<()> {
    if counts.is_empty() {
        return Ok(());
    }
    writeln!(io::stdout())?;
    output::table([heading, "PACKETS"], counts.into_iter().map(|(name, count)| [name, count.to_string()]))
}

fn print_router(status: Status) -> anyhow::Result<()> {
    let mut out = io::stdout();
    let describe = |DeviceStatus { name, mode, next, .. }: &DeviceStatus| match next {
        Some(program) => format!("{name} ({mode}, ahead of program {program})"),
        None => format!("{name} ({mode})"),
    };
    let devices: Vec<_> = status.devices.iter().map(describe).collect();
    let without_xdp = if status.dpdk.is_some() { "DPDK" } else { "UDP sockets alone" };
    let devices = if devices.is_empty() { without_xdp.to_owned() } else { devices.join(", ") };
    writeln!(out, "{} of {}, on {devices}\n", status.id, status.isd_as)?;
    output::table(
        ["LINK", "REMOTE", "STATE", "BFD", "RATE", "RECEIVED", "PRIORITY", "BEST EFFORT", "DEMOTED", "REFUSED"],
        status.links.iter().map(row),
    )?;
    print_counts("REASON", status.reasons)?;
    print_counts("IN THE AGENT", status.slow_path)?;
    print_device_errors(&status.devices)?;
    status.afxdp.map_or(Ok(()), print_afxdp)?;
    status.dpdk.map_or(Ok(()), print_dpdk)?;
    if let Some(trouble) = status.trouble {
        writeln!(out, "\nTROUBLE: {trouble}")?;
    }
    if let Some(error) = status.reloads.last_error {
        writeln!(out, "\nThe last reload was refused: {error}")?;
    }
    if status.send_errors > 0 {
        writeln!(out, "\nThe kernel refused to send {} packets.", status.send_errors)?;
    }
    Ok(())
}

/// A frame that the pipeline has counted as sent can still be lost in a driver.
fn print_device_errors(devices: &[DeviceStatus]) -> io::Result<()> {
    let rows = Vec::from_iter(devices.iter().flat_map(|device| {
        let counted = device.errors.all().filter(|&(_, count)| count > 0);
        counted.map(|(name, count)| [device.name.clone(), name.to_owned(), count.to_string()])
    }));
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(io::stdout())?;
    output::table(["DEVICE", "DRIVER'S COUNTER", "FRAMES"], rows)
}

fn print_afxdp(status: afxdp::Status) -> io::Result<()> {
    if let Some(trouble) = status.trouble {
        return writeln!(io::stdout(), "\nXDP FORWARDS IN PLACE OF AF_XDP: {trouble}");
    }
    writeln!(io::stdout())?;
    let rows = status.queues.into_iter().map(|queue| {
        let mode = if queue.mode == afxdp::Mode::ZeroCopy { "zero-copy" } else { "copy" };
        [queue.device, queue.queue.to_string(), mode.to_owned(), queue.cpu.to_string(), queue.dropped.to_string()]
    });
    output::table(["AF_XDP", "QUEUE", "MODE", "CPU", "DROPPED"], rows)?;
    print_workers(&status.report)
}

fn print_dpdk(status: dpdk::Status) -> io::Result<()> {
    writeln!(io::stdout())?;
    let rows = status.ports.into_iter().map(|port| {
        let [queues, missed, refused] = [port.queues.into(), port.missed, port.refused].map(|n| n.to_string());
        [port.name, port.driver, if port.up { "up" } else { "down" }.to_owned(), queues, missed, refused]
    });
    output::table(["PORT", "DRIVER", "LINK", "QUEUES", "MISSED", "REFUSED"], rows)?;
    print_workers(&status.report)
}

fn print_workers(Report { received, sent, unsent, buffers, .. }: &Report) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "\nThe workers received {received} frames, sent {sent}, and lost {unsent} to a full device.\n\
         Of {} buffers, {} are free, {} receiving and {} sending.",
        buffers.total,
        buffers.free,
        buffers.receiving,
        buffers.sending
    )
}

fn row(link: &LinkStatus) -> [String; 10] {
    let name = match link.kind {
        LinkKind::Internal => "internal".to_owned(),
        LinkKind::Sibling => "sibling".to_owned(),
        LinkKind::External => link.interface.to_string(),
    };
    let state = match (link.up, link.resolved) {
        (false, _) => "down",
        (true, true) => "up",
        (true, false) => "up, by socket",
    };
    let [a, b, c, d, e] =
        [link.received, link.sent.priority, link.sent.best_effort, link.sent.demoted, link.sent.refused]
            .map(|n| n.to_string());
    [name, or_dash(link.remote), state.to_owned(), or_dash(link.bfd), or_dash(link.rate), a, b, c, d, e]
}
