//! The recipient: it compares what notifiers send with the chain, and holds them to their promise.
//!
//! Four activities share a store and nothing else, so that none holds up another and a kill loses nothing. An [`Ear`]
//! stores what arrives, [`Recipient::compare`] judges it, [`Recipient::contest`] challenges and claims, and
//! [`Recipient::pass_on`] tells the application. None of them reads a clock. A [`Running`] recipient repeats them all.

mod compare;
mod config;
mod contest;
mod error;
mod inbox;
mod line;
mod orders;
mod rules;
mod running;
mod sink;
mod store;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fulmar_chain::Client;
use fulmar_chain::signet::Reader;
use fulmar_wire::ScionSocketAddr;

pub use self::compare::Survey;
pub use self::config::Config;
pub use self::error::Error;
use self::inbox::Arrival;
pub use self::orders::{Order, Summary};
pub use self::running::{Running, Status};
use self::store::Store;

/// How many lines go to a file in one write.
const LINES_AT_ONCE: u32 = 512;

/// A recipient's settings and what it remembers.
#[derive(Debug)]
pub struct Recipient {
    config: Mutex<Arc<Config>>,
    folder: PathBuf,
    store: Store,
}

/// An unbroken span of listening on one address.
#[derive(Debug)]
pub struct Ear<'a> {
    store: &'a Store,
    address: ScionSocketAddr,
    span: i64,
}

impl Recipient {
    /// Opens the store under `state_dir`. Commands may do so beside the agent.
    pub fn open(config: &Config, state_dir: &Path) -> Result<Self, Error> {
        config.validate()?;
        let folder = state_dir.join("recipient");
        Ok(Self { store: Store::open(&folder)?, config: Mutex::new(Arc::new(config.clone())), folder })
    }

    /// The settings in effect.
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&locked(&self.config))
    }

    /// Takes up new settings, but for the addresses.
    pub fn reload(&self, config: &Config) -> Result<(), Error> {
        config.validate()?;
        if !config.addresses().eq(self.config().addresses()) {
            return Err(Error::Config("recipient.address or recipient.old_address has changed, which takes a restart"));
        }
        *locked(&self.config) = Arc::new(config.clone());
        Ok(())
    }

    /// Notes that `address` is listened on from `now`, in Unix ms.
    pub fn ear(&self, address: ScionSocketAddr, now: u64) -> Result<Ear<'_>, Error> {
        Ok(Ear { store: &self.store, address, span: self.store.with(|tables| tables.begin_span(address, now))? })
    }

    /// Passes on the next lines, and returns whether there were any. After a crash the last ones may come again.
    pub async fn pass_on(&self) -> Result<bool, Error> {
        let config = self.config();
        let most = if config.command.is_some() { 1 } else { LINES_AT_ONCE };
        let lines = self.store.with(|tables| tables.next_lines(most))?;
        if lines.is_empty() {
            return Ok(false);
        }
        let text = lines.iter().flat_map(|(_, line)| [line, "\n"]).collect();
        let taken = sink::pass(&config, text, &self.folder.join("refused.jsonl")).await?;
        self.store.with(|tables| {
            if !taken {
                tables.count("refused", 1)?;
            }
            lines.iter().try_for_each(|&(number, _)| tables.passed_on(number)).map(|()| true)
        })
    }
}

impl Ear<'_> {
    /// Stores SCION packets, each with its time, that are all that came up to `until`. Returns whether any is news.
    pub fn hear<'p>(&self, packets: impl IntoIterator<Item = (&'p [u8], u64)>, until: u64) -> Result<bool, Error> {
        self.store.with(|tables| {
            let mut news = false;
            for (bytes, at) in packets {
                match Arrival::parse(bytes, self.address, at) {
                    None => _ = tables.count("malformed", 1)?,
                    Some(arrival) if arrival.is_probe() => _ = tables.count("probe", 1)?,
                    Some(arrival) => news |= tables.arrive(&arrival)?,
                }
            }
            tables.extend_span(self.span, until).map(|()| news)
        })
    }
}

fn reader(client: &Client) -> Reader<'_> {
    Reader::new(client, client.config().signet)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
