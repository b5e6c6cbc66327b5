//! The lowest ResID that is free throughout an interval, without looking at every reservation.
//!
//! Each ResID has its gaps: the stretches of time in which it is free. A gap is filed under the smallest span that
//! holds it, where a span is a power of two seconds, aligned to its length. So a gap that holds an interval is in one
//! of the at most 25 spans around that interval, however many reservations there are. A span keeps its gaps in order
//! of ResID, in blocks, and a search passes over each span or block whose gaps together do not hold the interval.

use std::collections::HashMap;
use std::ops::Range;

const ALWAYS: Gap = Gap { start: 0, end: u32::MAX };
/// Spans shorter than this power of two would be many and nearly empty.
const LEAST_SCALE: u32 = 8;
const BLOCK: usize = 64;

#[derive(Clone, Copy, Debug)]
struct Gap {
    start: u32,
    end: u32,
}

impl Gap {
    /// The few that reach beyond the header's last second, in 2106, count as sharing it.
    fn of(time: &Range<u64>) -> Self {
        let [start, end] = [time.start, time.end].map(|second| u32::try_from(second).unwrap_or(u32::MAX));
        let start = start.min(u32::MAX - 1);
        Self { start, end: end.max(start + 1) }
    }

    fn holds(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The length of its span, as a power of two.
    fn scale(self) -> u32 {
        LEAST_SCALE.max(u32::BITS - (self.start ^ (self.end - 1)).leading_zeros())
    }

    fn span(self, scale: u32) -> u64 {
        (u64::from(self.start) >> scale) << 6 | u64::from(scale)
    }
}

/// Items that are never none, and the time from the first start to the last end among them.
#[derive(Clone, Debug)]
struct Group<T> {
    hull: Gap,
    items: Vec<T>,
}

type Block = Group<(u32, Gap)>;
type Span = Group<Block>;

impl Block {
    fn of(items: Vec<(u32, Gap)>) -> Option<Self> {
        Some(Self { hull: items.iter().map(|&(_, gap)| gap).reduce(Gap::hull)?, items })
    }
}

impl Span {
    /// The block where a gap belongs, and its place there.
    fn find(&self, id: usize, gap: Gap) -> (usize, usize) {
        let order = |&(other, its): &(u32, Gap)| (other as usize, its.start).cmp(&(id, gap.start));
        let block = self.items.partition_point(|block| order(&block.items[0]).is_le()).saturating_sub(1);
        (block, self.items[block].items.partition_point(|item| order(item).is_lt()))
    }
}

/// When each ResID is free.
#[derive(Clone, Debug, Default)]
pub(super) struct FreeIds {
    /// The gaps of each ResID ever used, in order of time.
    gaps: Vec<Vec<Gap>>,
    spans: HashMap<u64, Span>,
}

impl FreeIds {
    pub fn first_fit(&self, time: &Range<u64>) -> usize {
        let wanted = Gap::of(time);
        let spans = (wanted.scale()..=u32::BITS).filter_map(|scale| self.spans.get(&wanted.span(scale)));
        spans.filter(|span| span.hull.holds(wanted)).fold(self.gaps.len(), |lowest, span| {
            let gaps = span.items.iter().filter(|block| block.hull.holds(wanted)).flat_map(|block| &block.items);
            let mut lower = gaps.take_while(|&&(id, _)| (id as usize) < lowest);
            lower.find(|(_, gap)| gap.holds(wanted)).map_or(lowest, |&(id, _)| id as usize)
        })
    }

    pub fn take(&mut self, id: usize, time: &Range<u64>) {
        let time = Gap::of(time);
        while self.gaps.len() < id {
            self.gaps.push(Vec::new());
            self.replace(self.gaps.len() - 1, 0..0, &[ALWAYS]);
        }
        let (touched, whole) = if let Some(gaps) = self.gaps.get(id) {
            let touched =
                gaps.partition_point(|gap| gap.end <= time.start)..gaps.partition_point(|gap| gap.start < time.end);
            let Some(whole) = gaps[touched.clone()].iter().copied().reduce(Gap::hull) else { return };
            (touched, whole)
        } else {
            self.gaps.push(Vec::with_capacity(2));
            (0..0, ALWAYS)
        };
        let mut rest = vec![Gap { end: time.start, ..whole }, Gap { start: time.end, ..whole }];
        rest.retain(|gap| gap.start < gap.end);
        self.replace(id, touched, &rest);
    }

    pub fn release(&mut self, id: usize, time: &Range<u64>) {
        let time = Gap::of(time);
        let Some(gaps) = self.gaps.get(id) else { return };
        let touched =
            gaps.partition_point(|gap| gap.end < time.start)..gaps.partition_point(|gap| gap.start <= time.end);
        let whole = gaps[touched.clone()].iter().copied().fold(time, Gap::hull);
        self.replace(id, touched, &[whole]);
    }

    fn replace(&mut self, id: usize, old: Range<usize>, new: &[Gap]) {
        old.clone().for_each(|place| self.unfile(id, self.gaps[id][place]));
        self.gaps[id].splice(old, new.iter().copied());
        new.iter().for_each(|&gap| self.file(id, gap));
    }

    fn file(&mut self, id: usize, gap: Gap) {
        let key = gap.span(gap.scale());
        let Some(span) = self.spans.get_mut(&key) else {
            self.spans.insert(key, Span { hull: gap, items: vec![Block { hull: gap, items: vec![(id as u32, gap)] }] });
            return;
        };
        let (number, place) = span.find(id, gap);
        let block = &mut span.items[number];
        (span.hull, block.hull) = (span.hull.hull(gap), block.hull.hull(gap));
        block.items.insert(place, (id as u32, gap));
        if block.items.len() == BLOCK {
            let halves: Vec<_> = block.items.chunks(BLOCK / 2).filter_map(|half| Block::of(half.to_vec())).collect();
            span.items.splice(number..=number, halves);
        }
    }

    fn unfile(&mut self, id: usize, gap: Gap) {
        let key = gap.span(gap.scale());
        let Some(span) = self.spans.get_mut(&key) else { return };
        let (number, place) = span.find(id, gap);
        let mut items = std::mem::take(&mut span.items[number].items);
        items.remove(place);
        let block = Block::of(items);
        let rest = block.as_ref().map(|block| block.hull);
        span.items.splice(number..=number, block);
        // Only a gap that alone in its block reached an end of the span's hull can have held it there.
        if rest.is_some_and(|rest| {
            (span.hull.start < gap.start || rest.start == gap.start) && (gap.end < span.hull.end || rest.end == gap.end)
        }) {
            return;
        }
        match span.items.iter().map(|block| block.hull).reduce(Gap::hull) {
            Some(hull) => span.hull = hull,
            None => drop(self.spans.remove(&key)),
        }
    }
}
