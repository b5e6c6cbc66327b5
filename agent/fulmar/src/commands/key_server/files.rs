//! The files in a key server's folder.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use fulmar_keys::file::{self, Access, Existing};
use fulmar_piskes::trust::{Authority, Facts, PrivateKey, load_certificates};
use fulmar_wire::IsdAs;
use serde::Serialize;

use crate::config::{Config, SIZE_LIMIT};
use crate::exit::OrBadInput;

pub const CA: &str = "ca.pem";
pub const CA_KEY: &str = "ca.key";
/// Where the certificates of other ASes' authorities are copied to.
pub const PEERS: &str = "peers";

/// The folder of a configuration file.
pub fn folder_of(config: &Path) -> PathBuf {
    config.with_file_name("")
}

/// The authority whose two files are in `folder`, and its certificate.
pub fn authority(folder: &Path, isd_as: IsdAs) -> anyhow::Result<(Authority, String)> {
    let load = || {
        let (key, path) = (PrivateKey::load(&folder.join(CA_KEY))?, folder.join(CA));
        let belongs = |der: &[u8]| Facts::of(der).is_ok_and(|facts| facts.key == key.fingerprint());
        ensure!(load_certificates(&path)?.iter().any(|der| belongs(der)), "{}: it is not of {CA_KEY}", path.display());
        Ok((Authority::new(isd_as, key), file::read_text(&path, SIZE_LIMIT)?))
    };
    load().context("this needs the authority that the AS's first `fulmar key-server init` made").or_bad_input()
}

pub fn create_folder(folder: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Fails if any of these files is there, so that a command writes all of its files or none.
pub fn ensure_absent(folder: &Path, names: &[&str]) -> anyhow::Result<()> {
    let found = names.iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok());
    found.map_or(Ok(()), |path| Err(anyhow::anyhow!("{} exists; choose another folder", path.display()))).or_bad_input()
}

pub fn write_new(path: &Path, text: &str) -> anyhow::Result<()> {
    Ok(file::write_atomically(path, text.as_bytes(), Access::Public, Existing::Keep)?)
}

/// An entry that is known to leave a configuration valid. The file is locked until it is added or dropped.
pub struct Addition {
    file: File,
    path: PathBuf,
    text: String,
}

impl Addition {
    /// Checks the file as it would be with one more `[[key_server.LIST]]`.
    pub fn prepare(path: &Path, list: &str, entry: &impl Serialize) -> anyhow::Result<Self> {
        let in_file = || path.display().to_string();
        let file = File::options().append(true).open(path).with_context(in_file)?;
        file.try_lock().with_context(|| format!("{}: another command is changing it", in_file()))?;
        let text = format!("\n[[key_server.{list}]]\n{}", toml::to_string(entry)?);
        let check = || {
            let whole = file::read_text(path, SIZE_LIMIT)? + &text;
            ensure!(whole.len() as u64 <= SIZE_LIMIT - 3, "it would pass the limit of {SIZE_LIMIT} bytes");
            Config::from_text(path, &whole)?.key_server_policy()
        };
        check().with_context(|| format!("cannot add this {list} to {}", in_file())).or_bad_input()?;
        Ok(Self { file, path: path.to_owned(), text })
    }

    /// Appending keeps the file's comments, owner and mode.
    pub fn commit(mut self) -> anyhow::Result<()> {
        let written = self.file.write_all(self.text.as_bytes()).and_then(|()| self.file.sync_all());
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
