//! The book's tables in SQLite. Writers hold the store's lock.

use std::io;
use std::path::Path;
use std::time::Duration;

use fulmar_keys::file::Problem;
use fulmar_wire::{Bandwidth, InterfaceId, ReservationTerms, UnixTime};
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};

use super::NAME;
use crate::book::{Change, Entry};
use crate::{Book, Direction, Grant, Lot, Ticket};

pub const VERSION: u64 = 2;
const PATIENCE: Duration = Duration::from_secs(30);

/// Rows are only added, or dropped once they have ended. Anything else counts as a revision.
const SCHEMA: &str = "
    CREATE TABLE reservations (
        number INTEGER PRIMARY KEY AUTOINCREMENT, ticket BLOB, ingress INTEGER NOT NULL, egress INTEGER NOT NULL,
        res_id INTEGER NOT NULL, code INTEGER NOT NULL, start INTEGER NOT NULL, until INTEGER NOT NULL,
        bps INTEGER NOT NULL) STRICT;
    CREATE TABLE lots (
        number INTEGER PRIMARY KEY AUTOINCREMENT, interface INTEGER NOT NULL, ingress INTEGER NOT NULL,
        start INTEGER NOT NULL, until INTEGER NOT NULL, bps INTEGER NOT NULL, destroyed INTEGER NOT NULL,
        awaits TEXT) STRICT;
    CREATE INDEX lots_by_end ON lots (until);
    CREATE TABLE revisions (count INTEGER NOT NULL) STRICT;
    INSERT INTO revisions VALUES (0);
";

/// How far the book in memory has read.
#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    revisions: i64,
    reservations: i64,
    lots: i64,
}

#[derive(Debug)]
pub struct Database {
    connection: Connection,
    book: Book,
    seen: Seen,
    /// The number of the reservation from which a commit drops those that have ended.
    next_sweep: i64,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let connection = connect(path).map_err(reading)?;
        match version(&connection).map_err(reading)? {
            VERSION => Ok(Self { connection, book: Book::default(), seen: Seen::default(), next_sweep: 0 }),
            0 => Err(Problem::Invalid { name: NAME, cause: "it has no tables".into() }),
            found => Err(Problem::Version { name: NAME, found, known: VERSION }),
        }
    }

    /// Whether the file was made and never filled.
    pub fn is_blank(path: &Path) -> bool {
        connect(path).and_then(|connection| version(&connection)) == Ok(0)
    }

    /// Makes the tables if there are none, and enters those of `grants` that they lack.
    pub fn create(path: &Path, grants: &[Grant]) -> Result<Self, Problem> {
        let fill = || {
            let mut connection = connect(path)?;
            let transaction = connection.transaction()?;
            if version(&transaction)? == 0 {
                transaction.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION};"))?;
            }
            let mut known = std::collections::HashSet::new();
            for row in transaction.prepare("SELECT * FROM reservations")?.query_map([], reservation)? {
                known.insert(row?.1.terms);
            }
            for grant in grants.iter().filter(|grant| !known.contains(&grant.terms)) {
                write(&transaction, &Change::Reserved(None, *grant))?;
            }
            transaction.commit()
        };
        fill().map_err(writing)?;
        Self::open(path)
    }

    pub fn into_book(mut self, now: UnixTime) -> Result<Book, Problem> {
        self.catch_up(now)?.changes = None;
        Ok(self.book)
    }

    pub fn latest_start(&self, now: UnixTime) -> Result<Option<UnixTime>, Problem> {
        let query = "SELECT max(start) FROM reservations WHERE until > ?";
        let start: Option<u32> =
            self.connection.query_row(query, [now.as_secs().cast_signed()], |row| row.get(0)).map_err(reading)?;
        Ok(start.map(|start| UnixTime::from_secs(start.into())))
    }

    /// The book as it is on disk.
    pub fn catch_up(&mut self, now: UnixTime) -> Result<&mut Book, Problem> {
        let mut read = || {
            let transaction = self.connection.transaction()?;
            let latest = latest(&transaction)?;
            if latest.revisions != self.seen.revisions {
                (self.book, self.seen) = (Book::default(), Seen::default());
            }
            let mut rows = transaction.prepare_cached("SELECT * FROM reservations WHERE number > ? ORDER BY number")?;
            // What has ended goes first: another process may have given its ResID to one of these.
            self.book.prune(now);
            for row in rows.query_map([self.seen.reservations], reservation)? {
                let (ticket, grant) = row?;
                if now < grant.terms.ends_at() {
                    self.book.insert(ticket, grant);
                }
            }
            let mut rows = transaction.prepare_cached("SELECT * FROM lots WHERE number > ? ORDER BY number")?;
            for row in rows.query_map([self.seen.lots], lot)? {
                self.book.insert_lot(row?);
            }
            self.seen = latest;
            Ok(())
        };
        read().map_err(reading)?;
        self.book.prune(now);
        self.book.changes = Some(Vec::new());
        Ok(&mut self.book)
    }

    /// Writes what has changed in the book.
    pub fn commit(&mut self, now: UnixTime) -> Result<(), Problem> {
        let Some(changes) = self.book.changes.take().filter(|changes| !changes.is_empty()) else { return Ok(()) };
        let mut commit = || {
            let transaction = self.connection.transaction()?;
            changes.iter().try_for_each(|change| write(&transaction, change))?;
            let now = [now.as_secs().cast_signed()];
            transaction.prepare_cached("DELETE FROM lots WHERE until <= ?")?.execute(now)?;
            self.seen = latest(&transaction)?;
            // An index by end would scatter each commit over the file, so the table is read whole when it has doubled.
            if self.seen.reservations >= self.next_sweep {
                transaction.execute("DELETE FROM reservations WHERE until <= ?", now)?;
                let left: i64 = transaction.query_row("SELECT count(*) FROM reservations", [], |row| row.get(0))?;
                self.next_sweep = self.seen.reservations + left;
            }
            transaction.commit()
        };
        commit().map_err(writing)
    }

    pub fn is_saved(&self) -> bool {
        self.book.changes.as_ref().is_none_or(Vec::is_empty)
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(PATIENCE)?;
    // A commit is the removal of the journal, and only this level waits for that to reach the disk.
    connection.pragma_update(None, "synchronous", "EXTRA")?;
    Ok(connection)
}

