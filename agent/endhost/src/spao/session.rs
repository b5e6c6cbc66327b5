//! The keys between two hosts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fulmar_keys::drkey::{KeyId, KeyKind, KeySource, KeyUnavailable};
use fulmar_wire::drkey::{Epoch, HostKey, Protocol};
use fulmar_wire::spao::{Side, Spi, TagKey};
use fulmar_wire::{Packet, ScionAddr, UnixTime};

use super::{Rejection, epochs_in_use, fresh_option};

/// A clock that is set back by less is waited for. One that is set back by more was wrong, and is followed.
const CLOCK_STEP: Duration = Duration::from_secs(60);

/// What this host shares with one other for one protocol. Every flow and thread between the two uses the same one, so
/// that no two packets get the same time.
///
/// Each direction has its own host-host key, from the secret value of the sender's AS.
#[derive(Debug)]
pub struct Session {
    source: Arc<dyn KeySource>,
    protocol: Protocol,
    local: ScionAddr,
    remote: ScionAddr,
    sending: Mutex<(Expanded, UnixTime)>,
    receiving: Mutex<Expanded>,
}

/// The keys of an even and an odd epoch, which are all that one window can span.
#[derive(Debug, Default)]
struct Expanded([Option<(Epoch, Arc<TagKey>)>; 2]);

impl Expanded {
    fn get(&mut self, epoch: Epoch, key: impl FnOnce() -> Option<HostKey>) -> Option<Arc<TagKey>> {
        let slot = &mut self.0[(epoch.start().as_secs() / Epoch::LEN.as_secs() % 2) as usize];
        if slot.as_ref().is_none_or(|(its, _)| *its != epoch) {
            *slot = Some((epoch, Arc::new(TagKey::new(&key()?))));
        }
        slot.as_ref().map(|(_, key)| Arc::clone(key))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    /// There is no handshake, so this asks nobody for anything.
    pub fn new(source: Arc<dyn KeySource>, protocol: Protocol, local: ScionAddr, remote: ScionAddr) -> Self {
        Self { source, protocol, local, remote, sending: Mutex::default(), receiving: Mutex::default() }
    }

    /// Has the source fetch what will soon be needed, and says whether both directions have their key now.
    pub fn prefetch(&self, now: UnixTime) -> Result<(), KeyUnavailable> {
        let both = |epoch| {
            let (out, back) = (self.key(self.local, self.remote, epoch), self.key(self.remote, self.local, epoch));
            out.and(back).map(drop)
        };
        epochs_in_use(now).for_each(|epoch| drop(both(epoch)));
        both(Epoch::at(now))
    }

    /// When the other host sent `packet`, if it did and lately. A [`ReplayWindow`](super::ReplayWindow) takes that.
    pub fn verify(&self, packet: &Packet<'_>, now: UnixTime) -> Result<UnixTime, Rejection> {
        let (option, epoch) = fresh_option(packet, self.spi(), now)?;
        // The tag leaves the addresses to the key.
        if (packet.header.source, packet.header.destination) != (self.remote, self.local) {
            return Err(Rejection::Forged);
        }
        let key = lock(&self.receiving).get(epoch, || self.key(self.remote, self.local, epoch).ok());
        if option.is_tag_of(packet, &*key.ok_or(Rejection::NoKey)?) {
            Ok(epoch.start() + option.timestamp)
        } else {
            Err(Rejection::Forged)
        }
    }

    pub(crate) fn spi(&self) -> Spi {
        Spi::host_host(self.protocol, Side::Sender)
    }

    pub(crate) fn ends(&self) -> (ScionAddr, ScionAddr) {
        (self.local, self.remote)
    }

    /// The key and the timestamp for one packet.
    pub(crate) fn next(&self, now: UnixTime) -> Option<(Arc<TagKey>, Duration)> {
        let (keys, last) = &mut *lock(&self.sending);
        *last = if (now..now + CLOCK_STEP).contains(last) { *last + Duration::from_nanos(1) } else { now };
        let epoch = Epoch::at(*last);
        Some((keys.get(epoch, || self.key(self.local, self.remote, epoch).ok())?, last.since(epoch.start())))
    }

    fn key(&self, from: ScionAddr, to: ScionAddr, epoch: Epoch) -> Result<HostKey, KeyUnavailable> {
        let kind = KeyKind::HostHost { src: from.isd_as, dst: to.isd_as, src_host: from.host, dst_host: to.host };
        self.source.get(&KeyId { protocol: self.protocol, epoch, kind }).map(HostKey::from)
    }
}
