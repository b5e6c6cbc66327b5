//! A change of master key, during which what the old key protected stays valid.
//!
//! The keys stay in upstream's two files. What is stored here is only which key was current and when that changed:
//! in each router's state folder, and for a planned change also beside the key files, so that it is copied with them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fulmar_wire::{IsdAs, MasterKey, UnixTime};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::MasterKeys;
use crate::file::{Access, Existing, FileError, JsonFormat};

const FORMAT: JsonFormat = JsonFormat { name: "key record", version: 1, limit: 4096, access: Access::Private };
/// No hop field and no reservation lasts longer.
const LONGEST_LIFE: Duration = Duration::from_secs(86_400);

/// Tells keys apart without giving them away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Fingerprint(#[serde(with = "hex")] Vec<u8>);

impl Fingerprint {
    fn of(key: &MasterKey) -> Self {
        Self(
            Sha256::new().chain_update("Fulmar master key fingerprint").chain_update(key.expose()).finalize()[..16]
                .to_vec(),
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Change {
    from: Fingerprint,
    /// Reservations that start before this Unix second are the old key's.
    activation: u32,
}

/// Which master key an AS was last seen with, and the change that led to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRecord {
    current: Fingerprint,
    change: Option<Change>,
}

impl KeyRecord {
    /// Where an AS's record is kept.
    pub fn path(state_dir: &Path, isd_as: IsdAs) -> PathBuf {
        state_dir.join(format!("keys-{isd_as}.json").replace(':', "_"))
    }

    /// Where the record of a planned change is kept.
    pub fn path_beside(config_dir: &Path) -> PathBuf {
        config_dir.join(crate::master::FOLDER).join("change.json")
    }

    /// The record that came with `keys`, if there is one and it is about these very keys.
    pub fn beside(keys: &MasterKeys, config_dir: &Path) -> Result<Option<Self>, FileError> {
        let (current, old) = (Fingerprint::of(&keys.master0), Fingerprint::of(&keys.master1));
        let record = Self::load(&Self::path_beside(config_dir))?;
        Ok(record.filter(|it| it.current == current && it.change.as_ref().is_some_and(|change| change.from == old)))
    }

    /// Reads a record, if there is one.
    pub fn load(path: &Path) -> Result<Option<Self>, FileError> {
        match FORMAT.load(path) {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Writes the record.
    pub fn save(&self, path: &Path) -> Result<(), FileError> {
        FORMAT.save(path, self, Existing::Replace)
    }

    /// The record for `keys`, given the one before.
    ///
    /// A change begins when the key that was current has moved to `master1`. Its activation lies after `last_start`,
    /// which must be no earlier than now or the start of any reservation issued. A key that is in neither file is
    /// void at once, which is how to replace one that has leaked.
    pub fn follow(before: Option<&Self>, keys: &MasterKeys, last_start: UnixTime) -> Self {
        let (current, old) = (Fingerprint::of(&keys.master0), Fingerprint::of(&keys.master1));
        let change = match before {
            Some(before) if before.current == current => before.change.clone().filter(|change| change.from == old),
            Some(before) if before.current == old => {
                Some(Change { from: old, activation: last_start.wire_secs().saturating_add(1) })
            }
            _ => None,
        };
        Self { current, change }
    }

    /// Whether `keys` begin a change: the key that was current has moved to `master1`.
    pub fn is_followed_by(&self, keys: &MasterKeys) -> bool {
        self.current != Fingerprint::of(&keys.master0) && self.current == Fingerprint::of(&keys.master1)
    }

    /// When `master1` stops being accepted, if it ever was.
    pub fn change_ends(&self) -> Option<UnixTime> {
        Some(UnixTime::from_secs(self.change.as_ref()?.activation.into()) + LONGEST_LIFE)
    }

    /// While `master1` is still accepted: the Unix second before which reservations are its own.
    pub fn activation(&self, now: UnixTime) -> Option<u32> {
        (now < self.change_ends()?).then_some(self.change.as_ref()?.activation)
    }

    /// Whether a reservation with this start derives from `master1`.
    pub fn is_previous(&self, start: UnixTime, now: UnixTime) -> bool {
        self.activation(now).is_some_and(|activation| start.wire_secs() < activation)
    }

    /// The key that a reservation with this start derives from.
    pub fn master_for<'a>(&self, keys: &'a MasterKeys, start: UnixTime, now: UnixTime) -> &'a MasterKey {
        if self.is_previous(start, now) { &keys.master1 } else { &keys.master0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(master0: u8, master1: u8) -> MasterKeys {
        MasterKeys { master0: MasterKey::new([master0; 16]), master1: MasterKey::new([master1; 16]) }
    }

    fn at(secs: u64) -> UnixTime {
        UnixTime::from_secs(secs)
    }

    #[test]
    fn the_old_key_is_accepted_only_after_it_moved_and_only_for_a_day() {
        let first = KeyRecord::follow(None, &keys(1, 9), at(100));
        assert_eq!(first.activation(at(100)), None);
        assert_eq!(KeyRecord::follow(Some(&first), &keys(2, 9), at(200)).activation(at(200)), None);

        let changed = KeyRecord::follow(Some(&first), &keys(2, 1), at(500));
        assert_eq!([200, 86_900, 86_901].map(|now| changed.activation(at(now))), [Some(501), Some(501), None]);
        assert_eq!([500, 501].map(|start| changed.master_for(&keys(2, 1), at(start), at(200)).expose()[0]), [1, 2]);

        assert_eq!(KeyRecord::follow(Some(&changed), &keys(2, 1), at(900)), changed);
        assert_eq!(KeyRecord::follow(Some(&changed), &keys(2, 7), at(900)).activation(at(900)), None);
    }

    #[test]
    fn the_first_format_still_opens() {
        let dir = tempfile::tempdir().unwrap();
        let path = KeyRecord::path(dir.path(), "1-ff00:0:110".parse().unwrap());
        assert_eq!(KeyRecord::load(&path).unwrap(), None);

        std::fs::write(&path, r#"{"version": 1, "current": "aa", "change": {"from": "bb", "activation": 7}}"#).unwrap();
        let record = KeyRecord::load(&path).unwrap().unwrap();
        assert_eq!(record.activation(at(0)), Some(7));
        record.save(&path).unwrap();
        assert_eq!(KeyRecord::load(&path).unwrap(), Some(record));
    }
}
