//! BFD on external and sibling links.

mod message;
mod session;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fulmar_dataplane::worker::Outlet;
use fulmar_dataplane::{LinkId, Slot, Tables, TrafficClass, TrafficType, Verdict, clock};
use fulmar_wire::{Header, HopField, InfoField, IsdAs, OneHopPath, Packet, Path, Protocol, ScionAddr, Segment};
use tokio::sync::Notify;

use self::message::Message;
pub use self::message::State;
use self::session::Session;
pub use self::session::Timing;

const TRAFFIC_CLASS: u8 = 0xb8;
const FLOW_ID: u32 = 0xdead;
/// A one-hop path is dated back, in case the neighbour's clock is behind.
const BACKDATE: Duration = Duration::from_secs(10);

/// A link that has BFD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    /// The AS at the other end, which for a sibling is ours.
    pub isd_as: IsdAs,
    /// The other end. A link that gets another one gets a new session.
    pub address: SocketAddr,
    /// The session's timing.
    pub timing: Timing,
    /// How long XDP keeps the session up for an agent that has stopped.
    pub grace: Duration,
}

/// How a session has fared since this agent started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// Its state.
    pub state: State,
    /// How often that has changed.
    pub changes: u64,
    /// Messages sent.
    pub sent: u64,
    /// Valid messages received.
    pub received: u64,
    /// Its timing.
    pub settings: Timing,
}

struct Entry {
    peer: Peer,
    session: Session,
    report: Report,
    /// The last packet that it sent, while it is up.
    up_packet: Option<Vec<u8>>,
}

/// All of a router's sessions.
pub struct Sessions {
    tables: Arc<Tables>,
    entries: Mutex<BTreeMap<LinkId, Entry>>,
    changed: Notify,
    started: AtomicBool,
}

impl Sessions {
    /// Starts a session with each peer, or resumes the one that a predecessor left in `tables`.
    pub fn new(tables: Arc<Tables>, peers: BTreeMap<LinkId, Peer>) -> Self {
        let (snapshot, now) = (tables.snapshot(), clock::monotonic());
        let resume = |link, peer: Peer| {
            let (packet, until) = tables.stand_in(snapshot.slot(link)?).armed()?;
            let packet = Packet::parse(&packet).ok()?;
            let last = Message::parse(packet.upper_layer)?;
            let in_time = now < until + last.desired_min_tx * u32::from(last.detect_mult);
            let same_peer = packet.header.destination == ScionAddr::new(peer.isd_as, peer.address.ip());
            Session::resume(peer.timing, &last, now).filter(|_| in_time && same_peer)
        };
        let resumed = peers.iter().filter_map(|(&link, &peer)| Some((link, Entry::new(peer, resume(link, peer)?))));
        let sessions =
            Self { entries: Mutex::new(resumed.collect()), tables, changed: Notify::new(), started: false.into() };
        sessions.set_peers(peers);
        sessions
    }

    /// Keeps the sessions whose peer is the same, and starts or ends the others.
    pub fn set_peers(&self, peers: BTreeMap<LinkId, Peer>) {
        let (mut entries, now) = (self.lock(), clock::monotonic());
        let same = |a: &Peer, b: &Peer| (a.isd_as, a.address) == (b.isd_as, b.address);
        entries.retain(|link, entry| peers.get(link).is_some_and(|peer| same(peer, &entry.peer)));
        for (slot, link) in self.tables.snapshot().links() {
            if !entries.contains_key(&link.id) {
                self.tables.stand_in(slot).disarm();
            }
        }
        for (link, peer) in peers {
            let entry =
                entries.entry(link).or_insert_with(|| Entry::new(peer, Session::new(peer.timing, rand::random(), now)));
            entry.session.set_timing(peer.timing, now);
            (entry.peer, entry.report.settings) = (peer, peer.timing);
        }
    }

    /// Says that the agent has started in full. Only then does it renew XDP's grace, which an agent that fails at
    /// every start would otherwise stretch without end.
    pub fn started(&self) {
        let (snapshot, entries) = (self.tables.snapshot(), self.lock());
        self.started.store(true, Relaxed);
        // A session may have come up meanwhile, and the agent may be stopped before that sends again.
        for (slot, link) in snapshot.links() {
            entries.get(&link.id).inspect(|entry| self.arm(slot, entry, clock::monotonic()));
        }
    }

