//! The `[witness]` table.

use std::ops::RangeInclusive;
use std::time::Duration;

use fulmar_chain::Address;
use fulmar_wire::signet::Schedule;
use humantime::format_duration;
use serde::{Deserialize, Serialize};

use super::WitnessError;

const HOUR: Duration = Duration::from_secs(3600);
/// The router gets keys once a second, and holds only so many.
const SHORTEST: Duration = Duration::from_millis(100);
/// `master1.key` may be replaced a day after a change, and by then all keys of its last chain must be out.
const LONGEST_CHAIN: Duration = Duration::from_secs(12 * 3600);
const MAX_LENGTH: u64 = 10_000;
const MAX_CHAINS_AHEAD: u32 = 1000;
/// A change of master key waits for this long.
const FURTHEST: Duration = Duration::from_secs(90 * 86_400);

/// When keys are used and disclosed, and who tells the chain. The durations and `length` are the same on every router
/// of an AS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How long one key stamps.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// How long after that it stays secret.
    #[serde(with = "humantime_serde")]
    pub delay: Duration,
    /// How many keys make a chain.
    pub length: u64,
    /// How far ahead chains are registered.
    #[serde(with = "humantime_serde")]
    pub ahead: Duration,
    /// The AS's `Witness` object, if it was registered elsewhere.
    pub id: Option<Address>,
    /// Whether this router registers and discloses, or only stamps and answers.
    pub on_chain: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(60),
            delay: Duration::from_secs(30),
            length: 720,
            ahead: 7 * 24 * HOUR,
            id: None,
            on_chain: true,
        }
    }
}

impl Config {
    /// Validates the table, and gives its schedule.
    pub fn schedule(&self) -> Result<Schedule, WitnessError> {
        let interval = millis("interval", self.interval, SHORTEST..=HOUR)?;
        let delay = millis("delay", self.delay, SHORTEST..=HOUR)?;
        let longest = MAX_LENGTH.min(LONGEST_CHAIN.as_millis() as u64 / interval);
        if !(1..=longest).contains(&self.length) {
            let problem = format!("witness.length is {}; at this interval it must be from 1 to {longest}", self.length);
            return Err(WitnessError::Config(problem));
        }
        let chain = self.interval * self.length as u32;
        millis("ahead", self.ahead, self.interval..=FURTHEST.min(chain * MAX_CHAINS_AHEAD))?;
        Schedule::new(interval, delay, self.length).map_err(|error| WitnessError::Config(error.to_string()))
    }
}

fn millis(key: &str, value: Duration, limits: RangeInclusive<Duration>) -> Result<u64, WitnessError> {
    if limits.contains(&value) && value.subsec_nanos().is_multiple_of(1_000_000) {
        return Ok(value.as_millis() as u64);
    }
    let [value, least, most] = [value, *limits.start(), *limits.end()].map(format_duration);
    Err(WitnessError::Config(format!("witness.{key} is {value}; it must be whole milliseconds from {least} to {most}")))
}
