//! Priority messaging on one link: sources take turns, and a full queue costs whoever holds most.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bytes::Bytes;
use fulmar_wire::UnixTime;

use crate::RelayId;
use crate::frame::{Message, Signed, Terms};
use crate::turns::Turns;

const MAX_MESSAGES: usize = 500;

/// A source and, at the source itself, one of its channels. An echo counts as from the relay that asked for it.
pub type Sender = (RelayId, u16);

/// A priority, an incarnation and a sequence.
type Place = (Reverse<u8>, u64, u64);
type Measure = fn(&Line) -> usize;

struct Waiting {
    bytes: Bytes,
    cost: usize,
    expiry: u64,
}

#[derive(Default)]
struct Line {
    messages: BTreeMap<Place, Waiting>,
    cost: usize,
}

#[derive(Default)]
pub struct Queue {
    /// None is empty.
    lines: BTreeMap<Sender, Line>,
    turns: Turns<Sender>,
}

fn place(message: &Message) -> Option<(Place, u64)> {
    let Terms::Priority { priority, expiry } = message.terms else { return None };
    Some(((Reverse(priority), message.incarnation, message.sequence), expiry))
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Gives how many messages were dropped to stay within `budget`.
    pub fn push(&mut self, sender: Sender, message: &Signed<Message>, budget: usize) -> usize {
        let Some((place, expiry)) = place(message) else { return 0 };
        let line = self.lines.entry(sender).or_default();
        line.cost += message.cost();
        let waiting = Waiting { bytes: message.bytes().clone(), cost: message.cost(), expiry };
        line.cost -= line.messages.insert(place, waiting).map_or(0, |replaced| replaced.cost);
        std::iter::from_fn(|| self.make_room(budget)).count()
    }

    /// Drops the oldest of the lowest priority, from whoever holds most of what has run out.
    fn make_room(&mut self, budget: usize) -> Option<Waiting> {
        let limits: [(Measure, _); 2] = [(|line| line.cost, budget), (|line| line.messages.len(), MAX_MESSAGES)];
        let (held, _) =
            limits.into_iter().find(|(held, limit)| self.lines.values().map(held).sum::<usize>() > *limit)?;
        let (&sender, line) = self.lines.iter().max_by_key(|(_, line)| held(line))?;
        let lowest = line.messages.last_key_value()?.0.0;
        let place = *line.messages.range((lowest, 0, 0)..).next()?.0;
        self.remove(sender, place)
    }

    /// The neighbour has it already.
    pub fn cancel(&mut self, message: &Message) {
        place(message).and_then(|(place, _)| self.remove((message.source, 0), place));
    }

    /// The next message, or `None` in its place if it has expired.
    pub fn pop(&mut self, now: UnixTime) -> Option<Option<Bytes>> {
        let sender = self.turns.pick(self.lines.keys().copied())?;
        let place = *self.lines[&sender].messages.first_key_value()?.0;
        let message = self.remove(sender, place).filter(|message| now.as_millis() < message.expiry);
        Some(message.map(|message| message.bytes).inspect(|bytes| self.turns.charge(sender, bytes.len())))
    }

    fn remove(&mut self, sender: Sender, place: Place) -> Option<Waiting> {
        let line = self.lines.get_mut(&sender)?;
        let message = line.messages.remove(&place)?;
        line.cost -= message.cost;
        if line.messages.is_empty() {
            self.lines.remove(&sender);
        }
        Some(message)
    }
}
