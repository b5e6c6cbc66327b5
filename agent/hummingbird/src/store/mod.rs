//! The book on disk, shared by every process that issues reservations for the AS.

mod database;
mod hold;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, Problem};
use fulmar_wire::{IsdAs, UnixTime};

use self::database::Database;
use crate::Book;

const NAME: &str = "grant store";
/// Version 1 was one JSON file.
const FIRST: JsonFormat = JsonFormat { name: NAME, version: 1, limit: 64 << 20, access: Access::Private };
/// Version 2 leaves a note in that file's place, so that an older Fulmar refuses to grant and does not start afresh.
const NOTE: JsonFormat = JsonFormat { version: database::VERSION, ..FIRST };

/// The one record of what an AS has granted and sold.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    file: PathBuf,
    /// The book stays in memory between updates, which read only what others have added.
    open: Arc<Mutex<Option<Database>>>,
}

impl Store {
    /// The store of `isd_as` in `state_dir`. Nothing is created until something is granted.
    pub fn new(state_dir: &Path, isd_as: IsdAs) -> Self {
        let name = format!("grants-{isd_as}.sqlite").replace(':', "_");
        Self { folder: state_dir.to_owned(), file: state_dir.join(name), open: Arc::default() }
    }

    /// The file that holds it.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// All that has not ended by `now`.
    pub fn read(&self, now: UnixTime) -> Result<Book, FileError> {
        self.look(now, |database| database.into_book(now), |book| book)
    }

    /// The latest start of a reservation that has not ended by `now`, or of any that a hold stands for.
    pub fn latest_start(&self, now: UnixTime) -> Result<Option<UnixTime>, FileError> {
        let known = self.look(now, |database| database.latest_start(now), |book| book.latest_start())?;
        Ok(known.max(self.held_until(now)?))
    }

    /// Changes the book, while other processes wait. The change is on disk when this returns, or was not made at all.
    pub fn update<T, E: From<FileError>>(
        &self,
        now: UnixTime,
        change: impl FnOnce(&mut Book) -> Result<T, E>,
    ) -> Result<T, E> {
        let _lock = self.lock()?;
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        // It is put back only if memory and disk still agree.
        let mut database = open.take().map_or_else(|| self.create(), Ok)?;
        let book = database.catch_up(now).map_err(|problem| self.error(problem))?;
        book.held_until = self.held_until(now)?;
        let outcome = change(book);
        if outcome.is_ok() {
            database.commit(now).map_err(|problem| self.error(problem))?;
        }
        *open = database.is_saved().then_some(database);
        outcome
    }

    /// Keeps every update waiting, this process's too, until the file is dropped.
    pub fn lock(&self) -> Result<File, FileError> {
        let path = self.file.with_extension("lock");
        let file = self.touch(&path)?;
        file.lock().map_err(|error| FileError { path, problem: Problem::Write(error) })?;
        Ok(file)
    }

    /// Opens a file in the store's folder, for the owner only, and makes both if need be.
    pub(crate) fn touch(&self, path: &Path) -> Result<File, FileError> {
        (DirBuilder::new().recursive(true).mode(0o700).create(&self.folder))
            .and_then(|()| File::options().create(true).append(true).mode(0o600).open(path))
            .map_err(|error| FileError { path: path.to_owned(), problem: Problem::Write(error) })
    }

    /// Reads whichever version is there, and writes nothing.
    fn look<T>(
        &self,
        now: UnixTime,
        in_database: impl FnOnce(Database) -> Result<T, Problem>,
        in_book: impl FnOnce(Book) -> T,
    ) -> Result<T, FileError> {
        match self.first_version()? {
            Some(mut book) => {
                book.prune(now);
                Ok(in_book(book))
            }
            None => Database::open(&self.file).and_then(in_database).map_err(|problem| self.error(problem)),
        }
    }

    /// The note is written last, so until then version 1 is the store, and a migration that was cut short starts over.
    fn create(&self) -> Result<Database, FileError> {
        let Some(book) = self.first_version()? else {
            return Database::open(&self.file).map_err(|problem| self.error(problem));
        };
        // Closing a file drops the process's SQLite locks on it, so one that exists is left alone.
        if !self.file.exists() {
            self.touch(&self.file)?;
        }
        let database = Database::create(&self.file, book.grants()).map_err(|problem| self.error(problem))?;
        let note = serde_json::json!({ "moved_to": self.file.file_name().map(|name| name.to_string_lossy()) });
        NOTE.save(&self.file.with_extension("json"), &note, Existing::Replace)?;
        Ok(database)
    }

    /// The book, empty if there is no store at all, unless it is in the database.
    fn first_version(&self) -> Result<Option<Book>, FileError> {
        match FIRST.load(&self.file.with_extension("json")) {
            Ok(book) => Ok(Some(book)),
            Err(error) if error.is_not_found() => {
                Ok((!self.file.exists() || Database::is_blank(&self.file)).then(Book::default))
            }
            Err(FileError { problem: Problem::Version { found, .. }, .. }) if found == NOTE.version => Ok(None),
            Err(FileError { path, problem: Problem::Version { name, found, .. } }) => {
                Err(FileError { path, problem: Problem::Version { name, found, known: NOTE.version } })
            }
            Err(error) => Err(error),
        }
    }

    fn error(&self, problem: Problem) -> FileError {
        FileError { path: self.file.clone(), problem }
    }
}
