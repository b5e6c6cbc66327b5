//! The keys between a host and the routers of any AS.

use std::sync::Arc;

use fulmar_keys::drkey::{KeyId, KeyKind, KeySource};
use fulmar_wire::drkey::{Epoch, HostKey, Protocol};
use fulmar_wire::scmp::{Message, Problem, Traceroute};
use fulmar_wire::spao::{Side, Signer, Spi};
use fulmar_wire::{IsdAs, Packet, ScionAddr, UnixTime};

use super::{Rejection, epochs_in_use, fresh_option};

/// Signs a host's requests to routers, and verifies their errors and replies.
#[derive(Debug)]
pub struct Scmp {
    source: Arc<dyn KeySource>,
    local: ScionAddr,
}

impl Scmp {
    /// For the host at `local`.
    pub fn new(source: Arc<dyn KeySource>, local: ScionAddr) -> Self {
        Self { source, local }
    }

    /// Has the source fetch the keys of an AS, so that its first error can be verified.
    pub fn prefetch(&self, isd_as: IsdAs, now: UnixTime) {
        epochs_in_use(now).for_each(|epoch| drop(self.key(isd_as, epoch)));
    }

    /// What signs a request to a router of `isd_as`, which signs its reply only then.
    pub fn signer(&self, isd_as: IsdAs, now: UnixTime) -> Option<Signer> {
        let (epoch, spi) = (Epoch::at(now), Spi::as_host(Protocol::SCMP, Side::Receiver));
        Some(Signer { spi, timestamp: now.since(epoch.start()), key: self.key(isd_as, epoch)? })
    }

    /// When the AS that `packet` claims to come from sent it, if it did and lately, and speaks only of itself.
    ///
    /// It asks the source for that AS's key, so a caller first drops what comes from ASes off its paths.
    pub fn verify(&self, packet: &Packet<'_>, now: UnixTime) -> Result<UnixTime, Rejection> {
        let (option, epoch) = fresh_option(packet, Spi::as_host(Protocol::SCMP, Side::Sender), now)?;
        let sender = packet.header.source.isd_as;
        let subject = match packet.scmp().map_err(|_| Rejection::Forged)? {
            Message::TracerouteReply(Traceroute { isd_as, .. })
            | Message::Error(
                Problem::ExternalInterfaceDown { isd_as, .. } | Problem::InternalConnectivityDown { isd_as, .. },
                _,
            ) => isd_as,
            _ => sender,
        };
        let key = self.key(sender, epoch).ok_or(Rejection::NoKey)?;
        if subject == sender && packet.header.destination == self.local && option.verifies(packet, &key) {
            Ok(epoch.start() + option.timestamp)
        } else {
            Err(Rejection::Forged)
        }
    }

    fn key(&self, isd_as: IsdAs, epoch: Epoch) -> Option<HostKey> {
        let kind = KeyKind::AsHost { src: isd_as, dst: self.local.isd_as, dst_host: self.local.host };
        self.source.get(&KeyId { protocol: Protocol::SCMP, epoch, kind }).ok().map(HostKey::from)
    }
}
