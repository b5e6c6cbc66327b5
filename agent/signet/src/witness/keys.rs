//! What a witness derives from its AS's master keys.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use fulmar_keys::drkey::Master;
use fulmar_keys::{KeyRecord, MasterKeys};
use fulmar_wire::drkey::{Epoch, HostKey, Protocol, SecretValue};
use fulmar_wire::signet::{ChainKey, KeyChain, KeyId, Schedule};
use fulmar_wire::{IsdAs, ScionAddr, UnixTime};

/// Enough for the chains that the router is fed from and those that are being disclosed, unless chains are tiny.
const CHAINS_KEPT: usize = 8;

/// A witness's key chains and DRKeys. They follow from the AS's files alone, so its routers agree without talking.
#[derive(Debug)]
pub struct Keys {
    schedule: Schedule,
    masters: MasterKeys,
    record: KeyRecord,
    /// Of `master0` and of `master1`.
    drkeys: [Master; 2],
    /// Newest first.
    chains: Mutex<VecDeque<(u64, Arc<KeyChain>)>>,
}

impl Keys {
    /// The keys of `isd_as`. `record` says which chains are still `master1`'s.
    pub fn new(isd_as: IsdAs, schedule: Schedule, masters: MasterKeys, record: KeyRecord) -> Self {
        let drkeys = [&masters.master0, &masters.master1].map(|key| Master::new(isd_as, key.clone()));
        Self { schedule, masters, record, drkeys, chains: Mutex::default() }
    }

    /// When keys are used and released.
    pub const fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// A whole chain. It stays with the master key that was current at its start.
    pub fn chain(&self, number: u64) -> Arc<KeyChain> {
        let mut chains = self.chains.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, chain)) = chains.iter().find(|(kept, _)| *kept == number) {
            return Arc::clone(chain);
        }
        let start = UnixTime::from_millis(self.schedule.start(number));
        let master = self.record.master_for(&self.masters, start, start);
        let chain = Arc::new(KeyChain::derive(master, self.schedule, number));
        chains.truncate(CHAINS_KEPT - 1);
        chains.push_front((number, Arc::clone(&chain)));
        chain
    }

    /// One key, unless its index is past a chain's end.
    pub fn key(&self, id: KeyId) -> Option<ChainKey> {
        self.chain(id.chain).key(id.index).cloned()
    }

    /// The secret values under which requests of `epoch` are accepted at `now`. During a change of master key there
    /// are two, because notifiers keep the DRKeys that they have fetched.
    pub fn secrets(&self, epoch: Epoch, now: UnixTime) -> impl Iterator<Item = SecretValue> {
        let in_force = if self.record.activation(now).is_some() { &self.drkeys[..] } else { &self.drkeys[..1] };
        in_force.iter().map(move |master| master.secret_value(Protocol::SIGNET, epoch))
    }

    /// The key that `notifier` has under each of those.
    pub fn shared_with(&self, notifier: ScionAddr, epoch: Epoch, now: UnixTime) -> impl Iterator<Item = HostKey> {
        self.secrets(epoch, now)
            .map(move |secret| secret.level1(notifier.isd_as).as_host(Protocol::SIGNET, notifier.host))
    }
}
