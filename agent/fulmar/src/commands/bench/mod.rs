//! `fulmar bench`.

mod glwp;
mod guard;
mod one_link;
mod sender;
mod witness;
mod workload;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, ensure};
use fulmar_dataplane::bench::{NativeSubject, Subject, XdpSubject};
use fulmar_dataplane::{Counters, Settings, xdp};
use serde::Serialize;

use self::one_link::OneLink;
use self::sender::Sender;
use self::workload::{Kind, Rig, Workload};
use crate::output;

const ROUNDS: usize = 31;
const PACKETS_PER_ROUND: u32 = 100_000;
const PACKETS: u64 = ROUNDS as u64 * PACKETS_PER_ROUND as u64;
/// Of a row's packets, this share may hit a cache that it claims to miss, or the other way round.
const STRAYS: f64 = 0.05;

const PLAIN: Workload = Workload { kind: Kind::Plain, flows: 1000, paths: 1000, misses: false };
const RESERVED: Workload = Workload { kind: Kind::Reserved, flows: 1000, paths: 1000, misses: false };
/// The rows of the speed table. A row that must miss goes round more paths and reservations than the caches hold.
const ROWS: [(&str, Workload); 4] = [
    ("scion", PLAIN),
    ("reserved", RESERVED),
    ("reserved_miss", Workload { kind: Kind::Reserved, flows: 32_768, paths: 32_768, misses: true }),
    ("forged", Workload { kind: Kind::Forged, flows: 1000, paths: 1000, misses: true }),
];
/// Only the number of reservations differs from the `reserved` row.
const SCALING: Workload = Workload { kind: Kind::Reserved, flows: 100_000, paths: 1000, misses: true };

/// Measure what the pipeline costs per packet on this machine
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sudo fulmar bench\n\n\
    Each figure is for one core, less the same harness with an empty pipeline: a transit hop with link admission\n\
    on, at a witness with a notification of 16 or 300 B, on a GLWP guarantee, or a signed IPv4 request at the guard.\n\
    Nothing is attached or sent.")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    xdp: BTreeMap<&'static str, f64>,
    native: BTreeMap<&'static str, f64>,
    scaling: Scaling,
    /// What a plain packet costs with the witness and GLWP on, against the same with both off.
    idle_roles: BTreeMap<&'static str, f64>,
    guard_sources: Vec<guard::Row>,
    glwp_paths: Vec<glwp::Row>,
    sender: Sender,
    one_link: Option<OneLink>,
    map_bytes: u64,
    verified_instructions: u32,
}

#[derive(Default, Serialize)]
struct Scaling {
    reservations: u32,
    xdp: f64,
    native: f64,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    xdp::check_privileges()?;
    let rig = Rig::new();
    let mut report = Report::default();
    let mut costs = Vec::new();
    for (name, workload) in ROWS {
        costs.push((name, measure_both(&rig, workload, &mut report).context(name)?));
    }
    costs.extend(witness::measure(&rig).context("witness")?);
    report.glwp_paths = glwp::measure(&rig).context("glwp")?;
    costs.push(("glwp", (report.glwp_paths[1].xdp, report.glwp_paths[1].native)));
    for &(name, (xdp, native)) in &costs {
        report.xdp.insert(name, xdp);
        report.native.insert(name, native);
    }
    let (xdp, native) = measure_both(&rig, SCALING, &mut report).context("scaling")?;
    report.scaling = Scaling { reservations: SCALING.flows, xdp, native };
    let frames = rig.frames(PLAIN)?;
    report.idle_roles = BTreeMap::from([
        ("xdp", with_idle_roles(&rig, |settings| XdpSubject::new(settings, rig.now, &frames))?),
        ("native", with_idle_roles(&rig, |settings| NativeSubject::new(settings, rig.now, &frames))?),
    ]);
    report.guard_sources = guard::measure().context("guard")?;
    if let Some(new_hosts) = report.guard_sources.last() {
        report.xdp.insert("guard", new_hosts.xdp);
        report.native.insert("guard", new_hosts.native);
    }
    report.sender = sender::measure(rig.now).context("sender")?;
    report.one_link = one_link::measure(&rig, RESERVED).context("one link")?;
    if args.json {
        return output::json(&report);
    }

