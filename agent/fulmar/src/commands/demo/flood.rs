//! One flow crosses three ASes into a flood, first without a reservation and then with one.

use std::path::PathBuf;
use std::process::Command;

use anstyle::{AnsiColor, Style};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Findings, Stage};

pub const NETWORK: &str = include_str!("flood.toml");

const MAP: &str = "
  alice ── office ── transit ══ 100 Mbit/s ══ site ── bob
                        │
          mallory ── botnet

  Each AS has a Fulmar router in XDP. Alice sends 10 Mbit/s to Bob.";

pub const BOTTLENECK: &str = "transit#2";
/// The device of transit's by which the flood arrives.
const FLOOD_DEVICE: &str = "ext3";
/// Each router on Alice's path, with the interfaces by which her packets enter and leave.
const HOPS: [(&str, &str, &str); 3] = [("office", "0", "1"), ("transit", "1", "2"), ("site", "1", "0")];

const FLOW_RATE: &str = "10mbit";
const FLOOD_RATE: &str = "400mbit";
const PORT: u16 = 31000;
/// When the servers and the flood stop by themselves, should nothing end them.
pub const TIME_LIMIT: &str = "60s";

/// The least flood that proves anything, as a multiple of the link's rate.
pub const MIN_LOAD: f64 = 3.0;
pub const MIN_UNRESERVED_LOSS: f64 = 0.03;
pub const MAX_RESERVED_LOSS: f64 = 0.001;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const BAR_WIDTH: usize = 25;

#[derive(Serialize)]
pub struct Flood {
    quiet: Measurement,
    unreserved: Measurement,
    reserved: Measurement,
}

/// What happened to Alice's flow and to the link, over one second or several.
#[derive(Clone, Copy, Serialize)]
struct Measurement {
    sent: u64,
    received: u64,
    loss: f64,
    /// That of the worst second.
    p99_delay_ms: f64,
    /// The flood that reached transit, as a multiple of the link's rate.
    load: f64,
    /// The fraction of the link's rate that was used.
    fill: f64,
}

pub fn play(stage: &Stage) -> anyhow::Result<Flood> {
    stage.say(MAP)?;
    serve(stage, "bob")?;
    serve(stage, "victim")?;
    let quiet = act(stage, "The link is quiet.", 2, &[])?;

    start(stage)?;
    let unreserved = act(stage, "Mallory floods it.", 5, &[])?;

    let reservations = HOPS.into_iter().map(|hop| reserve(stage, hop)).collect::<Result<Vec<_>, _>>()?;
    let reserved = act(stage, "Alice reserves 10 Mbit/s in each AS. The flood goes on.", 5, &reservations)?;

    let lost = |flow: Measurement| format!("{} of {} packets", flow.sent.saturating_sub(flow.received), flow.sent);
    stage.say(format_args!(
        "\n  {BOLD}Alice lost {} without a reservation, and {} with one.{BOLD:#}\n",
        lost(unreserved),
        lost(reserved)
    ))?;
    Ok(Flood { quiet, unreserved, reserved })
}

/// Starts a perf server on a host.
pub fn serve(stage: &Stage, host: &str) -> anyhow::Result<()> {
    let address = stage.lab.node(host)?.scion_address(PORT).to_string();
    stage.serve(stage.fulmar(host)?.args(["perf", "server", "--listen", &address, "--time", TIME_LIMIT]))
}

/// Starts Mallory's flood. Her victim must be serving.
pub fn start(stage: &Stage) -> anyhow::Result<()> {
    stage.start(client(stage, "mallory", "victim", FLOOD_RATE, 1200)?.args(["--time", TIME_LIMIT]))
}

/// Shows Alice's flow for some seconds, a line for each.
fn act(stage: &Stage, title: &str, seconds: usize, reservations: &[PathBuf]) -> anyhow::Result<Measurement> {
    stage.say(format_args!("\n  {BOLD}{title}{BOLD:#}"))?;
    let heading = format!("{:<BAR_WIDTH$} {:>7} {:>11} {:>9} {:>10}", "Bob receives", "", "p99 delay", "flood", "link");
    stage.say(format_args!("    {DIM}{heading}{DIM:#}"))?;
    let mut lines = Vec::new();
    for _ in 0..seconds {
        let second = measure_second(stage, reservations)?;
        stage.say(second.line())?;
        lines.push(second);
    }
    Ok(Measurement::over(&lines))
}

