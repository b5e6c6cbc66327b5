//! A key server as the source of keys for the other roles of its process.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fulmar_keys::drkey::{Key, KeyId, KeySource, KeyUnavailable, SourceStatus};
use fulmar_wire::{IsdAs, UnixTime};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Notify;

use super::{KeyServer, Series};

const MAX_WANTED: usize = 1024;
/// For so long a key serves without a look at the store, which may have a newer one.
const AT_HAND: Duration = Duration::from_secs(30);

/// The keys that those roles wait for, and those that they use.
#[derive(Default)]
pub(super) struct Wanted {
    /// All of them, and those whose fetch has not begun.
    keys: Mutex<(BTreeSet<KeyId>, Vec<KeyId>)>,
    grown: Notify,
    /// Those that were read from the store, and since when.
    at_hand: Mutex<(BTreeMap<KeyId, Key>, UnixTime)>,
}

impl Wanted {
    fn keys(&self) -> MutexGuard<'_, (BTreeSet<KeyId>, Vec<KeyId>)> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl KeyServer {
    pub(super) async fn fetch_wanted(&self) -> Infallible {
        let fetch = async |id: KeyId| {
            // The exchange has logged and counted a failure, and the role asks again.
            drop(self.key(&self.policy(), &id).await);
            self.wanted.keys().0.remove(&id);
        };
        let mut running = FuturesUnordered::new();
        loop {
            running.extend(std::mem::take(&mut self.wanted.keys().1).into_iter().map(&fetch));
            tokio::select! {
                () = self.wanted.grown.notified() => {}
                Some(()) = running.next() => {}
            }
        }
    }
}

impl KeySource for KeyServer {
    fn local_as(&self) -> IsdAs {
        self.policy().local_as()
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        let policy = self.policy();
        let Some((src, _)) = id.kind.ases().filter(|&(src, _)| src != policy.local_as()) else {
            return policy.master.get(id);
        };
        if policy.peers.anchors(src).is_empty() {
            return Err(KeyUnavailable::UnknownAs(src));
        }
        let (mut at_hand, now) = (self.wanted.at_hand.lock().unwrap_or_else(PoisonError::into_inner), policy.now());
        if !(at_hand.1..at_hand.1 + AT_HAND).contains(&now) {
            *at_hand = (BTreeMap::new(), now);
        }
        if let Some(key) = at_hand.0.get(id) {
            return Ok(key.clone());
        }
        let series = Series { src, protocol: id.protocol.hierarchy() };
        if let Some(level1) = self.exchange.stored(series, id.epoch) {
            self.exchange.store.note_use(series, now).unwrap_or_else(|error| tracing::error!("{error}"));
            let key = id.derive_from_level1(&level1.into()).ok_or(KeyUnavailable::UnknownAs(src))?;
            at_hand.0.insert(*id, key.clone());
            return Ok(key);
        }
        drop(at_hand);
        let (all, new) = &mut *self.wanted.keys();
        if all.len() < MAX_WANTED && all.insert(*id) {
            new.push(*id);
            self.wanted.grown.notify_one();
        }
        Err(KeyUnavailable::Pending)
    }

    fn status(&self) -> SourceStatus {
        SourceStatus { master: true, cached: self.exchange.store.count() as usize, ..SourceStatus::default() }
    }
}

impl fmt::Debug for KeyServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyServer").field("address", &self.address).finish_non_exhaustive()
    }
}
