//! The ways in which a device can run an XDP program.

use std::fmt;

use aya::programs::links::FdLink;
use aya::programs::{ProgramError, Xdp, XdpMode};
use serde::{Deserialize, Serialize};

use super::XdpError;
use crate::kernel::Device;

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
                          lower the MTU, or set xdp.mode = \"generic\"; `fulmar doctor` says which";
