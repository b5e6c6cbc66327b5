//! One AS's GLWP service, with no socket and no clock.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fulmar_wire::glwp::{Answer, Discovery, FRESHNESS, HopValues, Kind, Outcome, Page, Query, Refusal, is_fresh};
use fulmar_wire::{AsHop, Bandwidth, InterfaceId, IsdAs, UnixTime};
use serde::Serialize;

use crate::holdings::{Holdings, Interfaces};
use crate::meter::Meter;
use crate::neighbour::{Neighbour, Side};
use crate::turns::{self, Turns};
use crate::{Agreed, Dropped, Guarantee, Schedule, Site, discovery};

/// How often it looks at what falls due by time alone.
const TICK: Duration = Duration::from_millis(50);
/// The most that headers add to a message on a link.
const MESSAGE_OVERHEAD: u64 = 200;
/// Half of what a router lets an allowance send at once.
const LINK_BURST: Duration = Duration::from_millis(50);
/// The state is stored about this often in a guarantee's lifetime, and a change of matrix ends so much later.
const SAVES_PER_LIFETIME: u32 = 64;

/// An AS's side of discovery: for other sources, for its own hosts, and towards its neighbours.
pub struct Node {
    site: Site,
    schedule: Schedule,
    neighbours: BTreeMap<InterfaceId, Neighbour>,
    /// What our messages have taken of each link's allowance.
    links: BTreeMap<InterfaceId, Meter>,
    turns: Turns,
    holdings: Holdings,
    outbox: VecDeque<(InterfaceId, Vec<u8>)>,
    ticked: UnixTime,
    has_news: (bool, bool),
    counts: BTreeMap<&'static str, u64>,
}

/// How a service fares.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// How many paths its hosts want a guarantee on.
    pub wanted: usize,
    /// On how many it has one.
    pub held: usize,
    /// Each link that takes part.
    pub neighbours: Vec<NeighbourStatus>,
    /// Discoveries and announcements, by what became of them here.
    pub messages: BTreeMap<&'static str, u64>,
}

/// Where a service stands with one neighbour.
#[derive(Clone, Debug, Serialize)]
pub struct NeighbourStatus {
    /// The link.
    pub interface: InterfaceId,
    /// The AS behind it.
    pub isd_as: IsdAs,
    /// Whether each has the other's announcement.
    pub ready: bool,
    /// Whether its latest hop values differed from that.
    pub inconsistent: bool,
}

const fn refusal_name(reason: Refusal) -> &'static str {
    ["too_small", "inconsistent", "not_ready", "policy"][reason as usize - 1]
}

impl Node {
    /// A service that goes on from what was stored.
    pub fn new(site: Site, agreed: Agreed, guarantees: Vec<Guarantee>, now: UnixTime) -> Self {
        let refusals = [Refusal::TooSmall, Refusal::Inconsistent, Refusal::NotReady, Refusal::Policy].map(refusal_name);
        let names = ["forwarded", "granted", "obtained"].into_iter().chain(refusals).chain(Dropped::NAMES);
        let mut node = Self {
            site,
            schedule: agreed.schedule,
            neighbours: agreed.heard.into_iter().map(|(link, heard)| (link, Neighbour::with(Some(heard)))).collect(),
            links: BTreeMap::new(),
            turns: Turns::default(),
            holdings: Holdings::default(),
            outbox: VecDeque::new(),
            ticked: UnixTime::default(),
            has_news: (false, false),
            counts: names.map(|name| (name, 0)).collect(),
        };
        guarantees.into_iter().filter(|it| it.is_live(now)).for_each(|guarantee| node.holdings.hold(guarantee, now));
        node.follow_site(now);
        node
    }

    /// Takes other links, keys or another matrix.
    pub fn reload(&mut self, site: Site, now: UnixTime) {
        self.site = site;
        self.follow_site(now);
    }

    fn follow_site(&mut self, now: UnixTime) {
        let site = &self.site;
        self.neighbours.retain(|&link, it| it.heard.as_ref().is_some_and(|heard| site.leads_to(link, heard.neighbour)));
        self.follow_matrix(now);
        self.tell_neighbours();
    }

    fn follow_matrix(&mut self, now: UnixTime) -> bool {
        let has_moved = self.schedule.follow(&self.site.matrix, self.site.not_before, now);
        self.has_news.0 |= has_moved;
        has_moved
    }

