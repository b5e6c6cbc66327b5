//! A relay at work: a [`Node`] on one thread, with QUIC links, adapters and a socket for local programs.

mod files;
mod lanes;
mod links;
pub mod local;
mod quality;
mod rate;
mod tls;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use fulmar_keys::file::FileError;
use fulmar_wire::{ClockOffset, UnixTime};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::task::{LocalSet, spawn_local};

pub use self::files::Files;
pub use self::links::ConnectionStatus;
use self::links::Links;
use crate::adapter::{self, Adapter, PeerStatus};
use crate::frame::Signed;
use crate::{ConfigError, Counts, LinkStatus, Node, RelayStatus, Topology, TopologyError};

const TICK: Duration = Duration::from_millis(25);
const TICKS_PER_STATUS: u64 = 8;

/// A relay cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    /// Its configuration is at fault.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A file is.
    #[error(transparent)]
    File(#[from] FileError),
    /// The topology is.
    #[error(transparent)]
    Topology(#[from] TopologyError),
    /// A socket failed.
    #[error("cannot listen on {0}: {1}")]
    Socket(String, io::Error),
}

fn listening<T>(at: impl ToString, socket: io::Result<T>) -> Result<T, RelayError> {
    socket.map_err(|error| RelayError::Socket(at.to_string(), error))
}

/// How a relay fares.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// Its name.
    pub name: String,
    /// Of the topology in force.
    pub serial: u64,
    /// Every relay.
    pub relays: Vec<RelayStatus>,
    /// Every link.
    pub links: Vec<LinkStatus>,
    /// Its own connections.
    pub connections: Vec<ConnectionStatus>,
    /// Its connector's peerings.
    pub peers: BTreeMap<String, PeerStatus>,
    /// Its messages.
    #[serde(flatten)]
    pub counts: Counts,
}

/// What the tasks of a relay share.
pub(crate) struct Shared {
    pub node: RefCell<Node>,
    /// Wakes whoever waits for the node to have something, or to take something.
    pub changed: Notify,
    clock_offset: ClockOffset,
}

impl Shared {
    pub fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.clock_offset
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Node, UnixTime) -> T) -> T {
        self.changed.notify_waiters();
        change(&mut self.node.borrow_mut(), self.now())
    }

    /// Tries until it gives something. It is safe to cancel.
    pub async fn until<T>(&self, mut attempt: impl FnMut(&mut Node, UnixTime) -> Option<T>) -> T {
        loop {
            let outcome = attempt(&mut self.node.borrow_mut(), self.now());
            match outcome {
                Some(outcome) => return outcome,
                None => self.changed.notified().await,
            }
        }
    }
}

/// What a relay has opened, before it runs.
struct Opened {
    files: Files,
    incarnation: u64,
    sockets: Vec<UdpSocket>,
    connectors: Vec<TcpListener>,
    local: UnixListener,
}

/// The relay role.
pub struct Relay {
    opened: Mutex<Option<Opened>>,
    status: Mutex<Status>,
    /// What a reload has read, until the relay's thread takes it.
    offered: Mutex<Option<Signed<Topology>>>,
    stored_topology: PathBuf,
    clock_offset: ClockOffset,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Relay {
    /// Begins an incarnation, and binds its sockets.
    pub fn open(files: Files, local: &Path, clock_offset: ClockOffset) -> Result<Self, RelayError> {
        let bind = |&address: &SocketAddr| listening(address, links::bind(address));
        let sockets = files.addresses.iter().map(bind).collect::<Result<_, _>>()?;
        let connectors =
            files.peers.iter().map(|peer| listening(peer.config.listen, TcpListener::bind(peer.config.listen)));
        let (connectors, local) =
            (connectors.collect::<Result<_, _>>()?, listening(local.display(), local::bind(local))?);
        let incarnation = files.reincarnate(UnixTime::from(SystemTime::now()) + clock_offset)?;
        Ok(Self {
            stored_topology: files.stored_topology.clone(),
            opened: Some(Opened { files, incarnation, sockets, connectors, local }).into(),
            status: Mutex::default(),
            offered: Mutex::default(),
            clock_offset,
        })
    }

    /// How it fared a moment ago.
    pub fn status(&self) -> Status {
        lock(&self.status).clone()
    }

    /// Takes up the files' topology, if it is newer.
    pub fn reload(&self, files: Files) {
        *lock(&self.offered) = Some(files.topology);
    }

    /// Relays for ever, on the thread that calls it. Only the first call does.
    pub async fn run(&self) -> Result<Infallible, RelayError> {
        let Some(opened) = lock(&self.opened).take() else { return std::future::pending().await };
        LocalSet::new().run_until(self.serve(opened)).await
    }

    async fn serve(
        &self,
        Opened { files, incarnation, sockets, connectors, local }: Opened,
    ) -> Result<Infallible, RelayError> {
        let node = files.node(incarnation)?.into();
        let shared = Rc::new(Shared { node, changed: Notify::new(), clock_offset: self.clock_offset });
        let links = listening("its addresses", Links::start(&shared, &files.identity, sockets))?;
        let start = |(peer, socket): (adapter::Peer, _)| {
            listening(peer.config.listen, Adapter::start(&shared, &files.identity, incarnation, peer, socket))
        };
        let adapters = files.peers.into_iter().zip(connectors).map(start).collect::<Result<Vec<_>, _>>()?;
        spawn_local(listening("its local socket", local::serve(Rc::clone(&shared), local))?);

        let (mut ticks, mut stored) = (0, 0);
        loop {
            let offered = lock(&self.offered).take();
            shared.change(|node, now| {
                if let Some(topology) = offered.filter(|it| it.serial > node.topology().serial) {
                    node.adopt(topology).unwrap_or_else(|why| node.refuse(why));
                }
                node.tick(now);
                if std::mem::replace(&mut stored, node.topology().serial) != stored {
                    tracing::info!("overlay: topology {stored} is in force");
                    node.topology()
                        .save(&self.stored_topology)
                        .unwrap_or_else(|error| tracing::error!("overlay: {error}"));
                }
            });
            if ticks % TICKS_PER_STATUS == 0 {
                links.review();
                let node = shared.node.borrow();
                let ((relays, all), topology) = (node.overlay(), node.topology());
                *lock(&self.status) = Status {
                    name: topology.name(node.id()).to_owned(),
                    serial: topology.serial,
                    relays,
                    links: all,
                    connections: links.status(topology),
                    peers: adapters.iter().map(|adapter| adapter.status()).collect(),
                    counts: node.counts().clone(),
                };
            }
            ticks += 1;
            tokio::time::sleep(TICK).await;
        }
    }
}
