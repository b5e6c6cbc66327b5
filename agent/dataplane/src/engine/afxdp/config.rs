//! The `[afxdp]` section of the configuration.

use serde::{Deserialize, Serialize};

/// The most workers.
const MAX_WORKERS: usize = 64;

/// Whether the kernel copies frames between the driver and the buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Zero-copy on each device that can.
    #[default]
    Auto,
    /// The device reads and writes the buffers itself.
    ZeroCopy,
    /// The kernel copies, which works on any device.
    Copy,
}

/// How the AF_XDP engine runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A CPU for each worker. If there is none, the devices' queues decide how many there are.
    pub cpus: Vec<usize>,
    /// Whether frames are copied.
    pub mode: Mode,
    /// Whether the workers poll the drivers and never sleep.
    pub busy_poll: bool,
    /// Whether each link's flows are shared out among the workers.
    pub spread: bool,
    /// The entries in each of a socket's rings.
    pub ring: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { cpus: Vec::new(), mode: Mode::Auto, busy_poll: false, spread: false, ring: 2048 }
    }
}

impl Config {
    /// Says which key is out of bounds, if one is.
    pub fn validate(&self) -> Result<(), String> {
        let Self { cpus, ring, .. } = self;
        if !ring.is_power_of_two() || !(64..=16384).contains(ring) {
            return Err(format!("afxdp.ring is {ring}; it must be a power of two from 64 to 16384"));
        }
        if cpus.len() > MAX_WORKERS {
            return Err(format!("afxdp.cpus names {} CPUs; it may name {MAX_WORKERS}", cpus.len()));
        }
        match cpus.iter().enumerate().find(|&(index, cpu)| cpus[..index].contains(cpu)) {
            Some((_, cpu)) => Err(format!("afxdp.cpus names CPU {cpu} twice; each worker needs its own")),
            None => Ok(()),
        }
    }
}
