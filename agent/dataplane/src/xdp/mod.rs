//! The XDP build of the pipeline: loading it, pinning its state and attaching it.

mod attach;
pub(crate) mod egress;
mod error;
mod link;
mod maps;
mod mode;
mod next;
mod pins;
mod predecessor;
mod privileges;
mod qdisc;
mod rehearsal;
mod sharing;
mod spread;
mod sweep;

use std::sync::Arc;

use aya::maps::{MapData, RingBuf};
use aya::programs::{SchedClassifier, Xdp};
use aya::{Ebpf, EbpfLoader};
use fulmar_wire::UnixTime;

pub use attach::{Attachment, Router};
pub use error::XdpError;
pub(crate) use maps::{Maps, PinnedMap, program_map_bytes};
pub(crate) use mode::new_link;
pub use mode::{Mode, ModeChoice};
pub use next::{NextError, NextPrograms, check_next};
pub use pins::Pins;
pub use privileges::check_privileges;
pub use rehearsal::rehearse;
pub use spread::Spread;
pub use sweep::{Swept, sweep};

use crate::settings::Settings;
use crate::tables::Tables;

/// The BPF object, which also loads with `bpftool` and `ip link`.
pub static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/xdp.o"));

/// The ways from the program to the agent.
pub struct Queues {
    /// BFD alone.
    pub bfd: RingBuf<MapData>,
    /// The others, most urgent first.
    pub others: Vec<RingBuf<MapData>>,
}

/// What an engine asks of the program beyond the pipeline. The verifier removes the stages that are off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// The first stage that steers the links' frames to AF_XDP sockets.
    pub steering: bool,
    /// How many threads of a native engine need counters, beside the agent's own.
    pub workers: u32,
    /// The stage that shares out the links' flows among CPUs.
    pub spread: Spread,
}

/// The program, verified by the kernel and configured, but attached nowhere.
pub(crate) struct Program {
    pub ebpf: Ebpf,
    pub tables: Arc<Tables>,
    pub map_bytes: u64,
}

impl Program {
    /// Loads the program. With `pins` it takes over the state that is pinned there, or pins its own.
    pub fn load(settings: Settings, now: UnixTime, pins: Option<&Pins>, tracing: bool) -> Result<Self, XdpError> {
        Self::load_with(settings, now, pins, tracing, Extras::default())
    }

    pub fn load_with(
        settings: Settings,
        now: UnixTime,
        pins: Option<&Pins>,
        tracing: bool,
        extras: Extras,
    ) -> Result<Self, XdpError> {
        check_privileges()?;
        let (tracing, steering) = (u8::from(tracing), u8::from(extras.steering));
        let (counters, glwp) = (maps::agent_counters(extras.workers, pins), settings.glwp.as_ref());
        let [words, suspects] = maps::glwp_maps(glwp);
        let sized = [&counters, &words, &suspects];
        let mut loader = EbpfLoader::new();
        // The program uses no kernel types, so it need not pay for parsing them.
        loader.btf(None).override_global("tracing", &tracing, true);
        loader.override_global("steering", &steering, true);
        loader.map_max_entries("glwp_cache", glwp.map_or(1, |_| crate::glwp::cache_parts()));
        for map in sized {
            loader.map_max_entries(map.name, map.entries);
        }
        extras.spread.prepare(&mut loader)?;
        if let Some(pins) = pins {
            for map in maps::PINNED.iter().map(|map| sized.into_iter().find(|it| it.name == map.name).unwrap_or(map)) {
                loader.map_pin_path(map.name, pins.prepare_map(map)?);
            }
        }
        let mut ebpf = loader.load(OBJECT).map_err(XdpError::kernel("create the maps"))?;
        xdp_program(&mut ebpf, "fulmar")?.load().map_err(XdpError::kernel("load the XDP program"))?;
        program::<SchedClassifier>(&mut ebpf, "fulmar_egress")?
            .load()
            .map_err(XdpError::kernel("load the tc program"))?;
        extras.spread.start(&mut ebpf)?;

        let map_bytes = maps::memory(&ebpf)?;
        let (maps, state) = Maps::take(&mut ebpf, &counters, glwp)?;
        let tables = Tables::new(state, Some((maps, maps::take_records(&mut ebpf)?)), settings, now)?;
        Ok(Self { ebpf, tables, map_bytes })
    }

    pub fn xdp(&mut self) -> Result<&mut Xdp, XdpError> {
        xdp_program(&mut self.ebpf, "fulmar")
    }

    pub fn egress(&mut self) -> Result<&mut SchedClassifier, XdpError> {
        program(&mut self.ebpf, "fulmar_egress")
    }

    /// How many instructions the verifier went through, of its limit of a million.
    pub fn verified_instructions(&mut self) -> Result<u32, XdpError> {
        let info = self.xdp()?.info().map_err(XdpError::kernel("describe the XDP program"))?;
        info.verified_instruction_count().ok_or(XdpError::Missing("the verifier's count"))
    }

    pub fn take_queues(&mut self) -> Result<Queues, XdpError> {
        let mut ring = |name| maps::take(&mut self.ebpf, name);
        let others = ["queue_priority", "queue_one_hop", "queue_other", "queue_reply"];
        Ok(Queues { bfd: ring("queue_bfd")?, others: others.into_iter().map(ring).collect::<Result<_, _>>()? })
    }
}

pub(crate) fn xdp_program<'a>(ebpf: &'a mut Ebpf, name: &'static str) -> Result<&'a mut Xdp, XdpError> {
    program(ebpf, name)
}

pub(crate) fn program<'a, T>(ebpf: &'a mut Ebpf, name: &'static str) -> Result<&'a mut T, XdpError>
where
    &'a mut T: TryFrom<&'a mut aya::programs::Program>,
{
    ebpf.program_mut(name).and_then(|program| program.try_into().ok()).ok_or(XdpError::Missing(name))
}

pub(crate) use maps::take as take_map;
