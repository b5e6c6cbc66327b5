//! A link's load over time, with the peak of any interval in logarithmic time.
//!
//! It is a treap of the moments at which the load changes. Each subtree knows its total change and its highest point.

use std::cmp::Ordering;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

type Tree = Option<Box<Node>>;

/// A run of changes: their sum, and the highest of their running sums with the first moment that reaches it.
#[derive(Clone, Copy, Debug)]
struct Run {
    sum: i64,
    peak: i64,
    at: u64,
}

impl Run {
    const EMPTY: Self = Self { sum: 0, peak: i64::MIN, at: 0 };

    fn then(self, later: Self) -> Self {
        let (sum, peak) = (self.sum.saturating_add(later.sum), self.sum.saturating_add(later.peak));
        if later.peak != i64::MIN && peak > self.peak { Self { sum, peak, at: later.at } } else { Self { sum, ..self } }
    }
}

#[derive(Clone, Debug)]
struct Node {
    time: u64,
    change: i64,
    priority: u64,
    all: Run,
    earlier: Tree,
    later: Tree,
}

impl Node {
    fn own(&self) -> Run {
        Run { sum: self.change, peak: self.change, at: self.time }
    }

    fn mended(mut self: Box<Self>) -> Box<Self> {
        self.all = all(&self.earlier).then(self.own()).then(all(&self.later));
        self
    }
}

/// Bit/s as a function of Unix seconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Timeline {
    root: Tree,
    /// Buyers choose the times, so they must not be able to foresee the tree's shape.
    priorities: RandomState,
}

impl Timeline {
    pub fn add(&mut self, time: &Range<u64>, bps: i64) {
        for (time, change) in [(time.start, bps), (time.end, -bps)] {
            self.root = add(self.root.take(), time, change, self.priorities.hash_one(time));
        }
    }

    /// The first second of `time` with the highest load, and that load.
    pub fn peak(&self, time: &Range<u64>) -> (u64, u64) {
        let level = within(&self.root, None, Some(time.start + 1)).sum;
        let first = Run { sum: level, peak: level, at: time.start };
        let run = first.then(within(&self.root, Some(time.start + 1), Some(time.end)));
        (run.at, run.peak.try_into().unwrap_or(0))
    }
}

fn all(tree: &Tree) -> Run {
    tree.as_ref().map_or(Run::EMPTY, |node| node.all)
}

/// The changes from `from` and before `to`.
fn within(tree: &Tree, from: Option<u64>, to: Option<u64>) -> Run {
    match tree {
        Some(node) if from.is_some_and(|from| node.time < from) => within(&node.later, from, to),
        Some(node) if to.is_some_and(|to| node.time >= to) => within(&node.earlier, from, to),
        Some(node) if from.or(to).is_some() => {
            within(&node.earlier, from, None).then(node.own()).then(within(&node.later, None, to))
        }
        _ => all(tree),
    }
}

fn add(tree: Tree, time: u64, change: i64, priority: u64) -> Tree {
    let Some(mut node) = tree else {
        return Some(Box::new(Node { time, change, priority, all: Run::EMPTY, earlier: None, later: None }).mended());
    };
    match time.cmp(&node.time) {
        Ordering::Equal => {
            node.change = node.change.saturating_add(change);
            if node.change == 0 {
                return join(node.earlier, node.later);
            }
        }
        Ordering::Less => {
            node.earlier = add(node.earlier.take(), time, change, priority);
            if let Some(mut top) = node.earlier.take_if(|child| child.time == time && priority > node.priority) {
                node.earlier = top.later.take();
                top.later = Some(node.mended());
                node = top;
            }
        }
        Ordering::Greater => {
            node.later = add(node.later.take(), time, change, priority);
            if let Some(mut top) = node.later.take_if(|child| child.time == time && priority > node.priority) {
                node.later = top.earlier.take();
                top.earlier = Some(node.mended());
                node = top;
            }
        }
    }
    Some(node.mended())
}

fn join(earlier: Tree, later: Tree) -> Tree {
    match (earlier, later) {
        (Some(mut earlier), Some(later)) if earlier.priority > later.priority => {
            earlier.later = join(earlier.later.take(), Some(later));
            Some(earlier.mended())
        }
        (earlier @ Some(_), Some(mut later)) => {
            later.earlier = join(earlier, later.earlier.take());
            Some(later.mended())
        }
        (earlier, later) => earlier.or(later),
    }
}
