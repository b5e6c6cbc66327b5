//! One relay's protocol: frames and clients' payloads in, frames and deliveries out.

mod clients;
mod receive;
mod transmit;

use std::collections::BTreeMap;
use std::time::Duration;

use fulmar_wire::UnixTime;

use self::clients::Sending;
pub use self::clients::{Options, SendError, Service};
pub use self::transmit::Lane;
use self::transmit::Neighbour;
use crate::frame::{Ack, LinkState, Signed};
use crate::inbox::Inbox;
use crate::link_states::LinkStates;
use crate::reliable::{self, Flow};
use crate::seen::Seen;
use crate::{Counts, Identity, LinkStatus, PublicKey, Refusal, RelayId, RelayStatus, Topology};

/// The least time between a relay's link states, and between its acks while a window has room.
const UPDATE_INTERVAL: Duration = Duration::from_millis(150);

/// A relay, with no socket and no clock.
pub struct Node {
    me: RelayId,
    identity: Identity,
    incarnation: u64,
    admin: PublicKey,
    topology: Signed<Topology>,
    /// Those whose link is up.
    neighbours: BTreeMap<RelayId, Neighbour>,
    states: LinkStates,
    /// Each source's latest incarnation, and which of its Priority messages have come.
    seen: BTreeMap<RelayId, (u64, Seen)>,
    acks: BTreeMap<RelayId, Signed<Ack>>,
    /// By source and destination.
    flows: BTreeMap<(RelayId, RelayId), Flow>,
    sending: BTreeMap<RelayId, Sending>,
    /// The last row of each source that has left the topology, so that nothing is delivered again if it comes back.
    parked: BTreeMap<RelayId, (u64, u64)>,
    /// By the relay at the other end, and the channel.
    inboxes: BTreeMap<(RelayId, u16), Inbox>,
    /// Numbers its Priority messages, link states and acks.
    counter: u64,
    started: Option<UnixTime>,
    stated: UnixTime,
    acked: UnixTime,
    /// How many messages it has delivered since, and their cost.
    unacked: (usize, usize),
    counts: Counts,
}

impl Node {
    /// The relay that has this key in a topology that `admin` has signed. `incarnation` must exceed all its earlier ones.
    pub fn new(
        identity: Identity,
        incarnation: u64,
        admin: PublicKey,
        topology: Signed<Topology>,
    ) -> Result<Self, Refusal> {
        Self::vouch(&topology, &admin)?;
        let (&me, _) = topology.relays.iter().find(|(_, it)| it.key == identity.public()).ok_or(Refusal::Stranger)?;
        Ok(Self {
            me,
            identity,
            incarnation,
            admin,
            topology,
            neighbours: BTreeMap::new(),
            states: LinkStates::default(),
            seen: BTreeMap::new(),
            acks: BTreeMap::new(),
            flows: BTreeMap::new(),
            sending: BTreeMap::new(),
            parked: BTreeMap::new(),
            started: None,
            inboxes: BTreeMap::new(),
            counter: 0,
            stated: UnixTime::default(),
            acked: UnixTime::default(),
            unacked: (0, 0),
            counts: Counts::default(),
        })
    }

    fn vouch(topology: &Signed<Topology>, admin: &PublicKey) -> Result<(), Refusal> {
        if topology.is_by(admin) {
            topology.validate().map_err(|_| Refusal::Malformed)
        } else {
            Err(Refusal::UnsignedTopology)
        }
    }

    /// Takes a newer topology, and floods it. The one in force is no fault.
    pub fn adopt(&mut self, topology: Signed<Topology>) -> Result<(), Refusal> {
        if topology.bytes() == self.topology.bytes() {
            return Ok(());
        }
        Self::vouch(&topology, &self.admin)?;
        if topology.serial <= self.topology.serial {
            return Err(Refusal::OldTopology);
        }
        let old = std::mem::replace(&mut self.topology, topology);
        // Whoever had a relay's old key may have used up its numbers.
        let stays = |relay| {
            self.topology.relays.get(&relay).zip(old.relays.get(&relay)).is_some_and(|(new, old)| new.key == old.key)
        };
        self.states.retain(stays);
        self.seen.retain(|&source, _| stays(source));
        self.acks.retain(|&origin, _| stays(origin));
        let ended = self.flows.extract_if(.., |&(source, destination), _| !stays(source) || !stays(destination));
        self.parked.extend(
            ended.filter(|(ends, _)| ends.1 == self.me).map(|(ends, flow)| (ends.0, (flow.incarnations.0, flow.start))),
        );
        let links =
            BTreeMap::from_iter(self.links().filter(|&(relay, _)| stays(relay)).map(|(relay, it)| (relay, it.weight)));
        self.neighbours.retain(|relay, _| links.contains_key(relay));
        self.neighbours.values_mut().for_each(|neighbour| neighbour.lacks_topology = true);
        // An ack may have had a row for a relay before we knew of it.
        let others = Vec::from_iter(self.acks.values().filter(|ack| ack.origin != self.me).cloned());
        others.iter().for_each(|ack| self.follow_ack(ack));
        Ok(())
    }

