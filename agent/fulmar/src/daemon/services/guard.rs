//! The guard role: only packets whose source is real reach its services.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Context;
use fulmar_dataplane::guard::Reason;
use fulmar_piskes::guard::{Config, Guard};
use fulmar_piskes::rpki::Export;
use fulmar_wire::UnixTime;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Kind, Metric, Service, engine};
use crate::config::Roles;

pub const KIND: Kind = Kind { name: "guard", is_on: |config| config.guard.is_some(), check, start };

fn config(roles: &Roles) -> anyhow::Result<&Config> {
    roles.config.guard.as_ref().context("there is no [guard]")
}

fn has_proxy(roles: &Roles) -> impl Fn(SocketAddr) -> bool {
    |address| roles.config.dns.as_ref().is_some_and(|dns| dns.verifies(address))
}

fn check(roles: &Roles) -> anyhow::Result<()> {
    let config = config(roles)?;
    config.validate()?;
    roles.drkeys()?;
    let now = UnixTime::from(SystemTime::now()) + roles.config.agent.clock_offset;
    config.rpki.iter().try_for_each(|path| Export::load(path, now).map(drop)).context("guard.rpki")
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let (keys, offset) = (roles.drkeys()?, roles.config.agent.clock_offset);
    Ok(Arc::new(Guard::start(config(roles)?, has_proxy(roles), engine::shared(roles)?, keys, offset)?))
}

impl Service for Guard {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move { match Guard::run(self).await? {} })
    }

    fn status(&self) -> Value {
        Guard::status(self).map_or_else(|error| json!({"trouble": error.to_string()}), |status| json!(status))
    }

    fn metrics(&self) -> Vec<Metric> {
        let Ok(status) = Guard::status(self) else { return Vec::new() };
        let mut series = Vec::new();
        // Zeros too: Prometheus sees no increase in a series that appears with its first packets.
        for reason in Reason::all().map(Reason::name) {
            let labels = |service: &str| vec![("service", service.to_owned()), ("reason", reason.to_owned())];
            let mut of_no_service = status.reasons.get(reason).copied().unwrap_or(0);
            for (name, service) in &status.services {
                let count = service.reasons.get(reason).copied().unwrap_or(0);
                of_no_service -= count;
                series.push((labels(name), count));
            }
            series.push((labels(""), of_no_service));
        }
        let (help, valid_until) = ("Packets, by what the guard made of them.", status.keys.valid_until.unwrap_or(0));
        let mut metrics = vec![
            Metric::labelled_counters("fulmar_guard_packets_total", help, series),
            Metric::counter("fulmar_guard_key_misses_total", "Keys that had to be derived.", status.key_misses),
            Metric::gauge("fulmar_guard_devices", "Devices that run the guard.", status.devices.len() as u64),
            Metric::gauge("fulmar_guard_keys_end_timestamp_seconds", "When its last secret ends.", valid_until.into()),
        ];
        metrics.extend(status.rpki.into_iter().flat_map(|rpki| {
            [
                Metric::gauge("fulmar_guard_rpki_records", "Records of ownership in use.", rpki.records as u64),
                Metric::gauge("fulmar_guard_rpki_read_timestamp_seconds", "When they were read.", rpki.read_at),
                Metric::counter("fulmar_guard_rpki_refused_total", "Exports that could not be used.", rpki.refused),
            ]
        }));
        metrics
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        Ok(Guard::reload(self, config(roles)?, has_proxy(roles), roles.drkeys()?)?)
    }
}
