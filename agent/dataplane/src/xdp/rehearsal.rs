//! Finding out whether a router could start, beside the one that runs and without touching it.

use fulmar_wire::UnixTime;

use super::{Extras, NextPrograms, Pins, Program, XdpError};
use crate::kernel::Device;
use crate::settings::Settings;

/// Has the kernel verify the programs, with maps of their own, and sees that `devices` are free or ours.
pub fn rehearse(
    settings: Settings,
    now: UnixTime,
    extras: Extras,
    pins: &Pins,
    devices: &[&Device],
    next: &NextPrograms,
) -> Result<(), XdpError> {
    let mut program = Program::load_with(settings, now, None, false, extras)?;
    let wanted = pins.wanted_next(next, devices)?;
    for device in devices {
        let is_ours = pins.holds(device.index) || pins.guard_on(device.index).is_some_and(|it| it.holds(device.index));
        if let Some((program, _)) = device.xdp.filter(|_| !is_ours) {
            return Err(XdpError::Busy { device: device.name.clone(), program });
        }
        wanted.get(&device.index).map_or(Ok(()), |next| next.vet(device, &mut program.ebpf, pins))?;
    }
    Ok(())
}
