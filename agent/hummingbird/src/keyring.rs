//! Which master key a reservation derives from, as the AS's files say at this moment.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fulmar_keys::file::{FileError, Problem};
use fulmar_keys::{KeyError, KeyRecord, MasterKeys};
use fulmar_wire::{IsdAs, UnixTime};

use crate::Store;

/// The master key was not changed.
#[derive(Debug, thiserror::Error)]
pub enum RotateError {
    /// There are two key files, so one change at a time.
    #[error("the last change of master key is not over, and master1.key is in use until {0}; try again after that")]
    UnderWay(UnixTime),
    /// A key file could not be read or written.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The store or a record could not be.
    #[error(transparent)]
    File(#[from] FileError),
}

/// An AS's key files, with the records and the store that say when one key takes over from the other.
#[derive(Clone, Debug)]
pub struct Keyring {
    config_dir: PathBuf,
    stored: PathBuf,
    store: Store,
}

impl Keyring {
    /// The keys of `isd_as` in `config_dir`, for the router or issuer whose state is in `state_dir`.
    pub fn new(config_dir: &Path, state_dir: &Path, isd_as: IsdAs) -> Self {
        let (stored, store) = (KeyRecord::path(state_dir, isd_as), Store::new(state_dir, isd_as));
        Self { config_dir: config_dir.to_owned(), stored, store }
    }

    /// The record for `keys`: the one that came with them, or else what follows from the stored one or from `known`.
    pub fn record(&self, keys: &MasterKeys, known: Option<&KeyRecord>, now: UnixTime) -> Result<KeyRecord, FileError> {
        if let Some(record) = KeyRecord::beside(keys, &self.config_dir)? {
            return Ok(record);
        }
        let stored = KeyRecord::load(&self.stored)?;
        if !stored.as_ref().or(known).is_some_and(|before| before.is_followed_by(keys)) {
            return Ok(KeyRecord::follow(stored.as_ref().or(known), keys, now));
        }
        // The files were changed by hand. The first to see that settles the time for all who share this folder.
        let lock = self.store.lock();
        let stored = KeyRecord::load(&self.stored)?;
        let record = KeyRecord::follow(stored.as_ref().or(known), keys, self.last_start(now)?);
        // Who cannot write here gives out nothing either.
        if lock.is_ok() {
            record.save(&self.stored)?;
        }
        Ok(record)
    }

    /// Reads the keys afresh. Call it once a reservation is in the store: any later change then begins after its start.
    pub fn load(&self, now: UnixTime) -> Result<(MasterKeys, KeyRecord), KeyError> {
        let keys = MasterKeys::load(&self.config_dir)?;
        let record = self.record(&keys, None, now)?;
        Ok((keys, record))
    }

    /// Makes a new master key, and returns the first start that derives from it: at least `after` from now, and later
    /// than that of every reservation given out.
    pub fn rotate(&self, after: Duration, now: UnixTime) -> Result<UnixTime, RotateError> {
        // A change by hand is settled first, as that takes the lock too.
        self.load(now)?;
        let _lock = self.store.lock()?;
        let old = MasterKeys::load(&self.config_dir)?;
        let stored = KeyRecord::load(&self.stored)?;
        let before =
            KeyRecord::beside(&old, &self.config_dir)?.unwrap_or_else(|| KeyRecord::follow(stored.as_ref(), &old, now));
        if let Some(end) = before.change_ends().filter(|&end| now < end) {
            return Err(RotateError::UnderWay(end));
        }
        let new = MasterKeys { master0: MasterKeys::generate()?.master0, master1: old.master0 };
        let last_start = self.last_start(now)?.max(now + after);
        let record = KeyRecord::follow(Some(&before), &new, last_start);
        let beside = KeyRecord::path_beside(&self.config_dir);
        let files = ["master0.key", "master1.key"].map(|name| beside.with_file_name(name));
        let unwritable = |path: &Path, error| FileError { path: path.to_owned(), problem: Problem::Write(error) };
        let access = fs::metadata(&files[0]).map_err(|error| unwritable(&files[0], error))?;
        // The record counts only once both keys match it, so the last write makes the change.
        record.save(&beside)?;
        new.replace(&self.config_dir)?;
        // The routers and the control service may run as another user than this command.
        for file in files.iter().chain([&beside]) {
            chown(file, Some(access.uid()), Some(access.gid()))
                .and_then(|()| fs::set_permissions(file, access.permissions()))
                .map_err(|error| unwritable(file, error))?;
        }
        Ok(UnixTime::from_secs(last_start.as_secs() + 1))
    }

    fn last_start(&self, now: UnixTime) -> Result<UnixTime, FileError> {
        Ok(self.store.latest_start(now)?.map_or(now, |latest| latest.max(now)))
    }
}
