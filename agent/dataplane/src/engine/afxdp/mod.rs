//! The AF_XDP engine. The XDP program steers the links' frames to a socket on each queue, and forwards by itself
//! whatever has no socket: before the engine starts, while it opens new ones, and after it has died.

mod config;
mod error;
mod layout;
mod ports;
mod queue;
mod ring;
mod status;
mod steering;
mod sys;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use aya::util::KernelVersion;
use memmap2::{Advice, MmapOptions};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

pub use config::{Config, Mode};
pub use error::AfXdpError;
pub use status::{QueueStatus, Status};

use self::layout::{Layout, Nic};
use self::ports::Sockets;
use self::queue::{Queue, Span};
use self::status::Bound;
use self::steering::Steering;
use super::{Crew, Inboxes, Options, Pool};
use crate::kernel::Device;
use crate::xdp::{self, XdpError};

/// The most workers that start unasked.
const DEFAULT_WORKER_LIMIT: usize = 8;
/// The kernel frees a queue some time after its socket has closed. This is how long a start waits for that, and how
/// long a running agent does before it leaves the matter to its next update.
const PATIENCE_AT_START: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_millis(300);
const PAUSE: Duration = Duration::from_millis(5);

/// The CPU of each worker: those of the configuration, or else the last ones that this process may use, as many as
/// every device has queues. Changes nothing.
pub fn choose_cpus(config: &Config, devices: &[&Device]) -> Result<Vec<usize>, AfXdpError> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).map_err(XdpError::kernel("list this process's CPUs"))?;
    let is_allowed = |cpu: &usize| allowed.is_set(*cpu) == Ok(true);
    if !config.cpus.is_empty() {
        let missing = config.cpus.iter().find(|cpu| !is_allowed(cpu));
        return missing.map_or_else(|| Ok(config.cpus.clone()), |&cpu| Err(AfXdpError::Cpu(cpu)));
    }
    let queues = nics(devices, false)?.iter().map(|nic| nic.senders as usize).min().unwrap_or(1);
    Ok((0..CpuSet::count()).rev().filter(is_allowed).take(queues.min(DEFAULT_WORKER_LIMIT)).collect())
}

/// How much memory the engine would lock on these devices. Changes nothing.
pub fn locked_bytes(config: &Config, devices: &[&Device]) -> Result<u64, AfXdpError> {
    let workers = choose_cpus(config, devices)?.len();
    Ok(Layout::new(&nics(devices, false)?, workers, config)?.locked_bytes(config.spread))
}

fn nics(devices: &[&Device], generic: bool) -> Result<Vec<Nic>, XdpError> {
    devices.iter().map(|device| Nic::new(device, generic)).collect()
}

/// The running engine. Dropping it finishes what has arrived, and leaves the rest to the XDP program.
pub struct AfXdp {
    config: Config,
    cpus: Vec<usize>,
    crew: Crew<Sockets>,
    steering: Steering,
    /// What the sockets were opened for.
    nics: Vec<Nic>,
    bound: Vec<Bound>,
    memory: usize,
    trouble: Option<String>,
}

impl AfXdp {
    /// Starts a worker on each of `cpus`, with sockets on `devices`. `router` was loaded with steering and with
    /// counters for these workers. It need not be attached yet.
    pub fn start(
        router: &mut xdp::Router,
        config: &Config,
        cpus: Vec<usize>,
        devices: &[&Device],
    ) -> Result<(Self, Inboxes), AfXdpError> {
        let steering = Steering::take(router.object())?;
        let options = Options { cpus: cpus.clone(), spread: config.spread, busy_poll: config.busy_poll };
        let (crew, inboxes) = Crew::start(&router.tables(), cpus.iter().map(|_| Sockets::none()).collect(), &options)
            .map_err(XdpError::kernel("start the workers"))?;
        let (config, nics, bound) = (config.clone(), Vec::new(), Vec::new());
        let mut engine = Self { config, cpus, crew, steering, nics, bound, memory: 0, trouble: None };
        engine.cover(router, devices, PATIENCE_AT_START)?;
        Ok((engine, inboxes))
    }

