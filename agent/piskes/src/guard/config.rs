//! The `[guard]` table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use fulmar_dataplane::guard::{Capacity, MAX_SERVICES, MAX_WINDOW, Settings};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::names::{Asn, Listen, Prefix, Source};

/// The most entries in all the lists and tables of sources that apply to one service.
pub const MAX_RULES: usize = 4096;
const RATES: RangeInclusive<u32> = 1..=100_000_000;

/// What the guard protects, and from whom. Rates are in packets a second.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where the services' traffic arrives. Without any, the devices that have their addresses.
    pub devices: Vec<String>,
    /// Every service is in report-only mode.
    pub report_only: bool,
    /// How far a stamp may be from the clock.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    /// Who reaches no service.
    pub block: Vec<Source>,
    /// The limit of each AS's verified packets to each address of a service.
    pub as_rate: Option<u32>,
    /// The ASes that have another limit.
    pub as_rates: BTreeMap<Asn, u32>,
    /// Limits on source prefixes.
    pub prefix_rates: BTreeMap<Prefix, u32>,
    /// A validator's export.
    pub rpki: Option<PathBuf>,
    /// Who owns prefixes, besides what the export says.
    pub owners: BTreeMap<Prefix, Vec<Asn>>,
    /// The verified packets a second that the replay filter is made for.
    pub capacity: u32,
    /// How many flows are remembered, so that their replies are signed.
    pub flows: u32,
    /// The services, by a name that is for people.
    pub services: BTreeMap<String, ServiceConfig>,
}

impl Default for Config {
    fn default() -> Self {
        let Capacity { packets_per_second: capacity, flows, .. } = Capacity::default();
        Self {
            devices: Vec::new(),
            report_only: false,
            window: Settings::default().window,
            block: Vec::new(),
            as_rate: None,
            as_rates: BTreeMap::new(),
            prefix_rates: BTreeMap::new(),
            rpki: None,
            owners: BTreeMap::new(),
            capacity,
            flows,
            services: BTreeMap::new(),
        }
    }
}

/// One UDP service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceConfig {
    /// Its addresses and ports.
    pub listen: Vec<Listen>,
    /// What packets without a trailer get.
    pub unsigned: Policy,
    /// The limit of the unsigned packets of each /24 or /56.
    pub prefix_rate: u32,
    /// The limit of all unsigned packets.
    pub unsigned_rate: u32,
    /// Sources whose unsigned packets always pass.
    pub allow: Vec<Prefix>,
    /// If it has prefixes, no other address reaches the service. If it has ASes, no other AS's signed packets do.
    pub admit: Vec<Source>,
    /// Who does not reach this service.
    pub block: Vec<Source>,
    /// Whether it is a name server. Without this, it is on port 53.
    pub dns: Option<bool>,
    /// A tag must cover the payload.
    pub cover_payload: bool,
    /// Replies to verified requests get a trailer.
    pub sign_replies: bool,
    /// Counts what it would refuse, and delivers it.
    pub report_only: bool,
}

impl Default for ServiceConfig {
    fn default() -> Self {
        Self {
            listen: Vec::new(),
            unsigned: Policy::Limit,
            prefix_rate: 20,
            unsigned_rate: 10_000,
            allow: Vec::new(),
            admit: Vec::new(),
            block: Vec::new(),
            dns: None,
            cover_payload: false,
            sign_replies: true,
            report_only: false,
        }
    }
}

/// What unsigned packets get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// All reach the service.
    Pass,
    /// They reach it within its two rates.
    Limit,
    /// None does.
    Drop,
}

/// A key has a value that cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("guard.{0}")]
pub struct ConfigError(String);

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError(complaint())) }
}

fn within<T: PartialOrd + Debug>(key: &str, value: T, limits: RangeInclusive<T>) -> Result<(), ConfigError> {
    let (least, most) = (limits.start(), limits.end());
    require(limits.contains(&value), || format!("{key} is {value:?}; it must be from {least:?} to {most:?}"))
}

impl Config {
    /// Checks what the types do not.
    pub fn validate(&self) -> Result<(), ConfigError> {
        within("window", self.window, Duration::from_millis(10)..=MAX_WINDOW)?;
        within("capacity", self.capacity, 1 << 10..=1 << 24)?;
        within("flows", self.flows, 1 << 10..=1 << 24)?;
        self.as_rate.map_or(Ok(()), |rate| within("as_rate", rate, RATES))?;
        self.as_rates.iter().try_for_each(|(asn, &rate)| within(&format!("as_rates.{asn}"), rate, RATES))?;
        self.prefix_rates.iter().try_for_each(|(net, &rate)| within(&format!("prefix_rates.{net}"), rate, RATES))?;
        require(!self.services.is_empty(), || {
            "services is empty; add [guard.services.NAME] with listen = [\"192.0.2.53:53\"]".to_owned()
        })?;

        let mut taken = BTreeSet::new();
        for (name, service) in &self.services {
            let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            require(plain && (1..=64).contains(&name.len()), || {
                format!("services has the name {name:?}; use up to 64 letters, digits, - and _")
            })?;
            let key = format!("services.{name}");
            within(&format!("{key}.prefix_rate"), service.prefix_rate, RATES)?;
            within(&format!("{key}.unsigned_rate"), service.unsigned_rate, RATES)?;
            require(!service.listen.is_empty(), || format!("{key}.listen is missing; write [\"192.0.2.53:53\"]"))?;
            for listen in &service.listen {
                require(taken.insert(listen), || format!("{key}.listen has {listen}, which is listed already"))?;
                require(!self.devices.is_empty() || is_host(listen.addresses), || {
                    format!("devices is missing, and {listen} is no single address; name the devices")
                })?;
            }
            let shared = self.block.len() + self.as_rates.len() + self.prefix_rates.len();
            let rules = shared + service.allow.len() + service.admit.len() + service.block.len();
            require(rules <= MAX_RULES, || format!("{key} has rules for {rules} sources; the limit is {MAX_RULES}"))?;
        }
        require(taken.len() <= MAX_SERVICES, || {
            format!("services listen in {} places; the limit is {MAX_SERVICES}", taken.len())
        })
    }

    /// The sizes of the kernel's tables.
    pub fn capacity(&self) -> Capacity {
        Capacity { packets_per_second: self.capacity, flows: self.flows, ..Capacity::default() }
    }

    /// The files that it names.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.rpki.iter_mut()
    }
}

pub(super) fn is_host(addresses: IpNet) -> bool {
    addresses.prefix_len() == addresses.max_prefix_len()
}
