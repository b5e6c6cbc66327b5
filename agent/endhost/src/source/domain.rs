//! Paths and reservations in a network with one owner, whose senders hold the keys of its ASes.
//!
//! Both are pure functions of the time. Nothing is remembered or asked for, so hosts can restart in any order.

use std::collections::{BTreeMap, BTreeSet};

use fulmar_keys::{ReservationSecrets, SecretSchedule};
use fulmar_wire::{
    Bandwidth, BandwidthCode, BandwidthEncoding, HopKey, IsdAs, MasterKey, ResId, ReservationTerms, UnixTime,
};
use serde::{Deserialize, Serialize};

use super::{PathSource, ReservationSource, Route, SourceError};
use crate::{AsHop, Path, PathError, Reservation};

/// Paths change this often, which routers' caches hardly notice. One is handed out while it is between one and two
/// strides old, so it has at least sixteen of its 24 hours left, and no router finds it dated in the future.
const PATH_STRIDE_SECS: u64 = 4 * 3600;

/// A trust domain contradicts itself, or is asked about an AS that it does not know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DomainError {
    /// A route crosses an AS whose key is missing.
    #[error("a route crosses {0}, but there is no key for that AS")]
    NoKey(IsdAs),
    /// An AS is listed twice where it may be listed once.
    #[error("{0} is listed twice")]
    Duplicate(IsdAs),
    /// A leg names no AS.
    #[error("a route has a leg without any AS")]
    EmptyLeg,
    /// The legs do not make a path.
    #[error("a route does not make a path: {0}")]
    Path(#[from] PathError),
    /// A route is listed under another AS than its last.
    #[error("a route to {peer} ends in {end}")]
    WrongEnd {
        /// Where it should end.
        peer: IsdAs,
        /// Where it does.
        end: IsdAs,
    },
    /// The header cannot state a standing reservation.
    #[error("{0} cannot reserve {1}: a reservation there is above zero and at most {2}")]
    Bandwidth(IsdAs, Bandwidth, Bandwidth),
    /// There are no routes to an AS.
    #[error("there is no route to {0}; add it to the network file and run `fulmar init` again")]
    UnknownPeer(IsdAs),
}

/// What a sender shares with the routers of one AS.
#[derive(Clone, Debug)]
pub struct DomainAs {
    /// The AS.
    pub isd_as: IsdAs,
    /// Its `master0.key`.
    pub master: MasterKey,
    /// How often it changes its reservation secret.
    pub schedule: SecretSchedule,
    /// What it means by a bandwidth code.
    pub encoding: BandwidthEncoding,
}

/// An AS that the sender talks to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerAs {
    /// The AS.
    pub isd_as: IsdAs,
    /// The ways there, best first.
    pub routes: Vec<Route>,
    /// What is reserved on the way there, for whichever route is in use. At most one for each AS.
    pub standing: Vec<Standing>,
}

/// A reservation through one AS that renews itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// The AS.
    pub isd_as: IsdAs,
    /// Every renewal has this ResID and so the same policer, which is why their overlap does not double the rate.
    pub res_id: ResId,
    /// The least bandwidth. It is rounded up to what the header can state.
    pub bandwidth: Bandwidth,
}

/// An AS with its slow derivations done.
#[derive(Clone, Debug)]
struct Member {
    shared: DomainAs,
    hop_key: HopKey,
    secrets: ReservationSecrets,
}

/// What one sender needs from the network file. Whoever has it can forge any path or reservation in its ASes.
#[derive(Clone, Debug)]
pub struct TrustDomain {
    members: BTreeMap<IsdAs, Member>,
    peers: Vec<PeerAs>,
}

impl TrustDomain {
    /// Checks that every route mints and every standing reservation can be stated.
    ///
    /// Of `ases` it keeps only those that a route crosses, so a host gets no key that it does not need.
    pub fn new(ases: Vec<DomainAs>, peers: Vec<PeerAs>) -> Result<Self, DomainError> {
        distinct(ases.iter().map(|shared| shared.isd_as))?;
        distinct(peers.iter().map(|peer| peer.isd_as))?;
        let crossed: BTreeSet<_> = peers.iter().flat_map(|peer| &peer.routes).flat_map(Route::ases).collect();
        let needed = ases.into_iter().filter(|shared| crossed.contains(&shared.isd_as));
        let domain = Self { members: needed.map(|shared| (shared.isd_as, Member::new(shared))).collect(), peers };
        domain.peers.iter().try_for_each(|peer| domain.check(peer))?;
        Ok(domain)
    }

