//! The tc filters on what the kernel sends. Linux 6.1 has no links for them, so each is attached over netlink, and
//! known by its priority and handle.

use aya::programs::tc::{self, NlOptions, SchedClassifierLink, TcAttachOptions, TcHandle};
use aya::programs::{Link, SchedClassifier, TcAttachType};

use super::{XdpError, qdisc};
use crate::netlink;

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
            // An ingress qdisc would take the filter without complaint, and run it on what arrives.
            if let Some(kind) = qdisc::kind(nix::net::if_::if_nametoindex(device)?)?
                && kind != qdisc::CLSACT
            {
                return Err(format!("it has an {kind} qdisc").into());
            }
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

    /// Whether a device has the filter. It loses it with its qdisc, as when it visits another network namespace.
    pub fn is_on(&self, device: u32) -> bool {
        let filters = netlink::blocking(async |handle| qdisc::filters(&handle, device, self.hook).await);
        let ours = (u32::from(self.priority), u32::from(HANDLE));
        filters.is_ok_and(|all| all.iter().any(|filter| (filter.info >> 16, u32::from(filter.handle)) == ours))
    }

    /// Takes the filter off a device, if it has one.
    pub fn detach(&self, device: u32) {
        if let Ok(name) = nix::net::if_::if_indextoname(device) {
            let _ = self.existing(&name.to_string_lossy()).map(Link::detach);
        }
    }
}
