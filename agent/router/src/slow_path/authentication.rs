//! The keys under which the router authenticates its SCMP messages.

use std::sync::{Mutex, PoisonError};

use fulmar_wire::drkey::{Epoch, HostKey, Protocol, SecretValue};
use fulmar_wire::spao::{Side, Signer, Spao, Spi};
use fulmar_wire::{MasterKey, Packet, ScionAddr, UnixTime};

/// Whether SCMP messages carry an authenticator option, and under what key.
#[derive(Clone, Debug)]
pub enum Authentication {
    /// They carry none.
    Off,
    /// Under the all-zero key, as upstream's router does. It proves nothing.
    ZeroKey,
    /// Under the AS-host DRKey that follows from this master key.
    Drkey(MasterKey),
}

/// An [`Authentication`], with the secret values that it has needed lately.
#[derive(Debug)]
pub struct Authenticator {
    authentication: Authentication,
    /// Of even and odd epochs. Only two are ever within the window, so no sender can force a derivation.
    secrets: Mutex<[Option<(Epoch, SecretValue)>; 2]>,
}

impl From<Authentication> for Authenticator {
    fn from(authentication: Authentication) -> Self {
        Self { authentication, secrets: Mutex::default() }
    }
}

impl Authenticator {
    /// What signs a message to `host` at `now`, unless authentication is off.
    pub(super) fn signer(&self, host: ScionAddr, now: UnixTime) -> Option<Signer> {
        let epoch = Epoch::at(now);
        let spi = Spi::as_host(Protocol::SCMP, Side::Sender);
        Some(Signer { spi, timestamp: now.since(epoch.start()), key: self.key(host, epoch)? })
    }

    /// Whether `request` was signed lately with the key that its source shares with this AS.
    pub(super) fn verifies(&self, request: &Packet<'_>, now: UnixTime) -> bool {
        let Some(option) = Spao::find(request) else { return false };
        let key = option.epoch(now).and_then(|epoch| self.key(request.header.source, epoch));
        key.is_some_and(|key| option.verifies(request, &key))
    }

    fn key(&self, host: ScionAddr, epoch: Epoch) -> Option<HostKey> {
        match &self.authentication {
            Authentication::Off => None,
            Authentication::ZeroKey => Some(HostKey::from_bytes([0; 16])),
            Authentication::Drkey(master) => {
                Some(self.secret(master, epoch).level1(host.isd_as).as_host(Protocol::SCMP, host.host))
            }
        }
    }

    fn secret(&self, master: &MasterKey, epoch: Epoch) -> SecretValue {
        let mut secrets = self.secrets.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = &mut secrets[(epoch.start().as_secs() / Epoch::LEN.as_secs() % 2) as usize];
        slot.take_if(|(its, _)| *its != epoch);
        slot.get_or_insert_with(|| (epoch, SecretValue::derive(master, Protocol::SCMP, epoch))).1.clone()
    }
}
