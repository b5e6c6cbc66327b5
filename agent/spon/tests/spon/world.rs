//! A deterministic simulator: real nodes, joined by links that delay, lose and fail, and relays that may misbehave.
//!
//! A link stands in for QUIC. Each lane keeps its order, and a loss costs a further round trip.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use fulmar_spon::frame::{Ack, LinkState, Message, Route, Signed};
use fulmar_spon::{
    Delivery, Identity, Lane, Link, Member, Node, Options, Refusal, RelayId, SendError, Service, Topology,
};
use fulmar_wire::UnixTime;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

pub const START: UnixTime = UnixTime::from_secs(1_800_000_000);
pub const MS: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const CHANNEL: u16 = 7;
const TICK: Duration = Duration::from_millis(50);

/// Each has its ends and its delay in ms.
pub type Links = Vec<(RelayId, RelayId, u32)>;

pub fn identity(relay: RelayId) -> Identity {
    Identity::from_secret(&[relay; 32])
}

pub fn admin() -> Identity {
    identity(0)
}

pub fn topology(serial: u64, links: &[(RelayId, RelayId, u32)]) -> Topology {
    let member =
        |id| Member { name: format!("r{id}"), key: identity(id).public(), addresses: vec![([10, 0, 0, id], 1).into()] };
    let relays =
        BTreeSet::from_iter(links.iter().flat_map(|link| [link.0, link.1])).into_iter().map(|id| (id, member(id)));
    let link = |&(a, b, weight): &(u8, u8, _)| {
        (Topology::link_id(a, b), Link { ends: [a.min(b), a.max(b)], weight, rate: None })
    };
    Topology { serial, relays: relays.collect(), links: links.iter().map(link).collect() }
}

pub fn priority(paths: u8) -> Options {
    Options { service: Service::Priority(5, 30 * SECOND), paths, echo: false }
}

pub fn reliable(paths: u8) -> Options {
    Options { service: Service::Reliable, paths, echo: false }
}

/// What a relay does with all that it should pass on. Its own link states say that all is well.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vice {
    Drop,
    Delay,
    Replay,
    Alter,
    Forge,
    Lie,
}

pub const VICES: [Vice; 6] = [Vice::Drop, Vice::Delay, Vice::Replay, Vice::Alter, Vice::Forge, Vice::Lie];

/// One direction of a link.
#[derive(Default)]
pub struct Wire {
    pub loss: f64,
    /// Without one it is never busy.
    pub bytes_per_second: Option<u32>,
    delay: Duration,
    is_up: bool,
    busy_until: UnixTime,
    last: BTreeMap<Lane, UnixTime>,
}

pub struct World {
    pub now: UnixTime,
    pub nodes: BTreeMap<RelayId, Node>,
    pub wires: BTreeMap<(RelayId, RelayId), Wire>,
    pub vices: BTreeMap<RelayId, Vice>,
    pub random: Random,
    /// By arrival, and then by departure: the sender, the receiver and the frame.
    flying: BTreeMap<(UnixTime, u64), (RelayId, RelayId, Bytes)>,
    count: u64,
    ticked: UnixTime,
}

impl World {
    pub fn new(links: &[(RelayId, RelayId, u32)]) -> Self {
        Self::with(links, BTreeMap::new(), 1)
    }

    /// Returns once the relays have heard from each other.
    pub fn with(links: &[(RelayId, RelayId, u32)], vices: BTreeMap<RelayId, Vice>, seed: u64) -> Self {
        let signed = Signed::new(topology(1, links), &[], &admin());
        let node = |&id| (id, Node::new(identity(id), 1, admin().public(), signed.clone()).unwrap());
        let wire =
            |&(a, b, ms): &(_, _, u32)| [(a, b), (b, a)].map(|ends| (ends, Wire { delay: MS * ms, ..Wire::default() }));
        let (nodes, wires) = (signed.relays.keys().map(node).collect(), links.iter().flat_map(wire).collect());
        let (flying, random) = (BTreeMap::new(), Random::seed_from_u64(seed));
        let mut world = Self { now: START, nodes, wires, vices, random, flying, count: 0, ticked: UnixTime::default() };
        links.iter().for_each(|link| world.set_link(link.0, link.1, true));
        world.run(2 * SECOND);
        world
    }

