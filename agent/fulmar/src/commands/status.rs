//! `fulmar status`.

use std::io::{self, Write};

use crate::config::{Config, ConfigArg};
use crate::daemon::status::{LinkKind, LinkStatus};
use crate::daemon::{Instance, control};
use crate::output::{self, or_dash};

/// Show a running router's devices, links and counters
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
    let status = control::request_status(&Instance::new(&Config::load(&args.config.config)?)?)?;
    if args.json {
        return output::json(&status);
    }
    let mut out = io::stdout();
    let devices: Vec<_> = status.devices.iter().map(|device| format!("{} ({})", device.name, device.mode)).collect();
    let devices = if devices.is_empty() { "UDP sockets alone".to_owned() } else { devices.join(", ") };
    writeln!(out, "{} of {}, on {devices}\n", status.id, status.isd_as)?;
    output::table(
        ["LINK", "REMOTE", "STATE", "BFD", "RATE", "RECEIVED", "PRIORITY", "BEST EFFORT", "DEMOTED", "REFUSED"],
        status.links.iter().map(row),
    )?;
    if !status.reasons.is_empty() {
        writeln!(out)?;
        output::table(
            ["REASON", "PACKETS"],
            status.reasons.into_iter().map(|(reason, count)| [reason, count.to_string()]),
        )?;
    }
    if !status.slow_path.is_empty() {
        writeln!(out)?;
        output::table(
            ["IN THE AGENT", "PACKETS"],
            status.slow_path.into_iter().map(|(what, count)| [what, count.to_string()]),
        )?;
    }
    if let Some(error) = status.reloads.last_error {
        writeln!(out, "\nThe last reload was refused: {error}")?;
    }
    if status.send_errors > 0 {
        writeln!(out, "\nThe kernel refused to send {} packets.", status.send_errors)?;
    }
    Ok(())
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
