//! Sharing a link by bytes.

use std::collections::BTreeMap;

/// Start-time fair queueing: whoever has had least goes next, and being idle earns nothing.
pub struct Turns<K> {
    clock: u64,
    /// Of those that are ahead of the clock.
    due: BTreeMap<K, u64>,
}

impl<K> Default for Turns<K> {
    fn default() -> Self {
        Self { clock: 0, due: BTreeMap::new() }
    }
}

impl<K: Ord + Copy> Turns<K> {
    pub fn pick(&self, waiting: impl IntoIterator<Item = K>) -> Option<K> {
        waiting.into_iter().min_by_key(|key| self.due.get(key))
    }

    pub fn charge(&mut self, key: K, bytes: usize) {
        self.clock = self.due.get(&key).copied().unwrap_or(self.clock);
        self.due.retain(|_, due| *due >= self.clock);
        self.due.insert(key, self.clock + bytes as u64);
        // With only newcomers, the clock would never move.
        if self.due.len() > 2048 {
            self.due.clear();
        }
    }
}
