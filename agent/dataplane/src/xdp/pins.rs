//! One router's or guard's folder in the BPF file system, which keeps its program attached and its state alive.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use aya::maps::MapInfo;
use aya::pin::PinError;
use nix::mount::{MsFlags, mount};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::maps::PinnedMap;
use super::qdisc::MARK_PREFIX;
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

    /// The folders under `root` that an agent made. Whatever else is there is somebody else's.
    pub(super) fn under(root: &Path) -> io::Result<Vec<Self>> {
        let folders = fs::read_dir(root)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        Ok(folders.map(|entry| Self { dir: entry.path() }).filter(|pins| pins.namespace().is_some()).collect())
    }

    /// The cookie of its network namespace, if the folder's name has the form `COOKIE-ID-HEX` or that and `-piskes`.
    pub(super) fn namespace(&self) -> Option<u64> {
        let name = self.dir.file_name()?.to_str()?;
        let (cookie, rest) = name.strip_suffix("-piskes").unwrap_or(name).split_once('-')?;
        u64::from_str_radix(rest.rsplit_once('-')?.1, 16).and(cookie.parse()).ok()
    }

    /// Whether it is empty or has one of our maps. A name is no proof, since a date has the same form.
    pub(super) fn looks_ours(&self) -> Result<bool, XdpError> {
        let version =
            |pin: &Path| pin.file_name()?.to_str()?.strip_prefix("map_")?.rsplit_once("_v")?.1.parse::<u32>().ok();
        let all = self.entries("")?;
        Ok(all.is_empty() || all.iter().any(|pin| version(pin).is_some()))
    }

    pub(super) fn is_on_bpffs(path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|dir| statfs(dir).ok());
        nearest.is_some_and(|found| found.filesystem_type() == BPF_FS_MAGIC)
    }

    /// Makes the folder, and keeps others from sweeping it away until the file is closed.
    pub(crate) fn occupy(&self) -> Result<File, XdpError> {
        loop {
            self.create()?;
            let folder = File::open(&self.dir).and_then(|folder| folder.lock_shared().map(|()| folder));
            match folder.and_then(|folder| Ok((folder.metadata()?.nlink(), folder))) {
                // A sweep was under way.
                Ok((0, _)) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                outcome => return outcome.map(|(_, folder)| folder).map_err(at(&self.dir)),
            }
        }
    }

    /// Keeps its agent from starting until the file is closed. There is none if the agent runs.
    pub(super) fn try_seize(&self) -> io::Result<Option<File>> {
        let folder = File::open(&self.dir)?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(folder)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Pins something in place of whatever has that path, so that one or the other is always there.
    pub(super) fn pin_over(
        &self,
        path: &Path,
        pin: impl FnOnce(&Path) -> Result<(), PinError>,
    ) -> Result<(), XdpError> {
        let draft = self.dir.join("draft");
        let _ = fs::remove_file(&draft);
        pin(&draft).map_err(XdpError::kernel("pin a program"))?;
        fs::rename(&draft, path).map_err(at(path))
    }

    /// Makes the folder. Like `ip` and `bpftool`, it mounts the file system in its usual place if nobody has.
    fn create(&self) -> Result<(), XdpError> {
        if !Self::is_on_bpffs(&self.dir) {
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

    /// The indexes of the devices that have an entry with this prefix.
    pub(super) fn devices(&self, prefix: &str) -> Result<BTreeSet<u32>, XdpError> {
        let device = |pin: &PathBuf| pin.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok();
        Ok(self.entries(prefix)?.iter().filter_map(device).collect())
    }

    /// The pinned links by the index of their device. Removes those whose device is gone.
    pub(crate) fn live_links(&self) -> Result<BTreeMap<u32, PathBuf>, XdpError> {
        let mut links = BTreeMap::new();
        for pin in self.entries(LINK_PREFIX)? {
            match link::device(&pin).map_err(at(&pin))? {
                Some(device) if pin == self.link_path(device) => drop(links.insert(device, pin)),
                // A link follows its device into another network namespace, where the index may be another.
                Some(_) => link::detach(&pin).map_err(at(&pin))?,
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
        let once_on = &self.devices(LINK_PREFIX)? | &self.devices(MARK_PREFIX)?;
        let links = self.live_links()?;
        links.keys().try_for_each(|&device| self.release(device))?;
        // Somebody may have detached a link, and left the rest.
        for device in once_on.into_iter().filter(|&device| self.router_on(device).is_none()) {
            egress::ROUTER.detach(device);
            self.leave_qdisc(device, self.guard_on(device).as_ref())?;
        }
        self.remove_folder().map(|()| claims.len() + links.len())
    }

    pub(super) fn remove_folder(&self) -> Result<(), XdpError> {
        match fs::remove_dir_all(&self.dir) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(&self.dir)(error)),
            _ => Ok(()),
        }
    }

    /// Removes the state unless the program is attached somewhere.
    pub(crate) fn remove_if_detached(&self) -> Result<(), XdpError> {
        if self.live_links()?.is_empty() && self.claims()?.is_empty() { self.remove().map(drop) } else { Ok(()) }
    }

    /// Everybody else's folders under the same root.
    pub(super) fn others(&self) -> impl Iterator<Item = Self> {
        let all = self.dir.parent().and_then(|root| Self::under(root).ok());
        all.into_iter().flatten().filter(|other| other.dir != self.dir)
    }

    /// Removes the pins of others whose every device is gone, as when their network namespace was deleted.
    /// Nothing else would ever free their memory.
    pub(crate) fn remove_orphans(&self) {
        let _lock = self.lock();
        for orphan in self.others().filter(Self::is_orphan) {
            if let Ok(Some(_seized)) = orphan.try_seize() {
                let _ = orphan.remove_folder();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_agents_folder_has_a_namespace() {
        let namespace = |name| Pins::new(Path::new("/pins"), name).namespace();
        for ours in ["7-br-1ff0000000110", "7-br1-ff00_0_110-1-1ff0000000110", "7-guard-9a-piskes"] {
            assert_eq!(namespace(ours), Some(7), "{ours}");
        }
        for theirs in ["xdp", "tc", "dispatch-7-12", "7-firewall", "7-my-firewall", "7-piskes", "-a-1"] {
            assert_eq!(namespace(theirs), None, "{theirs}");
        }
    }
}
