//! The book on disk, shared by every process that issues reservations for the AS.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, Problem};
use fulmar_wire::{IsdAs, UnixTime};

use crate::Book;

const FORMAT: JsonFormat = JsonFormat { name: "grant store", version: 1, limit: 64 << 20, access: Access::Private };

/// The one record of what an AS has granted.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    file: PathBuf,
}

impl Store {
    /// The store of `isd_as` in `state_dir`. Nothing is created until something is granted.
    pub fn new(state_dir: &Path, isd_as: IsdAs) -> Self {
        let name = format!("grants-{isd_as}.json").replace(':', "_");
        Self { folder: state_dir.to_owned(), file: state_dir.join(name) }
    }

    /// The file that holds it.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The grants that have not ended by `now`. It needs no lock, as the file is only ever replaced whole.
    pub fn read(&self, now: UnixTime) -> Result<Book, FileError> {
        let mut book = match FORMAT.load(&self.file) {
            Err(error) if error.is_not_found() => Book::default(),
            outcome => outcome?,
        };
        book.prune(now);
        Ok(book)
    }

    /// Changes the book, while other processes wait. The change is on disk when this returns, or was not made at all.
    pub fn update<T, E: From<FileError>>(
        &self,
        now: UnixTime,
        change: impl FnOnce(&mut Book) -> Result<T, E>,
    ) -> Result<T, E> {
        // The lock has a file of its own because the book's is replaced.
        let lock_path = self.file.with_extension("lock");
        let _lock =
            self.lock(&lock_path).map_err(|error| FileError { path: lock_path, problem: Problem::Write(error) })?;
        let mut book = self.read(now)?;
        let outcome = change(&mut book)?;
        FORMAT.save(&self.file, &book, Existing::Replace)?;
        Ok(outcome)
    }

    fn lock(&self, path: &Path) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let file = File::options().create(true).append(true).mode(0o600).open(path)?;
        file.lock()?;
        Ok(file)
    }
}
