//! The roles beside the router and the gateway. Each has a module here, and a thread of its own when it runs.

mod account;
mod dns;
mod engine;
mod gateway;
mod glwp;
mod guard;
mod issuer;
mod key_server;
mod metric;
mod notifier;
mod overlay;
mod recipient;
mod running;
mod signer;
mod witness;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use fulmar_dataplane::Settings;
use fulmar_gateway::Gateway;
use fulmar_wire::UnixTime;
use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use tokio::sync::mpsc;

pub use self::account::uses_chain;
pub use self::engine::guard_tables;
pub use self::metric::Metric;
pub use self::running::Running;
use super::observed::Observed;
use crate::config::{Config, Roles};

/// Every such role, in the order in which they start.
const KINDS: &[Kind] = &[
    issuer::KIND,
    key_server::KIND,
    dns::KIND,
    guard::KIND,
    signer::KIND,
    recipient::KIND,
    witness::KIND,
    notifier::KIND,
    glwp::KIND,
    overlay::KIND,
];

/// How the daemon finds, checks and starts a role.
pub struct Kind {
    /// Its table in the configuration, and its key in the status.
    pub name: &'static str,
    pub is_on: fn(&Config) -> bool,
    /// Validates its keys and reads the files that they name. It changes nothing and contacts nobody.
    pub check: fn(&Roles) -> anyhow::Result<()>,
    /// Opens its stores and binds its sockets, so that what fails at once fails before the daemon is ready.
    pub start: fn(&Roles) -> anyhow::Result<Arc<dyn Service>>,
}

/// A role that has been started.
pub trait Service: Send + Sync {
    /// Does the role's work, in a runtime that it may block. If it ever returns, the daemon ends.
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>>;

    /// Adds its part to the settings of the router in the same file, which asks about once a second. It must not wait.
    fn equip(&self, _settings: &mut Settings, _now: UnixTime) {}

    /// Meets that router, once its threads run and before it attaches.
    fn join(self: Arc<Self>, _router: &Observed) -> anyhow::Result<()> {
        Ok(())
    }

    /// An object with no secret in it. It must not wait.
    fn status(&self) -> Value;

    /// Its part of `/metrics`. It must not wait.
    fn metrics(&self) -> Vec<Metric> {
        Vec::new()
    }

    /// Takes up files that have passed every role's check, or changes nothing and says why.
    fn reload(&self, roles: &Roles) -> anyhow::Result<()>;
}

/// The roles that a configuration turns on.
pub fn configured(config: &Config) -> impl Iterator<Item = &'static Kind> {
    KINDS.iter().filter(|kind| (kind.is_on)(config))
}

/// The roles that run. They end with the process, so each keeps its state fit for a kill at any moment.
pub struct Services {
    running: Running,
    failures: mpsc::UnboundedReceiver<anyhow::Error>,
}

impl Services {
    pub fn start(roles: &Roles) -> anyhow::Result<Self> {
        let (report, failures) = mpsc::unbounded_channel();
        let mut running = BTreeMap::new();
        for &Kind { name, start, .. } in configured(&roles.config) {
            let service = start(roles).context(name)?;
            running.insert(name, Arc::clone(&service));
            let (report, runtime) =
                (report.clone(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
            std::thread::Builder::new().name(name.into()).spawn(move || {
                let error = runtime.block_on(async { service.run().await }).err();
                report.send(error.unwrap_or_else(|| anyhow!("it has stopped")).context(name))
            })?;
        }
        Ok(Self { running: Running::new(running, &roles.config)?, failures })
    }

    /// Has the gateway's metrics served with those of the other roles.
    pub fn report_on(&self, gateway: &Gateway) {
        self.running.gateway.get_or_init(|| gateway.monitor());
    }

    /// Waits until a role fails. Without roles it gives `None` at once. It is safe to cancel.
    pub async fn failed(&mut self) -> Option<anyhow::Error> {
        self.failures.recv().await
    }

    pub fn status(&self) -> BTreeMap<String, Value> {
        self.running.by_name.iter().map(|(&name, service)| (name.to_owned(), service.status())).collect()
    }

    /// The roles, for whoever reports on them.
    pub fn running(&self) -> Running {
        self.running.clone()
    }

    /// Reads the files again. A role that refuses them goes on as it was, and the result says why.
    pub fn reload(&self, file: &std::path::Path) -> Vec<String> {
        let running = &self.running.by_name;
        if running.is_empty() {
            return Vec::new();
        }
        let roles = match Roles::load(file) {
            Ok(roles) => roles,
            Err(error) => {
                tracing::error!("reload refused: {error:#}");
                return vec![format!("{error:#}")];
            }
        };
        let mut causes = Vec::new();
        for &Kind { name, is_on, .. } in KINDS {
            match (running.get(name), is_on(&roles.config)) {
                (None, false) => {}
                (Some(service), true) => match service.reload(&roles) {
                    Ok(()) => tracing::info!("{name}: reloaded"),
                    Err(error) => {
                        tracing::error!("{name}: reload refused: {error:#}");
                        causes.push(format!("{name}: {error:#}"));
                    }
                },
                _ => tracing::warn!("{name}: turning a role on or off takes a restart"),
            }
        }
        self.running.note_certificate(&roles.config, causes.is_empty());
        causes
    }
}
