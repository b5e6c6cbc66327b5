//! A router and a guard on one device, which has room for one XDP link.
//!
//! A guard claims a device by pinning its program under the device's index. The link is the router's while there is
//! one, and the router's program then tail-calls the claimant. As a router comes or goes, the link changes program
//! and folder but stays attached, so no frame slips past the guard. Neither needs the other's agent to be running.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::path::PathBuf;

use aya::maps::{HashMap, Map, MapData, ProgramArray};
use aya::programs::Xdp;
use aya_obj::programs::XdpAttachType;

use super::maps::{GUARD_SLOTS, GUARDS};
use super::pins::{LINK_PREFIX, at};
use super::{Pins, XdpError, link};

const CLAIM_PREFIX: &str = "guard_on_";

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

impl Pins {
    fn claim_path(&self, device: u32) -> PathBuf {
        self.dir.join(format!("{CLAIM_PREFIX}{device}"))
    }

    /// The devices that this guard claims.
    pub(crate) fn claims(&self) -> Result<BTreeSet<u32>, XdpError> {
        let device = |pin: &PathBuf| pin.file_name()?.to_str()?.strip_prefix(CLAIM_PREFIX)?.parse().ok();
        Ok(self.entries(CLAIM_PREFIX)?.iter().filter_map(device).collect())
    }

    /// Claims a device for a program, in place of a predecessor.
    pub(crate) fn claim(&self, device: u32, program: &mut Xdp) -> Result<(), XdpError> {
        let draft = self.dir.join("draft");
        let _ = fs::remove_file(&draft);
        program.pin(&draft).map_err(XdpError::kernel("pin the guard's program"))?;
        fs::rename(&draft, self.claim_path(device)).map_err(at(&draft))
    }

    /// Has the link that this guard holds run the program of its claim.
    pub(crate) fn run_claim(&self, device: u32) -> Result<(), XdpError> {
        let pin = self.link_path(device);
        link::update(&pin, &self.claim_path(device)).map_err(at(&pin))
    }

    /// Takes this guard off a device, whoever holds its link.
    pub(crate) fn disclaim(&self, device: u32) -> Result<(), XdpError> {
        super::egress::GUARD.detach(device);
        crate::guard::segmenter::detach(device);
        if self.holds(device) {
            let pin = self.link_path(device);
            link::detach(&pin).map_err(at(&pin))?;
        } else if let Some(router) = self.router_on(device) {
            router.unchain(device)?;
        }
        let claim = self.claim_path(device);
        fs::remove_file(&claim).map_err(at(&claim))
    }

    pub(crate) fn holds(&self, device: u32) -> bool {
        matches!(link::device(&self.link_path(device)), Ok(Some(_)))
    }

    /// Whether nothing is left of the devices that this router or guard was on.
    pub(super) fn is_orphan(&self) -> bool {
        let (links, claims) = (self.entries(LINK_PREFIX).unwrap_or_default(), self.claims().unwrap_or_default());
        !(links.is_empty() && claims.is_empty())
            && links.iter().all(|pin| matches!(link::device(pin), Ok(None)))
            && claims.iter().all(|&device| self.router_on(device).is_none())
    }

    /// The others in this network namespace, whose cookie begins each folder's name.
    fn neighbours(&self) -> impl Iterator<Item = Self> {
        let namespace = |pins: &Self| Some(pins.dir.file_name()?.to_str()?.split('-').next()?.to_owned());
        self.others().filter(move |other| namespace(other) == namespace(self))
    }

    /// The router that holds a device's link and can call a guard.
    pub(crate) fn router_on(&self, device: u32) -> Option<Self> {
        self.neighbours().find(|other| other.holds(device) && other.map_path(&GUARDS).exists())
    }

    /// The guard, other than this one, that claims a device.
    pub(crate) fn guard_on(&self, device: u32) -> Option<Self> {
        self.neighbours().find(|other| other.claim_path(device).exists())
    }

    /// Has this router call a guard on a device.
    pub(crate) fn chain(&self, device: u32, guard: &Self) -> Result<(), XdpError> {
        let chain = || -> Outcome<()> {
            let (mut programs, mut slots) = self.chain_maps()?;
            let taken = slots.iter().map(|entry| entry.map(|(_, slot)| slot)).collect::<Result<BTreeSet<_>, _>>()?;
            let free = (0..GUARDS.entries).find(|slot| !taken.contains(slot));
            let slot = slots.get(&device, 0).ok().or(free).ok_or("the router has guards on 256 devices already")?;
            programs.set(slot, Xdp::from_pin(guard.claim_path(device), XdpAttachType::Interface)?.fd()?, 0)?;
            Ok(slots.insert(device, slot, 0)?)
        };
        chain().map_err(XdpError::kernel("put the guard behind the router"))
    }

    fn unchain(&self, device: u32) -> Result<(), XdpError> {
        let unchain = || -> Outcome<()> {
            let (mut programs, mut slots) = self.chain_maps()?;
            let Ok(slot) = slots.get(&device, 0) else { return Ok(()) };
            slots.remove(&device)?;
            Ok(programs.clear_index(&slot)?)
        };
        unchain().map_err(XdpError::kernel("take the guard from behind the router"))
    }

    fn chain_maps(&self) -> Outcome<(ProgramArray<MapData>, HashMap<MapData, u32, u32>)> {
        let open = |map| Map::from_map_data(MapData::from_pin(self.map_path(map))?);
        Ok((open(&GUARDS)?.try_into()?, open(&GUARD_SLOTS)?.try_into()?))
    }

    /// Makes this router the holder of a guard's link, if there is one. It goes on running the guard's program.
    pub(crate) fn take_from_guard(&self, device: u32) -> Result<(), XdpError> {
        let Some(guard) = self.guard_on(device) else { return Ok(()) };
        self.chain(device, &guard)?;
        let pin = guard.link_path(device);
        if guard.holds(device) { fs::rename(&pin, self.link_path(device)).map_err(at(&pin)) } else { Ok(()) }
    }

    /// Takes this router off a device, and leaves the link to the guard if there is one.
    pub(crate) fn release(&self, device: u32) -> Result<(), XdpError> {
        let Some(guard) = self.guard_on(device) else { return self.detach(device) };
        super::egress::ROUTER.detach(device);
        let pin = self.link_path(device);
        link::update(&pin, &guard.claim_path(device))
            .and_then(|()| fs::rename(&pin, guard.link_path(device)))
            .map_err(at(&pin))?;
        self.unchain(device)
    }
}