    fn tell_neighbours(&mut self) {
        for &link in self.site.links.keys() {
            self.neighbours.entry(link).or_default().tell(self.schedule.target().cells(link));
        }
    }

    /// What it was given.
    pub const fn site(&self) -> &Site {
        &self.site
    }

    /// Where its matrix stands.
    pub const fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Takes a message that came over a one-hop path by `interface`.
    pub fn receive(&mut self, interface: InterfaceId, bytes: &[u8], now: UnixTime) {
        let outcome = if Page::is_one(bytes) {
            self.hear(interface, bytes, now)
        } else {
            discovery::check(&self.site, interface, bytes, now).and_then(|it| self.turns.push(interface, it, now))
        };
        outcome.unwrap_or_else(|why| self.count_dropped(why));
    }

    /// Answers a host, and begins to discover its path if need be.
    pub fn answer(&mut self, Query { token, route }: &Query, now: UnixTime) -> Answer {
        let is_ours = route.first().is_some_and(|first| first.isd_as == self.site.isd_as);
        let (outcome, values) = if is_ours { self.holdings.want(route, now) } else { (Outcome::Declined, Vec::new()) };
        Answer { token: *token, outcome, values }
    }

    /// The guarantee of the path that a host's packet takes, by each AS's ingress and egress.
    pub fn guarantee(&mut self, interfaces: &Interfaces, now: UnixTime) -> Option<Arc<Guarantee>> {
        self.holdings.find(interfaces, now)
    }

    /// The messages to send now, each with its link. Store the [`news`](Self::news) first.
    pub fn poll(&mut self, now: UnixTime) -> Vec<(InterfaceId, Vec<u8>)> {
        if !now.is_within(self.ticked, TICK) {
            self.ticked = now;
            self.tick(now);
        }
        while let Some(message) = self.next_turn(now) {
            self.take_turn(message, now).unwrap_or_else(|why| self.count_dropped(why));
        }
        self.outbox.drain(..).collect()
    }

    /// How soon to poll again, if nothing arrives.
    pub fn patience(&self) -> Duration {
        if self.turns.is_empty() { TICK } else { TICK / 10 }
    }

    /// What has to be stored since it was last asked: the matrices, and the guarantees that it holds.
    pub fn news(&mut self, now: UnixTime) -> (Option<Agreed>, Option<Vec<Guarantee>>) {
        let (matrices, guarantees) = std::mem::take(&mut self.has_news);
        let heard = || self.neighbours.iter().filter_map(|(&link, it)| Some((link, it.heard.clone()?))).collect();
        (
            matrices.then(|| Agreed { schedule: self.schedule.clone(), heard: heard() }),
            guarantees.then(|| self.holdings.held(now).map(|it| Guarantee::clone(it)).collect()),
        )
    }

    /// How it fares.
    pub fn status(&self, now: UnixTime) -> Status {
        let neighbours =
            self.site.links.iter().zip(self.neighbours.values()).map(|((&interface, link), it)| NeighbourStatus {
                interface,
                isd_as: link.neighbour,
                ready: it.is_ready(),
                inconsistent: it.is_inconsistent,
            });
        let mut messages = self.counts.clone();
        *messages.entry(Dropped::NAMES[Dropped::OverLimit as usize]).or_default() += self.turns.lost;
        let (wanted, held) = (self.holdings.len(), self.holdings.held(now).count());
        Status { wanted, held, neighbours: neighbours.collect(), messages }
    }

    fn tick(&mut self, now: UnixTime) {
        if self.follow_matrix(now) {
            self.tell_neighbours();
        }
        self.turns.sweep(now);
        self.holdings.sweep(self.site.lifetime, now);
        let switch = self.schedule.switch();
        let due = self.neighbours.iter_mut().map(|(&link, neighbour)| (link, neighbour.announce(link, switch, now)));
        for (link, pages) in due.collect::<Vec<_>>() {
            pages
                .iter()
                .try_for_each(|page| self.send_page(link, page, now))
                .unwrap_or_else(|why| self.count_dropped(why));
        }
        if let Some(route) = self.holdings.next_due(now) {
            let request = Discovery::new(&route, (now + self.site.lifetime).wire_secs(), now);
            self.turns.push(InterfaceId::INTERNAL, request, now).unwrap_or_else(|why| self.count_dropped(why));
        }
    }

