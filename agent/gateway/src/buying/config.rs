//! What a gateway may buy, and for how much.

use std::ops::RangeInclusive;
use std::time::Duration;

use fulmar_chain::Mist;
use fulmar_wire::{Bandwidth, IsdAs};
use serde::{Deserialize, Serialize};

use crate::config::{ConfigError, limit, require};

/// From twice the overlap to what a packet header can state.
const LEASES: RangeInclusive<Duration> = Duration::from_secs(10)..=Duration::from_hours(18);
const PERIODS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(366 * 24);
/// Less would leave next to nothing beside the probes and the renewals.
const LEAST_BANDWIDTH: Bandwidth = Bandwidth::from_kbps(100);
const MAX_ASES: usize = 64;

/// The reservation that is kept up towards one peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BuyConfig {
    /// In each AS, as routers charge it.
    pub bandwidth: Bandwidth,
    /// How much time each purchase adds.
    #[serde(default = "default_lease", with = "humantime_serde")]
    pub lease: Duration,
    /// The most that one purchase may cost, without gas.
    pub max_price: Mist,
    /// Where to buy, if not in every AS of the path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ases: Option<Vec<IsdAs>>,
}

/// The most that is spent on all peers together, gas included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BudgetConfig {
    /// How much.
    pub amount: Mist,
    /// Within any stretch of time of this length.
    #[serde(default = "default_period", with = "humantime_serde")]
    pub period: Duration,
    /// The most gas that one purchase may take. The budget must have that much left beside the price.
    #[serde(default = "default_max_gas")]
    pub max_gas: Mist,
}

fn default_lease() -> Duration {
    Duration::from_hours(1)
}

fn default_period() -> Duration {
    Duration::from_hours(24)
}

fn default_max_gas() -> Mist {
    Mist(Mist::PER_SUI / 2)
}

impl BuyConfig {
    pub(crate) fn validate(&self, key: &str) -> Result<(), ConfigError> {
        require(self.bandwidth >= LEAST_BANDWIDTH, &format!("{key}.bandwidth"), || {
            format!("it must be at least {LEAST_BANDWIDTH}")
        })?;
        require(LEASES.contains(&self.lease) && self.lease.subsec_nanos() == 0, &format!("{key}.lease"), || {
            "it must be whole seconds, from 10s to 18h".into()
        })?;
        self.ases.as_ref().map_or(Ok(()), |ases| limit(&format!("{key}.ases"), ases.len(), 1, MAX_ASES))
    }
}

impl BudgetConfig {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        require(PERIODS.contains(&self.period), "budget.period", || "it must be from 1s to 366days".into())?;
        require(self.max_gas.0 > 0 && self.max_gas.0 < self.amount.0, "budget.max_gas", || {
            format!("it is {}, and must be above zero and below the budget's amount", self.max_gas)
        })
    }
}
