//! The tc filters on what the kernel sends. Linux 6.1 has no links for them, so each is attached over netlink, and
//! known by its priority and handle.

use aya::programs::tc::{self, NlOptions, SchedClassifierLink, TcAttachOptions, TcHandle};
use aya::programs::{Link, SchedClassifier, TcAttachType};

use super::XdpError;

const HANDLE: TcHandle = TcHandle::new(0, 0xf01a);

/// One of our filters. They come early, since a filter that decides on a packet hides it from the later ones.
pub struct Filter {
    hook: TcAttachType,
    priority: u16,
    refusal: fn(String, String) -> XdpError,
}

/// Signs. It is first, so that admission counts the trailer.
pub const GUARD: Filter =
    Filter { hook: TcAttachType::Egress, priority: 1, refusal: |device, cause| XdpError::Signing { device, cause } };
/// Sends the pieces of an offloaded send back from the veth that split it.
pub const SEGMENTS: Filter = Filter { hook: TcAttachType::Ingress, ..GUARD };
/// Admits the kernel's own traffic. It decides only to drop.
pub const ROUTER: Filter =
    Filter { hook: TcAttachType::Egress, priority: 2, refusal: |device, cause| XdpError::Egress { device, cause } };

impl Filter {
    fn existing(&self, device: &str) -> std::io::Result<SchedClassifierLink> {
        SchedClassifierLink::attached(device, self.hook, self.priority, HANDLE, None)
    }

    /// Puts the filter on a device, in place of a predecessor's if there is one. It outlives the process.
    pub fn attach(&self, program: &mut SchedClassifier, device: &str) -> Result<(), XdpError> {
        let mut attach = || -> Result<(), Box<dyn std::error::Error>> {
            // It fails if the qdisc is there already. If it is not there afterwards, attaching says so.
            let _ = tc::qdisc_add_clsact(device);
            let options = NlOptions { priority: self.priority, handle: HANDLE, classid: None };
            let link = match program.attach_to_link(self.existing(device)?) {
                Ok(replaced) => replaced,
                Err(_) => program.attach_with_options(device, self.hook, TcAttachOptions::Netlink(options))?,
            };
            // Dropping it would detach it. It owns no resource.
            std::mem::forget(program.take_link(link)?);
            Ok(())
        };
        attach().map_err(|cause| (self.refusal)(device.to_owned(), cause.to_string()))
    }

    /// Takes the filter off a device, if it has one.
    pub fn detach(&self, device: u32) {
        if let Ok(name) = nix::net::if_::if_indextoname(device) {
            let _ = self.existing(&name.to_string_lossy()).map(Link::detach);
        }
    }
}
