//! The program's maps, as the agent uses them.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex, PoisonError};

use aya::Ebpf;
use aya::maps::{Array, ArrayOfMaps, Map, MapData, MapError, MapInfo, PerCpuArray, PerCpuValues};
use aya::programs::Xdp;
use bytemuck::Zeroable;
use memmap2::{MmapOptions, MmapRaw};

use super::{Pins, XdpError};
use crate::counters::Counters;
use crate::snapshot::{Slot, Snapshot};
use crate::state::{self, State};
use crate::tap::{self, Role, Tap};
use crate::witness::KernelQueue;
use crate::{glwp, sys};

/// A map whose content outlives the agent.
pub(crate) struct PinnedMap {
    pub name: &'static str,
    /// Raised with any change to the meaning of its bytes. An upgrade starts such a map afresh and keeps the others.
    pub version: u32,
    pub value_size: usize,
    pub entries: u32,
}

/// The programs that get the frames which are not the router's, and each device's place among them.
pub(crate) const GUARDS: PinnedMap = PinnedMap { name: "guards", version: 1, value_size: 4, entries: 256 };
pub(crate) const GUARD_SLOTS: PinnedMap = PinnedMap { name: "guard_slots", ..GUARDS };

pub(crate) const PINNED: [PinnedMap; 8] = [
    GUARDS,
    GUARD_SLOTS,
    PinnedMap { name: "policer", version: 1, value_size: size_of::<u64>(), entries: sys::RESERVATION_IDS },
    PinnedMap { name: "link_states", version: 2, value_size: size_of::<sys::link_state>(), entries: sys::LINK_SLOTS },
    PinnedMap {
        name: "cpu_counters",
        version: 2,
        value_size: size_of::<sys::link_counters>(),
        entries: sys::LINK_SLOTS,
    },
    AGENT_COUNTERS,
    GLWP_WORDS,
    GLWP_SUSPECTS,
];

const GLWP_WORDS: PinnedMap = PinnedMap { name: "glwp_words", version: 1, value_size: size_of::<u64>(), entries: 1 };
const GLWP_SUSPECTS: PinnedMap =
    PinnedMap { name: "glwp_suspects", value_size: size_of::<sys::suspect>(), ..GLWP_WORDS };

/// GLWP's pinned maps, which take next to no room in a router without it.
pub(crate) fn glwp_maps(settings: Option<&glwp::Settings>) -> [PinnedMap; 2] {
    [
        PinnedMap { entries: glwp::word_count(settings), ..GLWP_WORDS },
        PinnedMap { entries: settings.map_or(1, |_| glwp::SUSPECTS), ..GLWP_SUSPECTS },
    ]
}

const AGENT_COUNTERS: PinnedMap = PinnedMap {
    name: "agent_counters",
    version: 2,
    value_size: size_of::<sys::link_counters>(),
    entries: sys::AGENT_THREADS * sys::LINK_SLOTS,
};

/// The agent's counters with room for an engine's `workers`. A larger pinned map is kept, so that no sum falls.
pub(crate) fn agent_counters(workers: u32, pins: Option<&Pins>) -> PinnedMap {
    let pinned = pins.and_then(|pins| MapInfo::from_pin(pins.map_path(&AGENT_COUNTERS)).ok());
    let needed = AGENT_COUNTERS.entries + workers * sys::LINK_SLOTS;
    PinnedMap { entries: needed.max(pinned.map_or(0, |map| map.max_entries())), ..AGENT_COUNTERS }
}

type SnapshotMap = Array<MapData, sys::config>;

/// The maps that are reached by system calls. The others are mapped into memory, as [`State`].
pub(crate) struct Maps {
    snapshot: Mutex<ArrayOfMaps<MapData, SnapshotMap>>,
    counters: Mutex<PerCpuArray<MapData, sys::link_counters>>,
    pub tap: Arc<Tap>,
}

