//! Sharing out each link's SCION flows among several CPUs, in the kernel.

use aya::maps::CpuMap;
use aya::{Ebpf, EbpfLoader};
use serde::{Deserialize, Serialize};

use super::{XdpError, xdp_program};

/// `MAX_SPREAD_CPUS` of bpf/spread.h.
const MAX_CPUS: usize = 32;
/// How many frames may wait for one CPU.
const QUEUE_FRAMES: u32 = 2048;
const QUEUES: &str = "cpu_queues";

/// The CPUs that run the pipeline. With none, it runs wherever a frame arrives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<u16>", into = "Vec<u16>")]
pub struct Spread {
    count: u32,
    cpus: [u16; MAX_CPUS],
}

impl TryFrom<Vec<u16>> for Spread {
    type Error = String;

    fn try_from(list: Vec<u16>) -> Result<Self, String> {
        let mut cpus = [0; MAX_CPUS];
        let room = cpus.get_mut(..list.len()).ok_or(format!("{} CPUs are more than {MAX_CPUS}", list.len()))?;
        room.copy_from_slice(&list);
        match (1..list.len()).find(|&at| list[..at].contains(&list[at])) {
            Some(at) => Err(format!("CPU {} is named twice", list[at])),
            None => Ok(Self { count: list.len() as u32, cpus }),
        }
    }
}

impl From<Spread> for Vec<u16> {
    fn from(spread: Spread) -> Self {
        spread.cpus().collect()
    }
}

impl Spread {
    fn cpus(&self) -> impl Iterator<Item = u16> {
        self.cpus.into_iter().take(self.count as usize)
    }

    /// Switches the first stage on, if there are CPUs.
    pub(super) fn prepare<'a>(&'a self, loader: &mut EbpfLoader<'a>) -> Result<(), XdpError> {
        let Some(highest) = self.cpus().max() else { return Ok(()) };
        let online = aya::util::online_cpus().map_err(|(_, error)| XdpError::kernel("list the CPUs")(error))?;
        if let Some(cpu) = self.cpus().find(|&cpu| !online.contains(&cpu.into())) {
            return Err(XdpError::NoSuchCpu(cpu));
        }
        loader.override_global("spread_count", &self.count, true).override_global("spread_cpus", &self.cpus, true);
        loader.map_max_entries(QUEUES, u32::from(highest) + 1);
        Ok(())
    }

    /// Gives each CPU a queue and a kernel thread that runs the pipeline. They last as long as the first stage does.
    pub(super) fn start(&self, ebpf: &mut Ebpf) -> Result<(), XdpError> {
        if self.count == 0 {
            return Ok(());
        }
        let mut queues: CpuMap<_> = super::take_map(ebpf, QUEUES)?;
        let program = xdp_program(ebpf, "fulmar_spread")?;
        program.load().map_err(XdpError::kernel("load the XDP program for xdp.spread"))?;
        let program = program.fd().map_err(XdpError::kernel("name the program"))?;
        self.cpus()
            .try_for_each(|cpu| queues.set(cpu.into(), QUEUE_FRAMES, Some(program), 0))
            .map_err(XdpError::kernel("give a CPU of xdp.spread its queue"))
    }
}
