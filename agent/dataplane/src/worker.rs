//! The agent's packet threads. They run what arrives on the sockets through the native pipeline, send on what XDP
//! could not, and give the rest to a [`Handler`].

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use aya::maps::{MapData, RingBuf};
use nix::poll::{PollFd, PollFlags, ppoll};
use socket2::Socket;

use crate::engine::{Inbox, Inboxes};
use crate::udp::{Outgoing, Port, Receiver, Sockets, send_all};
use crate::witness::Record;
use crate::xdp::Queues;
use crate::{Action, Pipeline, Slot, Tables, TrafficClass, TrafficType, Verdict, clock, sys};

/// The longest that a thread sleeps, and so how soon it finds new sockets.
const NAP: Duration = Duration::from_millis(100);
/// How many packets a thread takes from one queue before it looks at the others.
const TURN: usize = 64;
/// How long the witness's thread lets records gather once it has caught up. The pipeline pays for each wake-up.
const GATHER: Duration = Duration::from_micros(500);

/// The part of the agent that finishes what the pipeline hands over. All threads call it.
pub trait Handler: Send + Sync {
    /// Takes a packet that is not simply to be sent on, as far as the pipeline has rewritten it.
    fn handle(&self, verdict: &Verdict, packet: &[u8], outlet: &mut Outlet);

    /// Hears that XDP had no next hop for a local host.
    fn missed_host(&self, host: SocketAddr);

    /// Runs on BFD's thread whenever it wakes. Returns how long it may sleep.
    fn tick(&self, outlet: &mut Outlet) -> Duration;
}

/// A thread's way out.
pub struct Outlet {
    pipeline: Pipeline,
    sockets: Arc<Sockets>,
    shared: Arc<Shared>,
    drained: Duration,
}

struct Shared {
    sockets: ArcSwap<Sockets>,
    send_errors: AtomicU64,
}

impl Outlet {
    fn new(tables: &Arc<Tables>, shared: &Arc<Shared>) -> io::Result<Self> {
        let (pipeline, sockets) = (Pipeline::new(Arc::clone(tables))?, shared.sockets.load_full());
        Ok(Self { pipeline, sockets, shared: Arc::clone(shared), drained: Duration::ZERO })
    }

    /// Takes up the current time, configuration and sockets.
    fn begin(&mut self) {
        self.pipeline.begin(clock::monotonic());
        let current = self.shared.sockets.load();
        if !Arc::ptr_eq(&current, &self.sockets) {
            self.sockets = Arc::clone(&current);
        }
    }

    /// The thread's pipeline, for its configuration and clock.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// The monotonic time up to which this thread has taken what arrived for it. Judged by this and not by the clock,
    /// a thread that was held up does not mistake that for a neighbour's silence.
    pub fn drained_until(&self) -> Duration {
        self.drained
    }

    /// Sends a packet on a link if the link admits it. `host` is the receiver on the internal link.
    pub fn send(
        &mut self,
        link: Slot,
        host: SocketAddr,
        packet: &[u8],
        class: TrafficClass,
        kind: TrafficType,
    ) -> bool {
        let admitted = u16::try_from(packet.len()).is_ok_and(|len| self.pipeline.admit(link, len, class, kind));
        let Some((port, to)) = self.way_out(link, host).filter(|_| admitted) else { return false };
        let socket = match class {
            TrafficClass::Bfd => &port.bfd,
            _ => &port.data,
        };
        self.transmit(port, socket, &[Outgoing { to, tos: 0, packet }])
    }

    fn way_out(&self, link: Slot, host: SocketAddr) -> Option<(&Port, SocketAddr)> {
        let link = self.pipeline.snapshot().link(link)?;
        Some((self.sockets.0.get(&link.local)?, link.remote.unwrap_or(host)))
    }

