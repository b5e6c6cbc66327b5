//! The other adapter's requests in one session: which have come, and the replies that it may yet ask for again.

use std::collections::BTreeMap;

use bytes::Bytes;
use fulmar_wire::UnixTime;

use crate::seen::Seen;

/// What an entry takes in memory beside its packet.
pub const OVERHEAD: usize = 256;

pub struct Entry {
    pub expiry: UnixTime,
    pub is_reliable: bool,
    /// With its priority.
    pub reply: Option<(u8, Bytes)>,
}

impl Entry {
    fn cost(&self) -> usize {
        OVERHEAD + self.reply.as_ref().map_or(0, |(_, note)| note.len())
    }
}

#[derive(Default)]
pub struct Served {
    pub seen: Seen,
    entries: BTreeMap<u64, Entry>,
    cost: usize,
    swept: u64,
}

impl Served {
    pub fn get(&self, number: u64) -> Option<&Entry> {
        self.entries.get(&number)
    }

    pub fn insert(&mut self, number: u64, entry: Entry) {
        self.cost += entry.cost();
        self.entries.insert(number, entry);
    }

    pub fn remove(&mut self, number: u64) -> Option<Entry> {
        self.entries.remove(&number).inspect(|entry| self.cost -= entry.cost())
    }

    /// What they take. None goes before it expires or the other is done with it, since that could lose a Fulfill.
    pub fn cost(&mut self, now: UnixTime) -> usize {
        if std::mem::replace(&mut self.swept, now.as_secs()) != now.as_secs() {
            self.entries.retain(|_, entry| now < entry.expiry);
            self.cost = self.entries.values().map(Entry::cost).sum();
        }
        self.cost
    }
}
