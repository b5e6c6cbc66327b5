//! What loading needs, checked first because the kernel's own errors mislead.

use caps::{CapSet, Capability};

use super::XdpError;

/// Fails unless this process can load and attach the program on this kernel.
pub fn check_privileges() -> Result<(), XdpError> {
    let held = caps::read(None, CapSet::Effective).map_err(XdpError::kernel("read this process's capabilities"))?;
    let implied = |capability| capability != Capability::CAP_NET_ADMIN && held.contains(&Capability::CAP_SYS_ADMIN);
    let missing: Vec<_> = [Capability::CAP_BPF, Capability::CAP_NET_ADMIN, Capability::CAP_PERFMON]
        .into_iter()
        .filter(|&capability| !held.contains(&capability) && !implied(capability))
        .map(|capability| capability.to_string())
        .collect();
    if !missing.is_empty() {
        return Err(XdpError::Capabilities(missing.join(" and ")));
    }

    let kernel = aya::util::KernelVersion::current().map_err(|error| XdpError::OldKernel(error.to_string()))?;
    if kernel < aya::util::KernelVersion::new(6, 1, 0) { Err(XdpError::OldKernel(kernel.to_string())) } else { Ok(()) }
}
