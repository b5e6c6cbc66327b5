//! The master key files, in upstream SCION's layout and format.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use fulmar_wire::MasterKey;
use zeroize::Zeroizing;

use crate::file::{self, Access, Existing, FileError, Problem};

pub(crate) const FOLDER: &str = "keys";
const NAMES: [&str; 2] = ["master0.key", "master1.key"];
const FILE_LIMIT: u64 = 4096;
/// The size of a new key, and the least that is accepted.
const KEY_LEN: usize = 16;
const FIX: &str =
    "copy the AS's key from its control service, or for a new AS make one with `head -c 16 /dev/urandom | base64`";

/// A master key could not be read, made or written. No variant holds any of a key file's content.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// There is no key file.
    #[error("{}: the master key is missing; {FIX}", .0.display())]
    Missing(PathBuf),
    /// The key file is not base64.
    #[error("{}: the master key is not base64; {FIX}", .0.display())]
    NotBase64(PathBuf),
    /// The key has only this many bytes.
    #[error("{path}: the master key has {len} bytes and needs at least {KEY_LEN}; {FIX}", path = .0.display(), len = .1)]
    TooShort(PathBuf, usize),
    /// The key file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The system gave no random bytes.
    #[error("cannot get random bytes for a master key: {0}")]
    Random(getrandom::Error),
}

/// Reads one base64 key file.
pub fn load_master_key(path: &Path) -> Result<MasterKey, KeyError> {
    let mut text = match file::read_text(path, FILE_LIMIT) {
        Err(error) if error.is_not_found() => return Err(KeyError::Missing(path.to_owned())),
        other => Zeroizing::new(other?),
    };
    text.retain(|c| !c.is_ascii_whitespace());
    // The decoder's error quotes the offending byte, so it is left out.
    let key = MasterKey::new(BASE64_STANDARD.decode(&*text).map_err(|_| KeyError::NotBase64(path.to_owned()))?);
    match key.expose().len() {
        KEY_LEN.. => Ok(key),
        len => Err(KeyError::TooShort(path.to_owned(), len)),
    }
}

/// The two master keys of an AS.
#[derive(Clone, Debug)]
pub struct MasterKeys {
    /// `keys/master0.key`, from which every key in use derives.
    pub master0: MasterKey,
    /// `keys/master1.key`, which upstream's services require and do not use.
    pub master1: MasterKey,
}

impl MasterKeys {
    /// Reads both keys from `keys/` in an AS's configuration folder.
    pub fn load(config_dir: &Path) -> Result<Self, KeyError> {
        let [master0, master1] = NAMES.map(|name| load_master_key(&config_dir.join(FOLDER).join(name)));
        Ok(Self { master0: master0?, master1: master1? })
    }

    /// Makes two random keys.
    pub fn generate() -> Result<Self, KeyError> {
        let random = || {
            let mut bytes = vec![0; KEY_LEN];
            getrandom::fill(&mut bytes).map(|()| MasterKey::new(bytes)).map_err(KeyError::Random)
        };
        Ok(Self { master0: random()?, master1: random()? })
    }

    /// Writes both keys to `keys/` in an AS's configuration folder, for the owner only. It never replaces a key.
    pub fn write(&self, config_dir: &Path) -> Result<(), KeyError> {
        self.save(config_dir, Existing::Keep)
    }

    /// Replaces both keys, `master1` first, so that a key which moves there is never in neither file.
    pub fn replace(&self, config_dir: &Path) -> Result<(), KeyError> {
        self.save(config_dir, Existing::Replace)
    }

    fn save(&self, config_dir: &Path, existing: Existing) -> Result<(), KeyError> {
        let folder = config_dir.join(FOLDER);
        if let Err(error) = DirBuilder::new().recursive(true).mode(0o700).create(&folder) {
            return Err(FileError { path: folder, problem: Problem::Write(error) }.into());
        }
        for (name, key) in NAMES.into_iter().zip([&self.master0, &self.master1]).rev() {
            let text = Zeroizing::new(BASE64_STANDARD.encode(key.expose()));
            file::write_atomically(&folder.join(name), text.as_bytes(), Access::Private, existing)?;
        }
        Ok(())
    }
}
