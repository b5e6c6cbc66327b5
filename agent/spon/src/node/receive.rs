//! Frames from neighbours. What is known is skipped unverified, and nothing else has an effect before its signature holds.

use std::time::Duration;

use bytes::Bytes;
use fulmar_wire::UnixTime;

use super::Node;
use super::clients::MAX_LIFETIME;
use crate::frame::{Ack, Head, LinkState, Message, Signed, Terms};
use crate::link_states::LinkStates;
use crate::priority::Sender;
use crate::reliable::Flow;
use crate::{Refusal, RelayId, Topology};

const CLOCK_SLACK: Duration = Duration::from_secs(5);
/// What the Priority queues of all links share.
const ALL_QUEUES: usize = 12 << 20;
/// A link state or an ack has a row for each relay, of this topology or another.
const MAX_ROWS: usize = 64;

fn require(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Node {
    /// Takes a frame from a neighbour whose link is up.
    pub fn receive(&mut self, from: RelayId, frame: Bytes, now: UnixTime) {
        let outcome = match frame.first().copied() {
            _ if !self.neighbours.contains_key(&from) => Err(Refusal::Stranger),
            Some(Topology::KIND) => self.take_topology(from, frame),
            Some(LinkState::KIND) => Signed::parse(frame).and_then(|state| self.take_state(from, state)),
            Some(Ack::KIND) => Signed::parse(frame).and_then(|ack| self.take_ack(from, ack, now)),
            _ => Signed::parse(frame).and_then(|message| self.take_message(from, message, now)),
        };
        outcome.unwrap_or_else(|why| self.refuse(why));
    }

    fn verify<T: Head>(&self, frame: &Signed<T>, signer: RelayId) -> Result<(), Refusal> {
        require(frame.is_by(&self.topology.relays.get(&signer).ok_or(Refusal::Stranger)?.key), Refusal::Forged)
    }

    fn take_topology(&mut self, from: RelayId, frame: Bytes) -> Result<(), Refusal> {
        if frame != self.topology.bytes() {
            self.adopt(Signed::parse(frame)?)?;
        }
        // Under another topology it may have refused some of what we sent.
        self.resend(from);
        Ok(())
    }

    fn take_state(&mut self, from: RelayId, state: Signed<LinkState>) -> Result<(), Refusal> {
        let is_newer = self.states.get(state.origin).is_none_or(|known| state.edition > known.edition);
        require(is_newer && state.origin != self.me, Refusal::Duplicate)?;
        require(state.weights.len() <= MAX_ROWS, Refusal::Oversized)?;
        self.verify(&state, state.origin)?;
        LinkStates::judge(&state, &self.topology).map(|()| self.keep_state(state, from))
    }

    pub(super) fn keep_state(&mut self, state: Signed<LinkState>, from: RelayId) {
        let others = self.neighbours.iter_mut().filter(|(relay, _)| **relay != from);
        others.for_each(|(_, neighbour)| neighbour.lacks_states.extend([state.origin]));
        self.states.insert(state);
    }

    fn take_ack(&mut self, from: RelayId, ack: Signed<Ack>, now: UnixTime) -> Result<(), Refusal> {
        let (origin, incarnation) = (ack.origin, ack.edition.0);
        let known = self.acks.get(&origin);
        require(known.is_none_or(|known| ack.edition > known.edition) && origin != self.me, Refusal::Duplicate)?;
        require(ack.rows.len() <= MAX_ROWS, Refusal::Oversized)?;
        self.verify(&ack, origin)?;
        let goes_back = |(&source, &(theirs, next)): (_, &(u64, u64))| {
            self.flows
                .get(&(source, origin))
                .is_some_and(|flow| flow.incarnations == (theirs, incarnation) && next < flow.start)
        };
        require(!ack.rows.iter().any(goes_back), Refusal::Lie)?;

        if known.is_some_and(|known| known.edition.0 != incarnation) {
            self.inboxes.range_mut((origin, 0)..=(origin, u16::MAX)).for_each(|(_, inbox)| inbox.is_reset = true);
        }
        let start = |node: &Self| node.flows.get(&(node.me, origin)).map(|flow| flow.start);
        let before = start(self);
        self.follow_ack(&ack);
        if start(self) != before {
            self.sending.entry(origin).or_default().progressed = now;
        }
        self.keep_ack(ack, from);
        Ok(())
    }

    pub(super) fn follow_ack(&mut self, &Ack { origin, edition: (incarnation, _), ref rows }: &Ack) {
        self.flows.retain(|(source, destination), _| *destination != origin || rows.contains_key(source));
        for (&source, &(theirs, next)) in rows {
            self.flow_of([source, origin], (theirs, incarnation)).into_iter().for_each(|flow| flow.release(next));
        }
        // Its ack also announces it as a source, which may have been here before.
        let parked = self.parked.remove(&origin).filter(|&(theirs, _)| theirs == incarnation);
        let flow = self.flow_of([origin, self.me], (incarnation, self.incarnation));
        flow.zip(parked).into_iter().for_each(|(flow, (_, next))| flow.release(next));
    }

    /// The flow between two relays, which begins afresh when either has restarted.
    fn flow_of(&mut self, [source, destination]: [RelayId; 2], incarnations: (u64, u64)) -> Option<&mut Flow> {
        self.topology.relays.get(&source).filter(|_| source != destination)?;
        let flow = self.flows.entry((source, destination)).or_default();
        if flow.incarnations != incarnations {
            *flow = Flow::new(incarnations);
        }
        Some(flow)
    }

    pub(super) fn keep_ack(&mut self, ack: Signed<Ack>, from: RelayId) {
        for (&relay, neighbour) in &mut self.neighbours {
            if relay == from {
                neighbour.lacks_acks.remove(&ack.origin)
            } else {
                neighbour.lacks_acks.insert(ack.origin)
            };
        }
        self.acks.insert(ack.origin, ack);
    }

    fn take_message(&mut self, from: RelayId, message: Signed<Message>, now: UnixTime) -> Result<(), Refusal> {
        require(message.is_sound(), Refusal::Malformed)?;
        require(self.topology.relays.contains_key(&message.destination), Refusal::Stranger)?;
        require(message.route.joins(self.me, from), Refusal::OffRoute)?;
        require(message.source != self.me, Refusal::Duplicate)?;
        match message.terms {
            Terms::Priority { expiry, .. } => self.take_priority(from, message, expiry, now),
            Terms::Reliable { towards } => self.take_reliable(from, message, towards, now),
        }
    }

    fn take_priority(
        &mut self,
        from: RelayId,
        message: Signed<Message>,
        expiry: u64,
        now: UnixTime,
    ) -> Result<(), Refusal> {
        let is_known = self.seen.get(&message.source).is_some_and(|(incarnation, seen)| {
            message.incarnation < *incarnation || message.incarnation == *incarnation && seen.contains(message.sequence)
        });
        if is_known {
            self.neighbours.entry(from).and_modify(|neighbour| neighbour.queue.cancel(&message));
            return Err(Refusal::Duplicate);
        }
        require(
            (now.as_millis() + 1..=(now + MAX_LIFETIME + CLOCK_SLACK).as_millis()).contains(&expiry),
            Refusal::Expired,
        )?;
        self.verify(&message, message.source)?;
        let (incarnation, seen) = self.seen.entry(message.source).or_default();
        if std::mem::replace(incarnation, message.incarnation) != message.incarnation {
            *seen = Default::default();
        }
        seen.insert(message.sequence);
        if message.destination == self.me {
            return self.arrive(message, now);
        }
        self.spread(&message, from, (message.source, 0));
        Ok(())
    }

    /// Queues a Priority message on the links of its route.
    pub(super) fn spread(&mut self, message: &Signed<Message>, from: RelayId, sender: Sender) {
        let budget = ALL_QUEUES / self.neighbours.len().max(1);
        for (&relay, neighbour) in &mut self.neighbours {
            if relay != from && relay != message.source && message.route.joins(self.me, relay) {
                self.counts.refuse(Refusal::QueueFull, neighbour.queue.push(sender, message, budget));
            }
        }
    }

    fn take_reliable(
        &mut self,
        from: RelayId,
        message: Signed<Message>,
        towards: u64,
        now: UnixTime,
    ) -> Result<(), Refusal> {
        let (ends, window) = ((message.source, message.destination), self.window());
        let flow = self.flows.get_mut(&ends).filter(|flow| flow.incarnations == (message.incarnation, towards));
        let at = flow.ok_or(Refusal::OutOfWindow)?.place(&message, from, window)?;
        self.verify(&message, message.source)?;
        self.flows.entry(ends).and_modify(|flow| flow.put(at, message, from));
        if ends.1 == self.me {
            self.clear_head(ends.0, now);
        }
        Ok(())
    }
}
