//! The prices that an operator has set by command. They go before those of the configuration.

use std::collections::BTreeMap;

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat};
use fulmar_wire::InterfaceId;
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, Same, serde_as};

use super::{Config, Site};
use crate::Store;

const FORMAT: JsonFormat = JsonFormat { name: "price list", version: 1, limit: 4 << 20, access: Access::Private };

/// Prices in MIST per Mbit/s and hour.
#[serde_as]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prices {
    /// That of every interface without one of its own here.
    pub all: Option<u64>,
    /// Those of single interfaces.
    #[serde_as(as = "BTreeMap<DisplayFromStr, Same>")]
    pub interfaces: BTreeMap<InterfaceId, u64>,
}

impl Prices {
    /// Reads them. Without a file none are set.
    pub fn load(site: &Site) -> Result<Self, FileError> {
        match FORMAT.load(&site.state_file("prices", "json")) {
            Err(error) if error.is_not_found() => Ok(Self::default()),
            outcome => outcome,
        }
    }

    /// Changes them, while other commands wait.
    pub fn update(site: &Site, change: impl FnOnce(&mut Self)) -> Result<Self, FileError> {
        let _lock = Store::new(&site.state_dir, site.isd_as).lock()?;
        let mut prices = Self::load(site)?;
        change(&mut prices);
        FORMAT.save(&site.state_file("prices", "json"), &prices, Existing::Replace)?;
        Ok(prices)
    }

    /// The price that was set for `interface`, if any.
    pub fn set_for(&self, interface: InterfaceId) -> Option<u64> {
        self.interfaces.get(&interface).copied().or(self.all)
    }

    /// The price in force for `interface`.
    pub fn of(&self, interface: InterfaceId, config: &Config) -> u64 {
        self.set_for(interface).or(config.prices.get(&interface).copied()).unwrap_or(config.price)
    }
}