impl Maps {
    pub fn take(
        ebpf: &mut Ebpf,
        counters: &PinnedMap,
        glwp: Option<&glwp::Settings>,
    ) -> Result<(Self, State), XdpError> {
        let glwp = glwp.map(glwp::Memory::sizes).map(|[words, suspects]| {
            let (words, suspects) =
                (map_memory(ebpf, GLWP_WORDS.name, words), map_memory(ebpf, GLWP_SUSPECTS.name, suspects));
            Ok::<_, XdpError>(glwp::Memory { words: words?, suspects: suspects? })
        });
        let state = State {
            policer: map_memory(ebpf, "policer", state::POLICER_BYTES)?,
            link_states: map_memory(ebpf, "link_states", state::LINK_STATE_BYTES)?,
            counters: map_memory(ebpf, counters.name, counters.entries as usize * counters.value_size)?,
            glwp: glwp.transpose()?,
        };
        let maps = Self {
            snapshot: Mutex::new(take(ebpf, "snapshot")?),
            counters: Mutex::new(take(ebpf, "cpu_counters")?),
            tap: Tap::new(Role::Router, Some(tap::Kernel::take(ebpf, Role::Router)?)),
        };
        Ok((maps, state))
    }

    pub fn publish(&self, snapshot: &Snapshot) -> Result<(), XdpError> {
        let swap = || {
            let mut map = SnapshotMap::create(1, 0)?;
            map.set(0, snapshot.raw.as_ref(), 0)?;
            self.snapshot.lock().unwrap_or_else(PoisonError::into_inner).set(0, &map, 0)
        };
        swap().map_err(XdpError::kernel("configure the XDP program"))
    }

    pub fn add_counters(&self, slot: Slot, sum: &mut Counters) -> Result<(), XdpError> {
        let cpus = self.counters.lock().unwrap_or_else(PoisonError::into_inner).get(&slot.0.into(), 0);
        for cpu in cpus.map_err(XdpError::kernel("read the counters"))?.iter() {
            sum.add(bytemuck::cast_slice(std::slice::from_ref(cpu)).iter().copied());
        }
        Ok(())
    }

    pub fn clear_counters(&self, slot: Slot) -> Result<(), XdpError> {
        let clear = || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
            let zeros = PerCpuValues::try_from(vec![sys::link_counters::zeroed(); cpus])?;
            Ok(self.counters.lock().unwrap_or_else(PoisonError::into_inner).set(slot.0.into(), zeros, 0)?)
        };
        clear().map_err(XdpError::kernel("clear the counters"))
    }
}

pub(crate) fn take_records(ebpf: &mut Ebpf) -> Result<KernelQueue, XdpError> {
    let shares = map_memory(ebpf, "record_shares", sys::RECORD_SHARES as usize * size_of::<u64>())?;
    Ok(KernelQueue { ring: take(ebpf, "records")?, shares })
}

pub(crate) fn take<T: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &'static str) -> Result<T, XdpError> {
    ebpf.take_map(name).ok_or(XdpError::Missing(name))?.try_into().map_err(XdpError::kernel("open a map"))
}

fn map_memory(ebpf: &Ebpf, name: &'static str, len: usize) -> Result<MmapRaw, XdpError> {
    let Some(Map::Array(map)) = ebpf.map(name) else { return Err(XdpError::Missing(name)) };
    MmapOptions::new().len(len).map_raw(&map.fd().as_fd()).map_err(XdpError::Memory)
}

/// What the kernel charges for the maps, with one snapshot.
pub(crate) fn memory(ebpf: &Ebpf) -> Result<u64, XdpError> {
    let mut bytes = size_of::<sys::config>() as u64;
    for (_, map) in ebpf.maps() {
        if let Map::Array(data) | Map::PerCpuArray(data) | Map::RingBuf(data) = map {
            bytes += charged_bytes(data)?;
        }
    }
    Ok(bytes)
}

/// What the kernel charges now for those of a program's maps whose names begin with `prefix`.
pub(crate) fn program_map_bytes(program: &Xdp, prefix: &str) -> Result<u64, XdpError> {
    let ids = program.info().and_then(|info| info.map_ids()).map_err(XdpError::kernel("list the maps"))?;
    let charged = |id| {
        let map = MapData::from_id(id).map_err(XdpError::kernel("open a map"))?;
        let info = map.info().map_err(XdpError::kernel("describe a map"))?;
        if info.name().starts_with(prefix.as_bytes()) { charged_bytes(&map) } else { Ok(0) }
    };
    BTreeSet::from_iter(ids.unwrap_or_default()).into_iter().map(charged).sum()
}

fn charged_bytes(map: &MapData) -> Result<u64, XdpError> {
    let info = format!("/proc/self/fdinfo/{}", map.fd().as_fd().as_raw_fd());
    let info = fs::read_to_string(info).map_err(XdpError::kernel("describe a map"))?;
    let charged = info.lines().find_map(|line| line.strip_prefix("memlock:")?.trim().parse::<u64>().ok());
    charged.ok_or(XdpError::Missing("a map's size"))
}
