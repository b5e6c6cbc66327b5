//! Paths from a folder of path files.

use std::fs;
use std::path::PathBuf;

use fulmar_keys::file::{FileError, Problem};
use fulmar_wire::{IsdAs, UnixTime};

use super::{PathSource, SourceError};
use crate::Path;

/// The most files in a folder. Each is looked at on every call.
const MAX_FILES: usize = 4096;

/// The paths in a folder's `*.json` files, which may come and go at any time. It needs no AS's keys and no daemon.
///
/// A file that cannot be read is logged and passed over, so that it takes no other path with it.
#[derive(Debug)]
pub struct PathFiles {
    folder: PathBuf,
    from: IsdAs,
}

impl PathFiles {
    /// Those of the paths in `folder` that start in `from`.
    pub fn new(folder: PathBuf, from: IsdAs) -> Self {
        Self { folder, from }
    }
}

impl PathSource for PathFiles {
    fn paths(&mut self, to: IsdAs, now: UnixTime) -> Result<Vec<Path>, SourceError> {
        // Opening a pipe would block for good.
        let mut files = Vec::from_iter(json_files(&self.folder, "paths")?.into_iter().filter(|file| file.is_file()));
        files.sort();
        let load = |file: PathBuf| Path::load(&file).inspect_err(|error| tracing::warn!("passing over {error}")).ok();
        let fits = |path: &Path| (path.source(), path.destination()) == (self.from, to) && now < path.expiry();
        let mut paths = Vec::from_iter(files.into_iter().filter_map(load).filter(fits));
        paths.sort_by_key(|path| path.ases().len());
        Ok(paths)
    }
}

/// Lists a folder in which each file holds one of `what`.
pub(super) fn json_files(folder: &std::path::Path, what: &str) -> Result<Vec<PathBuf>, SourceError> {
    let entries =
        fs::read_dir(folder).map_err(|error| FileError { path: folder.into(), problem: Problem::Read(error) })?;
    let files = entries.flatten().map(|entry| entry.path());
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "json"));
    let files = Vec::from_iter(files.take(MAX_FILES + 1));
    if files.len() > MAX_FILES {
        return Err(
            format!("{}: it has over {MAX_FILES} {what}; delete those that have ended", folder.display()).into()
        );
    }
    Ok(files)
}
