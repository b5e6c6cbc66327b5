//! The file in which fetched keys outlast a restart.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, Protocol};
use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, Problem};
use fulmar_wire::{HostAddr, IsdAs, UnixTime};
use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use super::cache::{Cache, MAX_KEYS};

const FORMAT: JsonFormat =
    JsonFormat { name: "DRKey cache", version: 1, limit: 400 * MAX_KEYS as u64, access: Access::Private };

#[derive(Serialize, Deserialize)]
pub struct Stored {
    keys: Vec<Record>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    protocol: u16,
    epoch: u32,
    /// A secret value has none.
    ases: Option<(IsdAs, IsdAs)>,
    hosts: (Option<HostAddr>, Option<HostAddr>),
    key: Secret,
}

#[derive(Serialize, Deserialize)]
struct Secret(#[serde(with = "hex")] [u8; 16]);

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

pub fn path(state_dir: &Path, local: IsdAs) -> PathBuf {
    state_dir.join(format!("drkeys-{local}.json").replace(':', "_"))
}

/// Every key can be fetched again, so a file that cannot be read is no reason not to start.
pub fn restore(path: &Path, cache: &mut Cache) {
    let stored: Stored = match FORMAT.load(path) {
        Ok(stored) => stored,
        Err(error) if error.is_not_found() => return,
        // The parser's own words could quote a key.
        Err(FileError { problem: Problem::Invalid { .. }, .. }) => {
            return tracing::warn!("{}: the DRKey cache is damaged; its keys will be fetched again", path.display());
        }
        Err(error) => return tracing::warn!("{error}; its keys will be fetched again"),
    };
    for Record { protocol, epoch, ases, hosts, key } in &stored.keys {
        let kind = ases.map_or(KeyKind::SecretValue, |(src, dst)| KeyKind::between(src, dst, hosts.0, hosts.1));
        let epoch = Epoch::at(UnixTime::from_secs((*epoch).into()));
        cache.restore(KeyId { protocol: Protocol(*protocol), epoch, kind }, Key::from_bytes(key.0));
    }
}

impl Stored {
    pub fn of(cache: &Cache) -> Self {
        let records = cache.keys().map(|(id, key)| Record {
            protocol: id.protocol.0,
            epoch: id.epoch.begin,
            ases: id.kind.ases(),
            hosts: id.kind.hosts(),
            key: Secret(*key.expose()),
        });
        Self { keys: records.collect() }
    }

    pub fn save(&self, path: &Path) -> Result<(), FileError> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""));
        made.map_err(|error| FileError { path: path.to_owned(), problem: Problem::Write(error) })?;
        FORMAT.save(path, self, Existing::Replace)
    }
}
