//! One adapter's protocol, with no socket and no clock. A connector charges twice for a Prepare that it gets twice, and
//! gives up on one that is lost. So a request is sent until it is answered, and handed over once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::Packet;
use super::served::{Entry, OVERHEAD, Served};
use super::session::{Asking, Birth, Greeting, Keys, Note, Session, TAG_LEN};
use crate::frame::MAX_PAYLOAD;
use crate::{Identity, Options, PublicKey, Service};

/// The longest packet that fits a message.
pub const MAX_PACKET: usize = MAX_PAYLOAD - TAG_LEN - 8 * MAX_DONE - 32;
const MINUTE: Duration = Duration::from_secs(60);
/// No request is kept for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const HELLO_INTERVAL: Duration = Duration::from_millis(500);
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(2));
/// A request names up to so many earlier ones whose replies need no longer be kept.
const MAX_DONE: usize = 16;

/// What a peering asks of its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<T> {
    /// Send this to the other adapter.
    Send(Options, Bytes),
    /// Hand the connector a request, and give [`Peering::reply`] its answer.
    Ask(Token, Packet),
    /// Hand it the answer to its request.
    Answer(T, Packet),
}

/// Names a request of the other adapter's.
pub type Token = (Birth, u64);

/// How a peering fares.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PeerStatus {
    /// Whether it has a session with the other adapter.
    pub session: bool,
    /// The connector's requests that have left.
    pub sent: u64,
    /// How often one was sent again.
    pub resent: u64,
    /// Those that expired without a reply.
    pub unanswered: u64,
    /// Requests of either connector that the adapter rejected, since they could not go on.
    pub rejected: u64,
    /// The other's requests that were handed over.
    pub received: u64,
    /// Copies of those, which were not.
    pub repeated: u64,
    /// What did not open.
    pub unreadable: u64,
}

struct Asked<T> {
    ticket: T,
    note: Bytes,
    expiry: UnixTime,
    sent: UnixTime,
    /// Until the next copy, unless it went by the Reliable service.
    pause: Option<Duration>,
    is_resent: bool,
    due: UnixTime,
}

enum Outgoing {
    None,
    Greeting(Box<Greeting>, Bytes, UnixTime),
    /// With the other's incarnation.
    Up(Session, u64),
}

struct Incoming {
    key: PublicKey,
    birth: Birth,
    session: Session,
    /// The Hello and our Welcome.
    handshake: (Vec<u8>, Bytes),
    served: Served,
}

/// An adapter. `T` names a request of its own connector's.
pub struct Peering<T> {
    keys: Keys,
    birth: Birth,
    paths: u8,
    is_reliable: bool,
    /// For the requests that wait, and as much for the replies that are kept.
    budget: usize,
    outgoing: Outgoing,
    incoming: Option<Incoming>,
    asked: BTreeMap<u64, Asked<T>>,
    timers: BTreeSet<(UnixTime, u64)>,
    /// Requests that have been answered or have expired, until a later one tells the other so.
    done: Vec<u64>,
    /// Set by the caller while what it was asked to send is piling up.
    pub is_congested: bool,
    cost: usize,
    round_trip: Duration,
    actions: VecDeque<Action<T>>,
    status: PeerStatus,
}

fn encode(note: &Note) -> Bytes {
    bcs::to_bytes(note).expect("a note has only what BCS can encode").into()
}

fn deadline(request: &Packet, now: UnixTime) -> UnixTime {
    request.payment_expiry().unwrap_or(now + MINUTE).min(now + LONGEST_WAIT)
}

/// By Priority until `expiry`, or else by the Reliable service.
fn send<T>(note: Bytes, paths: u8, priority: u8, expiry: Option<UnixTime>, now: UnixTime) -> Action<T> {
    let service = expiry.map_or(Service::Reliable, |expiry| Service::Priority(priority, expiry.since(now).min(MINUTE)));
    Action::Send(Options { service, paths, echo: false }, note)
}

impl<T> Peering<T> {
    /// An adapter of the relay with this key and incarnation, towards that of the relay with `theirs`.
    pub fn new(
        (ours, incarnation): (Identity, u64),
        theirs: PublicKey,
        paths: u8,
        is_reliable: bool,
        budget: usize,
    ) -> Self {
        Self {
            keys: Keys { ours, theirs },
            birth: (incarnation, 0),
            paths,
            is_reliable,
            budget,
            outgoing: Outgoing::None,
            incoming: None,
            asked: BTreeMap::new(),
            timers: BTreeSet::new(),
            done: Vec::new(),
            is_congested: false,
            cost: 0,
            round_trip: Duration::ZERO,
            actions: VecDeque::new(),
            status: PeerStatus::default(),
        }
    }