    /// Keeps a socket on every queue of `devices`. If it cannot, XDP forwards and the log and the status say why.
    pub fn follow(&mut self, router: &xdp::Router, devices: &[&Device]) {
        let trouble = self.cover(router, devices, PATIENCE).err().map(|error| match error {
            AfXdpError::Kernel(XdpError::Kernel { action, source }) => format!("cannot {action}: {source}"),
            error => error.to_string(),
        });
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            tracing::error!("XDP forwards in place of AF_XDP: {trouble}");
        }
        self.trouble = trouble;
    }

    /// The workers' counts, and the state of each socket.
    pub fn status(&self) -> Result<Status, XdpError> {
        Ok(Status {
            report: self.crew.report(),
            busy_poll: self.config.busy_poll,
            memory_bytes: self.memory as u64,
            queues: self.bound.iter().map(Bound::status).collect::<Result<_, _>>()?,
            trouble: self.trouble.clone(),
        })
    }

    fn cover(&mut self, router: &xdp::Router, devices: &[&Device], patience: Duration) -> Result<(), AfXdpError> {
        let nics = nics(devices, router.mode() == xdp::Mode::Generic)?;
        if nics == self.nics && self.bound.iter().all(Bound::is_alive) {
            return Ok(());
        }
        self.close()?;
        if let Err(error) = self.open(&nics, Instant::now() + patience) {
            return self.close().map_err(Into::into).and(Err(error));
        }
        self.nics = nics;
        Ok(())
    }

    fn open(&mut self, nics: &[Nic], deadline: Instant) -> Result<(), AfXdpError> {
        let kernel = KernelVersion::current().map_err(|error| XdpError::OldKernel(error.to_string()))?;
        nics.iter().try_for_each(|nic| nic.check_mtu(kernel))?;
        let layout = Layout::new(nics, self.cpus.len(), &self.config)?;
        let (workers, each) = (layout.workers.len() as u32, layout.buffers);
        if workers == 0 {
            return Ok(());
        }
        let bytes = (workers * each) as usize * layout.buffer_len as usize;
        let memory = MmapOptions::new().len(bytes).map_anon().map_err(XdpError::kernel("map the buffers"))?;
        // Without transparent huge pages it only costs more misses of the TLB.
        let _ = memory.advise(Advice::HugePage);
        let (memory, shift) = (Arc::new(memmap2::MmapRaw::from(memory)), layout.buffer_len.ilog2());

        let mut all = Vec::new();
        for (worker, (own, pool)) in layout.workers.iter().zip(Pool::shared(workers as usize, each)).enumerate() {
            // The kernel keeps a record of each buffer for each socket, so a socket gets only those that it can meet.
            let (first, buffers) = if self.config.spread { (0, workers * each) } else { (worker as u32 * each, each) };
            let span = Span { memory: Arc::clone(&memory), first, buffers, shift };
            let mut queues = Vec::new();
            for &(nic, index) in own {
                let queue = self.open_queue(nic, index, &span, deadline)?;
                self.bound.push(Bound::new(nic, index, self.cpus[worker], &queue));
                queues.push(queue);
            }
            all.push(Sockets::new(queues, pool));
        }
        self.equip(all);
        self.memory = bytes;
        self.bound.iter().try_for_each(|bound| bound.steer(&mut self.steering, layout.max_frame_len()))?;
        tracing::info!(workers, sockets = self.bound.len(), "AF_XDP forwards");
        Ok(())
    }

    fn open_queue(&self, nic: &Nic, queue: u32, span: &Span, deadline: Instant) -> Result<Queue, AfXdpError> {
        let (mode, device) = (nic.bind_mode(self.config.mode)?, nic.name.clone());
        loop {
            let cause = match Queue::open(nic.index, queue, mode, span, &self.config) {
                Ok(queue) => return Ok(queue),
                Err(cause) => cause,
            };
            match cause.raw_os_error() {
                Some(libc::EBUSY) if Instant::now() < deadline => std::thread::sleep(4 * PAUSE),
                Some(libc::EOPNOTSUPP) if mode == libc::XDP_ZEROCOPY => {
                    return Err(AfXdpError::ZeroCopy { device, cause: "its driver lacks that (see `ethtool -i`)" });
                }
                _ => return Err(AfXdpError::Socket { device, queue, cause }),
            }
        }
    }

    /// Gives the workers these sockets, or none, and closes those that they had.
    fn equip(&self, all: Vec<Sockets>) {
        let all = Mutex::new(all.into_iter().map(Some).collect::<Vec<_>>());
        self.crew.visit(move |worker, sockets| {
            let new = all.lock().unwrap_or_else(PoisonError::into_inner).get_mut(worker).and_then(Option::take);
            std::mem::replace(sockets, new.unwrap_or_else(Sockets::none))
        });
    }

    /// Hands the queues back to XDP without losing a frame. The memory goes only when no worker has a buffer of it.
    fn close(&mut self) -> Result<(), XdpError> {
        if !self.bound.is_empty() {
            self.steering.clear()?;
            loop {
                // The first pause is for frames that the program has already steered.
                std::thread::sleep(PAUSE);
                let lent: Option<i64> = self.crew.visit(|_, sockets| sockets.close()).into_iter().sum();
                if lent == Some(0) {
                    break;
                }
            }
            self.equip(Vec::new());
        }
        (self.nics, self.bound, self.memory) = Default::default();
        Ok(())
    }
}

impl Drop for AfXdp {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!("{error}");
        }
    }
}
