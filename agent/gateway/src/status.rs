//! What a gateway reports.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use fulmar_wire::{Bandwidth, IsdAs, ResId, ScionSocketAddr, UnixTime};
use serde::{Deserialize, Serialize};

use crate::authentication::Trust;
use crate::site::{Peer, Refusal, Site};
use crate::{Authentication, BudgetStatus, BuyingStatus, State};

/// Reads the status of a running gateway.
pub struct Monitor(pub(crate) Arc<Site>);

impl Monitor {
    /// How it fares now.
    pub fn status(&self) -> Status {
        Status::of(&self.0)
    }
}

/// How a gateway fares.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// Its TUN device.
    pub device: String,
    /// That device's MTU.
    pub mtu: u16,
    /// The packets that it did not carry, by reason. A reason with none is absent.
    pub refused: BTreeMap<String, u64>,
    /// The SCMP messages that it has heeded.
    #[serde(default)]
    pub scmp_heeded: u64,
    /// Its budget, if it buys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetStatus>,
    /// Its peers.
    pub peers: Vec<PeerStatus>,
}

/// How a gateway reaches one peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeerStatus {
    /// The peer's name.
    pub name: String,
    /// Its address.
    pub address: ScionSocketAddr,
    /// How it is reached.
    pub state: State,
    /// What is done about its packets' authenticators.
    #[serde(default)]
    pub authentication: Authentication,
    /// The frames that were taken without proof that it sent them.
    #[serde(default)]
    pub unverified: u64,
    /// The path in use.
    pub path: Option<String>,
    /// How many paths are probed.
    pub paths: usize,
    /// The smallest reservation on the path in use.
    pub reserved_bps: Option<u64>,
    /// The guarantee of that path, which is used while it has no reservation.
    #[serde(default)]
    pub guaranteed_bps: Option<u64>,
    /// When the first of its reservations ends.
    pub reserved_until: Option<UnixTime>,
    /// Those reservations.
    #[serde(default)]
    pub reservations: Vec<Held>,
    /// The AS at which reserved packets vanish.
    pub vanishes_at: Option<IsdAs>,
    /// How often another path was taken.
    pub path_changes: u64,
    /// How often the path in use or its reservations were renewed.
    pub renewals: u64,
    /// How the buying fares, if a reservation is bought for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buying: Option<BuyingStatus>,
    /// IP packets sent.
    pub sent: Sent,
    /// IP packets received.
    pub received: u64,
}

/// A reservation that is in use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    /// The AS that issued it.
    pub isd_as: IsdAs,
    /// Its number there.
    pub res_id: ResId,
    /// Its bandwidth.
    pub bandwidth_bps: u64,
    /// Its end.
    pub until: UnixTime,
}

/// IP packets sent to a peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    /// Over reservations or the guarantee.
    pub reserved: u64,
    /// Without.
    pub best_effort: u64,
    /// Those of the best-effort ones that matched a rule and found the reservation full.
    pub excess: u64,
}

impl Status {
    /// Every reason under which a packet can be refused.
    pub const REFUSALS: &[&str] = &Refusal::NAMES;

    pub(crate) fn of(site: &Site) -> Self {
        let refused = Refusal::NAMES.iter().zip(&site.refused).map(|(&name, count)| (name.to_owned(), count.get()));
        Self {
            device: site.device.name.clone(),
            mtu: site.mtu.load(Relaxed),
            refused: refused.filter(|&(_, count)| count > 0).collect(),
            scmp_heeded: site.scmp_heeded.get(),
            budget: site.budget.load().as_deref().cloned(),
            peers: site.peers.iter().map(PeerStatus::of).collect(),
        }
    }
}

impl PeerStatus {
    fn of(peer: &Peer) -> Self {
        let mut health = peer.health();
        let offer = health.choice().map(|choice| choice.offer);
        let held = offer.iter().flat_map(|offer| &offer.reservations).map(|it| Held {
            isd_as: it.isd_as,
            res_id: it.terms.res_id,
            bandwidth_bps: it.bandwidth.bps(),
            until: it.terms.ends_at(),
        });
        Self {
            reservations: held.collect(),
            name: peer.name.clone(),
            address: peer.config.address,
            state: health.state(Instant::now()),
            authentication: peer.trust.as_ref().map_or(Authentication::Off, Trust::level),
            unverified: peer.unverified.get(),
            path: offer.as_ref().map(|offer| offer.describe()),
            paths: health.route_count(),
            reserved_bps: offer.as_ref().and_then(|offer| offer.bandwidth()).map(Bandwidth::bps),
            guaranteed_bps: offer.as_ref().and_then(|offer| Some(offer.guarantee?.bandwidth.bps())),
            reserved_until: offer.and_then(|offer| offer.reserved_until()),
            vanishes_at: health.locator().and_then(|(offer, locator)| locator.culprit(&offer.path)),
            path_changes: health.path_changes,
            renewals: health.renewals,
            buying: peer.config.buy.is_some().then(|| BuyingStatus::clone(&peer.buying.load())),
            sent: Sent {
                reserved: peer.reserved.get(),
                best_effort: peer.best_effort.get(),
                excess: peer.excess.get(),
            },
            received: peer.received.get(),
        }
    }
}
