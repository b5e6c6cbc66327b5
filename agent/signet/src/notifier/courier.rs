//! Sending each notification until it is proved or its time is up. There is no socket here and no clock.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use fulmar_chain::Address;
use fulmar_endhost::{Flow, FlowError, FlowOptions};
use fulmar_keys::drkey::{Epoch, KeyId, KeyKind, KeySource, Protocol};
use fulmar_wire::drkey::HostKey;
use fulmar_wire::signet::{MAX_PACKET_LEN, Message, Notification, Receipt, Tag};
use fulmar_wire::spao::Spao;
use fulmar_wire::{IsdAs, Packet, ScionSocketAddr, UnixTime};

use super::choice::{candidates, ranked};
use super::{Duty, Proof, Route, Routes, Witness};

/// The pause before the first retry, in milliseconds. It doubles, up to a share of the SLA.
const FIRST_PAUSE: u64 = 100;
const LEAST_PAUSE: u64 = 20;
/// How many of a duty's latest requests can still be answered.
const REMEMBERED: usize = 64;

/// The subscription, the event and the address.
type Name = (Address, Address, ScionSocketAddr);

struct Errand {
    duty: Duty,
    due: u64,
    attempts: u32,
    requests: VecDeque<Tag>,
}

/// What a courier has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Notifications sent, with retries and without probes.
    pub sent: u64,
    /// Duties whose time ran out with no proof.
    pub unproved: u64,
    /// Packets that were no valid receipt for an open request.
    pub ignored: u64,
    /// Why the last attempt sent nothing.
    pub obstacle: Option<String>,
}

/// The duties in hand.
pub struct Courier {
    from: ScionSocketAddr,
    keys: Arc<dyn KeySource>,
    routes: Routes,
    /// The witnesses that are asked only as a last resort.
    pub avoided: HashSet<Address>,
    /// What it has done.
    pub tally: Tally,
    errands: HashMap<Name, Errand>,
    agenda: BTreeSet<(u64, Name)>,
    /// A request's tag does not cover the subscription, so those with one address can share it.
    requests: HashMap<Tag, Vec<(Name, Witness)>>,
    counter: u32,
}

/// The DRKey that authenticates requests from `host` to the AS `witness`, and its receipts.
pub(super) fn key_id(witness: IsdAs, host: ScionSocketAddr, epoch: Epoch) -> KeyId {
    let kind = KeyKind::AsHost { src: witness, dst: host.isd_as, dst_host: host.addr().host };
    KeyId { protocol: Protocol::SIGNET, epoch, kind }
}

impl Courier {
    /// A courier that sends from `from`.
    pub fn new(from: ScionSocketAddr, keys: Arc<dyn KeySource>) -> Self {
        let (routes, avoided, tally, errands, agenda, requests) = Default::default();
        Self { from, keys, routes, avoided, tally, errands, agenda, requests, counter: 0 }
    }

    /// How many duties are in hand.
    pub fn pending(&self) -> usize {
        self.errands.len()
    }

    /// When [`poll`](Self::poll) next has something to do, in Unix milliseconds.
    pub fn next_due(&self) -> Option<u64> {
        self.agenda.first().map(|&(due, _)| due)
    }

    /// Takes up the ways to the recipients. What has waited for one is due at once.
    pub fn set_routes(&mut self, routes: Routes, now: UnixTime) {
        let old = std::mem::replace(&mut self.routes, routes);
        let has = |routes: &Routes, to: &IsdAs| routes.get(to).is_some_and(|routes| !routes.is_empty());
        if self.routes.keys().any(|to| has(&self.routes, to) && !has(&old, to)) {
            for (&name, errand) in self.errands.iter_mut().filter(|((.., to), _)| !has(&old, &to.isd_as)) {
                self.agenda.remove(&(errand.due, name));
                (errand.due, errand.attempts) = (now.as_millis(), 0);
                self.agenda.insert((errand.due, name));
            }
        }
    }

