//! A backup is a folder: each file lies under `files/` at its own path, and `manifest.json` is written last.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use fulmar_keys::file::{Access, Existing, JsonFormat};
use fulmar_wire::{IsdAs, UnixTime};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const FORMAT: JsonFormat = JsonFormat { name: "backup manifest", version: 1, limit: 64 << 20, access: Access::Private };
const NAME: &str = "manifest.json";
pub const MAX_ENTRIES: usize = 100_000;
/// What SQLite keeps beside a database.
pub const SIDECARS: [&str; 3] = ["-wal", "-shm", "-journal"];

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub taken: UnixTime,
    pub config: PathBuf,
    pub grants: Option<Grants>,
    /// By canonical path, so a folder comes before what it holds.
    pub entries: BTreeMap<PathBuf, Entry>,
}

/// The store of a router, which it may not have made yet.
#[derive(Serialize, Deserialize)]
pub struct Grants {
    pub isd_as: IsdAs,
    pub state_dir: PathBuf,
    /// How far ahead a sale, or a grant that starts at once, can end.
    pub reach_seconds: u32,
    /// What is left of the hold of an earlier restore.
    pub held_until: Option<UnixTime>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub kind: Kind,
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    Folder,
    File { sha256: String },
    Link { target: PathBuf },
}

impl Manifest {
    pub fn save(&self, backup: &Path) -> anyhow::Result<()> {
        Ok(FORMAT.save(&backup.join(NAME), self, Existing::Keep)?)
    }

    pub fn load(backup: &Path) -> anyhow::Result<Self> {
        let manifest: Self = match FORMAT.load(&backup.join(NAME)) {
            Err(error) if error.is_not_found() => {
                bail!("{backup:?} has no {NAME}; name a folder that `fulmar backup` has finished")
            }
            loaded => loaded?,
        };
        ensure!(manifest.entries.len() <= MAX_ENTRIES, "{backup:?} has more than {MAX_ENTRIES} files");
        let is_plain = |path: &Path| path.is_absolute() && !path.components().any(|it| it == Component::ParentDir);
        if let Some(path) = manifest.entries.keys().find(|path| !is_plain(path)) {
            bail!("{backup:?} is damaged: {path:?} is no absolute path without `..`; use another backup");
        }
        Ok(manifest)
    }

    /// Each file, with its hash.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.entries.iter().filter_map(|(path, entry)| match &entry.kind {
            Kind::File { sha256 } => Some((path.as_path(), sha256.as_str())),
            _ => None,
        })
    }

    /// Checks that every file is as it was written.
    pub fn verify(&self, backup: &Path) -> anyhow::Result<()> {
        self.files().try_for_each(|(path, sha256)| {
            let copy = place(backup, path);
            let found = hash(&copy).with_context(|| format!("cannot read {copy:?}; use another backup"))?;
            ensure!(found == sha256, "{copy:?} has changed since the backup was made; use another backup");
            Ok(())
        })
    }
}

/// Where a backup keeps its copy of `path`.
pub fn place(backup: &Path, path: &Path) -> PathBuf {
    backup.join("files").join(path.strip_prefix("/").unwrap_or(path))
}

pub fn hash(path: &Path) -> io::Result<String> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    let (mut file, mut hasher) = (BufReader::new(File::open(path)?), Sha256::new());
    loop {
        let chunk = file.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(chunk);
        let len = chunk.len();
        file.consume(len);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TEXT: &str = r#"{"version":1,"taken":"2030-01-01T00:00:00Z","config":"/e/f","grants":null,"entries":{
        "/e/./f":{"kind":"file","sha256":"00","mode":384,"user":0,"group":0}}}"#;

    fn load(text: &str) -> anyhow::Result<Manifest> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(NAME), text)?;
        Manifest::load(folder.path())
    }

    #[test]
    fn a_path_must_be_absolute_and_never_go_up() {
        assert_eq!(load(TEXT).unwrap().files().count(), 1);
        for path in ["/e/../f", "e/f", ""] {
            assert!(load(&TEXT.replace("/e/./f", path)).is_err(), "{path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_manifest_is_refused_or_stays_within_its_folder(at: Index, damage in "[./\"{}0-9a-z]{0,3}") {
            let (before, after) = TEXT.split_at(at.index(TEXT.len()));
            for path in load(&format!("{before}{damage}{}", &after[1..])).iter().flat_map(|it| it.entries.keys()) {
                let copy = place(Path::new("/b"), path);
                prop_assert!(copy.starts_with("/b/files") && copy.iter().all(|part| part != ".."));
            }
        }
    }
}
