//! The secret values that the program derives every key from, written ahead of their epoch.

use std::collections::BTreeMap;

use fulmar_keys::drkey::{Epoch, KeyId, KeyKind, KeySource, KeyUnavailable, Protocol};
use fulmar_wire::UnixTime;
use fulmar_wire::drkey::SecretValue;

/// For so long into an epoch, a stamp of the one before may still be fresh, or a clock be stepped back.
const OVERLAP_SECONDS: u64 = 60;

/// The secret values of the epochs around the present.
#[derive(Default)]
pub struct Secrets {
    held: BTreeMap<Epoch, SecretValue>,
}

impl Secrets {
    /// Takes what the source has, and forgets what is over. It fails if there is none for the present.
    ///
    /// The next epoch's is asked for all day, so that the program outlasts a day without agent or key server.
    pub fn refresh(&mut self, source: &dyn KeySource, now: UnixTime) -> Result<(), KeyUnavailable> {
        let current = Epoch::at(now);
        let earliest = Epoch::at(UnixTime::from_secs(now.as_secs().saturating_sub(OVERLAP_SECONDS)));
        let wanted = [earliest, current, current.next()];
        self.held.retain(|epoch, _| wanted.contains(epoch));
        let mut outcome = Ok(());
        for epoch in wanted {
            match source.get(&KeyId { protocol: Protocol::GUARD, epoch, kind: KeyKind::SecretValue }) {
                Ok(key) => drop(self.held.insert(epoch, key.into())),
                Err(problem) if epoch == current && !self.held.contains_key(&epoch) => outcome = Err(problem),
                Err(_) => {}
            }
        }
        outcome
    }

    /// All of them, the earliest first.
    pub fn to_vec(&self) -> Vec<(Epoch, SecretValue)> {
        self.held.iter().map(|(&epoch, secret)| (epoch, secret.clone())).collect()
    }

    /// The end of the last epoch that has one, in Unix seconds.
    pub fn valid_until(&self) -> Option<u32> {
        self.held.keys().next_back().map(|epoch| epoch.end)
    }
}
