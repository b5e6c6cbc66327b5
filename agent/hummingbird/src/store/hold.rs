//! A store that comes from a backup lacks what was given out since, so it keeps clear of the time that those can cover.

use std::path::PathBuf;

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat};
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::Store;

const FORMAT: JsonFormat = JsonFormat { name: "hold on a store", version: 1, limit: 4096, access: Access::Private };

#[derive(Serialize, Deserialize)]
struct Hold {
    until: UnixTime,
}

impl Store {
    /// The file that records a hold. Without it there is none.
    pub fn hold_file(&self) -> PathBuf {
        self.file.with_extension("hold")
    }

    /// Refuses every reservation that starts before `until`, or before the end of an earlier hold if that is later.
    /// The store's folder must exist.
    pub fn hold(&self, until: UnixTime) -> Result<(), FileError> {
        FORMAT.save(&self.hold_file(), &Hold { until: self.held_until(until)?.unwrap_or(until) }, Existing::Replace)
    }

    /// The end of the hold, if there is one at `now`.
    pub fn held_until(&self, now: UnixTime) -> Result<Option<UnixTime>, FileError> {
        match FORMAT.load(&self.hold_file()) {
            Ok(Hold { until }) => Ok((now < until).then_some(until)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
