//! A relay as the source and the destination of messages.

use std::time::Duration;

use bytes::Bytes;
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::Node;
use crate::frame::{self, MAX_BUNDLE, MAX_PAYLOAD, Message, Route, Signed, Terms};
use crate::priority::Sender;
use crate::reliable::Flow;
use crate::{Delivery, Refusal, RelayId};

pub const MAX_LIFETIME: Duration = Duration::from_secs(60);
const MAX_PATHS: u8 = 8;
const MAX_CHANNELS: usize = 24;
const ECHO_LIFETIME: Duration = Duration::from_secs(10);
/// A Reliable flow that gets no ack for this long is flooded, and stays so for a while.
const STALL: Duration = Duration::from_secs(1);
const FLOOD_TIME: Duration = Duration::from_secs(10);
/// After a start, Reliable messages wait this long for their channel to be opened.
const CLIENTS_RETURN: Duration = Duration::from_secs(5);

/// What a client asks for a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    /// The service.
    pub service: Service,
    /// How many paths that share no relay, up to 8. With 0 it floods.
    pub paths: u8,
    /// Whether the far relay is to send it back, in place of delivering it.
    pub echo: bool,
}

/// The two services.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    /// Timely and in any order, with a priority from 1 to 10, the highest, and a lifetime of up to a minute.
    Priority(u8, Duration),
    /// Exactly once and in order.
    Reliable,
}

/// A client is not served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// Try again after the next frame.
    #[error("the flow's window is full, or its destination has not been heard from")]
    Blocked,
    /// The payloads do not fit one message.
    #[error("a message takes up to {MAX_PAYLOAD} bytes")]
    TooLarge,
    /// The options are out of range.
    #[error("a priority is from 1 to 10, a lifetime up to a minute, and there are up to {MAX_PATHS} paths")]
    Options,
    /// The destination is not in the topology, or is this relay.
    #[error("the topology has no other relay of that name")]
    Destination,
    /// The channel cannot be opened.
    #[error("that channel is in use, or {MAX_CHANNELS} others are")]
    Channel,
}

/// A Reliable flow at its source.
#[derive(Default)]
pub struct Sending {
    paths: u8,
    /// When it was last acknowledged, or had nothing to wait for.
    pub progressed: UnixTime,
    stalled: UnixTime,
}

impl Node {
    /// Begins to keep what a relay sends on a channel.
    pub fn open(&mut self, peer: RelayId, channel: u16) -> Result<(), SendError> {
        if self.inboxes.len() >= MAX_CHANNELS || self.inboxes.contains_key(&(peer, channel)) {
            return Err(SendError::Channel);
        }
        self.inboxes.insert((peer, channel), Default::default());
        Ok(())
    }

    /// Ends that.
    pub fn close(&mut self, peer: RelayId, channel: u16) {
        self.inboxes.remove(&(peer, channel));
    }

    /// Sends payloads under one signature.
    pub fn send(
        &mut self,
        to: RelayId,
        channel: u16,
        options: Options,
        payloads: &[Bytes],
        now: UnixTime,
    ) -> Result<(), SendError> {
        self.send_as((self.me, channel), (to, channel), options, payloads, now)
    }

    fn send_as(
        &mut self,
        sender: Sender,
        (to, channel): (RelayId, u16),
        options: Options,
        payloads: &[Bytes],
        now: UnixTime,
    ) -> Result<(), SendError> {
        let (Options { service, paths, echo }, len) = (options, frame::bundle_len(payloads));
        if len > MAX_BUNDLE {
            return Err(SendError::TooLarge);
        } else if to == self.me || !self.topology.relays.contains_key(&to) {
            return Err(SendError::Destination);
        } else if paths > MAX_PATHS
            || matches!(service, Service::Priority(priority, lifetime) if !(1..=10).contains(&priority) || lifetime > MAX_LIFETIME)
        {
            return Err(SendError::Options);
        }
        let (source, incarnation, echo) = (self.me, self.incarnation, echo.then_some(paths));
        let head = |sequence, terms, route| Message {
            source,
            destination: to,
            incarnation,
            sequence,
            terms,
            channel,
            echo,
            route,
        };
        if let Service::Priority(priority, lifetime) = service {
            let terms = Terms::Priority { priority, expiry: (now + lifetime).as_millis() };
            let head = head(self.edition().1, terms, self.states.route(&self.topology, [source, to], paths));
            self.spread(&Signed::new(head, payloads, &self.identity), source, sender);
        } else {
            let is_open =
                |flow: &&Flow| flow.incarnations.0 == incarnation && flow.has_room(frame::cost(len), self.window());
            let flow = self.flows.get(&(source, to)).filter(is_open).ok_or(SendError::Blocked)?;
            let (sequence, terms) = (flow.next_sequence(), Terms::Reliable { towards: flow.incarnations.1 });
            self.sending.entry(to).or_default().paths = paths;
            let message = Signed::new(head(sequence, terms, self.reroute(to, now)), payloads, &self.identity);
            self.flows.entry((source, to)).and_modify(|flow| flow.push(message));
        }
        self.counts.originated += 1;
        Ok(())
    }

