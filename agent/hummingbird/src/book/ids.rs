//! The lowest ResID that is free throughout an interval, without looking at every reservation.
//!
//! Each ResID has its gaps: the stretches of time in which it is free. A binary tree over the ResIDs keeps, at each
//! node, those gaps below it that lie inside no other. They rise in both start and end, so one binary search says
//! whether any ResID below the node has room, and first fit is one walk from the root.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Gap {
    start: u64,
    end: u64,
}

const ALWAYS: Gap = Gap { start: 0, end: u64::MAX };

/// When each ResID is free.
#[derive(Clone, Debug, Default)]
pub(super) struct FreeIds {
    /// Level 0 has a node for each ResID ever used, and the last level has the root.
    levels: Vec<Vec<Vec<Gap>>>,
}

impl FreeIds {
    pub fn first_fit(&self, time: &Range<u64>) -> usize {
        let has_room = |level: usize, node: usize| {
            let gaps = &self.levels[level][node];
            gaps[..gaps.partition_point(|gap| gap.start <= time.start)].last().is_some_and(|gap| time.end <= gap.end)
        };
        match self.levels.len().checked_sub(1) {
            Some(top) if has_room(top, 0) => {
                (0..top).rev().fold(0, |node, level| 2 * node + usize::from(!has_room(level, 2 * node)))
            }
            _ => self.used(),
        }
    }

    pub fn take(&mut self, id: usize, time: &Range<u64>) {
        while self.used() < id {
            self.grow();
            self.replace(self.used() - 1, 0..0, &[ALWAYS], ALWAYS);
        }
        // A new ResID enters with its first reservation in place: a gap without end would hide all others.
        let (touched, whole) = if self.used() == id {
            self.grow();
            (0..0, ALWAYS)
        } else {
            let gaps = &self.levels[0][id];
            let touched =
                gaps.partition_point(|gap| gap.end <= time.start)..gaps.partition_point(|gap| gap.start < time.end);
            let Some(found @ [first, ..]) = gaps.get(touched.clone()) else { return };
            (touched, Gap { start: first.start, end: found[found.len() - 1].end })
        };
        let mut rest = vec![Gap { end: time.start, ..whole }, Gap { start: time.end, ..whole }];
        rest.retain(|gap| gap.start < gap.end);
        self.replace(id, touched, &rest, whole);
    }

    pub fn release(&mut self, id: usize, time: &Range<u64>) {
        let Some(gaps) = self.levels.first().and_then(|ids| ids.get(id)) else { return };
        let touched =
            gaps.partition_point(|gap| gap.end < time.start)..gaps.partition_point(|gap| gap.start <= time.end);
        let whole = gaps[touched.clone()].iter().fold(Gap { start: time.start, end: time.end }, |whole, gap| Gap {
            start: whole.start.min(gap.start),
            end: whole.end.max(gap.end),
        });
        self.replace(id, touched, &[whole], whole);
    }

    fn used(&self) -> usize {
        self.levels.first().map_or(0, Vec::len)
    }

    /// Adds a ResID with no gaps.
    fn grow(&mut self) {
        let id = self.used();
        if id == 0 {
            self.levels.push(Vec::new());
        } else if id.is_power_of_two() {
            self.levels.push(self.levels[self.levels.len() - 1].clone());
        }
        for (height, level) in self.levels.iter_mut().enumerate() {
            level.resize_with((id >> height) + 1, Vec::new);
        }
    }

    /// Changes some of a ResID's gaps, all of which lie in `changed`, and mends the nodes above as far as they differ.
    fn replace(&mut self, id: usize, old: Range<usize>, new: &[Gap], changed: Gap) {
        self.levels[0][id].splice(old, new.iter().copied());
        let mut merged = Vec::new();
        for height in 1..self.levels.len() {
            let (below, above) = self.levels.split_at_mut(height);
            let node = id >> height;
            let gaps = &mut above[0][node];
            let inside = gaps.partition_point(|gap| gap.start < changed.start)
                ..gaps.partition_point(|gap| gap.end <= changed.end);
            let Some(before) = gaps.get(inside.clone()) else { return };

            // Each next gap is the earliest of the children's that reaches beyond the one before.
            let mut reach = gaps[..inside.start].last().map_or(0, |gap| gap.end);
            let stop = gaps.get(inside.end).map_or(u64::MAX, |gap| gap.start);
            merged.clear();
            while let Some(&next) = (below[height - 1].iter().skip(2 * node).take(2))
                .filter_map(|child| child.get(child.partition_point(|gap| gap.end <= reach)))
                .min_by_key(|gap| (gap.start, !gap.end))
                .filter(|gap| gap.start < stop)
            {
                merged.push(next);
                reach = next.end;
            }
            if merged == before {
                return;
            }
            gaps.splice(inside, merged.iter().copied());
        }
    }
}
