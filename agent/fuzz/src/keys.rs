//! One master key for every AS, so that a target can sign in any name that a mutation comes up with.

use std::sync::LazyLock;

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeySource, KeyUnavailable, Master, Protocol, SourceStatus};
use fulmar_wire::drkey::SecretValue;
use fulmar_wire::{IsdAs, MasterKey};

pub fn master() -> MasterKey {
    MasterKey::new([1; 16])
}

pub fn secret(protocol: Protocol, epoch: Epoch) -> SecretValue {
    static MASTER: LazyLock<Master> = LazyLock::new(|| Master::new(IsdAs::default(), master()));
    MASTER.secret_value(protocol, epoch)
}

/// Every key that there is, for this AS.
#[derive(Debug)]
pub struct AllKeys(pub IsdAs);

impl KeySource for AllKeys {
    fn local_as(&self) -> IsdAs {
        self.0
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        Ok(id.derive_from_secret(&secret(id.protocol, id.epoch)))
    }

    fn status(&self) -> SourceStatus {
        SourceStatus::default()
    }
}
