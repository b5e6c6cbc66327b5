//! A link's load over time, with the peak of any interval at a cost that does not depend on the number of reservations.
//!
//! It is a radix tree of the seconds at which the load changes. Each subtree knows its total change and its highest point.

use std::ops::Range;

/// The bits of time that each level of the tree tells apart.
const STEP: u32 = 3;
/// Every reservation ends within so many bits of seconds.
const TIME_BITS: u32 = 33;

/// A run of changes: their sum, and the highest of their running sums with the first moment that reaches it.
#[derive(Clone, Copy, Debug)]
struct Run {
    sum: i64,
    peak: i64,
    at: u64,
}

impl Run {
    const fn of(change: i64, at: u64) -> Self {
        Self { sum: change, peak: change, at }
    }

    fn then(self, later: Self) -> Self {
        let (sum, peak) = (self.sum.saturating_add(later.sum), self.sum.saturating_add(later.peak));
        if peak > self.peak { Self { sum, peak, at: later.at } } else { Self { sum, ..self } }
    }
}

/// The changes in an aligned stretch of time. `run.at` says which: it always lies inside.
#[derive(Clone, Debug)]
struct Node {
    run: Run,
    parts: Vec<Node>,
}

/// Bit/s as a function of Unix seconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Timeline(Vec<Node>);

impl Timeline {
    pub fn add(&mut self, time: &Range<u64>, bps: i64) {
        add(&mut self.0, TIME_BITS - STEP, time.start, bps);
        add(&mut self.0, TIME_BITS - STEP, time.end, -bps);
    }

    /// The first second of `time` with the highest load, and that load.
    pub fn peak(&self, time: &Range<u64>) -> (u64, u64) {
        let level = follow(Run::of(0, 0), &self.0, TIME_BITS - STEP, &(0..time.start + 1)).sum;
        let run = follow(Run::of(level, time.start), &self.0, TIME_BITS - STEP, &(time.start + 1..time.end));
        (run.at, run.peak.try_into().unwrap_or(0))
    }
}

/// Continues `run` with the changes during `time`. Each of `nodes` stands for `1 << scale` seconds.
fn follow(run: Run, nodes: &[Node], scale: u32, time: &Range<u64>) -> Run {
    nodes.iter().fold(run, |run, node| {
        let start = node.run.at >> scale << scale;
        let end = start + (1 << scale);
        if end <= time.start || time.end <= start {
            run
        } else if time.start <= start && end <= time.end {
            run.then(node.run)
        } else {
            follow(run, &node.parts, scale - STEP, time)
        }
    })
}

fn add(nodes: &mut Vec<Node>, scale: u32, time: u64, change: i64) {
    let place = nodes.binary_search_by_key(&(time >> scale), |node| node.run.at >> scale).unwrap_or_else(|place| {
        // Most nodes of a sparse timeline have one part.
        nodes.reserve_exact(1);
        nodes.insert(place, Node { run: Run::of(0, time), parts: Vec::new() });
        place
    });
    let node = &mut nodes[place];
    let run = if scale == 0 {
        Some(Run::of(node.run.sum.saturating_add(change), time)).filter(|run| run.sum != 0)
    } else {
        add(&mut node.parts, scale - STEP, time, change);
        node.parts.iter().map(|part| part.run).reduce(Run::then)
    };
    match run {
        Some(run) => node.run = run,
        None => drop(nodes.remove(place)),
    }
}