    pub fn node(&mut self, relay: RelayId) -> &mut Node {
        self.nodes.get_mut(&relay).unwrap()
    }

    pub fn wire(&mut self, from: RelayId, to: RelayId) -> &mut Wire {
        self.wires.get_mut(&(from, to)).unwrap()
    }

    /// What was on it is lost.
    pub fn set_link(&mut self, one: RelayId, other: RelayId, is_up: bool) {
        for (from, to) in [(one, other), (other, one)] {
            self.flying.retain(|_, frame| (frame.0, frame.1) != (from, to));
            self.wire(from, to).is_up = is_up;
            self.node(from).link_down(to);
            if is_up {
                self.node(from).link_up(to);
            }
        }
    }

    pub fn set_relay(&mut self, relay: RelayId, is_up: bool) {
        let neighbours = Vec::from_iter(self.wires.keys().filter(|ends| ends.0 == relay).map(|ends| ends.1));
        neighbours.into_iter().for_each(|other| self.set_link(relay, other, is_up));
    }

    /// It keeps only its topology.
    pub fn restart(&mut self, relay: RelayId) {
        let (topology, incarnation) = (self.node(relay).topology().clone(), self.now.as_millis());
        *self.node(relay) = Node::new(identity(relay), incarnation, admin().public(), topology).unwrap();
        self.set_relay(relay, true);
    }

