//! The programs in the kernel, which the guard and the signer of one agent share.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::guard::{Attachment, Hooks, Settings, Tables};
use fulmar_dataplane::kernel::{Device, Kernel};
use fulmar_dataplane::xdp::XdpError;
use fulmar_wire::ClockOffset;
use nix::net::if_::if_nametoindex;

/// How often the clock and the devices are looked at.
const TICK: Duration = Duration::from_secs(1);

/// Who uses the programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Verifies requests and signs replies.
    Guard,
    /// Signs requests and verifies replies.
    Signer,
}

/// Why the programs are not where or as they should be.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// The kernel refused.
    #[error(transparent)]
    Xdp(#[from] XdpError),
    /// Netlink failed.
    #[error("cannot read the network's devices: {0}")]
    Netlink(#[from] io::Error),
    /// No device has this name.
    #[error("there is no device {0:?}; see `ip link`, and correct `devices`")]
    NoDevice(String),
    /// The programs read Ethernet frames alone.
    #[error("{0} is not an Ethernet device; set `devices` to those by which the traffic arrives")]
    NotEthernet(String),
    /// No device has this address.
    #[error("no device has the address {0}; set `devices` to those by which its traffic arrives")]
    NoAddress(IpAddr),
}

/// The programs, and where each role wants them.
pub struct Engine {
    tables: Arc<Tables>,
    clock_offset: ClockOffset,
    state: Mutex<State>,
}

struct State {
    hooks: Hooks,
    /// `None` until the role has said.
    wanted: BTreeMap<Role, Option<Vec<String>>>,
    wall_offset: WallOffset,
    /// What the last look at the clock and the devices ran into.
    trouble: Option<String>,
}

impl Engine {
    /// Takes programs that `roles` will each [configure](Self::configure).
    pub fn new(hooks: Hooks, roles: impl IntoIterator<Item = Role>, clock_offset: ClockOffset) -> Self {
        let (tables, wanted) = (hooks.tables(), roles.into_iter().map(|role| (role, None)).collect());
        let state = State { hooks, wanted, wall_offset: WallOffset::measure(clock_offset), trouble: None };
        Self { tables, clock_offset, state: Mutex::new(state) }
    }

    /// The programs' settings, keys and counters.
    pub fn tables(&self) -> &Arc<Tables> {
        &self.tables
    }

    /// Works on the loaded programs.
    pub fn with<T>(&self, work: impl FnOnce(&mut Hooks) -> T) -> T {
        work(&mut self.state().hooks)
    }

    /// Sets a role's devices and its part of the settings, or changes nothing. The clocks are set here.
    ///
    /// Nothing is attached until every role has called this, so that a predecessor is replaced by a whole successor.
    pub fn configure(
        &self,
        role: Role,
        devices: Vec<String>,
        edit: impl FnOnce(&mut Settings),
    ) -> Result<(), EngineError> {
        let mut state = self.state();
        look(|kernel| {
            let named = |name: &String| kernel.device_named(name).ok_or_else(|| EngineError::NoDevice(name.clone()));
            devices.iter().try_for_each(|name| ethernet(named(name)?).map(drop))
        })?;
        let wall_offset = state.wall_offset;
        let publish = || {
            let published = self.tables.update(|settings| {
                edit(settings);
                set_clocks(settings, wall_offset);
            });
            published.map_err(EngineError::from)
        };
        let before = state.wanted.insert(role, Some(devices)).flatten();
        let outcome = match before {
            None => publish().and_then(|()| state.attach()),
            // A device that refuses must not have let the new settings loose on the others.
            Some(_) => state.attach().and_then(|()| publish()),
        };
        outcome.inspect_err(|_| drop(state.wanted.insert(role, before)))
    }

    /// Those of a role's devices that run the programs.
    pub fn devices(&self, role: Role) -> Vec<Attachment> {
        let state = self.state();
        let wanted = state.wanted.get(&role).and_then(Option::as_deref).unwrap_or_default();
        let attached = |name: &String| state.hooks.attached().get(&if_nametoindex(name.as_str()).ok()?).cloned();
        wanted.iter().filter_map(attached).collect()
    }

    /// What keeps the programs from a device or from the right time, if anything.
    pub fn trouble(&self) -> Option<String> {
        self.state().trouble.clone()
    }

    /// Follows steps of the clock, and devices that are made anew. Each role may run it.
    pub async fn follow(&self) -> Infallible {
        loop {
            tokio::time::sleep(TICK).await;
            let mut state = self.state();
            state.wall_offset.follow(self.clock_offset);
            let clocks = self.tables.update(|settings| set_clocks(settings, state.wall_offset));
            let missing = state.names().find(|&name| if_nametoindex(name).is_err()).map(str::to_owned);
            let outcome = state.attach().and(clocks.map_err(EngineError::from));
            let trouble = outcome.err().or(missing.map(EngineError::NoDevice)).map(|error| error.to_string());
            if let Some(trouble) = trouble.as_ref().filter(|_| trouble != state.trouble) {
                tracing::error!("{trouble}");
            }
            state.trouble = trouble;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.wanted.values().flatten().flatten().map(String::as_str)
    }

    fn attach(&mut self) -> Result<(), EngineError> {
        let indexes: BTreeSet<_> = self.names().filter_map(|name| if_nametoindex(name).ok()).collect();
        if self.wanted.values().any(Option::is_none) || self.hooks.is_on(&indexes) {
            return Ok(());
        }
        self.hooks
            .attach(|| look(|kernel| indexes.iter().filter_map(|&index| kernel.device(index)).map(ethernet).collect()))
    }
}

fn set_clocks(settings: &mut Settings, offset: WallOffset) {
    (settings.wall_offset, settings.signer.wall_offset) = (offset, offset);
}

/// The names of the devices that have these addresses.
pub fn devices_with(addresses: &[IpAddr]) -> Result<Vec<String>, EngineError> {
    look(|kernel| {
        let name = |&address| Ok(ethernet(kernel.device_with(address).ok_or(EngineError::NoAddress(address))?)?.name);
        Ok(addresses.iter().map(name).collect::<Result<BTreeSet<_>, EngineError>>()?.into_iter().collect())
    })
}

fn ethernet(device: &Device) -> Result<Device, EngineError> {
    device.mac.map(|_| device.clone()).ok_or_else(|| EngineError::NotEthernet(device.name.clone()))
}

/// Reads the kernel's view on a thread of its own, since the caller may be within a runtime.
fn look<T: Send>(read: impl FnOnce(&Kernel) -> Result<T, EngineError> + Send) -> Result<T, EngineError> {
    let look =
        || read(&tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(Kernel::connect())?);
    std::thread::scope(|scope| scope.spawn(look).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
