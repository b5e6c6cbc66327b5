//! Where a router's files stand in a change of master key.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;

use anyhow::Context;
use fulmar_dataplane::{KeySet, Keys};
use fulmar_hummingbird::Keyring;
use fulmar_keys::KeyRecord;
use fulmar_wire::UnixTime;

use super::Setup;

impl Setup {
    pub fn keyring(&self) -> Keyring {
        Keyring::new(&self.config.general.config_dir, &self.config.agent.state_dir, self.topology.isd_as)
    }

    /// The record for the key files as they are now. `known` stands in for a stored one.
    pub fn key_record(&self, known: Option<&KeyRecord>, now: UnixTime) -> anyhow::Result<KeyRecord> {
        let last_start = now + self.key_lead();
        // A router without privileges runs all the same, and says so when it cannot store the record.
        if fs::read_dir(&self.config.agent.state_dir).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            let beside = KeyRecord::beside(&self.keys, &self.config.general.config_dir)?;
            return Ok(beside.unwrap_or_else(|| KeyRecord::follow(known, &self.keys, last_start)));
        }
        Ok(self.keyring().record(&self.keys, known, last_start)?)
    }

    pub fn save_key_record(&self, record: &KeyRecord) -> anyhow::Result<()> {
        let state_dir = &self.config.agent.state_dir;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(state_dir);
        made.with_context(|| format!("cannot make {} (agent.state_dir)", state_dir.display()))?;
        Ok(record.save(&KeyRecord::path(state_dir, self.topology.isd_as))?)
    }

    /// The current keys, and during a change the previous ones.
    pub fn keys_in_force(&self, record: &KeyRecord, now: UnixTime) -> Keys {
        let previous =
            record.activation(now).map(|activation| (KeySet::derive(&self.keys.master1, self.schedule), activation));
        Keys { current: KeySet::derive(&self.keys.master0, self.schedule), previous }
    }
}
