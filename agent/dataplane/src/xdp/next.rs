//! Another's XDP program behind the router, which tail-calls it for every frame that is not its own.
//!
//! Its owner loads and pins it. The router pins it a second time, which keeps it running whatever becomes of the first
//! pin, and tells a successor and a guard that the place is taken.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use aya::Ebpf;
use aya::maps::ProgramArray;
use aya::programs::{ProgramInfo, Xdp};
use aya_obj::generated::bpf_prog_type;
use aya_obj::programs::XdpAttachType;

use super::maps::GUARDS;
use super::pins::at;
use super::sharing::TRIAL_SLOT;
use super::{Pins, XdpError};
use crate::kernel::Device;

pub(super) const NEXT_PREFIX: &str = "next_on_";

/// The pin of the program behind the router, by the name of the device.
pub type NextPrograms = BTreeMap<String, PathBuf>;

/// Why a program cannot run behind the router.
#[derive(Debug, thiserror::Error)]
pub enum NextError {
    /// The router is not on the device.
    #[error("no link of this router uses that device; name one that `fulmar status` lists")]
    Unused,
    /// The pin cannot be opened.
    #[error("cannot open a program there ({0}); pin one with `bpftool prog load OBJECT PIN`")]
    Unreadable(String),
    /// The pin holds something else.
    #[error("it is not an XDP program; see `bpftool prog show pinned PIN`")]
    NotXdp,
    /// The kernel allows no tail call to it.
    #[error("the kernel lets the router call only a program that is built with SEC(\"xdp.frags\"), as its own is")]
    Incompatible,
    /// A guard has its place.
    #[error("a guard or signer runs behind the router on that device, and there is room for one program")]
    Guarded,
}

/// Such a program, opened.
pub(super) struct Next {
    program: Xdp,
    pub id: u32,
    path: PathBuf,
}

fn refusal(device: &str, path: &Path, cause: NextError) -> XdpError {
    XdpError::Next { device: device.to_owned(), path: path.to_owned(), cause }
}

impl Next {
    pub fn open(device: &Device, path: &Path) -> Result<Self, XdpError> {
        let open = || -> Result<(Xdp, ProgramInfo), Box<dyn Error>> {
            // For its plainer error.
            fs::metadata(path)?;
            let program = Xdp::from_pin(path, XdpAttachType::Interface)?;
            let info = program.info()?;
            Ok((program, info))
        };
        let refused = |cause| refusal(&device.name, path, cause);
        let (program, info) = open().map_err(|error| refused(NextError::Unreadable(error.to_string())))?;
        if info.program_type() != bpf_prog_type::BPF_PROG_TYPE_XDP {
            return Err(refused(NextError::NotXdp));
        }
        Ok(Self { program, id: info.id(), path: path.to_owned() })
    }

    /// Fails unless the router in `ebpf` could call it on this device. No frame sees it.
    pub fn vet(&self, device: &Device, ebpf: &mut Ebpf, pins: &Pins) -> Result<(), XdpError> {
        let refused = |cause| refusal(&device.name, &self.path, cause);
        if pins.guard_on(device.index).is_some() {
            return Err(refused(NextError::Guarded));
        }
        let map = ebpf.map_mut(GUARDS.name).ok_or(XdpError::Missing(GUARDS.name))?;
        let mut programs = ProgramArray::try_from(map).map_err(XdpError::kernel("open a map"))?;
        let program = self.program.fd().map_err(XdpError::kernel("name the program"))?;
        programs.set(TRIAL_SLOT, program, 0).map_err(|_| refused(NextError::Incompatible))?;
        programs.clear_index(&TRIAL_SLOT).map_err(XdpError::kernel("end the trial of a program"))
    }
}

/// Fails unless each entry names one of these devices and an XDP program. Changes nothing.
pub fn check_next(next: &NextPrograms, devices: &[&Device]) -> Result<(), XdpError> {
    next.iter().try_for_each(|(name, path)| {
        let device = devices.iter().find(|device| device.name == *name);
        Next::open(device.ok_or_else(|| refusal(name, path, NextError::Unused))?, path).map(drop)
    })
}

impl Pins {
    fn next_path(&self, device: u32) -> PathBuf {
        self.dir.join(format!("{NEXT_PREFIX}{device}"))
    }

    /// Whether this router has another's program behind it on a device.
    pub(crate) fn has_next(&self, device: u32) -> bool {
        self.next_path(device).exists()
    }

    /// What each device should run behind this router. One whose pin has gone keeps the program that it has.
    pub(super) fn wanted_next(
        &self,
        next: &NextPrograms,
        devices: &[&Device],
    ) -> Result<BTreeMap<u32, Next>, XdpError> {
        let open = |device: &Device, path: &Path| {
            let kept = |error| Next::open(device, &self.next_path(device.index)).map_err(|_| error);
            Ok((device.index, Next::open(device, path).or_else(kept)?))
        };
        devices.iter().filter_map(|device| Some(open(device, next.get(&device.name)?))).collect()
    }

    /// Has this router call a program on a device, from one frame to the next.
    pub(super) fn set_next(&self, device: u32, next: &mut Next) -> Result<(), XdpError> {
        self.pin_over(&self.next_path(device), |draft| next.program.pin(draft))?;
        self.call(device, &self.next_path(device)).map_err(XdpError::kernel("put a program behind the router"))
    }

    pub(super) fn clear_next(&self, device: u32) -> Result<(), XdpError> {
        self.unchain(device)?;
        let pin = self.next_path(device);
        fs::remove_file(&pin).map_err(at(&pin))
    }
}
