//! The guard role: it keeps the program supplied with its policy, its secrets and the owners of addresses.

mod config;
mod names;
mod owners;
mod policy;
mod secrets;
mod status;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use arc_swap::ArcSwap;
use fulmar_dataplane::xdp::XdpError;
use fulmar_keys::drkey::{KeySource, KeyUnavailable};
use fulmar_wire::{ClockOffset, UnixTime};

pub use self::config::{Config, ConfigError, MAX_RULES, Policy, ServiceConfig};
pub use self::names::{Asn, Listen, Prefix, Source};
use self::owners::Owners;
pub use self::owners::OwnersStatus;
pub use self::secrets::Secrets;
pub use self::status::{KeysStatus, ServiceStatus, Status};
use crate::engine::{self, Engine, EngineError, Role};
use crate::rpki::RpkiError;

/// How often the secrets and the export are looked at.
const TICK: Duration = Duration::from_millis(250);
/// How long a start waits for the first secret. After that, unsigned traffic is worth guarding without it.
const FIRST_SECRET_PATIENCE: Duration = Duration::from_secs(3);

/// Why the guard cannot start, or take up a change.
#[derive(Debug, thiserror::Error)]
pub enum GuardError {
    /// It cannot get on to its devices.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The kernel refused a table.
    #[error(transparent)]
    Xdp(#[from] XdpError),
    /// The export is bad.
    #[error(transparent)]
    Rpki(#[from] RpkiError),
    /// The tables' sizes are fixed.
    #[error("guard.capacity or guard.flows has changed, which takes a restart")]
    Capacity,
}

/// A running guard.
pub struct Guard {
    engine: Arc<Engine>,
    keys: Mutex<Arc<dyn KeySource>>,
    clock_offset: ClockOffset,
    config: ArcSwap<Config>,
    /// With the reason why the present epoch has none.
    secrets: Mutex<(Secrets, Option<KeyUnavailable>)>,
    /// Held for as long as an export is being read.
    owners: Mutex<Owners>,
    owners_status: ArcSwap<OwnersStatus>,
}

impl Guard {
    /// Fills the program's tables and then attaches it. `has_proxy` says where the DNS proxy verifies.
    pub fn start(
        config: &Config,
        has_proxy: impl Fn(SocketAddr) -> bool,
        engine: Arc<Engine>,
        keys: Arc<dyn KeySource>,
        clock_offset: ClockOffset,
    ) -> Result<Self, GuardError> {
        let guard = Self {
            engine,
            keys: Mutex::new(Arc::clone(&keys)),
            clock_offset,
            config: ArcSwap::from_pointee(config.clone()),
            secrets: Mutex::default(),
            owners: Mutex::default(),
            owners_status: ArcSwap::default(),
        };
        let deadline = Instant::now() + FIRST_SECRET_PATIENCE;
        while guard.refresh_secrets()? == Some(KeyUnavailable::Pending) && Instant::now() < deadline {
            std::thread::sleep(TICK / 10);
        }
        guard.refresh_owners()?;
        guard.reload(config, has_proxy, keys)?;
        Ok(guard)
    }

    /// Takes up a validated configuration between two packets, or changes nothing. The owners follow shortly.
    pub fn reload(
        &self,
        config: &Config,
        has_proxy: impl Fn(SocketAddr) -> bool,
        keys: Arc<dyn KeySource>,
    ) -> Result<(), GuardError> {
        if config.capacity() != self.config.load().capacity() {
            return Err(GuardError::Capacity);
        }
        let services = config.rules(has_proxy);
        let devices = match config.devices.as_slice() {
            [] => engine::devices_with(&Vec::from_iter(services.iter().map(|service| service.addresses.addr())))?,
            named => named.to_vec(),
        };
        self.engine.configure(Role::Guard, devices, |settings| {
            (settings.window, settings.services) = (config.window, services);
        })?;
        self.config.store(Arc::new(config.clone()));
        *lock(&self.keys) = keys;
        for (name, _) in config.services.iter().filter(|(_, service)| config.report_only || service.report_only) {
            tracing::warn!(service = name, "report-only: nothing is refused");
        }
        Ok(())
    }

    /// Keeps the program supplied. It returns only if the kernel refuses the secrets.
    pub async fn run(self: Arc<Self>) -> Result<Infallible, GuardError> {
        let secrets = async {
            loop {
                tokio::time::sleep(TICK).await;
                self.refresh_secrets()?;
            }
        };
        let owners = async {
            loop {
                tokio::time::sleep(TICK).await;
                let guard = Arc::clone(&self);
                if let Ok(Err(error)) = tokio::task::spawn_blocking(move || guard.refresh_owners()).await {
                    tracing::error!("keeping the old RPKI records: {error}");
                }
            }
        };
        tokio::select! {
            failure = secrets => failure,
            never = owners => never,
            never = self.engine.follow() => Ok(never),
        }
    }

    /// Gives the reason why the present epoch has no secret, if it has none.
    fn refresh_secrets(&self) -> Result<Option<KeyUnavailable>, XdpError> {
        let (secrets, last_problem) = &mut *lock(&self.secrets);
        let problem = secrets.refresh(&*self.keys(), self.now()).err();
        match &problem {
            _ if problem == *last_problem => {}
            None => tracing::info!("the guard has its secret value"),
            Some(KeyUnavailable::Pending) => {}
            Some(problem) => tracing::error!("the guard has no secret value, and refuses signed packets: {problem}"),
        }
        last_problem.clone_from(&problem);
        self.engine.tables().update(|settings| settings.secrets = secrets.to_vec())?;
        Ok(problem)
    }

    fn refresh_owners(&self) -> Result<(), GuardError> {
        let mut owners = lock(&self.owners);
        let outcome = owners.refresh(&self.config.load_full(), self.engine.tables(), self.now());
        self.owners_status.store(Arc::new(owners.status.clone()));
        outcome
    }

    fn keys(&self) -> Arc<dyn KeySource> {
        Arc::clone(&lock(&self.keys))
    }

    fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.clock_offset
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
