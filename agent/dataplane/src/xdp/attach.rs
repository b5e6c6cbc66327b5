//! Keeping the program on a router's devices, across restarts and without evicting anybody.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use aya::programs::links::{FdLink, PinnedLink};
use aya::programs::xdp::XdpLink;
use aya::programs::{ProgramError, Xdp, XdpMode};
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::{Extras, Pins, Program, Queues, XdpError, egress, maps};
use crate::kernel::Device;
use crate::settings::Settings;
use crate::tables::Tables;

/// Where the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// In the driver.
    Native,
    /// In the network stack, which is slower and works on any device.
    Generic,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Native { "native" } else { "generic" })
    }
}

/// The mode that the admin asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModeChoice {
    /// Native if every device can, otherwise generic. A driver cannot redirect to a device in generic mode.
    #[default]
    Auto,
    /// Native or not at all.
    Native,
    /// Generic.
    Generic,
}

/// A device that runs the program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// The device's name.
    pub name: String,
    /// How it runs the program.
    pub mode: Mode,
}

/// The XDP program of one router. Dropping this leaves it attached and forwarding.
pub struct Router {
    program: Program,
    pins: Pins,
    choice: ModeChoice,
    mode: Mode,
    /// The devices that run this very program, as opposed to a predecessor.
    attached: BTreeMap<u32, Attachment>,
    /// Whether each of them is known to have this tc filter, or known to have none.
    filtered: BTreeMap<u32, bool>,
}

impl Router {
    /// Loads and configures the program over the state that a predecessor pinned, if any. Attaches nothing yet.
    pub fn load(settings: Settings, now: UnixTime, pins: Pins, choice: ModeChoice) -> Result<Self, XdpError> {
        Self::load_with(settings, now, pins, choice, Extras::default())
    }

    /// The same, for an engine that asks for more than the pipeline.
    pub fn load_with(
        settings: Settings,
        now: UnixTime,
        pins: Pins,
        choice: ModeChoice,
        extras: Extras,
    ) -> Result<Self, XdpError> {
        super::check_privileges()?;
        pins.create()?;
        pins.remove_orphans();
        let program = Program::load_with(settings, now, Some(&pins), false, extras)
            .inspect_err(|_| drop(pins.remove_if_detached()))?;
        let mode = if choice == ModeChoice::Generic { Mode::Generic } else { Mode::Native };
        Ok(Self { program, pins, choice, mode, attached: BTreeMap::new(), filtered: BTreeMap::new() })
    }

    /// The tables that the program shares with the agent.
    pub fn tables(&self) -> Arc<Tables> {
        Arc::clone(&self.program.tables)
    }

    /// The program's ways to the agent. They can be taken once.
    pub fn take_queues(&mut self) -> Result<Queues, XdpError> {
        self.program.take_queues()
    }

    /// The loaded object, for an engine to take its own maps from.
    pub fn object(&mut self) -> &mut aya::Ebpf {
        &mut self.program.ebpf
    }

    /// The mode that the devices run in, or that will be tried first.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The devices that run the program, by index.
    pub fn attached(&self) -> &BTreeMap<u32, Attachment> {
        &self.attached
    }

    /// Makes the program run on exactly these devices, and admit the kernel's traffic on those that are `shaped`. A
    /// predecessor is replaced between two packets. If a device is busy or refuses, no new device stays attached.
    pub fn attach(&mut self, devices: &[&Device], shaped: &BTreeSet<u32>) -> Result<(), XdpError> {
        let before = self.pins.live_links()?;
        let settled = before.keys().eq(self.attached.keys())
            && before.keys().eq(devices.iter().map(|device| &device.index))
            && self.attached.values().all(|attached| attached.mode == self.mode);
        let _lock = if settled { None } else { self.pins.lock()? };
        let outcome = (devices.iter().filter(|_| !settled))
            .try_for_each(|device| self.pins.take_from_guard(device.index))
            .and_then(|()| self.try_attach(devices, shaped, &self.pins.live_links()?));
        for index in self.pins.live_links()?.into_keys() {
            let wanted = devices.iter().any(|device| device.index == index);
            if !(if outcome.is_ok() { wanted } else { before.contains_key(&index) }) {
                self.pins.release(index)?;
                self.attached.remove(&index);
            }
        }
        outcome.and_then(|()| self.pins.remove_old_maps(&maps::PINNED))
    }

