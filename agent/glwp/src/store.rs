//! What a service keeps through a restart.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, Problem};
use fulmar_wire::{InterfaceId, IsdAs};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, Same, serde_as};

use crate::neighbour::Heard;
use crate::{Guarantee, Schedule};

const MATRICES: JsonFormat =
    JsonFormat { name: "record of GLWP's matrices", version: 1, limit: 64 << 20, access: Access::Private };
const GUARANTEES: JsonFormat = JsonFormat { name: "record of GLWP's guarantees", ..MATRICES };

/// What an AS and its neighbours have told each other.
#[serde_as]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agreed {
    /// Its own matrix.
    pub schedule: Schedule,
    #[serde_as(as = "BTreeMap<DisplayFromStr, Same>")]
    pub(crate) heard: BTreeMap<InterfaceId, Heard>,
}

#[derive(Default, Serialize, Deserialize)]
struct Held {
    guarantees: Vec<Guarantee>,
}

/// The two files of a service. They are apart because the second can be had again, and changes more often.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    isd_as: IsdAs,
}

impl Store {
    /// That of `isd_as` in `state_dir`. Nothing is made until something is saved.
    pub fn new(state_dir: &Path, isd_as: IsdAs) -> Self {
        Self { folder: state_dir.to_owned(), isd_as }
    }

    /// The matrices, which are empty at the first start.
    pub fn agreed(&self) -> Result<Agreed, FileError> {
        load(&MATRICES, &self.file("matrices"))
    }

    /// The guarantees.
    pub fn guarantees(&self) -> Result<Vec<Guarantee>, FileError> {
        load(&GUARANTEES, &self.file("guarantees")).map(|held: Held| held.guarantees)
    }

    /// Stores those of the two that are given.
    pub fn save(&self, (agreed, guarantees): (Option<Agreed>, Option<Vec<Guarantee>>)) -> Result<(), FileError> {
        if agreed.is_some() || guarantees.is_some() {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
            made.map_err(|error| FileError { path: self.folder.clone(), problem: Problem::Write(error) })?;
        }
        agreed.map_or(Ok(()), |agreed| MATRICES.save(&self.file("matrices"), &agreed, Existing::Replace))?;
        let held = guarantees.map(|guarantees| Held { guarantees });
        held.map_or(Ok(()), |held| GUARANTEES.save(&self.file("guarantees"), &held, Existing::Replace))
    }

    fn file(&self, what: &str) -> PathBuf {
        self.folder.join(format!("glwp-{what}-{}.json", self.isd_as).replace(':', "_"))
    }
}

fn load<T: DeserializeOwned + Default>(format: &JsonFormat, file: &Path) -> Result<T, FileError> {
    format.load(file).or_else(|error| if error.is_not_found() { Ok(T::default()) } else { Err(error) })
}
