//! The `dpdk` engine. DPDK has the ports, and a TAP stands for each in the kernel: it has the port's addresses, routes
//! and neighbours, gets all that is not the router's, and its index is the port's in the pipeline's tables.

mod config;
mod error;
mod ports;
mod shim;
mod tap;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

pub use config::{Config, PortConfig};
pub use error::DpdkError;

use self::ports::DpdkPorts;
use self::shim::{Pool, PortInfo, Shim};
use self::tap::Tap;
use super::{Buffers, Crew, Inboxes, Options, Report, SPREAD_QUEUE};
use crate::kernel::Kernel;
use crate::xdp::{Extras, Program, XdpError, egress};
use crate::{Link, Settings, Tables};

const LIBRARY: &str = "libfulmar_dpdk.so";
/// Enough for both rings of a pair of queues, and for its worker's cache and bursts.
const BUFFERS_PER_QUEUE: usize = 4096;

/// The library beside the binary, or else where `make install` puts it.
fn default_library() -> std::path::PathBuf {
    let binary = std::env::current_exe().unwrap_or_default();
    let (beside, installed) = (binary.with_file_name(LIBRARY), binary.with_file_name("../lib/fulmar").join(LIBRARY));
    if !beside.exists() && installed.exists() { installed } else { beside }
}

/// The engine's part of `fulmar status`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// The ports.
    pub ports: Vec<PortStatus>,
    /// What the workers have done.
    #[serde(flatten)]
    pub report: Report,
}

/// One port.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortStatus {
    /// Its TAP.
    pub name: String,
    /// DPDK's driver.
    pub driver: String,
    /// Its pairs of queues.
    pub queues: u16,
    /// Whether the driver reports a link.
    pub up: bool,
    /// Frames that it had no room to receive.
    pub missed: u64,
    /// Frames that its transmit queues had no room for.
    pub refused: u64,
}

/// The running engine. Dropping it stops forwarding, and gives the ports back.
pub struct Dpdk {
    // The workers stop before their ports close.
    crew: Crew<DpdkPorts>,
    probed: Probed,
    taps: Arc<[Tap]>,
    pool: Pool,
    /// As they were once the ports had filled their receive queues.
    buffers: Buffers,
    /// Of this, only the tc filter runs. It shares its meters with the workers.
    program: Program,
    filtered: BTreeSet<u32>,
}

/// The ports with their numbers of queues, in the order of their TAPs.
struct Probed {
    shim: Shim,
    ports: Vec<(PortInfo, u16)>,
}

impl Dpdk {
    /// Takes the ports and starts forwarding.
    pub fn start(
        config: &Config,
        kernel: &Kernel,
        mut settings: Settings,
        now: UnixTime,
    ) -> Result<(Self, Inboxes), DpdkError> {
        let library = config.library.clone().unwrap_or_else(default_library);
        let mut taps = open_taps(config, kernel)?;
        let probed = Probed::new(Shim::start(&library, eal_arguments(config))?, config, &mut taps)?;
        let taps: Arc<[Tap]> = taps.into();
        confine(&taps, &mut settings);

        let workers = config.workers();
        let queues: usize = probed.ports.iter().map(|&(_, queues)| usize::from(queues)).sum();
        let between_workers = if config.spread { workers * workers * SPREAD_QUEUE } else { 0 };
        let total = (queues * BUFFERS_PER_QUEUE + between_workers + 2 * tap::BACKLOG) as u32;
        let pool = probed.shim.make_pool(total, taps.iter().map(mtu).max().unwrap_or_default());
        let pool = pool.map_err(|cause| DpdkError::Pool { buffers: total, cause })?;

        let extras = Extras { workers: workers as u32, ..Extras::default() };
        let program = Program::load_with(settings, now, None, false, extras)?;
        let mut started = Vec::new();
        for ((tap, (port, queues)), wanted) in taps.iter().zip(&probed.ports).zip(config.ports.values()) {
            let queues = pool.start(port.id, *queues, mtu(tap), tap.device.index).map_err(|(step, cause)| {
                DpdkError::Port { tap: tap.device.name.clone(), device: wanted.name().to_owned(), step, cause }
            })?;
            started.extend(queues.into_iter().enumerate().map(|queue| (tap.device.index, queue)));
        }
        let (total, free) = (total.into(), pool.free_buffers());
        let buffers = Buffers { total, free, receiving: total - free, sending: 0 };

        let to_kernel = tap::start_writer(Arc::clone(&taps), pool).map_err(DpdkError::Threads)?;
        let mut from_kernel = Some(tap::start_reader(Arc::clone(&taps), pool).map_err(DpdkError::Threads)?);
        let mut ports: Vec<_> =
            (0..workers).map(|_| DpdkPorts::new(pool, to_kernel.clone(), from_kernel.take())).collect();
        started.into_iter().for_each(|(device, (index, queue))| ports[index % workers].add(device, queue));
        let options = Options { cpus: config.cpus.clone(), spread: config.spread, busy_poll: config.busy_poll };
        let (crew, inboxes) = Crew::start(&program.tables, ports, &options).map_err(DpdkError::Threads)?;
        crew.visit(move |_, _| pool.register_thread());
        Ok((Self { crew, probed, taps, pool, buffers, program, filtered: BTreeSet::new() }, inboxes))
    }

    /// The tables that the workers share with the agent.
    pub fn tables(&self) -> Arc<Tables> {
        Arc::clone(&self.program.tables)
    }

