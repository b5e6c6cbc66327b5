//! The requests about a pinned XDP link that Aya does not offer.

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, mem};

use aya_obj::generated::{bpf_attr, bpf_cmd, bpf_link_info};

/// The index of the device that the link is attached to, or `None` if the device is gone.
pub fn device(pin: &Path) -> io::Result<Option<u32>> {
    let link = open(pin)?;
    // SAFETY: the struct is integers alone.
    let mut info: bpf_link_info = unsafe { mem::zeroed() };
    bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, |attr| {
        attr.info.bpf_fd = link.as_raw_fd() as u32;
        attr.info.info_len = size_of_val(&info) as u32;
        attr.info.info = (&raw mut info).expose_provenance() as u64;
    })?;
    // SAFETY: every variant of the union is integers alone, and our pins are XDP links.
    let index = unsafe { info.__bindgen_anon_1.xdp.ifindex };
    Ok((index != 0).then_some(index))
}

/// Takes the program off the device now. Removing the pin alone would do so only some time later.
pub fn detach(pin: &Path) -> io::Result<()> {
    let link = open(pin)?;
    bpf(bpf_cmd::BPF_LINK_DETACH, |attr| attr.link_detach.link_fd = link.as_raw_fd() as u32)?;
    std::fs::remove_file(pin)
}

/// Has the link run a pinned program, from one frame to the next.
pub fn update(pin: &Path, program: &Path) -> io::Result<()> {
    let (link, program) = (open(pin)?, open(program)?);
    let updated = bpf(bpf_cmd::BPF_LINK_UPDATE, |attr| {
        attr.link_update.link_fd = link.as_raw_fd() as u32;
        attr.link_update.__bindgen_anon_1.new_prog_fd = program.as_raw_fd() as u32;
    });
    updated.map(drop)
}

fn open(pin: &Path) -> io::Result<OwnedFd> {
    let path = CString::new(pin.as_os_str().as_bytes())?;
    let fd =
        bpf(bpf_cmd::BPF_OBJ_GET, |attr| attr.__bindgen_anon_4.pathname = path.as_ptr().expose_provenance() as u64)?;
    // SAFETY: the kernel has just made this descriptor for us.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<i32> {
    // SAFETY: the union is integers alone.
    let mut attr: bpf_attr = unsafe { mem::zeroed() };
    fill(&mut attr);
    // SAFETY: the callers keep alive what `attr` points to.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut attr, size_of_val(&attr)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}
