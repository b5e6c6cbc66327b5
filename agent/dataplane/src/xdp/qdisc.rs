//! The `clsact` qdisc that holds a device's filters. It goes with our last filter if we made it, and else it stays.

use std::io;
use std::path::PathBuf;

use aya::programs::{SchedClassifier, TcAttachType, tc};
use futures_util::TryStreamExt;
use rtnetlink::Handle;
use rtnetlink::packet_route::tc::{TcAttribute, TcHandle, TcHeader};

use super::egress::Filter;
use super::pins::at;
use super::{Pins, XdpError};
use crate::kernel::Device;
use crate::netlink::{self, io_error};

/// An empty folder of this name and a device's index says that its qdisc is ours.
pub(super) const MARK_PREFIX: &str = "clsact_on_";
pub(super) const CLSACT: &str = "clsact";

/// The kind of qdisc that has the place of `clsact` on a device, if any.
pub(super) fn kind(device: u32) -> io::Result<Option<String>> {
    let all: Vec<_> =
        netlink::blocking(async |handle| handle.qdisc().get().execute().try_collect().await.map_err(io_error))?;
    let ours = all.into_iter().find(|it| it.header.index == device as i32 && it.header.parent == TcHandle::CLSACT);
    let name = |attribute| if let TcAttribute::Kind(name) = attribute { Some(name) } else { None };
    Ok(ours.and_then(|qdisc| qdisc.attributes.into_iter().find_map(name)))
}

/// Everybody's filters on one hook of a device.
pub(super) async fn filters(handle: &Handle, device: u32, hook: TcAttachType) -> io::Result<Vec<TcHeader>> {
    let request = handle.traffic_filter(device as i32).get();
    let request = if hook == TcAttachType::Ingress { request.ingress() } else { request.egress() };
    request.execute().map_ok(|filter| filter.header).try_collect().await.map_err(io_error)
}

/// Returns whether the device is without the qdisc now.
fn remove_if_empty(device: u32) -> io::Result<bool> {
    if kind(device)?.as_deref() != Some(CLSACT) {
        return Ok(true);
    }
    netlink::blocking(async |handle| {
        for hook in [TcAttachType::Ingress, TcAttachType::Egress] {
            if !filters(&handle, device, hook).await?.is_empty() {
                return Ok(false);
            }
        }
        let mut request = handle.qdisc().del(device as i32);
        request.message_mut().header.parent = TcHandle::CLSACT;
        request.execute().await.map(|()| true).map_err(io_error)
    })
}

impl Pins {
    /// Puts a filter on a device, and remembers if the qdisc had to be made for it.
    pub(crate) fn attach_filter(
        &self,
        filter: &Filter,
        program: &mut SchedClassifier,
        device: &Device,
    ) -> Result<(), XdpError> {
        if tc::qdisc_add_clsact(&device.name).is_ok() {
            let mark = self.mark_path(device.index);
            std::fs::create_dir_all(&mark).map_err(at(&mark))?;
        }
        filter.attach(program, &device.name)
    }

    /// Removes a qdisc of our making, unless it holds others' filters. An `heir` among them removes it in its turn.
    pub(super) fn leave_qdisc(&self, device: u32, heir: Option<&Self>) -> Result<(), XdpError> {
        let mark = self.mark_path(device);
        if !mark.exists() {
            return Ok(());
        }
        let is_gone = remove_if_empty(device).map_err(XdpError::kernel("remove the clsact qdisc"))?;
        match heir.filter(|_| !is_gone) {
            Some(heir) => std::fs::rename(&mark, heir.mark_path(device)),
            None => std::fs::remove_dir(&mark),
        }
        .map_err(at(&mark))
    }

    pub(super) fn mark_path(&self, device: u32) -> PathBuf {
        self.dir.join(format!("{MARK_PREFIX}{device}"))
    }
}