fn measure_second(stage: &Stage, reservations: &[PathBuf]) -> anyhow::Result<Measurement> {
    #[derive(Deserialize)]
    struct Report {
        sent: u64,
        received: u64,
        loss: f64,
        delay_ms: Delays,
    }
    #[derive(Deserialize)]
    struct Delays {
        p99: Option<f64>,
    }
    let mut flow = client(stage, "alice", "bob", FLOW_RATE, 1200)?;
    flow.args(["--time", "1s"]);
    for file in reservations {
        flow.arg("--reservation").arg(file);
    }

    let (link_before, flood_before) = (stage.lab.queue(BOTTLENECK)?, flood_bytes(stage)?);
    let Report { sent, received, loss, delay_ms } = stage.ask(&mut flow)?;
    let (link, flood) = (stage.lab.queue(BOTTLENECK)?, flood_bytes(stage)?);
    Ok(Measurement {
        sent,
        received,
        loss,
        p99_delay_ms: delay_ms.p99.unwrap_or_default(),
        load: (flood - flood_before) as f64 / link.capacity_since(&link_before),
        fill: link.fill_since(&link_before),
    })
}

/// How much of the flood has reached transit, by the kernel's count.
pub fn flood_bytes(stage: &Stage) -> anyhow::Result<u64> {
    stage.received_bytes("transit", FLOOD_DEVICE)
}

/// A perf client with payloads of `size` bytes.
pub fn client(stage: &Stage, from: &str, to: &str, rate: &str, size: usize) -> anyhow::Result<Command> {
    let server = stage.lab.node(to)?.scion_address(PORT).to_string();
    let mut command = stage.fulmar(from)?;
    command.args(["perf", "client", &server, "--rate", rate, "--size", &size.to_string(), "--json"]);
    command.arg("--path").arg(&stage.lab.paths(from, to)?[0].file);
    Ok(command)
}

fn reserve(stage: &Stage, (router, ingress, egress): (&str, &str, &str)) -> anyhow::Result<PathBuf> {
    let file = stage.file(format!("{router}.reservation"));
    let mut grant = stage.fulmar(router)?;
    grant.args(["grant", "--ingress", ingress, "--egress", egress, "--bandwidth", FLOW_RATE, "--duration", TIME_LIMIT]);
    grant.arg("--config").arg(stage.lab.router(router)?.config()).arg("--out").arg(&file).arg("--json");
    stage.ask::<IgnoredAny>(&mut grant)?;
    Ok(file)
}

/// What arrived, and what was lost.
pub fn bar(loss: f64) -> String {
    let gap = (loss * BAR_WIDTH as f64).ceil() as usize;
    format!("{GOOD}{}{GOOD:#}{BAD}{}{BAD:#}", "█".repeat(BAR_WIDTH - gap), "░".repeat(gap))
}

impl Measurement {
    fn over(seconds: &[Self]) -> Self {
        let mean = |figure: fn(&Self) -> f64| seconds.iter().map(figure).sum::<f64>() / seconds.len() as f64;
        let sent: u64 = seconds.iter().map(|second| second.sent).sum();
        let received = seconds.iter().map(|second| second.received).sum();
        Self {
            sent,
            received,
            loss: sent.saturating_sub(received) as f64 / sent as f64,
            p99_delay_ms: seconds.iter().map(|second| second.p99_delay_ms).fold(0.0, f64::max),
            load: mean(|second| second.load),
            fill: mean(|second| second.fill),
        }
    }

    fn line(&self) -> String {
        let Self { loss, p99_delay_ms, load, fill, .. } = *self;
        let (percent, full) = (100.0 * (1.0 - loss), 100.0 * fill);
        format!("    {} {percent:>6.1}% {p99_delay_ms:>8.1} ms {load:>8.1}x {full:>4.0}% full", bar(loss))
    }
}

impl Findings for Flood {
    fn shortfall(&self) -> Option<String> {
        let load = self.unreserved.load.min(self.reserved.load);
        if self.reserved.loss >= MAX_RESERVED_LOSS {
            Some(format!("with a reservation the flow still lost {:.2}%", 100.0 * self.reserved.loss))
        } else if load < MIN_LOAD {
            Some(format!("the flood was only {load:.1} times the link's rate; try again when the machine is less busy"))
        } else if self.unreserved.loss < MIN_UNRESERVED_LOSS {
            Some(format!("without a reservation the flow lost only {:.2}%", 100.0 * self.unreserved.loss))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_demo_fails_unless_the_flood_was_real_and_only_the_reservation_helped() {
        let shortfall = |load, unreserved, reserved| {
            let flow = |loss| Measurement { sent: 0, received: 0, loss, p99_delay_ms: 0.0, load, fill: 1.0 };
            Flood { quiet: flow(0.0), unreserved: flow(unreserved), reserved: flow(reserved) }.shortfall()
        };
        assert_eq!(shortfall(4.0, 0.7, 0.0), None);
        assert!(shortfall(2.0, 0.7, 0.0).unwrap().contains("only 2.0 times"));
        assert!(shortfall(4.0, 0.01, 0.0).unwrap().contains("lost only 1.00%"));
        assert!(shortfall(4.0, 0.7, 0.002).unwrap().contains("still lost 0.20%"));
        assert!(shortfall(2.0, 0.7, 0.002).unwrap().contains("still lost 0.20%"));
    }
}
