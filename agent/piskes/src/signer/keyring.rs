//! Which keys the signing program holds: each client's towards each AS, for the epochs around now.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use fulmar_dataplane::xdp::XdpError;
use fulmar_keys::drkey::{Epoch, KeyId, KeyKind, KeySource, KeyUnavailable, Protocol};
use fulmar_wire::drkey::HostKey;
use fulmar_wire::{IsdAs, UnixTime};

/// The most pairs that are kept. Each has at most two keys.
pub const MAX_PAIRS: usize = 1 << 16;
/// How long before its epoch a key goes into the table. By then the source has prefetched it.
const LEAD: Duration = Duration::from_secs(3600);
/// How long after its epoch it stays, for replies from a server whose clock is behind.
const LAG: Duration = Duration::from_secs(10);
/// How long a silent client's key is kept fresh.
const IDLE: Duration = Duration::from_secs(7 * 86_400);
/// How long one that has no key is asked for.
const IDLE_WITHOUT_KEY: Duration = Duration::from_secs(60);

/// A client, and the AS of servers that it talks to.
pub type Pair = (IpAddr, IsdAs);

/// Where the signing program finds its keys.
pub trait KeyTable {
    /// Adds or replaces a key.
    fn insert(&self, pair: Pair, epoch: Epoch, key: &HostKey) -> Result<(), XdpError>;
    /// Takes one away.
    fn remove(&self, pair: Pair, epoch: Epoch) -> Result<(), XdpError>;
}

/// Whether a pair's packets can be signed now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// They can.
    Ready,
    /// The key server knows no keys for the AS, so they are not meant to be.
    Plain,
    /// They cannot, for this reason.
    Missing(KeyUnavailable),
}

struct Entry {
    /// The epochs in the table, and whether the key came from the source and not from an earlier run.
    held: BTreeMap<Epoch, bool>,
    standing: Standing,
    last_used: Option<UnixTime>,
}

impl Default for Entry {
    fn default() -> Self {
        Self { held: BTreeMap::new(), standing: Standing::Missing(KeyUnavailable::Pending), last_used: None }
    }
}

/// Keeps a [`KeyTable`] filled from a [`KeySource`].
#[derive(Default)]
pub struct Keyring {
    entries: BTreeMap<Pair, Entry>,
    /// Those whose key for the present epoch is on its way.
    pending: BTreeSet<Pair>,
}

impl Keyring {
    /// Takes over the keys that an earlier run left in the table.
    pub fn adopt(keys: impl IntoIterator<Item = (Pair, Epoch)>, now: UnixTime) -> Self {
        let mut keyring = Self::default();
        for (pair, epoch) in keys {
            let entry = keyring.entries.entry(pair).or_default();
            entry.held.insert(epoch, false);
            entry.last_used = Some(now);
        }
        keyring
    }

    /// Has every key asked for again, as the source has changed. Each serves until it is replaced.
    pub fn doubt(&mut self) {
        self.entries.values_mut().flat_map(|entry| entry.held.values_mut()).for_each(|confirmed| *confirmed = false);
    }

    /// Notes that a pair has traffic. A new one is asked for at the next [`Self::poll`], if there is room.
    pub fn note_use(&mut self, pair: Pair, now: UnixTime) {
        if self.entries.len() < MAX_PAIRS || self.entries.contains_key(&pair) {
            let entry = self.entries.entry(pair).or_default();
            if entry.last_used.replace(now).is_none() || entry.standing != Standing::Ready {
                self.pending.insert(pair);
            }
        }
    }

    /// Whether a key is on its way, so that [`Self::poll`] is worth calling soon.
    pub fn is_waiting(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Each pair, and how it stands.
    pub fn standings(&self) -> impl Iterator<Item = (Pair, &Standing)> {
        self.entries.iter().map(|(&pair, entry)| (pair, &entry.standing))
    }

    /// Keeps the pairs in `ahead`, and those that are in use and still `allowed`, and brings all their keys up to date.
    pub fn refresh(
        &mut self,
        ahead: &BTreeSet<Pair>,
        allowed: impl Fn(Pair) -> bool,
        now: UnixTime,
        source: &dyn KeySource,
        table: &impl KeyTable,
    ) -> Result<(), XdpError> {
        let is_unwanted = |pair: &Pair, entry: &mut Entry| {
            let idle = if entry.held.is_empty() { IDLE_WITHOUT_KEY } else { IDLE };
            !(ahead.contains(pair) || entry.last_used.is_some_and(|used| now < used + idle) && allowed(*pair))
        };
        for (pair, entry) in self.entries.extract_if(.., is_unwanted) {
            entry.held.into_keys().try_for_each(|epoch| table.remove(pair, epoch))?;
        }
        for &pair in ahead {
            self.entries.entry(pair).or_default();
        }
        self.pending.clear();
        for (&pair, entry) in &mut self.entries {
            if entry.update(pair, now, source, table)? {
                self.pending.insert(pair);
            }
        }
        Ok(())
    }

    /// Looks again for the keys that are on their way.
    pub fn poll(&mut self, now: UnixTime, source: &dyn KeySource, table: &impl KeyTable) -> Result<(), XdpError> {
        for pair in std::mem::take(&mut self.pending) {
            if let Some(entry) = self.entries.get_mut(&pair)
                && entry.update(pair, now, source, table)?
            {
                self.pending.insert(pair);
            }
        }
        Ok(())
    }
}

impl Entry {
    /// Says whether the present epoch's key is on its way.
    fn update(
        &mut self,
        pair: Pair,
        now: UnixTime,
        source: &dyn KeySource,
        table: &impl KeyTable,
    ) -> Result<bool, XdpError> {
        let epochs @ [present, ..] = [now, now + LEAD, now - LAG].map(Epoch::at);
        for (epoch, _) in self.held.extract_if(.., |epoch, _| !epochs.contains(epoch)) {
            table.remove(pair, epoch)?;
        }
        let kind = KeyKind::AsHost { src: pair.1, dst: source.local_as(), dst_host: pair.0.into() };
        let mut problem = None;
        for (index, epoch) in epochs.into_iter().enumerate() {
            if epochs[..index].contains(&epoch) || self.held.get(&epoch) == Some(&true) {
                continue;
            }
            match source.get(&KeyId { protocol: Protocol::GUARD, epoch, kind }) {
                Ok(key) => {
                    table.insert(pair, epoch, &key.into())?;
                    self.held.insert(epoch, true);
                }
                Err(why) if epoch == present => problem = Some(why),
                Err(_) => {}
            }
        }

        let is_pending = problem == Some(KeyUnavailable::Pending);
        self.standing = match problem.filter(|_| !self.held.contains_key(&present)) {
            None => Standing::Ready,
            Some(KeyUnavailable::UnknownAs(_)) => Standing::Plain,
            // Silence does not overturn the last answer.
            Some(KeyUnavailable::Unreachable(_)) if self.standing == Standing::Plain => Standing::Plain,
            Some(KeyUnavailable::Pending) if self.standing != Standing::Ready => return Ok(true),
            Some(why) => Standing::Missing(why),
        };
        Ok(is_pending)
    }
}
