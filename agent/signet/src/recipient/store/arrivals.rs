//! What came over the network, and when somebody listened.

use std::ops::RangeInclusive;

use fulmar_chain::Address;
use fulmar_wire::ScionSocketAddr;
use rusqlite::types::Type;
use rusqlite::{Error, Result, params};

use super::{Tables, id, int, number};
use crate::recipient::inbox::Arrival;

/// The oldest goes first. A true one is compared with the chain at once, so a flood pushes out only its own.
const MAX_ARRIVALS: i64 = 1 << 16;

impl Tables<'_> {
    /// Starts a span of listening, and returns its number.
    pub fn begin_span(&self, address: ScionSocketAddr, now: u64) -> Result<i64> {
        self.run("INSERT INTO spans VALUES (?1, ?2, ?2)", params![address.to_string(), int(now)])?;
        Ok(self.0.last_insert_rowid())
    }

    pub fn extend_span(&self, span: i64, until: u64) -> Result<()> {
        self.run("UPDATE spans SET until = ? WHERE rowid = ?", [int(until), span]).map(drop)
    }

    /// The time up to which all that came to `address` has been stored.
    pub fn heard_until(&self, address: ScionSocketAddr) -> Result<u64> {
        let sql = "SELECT ifnull((SELECT until FROM spans WHERE address = ? ORDER BY rowid DESC LIMIT 1), 0)";
        self.one(sql, [address.to_string()], |row| number(row, 0))
    }

    /// Whether a notification for `subscription` would have been stored at any of these times.
    pub fn watched(&self, subscription: Address, address: ScionSocketAddr, times: RangeInclusive<u64>) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM spans WHERE address = ?2 AND since <= ?3 AND until >= ?4)
            AND EXISTS (SELECT 1 FROM subscriptions WHERE id = ?1 AND since <= ?3)";
        let values = params![subscription.inner(), address.to_string(), int(*times.start()), int(*times.end())];
        self.one(sql, values, |row| row.get(0))
    }

    /// Stores a notification from a subscription's notifier, and returns whether it is news.
    pub fn arrive(&self, Arrival { source, event, data, at }: &Arrival) -> Result<bool> {
        let source = source.to_string();
        let sql = "SELECT EXISTS (SELECT 1 FROM subscriptions WHERE source = ? AND NOT ended)";
        if !self.one(sql, [&source], |row| row.get(0))? {
            return self.count("stranger", 1).map(|_| false);
        }
        // The data is part of the key, or a forgery that came first would pass the true one off as a duplicate.
        let sql = "INSERT OR IGNORE INTO arrivals VALUES (?, ?, ?, ?)";
        let is_new = self.run(sql, params![event.inner(), source, data, int(*at)])? > 0;
        if is_new {
            self.run("DELETE FROM arrivals WHERE rowid <= ?", [self.0.last_insert_rowid() - MAX_ARRIVALS])?;
        }
        let sql = "SELECT EXISTS (SELECT 1 FROM cases
            WHERE event = ? AND source = ? AND data = ? AND notification = 'received')";
        if !is_new || self.one(sql, params![event.inner(), source, data], |row| row.get(0))? {
            return self.count("duplicate", 1).map(|_| false);
        }
        Ok(true)
    }

    /// Forgets what came before `time` and has been reported.
    pub fn forget_matched(&self, time: u64) -> Result<()> {
        let sql = "DELETE FROM arrivals AS a WHERE at < ? AND EXISTS (SELECT 1 FROM cases c
            WHERE (c.event, c.source, c.data) = (a.event, a.source, a.data) AND notification = 'received')";
        self.run(sql, [int(time)]).map(drop)
    }

    /// The oldest notifications that match no event that has been read.
    pub fn unmatched(&self, most: u32) -> Result<Vec<Arrival>> {
        let sql = "SELECT event, source, data, at FROM arrivals a WHERE NOT EXISTS (SELECT 1 FROM cases c
            WHERE (c.event, c.source, c.data) = (a.event, a.source, a.data)) ORDER BY rowid LIMIT ?";
        self.all(sql, [most], |row| {
            let source = row.get::<_, String>(1)?.parse();
            let source = source.map_err(|error| Error::FromSqlConversionFailure(1, Type::Text, Box::new(error)))?;
            Ok(Arrival { event: id(row, 0)?, source, data: row.get(2)?, at: number(row, 3)? })
        })
    }

    pub fn forget(&self, Arrival { source, event, data, .. }: &Arrival) -> Result<()> {
        let sql = "DELETE FROM arrivals WHERE event = ? AND source = ? AND data = ?";
        self.run(sql, params![event.inner(), source.to_string(), data]).map(drop)
    }
}