    /// Leaves the links and hosts that are behind none of the ports to the agent's sockets.
    pub fn confine(&self, settings: &mut Settings) {
        confine(&self.taps, settings);
    }

    /// Shows each port's link as its TAP's carrier, and admits the kernel's traffic on the TAPs of shaped links.
    pub fn follow(&mut self, settings: &Settings) -> Result<(), XdpError> {
        let shaped: BTreeSet<_> = settings.links.iter().flat_map(Link::shaped_devices).collect();
        for (tap, (port, _)) in self.taps.iter().zip(&self.probed.ports) {
            // It fails only if the TAP is gone, which its reader reports.
            let _ = tap.set_carrier(self.probed.shim.state(port.id).0);
            let index = tap.device.index;
            if shaped.contains(&index) && !self.filtered.contains(&index) {
                egress::ROUTER.attach(self.program.egress()?, &tap.device.name)?;
                self.filtered.insert(index);
            } else if !shaped.contains(&index) && self.filtered.remove(&index) {
                egress::ROUTER.detach(index);
            }
        }
        Ok(())
    }

    /// The ports, the workers' counts and the buffers.
    pub fn status(&self) -> Status {
        let refused = self.crew.visit(|_, ports| ports.refused());
        let port = |(index, (tap, (port, queues))): (usize, (&Tap, &(PortInfo, u16)))| {
            let (name, driver, (up, missed)) =
                (tap.device.name.clone(), port.driver.clone(), self.probed.shim.state(port.id));
            let refused = refused.iter().map(|worker| worker[index]).sum();
            PortStatus { name, driver, queues: *queues, up, missed, refused }
        };
        // A driver does not say what it holds, so all that is missing beyond the receive queues counts as sending.
        let (Buffers { total, receiving, .. }, free) = (self.buffers, self.pool.free_buffers());
        let receiving = receiving.min(total - free);
        let buffers = Buffers { total, free, receiving, sending: total - free - receiving };
        Status {
            ports: self.taps.iter().zip(&self.probed.ports).enumerate().map(port).collect(),
            report: Report { buffers, ..self.crew.report() },
        }
    }
}

impl Drop for Dpdk {
    fn drop(&mut self) {
        self.filtered.iter().for_each(|&index| egress::ROUTER.detach(index));
    }
}

impl Probed {
    fn new(shim: Shim, config: &Config, taps: &mut [Tap]) -> Result<Self, DpdkError> {
        let mut probed = Self { shim, ports: Vec::new() };
        for (wanted, opened) in config.ports.values().zip(taps) {
            let (tap, device, queues) = (opened.device.name.clone(), wanted.name().to_owned(), config.queues(wanted));
            let Some(port) = shim.probe(&wanted.device) else { return Err(DpdkError::Driver { tap, device }) };
            probed.ports.push((port.clone(), queues));
            if queues > port.max_queues {
                return Err(DpdkError::Queues { tap, device, wanted: queues, most: port.max_queues });
            }
            if mtu(opened) > port.max_mtu {
                return Err(DpdkError::Mtu { tap, driver: port.driver, mtu: mtu(opened), most: port.max_mtu });
            }
            opened.set_mac(port.mac).map_err(|cause| DpdkError::Tap { tap, cause })?;
        }
        Ok(probed)
    }
}

impl Drop for Probed {
    fn drop(&mut self) {
        for (port, _) in &self.ports {
            // SAFETY: the workers, who alone use the queues, have stopped or never started.
            unsafe { self.shim.close(port.id) };
        }
    }
}

fn open_taps(config: &Config, kernel: &Kernel) -> Result<Vec<Tap>, DpdkError> {
    if config.ports.is_empty() {
        return Err(DpdkError::NoPorts);
    }
    let open = |name: &String| {
        let device = kernel.device_named(name).ok_or(io::Error::from_raw_os_error(libc::ENODEV));
        let tap = device.and_then(Tap::open).map_err(|cause| DpdkError::Tap { tap: name.clone(), cause })?;
        // A killed predecessor leaves its filter, with meters that nobody else reads.
        egress::ROUTER.detach(tap.device.index);
        Ok(tap)
    };
    config.ports.keys().map(open).collect()
}

fn confine(taps: &[Tap], settings: &mut Settings) {
    let is_ours = |device| taps.iter().any(|tap| tap.device.index == device);
    for link in settings.links.iter_mut().filter(|link| !link.device.is_some_and(is_ours)) {
        (link.device, link.next_hop) = (None, None);
    }
    settings.hosts.retain(|_, next_hop| is_ours(next_hop.device));
}

fn mtu(tap: &Tap) -> u16 {
    tap.device.mtu.try_into().unwrap_or(u16::MAX)
}

/// DPDK starts no threads to forward, since the workers are ours. Allowing only an address that no NIC has keeps it
/// from taking NICs that are not in the configuration.
fn eal_arguments(config: &Config) -> Vec<String> {
    // SAFETY: it only asks the kernel.
    let cpu = config.cpus.first().copied().unwrap_or_else(|| unsafe { libc::sched_getcpu() }.max(0) as usize);
    let ours = ["fulmar".to_owned(), format!("--lcores=0@{cpu}"), "--allow=0000:00:00.0".to_owned()];
    ours.into_iter().chain(config.eal.iter().cloned()).collect()
}
