//! Buying reservations on the market, in a thread that no packet and no probe waits for.

mod budget;
mod config;
#[cfg(test)]
mod ledger_tests;
mod schedule;
mod shop;
mod steward;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fulmar_hummingbird::buying::Buyer;
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

pub use config::{BudgetConfig, BuyConfig};
pub use steward::Trouble;

use self::budget::Budget;
use self::schedule::Holding;
use self::shop::Chain;
use self::steward::{Need, Steward};
use crate::site::{Peer, Site};
use crate::{GatewayError, State};

const TICK: Duration = Duration::from_millis(250);
/// A path that is silent for so long has had its chance to be replaced. It may be flooded, so it is bought for.
const SILENCE: Duration = Duration::from_secs(4);

/// The chain on which a gateway buys, and whose packets it carries first.
#[derive(Clone, Debug)]
pub struct Market {
    /// The node and the account.
    pub chain: fulmar_chain::Config,
    /// The folder for what the gateway has bought and spent.
    pub state_dir: PathBuf,
}

/// How the buying for one peer fares.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BuyingStatus {
    /// Until when the path in use is paid for without a break.
    pub paid_until: Option<UnixTime>,
    /// Since the gateway started.
    pub purchases: u64,
    /// Why the last attempt failed, until one succeeds.
    pub trouble: Option<Trouble>,
}

/// How much of the budget is used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BudgetStatus {
    /// The limit.
    pub amount_mist: u64,
    /// Within the last period.
    pub spent_mist: u64,
    /// That period.
    pub period_seconds: u64,
}

/// All that the buying thread needs. Opening it contacts nobody.
pub(crate) struct Purse {
    market: Market,
    budget: Budget,
}

impl Purse {
    pub fn open(mut market: Market, config: BudgetConfig) -> Result<Self, GatewayError> {
        let dir = &market.state_dir;
        (DirBuilder::new().recursive(true).mode(0o700).create(dir)).map_err(|error| {
            GatewayError::Buying(format!("cannot make {} (agent.state_dir): {error}", dir.display()))
        })?;
        let budget = Budget::open(config, dir.join("spent.json")).map_err(cannot_buy)?;
        market.chain.max_gas.0 = market.chain.max_gas.0.min(config.max_gas.0);
        Ok(Self { market, budget })
    }

    pub fn run(self, site: &Site) -> Result<Infallible, GatewayError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let wallet = runtime.block_on(async { self.market.chain.wallet() }).map_err(cannot_buy)?;
        let stewards = Vec::from_iter(site.peers.iter().filter_map(|peer| {
            let config = peer.config.buy.clone()?;
            // Each peer has reservations of its own, also on a hop that it shares. They stay with it if it is renamed.
            let name = peer.config.address.to_string().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
            let (dir, chain) = (self.market.state_dir.join(name), &self.market.chain);
            let buyer = Buyer::new(wallet.clone(), chain.hummingbird, &dir, &dir.join("reservations"));
            // What was bought before this start is in use before the ledger is asked anything.
            shelve(peer, &buyer);
            let shop = Chain { buyer, wallet: wallet.clone(), runtime: &runtime, max_gas: chain.max_gas.0 };
            Some((peer, Steward::new(shop, config), Instant::now()))
        }));
        self.serve(site, stewards, &runtime)
    }

    /// Each peer comes with the time at which it last answered.
    fn serve(mut self, site: &Site, mut stewards: Vec<(&Peer, Steward<Chain<'_>>, Instant)>, runtime: &Runtime) -> ! {
        loop {
            for (peer, steward, heard) in &mut stewards {
                self.report(site);
                let _span = tracing::warn_span!("buying", peer = peer.name).entered();
                let was_troubled = steward.trouble().is_some();
                if steward.collect(&mut self.budget, site.now()) {
                    shelve(peer, &steward.shop.buyer);
                }
                let answers = peer.health().state(Instant::now()) != State::Unreachable;
                if answers {
                    *heard = Instant::now();
                }
                if answers || heard.elapsed() > SILENCE {
                    steward.provide(need(peer), &mut self.budget, site.now());
                }
                if was_troubled && steward.trouble().is_none() {
                    tracing::info!("buying works again");
                }
                let (paid_until, trouble) = (steward.paid_until(site.now()), steward.trouble().cloned());
                peer.buying.store(Arc::new(BuyingStatus { paid_until, purchases: steward.purchases, trouble }));
            }
            self.report(site);
            // The connection to the ledger is served meanwhile.
            runtime.block_on(async { tokio::time::sleep(TICK).await });
        }
    }

    fn report(&self, site: &Site) {
        let BudgetConfig { amount, period, .. } = self.budget.config();
        let spent_mist = self.budget.spent(site.now());
        site.budget.store(Some(Arc::new(BudgetStatus {
            amount_mist: amount.0,
            spent_mist,
            period_seconds: period.as_secs(),
        })));
    }
}

fn cannot_buy(cause: impl ToString) -> GatewayError {
    GatewayError::Buying(cause.to_string())
}

/// Hands a peer's reservations to the threads that use them.
fn shelve(peer: &Peer, buyer: &Buyer) {
    match buyer.reservations() {
        Ok(reservations) => peer.bought.store(Arc::new(reservations)),
        Err(error) => tracing::error!("cannot read the reservations that were bought: {error}"),
    }
}

/// What the path in use asks for.
fn need(peer: &Peer) -> Need {
    let (Some(choice), Some(config)) = (peer.choice.load_full(), &peer.config.buy) else { return Need::default() };
    let (hops, supplied) = (choice.offer.path.ases(), peer.supplied.load());
    let given = supplied.iter().filter(|offer| offer.path.ases() == hops).flat_map(|offer| &offer.reservations);
    let given = given.map(|it| Holding {
        hop: it.hop(),
        bandwidth: it.bandwidth,
        start: it.terms.starts_at(),
        end: it.terms.ends_at(),
    });
    let wanted = hops.iter().filter(|hop| config.ases.as_ref().is_none_or(|ases| ases.contains(&hop.isd_as)));
    Need { hops: wanted.copied().collect(), given: given.collect() }
}
