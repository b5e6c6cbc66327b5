//! The witness role, apart from the stamp itself, which is the pipeline's.
//!
//! A [`Witness`] says which keys its router may stamp with, a [`Desk`] decides which stamps earn a receipt, and a
//! [`Registrar`] puts anchors and released keys on chain.

mod config;
mod desk;
mod files;
mod keys;
mod probe;
mod registrar;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::SystemTime;

use fulmar_chain::Address;
use fulmar_keys::file::FileError;
use fulmar_keys::{KeyRecord, MasterKeys};
use fulmar_wire::signet::StampKey;
use fulmar_wire::{ClockOffset, IsdAs, UnixTime};
use serde::Serialize;

pub use self::config::Config;
pub use self::desk::{Answer, Desk, Silence};
use self::files::Files;
pub use self::keys::Keys;
pub use self::probe::{Probe, ProbeError};
pub use self::registrar::Registrar;

/// What keeps a witness from starting, or from doing its part on chain.
#[derive(Debug, thiserror::Error)]
pub enum WitnessError {
    /// The configuration cannot be used.
    #[error("{0}")]
    Config(String),
    /// The object on chain is not this witness.
    #[error("witness {0} has another ISD-AS, interval, delay or length than this router; see `fulmar witness show`")]
    OtherTerms(Address),
    /// The object on chain has a chain that this router's keys do not give.
    #[error(
        "the chain from {0} was registered under another master key, so stamps in it prove nothing; copy keys/ from \
         the router that registered it"
    )]
    OtherKey(UnixTime),
    /// Nobody has added the chains that are due, and this account may not.
    #[error("chains are registered only until {until}, and only account {owner} can add more")]
    RunningOut {
        /// When the last chain ends.
        until: UnixTime,
        /// The account that registered the witness.
        owner: Address,
    },
    /// The router's keys are public or late by the time it uses them.
    #[error("this router's clock says {local} and the chain's {chain}; keys wait for both, so set the clock")]
    Clock {
        /// The router's time.
        local: UnixTime,
        /// The chain's.
        chain: UnixTime,
    },
    /// The chain could not be read or written.
    #[error(transparent)]
    Chain(#[from] fulmar_chain::Error),
    /// A file could not be.
    #[error(transparent)]
    File(#[from] FileError),
}

/// All that a witness is started from.
#[derive(Clone, Debug)]
pub struct Site {
    /// Its AS.
    pub isd_as: IsdAs,
    /// Its table.
    pub config: Config,
    /// The AS's master keys.
    pub masters: MasterKeys,
    /// Which of them is current from when.
    pub record: KeyRecord,
    /// Where it keeps its files.
    pub state_dir: PathBuf,
    /// What to add to the wall clock.
    pub clock_offset: ClockOffset,
}

/// Where a witness stands on chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Status {
    /// Its object, once that has the chains that are due.
    pub id: Option<Address>,
    /// When its last registered chain ends.
    pub registered_until_ms: u64,
    /// The time before which its stamps can be checked.
    pub disclosed_until_ms: u64,
    /// What stands in its way now.
    pub trouble: Option<String>,
}

/// One router's part in its AS's witness.
#[derive(Debug)]
pub struct Witness {
    current: RwLock<(Arc<Site>, Arc<Keys>)>,
    files: Files,
    /// The keys of earlier times may be public, whatever the clock says.
    floor: AtomicU64,
    status: Mutex<Status>,
}

impl Witness {
    /// Validates `site` and reads the witness's files. It changes nothing.
    pub fn open(site: Site) -> Result<Arc<Self>, WitnessError> {
        let (schedule, files) = (site.config.schedule()?, Files::new(&site.state_dir, site.isd_as));
        if site.config.id.is_none() {
            files.id(schedule)?;
        }
        let floor = files.disclosed_until()?.into();
        Ok(Arc::new(Self { current: Self::derive(site)?.into(), files, floor, status: Mutex::default() }))
    }

    fn derive(site: Site) -> Result<(Arc<Site>, Arc<Keys>), WitnessError> {
        let keys = Keys::new(site.isd_as, site.config.schedule()?, site.masters.clone(), site.record.clone());
        Ok((site.into(), keys.into()))
    }

    /// Takes up other master keys, clock offset or `ahead`, or changes nothing and says why.
    pub fn reload(&self, site: Site) -> Result<(), WitnessError> {
        let old = self.site();
        let same_table = Config { ahead: old.config.ahead, ..site.config } == old.config;
        if !same_table || (site.isd_as, &site.state_dir) != (old.isd_as, &old.state_dir) {
            let problem = "a change to agent.state_dir, or to a key of [witness] other than ahead, takes a restart";
            return Err(WitnessError::Config(problem.into()));
        }
        let new = Self::derive(site)?;
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = new;
        Ok(())
    }

    /// What it was last started or reloaded from.
    pub fn site(&self) -> Arc<Site> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner).0)
    }

    /// Its keys.
    pub fn keys(&self) -> Arc<Keys> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner).1)
    }

    /// The keys that the router may stamp with in `count` intervals from `now`, each beside `ts / interval`.
    ///
    /// A key that may be public is left out, as after the clock was set back.
    pub fn stamp_keys(&self, now: UnixTime, count: usize) -> Vec<(u64, StampKey)> {
        let keys = self.keys();
        let schedule = keys.schedule();
        let numbers = (now.as_millis() / schedule.interval()..).take(count);
        let secret = numbers.filter(|number| !self.is_retired(number * schedule.interval()));
        let key = |number| keys.key(schedule.key_at(number * schedule.interval()));
        secret.filter_map(|number| Some((number, key(number)?.stamp_key()))).collect()
    }

    /// The object that the configuration names, or else the one that was registered from here.
    pub fn id(&self) -> Result<Option<Address>, WitnessError> {
        self.site().config.id.map_or_else(|| self.files.id(self.keys().schedule()), |id| Ok(Some(id)))
    }

    /// Where it stands on chain.
    pub fn status(&self) -> Status {
        self.report().clone()
    }

    fn report(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.site().clock_offset
    }

    fn is_retired(&self, ts: u64) -> bool {
        ts < self.floor.load(Relaxed)
    }

    /// Never stamps again with the key of a time before `until`.
    fn retire(&self, until: u64) {
        // A key that is held back costs notifiers their deposits, so a full disk must not stop it.
        if self.floor.fetch_max(until, Relaxed) < until
            && let Err(error) = self.files.save_disclosed_until(until)
        {
            tracing::warn!("after a restart, only the clock will keep disclosed keys from being used: {error}");
        }
    }
}
