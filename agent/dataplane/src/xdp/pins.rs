//! One router's folder in the BPF file system, which keeps its program attached and its state alive.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use aya::maps::MapInfo;
use nix::mount::{MsFlags, mount};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::maps::{PINNED, PinnedMap};
use super::{XdpError, egress, link};

const USUAL_MOUNT: &str = "/sys/fs/bpf";
const LINK_PREFIX: &str = "xdp_link_";

/// The pins of one router.
pub struct Pins {
    dir: PathBuf,
}

fn at(path: &Path) -> impl Fn(io::Error) -> XdpError {
    move |cause| XdpError::Pin { path: path.to_owned(), cause }
}

impl Pins {
    /// The pins under `root` of the router that is known on this machine as `instance`. Touches nothing.
    pub fn new(root: &Path, instance: &str) -> Self {
        Self { dir: root.join(instance) }
    }

    /// Makes the folder. Like `ip` and `bpftool`, it mounts the file system in its usual place if nobody has.
    pub(crate) fn create(&self) -> Result<(), XdpError> {
        let on_bpffs = || {
            let nearest = self.dir.ancestors().find_map(|dir| statfs(dir).ok());
            nearest.is_some_and(|found| found.filesystem_type() == BPF_FS_MAGIC)
        };
        if !on_bpffs() {
            let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
            if !self.dir.starts_with(USUAL_MOUNT)
                || mount(Some("bpf"), USUAL_MOUNT, Some("bpf"), flags, Some("mode=700")).is_err()
            {
                return Err(XdpError::NotBpffs(self.dir.parent().unwrap_or(&self.dir).to_owned()));
            }
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir).map_err(at(&self.dir))
    }

    /// Where a map is pinned. Aya would reuse a pin of any shape, so one of the wrong shape goes first.
    pub(crate) fn prepare_map(&self, map: &PinnedMap) -> Result<PathBuf, XdpError> {
        let path = self.map_path(map);
        if let Ok(pinned) = MapInfo::from_pin(&path)
            && (pinned.value_size() as usize, pinned.max_entries()) != (map.value_size, map.entries)
        {
            tracing::warn!(map = map.name, "a pinned map has another layout, and starts afresh");
            fs::remove_file(&path).map_err(at(&path))?;
        }
        Ok(path)
    }

    fn map_path(&self, map: &PinnedMap) -> PathBuf {
        self.dir.join(format!("map_{}_v{}", map.name, map.version))
    }

    pub(crate) fn link_path(&self, device: u32) -> PathBuf {
        self.dir.join(format!("{LINK_PREFIX}{device}"))
    }

    fn entries(&self, prefix: &str) -> Result<Vec<PathBuf>, XdpError> {
        let entries = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(at(&self.dir))?,
        };
        let wanted = entries.into_iter().filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        Ok(wanted.map(|entry| entry.path()).collect())
    }

    /// The pinned links by the index of their device. Removes those whose device is gone.
    pub(crate) fn live_links(&self) -> Result<BTreeMap<u32, PathBuf>, XdpError> {
        let mut links = BTreeMap::new();
        for pin in self.entries(LINK_PREFIX)? {
            match link::device(&pin).map_err(at(&pin))? {
                Some(device) => drop(links.insert(device, pin)),
                None => fs::remove_file(&pin).map_err(at(&pin))?,
            }
        }
        Ok(links)
    }

    /// Whether the router is on any device, as far as this process may see.
    pub fn is_attached(&self) -> bool {
        self.live_links().is_ok_and(|links| !links.is_empty())
    }

    pub(crate) fn detach(&self, device: u32) -> Result<(), XdpError> {
        egress::detach(device);
        let pin = self.link_path(device);
        link::detach(&pin).map_err(at(&pin))
    }

    /// Removes the maps of other layout versions, once no program of ours uses them.
    pub(crate) fn remove_old_maps(&self) -> Result<(), XdpError> {
        let mut old = self.entries("map_")?;
        old.retain(|pin| PINNED.iter().all(|map| self.map_path(map) != *pin));
        old.iter().try_for_each(|pin| fs::remove_file(pin).map_err(at(pin)))
    }

    /// Detaches the router from every device and removes its state. Returns how many devices it was on.
    pub fn remove(&self) -> Result<usize, XdpError> {
        let links = self.live_links()?;
        links.keys().try_for_each(|&device| self.detach(device))?;
        match fs::remove_dir_all(&self.dir) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(&self.dir)(error)),
            _ => Ok(links.len()),
        }
    }

    /// Removes the state unless the router is attached somewhere.
    pub(crate) fn remove_if_detached(&self) -> Result<(), XdpError> {
        if self.live_links()?.is_empty() { self.remove().map(drop) } else { Ok(()) }
    }

    /// Removes the pins of other routers whose every device is gone, as when their network namespace was deleted.
    /// Nothing else would ever free their memory.
    pub(crate) fn remove_orphans(&self) {
        let neighbours = self.dir.parent().and_then(|root| fs::read_dir(root).ok());
        for other in neighbours.into_iter().flatten().flatten().map(|entry| Self { dir: entry.path() }) {
            let links = other.entries(LINK_PREFIX).unwrap_or_default();
            if other.dir != self.dir
                && !links.is_empty()
                && links.iter().all(|pin| matches!(link::device(pin), Ok(None)))
            {
                // Another router that is starting may be at the same work.
                let _ = other.remove();
            }
        }
    }
}
