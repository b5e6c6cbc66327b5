//! What a second worker adds to one link, beside the most that it could: a second router.

use std::time::Duration;

use fulmar_dataplane::Tables;
use fulmar_dataplane::engine::bench::rate;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde::Serialize;

use super::median;
use super::workload::{Rig, Workload};

const ROUNDS: usize = 7;
const TIME: Duration = Duration::from_millis(40);

/// Millions of packets a second, through the native engines' loop on ports in memory.
#[derive(Serialize)]
pub struct OneLink {
    pub one_worker: f64,
    pub two_workers: f64,
    pub two_routers: f64,
}

/// None without a second CPU.
pub fn measure(rig: &Rig, workload: Workload) -> anyhow::Result<Option<OneLink>> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    let cpus: Vec<_> = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect();
    let [first, second, ..] = cpus[..] else { return Ok(None) };
    let frames = rig.frames(workload)?;
    let layouts: [&[&[usize]]; 3] = [&[&[first]], &[&[first, second]], &[&[first], &[second]]];
    let mut rates = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (layout, rates) in layouts.iter().zip(&mut rates) {
            let routers = layout.iter().map(|&cpus| Ok((Tables::native(rig.settings(), rig.now, cpus.len())?, cpus)));
            rates.push(rate(&routers.collect::<anyhow::Result<Vec<_>>>()?, &frames, TIME)? / 1e6);
        }
    }
    let [one_worker, two_workers, two_routers] = rates.map(median);
    Ok(Some(OneLink { one_worker, two_workers, two_routers }))
}
