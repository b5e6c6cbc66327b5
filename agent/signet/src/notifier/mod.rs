//! The notifier: it tells subscribers of events, and keeps the proof that it did.
//!
//! Its parts run side by side, so that none waits for another's network or disk. The scout reads the chain and hands
//! out [`Duty`]s, the post drives the [`Courier`] and fills the [`store`], and the clerk sends every transaction. All
//! that must outlast a kill is on the chain, in the store or in the wallet's journal.

mod choice;
mod clerk;
mod config;
mod courier;
mod duty;
mod post;
mod routes;
mod scout;
mod status;
pub mod store;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fulmar_chain::{Address, Wallet};
use fulmar_endhost::Socket;
use fulmar_keys::drkey::KeySource;
use fulmar_wire::{ScionSocketAddr, UnixTime};
use tokio::sync::{mpsc, watch};

pub use self::config::Config;
pub use self::courier::{Courier, Tally};
pub use self::duty::{Duty, Notice, Proof, Witness};
pub use self::routes::{Route, Routes, Sources, Wanted};
pub use self::status::{Standing, Status, WitnessStatus};
use self::store::Store;

/// Something that a notifier could not do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration cannot work, so trying again is of no use.
    #[error("{0}")]
    Config(String),
    /// The chain.
    #[error(transparent)]
    Chain(#[from] fulmar_chain::Error),
    /// The store.
    #[error("the store of proofs failed: {0}")]
    Store(#[from] rusqlite::Error),
    /// The socket.
    #[error("the socket failed: {0}")]
    Socket(#[from] io::Error),
}

/// Tells the time.
pub type Clock = Arc<dyn Fn() -> UnixTime + Send + Sync>;

/// What the parts tell each other.
#[derive(Default)]
struct Shared {
    status: Status,
    avoided: HashSet<Address>,
    /// When each witness last answered a probe, by subscription and address.
    answered: HashMap<(Address, ScionSocketAddr), HashMap<Address, u64>>,
    /// A probe's stamp from each witness, until it is checked under its key.
    samples: HashMap<Address, Proof>,
    /// Some proofs have turned out useless, so the events whose SLA still runs need another look.
    rescan: bool,
}

/// A notifier that has its socket and its store.
pub struct Notifier {
    config: Config,
    keys: Arc<dyn KeySource>,
    clock: Clock,
    socket: Socket,
    file: PathBuf,
    sources: Blocking<Sources>,
    shared: Mutex<Shared>,
}

impl Notifier {
    /// Binds the socket and opens the store, which is in `folder`.
    pub fn open(
        config: Config,
        sources: Sources,
        keys: Arc<dyn KeySource>,
        folder: &Path,
        clock: Clock,
    ) -> Result<Self, Error> {
        let address = config.listen.underlay();
        let socket = Socket::bind(address)
            .map_err(|error| Error::Config(format!("notifier.listen: cannot listen on {address}: {error}")))?;
        (DirBuilder::new().recursive(true).mode(0o700).create(folder))
            .map_err(|error| Error::Config(format!("cannot make {}: {error}", folder.display())))?;
        let file = folder.join(format!("{}.db", config.profile));
        Store::open(&file, config.listen)?;
        Ok(Self { config, keys, clock, socket, file, sources: Blocking::new(sources), shared: Mutex::default() })
    }

    /// Does the work as the profile's owner. It waits out whatever may pass, and can be dropped at any moment.
    pub async fn run(&self, wallet: &Wallet) -> Result<Infallible, Error> {
        let store = || Store::open(&self.file, self.config.listen).map(Blocking::new);
        let ((assign, duties), (keep, proofs)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let ((show, view), (offer, routes)) = (watch::channel(None), watch::channel(Routes::new()));
        tokio::select! {
            end = scout::run(self, wallet, store()?, show, assign) => end,
            end = post::deliver(self, duties, routes, keep) => end,
            end = post::file(self, store()?, proofs) => Ok(end),
            end = post::find_routes(self, view.clone(), offer) => Ok(end),
            end = clerk::run(self, wallet, store()?, view) => Ok(end),
        }
    }

    /// Its configuration.
    pub const fn config(&self) -> &Config {
        &self.config
    }

    /// How it is doing.
    pub fn status(&self) -> Status {
        self.shared().status.clone()
    }

    fn now_ms(&self) -> u64 {
        (self.clock)().as_millis()
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes how a task's latest try went, and logs a problem when it is new.
    fn report(&self, task: &'static str, problem: Option<impl ToString>) {
        let troubles = &mut self.shared().status.troubles;
        let Some(problem) = problem.map(|problem| problem.to_string()) else { return drop(troubles.remove(task)) };
        if troubles.insert(task, problem.clone()).as_ref() != Some(&problem) {
            tracing::warn!("notifier: {task}: {problem}");
        }
    }
}

/// A value whose methods block, and so run on another thread.
struct Blocking<T>(Arc<Mutex<T>>);

impl<T: Send + 'static> Blocking<T> {
    fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    async fn with<R: Send + 'static>(&self, work: impl FnOnce(&mut T) -> R + Send + 'static) -> R {
        let value = Arc::clone(&self.0);
        let task = tokio::task::spawn_blocking(move || work(&mut value.lock().unwrap_or_else(PoisonError::into_inner)));
        task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}
