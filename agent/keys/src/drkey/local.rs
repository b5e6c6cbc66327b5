//! The DRKeys that an AS derives from its own master key.

use std::collections::VecDeque;
use std::sync::{PoisonError, RwLock};

use fulmar_wire::drkey::{Epoch, Protocol, SecretValue};
use fulmar_wire::{IsdAs, MasterKey};

use super::{Key, KeyId, KeySource, KeyUnavailable, SourceStatus};

/// How many secret values are kept: three epochs of some twenty protocols.
const KEPT: usize = 64;

/// Derives every key whose source is the local AS.
#[derive(Debug)]
pub struct Master {
    local: IsdAs,
    key: MasterKey,
    /// Newest first.
    secrets: RwLock<VecDeque<((Protocol, Epoch), SecretValue)>>,
}

impl Master {
    /// The source of the AS `local`, whose master key is `key`.
    pub fn new(local: IsdAs, key: MasterKey) -> Self {
        Self { local, key, secrets: RwLock::default() }
    }

    /// The secret value that `protocol` uses in `epoch`.
    pub fn secret_value(&self, protocol: Protocol, epoch: Epoch) -> SecretValue {
        let name = (protocol.hierarchy(), epoch);
        let secrets = self.secrets.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, secret)) = secrets.iter().find(|(kept, _)| *kept == name) {
            return secret.clone();
        }
        drop(secrets);
        let secret = SecretValue::derive(&self.key, protocol, epoch);
        let mut secrets = self.secrets.write().unwrap_or_else(PoisonError::into_inner);
        secrets.truncate(KEPT - 1);
        secrets.push_front((name, secret.clone()));
        secret
    }
}

impl KeySource for Master {
    fn local_as(&self) -> IsdAs {
        self.local
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        match id.kind.ases() {
            Some((src, _)) if src != self.local => Err(KeyUnavailable::UnknownAs(src)),
            _ => Ok(id.derive_from_secret(&self.secret_value(id.protocol, id.epoch))),
        }
    }

    fn status(&self) -> SourceStatus {
        SourceStatus { master: true, ..SourceStatus::default() }
    }
}