    /// The route of our Reliable flow now, which all that it holds is made to cover.
    fn reroute(&mut self, to: RelayId, now: UnixTime) -> Route {
        let (Some(flow), Some(sending)) = (self.flows.get_mut(&(self.me, to)), self.sending.get_mut(&to)) else {
            return Route::Flood;
        };
        if flow.first().is_none() {
            sending.progressed = now;
        } else if !now.is_within(sending.progressed, STALL) {
            sending.stalled = now;
        }
        let paths = if now.is_within(sending.stalled, FLOOD_TIME) { 0 } else { sending.paths };
        let route = self.states.route(&self.topology, [self.me, to], paths);
        flow.widen(&route, |head, old| Signed::new(head, &old.payloads(), &self.identity));
        route
    }

    pub(super) fn tend_flows(&mut self, now: UnixTime) {
        let busy = Vec::from_iter(self.flows.iter().filter(|(_, flow)| flow.first().is_some()).map(|(&ends, _)| ends));
        for (source, destination) in busy {
            if source == self.me {
                self.reroute(destination, now);
            } else if destination == self.me {
                self.clear_head(source, now);
            }
        }
    }

    /// The next thing for a channel. A Reliable message is acknowledged only once it is taken.
    pub fn take(&mut self, peer: RelayId, channel: u16, now: UnixTime) -> Option<Delivery> {
        let inbox = self.inboxes.get_mut(&(peer, channel))?;
        if std::mem::take(&mut inbox.is_reset) {
            return Some(Delivery::Reset);
        }
        let is_ours = |message: &&Signed<Message>| message.channel == channel && message.echo.is_none();
        let payloads =
            match self.flows.get(&(peer, self.me)).and_then(Flow::first).filter(is_ours).map(Signed::payloads) {
                Some(payloads) => {
                    self.release_head(peer, now);
                    self.clear_head(peer, now);
                    payloads
                }
                None => inbox.pop()?.payloads(),
            };
        self.counts.delivered += 1;
        Some(Delivery::Payloads(payloads))
    }

    /// A Priority message for this relay.
    pub(super) fn arrive(&mut self, message: Signed<Message>, now: UnixTime) -> Result<(), Refusal> {
        if message.echo.is_some() {
            // The lowest priority, so that nobody can have this relay crowd out its own messages.
            return self.echo(&message, Service::Priority(1, ECHO_LIFETIME), now).map_err(|_| Refusal::Malformed);
        }
        let inbox = self.inboxes.get_mut(&(message.source, message.channel)).ok_or(Refusal::NoClient)?;
        self.counts.refuse(Refusal::QueueFull, inbox.push(message));
        Ok(())
    }

    fn echo(&mut self, message: &Signed<Message>, service: Service, now: UnixTime) -> Result<(), SendError> {
        let options = Options { service, paths: message.echo.unwrap_or_default(), echo: false };
        self.send_as((message.source, 0), (message.source, message.channel), options, &message.payloads(), now)
    }

    /// Deals with the first Reliable messages from a source, until one waits for a client.
    pub(super) fn clear_head(&mut self, source: RelayId, now: UnixTime) {
        while let Some(message) = self.flows.get(&(source, self.me)).and_then(Flow::first) {
            if message.echo.is_some() {
                // If it waited for room, two relays that echo for each other could wait for ever.
                self.echo(&message.clone(), Service::Reliable, now).unwrap_or_else(|_| self.refuse(Refusal::QueueFull));
            } else if self.inboxes.contains_key(&(source, message.channel))
                || self.started.is_none_or(|started| now.is_within(started, CLIENTS_RETURN))
            {
                return;
            } else {
                self.refuse(Refusal::NoClient);
            }
            self.release_head(source, now);
        }
    }

    fn release_head(&mut self, source: RelayId, now: UnixTime) {
        let Some(flow) = self.flows.get_mut(&(source, self.me)) else { return };
        self.unacked = (self.unacked.0 + 1, self.unacked.1 + flow.first().map_or(0, Signed::cost));
        flow.release(flow.start + 1);
        if Flow::is_quarter(self.unacked.0, self.unacked.1, self.window()) {
            self.acknowledge(now);
        }
    }
}
