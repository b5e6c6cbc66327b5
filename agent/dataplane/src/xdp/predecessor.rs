//! What an earlier agent left forwarding, and the way back to it if a takeover fails half way.

use std::collections::BTreeMap;
use std::path::PathBuf;

use aya::programs::{SchedClassifier, Xdp};
use aya_obj::programs::XdpAttachType;

use super::pins::at;
use super::{Mode, Pins, Program, XdpError, egress, link, new_link};
use crate::kernel::Device;

/// The programs are pinned, since finding them by their ids would take CAP_SYS_ADMIN.
const XDP_PIN: &str = "program_xdp";
const TC_PIN: &str = "program_tc";

/// For each of its devices the mode, and whether it has the tc filter.
#[derive(Default)]
pub(super) struct Predecessor(BTreeMap<u32, (Mode, bool)>);

impl Predecessor {
    /// Looks at those of `devices` that have one of the pinned `links`.
    pub fn find(pins: &Pins, links: &BTreeMap<u32, PathBuf>, devices: &[&Device]) -> Self {
        let known = pins.dir.join(XDP_PIN).exists();
        let state = |device: &Device| Some((device.index, (device.xdp?.1, egress::ROUTER.is_on(device.index))));
        let inherited = devices.iter().filter(|device| known && links.contains_key(&device.index));
        Self(inherited.filter_map(|device| state(device)).collect())
    }

    /// Makes `program` what the next agent finds.
    pub fn become_it(pins: &Pins, program: &mut Program) -> Result<(), XdpError> {
        let filter = program.egress()?;
        pins.pin_over(&pins.dir.join(TC_PIN), |draft| filter.pin(draft))?;
        let xdp = program.xdp()?;
        pins.pin_over(&pins.dir.join(XDP_PIN), |draft| xdp.pin(draft))
    }

    /// Gives a device back, if it was the predecessor's. `replaced` is the mode in which it runs the new XDP program.
    pub fn restore(&self, pins: &Pins, device: &Device, replaced: Option<Mode>) -> Result<(), XdpError> {
        let Some(&(mode, was_filtered)) = self.0.get(&device.index) else { return Ok(()) };
        let (pin, program) = (pins.link_path(device.index), pins.dir.join(XDP_PIN));
        let is_linked = pins.holds(device.index);
        if !is_linked || replaced.is_some_and(|now| now != mode) {
            let mut program = Xdp::from_pin(&program, XdpAttachType::Interface)
                .map_err(XdpError::kernel("open the previous XDP program"))?;
            if is_linked {
                link::detach(&pin).map_err(at(&pin))?;
            }
            new_link(&mut program, device, mode)?.pin(&pin).map_err(XdpError::kernel("pin an XDP link"))?;
        } else if replaced.is_some() {
            link::update(&pin, &program).map_err(at(&pin))?;
        }

        if !was_filtered {
            egress::ROUTER.detach(device.index);
            return pins.leave_qdisc(device.index, pins.guard_on(device.index).as_ref());
        }
        let mut filter = SchedClassifier::from_pin(pins.dir.join(TC_PIN))
            .map_err(XdpError::kernel("open the previous tc program"))?;
        egress::ROUTER.attach(&mut filter, &device.name)
    }
}
