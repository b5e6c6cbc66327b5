//! The events that a subscription covers, and what has become of each.

use fulmar_chain::Address;
use rusqlite::{OptionalExtension, Result, Row, params};

use super::{Tables, id, int, number};

/// An event in a subscription's term.
#[derive(Clone, Debug)]
pub struct Case {
    pub subscription: Address,
    pub event: Address,
    pub topic: Address,
    pub published: u64,
    pub data: Vec<u8>,
}

/// How far a challenge has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contest {
    Due,
    Open,
    Defeated,
}

impl Contest {
    const fn name(self) -> &'static str {
        match self {
            Self::Due => "due",
            Self::Open => "open",
            Self::Defeated => "defeated",
        }
    }
}

fn case(row: &Row<'_>) -> Result<Case> {
    let (subscription, event, topic) = (id(row, 0)?, id(row, 1)?, id(row, 2)?);
    Ok(Case { subscription, event, topic, published: number(row, 3)?, data: row.get(4)? })
}

impl Tables<'_> {
    pub fn cursor(&self, subscription: Address, topic: Address) -> Result<Option<u64>> {
        let sql = "SELECT next FROM cursors WHERE subscription = ? AND topic = ?";
        self.one(sql, [subscription.inner(), topic.inner()], |row| number(row, 0)).optional()
    }

    pub fn set_cursor(&self, subscription: Address, topic: Address, next: u64) -> Result<()> {
        self.run("REPLACE INTO cursors VALUES (?, ?, ?)", params![subscription.inner(), topic.inner(), int(next)])
            .map(drop)
    }

    pub fn open_case(&self, Case { subscription, event, topic, published, data }: &Case) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO cases (subscription, event, topic, published, data, source)
            SELECT id, ?2, ?3, ?4, ?5, source FROM subscriptions WHERE id = ?1";
        self.run(sql, params![subscription.inner(), event.inner(), topic.inner(), int(*published), data]).map(drop)
    }

    /// Cases whose notification has come and is not reported yet: each with when, and whether it was reported missing.
    pub fn newly_received(&self, subscription: Address) -> Result<Vec<(Case, u64, bool)>> {
        // Arrivals are few and cases many, and CROSS JOIN fixes the order of the loops.
        let sql = "SELECT c.subscription, c.event, topic, published, c.data, at, notification = 'missing'
            FROM arrivals a CROSS JOIN cases c ON (c.event, c.source, c.data) = (a.event, a.source, a.data)
            WHERE subscription = ? AND notification != 'received' ORDER BY published, c.rowid";
        self.all(sql, [subscription.inner()], |row| Ok((case(row)?, number(row, 5)?, row.get(6)?)))
    }

    /// Oldest first.
    pub fn awaited(&self, subscription: Address) -> Result<Vec<Case>> {
        let sql = "SELECT * FROM cases WHERE subscription = ? AND notification = 'awaited' ORDER BY published";
        self.all(sql, [subscription.inner()], case)
    }

    pub fn set_received(&self, case: &Case, received: bool) -> Result<()> {
        let sql = "UPDATE cases SET notification = iif(?, 'received', 'missing') WHERE event = ? AND subscription = ?";
        self.run(sql, params![received, case.event.inner(), case.subscription.inner()]).map(drop)
    }

    /// The events whose challenges stand at `contest`, each with its time, oldest first.
    pub fn contested(&self, subscription: Address, contest: Contest) -> Result<Vec<(Address, u64)>> {
        let sql = "SELECT event, published FROM cases WHERE subscription = ? AND challenge = ? ORDER BY published";
        self.all(sql, params![subscription.inner(), contest.name()], |row| Ok((id(row, 0)?, number(row, 1)?)))
    }

    /// Moves a challenge forward, never back, and returns whether it has moved.
    pub fn advance(&self, subscription: Address, event: Address, contest: Contest) -> Result<bool> {
        let sql = "UPDATE cases SET challenge = ?1 WHERE event = ?2 AND subscription = ?3 AND (challenge IS NULL
            OR (challenge = 'due' AND ?1 != 'due') OR (challenge = 'open' AND ?1 = 'defeated'))";
        Ok(self.run(sql, params![contest.name(), event.inner(), subscription.inner()])? > 0)
    }

    /// Gives up a challenge that was due.
    pub fn waive(&self, subscription: Address, event: Address) -> Result<()> {
        let sql = "UPDATE cases SET challenge = NULL WHERE event = ? AND subscription = ? AND challenge = 'due'";
        self.run(sql, [event.inner(), subscription.inner()])?;
        self.count("waived", 1).map(drop)
    }
}
