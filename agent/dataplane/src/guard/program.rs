//! Loading the programs of the guard and the signer.

use std::path::PathBuf;
use std::sync::Arc;

use aya::programs::{SchedClassifier, Xdp};
use aya::{Ebpf, EbpfLoader};

use super::snapshot::SlotOwner;
use super::{Capacity, Settings, Tables};
use crate::sys;
use crate::xdp::{self, PinnedMap, XdpError};

/// The BPF object.
pub static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/guard.o"));

/// Says where a map is pinned.
type Pin<'a> = &'a dyn Fn(&PinnedMap) -> Result<PathBuf, XdpError>;

impl Capacity {
    /// The maps whose content outlives the agent.
    pub(crate) fn pinned(self) -> [PinnedMap; 7] {
        let map = |name, value_size, entries| PinnedMap { name, version: 1, value_size, entries };
        [
            map("guard_meters", size_of::<sys::guard_meters>(), 1),
            map("guard_replays", size_of::<u64>(), self.replay_cells()),
            map("guard_flows", size_of::<sys::flow_set>(), self.flow_sets()),
            map("unsigned_flows", size_of::<sys::flow_note>(), self.flows),
            map("client_keys", size_of::<sys::aes_key>(), self.client_keys),
            map("guard_counters", size_of::<sys::guard_counters>(), sys::GUARD_SLOTS),
            map("service_slots", size_of::<SlotOwner>(), sys::GUARD_SLOTS),
        ]
    }
}

/// The programs, verified by the kernel and configured, but attached nowhere.
pub(crate) struct Program {
    pub ebpf: Ebpf,
    pub tables: Arc<Tables>,
}

impl Program {
    /// Loads the programs. With `pin` they take over the state that is pinned, or pin their own.
    pub fn load(capacity: Capacity, settings: Settings, pin: Option<Pin>) -> Result<Self, XdpError> {
        xdp::check_privileges()?;
        let (replay_mask, flow_sets) = (capacity.replay_words() - 1, capacity.flow_sets());
        let mut loader = EbpfLoader::new();
        loader.btf(None).override_global("replay_mask", &replay_mask, true).override_global(
            "flow_sets",
            &flow_sets,
            true,
        );
        for map in capacity.pinned() {
            loader.map_max_entries(map.name, map.entries);
            if let Some(pin) = pin {
                loader.map_pin_path(map.name, pin(&map)?);
            }
        }
        let mut ebpf = loader.load(OBJECT).map_err(XdpError::kernel("create the guard's maps"))?;
        let tables = Arc::new(Tables::new(&mut ebpf, settings)?);
        let mut program = Self { ebpf, tables };
        program.xdp()?.load().map_err(XdpError::kernel("load the guard's XDP program"))?;
        program.egress()?.load().map_err(XdpError::kernel("load the signer's tc program"))?;
        Ok(program)
    }

    pub fn xdp(&mut self) -> Result<&mut Xdp, XdpError> {
        xdp::xdp_program(&mut self.ebpf, "fulmar_guard")
    }

    pub fn egress(&mut self) -> Result<&mut SchedClassifier, XdpError> {
        xdp::program(&mut self.ebpf, "fulmar_sign")
    }
}
