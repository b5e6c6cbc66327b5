//! Small files: read with a limit, written whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// A file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// The system refused to read it.
    #[error("cannot read it: {0}")]
    Read(io::Error),
    /// The system refused to write it.
    #[error("cannot write it: {0}")]
    Write(io::Error),
    /// It exceeds this many bytes.
    #[error("it is larger than the limit of {0} bytes; check that this is the right file")]
    TooLarge(u64),
    /// It is not UTF-8.
    #[error("it is not UTF-8 text; check that this is the right file, and save it as UTF-8")]
    NotText,
    /// It is in a version of its format that this program does not know.
    #[error("it is a {name} of version {found}, and this Fulmar reads version {known}; use the Fulmar that wrote it")]
    Version {
        /// What the format is called.
        name: &'static str,
        /// The file's version.
        found: u64,
        /// The version that this program reads.
        known: u64,
    },
    /// Its content breaks the format.
    #[error("it is not a valid {name}: {cause}")]
    Invalid {
        /// What the format is called.
        name: &'static str,
        /// The rule that it breaks.
        cause: String,
    },
}

impl Problem {
    fn at(self, path: &Path) -> FileError {
        FileError { path: path.to_owned(), problem: self }
    }
}

impl FileError {
    /// Whether a file to be read does not exist.
    pub fn is_not_found(&self) -> bool {
        matches!(&self.problem, Problem::Read(error) if error.kind() == io::ErrorKind::NotFound)
    }
}

/// Reads a file of at most `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| Problem::Read(error).at(path))?;
    if bytes.len() as u64 > limit {
        return Err(Problem::TooLarge(limit).at(path));
    }
    Ok(bytes)
}

/// Reads a UTF-8 file of at most `limit` bytes, without its byte order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<String, FileError> {
    let mut text = String::from_utf8(read_bytes(path, limit)?).map_err(|_| Problem::NotText.at(path))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// Creates or replaces a file that only its owner can read. Readers and crashes see the old content or the new.
pub fn write_private(path: &Path, content: &[u8]) -> Result<(), FileError> {
    write_atomically(path, content, Access::Private, Existing::Replace)
}

/// Who may read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Its owner: mode 0600.
    Private,
    /// Whoever the umask allows.
    Public,
}

/// What to do about a file that is already there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    /// Replace it.
    Replace,
    /// Leave it, and fail.
    Keep,
}

/// Writes a file so that readers and crashes see all of `content` or none of it.
pub fn write_atomically(path: &Path, content: &[u8], access: Access, existing: Existing) -> Result<(), FileError> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mode = if access == Access::Private { 0o600 } else { 0o666 };
    let write = || {
        let folder_handle = File::open(folder)?;
        let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        match existing {
            Existing::Replace => draft.persist(path)?,
            Existing::Keep => draft.persist_noclobber(path)?,
        };
        folder_handle.sync_all()
    };
    write().map_err(|error| Problem::Write(error).at(path))
}

/// A kind of JSON file: an object whose `version` member says how to read the others.
#[derive(Clone, Copy, Debug)]
pub struct JsonFormat {
    /// What errors call it, such as "path file".
    pub name: &'static str,
    /// The version that is read and written.
    pub version: u64,
    /// The most bytes that a file may have.
    pub limit: u64,
    /// Who may read the files written.
    pub access: Access,
}

/// JSON that begins as a keystore does.
#[derive(Debug, thiserror::Error)]
#[error("it is a list of strings, as a keystore is; check that this is the right file")]
pub struct ListOfStrings;

/// Goes before what would give a private key away, such as a parser of other JSON, whose error quotes the first one.
pub fn refuse_keystore(json: &[u8]) -> Result<(), ListOfStrings> {
    match json.trim_ascii_start() {
        [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"\"") => Err(ListOfStrings),
        _ => Ok(()),
    }
}

impl JsonFormat {
    /// Reads a file, refusing another version before it looks at anything else. `T` must ignore `version`.
    pub fn load<T: DeserializeOwned>(&self, path: &Path) -> Result<T, FileError> {
        #[derive(Deserialize)]
        #[serde(expecting = "a JSON object with a version")]
        struct Head {
            version: u64,
        }

        let text = Zeroizing::new(read_text(path, self.limit)?);
        let Head { version } = self.parse(path, &text)?;
        if version != self.version {
            return Err(Problem::Version { name: self.name, found: version, known: self.version }.at(path));
        }
        self.parse(path, &text)
    }

    /// Writes a file atomically. One too large to be read back is refused.
    pub fn save<T: Serialize>(&self, path: &Path, body: &T, existing: Existing) -> Result<(), FileError> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u64,
            #[serde(flatten)]
            body: &'a T,
        }

        let json = serde_json::to_vec_pretty(&Versioned { version: self.version, body });
        let mut json = Zeroizing::new(json.map_err(|error| Problem::Write(error.into()).at(path))?);
        json.push(b'\n');
        if json.len() as u64 > self.limit {
            return Err(Problem::TooLarge(self.limit).at(path));
        }
        write_atomically(path, &json, self.access, existing)
    }

    fn parse<T: DeserializeOwned>(&self, path: &Path, text: &str) -> Result<T, FileError> {
        let invalid = |cause| Problem::Invalid { name: self.name, cause }.at(path);
        refuse_keystore(text.as_bytes()).map_err(|error| invalid(error.to_string()))?;
        serde_json::from_str(text).map_err(|error| invalid(error.to_string()))
    }
}
