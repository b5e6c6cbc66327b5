//! Proofs on disk, in SQLite. A window holds one witness's stamps under one key, which become the leaves of one root.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::time::Duration;

use fulmar_chain::Address;
use fulmar_wire::ScionSocketAddr;
use fulmar_wire::signet::{Message, StampKey};
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::types::Type;
use rusqlite::{Connection, Row, params};

use super::{Error, Notice, Proof};
use crate::merkle::{Hash, Tree};

const VERSION: i64 = 1;
const PATIENCE: Duration = Duration::from_secs(60);

/// Every key begins with something that grows with time, so that an insertion costs the same however many there are.
const SCHEMA: &str = "
    CREATE TABLE windows (
        number INTEGER PRIMARY KEY AUTOINCREMENT, witness BLOB NOT NULL, start INTEGER NOT NULL,
        seal_at INTEGER NOT NULL, release INTEGER NOT NULL, stage INTEGER NOT NULL DEFAULT 0,
        count INTEGER NOT NULL DEFAULT 0, root BLOB, UNIQUE (witness, start)) STRICT;
    CREATE INDEX windows_by_stage ON windows (stage, release);
    CREATE TABLE notices (
        published INTEGER, event BLOB, payload BLOB NOT NULL, PRIMARY KEY (published, event)) STRICT, WITHOUT ROWID;
    CREATE TABLE proofs (
        window INTEGER, position INTEGER, published INTEGER NOT NULL, event BLOB NOT NULL, subscription BLOB NOT NULL,
        destination TEXT NOT NULL, ts INTEGER NOT NULL, tag BLOB NOT NULL, leaf BLOB NOT NULL,
        PRIMARY KEY (window, position)) STRICT, WITHOUT ROWID;
    CREATE INDEX proofs_by_duty ON proofs (published, event, subscription);
    CREATE TABLE subscriptions (number INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE) STRICT;
    CREATE TABLE bookmark (seen INTEGER NOT NULL) STRICT;
    INSERT INTO bookmark VALUES (0);
    CREATE TABLE witnesses (id BLOB PRIMARY KEY, verified INTEGER NOT NULL, faulty_at INTEGER) STRICT;
";

/// How far a window has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// It takes proofs.
    Open = 0,
    /// Its leaves are final.
    Sealed = 1,
    /// Its root is on chain, and older than its key's release.
    Committed = 2,
    /// Every stamp is right under the disclosed key.
    Audited = 3,
    /// Some stamp is not.
    Faulty = 4,
    /// Its root did not get on chain in time.
    Void = 5,
}

/// One witness's stamps under one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Its name in the store.
    pub number: i64,
    /// The witness.
    pub witness: Address,
    /// When the key came into use.
    pub start: u64,
    /// When its root is due.
    pub seal_at: u64,
    /// When the key may be disclosed.
    pub release: u64,
    /// How far it has come.
    pub stage: Stage,
    /// How many proofs it has.
    pub count: u64,
    /// Its root's object.
    pub root: Option<Address>,
}

/// Where a proof is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    /// Its window.
    pub window: Window,
    /// Its place among the leaves.
    pub position: usize,
    /// The stamp's time.
    pub ts: u64,
}

/// What audits have shown of a witness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Whether a stamp from its AS has ever verified under its key.
    pub verified: bool,
    /// When one last did not.
    pub faulty_at: Option<u64>,
}

/// One connection. Each thread opens its own, and what a call wrote survives a loss of power.
#[derive(Debug)]
pub struct Store {
    connection: Connection,
    from: ScionSocketAddr,
}

/// SQLite's integers are signed, and a time past their range is as good as never.
fn int(time: u64) -> i64 {
    time.try_into().unwrap_or(i64::MAX)
}

fn unsigned(row: &Row<'_>, column: &str) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn window(row: &Row<'_>) -> rusqlite::Result<Window> {
    use Stage::{Audited, Committed, Faulty, Open, Sealed, Void};
    let code = row.get("stage")?;
    let stage = [Open, Sealed, Committed, Audited, Faulty, Void].into_iter().find(|&stage| stage as i64 == code);
    Ok(Window {
        stage: stage.ok_or(rusqlite::Error::IntegralValueOutOfRange(0, code))?,
        number: row.get("number")?,
        witness: Address::new(row.get("witness")?),
        start: unsigned(row, "start")?,
        seal_at: unsigned(row, "seal_at")?,
        release: unsigned(row, "release")?,
        count: unsigned(row, "count")?,
        root: row.get::<_, Option<_>>("root")?.map(Address::new),
    })
}

