//! What a guaranteed packet costs a transit hop, with the monitor and the duplicate filter.

use std::time::Duration;

use anyhow::{Context, ensure};
use fulmar_dataplane::bench::{NativeSubject, Subject, XdpSubject};
use fulmar_dataplane::clock::{self, WallOffset};
use fulmar_dataplane::{Reason, Settings};
use fulmar_wire::UnixTime;
use fulmar_wire::glwp::{AllocationId, Stamper, Terms};
use serde::Serialize;

use super::workload::{self, IN, OUT, Rig};
use super::{STRAYS, counters, median};

/// The speed table's row is the second. With a million, every packet is the first on its path.
const PATHS: [u32; 3] = [10, 1000, 1_000_000];
/// Each is a second of traffic, freshly stamped, since a router refuses a repeat.
const ROUNDS: u32 = 20;
const PACKETS_PER_ROUND: u32 = 50_000;
/// The SCION paths that the guarantees share out.
const HOP_FIELDS: u32 = 1000;
/// The headers of three ASes, their option, and six bytes of payload.
const LEN: usize = 192;

/// In ns a packet.
#[derive(Clone, Copy, Serialize)]
pub struct Row {
    pub paths: u32,
    pub xdp: f64,
    pub native: f64,
    /// What GLWP adds to the router's maps, after the last packet.
    pub map_bytes: u64,
}

/// From the fewest paths to the most.
pub fn measure(rig: &Rig) -> anyhow::Result<Vec<Row>> {
    let packet = |path| Ok(workload::header(rig.path(path)?).build_udp(workload::PORT, workload::PORT, &[0; 6])?);
    let packets = (0..HOP_FIELDS).map(packet).collect::<anyhow::Result<Vec<_>>>()?;
    let row = |paths| measure_row(rig, &packets, paths).with_context(|| format!("{paths} paths"));
    PATHS.into_iter().map(row).collect()
}

fn measure_row(rig: &Rig, packets: &[Vec<u8>], paths: u32) -> anyhow::Result<Row> {
    let (secret, start, settings) = (workload::glwp_secret(), UnixTime::from_secs(rig.now.as_secs()), rig.settings());
    let frame = |number: u32| {
        let path = number % paths;
        let id = AllocationId(u64::from(path).wrapping_mul(0x2545_f491_4f6c_dd1d).to_be_bytes());
        let terms = Terms { source: workload::SOURCE_AS, id, kbps: 100_000, expiry: start.wire_secs() + 3600 };
        let key = secret.hop_key(&terms, IN, OUT);
        let time = start + Duration::from_secs(1) / PACKETS_PER_ROUND * number;
        let stamper = Stamper::new(terms, &[key.clone(), key.clone(), key]);
        workload::arriving::<LEN>(&stamper.stamp(&packets[(path % HOP_FIELDS) as usize], time)?)
    };

    let mut xdp = XdpSubject::new(settings.clone(), start, &[frame(0)?])?;
    let mut native = NativeSubject::new(settings.clone(), start, &[[0; LEN]; 0])?;
    let (mut xdp_costs, mut native_costs) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let frames = (round * PACKETS_PER_ROUND..(round + 1) * PACKETS_PER_ROUND)
            .map(frame)
            .collect::<anyhow::Result<Vec<_>>>()?;
        let now = start + Duration::from_secs(round.into());
        xdp.load(&frames)?;
        xdp_costs.push(time(&mut xdp, &settings, now)?);
        native.load(&frames);
        native_costs.push(time(&mut native, &settings, now)?);
    }
    check_counters(&xdp, paths).context("xdp")?;
    check_counters(&native, paths).context("native")?;
    Ok(Row { paths, xdp: median(xdp_costs), native: median(native_costs), map_bytes: xdp.glwp_map_bytes()? })
}

/// One round, less the empty harness.
fn time(subject: &mut impl Subject, settings: &Settings, now: UnixTime) -> anyhow::Result<f64> {
    let empty = subject.time(PACKETS_PER_ROUND, false)?;
    subject
        .tables()
        .update(Settings { wall_offset: WallOffset::between(clock::monotonic(), now), ..settings.clone() }, now)?;
    let full = subject.time(PACKETS_PER_ROUND, true)?;
    Ok((full.as_nanos() as f64 - empty.as_nanos() as f64) / f64::from(PACKETS_PER_ROUND))
}

/// The filter takes a few packets in 100,000 for repeats.
fn check_counters(subject: &impl Subject, paths: u32) -> anyhow::Result<()> {
    let (packets, counters) = (u64::from(ROUNDS * PACKETS_PER_ROUND), counters(subject)?);
    let (guaranteed, misses) = (counters.reason(Reason::GUARANTEED), counters.key_misses());
    ensure!(guaranteed >= packets - packets / 10_000, "only {guaranteed} of {packets} packets were guaranteed");
    let strays = misses.abs_diff(paths.into()) as f64 / packets as f64;
    ensure!(strays <= STRAYS, "{misses} of {packets} packets missed the key cache");
    Ok(())
}
