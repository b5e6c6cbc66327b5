//! What a gateway's threads share.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use arc_swap::{ArcSwap, ArcSwapOption};
use fulmar_endhost::spao::{Rejection, Scmp};
use fulmar_endhost::{Flow, FlowError, Reservation, SendBatch, Socket};
use fulmar_keys::drkey::KeySource;
use fulmar_wire::tunnel::Frame;
use fulmar_wire::{ClockOffset, ScionSocketAddr, UnixTime};
use ipnet::IpNet;

use crate::authentication::Trust;
use crate::config::{Config, PeerConfig};
use crate::device::{Device, LEAST_MTU};
use crate::health::{Choice, Health};
use crate::ledger::Ledger;
use crate::{BudgetStatus, BuyingStatus, Offer};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn count(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Why a packet was not carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It came from a SCION address that is no peer's.
    UnknownPeer,
    /// It is no valid SCION packet, frame or IP packet.
    Malformed,
    /// Its source is outside the prefixes of the site that it came from.
    ForeignSource,
    /// Its destination is outside this site's prefixes.
    ForeignDestination,
    /// Its destination is in no peer's prefixes.
    NoRoute,
    /// No path to its peer is known, or none that it fits.
    NoPath,
    /// The kernel would not take it.
    Undeliverable,
    /// It has no authenticator, and its peer's must.
    Unsigned,
    /// Its tag is wrong.
    BadTag,
    /// Its time is too far from this gateway's.
    Stale,
    /// It has been received before.
    Replayed,
    /// There is no key to sign or verify it with.
    NoKey,
    /// It is an SCMP message that no AS on a path has signed.
    UnauthenticScmp,
}

impl Refusal {
    pub const NAMES: [&str; 13] = [
        "unknown_peer",
        "malformed",
        "foreign_source",
        "foreign_destination",
        "no_route",
        "no_path",
        "undeliverable",
        "unsigned",
        "bad_tag",
        "stale",
        "replayed",
        "no_key",
        "unauthentic_scmp",
    ];
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Unsigned => Self::Unsigned,
            Rejection::Stale => Self::Stale,
            Rejection::NoKey => Self::NoKey,
            Rejection::Forged => Self::BadTag,
            Rejection::Replayed => Self::Replayed,
        }
    }
}

pub struct Peer {
    pub name: String,
    pub config: PeerConfig,
    pub trust: Option<Trust>,
    /// Whether the keys were there when the supply last looked.
    pub has_keys: AtomicBool,
    health: Mutex<Health>,
    /// The health's choice, where the packet threads read it without a lock.
    pub choice: ArcSwapOption<Choice>,
    /// What the supply last offered.
    pub supplied: ArcSwap<Vec<Offer>>,
    /// What has been bought for it and delivered, also for later.
    pub bought: ArcSwap<Vec<Reservation>>,
    pub buying: ArcSwap<BuyingStatus>,
    pub reserved: Counter,
    pub best_effort: Counter,
    /// Matched a rule, and went as best effort because the reservation was full.
    pub excess: Counter,
    pub received: Counter,
    /// Frames that were taken without proof of their sender.
    pub unverified: Counter,
}

impl Peer {
    /// Whether what is sent to it now gets an authenticator.
    pub fn signs(&self) -> bool {
        self.trust.as_ref().is_some_and(|trust| trust.is_required || self.has_keys.load(Relaxed))
    }

    /// `flow` as this peer is to get it.
    pub fn sign(&self, flow: Flow) -> Result<Flow, FlowError> {
        match &self.trust {
            Some(trust) if self.signs() => flow.authenticated(&trust.session),
            _ => Ok(flow),
        }
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Site {
    pub address: ScionSocketAddr,
    pub prefixes: Vec<IpNet>,
    pub peers: Vec<Peer>,
    pub socket: Socket,
    pub device: Device,
    pub mtu: AtomicU16,
    pub refused: [Counter; Refusal::NAMES.len()],
    /// The keys of routers' messages, if only signed ones are heeded.
    pub scmp: Option<Scmp>,
    pub scmp_heeded: Counter,
    pub ledger: Ledger,
    pub budget: ArcSwapOption<BudgetStatus>,
    pub started: UnixTime,
    clock_offset: ClockOffset,
}

pub fn covers(prefixes: &[IpNet], ip: IpAddr) -> bool {
    prefixes.iter().any(|prefix| prefix.contains(&ip))
}

impl Site {
    pub fn new(
        config: &Config,
        socket: Socket,
        device: Device,
        keys: Option<Arc<dyn KeySource>>,
        clock_offset: ClockOffset,
    ) -> Self {
        let local = config.listen.addr();
        let peer = |(name, config): (&String, &PeerConfig)| Peer {
            name: name.clone(),
            config: config.clone(),
            trust: Trust::new(config.authentication, keys.as_ref(), [local, config.address.addr()]),
            has_keys: AtomicBool::new(false),
            health: Mutex::default(),
            choice: ArcSwapOption::empty(),
            supplied: ArcSwap::default(),
            bought: ArcSwap::default(),
            buying: ArcSwap::default(),
            reserved: Counter::default(),
            best_effort: Counter::default(),
            excess: Counter::default(),
            received: Counter::default(),
            unverified: Counter::default(),
        };
        let (address, prefixes, peers) =
            (config.listen, config.prefixes.clone(), config.peers.iter().map(peer).collect());
        Self {
            address,
            prefixes,
            peers,
            socket,
            device,
            mtu: LEAST_MTU.into(),
            refused: Default::default(),
            scmp: keys.filter(|_| config.authentic_scmp).map(|keys| Scmp::new(keys, local)),
            scmp_heeded: Counter::default(),
            ledger: Ledger::default(),
            budget: ArcSwapOption::empty(),
            started: UnixTime::from(SystemTime::now()) + clock_offset,
            clock_offset,
        }
    }

    pub fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.clock_offset
    }

    pub fn refuse(&self, refusal: Refusal) {
        self.refused[refusal as usize].count();
    }

    pub fn flow(&self, peer: &Peer, Choice { offer, reserved }: &Choice) -> Result<Flow, FlowError> {
        let reservations = if *reserved { &offer.reservations[..] } else { &[] };
        let stamp = offer.guarantee_in_use().filter(|_| *reserved).map_or(0, |guarantee| guarantee.added_len);
        peer.sign(Flow::new(self.address, peer.config.address, &offer.path, reservations)?.leaving(stamp))
    }

    /// Sends a probe or an answer. One that cannot be built or sent is as good as lost, which is what probes find.
    pub fn signal(
        &self,
        batch: &mut SendBatch,
        flow: Result<Flow, FlowError>,
        frame: Frame<'_>,
        next_hop: std::net::SocketAddr,
    ) {
        let mut bytes = Vec::new();
        frame.write(&mut bytes);
        match flow.and_then(|mut flow| batch.push_with(|buffer| flow.build(self.now(), &bytes, buffer))) {
            Ok(()) => drop(self.socket.send(batch, next_hop)),
            Err(error) => tracing::debug!("cannot build a probe: {error}"),
        }
    }
}
