//! What a witness's stamp costs, with the rest of the transit hop and the record for the agent.

use anyhow::{Context, ensure};
use fulmar_dataplane::Reason;
use fulmar_dataplane::bench::{NativeSubject, Subject, XdpSubject};
use fulmar_dataplane::witness::Outcome;
use fulmar_wire::drkey::HostKey;
use fulmar_wire::signet::{Message, Notification};

use super::workload::{self, Rig};
use super::{ROUNDS, counters, median};

const PATHS: u32 = 1000;
/// The records of this many packets fit the first half of the queue, which is emptied between batches.
const BATCH: u32 = 800;
const BATCHES_PER_ROUND: u32 = 25;
/// Ethernet, IPv4, UDP, a SCION header with three hops, an option with one slot, and UDP.
const HEADERS_LEN: usize = 174;

/// The cost in XDP and natively, for a notification of 16 B and one of 300 B.
pub fn measure(rig: &Rig) -> anyhow::Result<[(&'static str, (f64, f64)); 2]> {
    Ok([
        ("witness", measure_both::<{ HEADERS_LEN + 16 }>(rig)?),
        ("witness_300", measure_both::<{ HEADERS_LEN + 300 }>(rig)?),
    ])
}

fn measure_both<const LEN: usize>(rig: &Rig) -> anyhow::Result<(f64, f64)> {
    let frames = (0..PATHS).map(|path| frame::<LEN>(rig, path)).collect::<anyhow::Result<Vec<_>>>()?;
    Ok((
        time(&mut XdpSubject::new(rig.settings(), rig.now, &frames)?).context("xdp")?,
        time(&mut NativeSubject::new(rig.settings(), rig.now, &frames)?).context("native")?,
    ))
}

fn frame<const LEN: usize>(rig: &Rig, path: u32) -> anyhow::Result<[u8; LEN]> {
    let header = workload::header(rig.path(path)?);
    let message = Message {
        source: header.source,
        source_port: workload::PORT,
        destination: header.destination,
        destination_port: workload::PORT,
        notification: &[0xee; LEN][HEADERS_LEN..],
    };
    let request = message.request(workload::OUR_AS, &HostKey::from_bytes([2; 16]), rig.now.as_millis());
    workload::arriving(&Notification { slots: vec![request], message }.build(&header)?)
}

/// The median over rounds that alternate with the empty harness, in ns a packet.
fn time(subject: &mut impl Subject) -> anyhow::Result<f64> {
    let (mut costs, mut records) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let mut ns = 0.0;
        for _ in 0..BATCHES_PER_ROUND {
            ns -= subject.time(BATCH, false)?.as_nanos() as f64;
            ns += subject.time(BATCH, true)?.as_nanos() as f64;
            subject.tables().drain_records(|_| records += 1);
        }
        costs.push(ns / f64::from(BATCH * BATCHES_PER_ROUND));
    }

    let packets = ROUNDS as u64 * u64::from(BATCH * BATCHES_PER_ROUND);
    let counters = counters(subject)?;
    for (what, count) in [
        ("were forwarded", counters.reason(Reason::BEST_EFFORT)),
        ("were stamped", counters.witnessed(Outcome::STAMPED)),
        ("left a record", records),
    ] {
        ensure!(count == packets, "only {count} of {packets} packets {what}");
    }
    Ok(median(costs))
}