    /// Takes a duty on. For one that is in hand, it only learns which proofs there are.
    pub fn assign(&mut self, duty: Duty, now: UnixTime) {
        let name = (duty.subscription, duty.notice.event, duty.to);
        if let Some(errand) = self.errands.get_mut(&name) {
            errand.duty = duty;
            return;
        }
        self.agenda.insert((now.as_millis(), name));
        self.errands.insert(name, Errand { duty, due: now.as_millis(), attempts: 0, requests: VecDeque::new() });
    }

    /// The next packet that is due, and the router to send it to.
    pub fn poll(&mut self, now: UnixTime) -> Option<(Vec<u8>, SocketAddr)> {
        let now_ms = now.as_millis();
        while self.next_due()? <= now_ms {
            let (_, name) = self.agenda.pop_first()?;
            let mut errand = self.errands.remove(&name)?;
            if self.is_done(&errand) || now_ms > *errand.duty.in_time().end() {
                self.retire(name, &errand);
                continue;
            }
            let attempt = self.attempt(name, &mut errand, now);
            let share = if errand.duty.proved.is_empty() && !errand.duty.notice.is_probe() { 16 } else { 4 };
            errand.due =
                now_ms + (FIRST_PAUSE << errand.attempts.min(16)).min(errand.duty.sla / share).max(LEAST_PAUSE);
            errand.attempts = errand.attempts.saturating_add(1);
            self.agenda.insert((errand.due, name));
            self.errands.insert(name, errand);
            self.tally.obstacle = attempt.as_ref().err().cloned();
            if attempt.is_ok() {
                return attempt.ok();
            }
        }
        None
    }

    /// The proofs in a packet: none, unless it is a witness's receipt for a request of ours, with a stamp that counts.
    pub fn receive(&mut self, bytes: &[u8], now: UnixTime) -> Vec<Proof> {
        let mut proofs = Vec::new();
        if let Some(Receipt { request, ts, tag }) = self.authentic(bytes, now) {
            for (name, witness) in self.requests.remove(&request).unwrap_or_default() {
                let Some(Errand { duty, .. }) = self.errands.get_mut(&name) else { continue };
                let is_committable = now.as_millis() < witness.schedule.release(witness.schedule.key_at(ts));
                if duty.in_time().contains(&ts) && is_committable && !duty.proved.contains(&witness.id) {
                    duty.proved.push(witness.id);
                    let (subscription, notice, to) = (duty.subscription, Arc::clone(&duty.notice), duty.to);
                    proofs.push(Proof { subscription, notice, to, witness, ts, tag });
                }
                if self.is_done(&self.errands[&name])
                    && let Some(errand) = self.errands.remove(&name)
                {
                    self.agenda.remove(&(errand.due, name));
                    self.retire(name, &errand);
                }
            }
        }
        self.tally.ignored += u64::from(proofs.is_empty());
        proofs
    }

    fn authentic(&self, bytes: &[u8], now: UnixTime) -> Option<Receipt> {
        let packet = Packet::parse(bytes).ok()?;
        let receipt = Receipt::parse(packet.udp().ok()?.payload).ok()?;
        let (_, witness) = self.requests.get(&receipt.request)?.first()?;
        let key = self.keys.get(&key_id(witness.isd_as, self.from, Spao::find(&packet)?.epoch(now)?)).ok()?;
        Receipt::is_authentic(&packet, &key.into()).then_some(receipt)
    }

    fn routes_for(&self, duty: &Duty) -> Option<&Arc<[Route]>> {
        self.routes.get(&duty.to.isd_as).filter(|routes| !routes.is_empty())
    }

    fn is_done(&self, Errand { duty, attempts, .. }: &Errand) -> bool {
        let none_left = |routes: &Arc<[Route]>| candidates(duty, routes, &self.avoided, *attempts).is_empty();
        !duty.proved.is_empty() && self.routes_for(duty).is_some_and(none_left)
    }

