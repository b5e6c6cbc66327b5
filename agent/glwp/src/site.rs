//! An AS as its GLWP service sees it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fulmar_keys::drkey::{KeyId, KeyKind, KeySource, KeyUnavailable, Master};
use fulmar_wire::drkey::{Epoch, Level1Key, Protocol};
use fulmar_wire::glwp::{PairKey, Secret};
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, MasterKey, UnixTime};

use crate::Matrix;

/// A link to an AS that takes part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// That AS.
    pub neighbour: IsdAs,
    /// Where its service listens.
    pub service: SocketAddr,
    /// The internal address of our router that has the link.
    pub router: SocketAddr,
    /// What the router lets our messages take of the link, whatever else fills it.
    pub allowance: Bandwidth,
}

/// What a service is started or reloaded with.
#[derive(Debug)]
pub struct Site {
    /// Its AS.
    pub isd_as: IsdAs,
    /// The links on which guarantees are given.
    pub links: BTreeMap<InterfaceId, Link>,
    /// The matrix that the admin wants.
    pub matrix: Matrix,
    /// Until then, reservations hold capacity that this matrix needs.
    pub not_before: UnixTime,
    /// How long its own guarantees last, and the longest that it gives.
    pub lifetime: Duration,
    pub(crate) secret: Secret,
    own_keys: Master,
    /// Those of the previous master key, and until when other ASes may hold one.
    old_keys: Option<(Master, UnixTime)>,
    other_keys: Arc<dyn KeySource>,
}

impl Site {
    /// An AS with no link and an empty matrix, which gets other ASes' level-1 keys from `keys`.
    pub fn new(master: &MasterKey, keys: Arc<dyn KeySource>, lifetime: Duration) -> Self {
        Self {
            isd_as: keys.local_as(),
            links: BTreeMap::new(),
            matrix: Matrix::default(),
            not_before: UnixTime::default(),
            lifetime,
            secret: Secret::derive(master),
            own_keys: Master::new(keys.local_as(), master.clone()),
            old_keys: None,
            other_keys: keys,
        }
    }

    /// Also takes the keys that other ASes fetched before `master` was replaced, which can be the next day's too.
    pub fn replaces(&mut self, master: &MasterKey, changed: UnixTime) {
        self.old_keys = Some((Master::new(self.isd_as, master.clone()), Epoch::at(changed).next().next().start()));
    }

    /// The one or two keys that an AS may have used for what it sent us at `time`. They are derived here, so nothing is
    /// fetched for a forged message.
    pub(crate) fn keys_from(&self, sender: IsdAs, time: UnixTime) -> impl Iterator<Item = PairKey> {
        let old = self.old_keys.iter().filter(move |(_, end)| time < *end).map(|(keys, _)| keys);
        let derive = move |keys: &Master| keys.secret_value(Protocol::GLWP, Epoch::at(time)).level1(sender).into();
        [&self.own_keys].into_iter().chain(old).map(derive)
    }

    /// The key of what we send to an AS. If it is not at hand, its fetch begins.
    pub(crate) fn key_to(&self, receiver: IsdAs, time: UnixTime) -> Result<PairKey, KeyUnavailable> {
        let kind = KeyKind::Level1 { src: receiver, dst: self.isd_as };
        let key = self.other_keys.get(&KeyId { protocol: Protocol::GLWP, epoch: Epoch::at(time), kind })?;
        Ok(Level1Key::from(key).into())
    }

    /// Whether `interface` is a link that takes part, and leads to this AS.
    pub(crate) fn leads_to(&self, interface: InterfaceId, neighbour: IsdAs) -> bool {
        self.links.get(&interface).is_some_and(|link| link.neighbour == neighbour)
    }
}
