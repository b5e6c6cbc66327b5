//! Keeping one peer supplied. It has no clock, and reaches the market only through a [`Shop`].

use std::time::Duration;

use fulmar_chain::Mist;
use fulmar_endhost::AsHop;
use fulmar_hummingbird::buying::Order;
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::BuyConfig;
use super::budget::Budget;
use super::schedule::{self, Holding};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const COLLECT_INTERVAL: Duration = Duration::from_millis(500);
const UNDELIVERED: &str = "undelivered";

/// Why a gateway cannot buy, or has not got what it bought.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    /// One word for programs, such as `sold_out`.
    pub reason: String,
    /// The same for people.
    pub message: String,
}

impl Trouble {
    pub(super) fn new(reason: &str, message: impl ToString) -> Self {
        Self { reason: reason.into(), message: message.to_string() }
    }
}

/// How a purchase, or asking again, ended.
pub struct Bill {
    /// What it took from the account, with gas, unless that is in doubt.
    pub cost: Option<u64>,
    pub outcome: Result<(), Trouble>,
}

/// How earlier purchases stand.
#[derive(Default)]
pub struct Deliveries {
    /// Whether an AS has yet to answer.
    pub awaited: bool,
    /// How many hops are overdue, or withdrawn and not yet redeemed again.
    pub unanswered: usize,
    /// A wrong delivery whose time is not over.
    pub mismatch: Option<Trouble>,
}

/// The market, for one peer. All but `holdings` may take long.
pub trait Shop {
    /// What has been bought, from the disk.
    fn holdings(&mut self) -> Result<Vec<Holding>, Trouble>;
    /// Settles what is in doubt, and fetches what has been delivered.
    fn collect(&mut self, now: UnixTime) -> Result<Deliveries, Trouble>;
    /// Withdraws the overdue requests and redeems their assets again, which costs only gas.
    fn ask_again(&mut self) -> Bill;
    fn quote(&mut self, order: &Order) -> Result<u64, Trouble>;
    fn buy(&mut self, order: &Order, limit: u64) -> Bill;
    /// The most gas that a purchase can take.
    fn max_gas(&self) -> u64;
}

/// The hops that are to be reserved, and what they have from other sources than the market.
#[derive(Clone, Default)]
pub struct Need {
    pub hops: Vec<AsHop>,
    pub given: Vec<Holding>,
}

/// Something that is tried again at growing intervals for as long as it fails.
#[derive(Default)]
struct Attempts {
    last: UnixTime,
    pause: Duration,
    trouble: Option<Trouble>,
}

impl Attempts {
    /// A clock that is set back ends the pause.
    fn is_due(&self, now: UnixTime) -> bool {
        !now.is_within(self.last, self.pause)
    }

    /// Even at the longest pause, several attempts fit into the time by which a lease is bought ahead.
    fn fail(&mut self, trouble: Trouble, lease: Duration, now: UnixTime) {
        let pause = (2 * self.pause).min(lease / 8).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        tracing::warn!(reason = trouble.reason, "cannot buy: {}; trying again in {pause:?}", trouble.message);
        *self = Self { last: now, pause, trouble: Some(trouble) };
    }
}

pub struct Steward<S> {
    pub shop: S,
    config: BuyConfig,
    /// `None` once all is delivered.
    collecting: Option<Attempts>,
    buying: Attempts,
    holdings: Option<Vec<Holding>>,
    need: Need,
    pub purchases: u64,
}

impl<S: Shop> Steward<S> {
    pub fn new(shop: S, config: BuyConfig) -> Self {
        let (collecting, buying) = (Some(Attempts::default()), Attempts::default());
        Self { shop, config, collecting, buying, holdings: None, need: Need::default(), purchases: 0 }
    }

    /// Collects if something is awaited. Returns whether it tried, and so whether there may be new reservations.
    pub fn collect(&mut self, budget: &mut Budget, now: UnixTime) -> bool {
        let Some(mut attempts) = self.collecting.take_if(|attempts| attempts.is_due(now)) else { return false };
        self.holdings = None;
        match self.shop.collect(now) {
            Ok(Deliveries { unanswered: count @ 1.., .. }) => {
                let next = match self.ask_again(budget, now) {
                    Ok(()) => "asked for again".into(),
                    Err(trouble) => format!("cannot be asked for again: {}", trouble.message),
                };
                let message = format!("{count} paid reservations are overdue, and {next}");
                attempts.fail(Trouble::new(UNDELIVERED, message), self.config.lease, now);
            }
            Ok(Deliveries { awaited: true, mismatch, .. }) => {
                // To have asked again mends nothing yet.
                let trouble = mismatch.or_else(|| attempts.trouble.take().filter(|it| it.reason == UNDELIVERED));
                attempts = Attempts { last: now, pause: COLLECT_INTERVAL, trouble };
            }
            Ok(Deliveries { mismatch: Some(trouble), .. }) | Err(trouble) => {
                attempts.fail(trouble, self.config.lease, now);
            }
            Ok(_) => return true,
        }
        self.collecting = Some(attempts);
        true
    }

