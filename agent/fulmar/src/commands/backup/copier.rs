//! Copying files that are in use. Each is replaced whole by its writer, or is a database that SQLite copies.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use rusqlite::{Connection, OpenFlags};

use super::manifest::{self, Entry, Kind, MAX_ENTRIES, SIDECARS};

const DATABASE_HEADER: &[u8] = b"SQLite format 3\0";
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Copier {
    backup: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
    /// Found and not yet copied, since they can be large.
    databases: BTreeMap<PathBuf, Metadata>,
    /// The one store of grants on which a restore puts a hold. Any other would come back free to sell twice.
    own_store: Option<PathBuf>,
    /// Those others.
    pub foreign_stores: BTreeSet<PathBuf>,
}

impl Copier {
    /// Copies into `backup`, which must exist.
    pub fn new(backup: &Path, own_store: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            backup: backup.canonicalize()?,
            entries: BTreeMap::new(),
            databases: BTreeMap::new(),
            own_store: own_store.map(Path::to_owned),
            foreign_stores: BTreeSet::new(),
        })
    }

    /// Copies a file or a folder, if it exists, and notes the folders and links that lead to it.
    pub fn add(&mut self, path: &Path) -> anyhow::Result<()> {
        // A slash at the end would hide a link.
        let path = &PathBuf::from_iter(path);
        let real = match path.canonicalize() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            real => real.with_context(|| format!("cannot read {path:?}"))?,
        };
        ensure!(!self.backup.starts_with(&real), "the backup would be a part of itself; put it outside {real:?}");
        self.note_way(path).and_then(|()| self.note_way(&real)).with_context(|| format!("cannot read {path:?}"))?;
        self.copy(&real)
    }

    fn note_way(&mut self, path: &Path) -> io::Result<()> {
        for step in path.ancestors().filter(|&step| step != path || step.is_symlink()) {
            let (Some(parent), Some(name)) = (step.parent(), step.file_name()) else { continue };
            let (place, metadata) = (parent.canonicalize()?.join(name), step.symlink_metadata()?);
            let kind = if metadata.is_symlink() { Kind::Link { target: step.canonicalize()? } } else { Kind::Folder };
            self.note(place, kind, &metadata);
        }
        Ok(())
    }

    fn note(&mut self, path: PathBuf, kind: Kind, metadata: &Metadata) {
        let entry = Entry { kind, mode: metadata.mode() & 0o7777, user: metadata.uid(), group: metadata.gid() };
        self.entries.insert(path, entry);
    }

    /// In the order of names, in which a journal's `in-flight.json` comes before the `settled/` to which it moves.
    fn copy(&mut self, path: &Path) -> anyhow::Result<()> {
        ensure!(self.entries.len() < MAX_ENTRIES, "there are more than {MAX_ENTRIES} files by {path:?}; remove some");
        let mut inside = match self.copy_one(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            inside => inside.with_context(|| format!("cannot copy {path:?} into {:?}", self.backup))?,
        };
        inside.sort();
        inside.iter().try_for_each(|path| {
            let is_new_link = path.is_symlink() && !self.entries.contains_key(path);
            if is_new_link { self.add(path) } else { self.copy(path) }
        })
    }

    /// Returns what a folder holds.
    fn copy_one(&mut self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let metadata = path.symlink_metadata()?;
        if metadata.is_dir() {
            self.note(path.to_owned(), Kind::Folder, &metadata);
            return fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect();
        }
        if metadata.is_file() && !is_passing(path) && !self.entries.contains_key(path) {
            let (mut file, mut header) = (File::open(path)?, Vec::new());
            (&mut file).take(DATABASE_HEADER.len() as u64).read_to_end(&mut header)?;
            if header != DATABASE_HEADER {
                io::copy(&mut header.as_slice().chain(file), &mut self.create(path)?)?;
                self.finish_file(path, &metadata)?;
            } else if self.is_foreign_store(path) {
                self.foreign_stores.insert(path.to_owned());
            } else {
                self.databases.insert(path.to_owned(), metadata);
            }
        }
        Ok(Vec::new())
    }

    fn is_foreign_store(&self, database: &Path) -> bool {
        database.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"grants-"))
            && !self.own_store.iter().flat_map(fs::canonicalize).any(|own| own == database)
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        let copy = manifest::place(&self.backup, path);
        DirBuilder::new().recursive(true).mode(0o700).create(copy.with_file_name(""))?;
        File::options().write(true).create_new(true).mode(0o600).open(copy)
    }

    fn finish_file(&mut self, path: &Path, metadata: &Metadata) -> io::Result<()> {
        let sha256 = manifest::hash(&manifest::place(&self.backup, path))?;
        self.note(path.to_owned(), Kind::File { sha256 }, metadata);
        Ok(())
    }

    /// Copies the databases found so far, each as of one moment.
    pub fn copy_databases(&mut self) -> anyhow::Result<()> {
        for (path, metadata) in std::mem::take(&mut self.databases) {
            self.copy_database(&path, &metadata).with_context(|| {
                format!("cannot copy the database {path:?}; if it is the store of a `fulmar ledger`, stop that first")
            })?;
        }
        Ok(())
    }

    fn copy_database(&mut self, path: &Path, metadata: &Metadata) -> anyhow::Result<()> {
        self.create(path)?;
        // A reader may have to roll back what a killed writer left.
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(PATIENCE)?;
        let copy = manifest::place(&self.backup, path);
        connection.execute("VACUUM INTO ?", [copy.to_str().context("its path is not UTF-8")?])?;
        Ok(self.finish_file(path, metadata)?)
    }

    /// Returns what was copied, once that is on the disk.
    pub fn finish(mut self) -> anyhow::Result<BTreeMap<PathBuf, Entry>> {
        self.copy_databases()?;
        nix::unistd::syncfs(File::open(&self.backup)?).with_context(|| format!("cannot write {:?}", self.backup))?;
        Ok(self.entries)
    }
}

/// Locks, drafts, what SQLite has folded into its copy, and a hold, which the manifest carries.
fn is_passing(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == "lock"
        || name.starts_with(".tmp")
        || SIDECARS.iter().chain(&[".lock", ".hold"]).any(|end| name.ends_with(end))
}