fn version(connection: &Connection) -> rusqlite::Result<u64> {
    connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map(u64::from)
}

fn latest(connection: &Connection) -> rusqlite::Result<Seen> {
    let query = "SELECT count, (SELECT ifnull(max(number), 0) FROM reservations),
        (SELECT ifnull(max(number), 0) FROM lots) FROM revisions";
    (connection.prepare_cached(query)?)
        .query_row([], |row| Ok(Seen { revisions: row.get(0)?, reservations: row.get(1)?, lots: row.get(2)? }))
}

fn write(connection: &Connection, change: &Change) -> rusqlite::Result<()> {
    let run = |sql, values: &[&dyn rusqlite::ToSql]| connection.prepare_cached(sql)?.execute(values).map(drop);
    let until = |terms: &ReservationTerms| terms.ends_at().as_secs().cast_signed();
    match change {
        Change::Reserved(ticket, Grant { terms, bandwidth }) => {
            let (ticket, code, bps) =
                (ticket.map(|ticket| ticket.0), terms.bandwidth_code.get(), bandwidth.bps().cast_signed());
            return run(
                "INSERT INTO reservations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    ticket,
                    terms.ingress.0,
                    terms.egress.0,
                    terms.res_id.get(),
                    code,
                    terms.start,
                    until(terms),
                    bps
                ],
            );
        }
        Change::Entered(Entry { lot, destroyed, awaits }) => {
            let [start, end, bps] = [lot.seconds.start, lot.seconds.end, lot.bandwidth.bps()].map(u64::cast_signed);
            return run(
                "INSERT INTO lots VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                params![lot.interface.0, lot.direction == Direction::Ingress, start, end, bps, destroyed, awaits],
            );
        }
        Change::Withdrawn(terms) => run(
            "DELETE FROM reservations WHERE until = ? AND res_id = ? AND ticket IS NULL",
            params![until(terms), terms.res_id.get()],
        )?,
        Change::Settled { account, executed: true } => {
            run("UPDATE lots SET awaits = NULL WHERE awaits = ?", params![account])?
        }
        Change::Settled { account, executed: false } => run("DELETE FROM lots WHERE awaits = ?", params![account])?,
    }
    run("UPDATE revisions SET count = count + 1", params![])
}

fn reservation(row: &Row) -> rusqlite::Result<(Option<Ticket>, Grant)> {
    let (start, until): (u32, i64) = (row.get(6)?, row.get(7)?);
    let terms = ReservationTerms {
        ingress: InterfaceId(row.get(2)?),
        egress: InterfaceId(row.get(3)?),
        res_id: narrow(4, row.get::<_, u32>(4)?)?,
        bandwidth_code: narrow(5, row.get::<_, u16>(5)?)?,
        start,
        duration: narrow(7, until.saturating_sub(start.into()))?,
    };
    let bandwidth = Bandwidth::from_bps(row.get::<_, i64>(8)?.cast_unsigned());
    Ok((row.get::<_, Option<_>>(1)?.map(Ticket), Grant { terms, bandwidth }))
}

fn lot(row: &Row) -> rusqlite::Result<Entry> {
    let lot = Lot {
        interface: InterfaceId(row.get(1)?),
        direction: if row.get(2)? { Direction::Ingress } else { Direction::Egress },
        seconds: row.get::<_, u32>(3)?.into()..row.get::<_, u32>(4)?.into(),
        bandwidth: Bandwidth::from_bps(row.get::<_, i64>(5)?.cast_unsigned()),
    };
    Ok(Entry { lot, destroyed: row.get(6)?, awaits: row.get(7)? })
}

fn narrow<N, T: TryFrom<N, Error: std::error::Error + Send + Sync + 'static>>(
    column: usize,
    number: N,
) -> rusqlite::Result<T> {
    number.try_into().map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Integer, Box::new(error)))
}

fn reading(error: rusqlite::Error) -> Problem {
    problem(error, Problem::Read)
}

fn writing(error: rusqlite::Error) -> Problem {
    problem(error, Problem::Write)
}

fn problem(error: rusqlite::Error, otherwise: fn(io::Error) -> Problem) -> Problem {
    match error.sqlite_error_code() {
        None | Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            Problem::Invalid { name: NAME, cause: error.to_string() }
        }
        Some(_) => otherwise(io::Error::other(error)),
    }
}
