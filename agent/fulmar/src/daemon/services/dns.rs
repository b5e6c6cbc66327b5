//! The DNS role: proxies that add or verify PISKES's EDNS(0) option.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use fulmar_piskes::dns::{Config, Proxies, Rates};
use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::{Kind, Metric, Service};
use crate::config::Roles;

pub const KIND: Kind = Kind { name: "dns", is_on: |config| config.dns.is_some(), check, start };

struct Dns {
    config: Config,
    proxies: Proxies,
}

fn table(roles: &Roles) -> anyhow::Result<&Config> {
    roles.config.dns.as_ref().context("there is no [dns]")
}

/// The guard cannot tell whether an option is true, so its rates for each AS are applied here.
fn rates(roles: &Roles) -> Rates {
    let (Some(guard), Some(dns)) = (&roles.config.guard, &roles.config.dns) else { return Rates::default() };
    let rules = guard.rules(|address| dns.verifies(address));
    if !rules.iter().any(|service| service.dns_proxy && !service.report_only) {
        return Rates::default();
    }
    let by_as = guard.as_rates.iter().map(|(asn, &rate)| (asn.0, rate.into())).collect();
    Rates { default: guard.as_rate.map(u64::from), by_as }
}

fn check(roles: &Roles) -> anyhow::Result<()> {
    let keys = roles.config.keys.as_ref().context("[dns] needs [keys], which says where its keys come from")?;
    roles.drkeys()?;
    Ok(table(roles)?.validate(keys.isd_as)?)
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let config = table(roles)?.clone();
    let proxies = Proxies::open(&config, roles.drkeys()?, roles.config.agent.clock_offset)?;
    proxies.set_rates(rates(roles));
    Ok(Arc::new(Dns { config, proxies }))
}

impl Service for Dns {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move { match self.proxies.run().await? {} })
    }

    fn status(&self) -> Value {
        serde_json::json!({ "proxies": self.proxies.status() })
    }

    fn metrics(&self) -> Vec<Metric> {
        let mut totals = BTreeMap::<_, u64>::new();
        for (reason, count) in self.proxies.status().into_iter().flat_map(|proxy| proxy.reasons) {
            *totals.entry(reason).or_default() += count;
        }
        vec![Metric::counters("fulmar_dns_messages_total", "What the DNS proxies did with messages.", "reason", totals)]
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        ensure!(*table(roles)? == self.config, "[dns] has changed, which takes a restart");
        self.proxies.set_keys(roles.drkeys()?)?;
        self.proxies.set_rates(rates(roles));
        Ok(())
    }
}
