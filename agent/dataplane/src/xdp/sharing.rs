//! A router and a guard on one device, which has room for one XDP link.
//!
//! A guard claims a device by pinning its program under the device's index. The link is the router's while there is
//! one, and the router's program then tail-calls the claimant. As a router comes or goes, the link changes program
//! and folder but stays attached, so no frame slips past the guard. Neither needs the other's agent to be running.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use aya::maps::{HashMap, Map, MapData, ProgramArray};
use aya::programs::Xdp;
use aya_obj::programs::XdpAttachType;

use super::maps::{GUARD_SLOTS, GUARDS};
use super::next::NEXT_PREFIX;
use super::pins::{LINK_PREFIX, at};
use super::qdisc::MARK_PREFIX;
use super::{Pins, XdpError, link};

const CLAIM_PREFIX: &str = "guard_on_";
/// The one place among the programs behind the router that no device gets.
pub(super) const TRIAL_SLOT: u32 = GUARDS.entries - 1;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

impl Pins {
    fn claim_path(&self, device: u32) -> PathBuf {
        self.dir.join(format!("{CLAIM_PREFIX}{device}"))
    }

    /// The devices that this guard claims.
    pub(crate) fn claims(&self) -> Result<BTreeSet<u32>, XdpError> {
        self.devices(CLAIM_PREFIX)
    }

    /// Claims a device for a program, in place of a predecessor.
    pub(crate) fn claim(&self, device: u32, program: &mut Xdp) -> Result<(), XdpError> {
        self.pin_over(&self.claim_path(device), |draft| program.pin(draft))
    }

    /// Has the link that this guard holds run the program of its claim.
    pub(crate) fn run_claim(&self, device: u32) -> Result<(), XdpError> {
        let pin = self.link_path(device);
        link::update(&pin, &self.claim_path(device)).map_err(at(&pin))
    }

    /// Takes this guard off a device, whoever holds its link.
    pub(crate) fn disclaim(&self, device: u32) -> Result<(), XdpError> {
        super::egress::GUARD.detach(device);
        self.leave_qdisc(device, self.router_on(device).as_ref())?;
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

    /// Whether this router or guard was on devices, and nothing is left of them.
    pub(super) fn is_orphan(&self) -> bool {
        let was_on = |prefix| self.devices(prefix).is_ok_and(|devices| !devices.is_empty());
        (was_on(LINK_PREFIX) || was_on(CLAIM_PREFIX)) && !self.has_device()
    }

    /// Whether it is on a device, or may be.
    pub(super) fn has_device(&self) -> bool {
        let (Ok(links), Ok(claims)) = (self.entries(LINK_PREFIX), self.claims()) else { return true };
        links.iter().any(|pin| !matches!(link::device(pin), Ok(None)))
            || claims.iter().any(|&device| self.router_on(device).is_some())
    }

    /// The others in this network namespace, whose cookie begins each folder's name.
    fn neighbours(&self) -> impl Iterator<Item = Self> {
        self.others().filter(|other| other.namespace() == self.namespace())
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
        self.call(device, &guard.claim_path(device)).map_err(XdpError::kernel("put the guard behind the router"))
    }

    /// Has this router call a pinned program for a device's frames that are not its own.
    pub(super) fn call(&self, device: u32, program: &Path) -> Outcome<()> {
        let (mut programs, mut slots) = self.chain_maps()?;
        let taken = slots.iter().map(|entry| entry.map(|(_, slot)| slot)).collect::<Result<BTreeSet<_>, _>>()?;
        let free = (0..TRIAL_SLOT).find(|slot| !taken.contains(slot));
        let slot = slots.get(&device, 0).ok().or(free).ok_or("the router calls programs on 255 devices already")?;
        programs.set(slot, Xdp::from_pin(program, XdpAttachType::Interface)?.fd()?, 0)?;
        Ok(slots.insert(device, slot, 0)?)
    }

    pub(super) fn unchain(&self, device: u32) -> Result<(), XdpError> {
        let unchain = || -> Outcome<()> {
            let (mut programs, mut slots) = self.chain_maps()?;
            let Ok(slot) = slots.get(&device, 0) else { return Ok(()) };
            slots.remove(&device)?;
            Ok(programs.clear_index(&slot)?)
        };
        unchain().map_err(XdpError::kernel("take a program from behind the router"))
    }

    /// Drops what this router keeps for devices that it is not on, so that none which gets such an index inherits it.
    pub(super) fn forget_absent(&self) -> Result<(), XdpError> {
        let is_absent = |device: &u32| !self.holds(*device);
        self.devices(NEXT_PREFIX)?.into_iter().filter(is_absent).try_for_each(|device| self.clear_next(device))?;
        for mark in self.devices(MARK_PREFIX)?.into_iter().filter(is_absent).map(|device| self.mark_path(device)) {
            fs::remove_dir(&mark).map_err(at(&mark))?;
        }
        let chained = || -> Outcome<Vec<u32>> { Ok(self.chain_maps()?.1.keys().collect::<Result<_, _>>()?) };
        let chained = chained().map_err(XdpError::kernel("list the programs behind the router"))?;
        chained.into_iter().filter(is_absent).try_for_each(|device| self.unchain(device))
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
        let guard = self.guard_on(device);
        super::egress::ROUTER.detach(device);
        self.leave_qdisc(device, guard.as_ref())?;
        let Some(guard) = guard else { return self.detach(device) };
        let pin = self.link_path(device);
        link::update(&pin, &guard.claim_path(device))
            .and_then(|()| fs::rename(&pin, guard.link_path(device)))
            .map_err(at(&pin))?;
        self.unchain(device)
    }
}
