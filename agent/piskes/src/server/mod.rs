//! The key server: upstream's two DRKey services over TLS, for an AS with or without SCION.

mod access;
pub mod config;
mod counters;
mod discovery;
mod exchange;
mod gate;
mod listener;
mod local;
mod peers;
mod policy;
mod prefetch;
mod store;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use access::{Caller, Refusal};
pub use config::Config;
use fulmar_keys::drkey::{AsName, Key, KeyId, KeySource, KeyUnavailable};
use fulmar_keys::file::FileError;
pub use gate::{Gate, Pass};
pub use policy::Policy;
use serde::Serialize;
pub use store::{Series, Store};
use tokio::sync::watch;

use self::counters::Counters;
use self::exchange::Exchange;
use crate::client::is_host_and_port;

/// The most key servers of one AS.
const MAX_SERVERS: usize = 8;

/// A key server cannot start, or cannot take up a configuration.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A key of its table is wrong.
    #[error("key_server.{key}: {problem}")]
    Key {
        /// The key, or the entry.
        key: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A file that it names is missing or wrong.
    #[error(transparent)]
    File(#[from] FileError),
    /// The file of fetched keys cannot be used.
    #[error("{}: {cause}; it holds only keys that can be fetched again", path.display())]
    Store {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: String,
    },
    /// The socket cannot be used.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
}

fn check(holds: bool, key: &str, problem: impl Into<String>) -> Result<(), Error> {
    holds.then_some(()).ok_or_else(|| Error::Key { key: key.to_owned(), problem: problem.into() })
}

fn check_addresses(key: &str, servers: &[String]) -> Result<(), Error> {
    check(servers.len() <= MAX_SERVERS, key, format!("an AS has at most {MAX_SERVERS} key servers"))?;
    servers.iter().try_for_each(|server| {
        let example = format!("{server:?} is not HOST:PORT, like 192.0.2.1:{}", config::DEFAULT_PORT);
        check(is_host_and_port(server), key, example)
    })
}

/// One of an AS's key servers.
pub struct KeyServer {
    policy: watch::Sender<Arc<Policy>>,
    listener: TcpListener,
    address: SocketAddr,
    exchange: Arc<Exchange>,
    connections: Counters,
    requests: Counters,
    wanted: local::Wanted,
}

/// How a key server is doing.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// Its AS.
    #[serde(rename = "as")]
    pub isd_as: AsName,
    /// Where it listens.
    pub listen: SocketAddr,
    /// When its certificate ends, in Unix seconds.
    pub certificate_expires: u64,
    /// How many ASes are listed.
    pub peers: usize,
    /// How many clients are enrolled.
    pub clients: usize,
    /// How many level-1 keys of other ASes it holds.
    pub keys: u64,
    /// Connections to it, by outcome.
    pub connections: BTreeMap<&'static str, u64>,
    /// Requests to it, by outcome.
    pub requests: BTreeMap<&'static str, u64>,
    /// Its fetches from other ASes, by outcome.
    pub fetches: BTreeMap<&'static str, u64>,
}

impl KeyServer {
    /// Binds its socket and opens its store.
    pub fn open(policy: Policy, state_dir: &Path) -> Result<Arc<Self>, Error> {
        let bind = |address| {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, listener))
        };
        let listen = policy.config.listen;
        let (address, listener) = bind(listen).map_err(|error| Error::Listen(listen, error))?;
        let exchange = Arc::new(Exchange::new(Store::open(state_dir, policy.local_as())?));
        let (policy, [connections, requests]) = (watch::Sender::new(Arc::new(policy)), Default::default());
        let server =
            Self { policy, listener, address, exchange, connections, requests, wanted: local::Wanted::default() };
        server.prepare(&server.policy())?;
        Ok(Arc::new(server))
    }

    /// Serves and prefetches for ever.
    pub async fn run(self: Arc<Self>) -> Result<Infallible, Error> {
        let listener = self.listener.try_clone().and_then(tokio::net::TcpListener::from_std);
        let listener = listener.map_err(|error| Error::Listen(self.address, error))?;
        tokio::select! {
            never = self.accept(listener) => Ok(never),
            never = self.prefetch() => Ok(never),
            never = self.fetch_wanted() => Ok(never),
        }
    }

    /// Takes up another policy, and ends the connections of the old one.
    pub fn reload(&self, policy: Policy) -> Result<(), Error> {
        let old = self.policy();
        let same = (old.local_as(), old.config.listen) == (policy.local_as(), policy.config.listen);
        check(same, "listen", "changing it, or the AS, takes a restart")?;
        let policy = Arc::new(policy);
        self.policy.send_replace(Arc::clone(&policy));
        self.exchange.try_again(None);
        self.prepare(&policy).unwrap_or_else(|error| tracing::error!("{error}"));
        Ok(())
    }

    fn prepare(&self, policy: &Policy) -> Result<(), Error> {
        if let Err(problem) = policy.identity.facts.check_dates(policy.now()) {
            tracing::warn!("{}: {problem}, so nobody will accept it", policy.config.certificate.display());
        }
        policy.standing_wants().try_for_each(|series| self.exchange.store.want_now(series))
    }

    /// How it is doing.
    pub fn status(&self) -> Status {
        let policy = self.policy();
        Status {
            isd_as: AsName(policy.local_as()),
            listen: self.address,
            certificate_expires: policy.identity.facts.validity.end().as_secs(),
            peers: policy.peers.listed().len(),
            clients: policy.clients.len(),
            keys: self.exchange.store.count(),
            connections: self.connections.read(),
            requests: self.requests.read(),
            fetches: self.exchange.fetches.read(),
        }
    }

    fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.borrow())
    }

    /// Any key that the local AS is a side of.
    async fn key(&self, policy: &Arc<Policy>, id: &KeyId) -> Result<Key, KeyUnavailable> {
        let Some((src, _)) = id.kind.ases().filter(|&(src, _)| src != policy.local_as()) else {
            return policy.master.get(id);
        };
        let series = Series { src, protocol: id.protocol.hierarchy() };
        let level1 = self.exchange.level1(policy, series, id.epoch).await?;
        self.exchange.store.note_use(series, policy.now()).unwrap_or_else(|error| tracing::error!("{error}"));
        id.derive_from_level1(&level1.into()).ok_or(KeyUnavailable::UnknownAs(src))
    }
}
