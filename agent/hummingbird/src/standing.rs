//! What a network file has reserved in an AS for good, and so is not there to be granted.

use std::collections::BTreeSet;
use std::path::Path;

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat};
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, ResId};
use serde::{Deserialize, Serialize};

use crate::MAX_GRANTS;

const FORMAT: JsonFormat =
    JsonFormat { name: "list of standing reservations", version: 1, limit: 4 << 20, access: Access::Private };

/// One direction of a standing reservation, in one AS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// The AS of the gateway that sends on it.
    pub from: IsdAs,
    /// The AS of that gateway's peer.
    pub to: IsdAs,
    /// Its ResID, from [`Standing::FIRST_ID`] up.
    pub res_id: ResId,
    /// What the routers police it to.
    pub bandwidth: Bandwidth,
    /// The ingress and egress of each route that it may take. It is held on all of them, ready for a failure.
    pub crossings: BTreeSet<(InterfaceId, InterfaceId)>,
}

#[derive(Serialize, Deserialize)]
struct List {
    reservations: Vec<Standing>,
}

impl Standing {
    /// The name of an AS's list, beside its `topology.json`.
    pub const FILE: &str = "standing.json";
    /// A grant takes the lowest free ResID, so none gets this far, whichever of the two came first.
    pub const FIRST_ID: u32 = MAX_GRANTS as u32;

    /// Reads those of the AS whose `topology.json` is in `config_dir`. Without a list there, it has none.
    pub fn load(config_dir: &Path) -> Result<Vec<Self>, FileError> {
        match FORMAT.load::<List>(&config_dir.join(Self::FILE)) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            outcome => Ok(outcome?.reservations),
        }
    }

    /// Writes the list into `config_dir`, unless it is empty.
    pub fn save(reservations: &[Self], config_dir: &Path) -> Result<(), FileError> {
        if reservations.is_empty() {
            return Ok(());
        }
        FORMAT.save(&config_dir.join(Self::FILE), &List { reservations: reservations.to_vec() }, Existing::Replace)
    }
}
