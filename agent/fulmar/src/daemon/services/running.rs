//! The started roles, as the router and the HTTP server see them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use fulmar_gateway::Monitor;
use fulmar_piskes::trust::{Facts, load_certificates};
use fulmar_wire::{ClockOffset, UnixTime};

use super::account::{self, Account};
use super::{Metric, Service, gateway};
use crate::config::Config;

/// Clones see the same roles.
#[derive(Clone)]
pub struct Running {
    pub(super) by_name: BTreeMap<&'static str, Arc<dyn Service>>,
    pub(super) gateway: Arc<OnceLock<Monitor>>,
    account: Option<Arc<Account>>,
    files: Arc<Mutex<Files>>,
    clock_offset: ClockOffset,
}

/// What came of the latest reading of the files.
struct Files {
    is_refused: bool,
    /// Of the certificates for the key servers that are in use, the first to end.
    certificate_end: Option<UnixTime>,
}

impl Running {
    pub(super) fn new(by_name: BTreeMap<&'static str, Arc<dyn Service>>, config: &Config) -> anyhow::Result<Self> {
        let is_scraped = !config.metrics.prometheus.is_empty();
        Ok(Self {
            by_name,
            gateway: Arc::default(),
            account: (is_scraped && account::uses_chain(config)).then(|| Account::watch(config)).transpose()?,
            files: Arc::new(Mutex::new(Files { is_refused: false, certificate_end: certificate_end(config) })),
            clock_offset: config.agent.clock_offset,
        })
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<dyn Service>> {
        self.by_name.values()
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records whether any part of the agent refused the latest reload.
    pub fn note_reload(&self, is_refused: bool) {
        self.files().is_refused = is_refused;
    }

    pub fn refused_reload(&self) -> bool {
        self.files().is_refused
    }

    /// A gateway and a notifier keep the certificate with which they started, as does a role that refuses the files.
    pub(super) fn note_certificate(&self, config: &Config, all_reloaded: bool) {
        let keeps_old = !all_reloaded || self.gateway.get().is_some() || self.by_name.contains_key("notifier");
        let (new, mut files) = (certificate_end(config), self.files());
        files.certificate_end = files.certificate_end.filter(|_| keeps_old).into_iter().chain(new).min();
    }

    /// The agent's clock. A scrape reads it first, since it is compared with the time at which that began.
    pub fn time(&self) -> Metric {
        Metric::seconds("fulmar_time_seconds", "The agent's clock.", account::now_seconds(self.clock_offset))
    }

    /// All that an agent serves with or without a router.
    pub fn metrics(&self) -> Vec<Metric> {
        let mut metrics = self.of_roles();
        metrics.extend(self.values().flat_map(|service| service.metrics()));
        metrics.extend(self.gateway.get().into_iter().flat_map(|monitor| gateway::metrics(&monitor.status())));
        metrics.extend(self.account.iter().flat_map(|account| account.metrics()));
        metrics
    }

    fn of_roles(&self) -> Vec<Metric> {
        let files = self.files();
        let roles = self.by_name.keys().map(|&name| (vec![("role", name.to_owned())], 1));
        let mut metrics = vec![
            Metric::gauges("fulmar_role_info", "Always 1, for each role beside the router and the gateway.", roles),
            Metric::gauge("fulmar_reload_refused", "Whether the latest reload was refused.", files.is_refused.into()),
        ];
        metrics.extend(files.certificate_end.map(|end| {
            let help = "When this machine's certificate for the key servers ends.";
            Metric::gauge("fulmar_keys_certificate_expiry_timestamp_seconds", help, end.as_secs())
        }));
        metrics
    }
}

/// The end of `keys.certificate`, which the configuration's check has read already.
fn certificate_end(config: &Config) -> Option<UnixTime> {
    let chain = load_certificates(config.keys.as_ref()?.certificate.as_ref()?).ok()?;
    Some(*Facts::of(chain.first()?).ok()?.validity.end())
}
