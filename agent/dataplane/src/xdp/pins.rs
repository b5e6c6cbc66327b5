//! One router's or guard's folder in the BPF file system, which keeps its program attached and its state alive.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use aya::maps::MapInfo;
use nix::mount::{MsFlags, mount};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::maps::PinnedMap;
use super::{XdpError, egress, link};

const USUAL_MOUNT: &str = "/sys/fs/bpf";
pub(super) const LINK_PREFIX: &str = "xdp_link_";

/// The pins of one router or guard.
pub struct Pins {
    pub(super) dir: PathBuf,
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> XdpError {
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

    pub(super) fn map_path(&self, map: &PinnedMap) -> PathBuf {
        self.dir.join(format!("map_{}_v{}", map.name, map.version))
    }

    pub(crate) fn link_path(&self, device: u32) -> PathBuf {
        self.dir.join(format!("{LINK_PREFIX}{device}"))
    }

    pub(super) fn entries(&self, prefix: &str) -> Result<Vec<PathBuf>, XdpError> {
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
        egress::ROUTER.detach(device);
        let pin = self.link_path(device);
        link::detach(&pin).map_err(at(&pin))
    }

    /// Removes the maps of other layout versions, once no program of ours uses them.
    pub(crate) fn remove_old_maps(&self, current: &[PinnedMap]) -> Result<(), XdpError> {
        let mut old = self.entries("map_")?;
        old.retain(|pin| current.iter().all(|map| self.map_path(map) != *pin));
        old.iter().try_for_each(|pin| fs::remove_file(pin).map_err(at(pin)))
    }

    /// Keeps everybody else from moving links until the file is closed. There is none if nothing was ever pinned.
    pub(crate) fn lock(&self) -> Result<Option<File>, XdpError> {
        let root = self.dir.parent().unwrap_or(&self.dir);
        match File::open(root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => file.and_then(|file| file.lock().map(|()| Some(file))).map_err(at(root)),
        }
    }

    /// Detaches the router or guard from every device and removes its state. Returns how many devices it was on.
    pub fn remove(&self) -> Result<usize, XdpError> {
        if !self.dir.try_exists().map_err(at(&self.dir))? {
            return Ok(0);
        }
        let _lock = self.lock()?;
        let claims = self.claims()?;
        claims.iter().try_for_each(|&device| self.disclaim(device))?;
        let links = self.live_links()?;
        links.keys().try_for_each(|&device| self.release(device))?;
        match fs::remove_dir_all(&self.dir) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(&self.dir)(error)),
            _ => Ok(claims.len() + links.len()),
        }
    }

    /// Removes the state unless the program is attached somewhere.
    pub(crate) fn remove_if_detached(&self) -> Result<(), XdpError> {
        if self.live_links()?.is_empty() && self.claims()?.is_empty() { self.remove().map(drop) } else { Ok(()) }
    }

    /// Everybody else's folders under the same root.
    pub(super) fn others(&self) -> impl Iterator<Item = Self> {
        let entries = self.dir.parent().and_then(|root| fs::read_dir(root).ok()).into_iter().flatten().flatten();
        entries.map(|entry| Self { dir: entry.path() }).filter(|other| other.dir != self.dir)
    }

    /// Removes the pins of others whose every device is gone, as when their network namespace was deleted.
    /// Nothing else would ever free their memory.
    pub(crate) fn remove_orphans(&self) {
        let _lock = self.lock();
        for orphan in self.others().filter(Self::is_orphan) {
            let _ = fs::remove_dir_all(&orphan.dir);
        }
    }
}
