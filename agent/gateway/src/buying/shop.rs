//! The real market, through the buyer's library.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use fulmar_chain::Wallet;
use fulmar_hummingbird::buying::{BuyError, Buyer, Order};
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
}

impl Shop for Chain<'_> {
    /// A hop whose AS has not delivered counts too: to buy it again would pay that AS twice.
    fn holdings(&mut self) -> Result<Vec<Holding>, Trouble> {
        let hops = self.buyer.purchases()?.into_iter().flat_map(|purchase| purchase.hops);
        Ok(hops.map(|it| Holding { hop: it.hop, bandwidth: it.bandwidth, start: it.start, end: it.end }).collect())
    }

    /// An overdue request is not withdrawn. Its assets would end unused, while a late delivery still protects the rest.
    fn collect(&mut self) -> Result<Deliveries, Trouble> {
        let collected = self.wait(self.buyer.collect())??;
        collected.mismatches.iter().for_each(|mismatch| tracing::error!("{mismatch}"));
        Ok(match (collected.overdue, collected.waiting) {
            (0, 0) => Deliveries::Complete,
            (0, _) => Deliveries::Awaited,
            (late, _) => {
                Deliveries::Overdue(Trouble::new("undelivered", format!("{late} paid reservations are overdue")))
            }
        })
    }

    fn quote(&mut self, order: &Order) -> Result<u64, Trouble> {
        Ok(self.wait(self.buyer.quote(order))??.price)
    }

    fn buy(&mut self, order: &Order, limit: u64) -> Bill {
        let mut hasher = DefaultHasher::new();
        (&order.hops, order.bandwidth.bps()).hash(&mut hasher);
        let name = format!("{}-{:016x}", order.end.as_secs(), hasher.finish());
        let before = match self.balance() {
            Ok(balance) => balance,
            Err(trouble) => return Bill { cost: Some(0), outcome: Err(trouble) },
        };
        match self.wait(self.buyer.buy(&name, order, limit)) {
            Ok(Ok(purchase)) if purchase.repeated => Bill { cost: Some(0), outcome: Ok(()) },
            Ok(Ok(purchase)) => {
                Bill { cost: Some(purchase.price.saturating_add_signed(purchase.gas)), outcome: Ok(()) }
            }
            Ok(Err(error)) if error.is_in_doubt() => Bill { cost: None, outcome: Err(error.into()) },
            // Only the balance tells what gas its attempts took.
            Ok(Err(error)) => {
                Bill { cost: self.balance().ok().map(|after| before.saturating_sub(after)), outcome: Err(error.into()) }
            }
            Err(trouble) => Bill { cost: None, outcome: Err(trouble) },
        }
    }

    fn max_gas(&self) -> u64 {
        self.max_gas
    }
}
