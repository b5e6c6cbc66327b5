//! Unmodified `iperf3` and `ping` cross three ASes into a flood, first as best effort and then on a reservation.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, ensure};
use fulmar_lab::network::Network;
use serde::{Deserialize, Serialize};

use super::flood::{self, BAD, BAR_WIDTH, BOLD, BOTTLENECK, DIM, GOOD, MIN_LOAD};
use super::{Findings, Stage};

pub const NETWORK: &str = concat!(include_str!("flood.toml"), include_str!("gateway.toml"));

const MAP: &str = "
  alice ── office ── transit ══ 100 Mbit/s ══ site ── bob
                        │
          mallory ── botnet

  Alice and Bob run gateways. Between them go plain iperf3 and ping.";

/// The address that the lab gives Bob's TUN device.
pub const BOB: &str = "192.168.2.1";
const PINGS_PER_SECOND: usize = 10;
const QUIET_SECONDS: usize = 2;
const FLOODED_SECONDS: usize = 5;
/// Once this much of the flood has come, the link has been full for a while.
pub const FLOOD_ONSET_BYTES: u64 = 10_000_000;
const PATIENCE: Duration = Duration::from_secs(20);

/// Of the reservation.
const MIN_SHARE: f64 = 0.75;
/// Over TCP without a reservation.
const MIN_GAIN: f64 = 3.0;

/// How the two programs are run, which decides whether the gateways' rules match them.
struct Class {
    port: &'static str,
    /// The DSCP and ECN byte of the pings.
    tos: &'static str,
}

const BEST_EFFORT: Class = Class { port: "5201", tos: "0" };
const RESERVED: Class = Class { port: "5202", tos: "0xb8" };

#[derive(Serialize)]
pub struct Gateway {
    reservation_bps: f64,
    /// What iperf3 says that it delivered on the reservation.
    goodput_bps: f64,
    quiet: Measurement,
    unreserved: Measurement,
    reserved: Measurement,
}

/// What got through, over one second or several.
#[derive(Clone, Copy, Serialize)]
struct Measurement {
    /// The IP packets that left Bob's gateway in the median second. Without a reservation, iperf3's own report would
    /// not get through.
    ip_bps: f64,
    pings: usize,
    answers: usize,
    /// The flood that reached transit, as a multiple of the link's rate.
    load: f64,
}

