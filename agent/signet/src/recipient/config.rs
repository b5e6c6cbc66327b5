//! The `[recipient]` section of the configuration.

use std::path::PathBuf;
use std::time::Duration;

use fulmar_wire::ScionSocketAddr;
use serde::{Deserialize, Serialize};

use super::Error;

const MAX_GRACE: Duration = Duration::from_secs(60);
const MAX_COMMAND_TIMEOUT: Duration = Duration::from_secs(3600);

/// Where notifications arrive, where they go, and what is staked on those that do not come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The address that it listens on and subscribes with.
    pub address: ScionSocketAddr,
    /// An address to listen on as well, while notifiers move away from it.
    pub old_address: Option<ScionSocketAddr>,
    /// A file to append lines to, in place of standard output.
    pub output: Option<PathBuf>,
    /// A program and its arguments, run for each line with that line as its input.
    pub command: Option<Vec<String>>,
    /// How long one run of the command may take.
    #[serde(default = "command_timeout", with = "humantime_serde")]
    pub command_timeout: Duration,
    /// What is added to the SLA for the way from the witness and for this host's clock.
    #[serde(default = "grace", with = "humantime_serde")]
    pub grace: Duration,
    /// Whether to challenge what is late or missing.
    #[serde(default = "challenge")]
    pub challenge: bool,
    /// Whether to do so even for an event whose notification may have come while nobody listened.
    #[serde(default)]
    pub challenge_unwatched: bool,
    /// The most bonds that are staked in one subscription.
    #[serde(default = "max_challenges")]
    pub max_challenges: u64,
}

const fn command_timeout() -> Duration {
    Duration::from_secs(10)
}

const fn grace() -> Duration {
    Duration::from_millis(500)
}

const fn challenge() -> bool {
    true
}

const fn max_challenges() -> u64 {
    16
}

impl Config {
    /// The defaults, at an address.
    pub const fn at(address: ScionSocketAddr) -> Self {
        Self {
            address,
            old_address: None,
            output: None,
            command: None,
            command_timeout: command_timeout(),
            grace: grace(),
            challenge: challenge(),
            challenge_unwatched: false,
            max_challenges: max_challenges(),
        }
    }

    /// Checks the settings, without touching a file or the network.
    pub fn validate(&self) -> Result<(), Error> {
        let vague = |address: ScionSocketAddr| address.ip.is_unspecified() || address.port == 0;
        let problem = if vague(self.address) {
            "recipient.address goes on chain, so it needs this host's own IP address and a port"
        } else if self.old_address.is_some_and(|old| vague(old) || old.underlay() == self.address.underlay()) {
            "recipient.old_address needs an IP address and a port of this host, other than recipient.address"
        } else if self.output.is_some() && self.command.is_some() {
            "recipient.output and recipient.command are both set; choose one"
        } else if self.command.as_ref().is_some_and(|words| words.first().is_none_or(String::is_empty)) {
            "recipient.command names no program; write it like [\"/usr/local/bin/handler\", \"argument\"]"
        } else if self.command_timeout.is_zero() || self.command_timeout > MAX_COMMAND_TIMEOUT {
            "recipient.command_timeout must be above zero and at most 1h"
        } else if self.grace > MAX_GRACE {
            "recipient.grace must be at most 1m"
        } else {
            return Ok(());
        };
        Err(Error::Config(problem))
    }

    /// The settings that name files.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.output.iter_mut()
    }

    /// Every address that it listens on.
    pub fn addresses(&self) -> impl Iterator<Item = ScionSocketAddr> + use<> {
        [self.address].into_iter().chain(self.old_address)
    }
}