    fn hear(&mut self, interface: InterfaceId, bytes: &[u8], now: UnixTime) -> Result<(), Dropped> {
        let page = Page::parse(bytes).map_err(|_| Dropped::Malformed)?;
        let link = self.site.links.get(&interface).zip(self.neighbours.get_mut(&interface));
        let ((link, neighbour), of) = (link.ok_or(Dropped::WrongLink)?, page.of);
        if !is_fresh(of.time, now) {
            return Err(Dropped::Stale);
        } else if !self.site.keys_from(link.neighbour, of.time).any(|key| Page::is_authentic(bytes, &key)) {
            return Err(Dropped::Forged);
        } else if page.cells.is_none() {
            return (of.interface == interface).then(|| neighbour.acknowledged(&of)).ok_or(Dropped::WrongLink);
        }
        let before = neighbour.heard.clone();
        let is_whole = neighbour.hear(link.neighbour, page, now)?;
        self.has_news.0 |= neighbour.heard != before;
        if is_whole { self.send_page(interface, &Page { of, number: 0, cells: None }, now) } else { Ok(()) }
    }

    fn send_page(&mut self, interface: InterfaceId, page: &Page, now: UnixTime) -> Result<(), Dropped> {
        let link = self.site.links.get(&interface).ok_or(Dropped::WrongLink)?;
        let key = self.site.key_to(link.neighbour, page.of.time).map_err(|_| Dropped::NoKey)?;
        self.send(interface, page.encode(&key), now);
        Ok(())
    }

    fn send(&mut self, interface: InterfaceId, message: Vec<u8>, now: UnixTime) {
        let Some(link) = self.site.links.get(&interface) else { return self.count_dropped(Dropped::WrongLink) };
        let nanos = (message.len() as u64 + MESSAGE_OVERHEAD) * 8_000_000_000 / link.allowance.bps().max(1);
        self.links.entry(interface).or_default().charge(Duration::from_nanos(nanos), now);
        self.outbox.push_back((interface, message));
    }

    fn next_turn(&mut self, now: UnixTime) -> Option<Discovery> {
        let interval = |(interface, is_outward)| {
            let weight =
                |link| Some(self.schedule.values(link, link)).map_or(0, |it| if is_outward { it.div } else { it.con });
            let all = self.site.links.keys().copied().chain([InterfaceId::INTERNAL]);
            turns::interval(weight(interface), all.map(|link| u128::from(weight(link))).sum())
        };
        let has_room = |link| self.links.get(&link).is_none_or(|meter| meter.backlog(now) <= LINK_BURST);
        self.turns.pop(interval, has_room, now)
    }

    fn take_turn(&mut self, mut message: Discovery, now: UnixTime) -> Result<(), Dropped> {
        let (at, hop) = (message.receiver, message.entries[message.receiver].hop);
        let outcome = match message.kind {
            Kind::Refusal if at == 0 => {
                let reason = discovery::reason(&self.site, &message)?;
                self.holdings.refused(&message.route(), message.refuser, reason, message.values());
                return Ok(());
            }
            Kind::Refusal => {
                self.pass_on(message, hop.ingress, at - 1, "forwarded", now);
                return Ok(());
            }
            Kind::Request => match self.go_out(&mut message, now) {
                Ok(()) if hop.egress.is_internal() => self.come_back(&message, now),
                Ok(()) => {
                    self.pass_on(message, hop.egress, at + 1, "forwarded", now);
                    return Ok(());
                }
                Err(reason) => Err(reason),
            },
            Kind::Reply if message.entries[at].values != self.values(hop) => return Err(Dropped::Outdated),
            Kind::Reply if at == 0 && !self.holdings.is_wanted(&message.route()) => return Err(Dropped::Outdated),
            Kind::Reply => self.come_back(&message, now),
        };
        if at == 0 {
            return self.conclude(&message, outcome, now);
        }
        discovery::answer(&self.site, &mut message, outcome)?;
        self.pass_on(message, hop.ingress, at - 1, outcome.map_or_else(refusal_name, |_| "granted"), now);
        Ok(())
    }

    fn values(&self, hop: AsHop) -> HopValues {
        self.schedule.values(hop.ingress, hop.egress)
    }

