//! Files that are written aside, and take their places only once all of them are known to be good.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fulmar_keys::file::{FileError, Problem};
use tempfile::TempDir;

/// The next content of a folder. Dropping it leaves the folder as it was.
#[derive(Debug)]
pub struct Draft {
    // Dropped in this order, so that the folder is empty by the time it is removed.
    aside: TempDir,
    out: Folder,
}

/// A folder that is locked against other drafts, and removed if it was made for nothing.
#[derive(Debug)]
struct Folder {
    path: PathBuf,
    is_new: bool,
    _lock: File,
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_new {
            // It fails when there is something in it, which is then to stay.
            _ = fs::remove_dir(&self.path);
        }
    }
}

impl Draft {
    /// Begins the next content of `out`, which need not exist.
    pub fn begin(out: &Path) -> Result<Self, FileError> {
        let begin = || {
            let is_new = !fs::exists(out)?;
            private_dirs().create(out)?;
            let lock = File::open(out)?;
            lock.lock()?;
            let out = Folder { path: out.to_owned(), is_new, _lock: lock };
            let aside = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(&out.path)?;
            Ok(Self { aside, out })
        };
        begin().map_err(unwritable(out))
    }

    /// Where to write the files, laid out as they are to be in the folder.
    pub fn path(&self) -> &Path {
        self.aside.path()
    }

    /// Makes a folder in the draft.
    pub fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf, FileError> {
        let folder = self.path().join(name);
        private_dirs().create(&folder).map_err(unwritable(&folder))?;
        Ok(folder)
    }

    /// Moves the files into the folder in the order of their names, and returns those that are new or differ.
    pub fn commit(self) -> Result<Vec<PathBuf>, FileError> {
        let mut changed = Vec::new();
        self.compare(Path::new(""), &mut changed)?;
        changed.sort();
        for file in &changed {
            let target = self.out.path.join(file);
            (private_dirs().create(target.with_file_name("")))
                .and_then(|()| fs::rename(self.path().join(file), &target))
                .map_err(unwritable(&target))?;
        }
        Ok(changed)
    }

    /// Reading every file first also finds whatever stands in the way, before anything has moved.
    fn compare(&self, name: &Path, changed: &mut Vec<PathBuf>) -> Result<(), FileError> {
        let (drafted, target) = (self.path().join(name), self.out.path.join(name));
        if drafted.is_dir() {
            for entry in fs::read_dir(&drafted).map_err(unwritable(&drafted))? {
                self.compare(&name.join(entry.map_err(unwritable(&drafted))?.file_name()), changed)?;
            }
            return Ok(());
        }
        let old = match fs::read(&target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            outcome => Some(outcome.map_err(unwritable(&target))?),
        };
        if old != Some(fs::read(&drafted).map_err(unwritable(&drafted))?) {
            changed.push(name.to_owned());
        }
        Ok(())
    }
}

fn private_dirs() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700);
    builder
}

pub(super) fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |error| FileError { path: path.to_owned(), problem: Problem::Write(error) }
}
