//! The keys of the configuration file: those of upstream's router, and ours.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use fulmar_dataplane::engine::afxdp;
use fulmar_dataplane::xdp::{ModeChoice, Spread};
use fulmar_dataplane::{Policy, Shaping};
use fulmar_router::bfd::Timing;
use fulmar_router::topology::BfdOptions;
use fulmar_wire::{Bandwidth, BandwidthEncoding, ClockOffset, InterfaceId};
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, MapPreventDuplicates, Same, serde_as};

use crate::daemon::services;

const MAX_ID_LEN: usize = 64;

#[serde_as]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub general: General,
    pub log: LogConfig,
    pub metrics: Metrics,
    pub api: Api,
    pub features: Features,
    pub router: RouterConfig,
    #[serde_as(
        serialize_as = "BTreeMap<DisplayFromStr, Same>",
        deserialize_as = "MapPreventDuplicates<DisplayFromStr, Same>"
    )]
    pub links: BTreeMap<InterfaceId, LinkConfig>,
    pub hummingbird: Hummingbird,
    pub xdp: Xdp,
    pub afxdp: afxdp::Config,
    pub agent: Agent,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chain: Option<fulmar_chain::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dpdk: Option<fulmar_dataplane::engine::dpdk::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<fulmar_gateway::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<fulmar_hummingbird::selling::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns: Option<fulmar_piskes::dns::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<fulmar_piskes::client::KeysConfig>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_server: Option<fulmar_piskes::server::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guard: Option<fulmar_piskes::guard::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signer: Option<fulmar_piskes::signer::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recipient: Option<fulmar_signet::recipient::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness: Option<fulmar_signet::witness::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glwp: Option<fulmar_glwp::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notifier: Option<fulmar_signet::notifier::Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlay: Option<fulmar_spon::Config>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct General {
    pub id: String,
    pub config_dir: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    pub console: Console,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    pub level: LogLevel,
    pub format: LogFormat,
    /// Upstream's, and without effect here.
    stacktrace_level: Option<String>,
    disable_caller: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    #[serde(alias = "DEBUG")]
    Debug,
    #[default]
    #[serde(alias = "INFO", alias = "")]
    Info,
    #[serde(alias = "WARN")]
    Warn,
    #[serde(alias = "ERROR")]
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    #[serde(alias = "")]
    Human,
    Json,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    pub prometheus: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Api {
    pub addr: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Features {
    pub experimental_scmp_authentication: bool,
    /// Upstream's, and no concern of a router.
    appropriate_digest_algorithm: Option<bool>,
}

/// As upstream, 0 stands for the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RouterConfig {
    pub receive_buffer_size: usize,
    pub send_buffer_size: usize,
    pub num_processors: usize,
    /// Upstream's, and without effect here.
    num_slow_processors: Option<usize>,
    batch_size: Option<usize>,
    pub dispatched_port_start: Option<u16>,
    pub dispatched_port_end: Option<u16>,
    pub scmp_rate: u32,
    pub bfd: BfdConfig,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BfdConfig {
    disable: Option<bool>,
    detect_mult: u8,
    #[serde(with = "humantime_serde")]
    desired_min_tx_interval: Duration,
    #[serde(with = "humantime_serde")]
    required_min_rx_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub grace: Duration,
}

impl Default for BfdConfig {
    fn default() -> Self {
        let Timing { detect_mult, desired_min_tx_interval, required_min_rx_interval } = Timing::DEFAULT;
        Self {
            disable: None,
            detect_mult,
            desired_min_tx_interval,
            required_min_rx_interval,
            grace: Duration::from_secs(60),
        }
    }
}

impl BfdConfig {
    pub fn options(&self) -> BfdOptions {
        let Self { disable, detect_mult, desired_min_tx_interval, required_min_rx_interval, .. } = *self;
        BfdOptions { disable, detect_mult, desired_min_tx_interval, required_min_rx_interval }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LinkConfig {
    pub rate: Option<Bandwidth>,
    #[serde(with = "humantime_serde")]
    pub queue: Duration,
    pub overhead: u8,
    pub reservable: f64,
    pub admission: bool,
    pub kernel_traffic: bool,
}

impl Default for LinkConfig {
    fn default() -> Self {
        Self {
            rate: None,
            queue: Shaping::DEFAULT_QUEUE,
            overhead: Shaping::DEFAULT_OVERHEAD,
            reservable: fulmar_hummingbird::Capacities::DEFAULT_RESERVABLE,
            admission: true,
            kernel_traffic: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hummingbird {
    #[serde(with = "humantime_serde")]
    pub secret_period: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub freshness: Duration,
    #[serde(with = "humantime_serde")]
    pub burst: Duration,
    pub bandwidth_encoding: BandwidthEncoding,
    pub dscp: u8,
}

impl Default for Hummingbird {
    fn default() -> Self {
        let Policy { freshness, burst, encoding: bandwidth_encoding, dscp, .. } = Policy::default();
        Self { secret_period: None, freshness, burst, bandwidth_encoding, dscp }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Xdp {
    pub mode: ModeChoice,
    pub pin_dir: PathBuf,
    pub spread: Spread,
    /// By device, another's pinned XDP program, which gets the frames that are not the router's.
    pub next: BTreeMap<String, PathBuf>,
}

impl Default for Xdp {
    fn default() -> Self {
        Self {
            mode: ModeChoice::default(),
            pin_dir: "/sys/fs/bpf/fulmar".into(),
            spread: Spread::default(),
            next: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub state_dir: PathBuf,
    pub runtime_dir: Option<PathBuf>,
    pub clock_offset: ClockOffset,
}

impl Default for Agent {
    fn default() -> Self {
        Self { state_dir: "/var/lib/fulmar".into(), runtime_dir: None, clock_offset: ClockOffset::default() }
    }
}

pub(super) fn within<T: PartialOrd + Debug>(key: &str, value: T, limits: RangeInclusive<T>) -> anyhow::Result<()> {
    ensure!(limits.contains(&value), "{key} is {value:?}; it must be from {:?} to {:?}", limits.start(), limits.end());
    Ok(())
}

impl Config {
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.general.config_dir, &mut self.xdp.pin_dir, &mut self.agent.state_dir]
            .into_iter()
            .chain(&mut self.agent.runtime_dir)
            .chain(self.xdp.next.values_mut())
            .chain(self.dpdk.iter_mut().flat_map(|dpdk| &mut dpdk.library))
            .chain(self.chain.iter_mut().flat_map(fulmar_chain::Config::paths_mut))
            .chain(self.issuer.iter_mut().flat_map(fulmar_hummingbird::selling::Config::paths_mut))
            .chain(self.notifier.iter_mut().flat_map(fulmar_signet::notifier::Config::paths_mut))
            .chain(self.glwp.iter_mut().flat_map(|glwp| &mut glwp.matrix))
            .chain(self.overlay.iter_mut().flat_map(fulmar_spon::Config::paths_mut))
            .chain(self.guard.iter_mut().flat_map(fulmar_piskes::guard::Config::paths_mut))
            .chain(self.recipient.iter_mut().flat_map(fulmar_signet::recipient::Config::paths_mut))
            .chain(self.keys.iter_mut().flat_map(fulmar_piskes::client::KeysConfig::paths_mut))
            .chain(self.key_server.iter_mut().flat_map(fulmar_piskes::server::Config::paths_mut))
            .chain(
                self.gateway.iter_mut().flat_map(|gateway| gateway.network.iter_mut().chain(&mut gateway.reservations)),
            )
    }

    /// The `[chain]` section, or its defaults.
    pub fn chain(&self) -> fulmar_chain::Config {
        self.chain.clone().unwrap_or_default()
    }

    /// Whether the file only names an account or a source of keys for commands, and gives the agent nothing to run.
    pub fn is_account_only(&self) -> bool {
        (self.chain.is_some() || self.keys.is_some()) && self.general.id.is_empty() && !self.has_other_role()
    }

    fn has_other_role(&self) -> bool {
        self.gateway.is_some() || services::configured(self).next().is_some()
    }

    /// A file with another role and no router's id is for that role alone.
    pub fn has_router(&self) -> bool {
        !self.general.id.is_empty() || (self.chain.is_none() && self.keys.is_none() && !self.has_other_role())
    }

    pub(super) fn validate(&self) -> anyhow::Result<()> {
        const MS: Duration = Duration::from_millis(1);
        let Self { general, router, hummingbird, .. } = self;
        let routes = self.has_router()
            || !self.links.is_empty()
            || (self.metrics != Metrics::default() && !self.has_other_role())
            || !self.xdp.next.is_empty()
            || self.api != Api::default();
        ensure!(
            !routes || !general.id.is_empty(),
            "general.id is missing; set it to this router's name in topology.json"
        );
        self.dpdk.iter().try_for_each(|dpdk| dpdk.validate().map_err(anyhow::Error::msg))?;
        self.gateway.iter().try_for_each(fulmar_gateway::Config::validate)?;
        self.chain.iter().try_for_each(fulmar_chain::Config::validate)?;
        self.keys.iter().try_for_each(fulmar_piskes::client::KeysConfig::validate)?;
        self.afxdp.validate().map_err(anyhow::Error::msg)?;
        within("the length of general.id", general.id.len(), 0..=MAX_ID_LEN)?;

        for (key, address) in [("metrics.prometheus", &self.metrics.prometheus), ("api.addr", &self.api.addr)] {
            let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            ensure!(address.is_empty() || has_port, "{key} is {address:?}; write \"127.0.0.1:30442\" or \":30442\"");
        }
        within("router.receive_buffer_size", router.receive_buffer_size, 0..=1 << 29)?;
        within("router.send_buffer_size", router.send_buffer_size, 0..=1 << 29)?;
        within("router.scmp_rate", router.scmp_rate, 0..=1_000_000)?;
        within("router.bfd.grace", router.bfd.grace, Duration::ZERO..=3_600_000 * MS)?;
        within("router.num_processors", router.num_processors, 0..=1024)?;
        ensure!(
            router.dispatched_port_start.is_some() == router.dispatched_port_end.is_some()
                && router.dispatched_port_start <= router.dispatched_port_end,
            "router.dispatched_port_start and router.dispatched_port_end go together, the lower one first",
        );

        for (id, link) in &self.links {
            let rates = Bandwidth::from_kbps(64)..=Bandwidth::from_mbps(10_000_000);
            if let Some(rate) = link.rate.filter(|rate| !rates.contains(rate)) {
                anyhow::bail!("links.{id}.rate is {rate}; it must be from {} to {}", rates.start(), rates.end());
            }
            within(&format!("links.{id}.queue"), link.queue, MS / 10..=1000 * MS)?;
            // The virtual queue drains at 97%, and control traffic has 5% at the most.
            within(&format!("links.{id}.reservable"), link.reservable, 0.0..=0.9)?;
        }
        within("hummingbird.freshness", hummingbird.freshness, MS..=3_600_000 * MS)?;
        within("hummingbird.burst", hummingbird.burst, MS..=10_000 * MS)?;
        within("hummingbird.dscp", hummingbird.dscp, 0..=63)
    }
}