impl Store {
    /// Opens or makes the store of the notifier that sends from `from`.
    pub fn open(path: &Path, from: ScionSocketAddr) -> Result<Self, Error> {
        let open = || {
            let mut connection = Connection::open(path)?;
            connection.busy_timeout(PATIENCE)?;
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
            let transaction = connection.transaction_with_behavior(Immediate)?;
            let version = transaction.query_row("PRAGMA user_version", [], |row| row.get(0))?;
            if version == 0 {
                transaction.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION};"))?;
            }
            transaction.commit().map(|()| (connection, version))
        };
        let problem = match open() {
            Ok((connection, 0 | VERSION)) => return Ok(Self { connection, from }),
            Ok((_, found)) => format!("it is of version {found}, and this Fulmar reads version {VERSION}"),
            Err(error) => error.to_string(),
        };
        Err(Error::Config(format!("cannot open the store of proofs {}: {problem}", path.display())))
    }

    /// Keeps all of `proofs` but those whose window is sealed, and returns how many it kept.
    pub fn add(&mut self, proofs: &[Proof]) -> Result<usize, Error> {
        let transaction = self.connection.transaction_with_behavior(Immediate)?;
        let (mut windows, mut kept, mut last) = (HashMap::new(), 0, None);
        let mut insert = transaction.prepare_cached("INSERT INTO proofs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        let mut note = transaction.prepare_cached("INSERT OR IGNORE INTO notices VALUES (?, ?, ?)")?;
        for Proof { subscription, notice, to, witness, ts, tag } in proofs {
            let (key, schedule) = (witness.schedule.key_at(*ts), witness.schedule);
            let (number, stage, count): &mut (i64, i64, i64) = match windows.entry((witness.id, key)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let sql = "INSERT INTO windows (witness, start, seal_at, release) VALUES (?, ?, ?, ?)
                        ON CONFLICT DO UPDATE SET count = count RETURNING number, stage, count";
                    let [a, b, c] = [schedule.span(key).start, witness.seal_at(key), schedule.release(key)].map(int);
                    let values = params![witness.id.as_bytes(), a, b, c];
                    new.insert(transaction.prepare_cached(sql)?.query_row(values, |row| row.try_into())?)
                }
            };
            if *stage != Stage::Open as i64 {
                continue;
            }
            let (published, event) = (int(notice.published), notice.event.as_bytes());
            if last.replace(event) != Some(event) {
                note.execute(params![published, event, notice.payload])?;
            }
            let leaf = Message::new(self.from, *to, &notice.payload).leaf(*ts, tag);
            let (subscription, to) = (subscription.as_bytes(), to.to_string());
            insert.execute(params![*number, *count, published, event, subscription, to, int(*ts), tag, leaf])?;
            *count += 1;
            kept += 1;
        }
        drop((insert, note));
        for (number, _, count) in windows.into_values() {
            transaction.prepare_cached("UPDATE windows SET count = ? WHERE number = ?")?.execute([count, number])?;
        }
        transaction.commit()?;
        Ok(kept)
    }

    /// The windows at a stage, the most urgent first.
    pub fn windows(&self, stage: Stage) -> Result<Vec<Window>, Error> {
        let mut query = self.connection.prepare_cached("SELECT * FROM windows WHERE stage = ? ORDER BY release")?;
        Ok(query.query_map([stage as i64], window)?.collect::<Result<_, _>>()?)
    }

    /// Moves a window on, and never back. It keeps the root that it has.
    pub fn advance(&self, window: i64, stage: Stage, root: Option<Address>) -> Result<(), Error> {
        let sql = "UPDATE windows SET stage = ?1, root = coalesce(root, ?2) WHERE number = ?3 AND stage < ?1";
        self.connection.execute(sql, params![stage as i64, root.map(Address::into_inner), window])?;
        Ok(())
    }

    /// Closes a window to further proofs, and returns its tree.
    pub fn seal(&self, window: i64) -> Result<Tree, Error> {
        self.advance(window, Stage::Sealed, None)?;
        let mut query = self.connection.prepare_cached("SELECT leaf FROM proofs WHERE window = ? ORDER BY position")?;
        let leaves = query.query_map([window], |row| row.get(0))?.collect::<Result<Vec<Hash>, _>>()?;
        Ok(Tree::new(leaves).ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    /// How many of a window's stamps `key` did not make.
    pub fn audit(&self, window: i64, key: &StampKey) -> Result<u64, Error> {
        let sql = "SELECT destination, payload, ts, tag FROM proofs CROSS JOIN notices USING (published, event)
            WHERE window = ?";
        let is_wrong = |row: &Row<'_>| {
            let unreadable = |error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(error));
            let to = row.get_ref(0)?.as_str()?.parse().map_err(unreadable)?;
            let message = Message::new(self.from, to, row.get_ref(1)?.as_blob()?);
            Ok(u64::from(!key.verifies(&message, row.get(2).map(i64::cast_unsigned)?, &row.get(3)?)))
        };
        Ok(self.connection.prepare_cached(sql)?.query_map([window], is_wrong)?.sum::<Result<_, _>>()?)
    }

    /// The proofs that a subscription was sent a notice.
    pub fn held(&self, subscription: Address, notice: &Notice) -> Result<Vec<Held>, Error> {
        let sql = "SELECT windows.*, position, ts FROM proofs CROSS JOIN windows ON number = window
            WHERE published = ? AND event = ? AND subscription = ?";
        let read = |row: &Row<'_>| {
            Ok(Held { window: window(row)?, position: unsigned(row, "position")? as usize, ts: unsigned(row, "ts")? })
        };
        let values = params![int(notice.published), notice.event.as_bytes(), subscription.as_bytes()];
        Ok(self.connection.prepare_cached(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
    }

    /// How many of the profile's subscriptions have been read, and those among them that had not ended.
    pub fn bookmark(&self) -> Result<(u64, Vec<Address>), Error> {
        let seen = self.connection.query_row("SELECT seen FROM bookmark", [], |row| unsigned(row, "seen"))?;
        let mut query = self.connection.prepare("SELECT id FROM subscriptions ORDER BY number")?;
        Ok((seen, query.query_map([], |row| row.get(0).map(Address::new))?.collect::<Result<_, _>>()?))
    }

    /// Moves the bookmark.
    pub fn mark(&mut self, seen: u64, new: &[Address], ended: &[Address]) -> Result<(), Error> {
        let transaction = self.connection.transaction_with_behavior(Immediate)?;
        transaction.execute("UPDATE bookmark SET seen = ?", [int(seen)])?;
        for id in new {
            transaction.execute("INSERT OR IGNORE INTO subscriptions (id) VALUES (?)", [id.as_bytes()])?;
        }
        for id in ended {
            transaction.execute("DELETE FROM subscriptions WHERE id = ?", [id.as_bytes()])?;
        }
        Ok(transaction.commit()?)
    }

    /// What is known of each witness.
    pub fn records(&self) -> Result<HashMap<Address, Record>, Error> {
        let read = |row: &Row<'_>| {
            let faulty_at = row.get::<_, Option<i64>>(2)?.map(i64::cast_unsigned);
            Ok((Address::new(row.get(0)?), Record { verified: row.get(1)?, faulty_at }))
        };
        Ok(self.connection.prepare_cached("SELECT * FROM witnesses")?.query_map([], read)?.collect::<Result<_, _>>()?)
    }

    /// Notes whether stamps that were checked at `now` were right.
    pub fn judge(&self, witness: Address, is_right: bool, now: u64) -> Result<(), Error> {
        let sql = "INSERT INTO witnesses VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET verified = verified OR ?2, faulty_at = coalesce(?3, faulty_at)";
        self.connection.execute(sql, params![witness.as_bytes(), is_right, (!is_right).then_some(int(now))])?;
        Ok(())
    }

    /// Deletes the oldest window whose key was released before `time`, and the notices that no proof needs.
    pub fn prune(&mut self, time: u64) -> Result<(), Error> {
        let sql = "SELECT min(number) FROM windows WHERE release < ?";
        let oldest: Option<i64> = self.connection.query_row(sql, [int(time)], |row| row.get(0))?;
        let Some(number) = oldest else { return Ok(()) };
        let transaction = self.connection.transaction_with_behavior(Immediate)?;
        transaction.execute("DELETE FROM proofs WHERE window = ?", [number])?;
        transaction.execute("DELETE FROM windows WHERE number = ?", [number])?;
        let sql = "DELETE FROM notices WHERE published < coalesce((SELECT min(published) FROM proofs), ?)";
        transaction.execute(sql, [int(time)])?;
        Ok(transaction.commit()?)
    }
}