    /// Algorithm 1 on the way out, from line 16.
    fn go_out(&mut self, message: &mut Discovery, now: UnixTime) -> Result<(), Refusal> {
        let (hop, next) = (message.entries[message.receiver].hop, message.entries.get(message.receiver + 1));
        let (values, expiry) = (self.values(hop), UnixTime::from_secs(message.expiry.into()));
        let leads_on = next.is_none_or(|next| self.site.leads_to(hop.egress, next.hop.isd_as));
        if !leads_on || values.m == 0 || expiry > now + self.site.lifetime + FRESHNESS {
            return Err(Refusal::Policy);
        }
        // Whatever the outcome, a neighbour may come to count on these values for so long.
        self.has_news.0 |= self.schedule.promise(expiry, self.site.lifetime / SAVES_PER_LIFETIME);
        discovery::contribute(&self.site, message, values)?;
        discovery::allocation(message)?;
        let mut links = [hop.ingress, hop.egress].into_iter().filter_map(|link| self.neighbours.get(&link));
        if links.all(Neighbour::is_ready) { Ok(()) } else { Err(Refusal::NotReady) }
    }

    /// Algorithm 1 on the way back, from line 30.
    fn come_back(&mut self, message: &Discovery, now: UnixTime) -> Result<Bandwidth, Refusal> {
        let (at, hop) = (message.receiver, message.entries[message.receiver].hop);
        let (allocation, expiry) = (discovery::allocation(message)?, UnixTime::from_secs(message.expiry.into()));
        // The ASes after us could make up a reply to a request that we never saw, if the source is with them.
        if expiry > now + self.site.lifetime + FRESHNESS {
            return Err(Refusal::Policy);
        }
        self.has_news.0 |= self.schedule.promise(expiry, self.site.lifetime / SAVES_PER_LIFETIME);
        for (side, link, position) in
            [(Side::Before, hop.ingress, at.wrapping_sub(1)), (Side::After, hop.egress, at + 1)]
        {
            let Some(entry) = message.entries.get(position) else { continue };
            let neighbour = self.neighbours.get_mut(&link).filter(|_| self.site.leads_to(link, entry.hop.isd_as));
            let neighbour = neighbour.ok_or(Refusal::Policy)?;
            let heard = neighbour.heard.as_mut().ok_or(Refusal::NotReady)?;
            // Noting more than was granted would wrong an honest neighbour, so a restart may forget one step of it.
            let step = |time: UnixTime| {
                u64::from(time.wire_secs()) / (self.site.lifetime / SAVES_PER_LIFETIME).as_secs().max(1)
            };
            let (before, verdict) = (step(heard.granted), heard.judge(side, entry, expiry, now));
            self.has_news.0 |= step(heard.granted) != before;
            let is_inconsistent = verdict == Err(Refusal::Inconsistent);
            if is_inconsistent && !neighbour.is_inconsistent {
                tracing::warn!(
                    "glwp: {} gives other hop values than it has announced on interface {link}",
                    entry.hop.isd_as
                );
            }
            neighbour.is_inconsistent = is_inconsistent;
            verdict?;
        }
        Ok(allocation)
    }

    /// At the source.
    fn conclude(
        &mut self,
        message: &Discovery,
        outcome: Result<Bandwidth, Refusal>,
        now: UnixTime,
    ) -> Result<(), Dropped> {
        match outcome {
            Ok(allocation) => {
                let (terms, keys) = discovery::open(&self.site, message, allocation)?;
                self.holdings.hold(Guarantee::new(message.route(), message.values(), terms, keys), now);
                self.has_news.1 = true;
            }
            Err(reason) => self.holdings.refused(&message.route(), 0, reason, message.values()),
        }
        self.count(outcome.map_or_else(refusal_name, |_| "obtained"));
        Ok(())
    }

    fn pass_on(
        &mut self,
        message: Discovery,
        link: InterfaceId,
        receiver: usize,
        outcome: &'static str,
        now: UnixTime,
    ) {
        self.count(outcome);
        self.send(link, Discovery { receiver, ..message }.encode(), now);
    }

    fn count(&mut self, outcome: &'static str) {
        *self.counts.entry(outcome).or_default() += 1;
    }

    pub(crate) fn count_dropped(&mut self, why: Dropped) {
        self.count(Dropped::NAMES[why as usize]);
    }
}
