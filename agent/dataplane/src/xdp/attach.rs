//! Keeping the program on a router's devices, across restarts and without evicting anybody.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aya::programs::links::{FdLink, PinnedLink};
use aya::programs::xdp::XdpLink;
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::next::{NEXT_PREFIX, Next};
use super::predecessor::Predecessor;
use super::{Extras, Mode, ModeChoice, NextPrograms, Pins, Program, Queues, XdpError, egress, maps, new_link};
use crate::kernel::Device;
use crate::settings::Settings;
use crate::survey::{Ethtool, KernelVersion, ONE_PAGE_MTU, last_cpu};
use crate::tables::Tables;

/// How often the tc filters are looked for. Nothing reports the loss of one.
const AUDIT: Duration = Duration::from_secs(1);

/// A device that runs the program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// The device's name.
    pub name: String,
    /// How it runs the program.
    pub mode: Mode,
    /// The id of the program that runs behind it by `xdp.next`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u32>,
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
    audited: Instant,
    /// Whether any predecessor has been replaced for good.
    is_established: bool,
    _occupied: File,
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
        let _occupied = pins.occupy()?;
        pins.remove_orphans();
        let program = Program::load_with(settings, now, Some(&pins), false, extras)
            .inspect_err(|_| drop(pins.remove_if_detached()))?;
        let mode = if choice == ModeChoice::Generic { Mode::Generic } else { Mode::Native };
        let (attached, filtered, audited) = (BTreeMap::new(), BTreeMap::new(), Instant::now());
        Ok(Self { program, pins, choice, mode, attached, filtered, audited, is_established: false, _occupied })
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

    /// Makes the program run on exactly these devices, with the `next` programs behind it, and admit the kernel's
    /// traffic on those that are `shaped`. A predecessor is replaced between two packets. If a device is busy or
    /// refuses, no new device stays attached and the predecessor has all of its own back.
    pub fn attach(&mut self, devices: &[&Device], shaped: &BTreeSet<u32>, next: &NextPrograms) -> Result<(), XdpError> {
        let before = self.pins.live_links()?;
        self.audit(&before, devices);
        let mut next = self.pins.wanted_next(next, devices)?;
        let is_current = |(index, attached): (&u32, &Attachment)| {
            attached.mode == self.mode && attached.next == next.get(index).map(|next| next.id)
        };
        if self.is_established
            && before.keys().eq(self.attached.keys())
            && before.keys().eq(devices.iter().map(|device| &device.index))
            && self.attached.iter().all(is_current)
        {
            return devices.iter().try_for_each(|device| self.filter(device, shaped.contains(&device.index)));
        }

        let _lock = self.pins.lock()?;
        let predecessor = (!self.is_established).then(|| Predecessor::find(&self.pins, &before, devices));
        let outcome = self.try_attach(devices, shaped, &mut next);
        if let Some(predecessor) = predecessor.filter(|_| outcome.is_err()) {
            self.give_back(&predecessor, devices);
        }
        for index in self.pins.live_links()?.into_keys() {
            let wanted = devices.iter().any(|device| device.index == index);
            if !(if outcome.is_ok() { wanted } else { before.contains_key(&index) }) {
                self.pins.release(index)?;
                self.attached.remove(&index);
            }
        }
        outcome.and(self.pins.forget_absent())?;
        if !self.is_established {
            Predecessor::become_it(&self.pins, &mut self.program)?;
            self.pins.remove_old_maps(&maps::PINNED)?;
            self.is_established = true;
        }
        Ok(())
    }

    fn give_back(&mut self, predecessor: &Predecessor, devices: &[&Device]) {
        self.filtered.clear();
        for device in devices {
            let replaced = self.attached.remove(&device.index).map(|attached| attached.mode);
            if let Err(error) = predecessor.restore(&self.pins, device, replaced) {
                tracing::error!(device = device.name, "cannot go back to the previous program: {error}");
            }
        }
    }

    fn try_attach(
        &mut self,
        devices: &[&Device],
        shaped: &BTreeSet<u32>,
        next: &mut BTreeMap<u32, Next>,
    ) -> Result<(), XdpError> {
        for device in devices {
            next.get(&device.index).map_or(Ok(()), |next| next.vet(device, &mut self.program.ebpf, &self.pins))?;
        }
        devices.iter().try_for_each(|device| self.pins.take_from_guard(device.index))?;
        let pinned = self.pins.live_links()?;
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
        // No frame of a new device may pass before the program behind the router is in place.
        self.chain(&new, next)?;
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
        for &device in &kept {
            match self.attached.get(&device.index).map(|attached| attached.mode).or(running_mode(device)) {
                Some(mode) if mode != self.mode => self.change_mode(device, mode)?,
                _ if self.attached.contains_key(&device.index) => {}
                _ => self.adopt(device)?,
            }
        }
        self.chain(&kept, next)?;
        let mut unwanted = self.pins.devices(NEXT_PREFIX)?.into_iter().filter(|index| !next.contains_key(index));
        unwanted.try_for_each(|index| self.pins.clear_next(index))?;
        self.attached.iter_mut().for_each(|(index, attached)| attached.next = next.get(index).map(|next| next.id));
        Ok(())
    }

    fn chain(&self, devices: &[&Device], next: &mut BTreeMap<u32, Next>) -> Result<(), XdpError> {
        let chain = |device: &&Device| next.get_mut(&device.index).map(|next| self.pins.set_next(device.index, next));
        devices.iter().filter_map(chain).collect()
    }

    /// Forgets the devices that have lost the program, and the filters that are gone.
    fn audit(&mut self, links: &BTreeMap<u32, PathBuf>, devices: &[&Device]) {
        for (_, lost) in self.attached.extract_if(.., |index, _| !links.contains_key(index)) {
            tracing::warn!(device = lost.name, "the device is gone, or has lost the program");
        }
        self.filtered.retain(|index, _| self.attached.contains_key(index));
        if self.audited.elapsed() >= AUDIT {
            self.filtered.retain(|&index, &mut wanted| !wanted || egress::ROUTER.is_on(index));
            self.audited = Instant::now();
        }
        for device in devices {
            self.attached.entry(device.index).and_modify(|attached| attached.name.clone_from(&device.name));
        }
    }

    fn filter(&mut self, device: &Device, wanted: bool) -> Result<(), XdpError> {
        if self.filtered.get(&device.index) != Some(&wanted) {
            if wanted {
                self.pins.attach_filter(&egress::ROUTER, self.program.egress()?, device)?
            } else {
                egress::ROUTER.detach(device.index)
            }
            self.filtered.insert(device.index, wanted);
        }
        Ok(())
    }

    /// A device cannot run both modes at once, so it is bare for a moment. If it refuses the new one it gets the old.
    fn change_mode(&mut self, device: &Device, old: Mode) -> Result<(), XdpError> {
        self.pins.detach(device.index)?;
        let (link, outcome) = match self.link(device) {
            Ok(link) => (link, Ok(())),
            Err(refusal) => {
                self.mode = old;
                (self.link(device)?, Err(refusal))
            }
        };
        self.pin(device, link).and(outcome)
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
        let is_old = || KernelVersion::current().is_ok_and(|kernel| kernel < KernelVersion::new(6, 3, 0));
        if self.mode == Mode::Native && device.mtu > ONE_PAGE_MTU && is_old() {
            tracing::warn!(
                device = device.name,
                "before Linux 6.3 native XDP drops frames of over {ONE_PAGE_MTU} bytes; lower the MTU, upgrade the \
                 kernel, or set xdp.mode = \"generic\""
            );
        }
        if self.mode == Mode::Native
            && let Some(cpu) = first_cpu_without_queue(device)
        {
            tracing::warn!(
                device = device.name,
                "its driver drops what CPUs from {cpu} up redirect to it; `fulmar doctor` says how to mend that"
            );
        }
        self.attached.insert(device.index, Attachment { name: device.name.clone(), mode: self.mode, next: None });
    }
}

/// The lowest CPU whose redirected frames a device would drop, if there is one.
fn first_cpu_without_queue(device: &Device) -> Option<u32> {
    let ethtool = Ethtool::open(&device.name).ok()?;
    let (driver, queues) = (ethtool.driver().ok().flatten()?, ethtool.channels().ok()?.send);
    (driver.needs_a_queue_for_each_cpu() && queues <= last_cpu()).then_some(queues)
}

impl Drop for Router {
    fn drop(&mut self) {
        if let Err(error) = self.pins.remove_if_detached() {
            tracing::warn!("{error}");
        }
    }
}