    fn arm(&self, slot: Slot, entry: &Entry, now: Duration) {
        if let Some(packet) = entry.up_packet.as_ref().filter(|_| self.started.load(Relaxed)) {
            let interval = entry.session.interval();
            self.tables.stand_in(slot).arm(packet, now + interval.mul_f64(1.1), entry.peer.grace, interval / 2);
        }
    }

    /// Each session's state and counts.
    pub fn reports(&self) -> BTreeMap<LinkId, Report> {
        self.lock().iter().map(|(&link, entry)| (link, entry.report)).collect()
    }

    /// Waits until a session has come up or gone down.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Takes a BFD packet.
    pub fn receive(&self, verdict: &Verdict, packet: &[u8], outlet: &mut Outlet) {
        let pipeline = outlet.pipeline();
        let link = pipeline.snapshot().link(verdict.from());
        let message = Packet::parse(packet).ok().and_then(|packet| Message::parse(packet.upper_layer));
        if let Some((link, message)) = link.zip(message)
            && let Some(entry) = self.lock().get_mut(&link.id)
        {
            entry.report.received += 1;
            entry.session.receive(&message, pipeline.now());
            self.note_state(verdict.from(), entry);
        }
    }

    /// Runs the timers, and sends what is due. Returns how long nothing will be.
    pub fn tick(&self, outlet: &mut Outlet) -> Duration {
        let (snapshot, now) = (Arc::clone(outlet.pipeline().snapshot()), outlet.pipeline().now());
        let (mut entries, mut deadline) = (self.lock(), Duration::MAX);
        for (slot, link) in snapshot.links() {
            let Some(entry) = entries.get_mut(&link.id) else { continue };
            entry.session.expire(outlet.drained_until());
            self.note_state(slot, entry);
            if let Some(message) = entry.session.poll_transmit(now, rand::random())
                && let Ok(packet) =
                    header(link.id, link.local, &entry.peer, outlet).build(Protocol::BFD, &message.to_bytes())
            {
                let sent = outlet.send(slot, entry.peer.address, &packet, TrafficClass::Bfd, TrafficType::Other);
                entry.report.sent += u64::from(sent);
                entry.up_packet = (entry.session.state() == State::Up).then_some(packet);
                self.arm(slot, entry, now);
            }
            deadline = deadline.min(entry.session.deadline());
        }
        deadline.saturating_sub(now)
    }

    fn note_state(&self, slot: Slot, entry: &mut Entry) {
        let (was, is) = (entry.report.state, entry.session.state());
        if was == is {
            return;
        }
        (entry.report.state, entry.report.changes) = (is, entry.report.changes + 1);
        if was == State::Up {
            entry.up_packet = None;
            self.tables.stand_in(slot).disarm();
        }
        if was == State::Up || is == State::Up {
            self.changed.notify_one();
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<LinkId, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Entry {
    fn new(peer: Peer, session: Session) -> Self {
        let report = Report { state: session.state(), changes: 0, sent: 0, received: 0, settings: session.timing() };
        Self { peer, session, report, up_packet: None }
    }
}

/// To another AS over a one-hop path, and to a sibling over an empty one.
fn header(link: LinkId, local: SocketAddr, peer: &Peer, outlet: &Outlet) -> Header {
    let settings = outlet.pipeline().snapshot().settings();
    let path = match link {
        LinkId::External(cons_egress) => {
            let timestamp = (outlet.pipeline().wall() - BACKDATE).wire_secs();
            let info = InfoField { cons_dir: true, timestamp, ..InfoField::default() };
            let mut first = HopField { cons_egress, exp_time: Segment::DEFAULT_EXP_TIME, ..HopField::default() };
            first.mac = settings.keys.current.hop.mac(&info, &first);
            OneHopPath { info, first, second: HopField::default() }.into()
        }
        LinkId::Sibling(_) | LinkId::Internal => Path::Empty,
    };
    let (source, destination) =
        (ScionAddr::new(settings.isd_as, local.ip()), ScionAddr::new(peer.isd_as, peer.address.ip()));
    Header { traffic_class: TRAFFIC_CLASS, flow_id: FLOW_ID, ..Header::new(source, destination, path) }
}
