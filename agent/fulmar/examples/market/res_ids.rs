//! What it costs the issuer to give ResIDs to many sales.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use fulmar_hummingbird::{Book, Grant, Store, Ticket};
use fulmar_wire::{Bandwidth, BandwidthCode, InterfaceId, IsdAs, ResId, ReservationTerms, UnixTime};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::median;

const FEW: usize = 10_000;
const MANY: usize = 100_000;
/// Requests in one commit: so many that syncing the disk does not hide what the book and the database cost.
const BATCH: usize = 1000;
const NOW: u32 = 1_800_000_000;

/// When the reservations are.
#[derive(Clone, Copy, ValueEnum)]
pub enum Demand {
    /// Up to an hour long, anywhere in a day: ResIDs are used again, and first fit must find the gaps.
    Spread,
    /// Of any start and end around one instant: each needs a ResID of its own.
    AtOnce,
}

fn requests(demand: Demand, count: usize) -> impl Iterator<Item = (Ticket, Grant)> {
    let mut random = StdRng::seed_from_u64(1);
    (0..count).map(move |_| {
        let (start, duration) = match demand {
            Demand::Spread => (random.random_range(0..86_400), random.random_range(10..=3600)),
            Demand::AtOnce => {
                let before: u16 = random.random_range(1..=3600);
                (3600 - u32::from(before), before + random.random_range(1..=3600))
            }
        };
        let terms = ReservationTerms {
            ingress: InterfaceId(1),
            egress: InterfaceId(2),
            res_id: ResId::default(),
            bandwidth_code: BandwidthCode::default(),
            start: NOW + start,
            duration,
        };
        (Ticket(random.random()), Grant { terms, bandwidth: Bandwidth::from_kbps(100) })
    })
}

/// Fills a new book, and returns the time taken and the terms given out.
fn assign(demand: Demand, count: usize, on_disk: bool) -> Result<(Duration, Vec<ReservationTerms>)> {
    let folder = tempfile::tempdir()?;
    let (mut book, store) = (Book::default(), Store::new(folder.path(), IsdAs::default()));
    let requests = Vec::from_iter(requests(demand, count));
    let mut given = Vec::with_capacity(count);
    let began = Instant::now();
    for batch in requests.chunks(BATCH) {
        let mut enter = |book: &mut Book| -> Result<()> {
            for &(ticket, wanted) in batch {
                given.push(book.assign(ticket, wanted)?.terms);
            }
            Ok(())
        };
        if on_disk { store.update(UnixTime::from_secs(NOW.into()), enter) } else { enter(&mut book) }?;
    }
    Ok((began.elapsed(), given))
}

fn peak_bytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(kilobytes.context("the kernel reports no peak memory")?.trim().parse::<u64>()? * 1024)
}

/// The two sizes take turns. The small one is repeated until it has done as much, so that noise hits both alike.
pub fn measure(demand: Demand, on_disk: bool, rounds: usize) -> Result<Value> {
    let (mut few, mut many, mut highest) = (Vec::new(), Vec::new(), 0);
    for _ in 0..rounds {
        let repeats = (0..MANY / FEW).map(|_| Ok(assign(demand, FEW, on_disk)?.0));
        few.push(repeats.sum::<Result<Duration>>()?.as_secs_f64() / (MANY / FEW) as f64);
        let (time, mut given) = assign(demand, MANY, on_disk)?;
        many.push(time.as_secs_f64());

        given.sort_unstable_by_key(|terms| (terms.res_id.get(), terms.start));
        let apart = |[a, b]: &[ReservationTerms; 2]| a.res_id != b.res_id || a.ends_at() <= b.starts_at();
        ensure!(given.array_windows().all(apart), "two reservations share a ResID at the same time");
        highest = given.last().map_or(0, |terms| terms.res_id.get());
    }
    Ok(json!({
        "ratio": median(many.iter().zip(&few).map(|(many, few)| many / few)),
        "few_ms": median(few) * 1e3,
        "many_ms": median(many) * 1e3,
        "res_ids_used": highest + 1,
        "peak_mb": peak_bytes()? as f64 / 1e6,
    }))
}