    /// Its number.
    pub const fn id(&self) -> RelayId {
        self.me
    }

    /// The topology in force.
    pub const fn topology(&self) -> &Signed<Topology> {
        &self.topology
    }

    /// Its links, each after the neighbour. It has none once the topology has dropped its key.
    pub fn links(&self) -> impl Iterator<Item = (RelayId, &crate::Link)> {
        let is_member = self.topology.relays.get(&self.me).is_some_and(|relay| relay.key == self.identity.public());
        self.topology.links_of(self.me).filter(move |_| is_member)
    }

    /// A new ordered channel to a neighbour has begun. What was sent on an earlier one may be lost.
    pub fn link_up(&mut self, relay: RelayId) {
        if self.links().any(|(neighbour, _)| neighbour == relay) {
            self.neighbours.entry(relay).or_default().lacks_topology = true;
            self.resend(relay);
        }
    }

    /// Whether there is one.
    pub fn is_up(&self, relay: RelayId) -> bool {
        self.neighbours.contains_key(&relay)
    }

    /// There is none.
    pub fn link_down(&mut self, relay: RelayId) {
        self.neighbours.remove(&relay);
    }

    /// What a link weighs by its measurements. The topology's weight is the least.
    pub fn set_weight(&mut self, relay: RelayId, weight: u32) {
        self.neighbours.entry(relay).and_modify(|neighbour| neighbour.weight = weight);
    }

    fn resend(&mut self, relay: RelayId) {
        let Some(neighbour) = self.neighbours.get_mut(&relay) else { return };
        neighbour.lacks_states = self.topology.relays.keys().copied().collect();
        neighbour.lacks_acks = self.acks.keys().copied().collect();
        self.flows.values_mut().for_each(|flow| flow.forget(relay));
    }

    /// Does what falls due by time alone. Call it every few tens of milliseconds.
    pub fn tick(&mut self, now: UnixTime) {
        self.started.get_or_insert(now);
        if !now.is_within(self.stated, UPDATE_INTERVAL) {
            self.state_links(now);
        }
        if !now.is_within(self.acked, UPDATE_INTERVAL) {
            self.acknowledge(now);
        }
        self.tend_flows(now);
    }

    fn edition(&mut self) -> (u64, u64) {
        self.counter += 1;
        (self.incarnation, self.counter)
    }

    fn state_links(&mut self, now: UnixTime) {
        let claim = |(relay, link): (RelayId, &crate::Link)| {
            Some((Topology::link_id(self.me, relay), self.neighbours.get(&relay)?.weight.max(link.weight)))
        };
        let (weights, serial) = (self.links().filter_map(claim).collect(), self.topology.serial);
        if self.states.get(self.me).is_none_or(|state| (&state.weights, state.serial) != (&weights, serial)) {
            let state = LinkState { origin: self.me, edition: self.edition(), serial, weights };
            self.keep_state(Signed::new(state, &[], &self.identity), self.me);
            self.stated = now;
        }
    }

    fn acknowledge(&mut self, now: UnixTime) {
        let ours = self.flows.iter().filter(|((_, destination), _)| *destination == self.me);
        let rows = ours.map(|(&(source, _), flow)| (source, (flow.incarnations.0, flow.start))).collect();
        if self.acks.get(&self.me).is_none_or(|ack| ack.rows != rows) {
            let ack = Ack { origin: self.me, edition: self.edition(), rows };
            self.keep_ack(Signed::new(ack, &[], &self.identity), self.me);
            (self.acked, self.unacked) = (now, (0, 0));
        }
    }

    fn window(&self) -> usize {
        reliable::budget(self.topology.relays.len())
    }

    /// What it has counted.
    pub const fn counts(&self) -> &Counts {
        &self.counts
    }

    /// Counts what never became a frame.
    pub fn refuse(&mut self, why: Refusal) {
        self.counts.refuse(why, 1);
    }

    /// Every relay and link, as it knows them.
    pub fn overlay(&self) -> (Vec<RelayStatus>, Vec<LinkStatus>) {
        let topology = &self.topology;
        let relays = topology.relays.iter().map(|(&id, relay)| RelayStatus {
            name: relay.name.clone(),
            serial: self.states.get(id).map(|state| state.serial),
        });
        let links = topology.links.values().map(|link| LinkStatus {
            ends: link.ends.map(|end| topology.name(end).to_owned()),
            weight: self.states.weight(link),
        });
        (relays.collect(), links.collect())
    }

    /// The lightest paths to a relay that share no other, up to `count`.
    pub fn paths(&self, to: RelayId, count: u8) -> Vec<Vec<RelayId>> {
        if to == self.me { Vec::new() } else { self.states.paths(&self.topology, [self.me, to], count) }
    }
}
