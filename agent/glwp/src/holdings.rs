//! The paths on which this AS's hosts want a guarantee: what it holds, and when to ask again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fulmar_wire::glwp::{FRESHNESS, HopKey, HopValues, Outcome, Refusal, Stamper, Terms, check_route};
use fulmar_wire::{AsHop, InterfaceId, UnixTime};
use serde::{Deserialize, Serialize};

use crate::gma;
use crate::meter::Meter;

/// The most paths that a service keeps guarantees on.
pub const MAX_PATHS: usize = 1024;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_millis(3200);
/// After a refusal that no retry is likely to change.
const PAUSE: Duration = Duration::from_secs(10);
/// A little under what other ASes allow one source.
const REQUEST_INTERVAL: Duration = Duration::from_millis(125);
const REQUEST_BURST: Duration = Duration::from_millis(250);
/// A path without a guarantee is given up this long after a host last asked.
const PATIENCE: Duration = Duration::from_secs(60);

/// A guarantee, with its hop keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Guarantee {
    /// Its path.
    pub route: Vec<AsHop>,
    /// What each AS has contributed.
    pub values: Vec<HopValues>,
    /// Stamps its packets.
    pub stamper: Stamper,
    keys: Vec<HopKey>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    route: Vec<AsHop>,
    values: Vec<HopValues>,
    expiry: u32,
    #[serde(with = "hex")]
    keys: Vec<u8>,
}

impl From<Guarantee> for Stored {
    fn from(Guarantee { route, values, stamper, keys }: Guarantee) -> Self {
        Self {
            route,
            values,
            expiry: stamper.terms().expiry,
            keys: keys.iter().flat_map(|key| *key.expose()).collect(),
        }
    }
}

impl TryFrom<Stored> for Guarantee {
    type Error = Box<dyn std::error::Error>;

    fn try_from(Stored { route, values, expiry, keys }: Stored) -> Result<Self, Self::Error> {
        check_route(&route)?;
        if (values.len(), keys.len()) != (route.len(), 16 * route.len()) {
            return Err("a guarantee lacks the values or the key of an AS".into());
        }
        let terms = Terms::new(&route, gma::allocation(&values)?.bandwidth, expiry);
        Ok(Self::new(route, values, terms, keys.as_chunks().0.iter().copied().map(HopKey::from_bytes).collect()))
    }
}

impl Guarantee {
    pub(crate) fn new(route: Vec<AsHop>, values: Vec<HopValues>, terms: Terms, keys: Vec<HopKey>) -> Self {
        Self { route, values, stamper: Stamper::new(terms, &keys), keys }
    }

    /// Its terms.
    pub const fn terms(&self) -> &Terms {
        self.stamper.terms()
    }

    /// Whether every router still honours it, however its clock is off.
    pub(crate) fn is_live(&self, now: UnixTime) -> bool {
        now + FRESHNESS < self.terms().ends_at()
    }
}

/// From one AS, the interfaces settle a path. They are all that a packet shows of it.
pub type Interfaces = Vec<(InterfaceId, InterfaceId)>;

fn interfaces(route: &[AsHop]) -> Interfaces {
    route.iter().map(|hop| (hop.ingress, hop.egress)).collect()
}

#[derive(Default)]
struct Wish {
    held: Option<Arc<Guarantee>>,
    refusal: Option<(Outcome, Vec<HopValues>)>,
    used: UnixTime,
    /// When it was last asked for or answered, and how long after that to ask again.
    tried: UnixTime,
    pause: Duration,
    backoff: Duration,
}

impl Wish {
    fn live(&self, now: UnixTime) -> Option<&Arc<Guarantee>> {
        self.held.as_ref().filter(|held| held.is_live(now))
    }
}

#[derive(Default)]
pub struct Holdings {
    wishes: BTreeMap<Vec<AsHop>, Wish>,
    /// Of the paths that have had a guarantee, and whose ASes are therefore the real ones.
    routes: HashMap<Interfaces, Vec<AsHop>>,
    requests: Meter,
}

impl Holdings {
    /// What there is for a path, which is discovered and renewed from now on.
    pub fn want(&mut self, route: &[AsHop], now: UnixTime) -> (Outcome, Vec<HopValues>) {
        if self.wishes.len() >= MAX_PATHS && !self.wishes.contains_key(route) {
            return (Outcome::Declined, Vec::new());
        }
        let wish = self.wishes.entry(route.to_vec()).or_default();
        wish.used = now;
        match wish.live(now) {
            Some(held) => (Outcome::Held { kbps: held.terms().kbps, expiry: held.terms().expiry }, held.values.clone()),
            None => wish.refusal.clone().unwrap_or((Outcome::Pending, Vec::new())),
        }
    }

    pub fn is_wanted(&self, route: &[AsHop]) -> bool {
        self.wishes.contains_key(route)
    }

    /// The guarantee for a packet, which counts as a use.
    pub fn find(&mut self, interfaces: &Interfaces, now: UnixTime) -> Option<Arc<Guarantee>> {
        let wish = self.wishes.get_mut(self.routes.get(interfaces)?)?;
        wish.used = now;
        wish.live(now).cloned()
    }

    /// Keeps a guarantee, and renews it at half its life.
    pub fn hold(&mut self, guarantee: Guarantee, now: UnixTime) {
        let wish = self.wishes.entry(guarantee.route.clone()).or_insert_with(|| Wish { used: now, ..Wish::default() });
        self.routes.insert(interfaces(&guarantee.route), guarantee.route.clone());
        let pause = guarantee.terms().ends_at().since(now) / 2;
        *wish = Wish { held: Some(Arc::new(guarantee)), used: wish.used, tried: now, pause, ..Wish::default() };
    }

    pub fn refused(&mut self, route: &[AsHop], by: usize, reason: Refusal, values: Vec<HopValues>) {
        // One that comes late, after a later try has succeeded, changes nothing.
        if let Some(wish) = self.wishes.get_mut(route).filter(|wish| !wish.backoff.is_zero()) {
            wish.refusal = Some((Outcome::Refused { by: by as u8, reason }, values));
            if reason != Refusal::NotReady {
                wish.pause = PAUSE;
            }
        }
    }

    /// Gives up the paths that no host has used for a guarantee's `lifetime`.
    pub fn sweep(&mut self, lifetime: Duration, now: UnixTime) {
        let lasts = |wish: &Wish| if wish.held.is_some() { lifetime.max(PATIENCE) } else { PATIENCE };
        self.wishes.retain(|_, wish| now < wish.used + lasts(wish));
        self.routes.retain(|_, route| self.wishes.contains_key(route));
    }

    /// The path that has waited longest for a request, if one may go now.
    pub fn next_due(&mut self, now: UnixTime) -> Option<Vec<AsHop>> {
        if self.requests.backlog(now) > REQUEST_BURST {
            return None;
        }
        let due = self.wishes.iter_mut().filter(|(_, wish)| !now.is_within(wish.tried, wish.pause));
        let (route, wish) = due.min_by_key(|(_, wish)| wish.tried + wish.pause)?;
        wish.backoff = (2 * wish.backoff).clamp(FIRST_RETRY, LONGEST_RETRY);
        (wish.tried, wish.pause) = (now, wish.backoff);
        self.requests.charge(REQUEST_INTERVAL, now);
        Some(route.clone())
    }

    pub fn held(&self, now: UnixTime) -> impl Iterator<Item = &Arc<Guarantee>> {
        self.wishes.values().filter_map(move |wish| wish.live(now))
    }

    pub fn len(&self) -> usize {
        self.wishes.len()
    }
}
