//! Keeping the program's table of owners in step with a validator's export.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use fulmar_dataplane::guard::{Roa, Tables};
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};

use super::{Config, GuardError};
use crate::rpki::Export;

/// Records expire all day long, and reading an export takes seconds.
const EXPIRY_SLACK_SECONDS: u64 = 60;

/// How the ownership check is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OwnersStatus {
    /// The records in use, the local ones included.
    pub records: usize,
    /// The export's records that had expired.
    pub expired: usize,
    /// When the set in use was read, in Unix seconds.
    pub read_at: u64,
    /// How many exports were refused.
    pub refused: u64,
    /// Why the latest was, if it was.
    pub last_error: Option<String>,
}

/// All that the table depends on but the time.
#[derive(PartialEq)]
struct Inputs {
    path: Option<PathBuf>,
    /// The file's inode, size and time of change.
    version: Option<(u64, u64, i64, i64)>,
    local: Vec<Roa>,
}

#[derive(Default)]
pub(super) struct Owners {
    tried: Option<Inputs>,
    next_expiry: Option<u64>,
    in_use: Option<Vec<Roa>>,
    pub status: OwnersStatus,
}

impl Owners {
    /// Reads the export if it has changed or a record has expired. A bad one is tried once, and leaves the old set.
    pub fn refresh(&mut self, config: &Config, tables: &Tables, now: UnixTime) -> Result<(), GuardError> {
        let file = config.rpki.as_ref().and_then(|path| path.metadata().ok());
        let local = config.owners.iter().flat_map(|(net, ases)| {
            // A prefix with no owner is nobody's, as under a ROA for AS 0.
            let numbers = ases.iter().map(|asn| asn.0).chain(ases.is_empty().then_some(0));
            numbers.map(|asn| Roa { prefix: net.0, asn })
        });
        let inputs = Inputs {
            path: config.rpki.clone(),
            version: file.map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec())),
            local: local.collect(),
        };
        let expired = self.next_expiry.take_if(|&mut end| end <= now.as_secs()).is_some();
        if self.tried.as_ref() == Some(&inputs) && !expired {
            return Ok(());
        }
        let outcome = self.read(&inputs, tables, now);
        self.tried = Some(inputs);
        self.status.refused += u64::from(outcome.is_err());
        self.status.last_error = outcome.as_ref().err().map(ToString::to_string);
        outcome
    }

    fn read(&mut self, inputs: &Inputs, tables: &Tables, now: UnixTime) -> Result<(), GuardError> {
        let export = inputs.path.as_ref().map(|path| Export::load(path, now)).transpose()?.unwrap_or_default();
        let mut roas = export.roas;
        roas.extend(&inputs.local);
        // A validator rewrites its export after every run, and a new table costs every cached key.
        if self.in_use.as_ref() != Some(&roas) {
            tables.set_owners(&roas)?;
            if inputs.path.is_some() {
                tracing::info!(records = roas.len(), expired = export.expired, "took up the RPKI export");
            }
        }
        self.next_expiry = export.next_expiry.map(|end| end.max(now.as_secs() + EXPIRY_SLACK_SECONDS));
        (self.status.records, self.status.expired, self.status.read_at) = (roas.len(), export.expired, now.as_secs());
        self.in_use = Some(roas);
        Ok(())
    }
}
