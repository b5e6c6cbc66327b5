//! Removing a lab, however far it was built. It goes by what is in the directory, and runs no other program.

use std::fs;
use std::path::Path;

use nix::errno::Errno;
use nix::mount::{MntFlags, umount2};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::error::{Doing, Error};
use super::layout::Layout;
use super::netns::Netns;
use super::process;

pub(super) fn remove(layout: &Layout) -> Result<(), Error> {
    let mount_points = fs::read_dir(layout.namespaces()).into_iter().flatten().flatten();
    let namespaces: Vec<_> = mount_points.map(|entry| Netns::at(entry.path())).collect();
    // A namespace lives as long as a process in it, and one may have forked while the others were being ended.
    while end_processes(&namespaces)? > 0 {}
    unmount(&layout.pins())?;
    namespaces.iter().try_for_each(|netns| unmount(netns.path()))?;
    fs::remove_dir_all(layout.root()).doing(format_args!("remove {}", layout.root().display()))
}

fn end_processes(namespaces: &[Netns]) -> Result<usize, Error> {
    let entries = fs::read_dir("/proc").doing("list processes")?.flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    let mut ended = 0;
    for pid in pids.filter(|&pid| pid != Pid::this()) {
        if let Some(netns) = Netns::holding(namespaces, pid) {
            process::end(netns, pid, Signal::SIGKILL)?;
            ended += 1;
        }
    }
    Ok(ended)
}

fn unmount(path: &Path) -> Result<(), Error> {
    match umount2(path, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW) {
        // `up` did not get as far as making or mounting it.
        Err(Errno::ENOENT | Errno::EINVAL) => Ok(()),
        unmounted => unmounted.doing(format_args!("unmount {}", path.display())),
    }
}
