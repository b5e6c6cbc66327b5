//! The ledger's state, in SQLite.

mod keys;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, Params, params};
use serde::de::DeserializeOwned;
use sui_sdk_types::{Address, Digest, Event, Object};

use crate::execution::Outcome;
use crate::runtime::{self, Fault, Objects};
use crate::{Error, Executed};
pub(crate) use keys::{Listing, Position};

/// "FLMR", in the file's header.
const APPLICATION: u32 = 0x464c_4d52;
const VERSION: u32 = 1;

/// What is fixed when a store is made.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Genesis {
    pub timestamp_ms: u64,
    pub admin: Address,
}

/// An event, and where it happened.
pub(crate) struct Emitted {
    pub position: Position,
    pub transaction: Digest,
    pub event: Event,
}

pub(crate) struct Store(Connection);

impl Store {
    /// Opens a store, or makes one with `genesis`, and keeps every other process out of it.
    pub fn open(path: Option<&Path>, genesis: Genesis) -> Result<Self, Error> {
        let Some(path) = path else { return Ok(Self::create(Connection::open_in_memory()?, genesis)?) };
        let explain = |cause: rusqlite::Error| match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Error::InUse(path.into()),
            Some(ErrorCode::NotADatabase) => Error::NotAStore(path.into()),
            _ => Error::Open { path: path.into(), cause },
        };
        // SQLite would let everybody read a new file. If it cannot be made, opening it says why.
        let _ = File::options().write(true).create_new(true).mode(0o600).open(path);
        // SQLite gives names such as ":memory:" a meaning, unless they are in a folder.
        let connection = Connection::open(Path::new(".").join(path)).map_err(explain)?;
        match Self::lock(&connection).map_err(explain)? {
            (0, 0, 0) => Self::create(connection, genesis).map_err(explain),
            (APPLICATION, VERSION, _) => Ok(Self(connection)),
            (APPLICATION, version, _) => Err(Error::Newer { path: path.into(), version }),
            _ => Err(Error::NotAStore(path.into())),
        }
    }

    /// Takes the file's lock for good, and reads its application, version and number of tables.
    fn lock(connection: &Connection) -> rusqlite::Result<(u32, u32, u32)> {
        // Long enough for a ledger that was just killed to be gone.
        connection.busy_timeout(Duration::from_secs(1))?;
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")?;
        connection.query_row(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version",
            [],
            |row| row.try_into(),
        )
    }

    fn create(mut connection: Connection, genesis: Genesis) -> rusqlite::Result<Self> {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let batch = connection.transaction()?;
        batch.execute_batch(include_str!("schema.sql"))?;
        batch.pragma_update(None, "application_id", APPLICATION)?;
        batch.pragma_update(None, "user_version", VERSION)?;
        let values = params![genesis.timestamp_ms.cast_signed(), genesis.admin.as_bytes()];
        batch.execute("INSERT INTO genesis VALUES (?, ?)", values)?;
        batch.commit()?;
        Ok(Self(connection))
    }

    pub fn genesis(&self) -> Result<Genesis, Error> {
        let (timestamp_ms, admin): (i64, _) = self.0.query_row("SELECT * FROM genesis", [], |row| row.try_into())?;
        Ok(Genesis { timestamp_ms: timestamp_ms.cast_unsigned(), admin: Address::new(admin) })
    }

    /// How many transactions there are.
    pub fn checkpoints(&self) -> Result<u64, Error> {
        let sql = "SELECT coalesce(max(checkpoint) + 1, 0) FROM transactions";
        Ok(self.0.query_row(sql, [], |row| row.get::<_, i64>(0))?.cast_unsigned())
    }

    /// Records a transaction and all that it changed, and returns once that is on the disk.
    pub fn commit(&mut self, outcome: &Outcome) -> Result<(), Error> {
        let Outcome { executed, written, removed } = outcome;
        let digest = executed.digest().into_inner();
        self.0.pragma_update(None, "synchronous", "FULL")?;
        let batch = self.0.transaction()?;
        for object in written {
            put(&batch, object)?;
        }
        for id in removed {
            batch.prepare_cached("DELETE FROM objects WHERE id = ?")?.execute([id.as_bytes()])?;
        }
        for (index, event) in executed.events.iter().enumerate() {
            let position = Position::event(executed.checkpoint, index).0.cast_signed();
            let values = params![position, digest, bcs::to_bytes(event)?];
            batch.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?.execute(values)?;
        }
        let values = params![executed.checkpoint.cast_signed(), digest, bcs::to_bytes(executed)?];
        batch.prepare_cached("INSERT INTO transactions VALUES (?, ?, ?)")?.execute(values)?;
        Ok(batch.commit()?)
    }

    /// Writes the clock. Any read may move it, so this outlives the process but does not wait for
    /// the disk: the next transaction's commit takes it there.
    pub fn set_clock(&mut self, clock: &Object) -> Result<(), Error> {
        self.0.pragma_update(None, "synchronous", "NORMAL")?;
        put(&self.0, clock)
    }

    pub fn object(&self, id: Address) -> Result<Option<Object>, Error> {
        Ok(self.select("SELECT object FROM objects WHERE id = ?", [id.as_bytes()])?.pop())
    }

    pub fn objects(&self) -> Result<Vec<Object>, Error> {
        self.select("SELECT object FROM objects ORDER BY id", [])
    }

    /// Up to `limit` of a listing's objects, from the place `from` on.
    pub fn list(&self, listing: &Listing, from: Option<&[u8]>, limit: u32) -> Result<Vec<Object>, Error> {
        // Text or a zero follows every prefix.
        let end = [listing.0.as_slice(), &[0xff]].concat();
        let sql = "SELECT object FROM objects WHERE place >= ? AND place < ? ORDER BY place LIMIT ?";
        self.select(sql, params![from.unwrap_or(&listing.0), end, limit])
    }

    pub fn transaction(&self, digest: Digest) -> Result<Option<Executed>, Error> {
        Ok(self.select("SELECT executed FROM transactions WHERE digest = ?", [digest.as_bytes()])?.pop())
    }

    pub fn checkpoint(&self, number: u64) -> Result<Option<Executed>, Error> {
        Ok(self.select("SELECT executed FROM transactions WHERE checkpoint = ?", [number.cast_signed()])?.pop())
    }

    /// Up to `limit` of the events strictly between two positions.
    pub fn events(
        &self,
        after: Position,
        before: Position,
        descending: bool,
        limit: u32,
    ) -> Result<Vec<Emitted>, Error> {
        let order = if descending { "DESC" } else { "ASC" };
        let sql = format!("SELECT * FROM events WHERE position > ? AND position < ? ORDER BY position {order} LIMIT ?");
        let mut statement = self.0.prepare_cached(&sql)?;
        let values = params![after.0.cast_signed(), before.0.cast_signed(), limit];
        let rows = statement.query_map(values, |row| <(i64, [u8; 32], Vec<u8>)>::try_from(row))?;
        rows.map(|row| {
            let (position, digest, event) = row?;
            let position = Position(position.cast_unsigned());
            Ok(Emitted { position, transaction: Digest::new(digest), event: bcs::from_bytes(&event)? })
        })
        .collect()
    }

    fn select<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>, Error> {
        let mut statement = self.0.prepare_cached(sql)?;
        let rows = statement.query_map(values, |row| row.get::<_, Vec<u8>>(0))?;
        rows.map(|bytes| Ok(bcs::from_bytes(&bytes?)?)).collect()
    }
}

fn put(connection: &Connection, object: &Object) -> Result<(), Error> {
    let values = params![object.object_id().into_inner(), Listing::place(object), bcs::to_bytes(object)?];
    connection.prepare_cached("REPLACE INTO objects VALUES (?, ?, ?)")?.execute(values)?;
    Ok(())
}

impl Objects for Store {
    fn load(&self, id: Address) -> runtime::Result<Option<Object>> {
        self.object(id).map_err(|error| Fault::Store(error.to_string()))
    }
}
