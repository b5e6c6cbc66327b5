//! The parts of a running router that status and metrics read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwap;
use fulmar_dataplane::Tables;
use fulmar_dataplane::driver::Errors;
use fulmar_dataplane::worker::Workers;
use fulmar_dataplane::xdp::Attachment;
use fulmar_router::SlowPath;
use fulmar_router::bfd::Sessions;
use fulmar_wire::Service;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::log::LogControl;
use super::services::Running;
use super::status::DeviceStatus;
use crate::config::Setup;

pub struct Observed {
    pub engine: Engine,
    pub setup: ArcSwap<Setup>,
    pub tables: Arc<Tables>,
    pub bfd: Arc<Sessions>,
    pub slow_path: Arc<SlowPath>,
    pub workers: Workers,
    pub reloads: Mutex<Reloads>,
    pub attached: ArcSwap<Attached>,
    pub log: LogControl,
    /// The other roles, which share the router's `/metrics`.
    pub services: Running,
}

/// Where the XDP program is, as of the last update.
#[derive(Default)]
pub struct Attached {
    pub devices: BTreeMap<u32, Attachment>,
    /// Why that update failed, if it did.
    pub trouble: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reloads {
    pub done: u64,
    pub refused: u64,
    /// Why the latest reload was refused, if it was.
    pub last_error: Option<String>,
    /// How many instances of each service they have removed.
    #[serde(skip)]
    pub removed_instances: BTreeMap<Service, u64>,
}

impl Observed {
    /// Takes up reloaded files.
    pub fn set_setup(&self, setup: &Arc<Setup>) {
        let mut reloads = self.reloads();
        for (&service, before) in &self.setup.swap(Arc::clone(setup)).topology.services {
            let now = setup.topology.services.get(&service);
            let removed = before.iter().filter(|instance| !now.is_some_and(|now| now.contains(instance)));
            *reloads.removed_instances.entry(service).or_default() += removed.count() as u64;
        }
    }

    /// The devices that run the XDP program, with their drivers' counts as they are now.
    pub fn devices(&self) -> Vec<DeviceStatus> {
        let devices = self.attached.load().devices.clone();
        let read = Errors::read(devices.keys().copied());
        let mut errors =
            read.inspect_err(|error| tracing::debug!(%error, "cannot read the devices")).unwrap_or_default();
        let status = |(index, Attachment { name, mode, next })| DeviceStatus {
            name,
            mode,
            next,
            errors: errors.remove(&index).unwrap_or_default(),
        };
        devices.into_iter().map(status).collect()
    }

    pub fn reloads(&self) -> MutexGuard<'_, Reloads> {
        self.reloads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
