//! A router's configuration, and the files that it names.

mod drkeys;
mod file;
mod gateway;
mod glwp;
mod issuer;
mod key_change;
mod key_server;
mod settings;
#[cfg(test)]
mod tests;
mod witness;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use fulmar_keys::file::read_text;
use fulmar_keys::{MasterKeys, SecretSchedule};
use fulmar_router::topology::{RouterView, Topology};
use fulmar_wire::UNDERLAY_OVERHEAD;

pub use file::{Config, LogConfig, LogFormat, LogLevel};

use crate::daemon::services;
use crate::exit::OrBadInput;

/// The largest configuration file that is read, in bytes.
pub const SIZE_LIMIT: u64 = 1 << 20;

/// The `--config` option.
#[derive(clap::Args)]
pub struct ConfigArg {
    /// The agent's TOML file
    #[arg(long, short, value_name = "FILE", env = "FULMAR_CONFIG", default_value = "/etc/fulmar/fulmar.toml")]
    pub config: PathBuf,
}

impl Config {
    /// Reads and validates the TOML alone. Its relative paths become relative to its own folder.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::from_text(path, &read_text(path, SIZE_LIMIT).or_bad_input()?).or_bad_input()
    }

    /// The same, as if the file held `text`.
    pub fn from_text(path: &Path, text: &str) -> anyhow::Result<Self> {
        let mut config = Self::parse(text).with_context(|| path.display().to_string())?;
        let folder = std::path::absolute(path)?.with_file_name("");
        config.paths_mut().for_each(|relative| *relative = folder.join(&*relative));
        Ok(config)
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let config: Self = fulmar_keys::from_toml(text)?;
        config.validate()?;
        Ok(config)
    }
}

/// Every role of one configuration file.
pub struct Roles {
    /// The configuration file.
    pub path: PathBuf,
    pub config: Config,
    pub router: Option<Setup>,
    pub gateway: Option<(fulmar_gateway::Config, fulmar_gateway::Supply)>,
}

impl Roles {
    /// Reads and validates the configuration and every file that it names.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let config = Config::load(path)?;
        let router = config.has_router().then(|| Setup::complete(path, config.clone())).transpose().or_bad_input()?;
        let supply =
            config.gateway.as_ref().map(|gateway| gateway::supply(gateway, &config, router.as_ref())).transpose();
        let supply = supply.with_context(|| path.display().to_string()).or_bad_input()?;
        let roles = Self { path: path.to_owned(), gateway: config.gateway.clone().zip(supply), config, router };
        if roles.config.keys.is_some() {
            roles.drkeys().with_context(|| path.display().to_string()).or_bad_input()?;
        }
        for kind in services::configured(&roles.config) {
            (kind.check)(&roles).with_context(|| path.display().to_string()).or_bad_input()?;
        }
        Ok(roles)
    }
}

/// All that a router is started from.
pub struct Setup {
    /// The configuration file.
    pub path: PathBuf,
    pub config: Config,
    pub topology: Topology,
    /// This router's part of the topology.
    pub view: RouterView,
    pub keys: MasterKeys,
    pub schedule: SecretSchedule,
}

impl Setup {
    /// Reads and validates the configuration and every file that it names.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let config = Config::load(path)?;
        Self::complete(path, config).or_bad_input()
    }

    fn complete(path: &Path, config: Config) -> anyhow::Result<Self> {
        let in_file = |key: &str| format!("{}: {key}", path.display());
        ensure!(config.has_router(), "{}: it is missing, so this file has no router", in_file("general.id"));
        let topology = Topology::load(&config.general.config_dir.join("topology.json"))?;
        let view = topology.router(&config.general.id)?;
        for interface in config.links.keys() {
            let known = view.interfaces.keys().map(|id| format!(", {id}")).collect::<String>();
            ensure!(
                interface.is_internal() || view.interfaces.contains_key(interface),
                "{}.{interface}: topology.json has no such interface; it has 0{known}",
                in_file("links"),
            );
        }
        let schedule = SecretSchedule::new(config.hummingbird.secret_period)
            .with_context(|| in_file("hummingbird.secret_period"))?;
        let keys = MasterKeys::load(&config.general.config_dir)?;
        let setup = Self { path: path.to_owned(), config, topology, view, keys, schedule };
        let links = setup.links().len();
        ensure!(links <= fulmar_dataplane::MAX_LINKS, "topology.json: {}", fulmar_dataplane::TooManyLinks(links));
        for link in setup.links() {
            // The policer charges a fixed amount for all that lies around a packet.
            let most = UNDERLAY_OVERHEAD - if link.local.is_ipv4() { 42 } else { 62 };
            let overhead = link.shaping.map_or(0, |shaping| shaping.overhead.into());
            file::within(&in_file(&format!("the overhead of {}", link.id)), overhead, 0..=most)?;
        }
        for (link, peer) in setup.bfd_peers() {
            let limits = Duration::from_millis(1)..=Duration::from_secs(3600);
            file::within(
                &format!("BFD's desired_min_tx_interval on {link}"),
                peer.timing.desired_min_tx_interval,
                limits.clone(),
            )?;
            file::within(
                &format!("BFD's required_min_rx_interval on {link}"),
                peer.timing.required_min_rx_interval,
                limits,
            )?;
        }
        Ok(setup)
    }
}
