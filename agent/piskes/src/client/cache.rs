//! The fetched keys, and when to fetch which. It has no I/O and no clock.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, KeyUnavailable};
use fulmar_wire::{HostAddr, IsdAs, UnixTime};
use sha2::{Digest, Sha256};

/// The most keys held, of all epochs together.
pub const MAX_KEYS: usize = 1 << 18;
/// The most that wait for a fetch.
const MAX_WAITING: usize = 4096;
/// Prefetches leave the rest of the queue to keys that somebody waits for.
const MAX_WAITING_AHEAD: usize = 64;
/// Prefetches are spread over all but the last hour of an epoch.
const SPREAD_SECS: u32 = 82_800;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The longest pause after no answer, and after the answer no.
const PAUSE_UNANSWERED: Duration = Duration::from_secs(8);
const PAUSE_REFUSED: Duration = Duration::from_secs(64);

/// How far into an epoch the next one's key from `src` to `dst`, or to a host there, is fetched.
pub fn fetch_offset(src: IsdAs, dst: IsdAs, host: Option<HostAddr>) -> Duration {
    let host = host.map(|host| host.to_string()).unwrap_or_default();
    let hash = Sha256::new().chain_update(src.0.to_be_bytes()).chain_update(dst.0.to_be_bytes()).chain_update(host);
    let [a, b, c, d, ..]: [u8; 32] = hash.finalize().into();
    Duration::from_secs((u32::from_be_bytes([a, b, c, d]) % SPREAD_SECS).into())
}

/// The host of `kind` that lies in the AS `local`. Within one AS that is the source.
pub fn local_host(kind: KeyKind, local: IsdAs) -> Option<HostAddr> {
    let ((src, dst), (src_host, dst_host)) = (kind.ases()?, kind.hosts());
    src_host.filter(|_| src == local).or(dst_host.filter(|_| dst == local))
}

#[derive(Debug)]
struct Entry {
    /// A key stays to its end, whatever later fetches say.
    key: Result<Key, KeyUnavailable>,
    /// When it may next be fetched. There is no such time while it is under way, nor once a server has given it.
    due: Option<UnixTime>,
    under_way: bool,
    failures: u8,
    /// Whether a role has asked for it, so that the next epoch's is worth having.
    used: AtomicBool,
    prefetch_at: UnixTime,
}

impl Entry {
    fn is_due(&self, now: UnixTime) -> bool {
        // A time further off than any pause means that the clock was set back.
        self.due.is_some_and(|due| due <= now || due > now + PAUSE_REFUSED)
    }
}

/// What a [`Cache`] has of one key.
#[derive(Debug)]
pub struct Found {
    /// The key, or why it is missing.
    pub key: Result<Key, KeyUnavailable>,
    /// Whether to [`Cache::begin`] a fetch.
    pub is_due: bool,
    /// Whether one has begun and not finished.
    pub under_way: bool,
}

/// The keys of one host.
#[derive(Debug)]
pub struct Cache {
    local: IsdAs,
    entries: HashMap<KeyId, Entry>,
    waiting: usize,
    /// How many fetches gave a key.
    pub fetched: u64,
    /// How many did not.
    pub failed: u64,
}

impl Cache {
    /// An empty cache of a host in the AS `local`.
    pub fn new(local: IsdAs) -> Self {
        Self { local, entries: HashMap::new(), waiting: 0, fetched: 0, failed: 0 }
    }

    /// Takes a key from an earlier run. It serves at once and is fetched again on first use, as the source may have
    /// replaced its master key.
    pub fn restore(&mut self, id: KeyId, key: Key) {
        if let Some(entry) = self.entry(id) {
            entry.key = Ok(key);
        }
    }

