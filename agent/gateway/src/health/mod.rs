//! Which path to a peer is used, and whether with its reservations. It has no socket and no clock.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fulmar_endhost::Guarantee;
use fulmar_wire::{InterfaceId, IsdAs};
use serde::{Deserialize, Serialize};

use crate::locate::Locator;
use crate::supply::Offer;

/// A path is left after this long without an answer. Best-effort probes are lost in a flood, so it is many probes.
const SILENCE: Duration = Duration::from_secs(3);
/// So long is enough once a router has said that the path is down. Anybody can say so, so that alone is not.
const SILENCE_IF_REPORTED: Duration = Duration::from_millis(400);
/// Reserved packets are given up once plain probes have been answered for this long and reserved ones have not.
const RESERVED_SILENCE: Duration = Duration::from_secs(2);
/// A better path is taken once it has answered for this long.
const PROBATION: Duration = Duration::from_secs(10);

/// How a peer is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// What the rules choose goes over reservations.
    Reserved,
    /// There are none for the path, so it goes over the path's guarantee.
    Guaranteed,
    /// There is neither.
    BestEffort,
    /// There is either, but those packets do not get through, so all goes over the standard path.
    Fallback,
    /// No path is answered. Packets are sent all the same.
    Unreachable,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 5] = [Self::Reserved, Self::Guaranteed, Self::BestEffort, Self::Fallback, Self::Unreachable];
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// How packets are to be sent.
#[derive(Clone, Debug)]
pub struct Choice {
    pub offer: Arc<Offer>,
    /// Whether over the reservations or the guarantee.
    pub reserved: bool,
}

impl Choice {
    /// The guarantee that they take, if any.
    pub fn guarantee(&self) -> Option<Guarantee> {
        self.offer.guarantee_in_use().filter(|_| self.reserved)
    }

    pub fn next_hop(&self) -> SocketAddr {
        self.guarantee().map_or(self.offer.path.next_hop(), |guarantee| guarantee.relay)
    }
}

struct Route {
    offer: Arc<Offer>,
    /// What its probes carry, with the lowest bit set on reserved ones. Random, so only who is on the path can answer.
    token: u64,
    heard: Option<Instant>,
    reported_down: bool,
    alive_since: Option<Instant>,
    /// The first answer to a plain probe since the last to a reserved one.
    only_plain_since: Option<Instant>,
    fallback: Option<Locator>,
}

impl Route {
    fn is_alive(&self, now: Instant) -> bool {
        self.heard.is_some_and(|heard| now < heard + if self.reported_down { SILENCE_IF_REPORTED } else { SILENCE })
    }

    /// A route whose reservations fail still beats one with none, since only the route in use tries them again.
    fn merit(&self) -> (usize, bool, bool, Reverse<usize>) {
        let working = if self.fallback.is_some() { 0 } else { self.offer.reservations.len() };
        (
            working,
            !self.offer.reservations.is_empty(),
            self.offer.guarantee_in_use().is_some(),
            Reverse(self.offer.path.ases().len()),
        )
    }
}

/// The routes to one peer. The first is in use, and only it ever carries reservations: whoever sees reserved packets
/// can use up their reservation, so no AS off that path may see any.
#[derive(Default)]
pub struct Health {
    routes: Vec<Route>,
    pub path_changes: u64,
    pub renewals: u64,
}

impl Health {
    /// Takes what the supply has now, best first. A route that was known keeps its history.
    pub fn offer(&mut self, mut offers: Vec<Offer>) {
        let in_use = self.routes.first().map(|route| route.token);
        self.routes.retain_mut(|route| {
            let Some(at) = offers.iter().position(|offer| offer.path.ases() == route.offer.path.ases()) else {
                return false;
            };
            let offer = offers.remove(at);
            let is_same = offer.is_same(&route.offer);
            if !is_same || offer.guarantee != route.offer.guarantee {
                self.renewals += u64::from(!is_same && Some(route.token) == in_use);
                route.offer = Arc::new(offer);
            }
            true
        });
        self.routes.extend(offers.into_iter().map(|offer| Route {
            offer: Arc::new(offer),
            token: rand::random::<u64>() & !1,
            heard: None,
            reported_down: false,
            alive_since: None,
            only_plain_since: None,
            fallback: None,
        }));
        self.path_changes += u64::from(in_use.is_some() && in_use != self.routes.first().map(|route| route.token));
    }