    let row = |name: String, xdp: f64, native: f64| [name, format!("{xdp:.0} ns"), format!("{native:.0} ns")];
    let rows = costs.into_iter().map(|(name, (xdp, native))| row(name.to_owned(), xdp, native));
    let guarded =
        report.guard_sources.iter().map(|cost| row(format!("guard, sources: {}", cost.sources), cost.xdp, cost.native));
    let guaranteed =
        report.glwp_paths.iter().map(|cost| row(format!("glwp, paths: {}", cost.paths), cost.xdp, cost.native));
    output::table(
        ["PACKET", "XDP", "NATIVE"],
        rows.chain([row(format!("{} reservations", SCALING.flows), xdp, native)]).chain(guarded).chain(guaranteed),
    )?;
    if let Some(OneLink { one_worker, two_workers, two_routers }) = report.one_link {
        writeln!(
            io::stdout(),
            "\nIn memory, one worker forwards {one_worker} Mpps of reserved packets, two on one link {two_workers}, \
             and two routers {two_routers}."
        )?;
    }
    let Report { sender, map_bytes, verified_instructions, .. } = report;
    Ok(writeln!(
        io::stdout(),
        "\nA sender builds a packet with four flyovers and {} B of payload in {:.0} ns.\n\
         Maps take {} MB. The verifier went through {verified_instructions} instructions.",
        sender::PAYLOAD_LEN,
        sender.four_flyovers,
        map_bytes / 1_000_000
    )?)
}

fn measure_both(rig: &Rig, workload: Workload, report: &mut Report) -> anyhow::Result<(f64, f64)> {
    let frames = rig.frames(workload)?;
    let mut xdp = XdpSubject::new(rig.settings(), rig.now, &frames)?;
    (report.map_bytes, report.verified_instructions) = (xdp.map_bytes(), xdp.verified_instructions()?);
    let mut native = NativeSubject::new(rig.settings(), rig.now, &frames)?;
    let xdp_cost = measure(&mut xdp, workload).context("xdp")?;
    // Native bursts compute every MAC, and have no caches to miss.
    check_misses(&counters(&xdp)?, workload).context("xdp")?;
    Ok((xdp_cost, measure(&mut native, workload).context("native")?))
}

/// The median ratio over short rounds that alternate between a router with every role and one with none.
fn with_idle_roles<S: Subject>(rig: &Rig, load: impl Fn(Settings) -> Result<S, xdp::XdpError>) -> anyhow::Result<f64> {
    let (mut on, mut off) = (load(rig.settings())?, load(Settings { witness: None, glwp: None, ..rig.settings() })?);
    let cost = |subject: &mut S| {
        let empty = subject.time(PACKETS_PER_ROUND / 10, false)?.as_secs_f64();
        anyhow::Ok(subject.time(PACKETS_PER_ROUND / 10, true)?.as_secs_f64() - empty)
    };
    let per_cent = (0..10 * ROUNDS).map(|_| Ok(100.0 * cost(&mut on)? / cost(&mut off)?));
    Ok(median(per_cent.collect::<anyhow::Result<_>>()?) / 100.0)
}

fn counters(subject: &impl Subject) -> anyhow::Result<Counters> {
    let slot = subject.tables().snapshot().slot(workload::INGRESS).context("the rig has no ingress link")?;
    Ok(subject.tables().counters(slot)?)
}

/// The median over rounds that alternate with the empty harness, in ns a packet.
fn measure(subject: &mut impl Subject, workload: Workload) -> anyhow::Result<f64> {
    let per_packet = |time: Duration| time.as_nanos() as f64 / f64::from(PACKETS_PER_ROUND);
    let mut costs = Vec::new();
    for _ in 0..ROUNDS {
        let empty = subject.time(PACKETS_PER_ROUND, false)?;
        costs.push(per_packet(subject.time(PACKETS_PER_ROUND, true)?) - per_packet(empty));
    }
    // A figure counts only if the packets took the way that its row claims.
    let reason = workload.kind.reason();
    let counted = counters(subject)?.reason(reason);
    ensure!(counted == PACKETS, "only {counted} of {PACKETS} packets ended as {reason}");
    Ok(median(costs))
}

/// Of one cost for each round, to a tenth of a nanosecond.
fn median(mut costs: Vec<f64>) -> f64 {
    costs.sort_by(f64::total_cmp);
    (costs[costs.len() / 2] * 10.0).round() / 10.0
}

fn check_misses(counters: &Counters, workload: Workload) -> anyhow::Result<()> {
    for (cache, misses, claimed) in [
        ("hop", counters.hop_misses(), workload.misses && workload.paths == workload.flows),
        ("key", counters.key_misses(), workload.misses && workload.kind != Kind::Plain),
    ] {
        let share = misses as f64 / PACKETS as f64;
        ensure!((share - f64::from(claimed)).abs() <= STRAYS, "{misses} of {PACKETS} packets missed the {cache} cache");
    }
    Ok(())
}
