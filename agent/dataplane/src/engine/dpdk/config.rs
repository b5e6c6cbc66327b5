//! The `[dpdk]` section.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const MAX_PORTS: usize = 32;
const MAX_WORKERS: usize = 64;
const MAX_QUEUES: u16 = 64;
const MAX_ARGUMENTS: usize = 64;
const MAX_ARGUMENT_LEN: usize = 1024;
/// EAL's ways to choose CPUs, which `cpus` replaces.
const CPU_OPTIONS: [&str; 3] = ["-l", "-c", "--lcores"];

/// How the `dpdk` engine runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The shim, if it is not beside the binary.
    pub library: Option<PathBuf>,
    /// Further arguments for DPDK's environment.
    pub eal: Vec<String>,
    /// The CPU of each worker. Without any, there is one worker and it is not pinned.
    pub cpus: Vec<usize>,
    /// Whether the workers share out the SCION flows of each queue.
    pub spread: bool,
    /// Whether an idle worker keeps polling.
    pub busy_poll: bool,
    /// The ports, by the name of the TAP that stands for each in the kernel.
    pub ports: BTreeMap<String, PortConfig>,
}

/// One port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PortConfig {
    /// A PCI address or a virtual device, with its driver's arguments after commas.
    pub device: String,
    /// How many pairs of queues it gets, if more than one for each worker.
    pub queues: Option<u16>,
}

impl Default for Config {
    fn default() -> Self {
        let (eal, cpus, ports) = Default::default();
        Self { library: None, eal, cpus, spread: false, busy_poll: true, ports }
    }
}

impl Config {
    /// How many workers there are.
    pub fn workers(&self) -> usize {
        self.cpus.len().max(1)
    }

    pub(super) fn queues(&self, port: &PortConfig) -> u16 {
        port.queues.unwrap_or(self.workers() as u16)
    }

    /// Says what is wrong with it on any machine.
    pub fn validate(&self) -> Result<(), String> {
        for (key, len, limit) in [
            ("eal", self.eal.len(), MAX_ARGUMENTS),
            ("cpus", self.cpus.len(), MAX_WORKERS),
            ("ports", self.ports.len(), MAX_PORTS),
        ] {
            if len > limit {
                return Err(format!("dpdk.{key} has {len} entries; the limit is {limit}"));
            }
        }
        for argument in &self.eal {
            check_argument("dpdk.eal", argument)?;
            if CPU_OPTIONS.iter().any(|option| argument.starts_with(option)) {
                return Err(format!("dpdk.eal has {argument:?}; name the workers' CPUs in dpdk.cpus"));
            }
        }
        let mut devices = BTreeSet::new();
        for (tap, port) in &self.ports {
            check_argument(&format!("dpdk.ports.{tap}.device"), &port.device)?;
            if !devices.insert(port.name()) {
                return Err(format!("dpdk.ports names the device {} twice", port.name()));
            }
            let (queues, least) = (self.queues(port), self.workers() as u16);
            if !(least..=MAX_QUEUES).contains(&queues) {
                return Err(format!(
                    "dpdk.ports.{tap}.queues is {queues}; it must be from {least}, one for each worker, to {MAX_QUEUES}"
                ));
            }
        }
        Ok(())
    }
}

impl PortConfig {
    /// The device without its arguments.
    pub(super) fn name(&self) -> &str {
        self.device.split(',').next().unwrap_or_default()
    }
}

fn check_argument(key: &str, text: &str) -> Result<(), String> {
    if (1..=MAX_ARGUMENT_LEN).contains(&text.len()) && !text.contains('\0') {
        return Ok(());
    }
    Err(format!("{key} takes text of 1 to {MAX_ARGUMENT_LEN} bytes, without a NUL"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_ports(ports: &[(&str, Option<u16>)]) -> Config {
        let port = |(index, &(device, queues)): (usize, &(&str, _))| {
            (format!("tap{index}"), PortConfig { device: device.to_owned(), queues })
        };
        Config { cpus: vec![2, 3], ports: ports.iter().enumerate().map(port).collect(), ..Config::default() }
    }

    #[test]
    fn a_section_that_no_machine_could_run_is_refused_by_its_key() {
        assert_eq!(with_ports(&[("03:00.0", None), ("03:00.1", Some(4))]).validate(), Ok(()));
        for (config, complaint) in [
            (with_ports(&[("03:00.0", Some(1))]), "dpdk.ports.tap0.queues is 1; it must be from 2"),
            (with_ports(&[("03:00.0", Some(65))]), "dpdk.ports.tap0.queues is 65"),
            (with_ports(&[("net_null0", None), ("net_null0,size=64", None)]), "the device net_null0 twice"),
            (with_ports(&[("net\0null", None)]), "dpdk.ports.tap0.device takes text"),
            (Config { eal: vec!["-l0-3".into()], ..Config::default() }, "in dpdk.cpus"),
            (Config { cpus: (0..65).collect(), ..Config::default() }, "dpdk.cpus has 65 entries"),
        ] {
            let error = config.validate().unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
