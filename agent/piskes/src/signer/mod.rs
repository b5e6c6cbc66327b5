//! The signer: it tells the programs in the kernel which servers to sign for, and keeps their clients' keys there.

mod clients;
mod config;
mod keyring;
mod status;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use arc_swap::ArcSwap;
pub use clients::Clients;
pub use config::{Config, ConfigError, Destination, Fallback, Prefix};
use fulmar_dataplane::guard::{self, KeyRequests, Settings, Tables};
use fulmar_dataplane::xdp::XdpError;
use fulmar_keys::drkey::{AsName, Epoch, KeySource};
use fulmar_wire::drkey::HostKey;
use fulmar_wire::{ClockOffset, UnixTime};
pub use keyring::{KeyTable, Keyring, MAX_PAIRS, Pair, Standing};
pub use status::{KeyCounts, Status};
use tokio::time::MissedTickBehavior;

use crate::engine::{Engine, EngineError, Role};

/// How often the machine's addresses and every key are looked at.
const REFRESH: Duration = Duration::from_secs(1);
/// How often a key that is on its way is looked for.
const POLL: Duration = Duration::from_millis(10);
/// How long a start waits for the first keys: enough to give up on one key server and ask the next.
const FIRST_KEYS: Duration = Duration::from_secs(2);