    /// Takes an answer to a probe.
    pub fn answered(&mut self, token: u64, now: Instant) {
        let Some(at) = self.routes.iter().position(|route| route.token == token & !1) else { return };
        let route = &mut self.routes[at];
        if !route.is_alive(now) {
            (route.alive_since, route.only_plain_since) = (Some(now), None);
        }
        (route.heard, route.reported_down) = (Some(now), false);
        if token & 1 == 1 || !route.offer.is_protected() {
            (route.only_plain_since, route.fallback) = (None, None);
        } else if at != 0 {
            route.only_plain_since = None;
        } else if now >= *route.only_plain_since.get_or_insert(now) + RESERVED_SILENCE {
            route.fallback.get_or_insert_default();
        }
    }

    /// Whether `token` is that of one of its probes.
    pub fn has_asked(&self, token: u64) -> bool {
        self.routes.iter().any(|route| route.token == token & !1)
    }

    /// Takes a router's word that an interface is down. The next answer overrules it.
    pub fn interface_down(&mut self, isd_as: IsdAs, interface: InterfaceId) {
        for route in &mut self.routes {
            if route.offer.path.ases().iter().any(|hop| hop.isd_as == isd_as && hop.egress == interface) {
                route.reported_down = true;
            }
        }
    }

    /// Moves to another route if this one has failed or a better one has proved itself.
    pub fn review(&mut self, now: Instant) {
        let Some(current) = self.routes.first() else { return };
        let proved = |route: &Route| route.alive_since.is_some_and(|since| now >= since + PROBATION);
        let candidates = self.routes.iter().enumerate().skip(1).filter(|(_, route)| {
            route.is_alive(now) && (!current.is_alive(now) || (route.merit() > current.merit() && proved(route)))
        });
        if let Some((best, _)) = candidates.rev().max_by_key(|(_, route)| route.merit()) {
            self.routes.swap(0, best);
            self.path_changes += 1;
        }
    }

    pub fn choice(&self) -> Option<Choice> {
        let route = self.routes.first()?;
        let reserved = route.offer.is_protected() && route.fallback.is_none();
        Some(Choice { offer: Arc::clone(&route.offer), reserved })
    }

    pub fn state(&self, now: Instant) -> State {
        match self.routes.first().filter(|route| route.is_alive(now)) {
            None => State::Unreachable,
            Some(route) if !route.offer.is_protected() => State::BestEffort,
            Some(route) if route.fallback.is_some() => State::Fallback,
            Some(route) if route.offer.reservations.is_empty() => State::Guaranteed,
            Some(_) => State::Reserved,
        }
    }

    pub fn route_count(&self) -> usize {
        self.routes.len()
    }

    /// A round of probes: a plain one on each route, and a reserved one on the route in use. Each with its token.
    pub fn probes(&self) -> Vec<(Choice, u64)> {
        let probe = |route: &Route, reserved| {
            (Choice { offer: Arc::clone(&route.offer), reserved }, route.token | u64::from(reserved))
        };
        let reserved = self.routes.first().filter(|route| route.offer.is_protected());
        reserved
            .map(|route| probe(route, true))
            .into_iter()
            .chain(self.routes.iter().map(|route| probe(route, false)))
            .collect()
    }

    /// While reserved packets vanish: the search for where.
    pub fn locator(&mut self) -> Option<(&Offer, &mut Locator)> {
        // No router drops a packet for its guarantee.
        let route = self.routes.first_mut().filter(|route| !route.offer.reservations.is_empty())?;
        Some((&route.offer, route.fallback.as_mut()?))
    }
}

#[cfg(test)]
mod tests;