    /// What it has of a key that a role wants.
    pub fn look_up(&self, id: &KeyId, now: UnixTime) -> Found {
        let Some(entry) = self.entries.get(id) else {
            return Found { key: Err(KeyUnavailable::Pending), is_due: true, under_way: false };
        };
        if !entry.used.load(Relaxed) {
            entry.used.store(true, Relaxed);
        }
        Found { key: entry.key.clone(), is_due: entry.is_due(now), under_way: entry.under_way }
    }

    /// Whether the caller is to fetch a key that a role wants, and then to [`Self::finish`].
    pub fn begin(&mut self, id: KeyId, now: UnixTime) -> bool {
        self.waiting < MAX_WAITING && self.start(id, now, true)
    }

    /// Records the end of a fetch.
    pub fn finish(&mut self, id: &KeyId, outcome: Result<Key, KeyUnavailable>, now: UnixTime) {
        let Some(entry) = self.entries.get_mut(id).filter(|entry| entry.under_way) else { return };
        entry.under_way = false;
        self.waiting -= 1;
        match &outcome {
            Ok(_) => self.fetched += 1,
            Err(problem) => {
                let longest =
                    if matches!(problem, KeyUnavailable::Unreachable(_)) { PAUSE_UNANSWERED } else { PAUSE_REFUSED };
                entry.due = Some(now + longest.min(FIRST_PAUSE * (1 << entry.failures.min(16))));
                entry.failures = entry.failures.saturating_add(1);
                self.failed += 1;
            }
        }
        if outcome.is_ok() || entry.key.is_err() {
            entry.key = outcome;
        }
    }

    /// Forgets keys from before the previous epoch, and failures that nobody has retried for a while.
    pub fn expire(&mut self, now: UnixTime) {
        let oldest = Epoch::at(now).previous();
        self.entries.retain(|id, entry| {
            let abandoned = entry.key.is_err() && entry.due.is_some_and(|due| due + PAUSE_REFUSED < now);
            entry.under_way || (id.epoch >= oldest && !abandoned)
        });
    }

    /// Begins the fetches of the next epoch's keys whose time has come, as far as there is room.
    pub fn begin_prefetches(&mut self, now: UnixTime) -> Vec<KeyId> {
        let epoch = Epoch::at(now);
        let in_use = self.entries.iter().filter(|(id, entry)| {
            id.epoch == epoch && entry.prefetch_at <= now && entry.key.is_ok() && entry.used.load(Relaxed)
        });
        let mut wanted: Vec<_> = in_use
            .map(|(id, _)| KeyId { epoch: epoch.next(), ..*id })
            .filter(|next| self.entries.get(next).is_none_or(|entry| entry.is_due(now)))
            .take(MAX_WAITING_AHEAD.saturating_sub(self.waiting))
            .collect();
        wanted.retain(|&id| self.start(id, now, false));
        wanted
    }

    /// Every key that it holds.
    pub fn keys(&self) -> impl Iterator<Item = (&KeyId, &Key)> {
        self.entries.iter().filter_map(|(id, entry)| Some((id, entry.key.as_ref().ok()?)))
    }

    fn start(&mut self, id: KeyId, now: UnixTime, used: bool) -> bool {
        let Some(entry) = self.entry(id).filter(|entry| entry.is_due(now)) else { return false };
        (entry.due, entry.under_way) = (None, true);
        *entry.used.get_mut() |= used;
        self.waiting += 1;
        true
    }

    fn entry(&mut self, id: KeyId) -> Option<&mut Entry> {
        if self.entries.len() >= MAX_KEYS {
            return self.entries.get_mut(&id);
        }
        let (src, dst) = id.kind.ases().unwrap_or((self.local, self.local));
        Some(self.entries.entry(id).or_insert_with(|| Entry {
            key: Err(KeyUnavailable::Pending),
            due: Some(UnixTime::from_secs(0)),
            under_way: false,
            failures: 0,
            used: AtomicBool::new(false),
            prefetch_at: id.epoch.start() + fetch_offset(src, dst, local_host(id.kind, self.local)),
        }))
    }
}