    /// Sends packets that the pipeline has routed and admitted, in their order within each link and class.
    fn forward(&self, routed: &mut [(Verdict, &[u8])]) {
        let priority_tos = self.pipeline.snapshot().raw.priority_tos;
        let way = |(verdict, _): &(Verdict, &[u8])| (!verdict.priority(), verdict.to());
        routed.sort_by_key(way);
        for run in routed.chunk_by(|a, b| way(a) == way(b)) {
            let (link, host) = (run[0].0.to(), run[0].0.host());
            let Some((port, remote)) = self.way_out(link, host) else { continue };
            let outgoing = run.iter().map(|(verdict, packet)| Outgoing {
                to: if link == Slot::INTERNAL { verdict.host() } else { remote },
                tos: if verdict.priority() { priority_tos } else { 0 },
                packet,
            });
            self.transmit(
                port,
                if run[0].0.priority() { &port.priority } else { &port.data },
                &outgoing.collect::<Vec<_>>(),
            );
        }
    }

    fn transmit(&self, port: &Port, socket: &Socket, datagrams: &[Outgoing<'_>]) -> bool {
        let refused = send_all(socket, &port.segment, datagrams);
        if refused > 0 {
            self.shared.send_errors.fetch_add(refused as u64, Relaxed);
        }
        refused == 0
    }
}

/// The running threads. They end with the process.
pub struct Workers(Arc<Shared>);

impl Workers {
    /// The threads that the tables need room for, beside the data threads.
    pub const EXTRA_THREADS: usize = 3;

    /// Starts a thread for BFD, one for XDP's other queues, and `data_threads` that share out the sockets.
    pub fn start(
        tables: &Arc<Tables>,
        sockets: Sockets,
        queues: Option<Queues>,
        data_threads: usize,
        handler: &Arc<dyn Handler>,
    ) -> io::Result<Self> {
        Self::start_with(tables, sockets, queues, None, data_threads, handler)
    }

    /// As [`Self::start`]. The threads for BFD and the other queues also serve what a native engine hands over.
    pub fn start_with(
        tables: &Arc<Tables>,
        sockets: Sockets,
        queues: Option<Queues>,
        inboxes: Option<Inboxes>,
        data_threads: usize,
        handler: &Arc<dyn Handler>,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared { sockets: ArcSwap::from_pointee(sockets), send_errors: AtomicU64::new(0) });
        let spawn = |name: String, duty, rings, inbox| {
            let outlet = Outlet::new(tables, &shared)?;
            let worker = Worker { duty, rings, inbox, outlet, handler: Arc::clone(handler) };
            std::thread::Builder::new().name(name).spawn(move || worker.run()).map(drop)
        };
        let (bfd, others) = queues.map(|queues| (queues.bfd, queues.others)).unzip();
        let (bfd_inbox, other_inbox) = inboxes.map(|inboxes| (inboxes.bfd, inboxes.others)).unzip();
        spawn("bfd".to_owned(), Duty::Bfd, bfd.into_iter().collect(), bfd_inbox)?;
        if others.is_some() || other_inbox.is_some() {
            spawn("queues".to_owned(), Duty::Queues, others.unwrap_or_default(), other_inbox)?;
        }
        for index in 0..data_threads {
            spawn(format!("sockets-{index}"), Duty::Data { index, of: data_threads }, Vec::new(), None)?;
        }
        Ok(Self(shared))
    }

