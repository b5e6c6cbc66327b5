//! Keeping the guard's programs on their devices, across restarts and beside a router.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;

use aya::Ebpf;
use aya::programs::links::FdLink;
use serde::{Deserialize, Serialize};

use super::{Capacity, Program, Settings, Tables, segmenter};
use crate::kernel::Device;
use crate::xdp::{self, Mode, ModeChoice, Pins, XdpError, egress};

/// A device that runs the programs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// The device's name.
    pub name: String,
    /// How it runs XDP.
    pub mode: Mode,
    /// Whether a router's program sees each frame first.
    pub behind_router: bool,
}

/// The programs of one agent's guard and signer. Dropping this leaves them attached and at work.
pub struct Hooks {
    program: Program,
    capacity: Capacity,
    pins: Pins,
    choice: ModeChoice,
    /// The devices that run these very programs, as opposed to a predecessor's.
    attached: BTreeMap<u32, Attachment>,
    _occupied: File,
}

impl Hooks {
    /// Loads the programs over the state that a predecessor pinned, if any. Attaches nothing yet.
    pub fn load(capacity: Capacity, pins: Pins, choice: ModeChoice) -> Result<Self, XdpError> {
        xdp::check_privileges()?;
        let _occupied = pins.occupy()?;
        pins.remove_orphans();
        let program = Program::load(capacity, Settings::default(), Some(&|map| pins.prepare_map(map)))
            .inspect_err(|_| drop(pins.remove_if_detached()))?;
        Ok(Self { program, capacity, pins, choice, attached: BTreeMap::new(), _occupied })
    }

    /// Has the kernel verify the programs, with maps of their own and on no device.
    pub fn rehearse(capacity: Capacity) -> Result<(), XdpError> {
        Program::load(capacity, Settings::default(), None).map(drop)
    }

    /// The tables that the programs share with the agent.
    pub fn tables(&self) -> Arc<Tables> {
        Arc::clone(&self.program.tables)
    }

    /// The maps that [`Tables`] has not taken.
    pub fn ebpf(&mut self) -> &mut Ebpf {
        &mut self.program.ebpf
    }

    /// The devices that run the programs, by index.
    pub fn attached(&self) -> &BTreeMap<u32, Attachment> {
        &self.attached
    }

    /// Whether [`Self::attach`] has nothing to do for the devices with these indexes.
    pub fn is_on(&self, devices: &BTreeSet<u32>) -> bool {
        self.attached.keys().eq(devices)
            && self.attached.iter().all(|(&device, attachment)| match attachment.behind_router {
                true => self.pins.router_on(device).is_some(),
                false => self.pins.holds(device),
            })
            && devices.iter().all(|&device| egress::GUARD.is_on(device))
    }

    /// Makes the programs run on exactly the devices that `look` gives. A predecessor is replaced between two packets.
    /// If a device is busy or refuses, no new device stays attached.
    ///
    /// `look` is called once no other agent can attach anything.
    pub fn attach<E: From<XdpError>>(&mut self, look: impl FnOnce() -> Result<Vec<Device>, E>) -> Result<(), E> {
        let _lock = self.pins.lock()?;
        let (devices, before) = (look()?, self.pins.claims()?);
        let outcome = self.try_attach(&devices);
        for index in self.pins.claims()? {
            let wanted = devices.iter().any(|device| device.index == index);
            if !(if outcome.is_ok() { wanted } else { before.contains(&index) }) {
                self.pins.disclaim(index)?;
                self.attached.remove(&index);
            }
        }
        Ok(outcome.and_then(|()| self.pins.remove_old_maps(&self.capacity.pinned()))?)
    }

    fn try_attach(&mut self, devices: &[Device]) -> Result<(), XdpError> {
        let held = self.pins.live_links()?;
        self.attached.retain(|&index, _| devices.iter().any(|device| device.index == index));
        // What a device may refuse comes first, while a predecessor is still untouched.
        let mut links = BTreeMap::new();
        for device in devices.iter().filter(|device| !held.contains_key(&device.index)) {
            if self.pins.guard_on(device.index).is_some() {
                return Err(XdpError::Claimed(device.name.clone()));
            }
            match (device.xdp, self.pins.router_on(device.index)) {
                (None, _) => drop(links.insert(device.index, self.link(device)?)),
                (_, Some(router)) if router.has_next(device.index) => {
                    return Err(XdpError::Followed(device.name.clone()));
                }
                (_, Some(_)) => {}
                (Some((program, _)), None) => return Err(XdpError::Busy { device: device.name.clone(), program }),
            }
        }
        devices.iter().try_for_each(|device| self.take(device, links.remove(&device.index)))
    }

    fn link(&mut self, device: &Device) -> Result<(FdLink, Mode), XdpError> {
        let mut link = |mode| Ok::<_, XdpError>((xdp::new_link(self.program.xdp()?, device, mode)?, mode));
        match self.choice {
            ModeChoice::Native => link(Mode::Native),
            ModeChoice::Generic => link(Mode::Generic),
            ModeChoice::Auto => link(Mode::Native).or_else(|refusal| {
                link(Mode::Generic).inspect(|_| tracing::warn!("running in generic mode, which is slower: {refusal}"))
            }),
        }
    }

    /// Puts both programs on a device: by a new link, by a predecessor's, or behind a router.
    fn take(&mut self, device: &Device, link: Option<(FdLink, Mode)>) -> Result<(), XdpError> {
        let index = device.index;
        let mode = link.as_ref().map(|&(_, mode)| mode).or(device.xdp.map(|(_, mode)| mode)).unwrap_or(Mode::Native);
        let (router, is_new) = (self.pins.router_on(index), link.is_some());
        self.pins.claim(index, self.program.xdp()?)?;
        if is_new || !self.attached.contains_key(&index) || !egress::GUARD.is_on(index) {
            segmenter::attach(&mut self.program.ebpf, index)?;
            self.pins.attach_filter(&egress::GUARD, self.program.egress()?, device)?;
        }
        match (link, &router) {
            (Some((link, _)), _) => {
                link.pin(self.pins.link_path(index)).map_err(XdpError::kernel("pin an XDP link"))?;
            }
            (None, Some(router)) => router.chain(index, &self.pins)?,
            (None, None) => self.pins.run_claim(index)?,
        }
        let attachment = Attachment { name: device.name.clone(), mode, behind_router: router.is_some() };
        if self.attached.insert(index, attachment.clone()).as_ref() != Some(&attachment) || is_new {
            tracing::info!(device = device.name, %mode, behind_router = router.is_some(), "attached");
        }
        Ok(())
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        if let Err(error) = self.pins.remove_if_detached() {
            tracing::warn!("{error}");
        }
    }
}
