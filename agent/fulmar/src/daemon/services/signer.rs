//! The signer role: the packets of unmodified clients prove their source.

use std::sync::Arc;

use anyhow::Context;
use fulmar_dataplane::guard::Reason;
use fulmar_piskes::signer::{Config, Signer};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Kind, Metric, Service, engine};
use crate::config::Roles;

pub const KIND: Kind = Kind { name: "signer", is_on: |config| config.signer.is_some(), check, start };

fn config(roles: &Roles) -> anyhow::Result<&Config> {
    roles.config.signer.as_ref().context("there is no [signer]")
}

fn check(roles: &Roles) -> anyhow::Result<()> {
    let keys = roles.config.keys.as_ref().context("[signer] needs [keys], which names its AS and key servers")?;
    config(roles)?.validate(keys.isd_as)?;
    roles.drkeys().map(drop)
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let (keys, offset) = (roles.drkeys()?, roles.config.agent.clock_offset);
    Ok(Arc::new(Signer::start(config(roles)?, engine::shared(roles)?, keys, offset)?))
}

impl Service for Signer {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move { match Signer::run(&self).await? {} })
    }

    fn status(&self) -> Value {
        Signer::status(self).map_or_else(|error| json!({"trouble": error.to_string()}), |status| json!(status))
    }

    fn metrics(&self) -> Vec<Metric> {
        let Ok(status) = Signer::status(self) else { return Vec::new() };
        let reasons =
            Reason::all().map(Reason::name).map(|name| (name, status.reasons.get(name).copied().unwrap_or(0)));
        vec![
            Metric::counters("fulmar_signer_packets_total", "Requests and replies, by outcome.", "reason", reasons),
            Metric::gauge("fulmar_signer_devices", "Devices that run the signer.", status.devices.len() as u64),
            Metric::gauge("fulmar_signer_keys_ready", "Pairs of a client and an AS with a key.", status.keys.ready),
            Metric::gauge("fulmar_signer_keys_plain", "Pairs whose AS takes no part.", status.keys.plain),
            Metric::gauge("fulmar_signer_keys_missing", "Pairs to which the fallback applies.", status.keys.missing),
        ]
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        Ok(Signer::reload(self, config(roles)?, roles.drkeys()?)?)
    }
}
