//! The `[notifier]` table.

use std::path::PathBuf;

use fulmar_chain::{Address, Mist};
use fulmar_wire::ScionSocketAddr;
use fulmar_wire::signet::MAX_SLOTS;
use serde::{Deserialize, Serialize};

use super::Error;

const MAX_TOPICS: usize = 256;
const MAX_SUBSCRIPTIONS: usize = 100_000;

/// A notifier's configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Its own SCION address, which its profile names.
    pub listen: ScionSocketAddr,
    /// Its profile.
    pub profile: Address,
    /// The topics to which it accepts subscriptions.
    pub topics: Vec<Address>,
    /// The file that paths, standing reservations and DRKeys are derived from.
    pub network: Option<PathBuf>,
    /// The address of the SCION daemon that paths come from.
    pub daemon: Option<String>,
    /// A folder of path files.
    pub paths: Option<PathBuf>,
    /// A folder of granted reservations.
    pub reservations: Option<PathBuf>,
    /// How many witnesses must stamp a probe before an address is accepted.
    #[serde(default = "default_min_witnesses")]
    pub min_witnesses: usize,
    /// How many deposits it locks at once.
    #[serde(default = "default_max_subscriptions")]
    pub max_subscriptions: usize,
    /// What a deposit must leave in the account, to pay for roots and disputes.
    #[serde(default = "default_gas_reserve")]
    pub gas_reserve: Mist,
}

const fn default_min_witnesses() -> usize {
    1
}

const fn default_max_subscriptions() -> usize {
    1000
}

const fn default_gas_reserve() -> Mist {
    Mist(Mist::PER_SUI)
}

impl Config {
    /// The defaults, with no source of paths.
    pub const fn new(listen: ScionSocketAddr, profile: Address, topics: Vec<Address>) -> Self {
        Self {
            listen,
            profile,
            topics,
            network: None,
            daemon: None,
            paths: None,
            reservations: None,
            min_witnesses: default_min_witnesses(),
            max_subscriptions: default_max_subscriptions(),
            gas_reserve: default_gas_reserve(),
        }
    }

    /// Checks what its types cannot.
    pub fn validate(&self) -> Result<(), Error> {
        let refuse = |problem: &str| Err(Error::Config(format!("notifier.{problem}")));
        if self.listen.ip.is_unspecified() || self.listen.port == 0 {
            return refuse("listen: stamps cover its address and port, so give both in full");
        }
        if [self.daemon.is_some(), self.paths.is_some(), self.network.is_some()].iter().filter(|&&set| set).count() != 1
        {
            return refuse(
                "daemon: paths come from it, from notifier.paths or from notifier.network; set one of the three",
            );
        }
        for (key, value, least, most) in [
            ("topics: its length", self.topics.len(), 1, MAX_TOPICS),
            ("min_witnesses", self.min_witnesses, 1, MAX_SLOTS),
            ("max_subscriptions", self.max_subscriptions, 0, MAX_SUBSCRIPTIONS),
        ] {
            if !(least..=most).contains(&value) {
                return refuse(&format!("{key} is {value}; it must be from {least} to {most}"));
            }
        }
        Ok(())
    }

    /// The settings that name files.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.network.iter_mut().chain(&mut self.paths).chain(&mut self.reservations)
    }
}
