//! What has been spent in the last period. It is stored before the money moves.

use std::path::PathBuf;

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat};
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::BudgetConfig;

const FORMAT: JsonFormat =
    JsonFormat { name: "record of spending", version: 1, limit: 1 << 20, access: Access::Private };
/// Payments within so small a part of the period share an entry, which bounds the file.
const PARTS: u32 = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Entry {
    first: UnixTime,
    last: UnixTime,
    mist: u64,
}

/// A limit on the spending within any stretch of one period.
pub struct Budget {
    config: BudgetConfig,
    file: PathBuf,
    record: Record,
}

impl Budget {
    pub fn open(config: BudgetConfig, file: PathBuf) -> Result<Self, FileError> {
        let record = match FORMAT.load(&file) {
            Err(error) if error.is_not_found() => Record::default(),
            loaded => loaded?,
        };
        Ok(Self { config, file, record })
    }

    pub fn config(&self) -> BudgetConfig {
        self.config
    }

    pub fn spent(&self, now: UnixTime) -> u64 {
        self.recent(now).fold(0, |sum, entry| sum.saturating_add(entry.mist))
    }

    pub fn left(&self, now: UnixTime) -> u64 {
        self.config.amount.0.saturating_sub(self.spent(now))
    }

    /// Enters the most that a purchase can cost. If this fails, nothing is entered and nothing may be bought.
    pub fn charge(&mut self, mist: u64, now: UnixTime) -> Result<(), FileError> {
        let mut entries = Vec::from_iter(self.recent(now).copied());
        match entries.last_mut().filter(|entry| now < entry.first + self.config.period / PARTS) {
            Some(entry) => (entry.last, entry.mist) = (entry.last.max(now), entry.mist.saturating_add(mist)),
            None => entries.push(Entry { first: now, last: now, mist }),
        }
        let record = Record { entries };
        FORMAT.save(&self.file, &record, Existing::Replace)?;
        self.record = record;
        Ok(())
    }

    /// Puts what a purchase did cost in the place of the last charge.
    pub fn correct(&mut self, charged: u64, cost: u64) -> Result<(), FileError> {
        if let Some(entry) = self.record.entries.last_mut() {
            entry.mist = entry.mist.saturating_sub(charged).saturating_add(cost);
        }
        FORMAT.save(&self.file, &self.record, Existing::Replace)
    }

    fn recent(&self, now: UnixTime) -> impl Iterator<Item = &Entry> {
        self.record.entries.iter().filter(move |entry| now < entry.last + self.config.period)
    }
}
