//! The witness role: its router stamps notifications, and it returns receipts and discloses the keys.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use fulmar_dataplane::witness::{self as pipeline, MAX_STAMP_KEYS, Outcome, Record};
use fulmar_dataplane::worker::Outlet;
use fulmar_dataplane::{Settings, Tables};
use fulmar_signet::witness::{Desk, Registrar, Silence, Site, Witness};
use fulmar_wire::UnixTime;
use fulmar_wire::drkey::Epoch;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Kind, Metric, Service};
use crate::config::Roles;
use crate::daemon::observed::Observed;

pub const KIND: Kind = Kind { name: "witness", is_on: |config| config.witness.is_some(), check, start };

struct Role {
    witness: Arc<Witness>,
    chain: fulmar_chain::Config,
    tables: OnceLock<Arc<Tables>>,
    sent: AtomicU64,
    silences: [AtomicU64; Silence::NAMES.len()],
}

fn site(roles: &Roles) -> anyhow::Result<Site> {
    roles.router.as_ref().context("[witness] belongs in the file of a router; set general.id")?.witness()
}

fn check(roles: &Roles) -> anyhow::Result<()> {
    if Witness::open(site(roles)?)?.site().config.on_chain {
        roles.config.chain().account()?;
    }
    Ok(())
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let (witness, chain) = (Witness::open(site(roles)?)?, roles.config.chain());
    Ok(Arc::new(Role { witness, chain, tables: OnceLock::new(), sent: 0.into(), silences: Default::default() }))
}

impl Role {
    /// What the pipeline made of requests, on all links together.
    fn stamps(&self) -> BTreeMap<&'static str, u64> {
        let links = self.tables.get().map_or_else(Vec::new, |tables| {
            tables.snapshot().links().filter_map(|(slot, _)| tables.counters(slot).ok()).collect()
        });
        Outcome::all().map(|outcome| (outcome.name(), links.iter().map(|link| link.witnessed(outcome)).sum())).collect()
    }

    fn receipts(&self) -> BTreeMap<&'static str, u64> {
        let counts = Silence::NAMES.into_iter().zip(&self.silences).chain([("sent", &self.sent)]);
        counts.map(|(name, count)| (name, count.load(Relaxed))).collect()
    }
}

impl Service for Role {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move {
            if !self.witness.site().config.on_chain {
                return std::future::pending().await;
            }
            match Registrar::new(Arc::clone(&self.witness), self.chain.wallet()?, self.chain.signet).run().await {}
        })
    }

    fn equip(&self, settings: &mut Settings, now: UnixTime) {
        let (keys, today) = (self.witness.keys(), Epoch::at(now));
        let secrets = |epoch| keys.secrets(epoch, now).map(move |secret| (epoch, secret));
        settings.witness = Some(pipeline::Keys {
            interval: Duration::from_millis(keys.schedule().interval()),
            stamps: self.witness.stamp_keys(now, MAX_STAMP_KEYS),
            secrets: [today.previous(), today, today.next()].into_iter().flat_map(secrets).collect(),
        });
    }

    fn join(self: Arc<Self>, router: &Observed) -> anyhow::Result<()> {
        self.tables.get_or_init(|| Arc::clone(&router.tables));
        let (slow_path, mut desk) = (Arc::clone(&router.slow_path), Desk::default());
        Ok(router.workers.start_receipts(&router.tables, move |record: &Record<'_>, outlet: &mut Outlet| {
            let (slots, now) = ([&record.request, &record.stamp], outlet.pipeline().wall());
            let outcome = desk.judge(&self.witness.keys(), record.packet, slots, now).and_then(|answer| {
                let sent = slow_path.reply(&record.verdict, record.packet, outlet, |header| answer.build(header));
                sent.map_err(|_| Silence::NotSent)
            });
            outcome.map_or_else(|silence| &self.silences[silence as usize], |()| &self.sent).fetch_add(1, Relaxed);
        })?)
    }

    fn status(&self) -> Value {
        let mut status = json!(self.witness.status());
        (status["stamps"], status["receipts"]) = (json!(self.stamps()), json!(self.receipts()));
        status
    }

    fn metrics(&self) -> Vec<Metric> {
        let status = self.witness.status();
        let (registered, disclosed) = (status.registered_until_ms / 1000, status.disclosed_until_ms / 1000);
        let (stamps, receipts) = ("Requests, by what the pipeline did.", "Stamps, by what the agent did.");
        vec![
            Metric::counters("fulmar_witness_stamps_total", stamps, "outcome", self.stamps()),
            Metric::counters("fulmar_witness_receipts_total", receipts, "outcome", self.receipts()),
            Metric::gauge("fulmar_witness_registered_timestamp_seconds", "When its last chain ends.", registered),
            Metric::gauge("fulmar_witness_disclosed_timestamp_seconds", "Earlier stamps can be checked.", disclosed),
            Metric::gauge("fulmar_witness_trouble", "Whether it is held up on chain.", status.trouble.is_some().into()),
        ]
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        ensure!(roles.config.chain() == self.chain, "[chain] has changed, which takes a restart");
        Ok(self.witness.reload(site(roles)?)?)
    }
}
