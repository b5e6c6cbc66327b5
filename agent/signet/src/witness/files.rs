//! What a witness keeps in the state folder. None of it is secret.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fulmar_chain::Address;
use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, Problem};
use fulmar_wire::IsdAs;
use fulmar_wire::signet::Schedule;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::WitnessError;

const FORMAT: JsonFormat = JsonFormat { name: "witness record", version: 1, limit: 4096, access: Access::Private };
const LOCK_RETRY: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
struct Registration {
    id: Address,
    interval_ms: u64,
    delay_ms: u64,
    length: u64,
}

#[derive(Serialize, Deserialize)]
struct Disclosed {
    until_ms: u64,
}

/// The files of one AS's witness.
#[derive(Clone, Debug)]
pub(super) struct Files {
    folder: PathBuf,
    registration: PathBuf,
    disclosed: PathBuf,
}

impl Files {
    pub fn new(state_dir: &Path, isd_as: IsdAs) -> Self {
        let path = |what| state_dir.join(format!("witness-{isd_as}{what}.json").replace(':', "_"));
        Self { folder: state_dir.to_owned(), registration: path(""), disclosed: path("-disclosed") }
    }

    /// The object that was registered from here, which must have this schedule.
    pub fn id(&self, schedule: Schedule) -> Result<Option<Address>, WitnessError> {
        let Some(Registration { id, interval_ms, delay_ms, length }) = load(&self.registration)? else {
            return Ok(None);
        };
        if Schedule::new(interval_ms, delay_ms, length) != Ok(schedule) {
            return Err(WitnessError::Config(format!(
                "witness {id} was registered with interval = \"{interval_ms}ms\", delay = \"{delay_ms}ms\" and length = \
                 {length}, and its subscriptions depend on them; restore those, or delete {} to register another",
                self.registration.display(),
            )));
        }
        Ok(Some(id))
    }

    pub fn save_id(&self, id: Address, schedule: Schedule) -> Result<(), FileError> {
        let (interval_ms, delay_ms, length) = (schedule.interval(), schedule.delay(), schedule.length());
        FORMAT.save(&self.registration, &Registration { id, interval_ms, delay_ms, length }, Existing::Replace)
    }

    /// The time before which keys may be public.
    pub fn disclosed_until(&self) -> Result<u64, FileError> {
        Ok(load(&self.disclosed)?.map_or(0, |Disclosed { until_ms }| until_ms))
    }

    pub fn save_disclosed_until(&self, until_ms: u64) -> Result<(), FileError> {
        self.make_folder()?;
        FORMAT.save(&self.disclosed, &Disclosed { until_ms }, Existing::Replace)
    }

    /// Waits until no other process is registering. The lock lasts as long as the file is open.
    pub async fn lock(&self) -> Result<File, FileError> {
        self.make_folder()?;
        let path = self.registration.with_extension("lock");
        let unwritable = |error| FileError { path: path.clone(), problem: Problem::Write(error) };
        let file = File::options().append(true).create(true).mode(0o600).open(&path).map_err(unwritable)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
                Err(TryLockError::Error(error)) => return Err(unwritable(error)),
            }
        }
    }

    fn make_folder(&self) -> Result<(), FileError> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        made.map_err(|error| FileError { path: self.folder.clone(), problem: Problem::Write(error) })
    }
}

fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, FileError> {
    match FORMAT.load(path) {
        Err(error) if error.is_not_found() => Ok(None),
        outcome => outcome.map(Some),
    }
}