    fn try_attach(
        &mut self,
        devices: &[&Device],
        shaped: &BTreeSet<u32>,
        pinned: &BTreeMap<u32, PathBuf>,
    ) -> Result<(), XdpError> {
        self.attached.retain(|index, _| pinned.contains_key(index));
        self.filtered.retain(|index, _| self.attached.contains_key(index));
        let ours = |device: &Device| pinned.contains_key(&device.index);
        for device in devices.iter().filter(|device| !ours(device)) {
            if let Some((program, _)) = device.xdp {
                return Err(XdpError::Busy { device: device.name.clone(), program });
            }
        }
        let running_mode = |device: &Device| device.xdp.map(|(_, mode)| mode);
        if self.choice == ModeChoice::Auto && devices.iter().any(|device| running_mode(device) == Some(Mode::Generic)) {
            self.mode = Mode::Generic;
        }

        let (kept, new): (Vec<&Device>, Vec<&Device>) = devices.iter().partition(|device| ours(device));
        let links = match self.link_all(&new) {
            Err(refusal) if self.choice == ModeChoice::Auto && self.mode == Mode::Native => {
                self.mode = Mode::Generic;
                let links = self.link_all(&new).inspect_err(|_| self.mode = Mode::Native)?;
                tracing::warn!("all devices run in generic mode, which is slower: {refusal}");
                links
            }
            links => links?,
        };

        for (device, link) in new.into_iter().zip(links) {
            self.pin(device, link)?;
        }
        devices.iter().try_for_each(|device| self.filter(device, shaped.contains(&device.index)))?;
        for device in kept {
            match self.attached.get(&device.index).map(|attached| attached.mode).or(running_mode(device)) {
                Some(mode) if mode != self.mode => self.change_mode(device, mode, shaped.contains(&device.index))?,
                _ if self.attached.contains_key(&device.index) => {}
                _ => self.adopt(device)?,
            }
        }
        Ok(())
    }

    fn filter(&mut self, device: &Device, wanted: bool) -> Result<(), XdpError> {
        if self.filtered.get(&device.index) != Some(&wanted) {
            if wanted {
                egress::ROUTER.attach(self.program.egress()?, &device.name)?
            } else {
                egress::ROUTER.detach(device.index)
            }
            self.filtered.insert(device.index, wanted);
        }
        Ok(())
    }

    /// A device cannot run both modes at once, so it is bare for a moment. If it refuses the new one it gets the old.
    fn change_mode(&mut self, device: &Device, old: Mode, shaped: bool) -> Result<(), XdpError> {
        self.pins.detach(device.index)?;
        self.filtered.remove(&device.index);
        let (link, outcome) = match self.link(device) {
            Ok(link) => (link, Ok(())),
            Err(refusal) => {
                self.mode = old;
                (self.link(device)?, Err(refusal))
            }
        };
        self.pin(device, link)?;
        self.filter(device, shaped).and(outcome)
    }

    /// Until they are pinned, dropping the links detaches them again.
    fn link_all(&mut self, devices: &[&Device]) -> Result<Vec<FdLink>, XdpError> {
        devices.iter().map(|device| self.link(device)).collect()
    }

    fn link(&mut self, device: &Device) -> Result<FdLink, XdpError> {
        new_link(self.program.xdp()?, device, self.mode)
    }

    fn pin(&mut self, device: &Device, link: FdLink) -> Result<(), XdpError> {
        link.pin(self.pins.link_path(device.index)).map_err(XdpError::kernel("pin an XDP link"))?;
        self.record(device, "attached");
        Ok(())
    }

    fn adopt(&mut self, device: &Device) -> Result<(), XdpError> {
        let pinned = PinnedLink::from_pin(self.pins.link_path(device.index));
        let link = pinned.and_then(|pinned| XdpLink::try_from(FdLink::from(pinned)));
        let link = link.map_err(XdpError::kernel("open a pinned XDP link"))?;
        self.program.xdp()?.attach_to_link(link).map_err(XdpError::kernel("replace the running XDP program"))?;
        self.record(device, "took over");
        Ok(())
    }

    fn record(&mut self, device: &Device, what: &str) {
        tracing::info!(device = device.name, mode = %self.mode, "{what}");
        self.attached.insert(device.index, Attachment { name: device.name.clone(), mode: self.mode });
    }
}

/// Attaches a program until the link is dropped or, once it is pinned, detached.
pub(crate) fn new_link(program: &mut Xdp, device: &Device, mode: Mode) -> Result<FdLink, XdpError> {
    let (flag, fix) = match mode {
        Mode::Native => (XdpMode::Driver, NATIVE_FIX),
        Mode::Generic => (XdpMode::Skb, "check for another XDP program on it or on its master"),
    };
    let refused = |cause: String| XdpError::Refused { device: device.name.clone(), mode, cause, fix };
    let link = program.attach_to_if_index(device.index, flag).and_then(|id| program.take_link(id));
    let link = link.map_err(|error| match error {
        ProgramError::SyscallError(error) => refused(error.io_error.to_string()),
        error => refused(error.to_string()),
    })?;
    // Aya falls back to netlink in silence, and such an attachment could not be pinned.
    FdLink::try_from(link).map_err(|_| refused("the kernel made no BPF link".to_owned()))
}

const NATIVE_FIX: &str = "its driver may lack XDP or spare queues, or its MTU may be too large for the driver's XDP; \
                          lower the MTU, or set xdp.mode = \"generic\"";

impl Drop for Router {
    fn drop(&mut self) {
        if let Err(error) = self.pins.remove_if_detached() {
            tracing::warn!("{error}");
        }
    }
}