    /// The ASes whose keys it holds.
    pub fn ases(&self) -> impl Iterator<Item = &DomainAs> {
        self.members.values().map(|member| &member.shared)
    }

    /// The ASes to which it has routes.
    pub fn peers(&self) -> &[PeerAs] {
        &self.peers
    }

    fn check(&self, peer: &PeerAs) -> Result<(), DomainError> {
        let paths = self.mint(peer, UnixTime::default())?;
        if let Some(end) = paths.iter().map(Path::destination).find(|&end| end != peer.isd_as) {
            return Err(DomainError::WrongEnd { peer: peer.isd_as, end });
        }
        distinct(peer.standing.iter().map(|standing| standing.isd_as))?;
        peer.standing.iter().try_for_each(|standing| self.member(standing.isd_as)?.code(standing.bandwidth).map(drop))
    }

    fn mint(&self, peer: &PeerAs, made: UnixTime) -> Result<Vec<Path>, DomainError> {
        let hop_key = |isd_as| self.members.get(&isd_as).map(|member| &member.hop_key);
        peer.routes.iter().map(|route| route.mint(hop_key, made)).collect()
    }

    fn member(&self, isd_as: IsdAs) -> Result<&Member, DomainError> {
        self.members.get(&isd_as).ok_or(DomainError::NoKey(isd_as))
    }

    fn peer(&self, isd_as: IsdAs) -> Result<&PeerAs, DomainError> {
        self.peers.iter().find(|peer| peer.isd_as == isd_as).ok_or(DomainError::UnknownPeer(isd_as))
    }
}

impl PathSource for TrustDomain {
    fn paths(&mut self, to: IsdAs, now: UnixTime) -> Result<Vec<Path>, SourceError> {
        Ok(self.mint(self.peer(to)?, previous_stride(now, PATH_STRIDE_SECS))?)
    }
}

impl ReservationSource for TrustDomain {
    fn reservations(&mut self, path: &Path, now: UnixTime) -> Result<Vec<Reservation>, SourceError> {
        let standing = &self.peer(path.destination())?.standing;
        let mut reservations = Vec::new();
        for &hop in path.ases() {
            if let Some(standing) = standing.iter().find(|standing| standing.isd_as == hop.isd_as) {
                reservations.push(self.member(hop.isd_as)?.reserve(hop, standing, now)?);
            }
        }
        Ok(reservations)
    }
}

impl Member {
    fn new(shared: DomainAs) -> Self {
        Self { hop_key: shared.master.hop_key(), secrets: shared.schedule.secrets(&shared.master), shared }
    }

    fn code(&self, bandwidth: Bandwidth) -> Result<BandwidthCode, DomainError> {
        let DomainAs { isd_as, encoding, .. } = self.shared;
        let code = encoding.code_at_least(bandwidth).filter(|_| bandwidth > Bandwidth::ZERO);
        code.ok_or_else(|| DomainError::Bandwidth(isd_as, bandwidth, encoding.decode(BandwidthCode::MAX)))
    }

    /// The longest reservation that the AS allows, in the middle third of its life. Even with a secret period of a
    /// second, that leaves 40 s on either side for skew and for a sender that is late to renew.
    fn reserve(&self, hop: AsHop, standing: &Standing, now: UnixTime) -> Result<Reservation, DomainError> {
        let duration = u16::try_from(self.shared.schedule.max_duration().as_secs()).unwrap_or(u16::MAX);
        let terms = ReservationTerms {
            ingress: hop.ingress,
            egress: hop.egress,
            res_id: standing.res_id,
            bandwidth_code: self.code(standing.bandwidth)?,
            start: previous_stride(now, u64::from(duration / 3)).wire_secs(),
            duration,
        };
        let bandwidth = self.shared.encoding.decode(terms.bandwidth_code);
        Ok(Reservation { isd_as: hop.isd_as, terms, bandwidth, key: self.secrets.reservation_key(&terms) })
    }
}

/// The multiple of `stride_secs` that lies between one and two strides before `now`.
fn previous_stride(now: UnixTime, stride_secs: u64) -> UnixTime {
    UnixTime::from_secs((now.as_secs() / stride_secs).saturating_sub(1) * stride_secs)
}

fn distinct(mut ases: impl Iterator<Item = IsdAs>) -> Result<(), DomainError> {
    let mut seen = BTreeSet::new();
    ases.find(|&isd_as| !seen.insert(isd_as)).map_or(Ok(()), |isd_as| Err(DomainError::Duplicate(isd_as)))
}
