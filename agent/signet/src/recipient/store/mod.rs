//! What a recipient remembers, in SQLite. A verdict and the line that reports it are one transaction.

mod arrivals;
mod cases;

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fulmar_chain::Address;
use fulmar_wire::ScionSocketAddr;
use rusqlite::{Connection, Params, Result, Row, TransactionBehavior, params};

pub use self::cases::{Case, Contest};
use super::Error;
use super::line::{Kind, Line};

const VERSION: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(30);
/// Beyond this many waiting lines about false notifications, further ones are only counted.
const MAX_NOISE: i64 = 1000;

/// The agent and its commands may have it open at once.
#[derive(Debug)]
pub struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
}

/// The tables, within a transaction.
pub struct Tables<'a>(&'a Connection);

impl Store {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.map_err(|cause| Error::Write { path: folder.to_owned(), cause })?;
        let path = folder.join("state.sqlite");
        let connect = || {
            let connection = Connection::open(&path)?;
            connection.busy_timeout(PATIENCE)?;
            connection.set_prepared_statement_cache_capacity(64);
            // A power cut takes the latest arrivals together with the record of having listened, so it costs no bond.
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
            Ok(connection)
        };
        let connection = Mutex::new(connect().map_err(|cause| Error::Store { path: path.clone(), cause })?);
        let store = Self { path, connection };
        let found = store.with(|Tables(connection)| {
            let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if found == 0 {
                connection.execute_batch(include_str!("schema.sql"))?;
                connection.pragma_update(None, "user_version", VERSION)?;
            }
            Ok(found)
        })?;
        if found > VERSION { Err(Error::Version { path: store.path, found }) } else { Ok(store) }
    }

    /// Does all of `work` or none.
    pub fn with<T>(&self, work: impl FnOnce(&Tables<'_>) -> Result<T>) -> Result<T, Error> {
        self.locked(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&Tables(&transaction))?;
            transaction.commit().map(|()| result)
        })
    }

    /// Returns once what was written would survive a power cut.
    pub fn sync(&self) -> Result<(), Error> {
        self.locked(|connection| connection.execute_batch("PRAGMA wal_checkpoint(FULL)"))
    }

    fn locked<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T, Error> {
        work(&mut self.connection.lock().unwrap_or_else(PoisonError::into_inner))
            .map_err(|cause| Error::Store { path: self.path.clone(), cause })
    }
}

impl Tables<'_> {
    pub fn follow(&self, id: Address, source: ScionSocketAddr, now: u64) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO subscriptions VALUES (?, ?, ?, 0)";
        self.run(sql, params![id.inner(), source.to_string(), int(now)]).map(drop)
    }

    /// Oldest first.
    pub fn subscriptions(&self, with_ended: bool) -> Result<Vec<Address>> {
        self.all("SELECT id FROM subscriptions WHERE ? OR NOT ended ORDER BY rowid", [with_ended], |row| id(row, 0))
    }

    pub fn end(&self, id: Address) -> Result<()> {
        self.run("UPDATE subscriptions SET ended = 1 WHERE id = ?", [id.inner()])?;
        self.run("DELETE FROM cursors WHERE subscription = ?", [id.inner()])?;
        self.run("DELETE FROM cases WHERE subscription = ?", [id.inner()]).map(drop)
    }

    /// Adds to a count, and returns it.
    pub fn count(&self, name: &str, more: u64) -> Result<u64> {
        let sql = "INSERT INTO counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count + ?2 RETURNING count";
        self.one(sql, params![name, int(more)], |row| number(row, 0))
    }

    pub fn counts(&self) -> Result<BTreeMap<String, u64>> {
        let rows = self.all("SELECT * FROM counts WHERE name != 'lines'", [], |row| Ok((row.get(0)?, number(row, 1)?)));
        rows.map(BTreeMap::from_iter)
    }

    /// Counts a line and queues it.
    pub fn report(&self, kind: Kind, line: &Line) -> Result<()> {
        self.count(kind.name(), 1)?;
        let noise = kind == Kind::False;
        if noise && self.one("SELECT count(*) >= ? FROM outbox WHERE noise = 1", [MAX_NOISE], |row| row.get(0))? {
            return Ok(());
        }
        let number = self.count("lines", 1)?;
        self.run("INSERT INTO outbox VALUES (?, ?, ?)", params![int(number), noise, line.render(number, kind)])
            .map(drop)
    }

    /// The lines to pass on next, with their numbers.
    pub fn next_lines(&self, most: u32) -> Result<Vec<(u64, String)>> {
        let sql = "SELECT number, line FROM outbox ORDER BY noise, number LIMIT ?";
        self.all(sql, [most], |row| Ok((number(row, 0)?, row.get(1)?)))
    }

    pub fn passed_on(&self, number: u64) -> Result<()> {
        self.run("DELETE FROM outbox WHERE number = ?", [int(number)]).map(drop)
    }

    pub fn backlog(&self) -> Result<u64> {
        self.one("SELECT count(*) FROM outbox", [], |row| number(row, 0))
    }

    fn run(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.0.prepare_cached(sql)?.execute(values)
    }

    fn one<T>(&self, sql: &str, values: impl Params, read: impl FnOnce(&Row<'_>) -> Result<T>) -> Result<T> {
        self.0.prepare_cached(sql)?.query_row(values, read)
    }

    fn all<T>(&self, sql: &str, values: impl Params, read: impl FnMut(&Row<'_>) -> Result<T>) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_map(values, read)?.collect()
    }
}

fn int(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn number(row: &Row<'_>, column: usize) -> Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn id(row: &Row<'_>, column: usize) -> Result<Address> {
    row.get(column).map(Address::new)
}