pub fn play(stage: &Stage) -> anyhow::Result<Gateway> {
    for (program, option, package) in [("iperf3", "--version", "iperf3"), ("ping", "-V", "iputils-ping")] {
        (Command::new(program).arg(option).output())
            .with_context(|| format!("this demo needs {program}: install the package {package}"))?;
    }
    let reservation = NETWORK.parse::<Network>()?.reservations()[0].bandwidth;
    let reservation_bps = reservation.bps() as f64;
    stage.say(MAP)?;
    serve(stage, &BEST_EFFORT)?;
    serve(stage, &RESERVED)?;

    let act = |title: &str, seconds, class| act(stage, title, seconds, class, reservation_bps);
    stage.start(iperf(stage, &BEST_EFFORT, QUIET_SECONDS + FLOODED_SECONDS + 1)?.stderr(Stdio::null()))?;
    let quiet = act("The link is quiet.", QUIET_SECONDS, &BEST_EFFORT)?;
    flood::serve(stage, "victim")?;
    flood::start(stage)?;
    wait_until("the flood to begin", || Ok(flood::flood_bytes(stage)? > FLOOD_ONSET_BYTES))?;
    let unreserved = act("Mallory floods it.", FLOODED_SECONDS, &BEST_EFFORT)?;

    let title = format!("The same programs, on the gateways' reservation of {reservation}. The flood goes on.");
    let (reserved, goodput_bps) = thread::scope(|scope| {
        let transfer = scope.spawn(|| goodput(stage));
        let reserved = act(&title, FLOODED_SECONDS, &RESERVED);
        (reserved, transfer.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    });
    let (reserved, goodput_bps) = (reserved?, goodput_bps?);
    stage.say(format_args!(
        "\n  {BOLD}TCP got {:.1} Mbit/s without a reservation, and {:.1} Mbit/s, or {:.0}% of it, with one.{BOLD:#}\n",
        unreserved.ip_bps / 1e6,
        goodput_bps / 1e6,
        100.0 * goodput_bps / reservation_bps,
    ))?;
    Ok(Gateway { reservation_bps, goodput_bps, quiet, unreserved, reserved })
}

/// Starts an iperf3 server on Bob, and waits until it listens.
fn serve(stage: &Stage, Class { port, .. }: &Class) -> anyhow::Result<()> {
    let server = [flood::TIME_LIMIT, "iperf3", "--server", "--port", port];
    stage.start(stage.lab.command("bob", "timeout")?.args(server).stderr(Stdio::null()))?;
    let listeners = ["--no-header", "--tcp", "--listening", "sport", "=", port];
    wait_until("iperf3 to listen", || Ok(!stage.lab.command("bob", "ss")?.args(listeners).output()?.stdout.is_empty()))
}

pub fn wait_until(what: &str, has_happened: impl Fn() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let started = Instant::now();
    while !has_happened()? {
        ensure!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn iperf(stage: &Stage, class: &Class, seconds: usize) -> anyhow::Result<Command> {
    let mut command = stage.lab.command("alice", "timeout")?;
    command.args(["--foreground", &PATIENCE.as_secs().to_string()]);
    command.args(["iperf3", "--json", "--client", BOB, "--port", class.port, "--time", &seconds.to_string()]);
    Ok(command)
}

fn goodput(stage: &Stage) -> anyhow::Result<f64> {
    let report: serde_json::Value = stage.ask(&mut iperf(stage, &RESERVED, FLOODED_SECONDS + 1)?)?;
    f64::deserialize(&report["end"]["sum_received"]["bits_per_second"])
        .with_context(|| format!("iperf3 failed on the reservation: {}", report["error"]))
}

/// Shows what gets through for some seconds, a line for each. A full bar is `full_bps`.
fn act(stage: &Stage, title: &str, seconds: usize, class: &Class, full_bps: f64) -> anyhow::Result<Measurement> {
    stage.say(format_args!("\n  {BOLD}{title}{BOLD:#}"))?;
    stage
        .say(format_args!("    {DIM}{:<BAR_WIDTH$} {:>12} {:>9} {:>7}{DIM:#}", "Bob receives", "", "pings", "flood"))?;
    let mut total = Measurement { ip_bps: 0.0, pings: 0, answers: 0, load: 0.0 };
    let mut rates = Vec::new();
    for _ in 0..seconds {
        let Measurement { ip_bps, pings, answers, load } = measure_second(stage, class)?;
        let length = ((ip_bps / full_bps).min(1.0) * BAR_WIDTH as f64).round() as usize;
        let (got, missed, mbps) = ("█".repeat(length), "░".repeat(BAR_WIDTH - length), ip_bps / 1e6);
        stage.say(format_args!(
            "    {GOOD}{got}{GOOD:#}{BAD}{missed}{BAD:#} {mbps:>5.1} Mbit/s {answers:>3} of {pings} {load:>6.1}x"
        ))?;
        rates.push(ip_bps);
        total.load += load / seconds as f64;
        total.pings += pings;
        total.answers += answers;
    }
    // The median, since TCP takes the whole link for any moment in which a busy machine holds up the flood.
    rates.sort_by(f64::total_cmp);
    Ok(Measurement { ip_bps: rates[seconds / 2], ..total })
}

fn measure_second(stage: &Stage, class: &Class) -> anyhow::Result<Measurement> {
    let read = || {
        let arrived = stage.received_bytes("bob", "fulmar0")?;
        anyhow::Ok((Instant::now(), arrived, stage.lab.queue(BOTTLENECK)?, flood::flood_bytes(stage)?))
    };
    let (count, interval) = (PINGS_PER_SECOND.to_string(), (1.0 / PINGS_PER_SECOND as f64).to_string());
    let mut ping = stage.lab.command("alice", "ping")?;
    ping.args(["-n", "-c", &count, "-i", &interval, "-W", &interval, "-Q", class.tos, BOB]).env("LC_ALL", "C");

    let (start, arrived_before, link_before, flood_before) = read()?;
    let output = ping.output()?;
    let (end, arrived, link, flood) = read()?;
    // 1 only says that no answer came.
    ensure!(output.status.code() != Some(2), "ping failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(Measurement {
        ip_bps: 8.0 * (arrived - arrived_before) as f64 / (end - start).as_secs_f64(),
        pings: PINGS_PER_SECOND,
        answers: String::from_utf8_lossy(&output.stdout).matches(" bytes from ").count(),
        load: (flood - flood_before) as f64 / link.capacity_since(&link_before),
    })
}

impl Findings for Gateway {
    fn shortfall(&self) -> Option<String> {
        let Self { reservation_bps, goodput_bps, unreserved, reserved, .. } = *self;
        let load = unreserved.load.min(reserved.load);
        if load < MIN_LOAD {
            Some(format!("the flood was only {load:.1} times the link's rate; try again when the machine is less busy"))
        } else if goodput_bps < MIN_SHARE * reservation_bps {
            Some(format!("TCP got only {:.0}% of the reservation", 100.0 * goodput_bps / reservation_bps))
        } else if goodput_bps < MIN_GAIN * unreserved.ip_bps {
            Some(format!("TCP got only {:.1} times as much with a reservation", goodput_bps / unreserved.ip_bps))
        } else if reserved.answers <= unreserved.answers {
            Some(format!(
                "{} pings were answered with a reservation, and {} without",
                reserved.answers, unreserved.answers
            ))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_demo_fails_unless_the_flood_was_real_and_the_reservation_helped() {
        let shortfall = |load, ip_bps, goodput_bps, answers| {
            let unreserved = Measurement { ip_bps, pings: 50, answers: 10, load };
            let reserved = Measurement { answers, ..unreserved };
            Gateway { reservation_bps: 100.0, goodput_bps, quiet: reserved, unreserved, reserved }.shortfall()
        };
        assert_eq!(shortfall(4.0, 1.0, 90.0, 50), None);
        assert!(shortfall(2.0, 1.0, 90.0, 50).unwrap().contains("only 2.0 times the link"));
        assert!(shortfall(4.0, 1.0, 70.0, 50).unwrap().contains("only 70%"));
        assert!(shortfall(4.0, 45.0, 90.0, 50).unwrap().contains("only 2.0 times as much"));
        assert!(shortfall(4.0, 1.0, 90.0, 10).unwrap().contains("10 pings"));
    }
}
