//! The parts of an agent that `fulmar top` and `fulmar capture` look at.

use std::collections::BTreeSet;
use std::sync::Arc;

use fulmar_dataplane::{LinkId, guard};
use nix::net::if_::if_indextoname;

use super::stream::Invalid;
use crate::daemon::observed::Observed;
use crate::daemon::{Report, services};

pub(super) struct Subject {
    pub router: Option<Arc<Observed>>,
    /// Of the guard and the signer.
    pub guard: Option<Arc<guard::Tables>>,
    /// The devices that ran an XDP program of this agent when the client came.
    pub devices: BTreeSet<String>,
}

impl Subject {
    pub fn new(status: &Report, router: Option<Arc<Observed>>) -> Result<Self, Invalid> {
        let guard = services::guard_tables();
        if router.is_none() && guard.is_none() {
            return Err(Invalid("this agent runs no router, guard or signer; `fulmar status` shows its roles".into()));
        }
        let of_router = status.router.iter().flat_map(|router| &router.devices).map(|device| device.name.as_str());
        let of_roles = ["guard", "signer"].iter().filter_map(|&role| status.services.get(role)?["devices"].as_array());
        let of_roles = of_roles.flatten().filter_map(|device| device["name"].as_str());
        Ok(Self { router, guard, devices: of_router.chain(of_roles).map(str::to_owned).collect() })
    }
}

/// A link as it is shown and typed.
pub(super) fn link_name(link: LinkId) -> String {
    match link {
        LinkId::Internal => "internal".to_owned(),
        LinkId::External(interface) => interface.to_string(),
        LinkId::Sibling(address) => address.to_string(),
    }
}

/// A device that is gone goes by its index.
pub(super) fn device_name(index: u32) -> String {
    let name = if_indextoname(index).ok().filter(|name| !name.is_empty());
    name.map_or_else(|| format!("if{index}"), |name| name.to_string_lossy().replace(char::is_control, "?"))
}
