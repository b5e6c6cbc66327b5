//! Watches the balance and the clock that every role on the chain depends on, so that no scrape waits for a node.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use fulmar_chain::{Address, Client};
use fulmar_wire::{ClockOffset, UnixTime};

use super::Metric;
use crate::config::Config;

const INTERVAL: Duration = Duration::from_secs(10);

/// Whether one of the roles sends transactions.
pub fn uses_chain(config: &Config) -> bool {
    config.issuer.is_some()
        || config.notifier.is_some()
        || config.recipient.is_some()
        || config.witness.as_ref().is_some_and(|witness| witness.on_chain)
        || config.gateway.as_ref().is_some_and(fulmar_gateway::Config::buys)
}

pub struct Account {
    address: Address,
    seen: ArcSwap<Seen>,
}

#[derive(Default)]
struct Seen {
    is_up: bool,
    /// It outlasts an outage, which mends neither a balance nor a clock.
    last: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    balance: u64,
    /// The agent's clock less the chain's.
    ahead_seconds: f64,
}

impl Account {
    /// Starts a thread that lasts as long as the process.
    pub fn watch(config: &Config) -> anyhow::Result<Arc<Self>> {
        let (chain, offset) = (config.chain(), config.agent.clock_offset);
        let account = Arc::new(Self { address: chain.account()?.address(), seen: ArcSwap::default() });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = {
            let _context = runtime.enter();
            chain.client()?
        };
        let watched = Arc::clone(&account);
        std::thread::Builder::new()
            .name("account".into())
            .spawn(move || runtime.block_on(watched.follow(client, offset)))?;
        Ok(account)
    }

    async fn follow(&self, client: Client, offset: ClockOffset) {
        loop {
            let reading = self.read(&client, offset).await;
            let reading = reading.inspect_err(|error| tracing::debug!("cannot read the account: {error}")).ok();
            self.seen.store(Arc::new(Seen { is_up: reading.is_some(), last: reading.or(self.seen.load().last) }));
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn read(&self, client: &Client, offset: ClockOffset) -> Result<Reading, fulmar_chain::Error> {
        let balance = client.balance(self.address).await?;
        let before = now_seconds(offset);
        let chain = client.now_ms().await? as f64 / 1e3;
        // The node read its clock at some moment of the call, so a slow answer is not taken for skew.
        Ok(Reading { balance, ahead_seconds: chain.min(now_seconds(offset)).max(before) - chain })
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let seen = self.seen.load();
        let mut metrics = vec![Metric::gauge("fulmar_chain_up", "Whether the node answers.", seen.is_up.into())];
        metrics.extend(seen.last.into_iter().flat_map(|Reading { balance, ahead_seconds }| {
            let balance = [(vec![("address", self.address.to_string())], balance)];
            [
                Metric::gauges("fulmar_chain_balance_mist", "What the account has to pay with.", balance),
                Metric::seconds(
                    "fulmar_chain_clock_skew_seconds",
                    "The agent's clock less the chain's.",
                    ahead_seconds,
                ),
            ]
        }));
        metrics
    }
}

/// The agent's clock.
pub fn now_seconds(offset: ClockOffset) -> f64 {
    (UnixTime::from(SystemTime::now()) + offset).as_nanos() as f64 / 1e9
}
