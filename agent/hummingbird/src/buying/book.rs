//! A buyer's purchases on disk, with the secrets that open their deliveries.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, Problem};
use serde::{Deserialize, Serialize};

use super::Purchase;
use crate::sealed::DeliveryKey;

const FORMAT: JsonFormat =
    JsonFormat { name: "list of purchases", version: 1, limit: 64 << 20, access: Access::Private };
const LOCK_POLL: Duration = Duration::from_millis(10);
/// A holder waits for nothing but the chain, whose calls time out.
const LOCK_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub purchase: Purchase,
    pub key: DeliveryKey,
    /// Where its reservation files go.
    pub folder: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
struct Content {
    records: Vec<Record>,
}

/// The records, which nobody else changes while this exists.
pub(super) struct Book {
    pub records: Vec<Record>,
    /// Canonical, so that it is the same for everyone who opens the book.
    pub file: PathBuf,
    _lock: File,
}

/// Makes a folder that only its owner can enter, if there is none, and returns its canonical path.
pub(super) fn make_folder(folder: &Path) -> Result<PathBuf, FileError> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| folder.canonicalize());
    made.map_err(|error| FileError { path: folder.to_owned(), problem: Problem::Write(error) })
}

impl Book {
    /// Needs no lock, as the file is only ever replaced whole.
    pub fn read(file: &Path) -> Result<Vec<Record>, FileError> {
        match FORMAT.load::<Content>(file) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            outcome => Ok(outcome?.records),
        }
    }

    pub async fn open(folder: &Path, name: &str) -> Result<Self, FileError> {
        let file = make_folder(folder)?.join(name);
        let path = file.with_extension("lock");
        let lock = lock(&path).await.map_err(|error| FileError { path, problem: Problem::Write(error) })?;
        Ok(Self { records: Self::read(&file)?, file, _lock: lock })
    }

    pub fn find(&self, name: &str) -> Option<&Record> {
        self.records.iter().find(|record| record.purchase.name == name)
    }

    /// Adds a record, or replaces the one of its name.
    pub fn put(&mut self, record: Record) {
        match self.records.iter_mut().find(|known| known.purchase.name == record.purchase.name) {
            Some(known) => *known = record,
            None => self.records.push(record),
        }
    }

    pub fn save(&self) -> Result<(), FileError> {
        FORMAT.save(&self.file, &Content { records: self.records.clone() }, Existing::Replace)
    }
}

async fn lock(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).open(path)?;
    let waiting = async {
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                outcome => return outcome,
            }
        }
    };
    let locked = tokio::time::timeout(LOCK_TIMEOUT, waiting).await;
    locked.map_err(|_| io::Error::other("another process has held it for five minutes"))??;
    Ok(file)
}