    fn retire(&mut self, name: Name, Errand { duty, requests, .. }: &Errand) {
        requests.iter().for_each(|tag| self.forget(name, tag));
        if duty.proved.is_empty() && !duty.notice.is_probe() {
            self.tally.unproved += 1;
            let (subscription, event) = (duty.subscription, duty.notice.event);
            tracing::warn!(%subscription, %event, "no witness answered within the SLA, so a challenge would succeed");
        }
    }

    fn forget(&mut self, name: Name, tag: &Tag) {
        if let Some(waiting) = self.requests.get_mut(tag) {
            waiting.retain(|(other, _)| *other != name);
            if waiting.is_empty() {
                self.requests.remove(tag);
            }
        }
    }

    /// Builds a packet with fresh requests, for the next of the routes that can take it.
    fn attempt(&mut self, name: Name, errand: &mut Errand, now: UnixTime) -> Result<(Vec<u8>, SocketAddr), String> {
        let (duty, to) = (&errand.duty, errand.duty.to.isd_as);
        let routes =
            Arc::clone(self.routes_for(duty).ok_or_else(|| format!("no path to {to} through a witness is known"))?);
        let mut obstacle = format!("no path to {to} crosses a witness of subscription {}", duty.subscription);
        let (message, mut slots) = (Message::new(self.from, duty.to, &duty.notice.payload), HashMap::new());
        let mut wanted = candidates(duty, &routes, &self.avoided, errand.attempts);
        wanted.retain(|&Witness { isd_as, .. }| {
            let key = self.keys.get(&key_id(isd_as, self.from, Epoch::at(now)));
            let key = key.map_err(|error| obstacle = format!("there is no DRKey from the witness {isd_as}: {error}"));
            key.map(|key| slots.insert(isd_as, message.request(isd_as, &HostKey::from(key), now.as_millis()))).is_ok()
        });

        let ranked = ranked(&routes, &wanted);
        let first = errand.attempts as usize % ranked.len().max(1);
        // A router that does not know Hummingbird drops its paths, so from the third silent round every other is plain.
        let round = errand.attempts as usize / ranked.len().max(1);
        let is_plain = duty.proved.is_empty() && round >= 2 && round.is_multiple_of(2);
        for (route, asked) in ranked.iter().cycle().skip(first).take(ranked.len()) {
            let slots: Vec<_> = asked.iter().map(|witness| slots[&witness.isd_as]).collect();
            let build = |reservations| {
                let options = FlowOptions { first_counter: self.counter, ..FlowOptions::default() };
                let flow = Flow::with_options(self.from, duty.to, &route.path, reservations, options)?;
                let mut packet = [0; MAX_PACKET_LEN];
                let mut flow = flow.with_hop_by_hop(&Notification::extension(&slots)?)?;
                flow.build(now, &duty.notice.payload, &mut packet).map(|len| packet[..len].to_vec())
            };
            // Flyovers can make a packet too long, and best effort is better than nothing.
            let reservations = if is_plain { &[][..] } else { &route.reservations };
            let built: Result<_, FlowError> = build(reservations).or_else(|_| build(&[]));
            let Ok(packet) = built.map_err(|error| obstacle = format!("towards {to}: {error}")) else { continue };
            for (slot, &witness) in slots.iter().zip(asked) {
                self.requests.entry(slot.tag).or_default().push((name, witness));
                errand.requests.push_back(slot.tag);
            }
            let surplus = errand.requests.len().saturating_sub(REMEMBERED);
            errand.requests.drain(..surplus).for_each(|tag| self.forget(name, &tag));
            self.counter = self.counter.wrapping_add(1);
            self.tally.sent += u64::from(!duty.notice.is_probe());
            return Ok((packet, route.path.next_hop()));
        }
        Err(obstacle)
    }
}
