//! One Reliable flow at one relay: what the destination has not acknowledged, and which neighbours have it.
//!
//! Every relay allows a flow the same window from the latest ack, and sends that ack first. So a neighbour can hold
//! whatever it is sent, and need not report its own window.

use std::collections::{BTreeMap, VecDeque};

use crate::frame::{self, MAX_BUNDLE, Message, Route, Signed};
use crate::{Refusal, RelayId};

const WINDOW: usize = 1000;
const ALL_WINDOWS: usize = 32 << 20;

/// What each flow may hold in an overlay of so many relays.
pub fn budget(relays: usize) -> usize {
    (ALL_WINDOWS / (relays * (relays - 1))).max(frame::cost(MAX_BUNDLE))
}

struct Held {
    message: Signed<Message>,
    /// A bit for each neighbour that has it with this route.
    known_to: u64,
    /// The cost of all messages up to its end.
    end: usize,
}

#[derive(Default)]
pub struct Flow {
    /// The source's and the destination's.
    pub incarnations: (u64, u64),
    /// The number of the first that is held.
    pub start: u64,
    held: VecDeque<Held>,
    /// The cost of all before it.
    released: usize,
    /// For each neighbour, how many of the first it is known to have.
    cursors: BTreeMap<RelayId, usize>,
    /// A bit for each neighbour that has been sent an ack with this start.
    announced: u64,
}

impl Flow {
    pub fn new(incarnations: (u64, u64)) -> Self {
        Self { incarnations, ..Self::default() }
    }

    pub fn first(&self) -> Option<&Signed<Message>> {
        self.held.front().map(|held| &held.message)
    }

    pub fn next_sequence(&self) -> u64 {
        self.start.wrapping_add(self.held.len() as u64)
    }

    fn end(&self) -> usize {
        self.held.back().map_or(self.released, |held| held.end)
    }

    pub fn has_room(&self, cost: usize, budget: usize) -> bool {
        self.held.len() < WINDOW && self.end() - self.released + cost <= budget
    }

    /// Whether so many messages of this cost are a quarter of a window.
    pub const fn is_quarter(count: usize, cost: usize, budget: usize) -> bool {
        4 * count >= WINDOW || 4 * cost >= budget
    }

    /// Says where a message from a neighbour would go: at the end, or in place of one with a narrower route.
    pub fn place(&mut self, message: &Signed<Message>, from: RelayId, budget: usize) -> Result<usize, Refusal> {
        let at = message.sequence.checked_sub(self.start).ok_or(Refusal::Duplicate)? as usize;
        let Some(held) = self.held.get_mut(at) else {
            return if at == self.held.len() && self.has_room(message.cost(), budget) {
                Ok(at)
            } else {
                Err(Refusal::OutOfWindow)
            };
        };
        if message.route == held.message.route {
            held.known_to |= 1 << from;
        } else if message.route.covers(&held.message.route) && message.cost() == held.message.cost() {
            return Ok(at);
        }
        Err(Refusal::Duplicate)
    }

    pub fn put(&mut self, at: usize, message: Signed<Message>, from: RelayId) {
        let (known_to, end) = (1 << from, self.end() + message.cost());
        match self.held.get_mut(at) {
            Some(held) => (held.message, held.known_to) = (message, known_to),
            None => self.held.push_back(Held { message, known_to, end }),
        }
        self.cursors.values_mut().for_each(|cursor| *cursor = at.min(*cursor));
    }

    /// At the source.
    pub fn push(&mut self, message: Signed<Message>) {
        let source = message.source;
        self.put(self.held.len(), message, source);
    }

    /// At the source: has every message cover `route`, since a relay takes none before all earlier ones.
    pub fn widen(&mut self, route: &Route, sign: impl Fn(Message, &Signed<Message>) -> Signed<Message>) {
        // Each covers those after it.
        let first = self.held.partition_point(|held| held.message.route.covers(route));
        for at in first..self.held.len() {
            let old = &self.held[at].message;
            let (source, new) =
                (old.source, sign(Message { route: old.route.union(route), ..Message::clone(old) }, old));
            self.put(at, new, source);
        }
    }

    /// Lets go of all before `next`.
    pub fn release(&mut self, next: u64) {
        let count = (next.saturating_sub(self.start) as usize).min(self.held.len());
        self.released = self.held.drain(..count).next_back().map_or(self.released, |held| held.end);
        if next > self.start {
            (self.start, self.announced) = (next, 0);
        }
        self.cursors.values_mut().for_each(|cursor| *cursor = cursor.saturating_sub(count));
        // A thousand flows would otherwise each keep the room that they once needed.
        self.held.shrink_to(4 * self.held.len());
    }

    /// Whether the first message that a neighbour lacks may go to it.
    pub fn has_next(&mut self, me: RelayId, neighbour: RelayId, budget: usize) -> bool {
        if self.held.is_empty() {
            return false;
        }
        let cursor = self.cursors.entry(neighbour).or_default();
        *cursor += self.held.range(*cursor..).take_while(|held| held.known_to >> neighbour & 1 == 1).count();
        // A new topology can make the window smaller than what is held.
        self.held
            .get(*cursor)
            .is_some_and(|held| held.message.route.joins(me, neighbour) && held.end - self.released <= budget)
    }

    /// Whether the window has moved since this was last asked for the neighbour.
    pub fn announce(&mut self, neighbour: RelayId) -> bool {
        let before = self.announced;
        self.announced |= 1 << neighbour;
        self.announced != before
    }

    /// That message.
    pub fn take_next(&mut self, neighbour: RelayId) -> Option<&Signed<Message>> {
        let held = self.held.get_mut(*self.cursors.get(&neighbour)?)?;
        held.known_to |= 1 << neighbour;
        Some(&held.message)
    }

    /// The neighbour may have lost everything.
    pub fn forget(&mut self, neighbour: RelayId) {
        self.cursors.remove(&neighbour);
        self.announced &= !(1 << neighbour);
        self.held.iter_mut().for_each(|held| held.known_to &= !(1 << neighbour));
    }
}
