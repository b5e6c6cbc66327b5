//! The journal's files, for one account on one chain:
//!
//! - `lock`, held from the choice of gas coins until the transaction's fate is known;
//! - `in-flight.json`, the one transaction whose fate is not known;
//! - `settled/DIGEST.json`, outcomes that their senders have not acknowledged, each locked while a caller has it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, Problem};
use fulmar_wire::ClockOffset;
use serde::{Deserialize, Serialize};
use sui_sdk_types::{Digest, SignedTransaction};
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::outcome::Outcome;

const FORMAT: JsonFormat = JsonFormat { name: "journal entry", version: 1, limit: 16 << 20, access: Access::Private };
const LOCK_POLL: Duration = Duration::from_millis(5);

/// A caller's own record of what a transaction is for.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    pub journal: String,
    pub record: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
pub(super) struct InFlight {
    #[serde(with = "in_bcs")]
    pub signed: SignedTransaction,
    /// The chain's height before it was signed.
    pub checkpoint: u64,
    pub send_before_ms: Option<u64>,
    /// The sender's, by which `send_before_ms` is also judged.
    #[serde(default)]
    pub clock_offset: ClockOffset,
    pub note: Option<Note>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Concluded {
    pub digest: Digest,
    pub checkpoint: u64,
    pub note: Note,
    pub outcome: Outcome,
}

/// The very bytes that were signed, whatever the SDK's JSON may become.
mod in_bcs {
    use serde::{Deserializer, Serializer, de};
    use sui_sdk_types::SignedTransaction;

    pub fn serialize<S: Serializer>(signed: &SignedTransaction, serializer: S) -> Result<S::Ok, S::Error> {
        hex::serialize(crate::mirror::encode(signed), serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SignedTransaction, D::Error> {
        bcs::from_bytes(&hex::deserialize::<_, Vec<u8>>(deserializer)?).map_err(de::Error::custom)
    }
}

pub(super) fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |error| FileError { path: path.into(), problem: Problem::Write(error) }
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn remove(path: &Path) -> Result<(), FileError> {
    fs::remove_file(path).and_then(|()| File::open(path.with_file_name("."))?.sync_all()).map_err(unwritable(path))
}

/// The folder, for as long as its lock is held. The system releases the lock of a process that dies.
pub(super) struct Store {
    folder: PathBuf,
    _lock: File,
}

impl Store {
    pub async fn lock(folder: PathBuf, deadline: Instant) -> Result<Self, Error> {
        let path = folder.join("lock");
        if !path.exists() {
            create_durably(&folder.join("settled")).map_err(unwritable(&folder))?;
        }
        let lock = File::options().append(true).create(true).mode(0o600).open(&path).map_err(unwritable(&path))?;
        while !try_lock(&lock).map_err(unwritable(&path))? {
            if Instant::now() >= deadline {
                return Err(Error::Busy(path));
            }
            sleep(LOCK_POLL).await;
        }
        Ok(Self { folder, _lock: lock })
    }

    pub fn in_flight_path(&self) -> PathBuf {
        self.folder.join("in-flight.json")
    }

    pub fn in_flight(&self) -> Result<Option<InFlight>, FileError> {
        match FORMAT.load(&self.in_flight_path()) {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn begin(&self, entry: &InFlight) -> Result<(), FileError> {
        FORMAT.save(&self.in_flight_path(), entry, Existing::Keep)
    }

    /// Ends the flight, keeping the outcome if a caller has to learn it. After a crash half-way it is done again.
    pub fn conclude(&self, entry: InFlight, outcome: &Outcome) -> Result<Option<Claim>, FileError> {
        let mut claim = None;
        if let Some(note) = entry.note {
            let digest = entry.signed.transaction.digest();
            let path = self.folder.join(format!("settled/{digest}.json"));
            let concluded = Concluded { digest, checkpoint: entry.checkpoint, note, outcome: outcome.clone() };
            FORMAT.save(&path, &concluded, Existing::Replace)?;
            claim = Claim::take(&path).map_err(unwritable(&path))?;
        }
        remove(&self.in_flight_path())?;
        Ok(claim)
    }

    /// The outcomes of one journal that nobody has in hand, oldest first.
    pub fn unclaimed(&self, journal: &str) -> Result<Vec<(Concluded, Claim)>, FileError> {
        let folder = self.folder.join("settled");
        let mut found = Vec::new();
        for file in fs::read_dir(&folder).map_err(unwritable(&folder))? {
            let path = file.map_err(unwritable(&folder))?.path();
            if path.extension().is_some_and(|extension| extension == "json")
                && let Some(claim) = Claim::take(&path).map_err(unwritable(&path))?
            {
                match FORMAT.load::<Concluded>(&path) {
                    Ok(entry) if entry.note.journal == journal => found.push((entry, claim)),
                    // Its holder may have acknowledged it just before letting go.
                    Err(error) if !error.is_not_found() => return Err(error),
                    _ => {}
                }
            }
        }
        found.sort_by_key(|(entry, _)| entry.checkpoint);
        Ok(found)
    }
}

/// A synced file is lost with the power all the same if the folders above it are not.
fn create_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    folder.ancestors().take(missing + 1).try_for_each(|it| File::open(it)?.sync_all())
}

/// The sole right to act on a stored outcome.
#[derive(Debug)]
pub(super) struct Claim {
    pub path: PathBuf,
    _lock: File,
}

impl Claim {
    fn take(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        Ok(try_lock(&file)?.then(|| Self { path: path.into(), _lock: file }))
    }

    pub fn discharge(self) -> Result<(), FileError> {
        remove(&self.path)
    }
}