    /// Follows a topology that gives the other relay a new key.
    pub fn rekey(&mut self, theirs: PublicKey) {
        if std::mem::replace(&mut self.keys.theirs, theirs) != theirs {
            self.hang_up();
        }
    }

    /// The other connector may have seen what is unanswered, so no later session sends it again.
    fn hang_up(&mut self) {
        self.status.unanswered += std::mem::take(&mut self.asked).len() as u64;
        (self.outgoing, self.timers, self.done, self.cost) = (Outgoing::None, BTreeSet::new(), Vec::new(), 0);
    }

    /// Takes a request from the connector.
    pub fn request(&mut self, ticket: T, packet: &Packet, now: UnixTime) {
        let (expiry, number) = (deadline(packet, now), self.status.sent);
        let is_reliable = self.is_reliable || packet.payment_expiry().is_none();
        let sealed = match &self.outgoing {
            _ if packet.0.len() > MAX_PACKET => Err("the packet is too large for the overlay"),
            _ if self.is_congested || self.cost + packet.0.len() + OVERHEAD > self.budget => {
                Err("too many packets wait for the peer")
            }
            Outgoing::Up(session, _) => {
                let done = self.done.split_off(self.done.len().saturating_sub(MAX_DONE));
                let plain = bcs::to_bytes(&Asking { is_reliable, done, packet: packet.0.to_vec() }).ok();
                plain.and_then(|plain| session.seal(number, &plain)).ok_or("the session is used up")
            }
            _ => Err("the peer's adapter has not been reached"),
        };
        let note = match sealed {
            Ok(sealed) => encode(&Note::Request(number, sealed)),
            Err(why) => {
                self.status.rejected += 1;
                return self.actions.push_back(Action::Answer(ticket, packet.unreachable(why, now)));
            }
        };
        let pause = (!is_reliable).then_some((2 * self.round_trip).max(PAUSES.0));
        let due = pause.map_or(expiry, |pause| expiry.min(now + pause));
        self.actions.push_back(send(note.clone(), self.paths, packet.priority(), pause.map(|_| expiry), now));
        (self.status.sent, self.cost) = (number + 1, self.cost + note.len() + OVERHEAD);
        self.timers.insert((due, number));
        self.asked.insert(number, Asked { ticket, note, expiry, sent: now, pause, is_resent: false, due });
    }

    /// Takes the connector's answer to a request. Only the first counts.
    pub fn reply(&mut self, (birth, number): Token, packet: &Packet, now: UnixTime) {
        let shorter = if packet.0.len() > MAX_PACKET { packet.without_message() } else { None };
        let packet = shorter.as_ref().unwrap_or(packet);
        let Some(incoming) = self.incoming.as_mut().filter(|it| it.birth == birth && packet.0.len() <= MAX_PACKET)
        else {
            return;
        };
        let Some(entry) = incoming.served.remove(number) else { return };
        let seal =
            || Some((packet.priority(), encode(&Note::Reply(number, incoming.session.seal(number, &packet.0)?))));
        let Some((priority, note)) = entry.reply.or_else(seal) else { return };
        self.actions.push_back(send(
            note.clone(),
            self.paths,
            priority,
            (!entry.is_reliable).then_some(entry.expiry),
            now,
        ));
        if !entry.is_reliable && incoming.served.cost(now) < 2 * self.budget {
            incoming.served.insert(number, Entry { reply: Some((priority, note)), ..entry });
        }
    }

    /// Answers in place of a connector that has not seen a request.
    pub fn reject(&mut self, token: Token, request: &Packet, now: UnixTime) {
        self.status.rejected += 1;
        self.reply(token, &request.unreachable("the peer's connector is away or busy", now), now);
    }

    /// Takes what the other adapter has sent.
    pub fn receive(&mut self, note: &[u8], now: UnixTime) {
        let outcome = bcs::from_bytes(note).ok().and_then(|note| match note {
            Note::Hello(hello) => self.greeted(hello, now),
            Note::Welcome(welcome) => self.welcomed(&welcome, now),
            Note::Request(number, sealed) => self.requested(number, &sealed, now),
            Note::Reply(number, sealed) => self.replied(number, &sealed, now),
        });
        self.status.unreadable += u64::from(outcome.is_none());
        let theirs =
            self.incoming.as_ref().filter(|incoming| incoming.key == self.keys.theirs).map(|incoming| incoming.birth.0);
        if matches!(self.outgoing, Outgoing::Up(_, incarnation) if Some(incarnation) < theirs) {
            self.hang_up();
        }
    }