    fn ask_again(&mut self, budget: &mut Budget, now: UnixTime) -> Result<(), Trouble> {
        let (gas, left) = (self.shop.max_gas(), budget.left(now));
        if gas > left {
            let message = format!("that takes up to {} of gas, and gateway.budget has {} left", Mist(gas), Mist(left));
            return Err(Trouble::new("budget", message));
        }
        spend(budget, gas, now, || self.shop.ask_again())
    }

    /// Buys if something is due.
    pub fn provide(&mut self, need: Need, budget: &mut Budget, now: UnixTime) {
        // What was sold out on one path says nothing about another.
        if need.hops != self.need.hops {
            self.buying.pause = Duration::ZERO;
        }
        self.need = need;
        if self.buying.is_due(now) {
            match self.try_to_provide(budget, now) {
                Ok(()) => self.buying = Attempts::default(),
                Err(trouble) => self.buying.fail(trouble, self.config.lease, now),
            }
        }
    }

    pub fn trouble(&self) -> Option<&Trouble> {
        self.buying.trouble.as_ref().or_else(|| self.collecting.as_ref()?.trouble.as_ref())
    }

    /// Until when every hop is paid for, if it is now.
    pub fn paid_until(&self, now: UnixTime) -> Option<UnixTime> {
        let held = self.held();
        let ends = self.need.hops.iter().map(|&hop| schedule::covered_until(&held, hop, self.config.bandwidth, now));
        ends.min().filter(|&end| end > now)
    }

    fn held(&self) -> Vec<Holding> {
        self.holdings.iter().flatten().chain(&self.need.given).copied().collect()
    }

    /// Each order after the first is for when those before it are sold out.
    fn try_to_provide(&mut self, budget: &mut Budget, now: UnixTime) -> Result<(), Trouble> {
        if self.holdings.is_none() {
            self.holdings = Some(self.shop.holdings()?);
        }
        let mut outcome = Ok(());
        for order in schedule::due(&self.config, &self.need.hops, &self.held(), now) {
            outcome = self.buy(&order, budget, now);
            if !outcome.as_ref().is_err_and(|trouble| trouble.reason == "sold_out") {
                break;
            }
        }
        outcome
    }

    fn buy(&mut self, order: &Order, budget: &mut Budget, now: UnixTime) -> Result<(), Trouble> {
        let (price, most) = (self.shop.quote(order)?, self.config.max_price);
        if price > most.0 {
            return Err(Trouble::new("too_dear", format!("the lease costs {}, and max_price is {most}", Mist(price))));
        }
        let (worst, left) = (price.saturating_add(self.shop.max_gas()), budget.left(now));
        if worst > left {
            let [price, gas, left] = [price, self.shop.max_gas(), left].map(Mist);
            let message = format!("the lease costs {price} and up to {gas} of gas, and gateway.budget has {left} left");
            return Err(Trouble::new("budget", message));
        }
        self.holdings = None;
        self.collecting.get_or_insert_default().pause = Duration::ZERO;
        spend(budget, worst, now, || self.shop.buy(order, price))?;
        self.purchases += 1;
        self.holdings = self.shop.holdings().ok();
        let Order { bandwidth, start, end, hops } = order;
        tracing::info!("bought {bandwidth} in {} ASes from {start} to {end} for {}", hops.len(), Mist(price));
        Ok(())
    }
}

/// Enters `worst` in the budget before `work` runs, and then what it cost, whether or not it succeeded.
fn spend(budget: &mut Budget, worst: u64, now: UnixTime, work: impl FnOnce() -> Bill) -> Result<(), Trouble> {
    budget.charge(worst, now).map_err(|error| Trouble::new("file", error))?;
    let Bill { cost, outcome } = work();
    if let Some(Err(error)) = cost.map(|cost| budget.correct(worst, cost)) {
        tracing::warn!("a restart will count this payment at its most: {error}");
    }
    outcome
}