/// Why the signer cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum SignerError {
    /// Its table is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// Its programs could not be attached.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The kernel refused a key or a setting.
    #[error(transparent)]
    Xdp(#[from] XdpError),
    /// The kernel would not list the machine's addresses.
    #[error("cannot list this machine's addresses: {0}")]
    Addresses(#[from] nix::Error),
}

/// The role.
pub struct Signer {
    engine: Arc<Engine>,
    clock_offset: ClockOffset,
    state: Mutex<State>,
    /// What the status shows, apart from the state so that it never waits.
    shown: ArcSwap<(Arc<dyn KeySource>, BTreeMap<AsName, KeyCounts>)>,
}

struct State {
    config: Config,
    local_as: u32,
    source: Arc<dyn KeySource>,
    clients: Clients,
    keyring: Keyring,
}

impl Signer {
    /// Fetches the first keys, and attaches the programs.
    pub fn start(
        config: &Config,
        engine: Arc<Engine>,
        source: Arc<dyn KeySource>,
        clock_offset: ClockOffset,
    ) -> Result<Self, SignerError> {
        let left = engine.tables().client_keys().into_iter().map(|(client, to, epoch)| ((client, to), epoch));
        let state = State {
            config: config.clone(),
            local_as: config.validate(AsName(source.local_as()))?,
            source: Arc::clone(&source),
            clients: Clients::new(config, &[]),
            keyring: Keyring::adopt(left, UnixTime::from(SystemTime::now()) + clock_offset),
        };
        let shown = ArcSwap::from_pointee((source, BTreeMap::new()));
        let signer = Self { engine, clock_offset, state: Mutex::new(state), shown };

        let (mut state, began) = (signer.state(), Instant::now());
        signer.refresh(&mut state)?;
        while state.keyring.is_waiting() && began.elapsed() < FIRST_KEYS {
            std::thread::sleep(POLL);
            signer.poll(&mut state)?;
        }
        signer.count(&state);
        signer.configure(config, state.local_as)?;
        drop(state);
        Ok(signer)
    }

    /// Takes up another table and key source, or changes nothing.
    pub fn reload(&self, config: &Config, source: Arc<dyn KeySource>) -> Result<(), SignerError> {
        let local_as = config.validate(AsName(source.local_as()))?;
        let mut state = self.state();
        self.configure(config, local_as)?;
        if !Arc::ptr_eq(&source, &state.source) {
            state.keyring.doubt();
        }
        (state.config, state.local_as, state.source) = (config.clone(), local_as, source);
        self.refresh(&mut state)?;
        self.publish(&state)
    }

    /// Keeps the keys fresh, and fetches those that packets ask for.
    pub async fn run(&self) -> Result<Infallible, SignerError> {
        tokio::select! {
            never = self.engine.follow() => Ok(never),
            failure = self.keep_keys() => failure,
        }
    }

    /// How it stands.
    pub fn status(&self) -> Result<Status, XdpError> {
        let counters = self.engine.tables().counters()?.signer;
        let (source, ases) = &**self.shown.load();
        Ok(Status {
            devices: self.engine.devices(Role::Signer),
            keys: KeyCounts::total(ases.values()),
            ases: ases.clone(),
            reasons: counters.reasons().filter(|&(_, count)| count > 0).map(|(why, n)| (why.name(), n)).collect(),
            source: source.status(),
            trouble: self.engine.trouble(),
        })
    }

    async fn keep_keys(&self) -> Result<Infallible, SignerError> {
        let mut reports = self.engine.with(|hooks| KeyRequests::take(hooks.ebpf()))?;
        let mut refresh = tokio::time::interval(REFRESH);
        refresh.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_waiting = self.state().keyring.is_waiting();
            tokio::select! {
                _ = refresh.tick() => {
                    let mut state = self.state();
                    self.refresh(&mut state)?;
                    self.publish(&state)?;
                }
                () = tokio::time::sleep(POLL), if is_waiting => self.poll(&mut self.state())?,
                pairs = reports.receive() => {
                    self.take_up(pairs?)?;
                    // A crowd of new clients is taken in batches.
                    tokio::time::sleep(POLL).await;
                    self.poll(&mut self.state())?;
                }
            }
        }
    }

    fn take_up(&self, pairs: Vec<Pair>) -> Result<(), XdpError> {
        let (mut state, now) = (self.state(), self.now());
        let State { clients, keyring, .. } = &mut *state;
        pairs.into_iter().filter(|&pair| clients.allows(pair)).for_each(|pair| keyring.note_use(pair, now));
        self.poll(&mut state)
    }

    fn refresh(&self, state: &mut State) -> Result<(), SignerError> {
        let State { config, source, clients, keyring, .. } = state;
        *clients = Clients::new(config, &clients::own_addresses()?);
        let tables = self.engine.tables().as_ref();
        Ok(keyring.refresh(&clients.ahead, |pair| clients.allows(pair), self.now(), source.as_ref(), tables)?)
    }

    fn poll(&self, state: &mut State) -> Result<(), XdpError> {
        state.keyring.poll(self.now(), state.source.as_ref(), self.engine.tables().as_ref())
    }

    /// Counts the keys, and logs what has changed for an AS.
    fn count(&self, state: &State) {
        let (ases, before) = (KeyCounts::by_as(&state.keyring), self.shown.load());
        for (server_as, counts) in &ases {
            let before = before.1.get(server_as).cloned().unwrap_or_default();
            match &counts.problem {
                _ if counts.is_plain() && !before.is_plain() => {
                    tracing::warn!("no keys are known for {server_as}, so its traffic stays plain");
                }
                Some(problem) if before.missing == 0 => tracing::warn!("cannot sign for {server_as} from {problem}"),
                _ if counts.ready > 0 && before.ready == 0 => tracing::info!("signing for {server_as}"),
                _ => {}
            }
        }
        self.shown.store(Arc::new((Arc::clone(&state.source), ases)));
    }

    fn publish(&self, state: &State) -> Result<(), SignerError> {
        self.count(state);
        Ok(self.engine.tables().update(|settings| self.edit(settings, &state.config, state.local_as))?)
    }

    fn configure(&self, config: &Config, local_as: u32) -> Result<(), EngineError> {
        self.engine.configure(Role::Signer, config.devices.clone(), |settings| self.edit(settings, config, local_as))
    }

    fn edit(&self, settings: &mut Settings, config: &Config, local_as: u32) {
        let shown = self.shown.load();
        let destinations = config.destinations.iter().map(|to| {
            let is_plain = shown.1.get(&to.server_as).is_some_and(KeyCounts::is_plain);
            guard::Destination {
                addresses: to.prefix.0,
                port: to.port.map(NonZeroU16::get),
                server_as: to.server_as.0,
                covered: to.cover_payload,
                drop_unsignable: !is_plain && to.fallback.unwrap_or(config.fallback) == Fallback::Drop,
                accept_unsigned: is_plain || to.accept_unsigned,
            }
        });
        settings.signer.local_as = local_as;
        settings.signer.destinations = destinations.collect();
    }

    fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.clock_offset
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl KeyTable for Tables {
    fn insert(&self, (client, server_as): Pair, epoch: Epoch, key: &HostKey) -> Result<(), XdpError> {
        self.set_client_key(client, server_as, epoch, key)
    }

    fn remove(&self, (client, server_as): Pair, epoch: Epoch) -> Result<(), XdpError> {
        self.remove_client_key(client, server_as, epoch)
    }
}
