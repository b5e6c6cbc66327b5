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
            other_keys: keys,
        }
    }

    /// The key of what an AS sent us at `time`. It is derived here, so nothing is fetched for a forged message.
    pub(crate) fn key_from(&self, sender: IsdAs, time: UnixTime) -> PairKey {
        self.own_keys.secret_value(Protocol::GLWP, Epoch::at(time)).level1(sender).into()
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
