//! A chain with a clock, served on a port.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sui_sdk_types::Address;
use tokio::sync::oneshot;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::runtime::Package;
use crate::{Chain, Error, Executed, model, rpc};

/// What drives the chain's `Clock`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Time {
    /// The machine's clock.
    System {
        /// Added to it.
        offset_ms: i64,
    },
    /// Nothing but [`Ledger::set_time`], from this Unix time in milliseconds.
    Manual(u64),
}

impl Time {
    fn now_ms(self) -> u64 {
        match self {
            Self::Manual(start) => start,
            Self::System { offset_ms } => {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                (now.as_millis() as u64).saturating_add_signed(offset_ms)
            }
        }
    }
}

/// A server's certificate chain and private key, in PEM.
#[derive(Clone)]
pub struct Tls {
    /// The chain, the server's own certificate first.
    pub certificate: Vec<u8>,
    /// The key.
    pub key: Vec<u8>,
}

/// How to run a ledger. The default suits a test: in memory, on a free loopback port.
pub struct Options {
    /// Where to serve gRPC and the faucet.
    pub listen: SocketAddr,
    /// The SQLite file.
    pub store: Option<PathBuf>,
    /// Who gets the packages' capabilities when the store is made.
    pub admin: Address,
    /// What drives the clock.
    pub time: Time,
    /// How long a transaction takes to become final.
    pub finality: Duration,
    /// Serve over TLS.
    pub tls: Option<Tls>,
    /// The packages beside Sui's framework.
    pub packages: Vec<Package>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            store: None,
            admin: Address::ZERO,
            time: Time::System { offset_ms: 0 },
            finality: Duration::ZERO,
            tls: None,
            packages: model::packages(),
        }
    }
}

/// What the services share.
#[derive(Clone)]
pub(crate) struct Node {
    chain: Arc<Mutex<Chain>>,
    time: Time,
    pub finality: Duration,
    /// See [`Ledger::prune_objects`].
    pub is_pruned: Arc<AtomicBool>,
}

impl Node {
    pub fn chain(&self) -> MutexGuard<'_, Chain> {
        // A panic leaves nothing half done: the chain changes in one commit.
        self.chain.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The chain with its clock brought up to date.
    pub fn chain_now(&self) -> Result<MutexGuard<'_, Chain>, Error> {
        let mut chain = self.chain();
        chain.advance(self.time.now_ms())?;
        Ok(chain)
    }
}

/// A running ledger. It has a thread of its own, so dropping it cuts every connection, as a crash would.
pub struct Ledger {
    node: Node,
    address: SocketAddr,
    scheme: &'static str,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Ledger {
    /// [`spawn`](Self::spawn), for tests that are asynchronous throughout.
    pub async fn start(options: Options) -> Result<Self, Error> {
        Self::spawn(options)
    }

    /// Opens the store and starts serving.
    pub fn spawn(options: Options) -> Result<Self, Error> {
        let Options { listen, store, admin, time, finality, tls, packages } = options;
        let scheme = if tls.is_some() { "https" } else { "http" };
        // The faucet's clients speak HTTP/1.
        let mut server = Server::builder().accept_http1(true).http2_keepalive_interval(Some(Duration::from_secs(60)));
        if let Some(Tls { certificate, key }) = tls {
            let config = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            server = server.tls_config(config).map_err(Error::Tls)?;
        }
        let listener = TcpListener::bind(listen).map_err(|cause| Error::Listen { address: listen, cause })?;
        listener.set_nonblocking(true).map_err(Error::Start)?;
        let address = listener.local_addr().map_err(Error::Start)?;

        let mut chain = Chain::open(store.as_deref(), admin, time.now_ms())?;
        packages.into_iter().try_for_each(|package| chain.install(package))?;
        let node = Node { chain: Arc::new(Mutex::new(chain)), time, finality, is_pruned: Arc::default() };

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Start)?;
        let listener = {
            let _context = runtime.enter();
            tokio::net::TcpListener::from_std(listener).map_err(Error::Start)?
        };
        let incoming = crate::listener::accept(listener);
        let (stop, stopped) = oneshot::channel();
        let routes = rpc::routes(&node);
        let serve = async move {
            tokio::select! {
                Err(error) = server.add_routes(routes).serve_with_incoming(incoming) => {
                    tracing::error!(%error, "the ledger stopped serving");
                }
                _ = stopped => {}
            }
        };
        let thread = thread::Builder::new().name("ledger".into()).spawn(move || runtime.block_on(serve));
        Ok(Self { node, address, scheme, server: Some((stop, thread.map_err(Error::Start)?)) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of both its gRPC API and its faucet.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// The chain. No request is answered while this is held.
    pub fn chain(&self) -> MutexGuard<'_, Chain> {
        self.node.chain()
    }

    /// What a transaction would see on the `Clock` now.
    pub fn now_ms(&self) -> u64 {
        self.chain().now_ms().max(self.node.time.now_ms())
    }

    /// Moves the `Clock` on to a Unix time. It never goes back, and stands until [`Time`] catches up.
    pub fn set_time(&self, now_ms: u64) -> Result<(), Error> {
        self.chain().advance(now_ms)
    }

    /// Moves the `Clock` on.
    pub fn advance(&self, by: Duration) -> Result<(), Error> {
        self.set_time(self.now_ms().saturating_add(by.as_millis() as u64))
    }

    /// Gives an address a new coin.
    pub fn fund(&self, address: Address, mist: u64) -> Result<Executed, Error> {
        self.node.chain_now()?.mint(address, mist)
    }

    /// From now on it answers like a node that keeps only live objects: an execution names no checkpoint, and
    /// `GetTransaction` refuses to give effects.
    pub fn prune_objects(&self) {
        self.node.is_pruned.store(true, Ordering::Relaxed);
    }

    /// Cuts every connection, and frees the port and the store.
    pub async fn stop(self) {}
}

impl Drop for Ledger {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            drop(stop);
            // Its panic has been printed, and there is nobody to hand it to.
            let _ = thread.join();
        }
    }
}
