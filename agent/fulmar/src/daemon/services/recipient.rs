//! The recipient role: it takes notifications, and holds their notifiers to the SLA.

use std::sync::Arc;

use anyhow::{Context, ensure};
use fulmar_signet::recipient::{Config, Recipient, Running};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Kind, Metric, Service};
use crate::config::Roles;

pub const KIND: Kind = Kind { name: "recipient", is_on: |config| config.recipient.is_some(), check, start };

struct Role {
    running: Arc<Running>,
    chain: fulmar_chain::Config,
}

fn config(roles: &Roles) -> anyhow::Result<&Config> {
    roles.config.recipient.as_ref().context("there is no [recipient]")
}

fn check(roles: &Roles) -> anyhow::Result<()> {
    config(roles)?.validate()?;
    roles.config.chain().account()?;
    Ok(())
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let agent = &roles.config.agent;
    let running = Running::start(Recipient::open(config(roles)?, &agent.state_dir)?, agent.clock_offset)?;
    Ok(Arc::new(Role { running, chain: roles.config.chain() }))
}

impl Service for Role {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move { match self.running.run(&self.chain.wallet()?).await {} })
    }

    fn status(&self) -> Value {
        json!(self.running.status())
    }

    fn metrics(&self) -> Vec<Metric> {
        let status = self.running.status();
        let open = status.subscriptions.iter().map(|summary| summary.open_challenges).sum();
        vec![
            Metric::counters("fulmar_recipient_total", "Lines by kind, and packets by fate.", "kind", status.counts),
            Metric::gauge("fulmar_recipient_subscriptions", "Those not ended.", status.subscriptions.len() as u64),
            Metric::gauge("fulmar_recipient_open_challenges", "Challenges that await a dispute.", open),
            Metric::gauge("fulmar_recipient_backlog", "Lines that the application has yet to take.", status.backlog),
            Metric::gauge("fulmar_recipient_trouble", "Whether something fails now.", status.trouble.is_some().into()),
        ]
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        ensure!(roles.config.chain() == self.chain, "[chain] has changed, which takes a restart");
        Ok(self.running.recipient().reload(config(roles)?)?)
    }
}