    /// Starts the thread that gives each of the witness's records to `answer`. It has no other work, so a flood of
    /// notifications holds up no other packet.
    pub fn start_receipts(
        &self,
        tables: &Arc<Tables>,
        mut answer: impl FnMut(&Record<'_>, &mut Outlet) + Send + 'static,
    ) -> io::Result<()> {
        let (mut outlet, tables) = (Outlet::new(tables, &self.0)?, Arc::clone(tables));
        let serve = move || {
            loop {
                tables.records.wait(NAP);
                let taken = tables.records.take(|record| {
                    outlet.begin();
                    answer(record, &mut outlet);
                });
                if (1..TURN).contains(&taken) {
                    std::thread::sleep(GATHER);
                }
            }
        };
        std::thread::Builder::new().name("receipts".to_owned()).spawn(serve).map(drop)
    }

    /// The sockets in use.
    pub fn sockets(&self) -> Arc<Sockets> {
        self.0.sockets.load_full()
    }

    /// Has the threads use other sockets from their next batch on.
    pub fn set_sockets(&self, sockets: Sockets) {
        self.0.sockets.store(Arc::new(sockets));
    }

    /// How many admitted packets the kernel has refused to send.
    pub fn send_errors(&self) -> u64 {
        self.0.send_errors.load(Relaxed)
    }
}

#[derive(Clone, Copy)]
enum Duty {
    Bfd,
    Queues,
    /// Every `of`th socket. One thread has all of a socket, so its packets stay in order.
    Data {
        index: usize,
        of: usize,
    },
}

impl Duty {
    fn sockets(self, all: &Sockets) -> Vec<(SocketAddr, &Socket)> {
        let ports = all.0.values();
        match self {
            Self::Bfd => ports.map(|port| (port.address, &port.bfd)).collect(),
            Self::Queues => Vec::new(),
            Self::Data { index, of } => ports.skip(index).step_by(of).map(|port| (port.address, &port.data)).collect(),
        }
    }
}

struct Worker {
    duty: Duty,
    rings: Vec<RingBuf<MapData>>,
    inbox: Option<Inbox>,
    outlet: Outlet,
    handler: Arc<dyn Handler>,
}

impl Worker {
    fn run(mut self) {
        let mut receiver = Receiver::new();
        loop {
            let all = Arc::clone(&self.outlet.sockets);
            let sockets = self.duty.sockets(&all);
            while Arc::ptr_eq(&all, &self.outlet.sockets) {
                let before_waiting = self.outlet.pipeline.now();
                let ready = self.wait(&sockets);
                for index in ready {
                    self.outlet.begin();
                    self.serve_socket(&mut receiver, sockets[index]);
                }
                for ring in 0..self.rings.len() {
                    self.outlet.begin();
                    self.serve_ring(ring);
                }
                if let Some(inbox) = &mut self.inbox {
                    self.outlet.begin();
                    inbox.take(TURN, |verdict, packet| finish(&*self.handler, verdict, packet, &mut self.outlet));
                }
                self.outlet.drained = before_waiting;
                self.outlet.begin();
            }
        }
    }

    /// Sleeps until there is work, and returns the indices of the sockets that have some.
    fn wait(&mut self, sockets: &[(SocketAddr, &Socket)]) -> Vec<usize> {
        let timeout = if let Duty::Bfd = self.duty { self.handler.tick(&mut self.outlet).min(NAP) } else { NAP };
        let fds = sockets.iter().map(|(_, socket)| socket.as_fd()).chain(self.rings.iter().map(AsFd::as_fd));
        let timeout = if self.inbox.as_ref().is_none_or(Inbox::may_sleep) { timeout } else { Duration::ZERO };
        let fds = fds.chain(self.inbox.iter().map(AsFd::as_fd));
        let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        // An interruption is only an early wake-up.
        let _ = ppoll(&mut fds, Some(timeout.into()), None);
        (0..sockets.len()).filter(|&index| fds[index].any() == Some(true)).collect()
    }

    fn serve_socket(&mut self, receiver: &mut Receiver, (local, socket): (SocketAddr, &Socket)) {
        let mut routed = Vec::with_capacity(TURN);
        for (remote, packet) in receiver.receive(socket) {
            let verdict = self.outlet.pipeline.process_datagram(remote, local, packet);
            match verdict.action() {
                Action::Forward => routed.push((verdict, &*packet)),
                Action::Agent => self.handler.handle(&verdict, packet, &mut self.outlet),
                Action::Drop | Action::Pass => {}
            }
        }
        self.outlet.forward(&mut routed);
    }

    fn serve_ring(&mut self, ring: usize) {
        for _ in 0..TURN {
            let Some(record) = self.rings[ring].next() else { return };
            let Some((verdict, packet)) = record.split_at_checked(size_of::<sys::verdict>()) else { continue };
            finish(&*self.handler, Verdict(bytemuck::pod_read_unaligned(verdict)), packet, &mut self.outlet);
        }
    }
}

/// Takes a packet from a queue to the agent.
fn finish(handler: &dyn Handler, verdict: Verdict, packet: &[u8], outlet: &mut Outlet) {
    if !verdict.reason().is_forwarded() {
        return handler.handle(&verdict, packet, outlet);
    }
    outlet.forward(&mut [(verdict, packet)]);
    if verdict.to() == Slot::INTERNAL {
        handler.missed_host(verdict.host());
    }
}
