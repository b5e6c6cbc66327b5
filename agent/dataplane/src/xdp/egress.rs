//! The tc filter that admits the kernel's own traffic. Linux 6.1 has no links for it, so it is attached over netlink,
//! and known by its priority and handle.

use aya::programs::tc::{self, NlOptions, SchedClassifierLink, TcAttachOptions, TcHandle};
use aya::programs::{Link, SchedClassifier, TcAttachType};

use super::XdpError;

/// Early, since a filter that decides on a packet hides it from the later ones. Ours decides only to drop.
const PRIORITY: u16 = 2;
const HANDLE: TcHandle = TcHandle::new(0, 0xf01a);

fn existing(device: &str) -> std::io::Result<SchedClassifierLink> {
    SchedClassifierLink::attached(device, TcAttachType::Egress, PRIORITY, HANDLE, None)
}

/// Puts the filter on a device, in place of a predecessor's if there is one. It outlives the process.
pub fn attach(program: &mut SchedClassifier, device: &str) -> Result<(), XdpError> {
    let mut attach = || -> Result<(), Box<dyn std::error::Error>> {
        // It fails if the qdisc is there already. If it is not there afterwards, attaching says so.
        let _ = tc::qdisc_add_clsact(device);
        let options = TcAttachOptions::Netlink(NlOptions { priority: PRIORITY, handle: HANDLE, classid: None });
        let link = match program.attach_to_link(existing(device)?) {
            Ok(replaced) => replaced,
            Err(_) => program.attach_with_options(device, TcAttachType::Egress, options)?,
        };
        // Dropping it would detach it. It owns no resource.
        std::mem::forget(program.take_link(link)?);
        Ok(())
    };
    attach().map_err(|cause| XdpError::Egress { device: device.to_owned(), cause: cause.to_string() })
}

/// Takes the filter off a device, if it has one.
pub fn detach(device: u32) {
    if let Ok(name) = nix::net::if_::if_indextoname(device) {
        let _ = existing(&name.to_string_lossy()).map(Link::detach);
    }
}
