//! The level-1 keys of other ASes, and when each is next fetched, in an SQLite file.

use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use fulmar_keys::drkey::{Epoch, Key, Protocol};
use fulmar_wire::{IsdAs, UnixTime};
use rusqlite::{Connection, OptionalExtension, params};

use super::Error;

const VERSION: u32 = 1;
/// A power cut may lose the last keys, which are then fetched again.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;";
const SCHEMA: &str = "
    CREATE TABLE keys (src INTEGER, protocol INTEGER, epoch INTEGER, key BLOB NOT NULL,
        PRIMARY KEY (epoch, src, protocol)) WITHOUT ROWID;
    CREATE TABLE wants (src INTEGER, protocol INTEGER, used INTEGER NOT NULL, due INTEGER NOT NULL,
        failures INTEGER NOT NULL, PRIMARY KEY (src, protocol)) WITHOUT ROWID;
    CREATE INDEX wants_by_due ON wants (due);";
/// The most keys that are kept. Past it, keys are still fetched and served.
const CAPACITY: u64 = 4_000_000;
/// How stale the time of last use may get, in seconds, so that most requests write nothing.
const USE_STEP: u32 = 3600;

/// The level-1 keys that one AS gives us for one protocol, epoch after epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Series {
    /// The AS that derives them.
    pub src: IsdAs,
    /// The protocol.
    pub protocol: Protocol,
}

impl Series {
    const fn columns(self) -> (i64, u16) {
        (self.src.0.cast_signed(), self.protocol.0)
    }
}

/// A series whose time to be fetched has come.
pub(super) struct Due {
    pub series: Series,
    pub used: UnixTime,
    pub failures: u32,
}

/// The file.
pub struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
    keys: AtomicU64,
}

impl Store {
    /// Opens or creates the store of the AS `local`, for the owner only.
    pub fn open(state_dir: &Path, local: IsdAs) -> Result<Self, Error> {
        let path = state_dir.join(format!("key-server-{local}.sqlite").replace(':', "_"));
        let open = || -> Result<_, Box<dyn std::error::Error>> {
            DirBuilder::new().recursive(true).mode(0o700).create(state_dir)?;
            OpenOptions::new().create(true).append(true).mode(0o600).open(&path)?;
            let connection = Connection::open(&path)?;
            match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
                0 => connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;"))?,
                VERSION => {}
                other => Err(format!("it is of version {other}, and this Fulmar reads version {VERSION}"))?,
            }
            connection.execute_batch(SETTINGS)?;
            Ok((connection.query_row("SELECT count(*) FROM keys", [], |row| row.get::<_, u32>(0))?, connection))
        };
        match open() {
            Ok((keys, connection)) => Ok(Self { path, connection: connection.into(), keys: u64::from(keys).into() }),
            Err(cause) => Err(Error::Store { path, cause: cause.to_string() }),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        work(&self.connection.lock().unwrap_or_else(PoisonError::into_inner))
            .map_err(|cause| Error::Store { path: self.path.clone(), cause: cause.to_string() })
    }

    fn change(&self, sql: &str, values: impl rusqlite::Params) -> Result<u64, Error> {
        self.with(|connection| connection.prepare_cached(sql)?.execute(values)).map(|rows| rows as u64)
    }

    /// How many keys it holds.
    pub fn count(&self) -> u64 {
        self.keys.load(Relaxed)
    }

    /// A key, if it holds it.
    pub fn get(&self, series: Series, epoch: Epoch) -> Result<Option<Key>, Error> {
        let ((src, protocol), sql) =
            (series.columns(), "SELECT key FROM keys WHERE (epoch, src, protocol) = (?, ?, ?)");
        self.with(|connection| {
            let mut query = connection.prepare_cached(sql)?;
            query.query_row(params![epoch.begin, src, protocol], |row| row.get(0).map(Key::from_bytes)).optional()
        })
    }

    /// Keeps a key.
    pub fn put(&self, series: Series, epoch: Epoch, key: &Key) -> Result<(), Error> {
        if self.count() < CAPACITY {
            let ((src, protocol), sql) = (series.columns(), "INSERT OR IGNORE INTO keys VALUES (?, ?, ?, ?)");
            self.keys.fetch_add(self.change(sql, params![src, protocol, epoch.begin, key.expose()])?, Relaxed);
        }
        Ok(())
    }

    /// Notes that a series is in use. A new one is due at once.
    pub fn note_use(&self, series: Series, now: UnixTime) -> Result<(), Error> {
        let sql =
            "INSERT INTO wants VALUES (?1, ?2, ?3, 0, 0) ON CONFLICT DO UPDATE SET used = ?3 WHERE used < ?3 - ?4";
        let (src, protocol) = series.columns();
        self.change(sql, params![src, protocol, now.wire_secs(), USE_STEP]).map(drop)
    }

    /// Makes a series due at once, without counting that as a use.
    pub(super) fn want_now(&self, series: Series) -> Result<(), Error> {
        let sql = "INSERT INTO wants VALUES (?, ?, 0, 0, 0) ON CONFLICT DO UPDATE SET due = 0, failures = 0";
        self.change(sql, series.columns()).map(drop)
    }

    /// The series that have been due for longest.
    pub(super) fn due(&self, now: UnixTime, most: u32) -> Result<Vec<Due>, Error> {
        let sql = "SELECT src, protocol, used, failures FROM wants WHERE due <= ? ORDER BY due LIMIT ?";
        let read = |row: &rusqlite::Row| {
            let series = Series { src: IsdAs(row.get::<_, i64>(0)?.cast_unsigned()), protocol: Protocol(row.get(1)?) };
            Ok(Due { series, used: UnixTime::from_secs(row.get::<_, u32>(2)?.into()), failures: row.get(3)? })
        };
        self.with(|connection| connection.prepare_cached(sql)?.query_map([now.wire_secs(), most], read)?.collect())
    }

    pub(super) fn put_off(&self, series: Series, due: UnixTime, failures: u32) -> Result<(), Error> {
        let (src, protocol) = series.columns();
        let sql = "UPDATE wants SET due = ?, failures = ? WHERE (src, protocol) = (?, ?)";
        self.change(sql, params![due.wire_secs(), failures, src, protocol]).map(drop)
    }

    pub(super) fn stop_fetching(&self, series: Series) -> Result<(), Error> {
        self.change("DELETE FROM wants WHERE (src, protocol) = (?, ?)", series.columns()).map(drop)
    }

    /// Erases some of the keys of the epochs before this one, so that no call takes long.
    pub(super) fn erase_before(&self, epoch: Epoch) -> Result<(), Error> {
        let sql = "DELETE FROM keys WHERE (epoch, src, protocol) IN
            (SELECT epoch, src, protocol FROM keys WHERE epoch < ? LIMIT 2000)";
        self.keys.fetch_sub(self.change(sql, [epoch.begin])?, Relaxed);
        Ok(())
    }
}
