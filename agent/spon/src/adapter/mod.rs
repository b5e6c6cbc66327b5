//! The Interledger adapter: to a connector it is the peer, over BTP or ILP over HTTP.

mod btp;
mod http;
mod packet;
mod peering;
mod served;
mod session;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_local};

pub use self::packet::Packet;
pub use self::peering::{Action, MAX_PACKET, PeerStatus, Peering, Token};
use crate::relay::Shared;
use crate::{Delivery, Identity, Node, Options, PeerConfig, PublicKey, RelayId, SendError, Service};

const CHANNEL: u16 = 1;
/// New requests are rejected while so much waits in any one place: for replies, for the flow or for the connector.
const BUDGET: usize = 1 << 20;
/// Past this, replies too are lost.
const LIMIT: usize = 2 * BUDGET;
/// The most that is read of one packet. A valid Reject can have 42 KB, which is more than [`MAX_PACKET`].
const MAX_READ: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 256;
/// Of those that have shown no token. The oldest makes way for a new one.
const MAX_STRANGERS: usize = 32;
/// How long a connector may take to show its token.
const PATIENCE: Duration = Duration::from_secs(5);

/// A peering as it is configured.
#[derive(Clone, PartialEq)]
pub(crate) struct Peer {
    pub name: String,
    pub config: PeerConfig,
    pub token: String,
}

/// Notes or frames that wait, and the memory that they take.
struct Backlog<T> {
    items: VecDeque<(T, Bytes)>,
    cost: usize,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), cost: 0 }
    }
}

impl<T> Backlog<T> {
    fn push(&mut self, label: T, bytes: Bytes) {
        if self.cost < LIMIT {
            self.cost += bytes.len() + served::OVERHEAD;
            self.items.push_back((label, bytes));
        }
    }

    fn pop_if(&mut self, is_taken: impl FnOnce(&mut (T, Bytes)) -> bool) -> Option<Bytes> {
        let (_, bytes) = self.items.pop_front_if(is_taken)?;
        self.cost -= bytes.len() + served::OVERHEAD;
        Some(bytes)
    }
}

/// Where the answer to a connector's request goes.
enum Ticket {
    Btp(u32),
    Http(oneshot::Sender<Packet>),
}

pub(crate) struct Adapter {
    shared: Rc<Shared>,
    own_key: PublicKey,
    peer: Peer,
    peering: RefCell<Peering<Ticket>>,
    btp: btp::Connector,
    http: Option<http::Connector>,
}

impl Adapter {
    pub fn start(
        shared: &Rc<Shared>,
        identity: &Identity,
        incarnation: u64,
        peer: Peer,
        socket: std::net::TcpListener,
    ) -> io::Result<Rc<Self>> {
        socket.set_nonblocking(true)?;
        let PeerConfig { paths, reliable, .. } = peer.config;
        let peering = Peering::new((identity.clone(), incarnation), identity.public(), paths, reliable, BUDGET).into();
        let http = peer.config.url.as_deref().map(http::Connector::new).transpose()?;
        let adapter = Rc::new(Self {
            shared: Rc::clone(shared),
            own_key: identity.public(),
            peer,
            peering,
            btp: btp::Connector::new()?,
            http,
        });
        spawn_local(Rc::clone(&adapter).accept(TcpListener::from_std(socket)?));
        spawn_local(Rc::clone(&adapter).run());
        Ok(adapter)
    }

    pub fn status(&self) -> (String, PeerStatus) {
        (self.peer.name.clone(), self.peering.borrow().status())
    }

    fn is_token(&self, shown: &[u8]) -> bool {
        shown.ct_eq(self.peer.token.as_bytes()).into()
    }

    fn change(&self, change: impl FnOnce(&mut Peering<Ticket>, fulmar_wire::UnixTime)) {
        change(&mut self.peering.borrow_mut(), self.shared.now());
        self.shared.changed.notify_waiters();
    }

    async fn accept(self: Rc<Self>, listener: TcpListener) {
        let mut connections = Vec::<(JoinHandle<()>, Rc<Cell<bool>>)>::new();
        loop {
            let Ok(stream) = listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream))
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            connections.retain(|(task, _)| !task.is_finished());
            let mut strangers = (0..connections.len()).filter(|&at| !connections[at].1.get());
            if let Some(oldest) = strangers.next().filter(|_| strangers.count() + 1 >= MAX_STRANGERS) {
                connections.remove(oldest).0.abort();
            } else if connections.len() >= MAX_CONNECTIONS {
                continue;
            }
            let is_known = Rc::new(Cell::new(false));
            connections.push((spawn_local(Rc::clone(&self).serve(stream, Rc::clone(&is_known))), is_known));
        }
    }

    async fn serve(self: Rc<Self>, stream: TcpStream, is_known: Rc<Cell<bool>>) {
        let outcome = if self.http.is_some() {
            http::serve(&self, stream, &is_known).await
        } else {
            btp::serve(&self, stream, &is_known).await
        };
        outcome.unwrap_or_else(|error| tracing::info!(peer = self.peer.name, "overlay: a connector is gone: {error}"));
    }

    /// Moves what there is between the peering and the node, whenever either changes.
    async fn run(self: Rc<Self>) {
        let (mut open, mut blocked) = (None, Backlog::default());
        loop {
            if self.pump(&mut self.shared.node.borrow_mut(), &mut open, &mut blocked) {
                self.shared.changed.notify_waiters();
            }
            self.shared.changed.notified().await;
        }
    }

    /// Says whether the node has changed.
    fn pump(self: &Rc<Self>, node: &mut Node, open: &mut Option<RelayId>, blocked: &mut Backlog<Options>) -> bool {
        let (relay, now) = (node.topology().find(&self.peer.name), self.shared.now());
        if relay != *open {
            open.take().inspect(|&old| node.close(old, CHANNEL));
            *open = relay.filter(|&relay| node.open(relay, CHANNEL).is_ok());
        }
        let (mut peering, mut has_changed) = (self.peering.borrow_mut(), false);
        // While the topology lacks the peer, our own key stands in, with which no session is made.
        peering.rekey(open.map_or(self.own_key, |relay| node.topology().relays[&relay].key));
        peering.is_congested = blocked.cost > BUDGET;
        if let Some(relay) = *open {
            while let Some(delivery) = node.take(relay, CHANNEL, now) {
                has_changed = true;
                let Delivery::Payloads(notes) = delivery else { continue };
                notes.iter().for_each(|note| peering.receive(note, now));
            }
        }
        let mut send = |options, note: &Bytes| {
            let outcome = node.send(open.unwrap_or_default(), CHANNEL, options, std::slice::from_ref(note), now);
            has_changed |= outcome.is_ok();
            outcome != Err(SendError::Blocked)
        };
        while blocked.pop_if(|(options, note)| send(*options, note)).is_some() {}
        while let Some(action) = peering.poll(now) {
            match action {
                Action::Send(options, note) => {
                    if options.service == Service::Reliable && blocked.cost > 0 || !send(options, &note) {
                        blocked.push(options, note);
                    }
                }
                Action::Answer(Ticket::Btp(id), packet) => self.btp.send(id, &packet),
                Action::Answer(Ticket::Http(connector), packet) => drop(connector.send(packet)),
                Action::Ask(token, packet) => {
                    let is_taken = if self.http.is_some() {
                        http::ask(self, token, &packet)
                    } else {
                        self.btp.ask(token, &packet)
                    };
                    if !is_taken {
                        peering.reject(token, &packet, now);
                    }
                }
            }
        }
        has_changed
    }
}