    fn greeted(&mut self, hello: Vec<u8>, now: UnixTime) -> Option<()> {
        if self.incoming.as_ref().is_none_or(|incoming| incoming.handshake.0 != hello) {
            let (birth, session, welcome) = self.keys.welcome(&hello, self.birth)?;
            self.incoming
                .as_ref()
                .is_none_or(|incoming| incoming.birth < birth || incoming.key != self.keys.theirs)
                .then_some(())?;
            let handshake = (hello, encode(&Note::Welcome(welcome)));
            self.incoming =
                Some(Incoming { key: self.keys.theirs, birth, session, handshake, served: Served::default() });
        }
        self.actions.push_back(send(self.incoming.as_ref()?.handshake.1.clone(), 0, 10, Some(now + MINUTE), now));
        Some(())
    }

    fn welcomed(&mut self, welcome: &[u8], now: UnixTime) -> Option<()> {
        let Outgoing::Greeting(greeting, _, sent) = &mut self.outgoing else { return Some(()) };
        let (incarnation, _) = greeting.read(welcome)?;
        self.round_trip = now.since(*sent);
        if let Outgoing::Greeting(greeting, ..) = std::mem::replace(&mut self.outgoing, Outgoing::None) {
            self.outgoing = Outgoing::Up(greeting.finish()?, incarnation);
        }
        Some(())
    }

    fn requested(&mut self, number: u64, sealed: &[u8], now: UnixTime) -> Option<()> {
        let Incoming { session, served, birth, .. } = self.incoming.as_mut().filter(|it| it.key == self.keys.theirs)?;
        let Asking { is_reliable, done, packet } = bcs::from_bytes(&session.open(number, sealed)?).ok()?;
        if served.seen.contains(number) {
            self.status.repeated += 1;
            if let Some(Entry { expiry, reply: Some((priority, note)), .. }) = served.get(number) {
                self.actions.push_back(send(note.clone(), 0, *priority, Some(*expiry), now));
            }
            return Some(());
        }
        done.into_iter().for_each(|number| drop(served.remove(number)));
        let (token, packet) = ((*birth, number), Packet(packet.into()));
        let is_busy = self.is_congested || served.cost(now) > self.budget;
        served.seen.insert(number);
        served.insert(number, Entry { expiry: deadline(&packet, now), is_reliable, reply: None });
        if is_busy {
            self.reject(token, &packet, now);
        } else {
            self.status.received += 1;
            self.actions.push_back(Action::Ask(token, packet));
        }
        Some(())
    }

    fn replied(&mut self, number: u64, sealed: &[u8], now: UnixTime) -> Option<()> {
        let Outgoing::Up(session, _) = &self.outgoing else { return None };
        let packet = Packet(session.open(number, sealed)?);
        let Some(asked) = self.forget(number) else { return Some(()) };
        // After a copy it is not known which was answered, so the estimate grows only by steps.
        let sample = now.since(asked.sent).min(if asked.is_resent { 4 * self.round_trip + PAUSES.0 } else { MINUTE });
        self.round_trip = (7 * self.round_trip + sample) / 8;
        self.actions.push_back(Action::Answer(asked.ticket, packet));
        Some(())
    }

    fn forget(&mut self, number: u64) -> Option<Asked<T>> {
        let asked = self.asked.remove(&number)?;
        self.timers.remove(&(asked.due, number));
        self.done.push(number);
        self.cost -= asked.note.len() + OVERHEAD;
        Some(asked)
    }

    /// The next thing to do.
    pub fn poll(&mut self, now: UnixTime) -> Option<Action<T>> {
        if let Outgoing::None = self.outgoing {
            self.birth.1 += 1;
            let (greeting, hello) = self.keys.hello(self.birth)?;
            self.outgoing = Outgoing::Greeting(greeting.into(), encode(&Note::Hello(hello)), UnixTime::default());
        }
        if let Outgoing::Greeting(_, hello, sent) = &mut self.outgoing
            && !now.is_within(*sent, HELLO_INTERVAL)
        {
            *sent = now;
            self.actions.push_back(send(hello.clone(), 0, 10, Some(now + MINUTE), now));
        }
        while let Some(&(due, number)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.remove(&(due, number));
            let asked = self.asked.get_mut(&number)?;
            if let Some(pause) = asked.pause.filter(|_| now < asked.expiry) {
                let pause = (2 * pause).min(PAUSES.1).max(pause);
                (asked.pause, asked.due, asked.is_resent) = (Some(pause), asked.expiry.min(now + pause), true);
                self.timers.insert((asked.due, number));
                self.actions.push_back(send(asked.note.clone(), 0, 5, Some(asked.expiry), now));
                self.status.resent += 1;
            } else {
                self.forget(number);
                self.status.unanswered += 1;
            }
        }
        self.actions.pop_front()
    }

    /// How it fares.
    pub fn status(&self) -> PeerStatus {
        PeerStatus { session: matches!(self.outgoing, Outgoing::Up(..)), ..self.status.clone() }
    }
}