    pub fn run(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            if self.now >= self.ticked + TICK {
                self.ticked = self.now;
                self.nodes.values_mut().for_each(|node| node.tick(self.ticked));
            }
            Vec::from_iter(self.wires.keys().copied()).into_iter().for_each(|(from, to)| self.drain(from, to));
            let free = self.wires.values().map(|wire| wire.busy_until).filter(|&time| time > self.now);
            let next = free.chain(self.flying.keys().next().map(|key| key.0)).chain([self.ticked + TICK, end]).min();
            self.now = next.unwrap();
            while let Some(entry) = self.flying.first_entry().filter(|entry| entry.key().0 <= self.now) {
                let (from, to, frame) = entry.remove();
                self.nodes.get_mut(&to).unwrap().receive(from, frame, self.now);
            }
        }
    }

    fn drain(&mut self, from: RelayId, to: RelayId) {
        let now = self.now;
        while self.wire(from, to).is_up && self.wire(from, to).busy_until <= now {
            let Some((lane, frame)) = self.node(from).transmit(to, now) else { return };
            let wire = self.wires.get_mut(&(from, to)).unwrap();
            wire.busy_until =
                now + wire.bytes_per_second.map_or(Duration::ZERO, |rate| SECOND * frame.len() as u32 / rate);
            let losses =
                std::iter::repeat_with(|| self.random.random_bool(wire.loss)).take_while(|&is_lost| is_lost).count();
            let last = wire.last.entry(lane).or_default();
            *last = (wire.busy_until + wire.delay * (1 + 2 * losses as u32)).max(*last);
            let arrival = *last;
            for (late, frame) in self.misbehave(from, frame) {
                self.count += 1;
                self.flying.insert((arrival + late, self.count), (from, to, frame));
            }
        }
    }

    /// What a relay sends in place of a frame, each with how late it is.
    fn misbehave(&mut self, relay: RelayId, frame: Bytes) -> Vec<(Duration, Bytes)> {
        let (now, key) = (Duration::ZERO, identity(relay));
        let state = Signed::<LinkState>::parse(frame.clone()).ok();
        let is_own = state.as_ref().is_some_and(|state| state.origin == relay);
        match self.vices.get(&relay) {
            Some(Vice::Lie) if is_own => {
                // It claims the least, then less, and then that a link of others is its own.
                let mut state = LinkState::clone(&state.unwrap());
                let mut lie = |change: &dyn Fn(&mut LinkState)| {
                    state.edition.1 += 1000;
                    change(&mut state);
                    (now, Signed::new(state.clone(), &[], &key).bytes().clone())
                };
                let others = Topology::link_id(1, 2);
                vec![
                    (now, frame),
                    lie(&|it| it.weights.values_mut().for_each(|weight| *weight = 0)),
                    lie(&|it| it.weights = [(others, 9999)].into()),
                ]
            }
            _ if is_own => vec![(now, frame)],
            None => vec![(now, frame)],
            Some(Vice::Drop | Vice::Lie) => Vec::new(),
            Some(Vice::Delay) => vec![(MS * self.random.random_range(0..20_000), frame)],
            Some(Vice::Replay) => [0, 3, 400, 2500].map(|late| (MS * late, frame.clone())).into(),
            Some(Vice::Alter) => {
                let mut altered = frame.to_vec();
                altered[self.random.random_range(0..frame.len())] ^= 1 << self.random.random_range(0..8);
                vec![(now, altered.into())]
            }
            Some(Vice::Forge) => {
                let message = Signed::<Message>::parse(frame.clone()).into_iter().flat_map(|message| {
                    let head = |ahead| Message {
                        sequence: message.sequence + ahead,
                        route: Route::Flood,
                        ..Message::clone(&message)
                    };
                    [0, 1].map(|ahead| Signed::new(head(ahead), &["forged".into()], &key).bytes().clone())
                });
                let ack = Signed::<Ack>::parse(frame).map(|ack| {
                    let rows = ack.rows.iter().map(|(&source, row)| (source, (row.0, row.1 + 1000))).collect();
                    Signed::new(Ack { rows, edition: (ack.edition.0, u64::MAX), ..*ack }, &[], &key).bytes().clone()
                });
                let state = state.map(|state| {
                    Signed::new(LinkState { edition: (u64::MAX, 0), weights: BTreeMap::new(), ..*state }, &[], &key)
                        .bytes()
                        .clone()
                });
                message.chain(ack).chain(state).map(|frame| (now, frame)).collect()
            }
        }
    }

    pub fn open(&mut self, from: RelayId, to: RelayId) {
        self.node(to).open(from, CHANNEL).unwrap();
    }

    pub fn send(
        &mut self,
        from: RelayId,
        to: RelayId,
        options: Options,
        payload: impl Into<Bytes>,
    ) -> Result<(), SendError> {
        let now = self.now;
        self.node(from).send(to, CHANNEL, options, &[payload.into()], now)
    }

    /// All that waits at `to`.
    pub fn take(&mut self, from: RelayId, to: RelayId) -> Vec<Bytes> {
        let (now, node) = (self.now, self.node(to));
        let payloads =
            |delivery| if let Delivery::Payloads(payloads) = delivery { payloads } else { vec!["reset".into()] };
        std::iter::from_fn(|| node.take(from, CHANNEL, now)).flat_map(payloads).collect()
    }

    pub fn refused(&self, why: Refusal) -> u64 {
        self.nodes
            .iter()
            .filter(|(id, _)| !self.vices.contains_key(id))
            .map(|(_, node)| node.counts().refused[&why])
            .sum()
    }
}

pub fn numbered(numbers: std::ops::Range<usize>) -> Vec<Bytes> {
    numbers.map(|number| format!("{number:05}").into()).collect()
}

/// The paper's Chain, from 1 to 5.
pub fn chain() -> Links {
    let paths = [([1, 12, 13, 14, 5], 4), ([1, 9, 10, 11, 5], 5), ([1, 6, 7, 8, 5], 6), ([1, 2, 3, 4, 5], 7)];
    paths.iter().flat_map(|(path, ms)| path.windows(2).map(|step| (step[0], step[1], *ms))).collect()
}
