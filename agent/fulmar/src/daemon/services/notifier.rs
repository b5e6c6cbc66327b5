//! The notifier role: it tells subscribers of events on chain, and proves that it did.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use fulmar_endhost::source::{Daemon, DomainKeys, Granted, PathFiles, PathSource, ReservationSource, TrustDomain};
use fulmar_keys::drkey::KeySource;
use fulmar_signet::notifier::{Config, Notifier, Sources, Standing};
use fulmar_wire::UnixTime;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Kind, Metric, Service};
use crate::config::Roles;

pub const KIND: Kind = Kind { name: "notifier", is_on: |config| config.notifier.is_some(), check, start };

struct Role {
    notifier: Notifier,
    chain: fulmar_chain::Config,
}

fn config(roles: &Roles) -> anyhow::Result<&Config> {
    roles.config.notifier.as_ref().context("there is no [notifier]")
}

fn sources(roles: &Roles) -> anyhow::Result<(Sources, Arc<dyn KeySource>)> {
    let config = config(roles)?;
    let (local, mut reservations) = (config.listen.isd_as, Vec::<Box<dyn ReservationSource>>::new());
    for (key, folder) in [("paths", &config.paths), ("reservations", &config.reservations)] {
        if let Some(folder) = folder {
            ensure!(folder.is_dir(), "notifier.{key}: {} is no folder", folder.display());
        }
    }
    let (paths, keys): (Box<dyn PathSource>, Arc<dyn KeySource>) = match (&config.network, &config.paths) {
        (Some(file), _) => {
            let domain = TrustDomain::load(file).context("notifier.network")?;
            reservations.push(Box::new(domain.clone()));
            (Box::new(domain.clone()), Arc::new(DomainKeys::new(&domain, local)))
        }
        (None, Some(folder)) => (Box::new(PathFiles::new(folder.clone(), local)), roles.drkeys()?),
        (None, None) => (Box::new(Daemon::new(config.daemon.as_deref().unwrap_or_default(), local)), roles.drkeys()?),
    };
    ensure!(keys.local_as() == local, "notifier.listen is in {local}, but the DRKeys are for {}", keys.local_as());
    if let Some(folder) = &config.reservations {
        reservations.push(Box::new(Granted::new(folder.clone())));
    }
    Ok((Sources::new(paths, reservations), keys))
}

fn check(roles: &Roles) -> anyhow::Result<()> {
    config(roles)?.validate()?;
    sources(roles)?;
    roles.config.chain().account().context("the notifier's account")?;
    Ok(())
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let ((sources, keys), agent) = (sources(roles)?, &roles.config.agent);
    let (folder, offset) = (agent.state_dir.join("notifier"), agent.clock_offset);
    let clock = Arc::new(move || UnixTime::from(SystemTime::now()) + offset);
    let notifier = Notifier::open(config(roles)?.clone(), sources, keys, &folder, clock)?;
    Ok(Arc::new(Role { notifier, chain: roles.config.chain() }))
}

impl Service for Role {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move { match self.notifier.run(&self.chain.wallet()?).await? {} })
    }

    fn status(&self) -> Value {
        json!(self.notifier.status())
    }

    fn metrics(&self) -> Vec<Metric> {
        let it = self.notifier.status();
        let avoided = it.witnesses.iter().filter(|it| matches!(it.standing, Standing::Late | Standing::Faulty));
        let roots = [("committed", it.roots), ("missed", it.missed_roots)];
        let ended = [("closed", it.closed), ("lost", it.lost)];
        vec![
            Metric::gauge("fulmar_notifier_subscriptions", "Active subscriptions.", it.subscriptions),
            Metric::gauge("fulmar_notifier_challenges", "Open challenges.", it.challenges),
            Metric::gauge("fulmar_notifier_witnesses_avoided", "Late or faulty witnesses.", avoided.count() as u64),
            Metric::gauge("fulmar_notifier_troubles", "Tasks whose latest try failed.", it.troubles.len() as u64),
            Metric::counter("fulmar_notifier_sent_total", "Notifications sent, with retries.", it.sent),
            Metric::counter("fulmar_notifier_proofs_total", "Proofs stored.", it.proofs),
            Metric::counter("fulmar_notifier_unproved_total", "Notifications with no proof in time.", it.unproved),
            Metric::counter("fulmar_notifier_bad_stamps_total", "Stamps that failed their audit.", it.bad_stamps),
            Metric::counter("fulmar_notifier_disputes_total", "Challenges defeated.", it.disputes),
            Metric::counters("fulmar_notifier_roots_total", "Windows, by what became of them.", "outcome", roots),
            Metric::counters("fulmar_notifier_ended_total", "Subscriptions, by how they ended.", "outcome", ended),
        ]
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        let is_same = config(roles)? == self.notifier.config() && roles.config.chain() == self.chain;
        ensure!(is_same, "[notifier] or [chain] has changed, which takes a restart");
        Ok(())
    }
}
