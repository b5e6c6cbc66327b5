//! The real market, through the buyer's library.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use fulmar_chain::Wallet;
use fulmar_hummingbird::buying::{BuyError, Buyer, HopState, Order};
use fulmar_wire::UnixTime;
use tokio::runtime::Runtime;

use super::schedule::Holding;
use super::steward::{Bill, Deliveries, Shop, Trouble};

/// The other peers wait meanwhile. What is cut short is in the buyer's journal, and is settled later.
const PATIENCE: Duration = Duration::from_mins(1);

pub struct Chain<'a> {
    pub buyer: Buyer,
    pub wallet: Wallet,
    pub runtime: &'a Runtime,
    pub max_gas: u64,
}

impl From<BuyError> for Trouble {
    fn from(error: BuyError) -> Self {
        Self::new(error.name(), error)
    }
}

impl Chain<'_> {
    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, Trouble> {
        let outcome = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await });
        outcome.map_err(|_| Trouble::new("chain", format!("the ledger took over {PATIENCE:?}")))
    }

    fn balance(&self) -> Result<u64, Trouble> {
        Ok(self.wait(self.wallet.client().balance(self.wallet.address()))?.map_err(BuyError::from)?)
    }

    /// The balance once nothing earlier is in doubt. That was charged when it was sent, and must not be again.
    fn settled_balance(&self) -> Result<u64, Trouble> {
        self.wait(self.buyer.settle())??;
        self.balance()
    }

    /// Runs `work`, which returns its cost if it knows it.
    fn bill(&self, work: impl Future<Output = Result<Option<u64>, BuyError>>) -> Bill {
        let before = match self.settled_balance() {
            Ok(balance) => balance,
            Err(trouble) => return Bill { cost: Some(0), outcome: Err(trouble) },
        };
        // Only the balance tells what gas the failed attempts took.
        let taken = || self.balance().ok().map(|after| before.saturating_sub(after));
        match self.wait(work) {
            Ok(Ok(cost)) => Bill { cost: cost.or_else(taken), outcome: Ok(()) },
            Ok(Err(error)) if error.is_in_doubt() => Bill { cost: None, outcome: Err(error.into()) },
            Ok(Err(error)) => Bill { cost: taken(), outcome: Err(error.into()) },
            Err(trouble) => Bill { cost: None, outcome: Err(trouble) },
        }
    }
}

impl Shop for Chain<'_> {
    /// A hop whose AS has not delivered counts too: to buy it again would pay that AS twice.
    fn holdings(&mut self) -> Result<Vec<Holding>, Trouble> {
        let hops = self.buyer.purchases()?.into_iter().flat_map(|purchase| purchase.hops);
        Ok(hops.map(|it| Holding { hop: it.hop, bandwidth: it.bandwidth, start: it.start, end: it.end }).collect())
    }

    fn collect(&mut self, now: UnixTime) -> Result<Deliveries, Trouble> {
        let collected = self.wait(self.buyer.collect())??;
        collected.mismatches.iter().for_each(|mismatch| tracing::error!("{mismatch}"));
        // The buyer reports a mismatch once, and the hop is unprotected until it ends.
        let hops = self.buyer.purchases()?.into_iter().flat_map(|purchase| purchase.hops);
        let live = Vec::from_iter(hops.filter(|it| now < it.end));
        let mismatch = live.iter().find_map(|it| {
            let message =
                format!("the delivery for {} until {} is not what was paid for: {}", it.hop, it.end, it.fault?);
            Some(Trouble::new("mismatched", message))
        });
        let withdrawn = live.iter().filter(|it| it.state == HopState::Assets).count();
        Ok(Deliveries { awaited: collected.waiting > 0, unanswered: collected.overdue + withdrawn, mismatch })
    }

    fn ask_again(&mut self) -> Bill {
        self.bill(async {
            self.buyer.withdraw().await?;
            self.buyer.redeem_withdrawn().await?;
            Ok(None)
        })
    }

    fn quote(&mut self, order: &Order) -> Result<u64, Trouble> {
        Ok(self.wait(self.buyer.quote(order))??.price)
    }

    fn buy(&mut self, order: &Order, limit: u64) -> Bill {
        let mut hasher = DefaultHasher::new();
        (&order.hops, order.bandwidth.bps()).hash(&mut hasher);
        let name = format!("{}-{:016x}", order.end.as_secs(), hasher.finish());
        self.bill(async {
            let purchase = self.buyer.buy(&name, order, limit).await?;
            Ok(Some(if purchase.repeated { 0 } else { purchase.price.saturating_add_signed(purchase.gas) }))
        })
    }

    fn max_gas(&self) -> u64 {
        self.max_gas
    }
}
