//! Removing what every stopped agent has left under one folder, without their configurations.

use std::io;
use std::path::Path;

use serde::Serialize;

use super::pins::at;
use super::{Pins, XdpError};

/// What became of one router's or guard's pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "outcome")]
pub enum Swept {
    /// They are gone.
    Detached {
        /// How many devices it was on.
        devices: usize,
    },
    /// Its agent runs.
    Running,
    /// Its devices are in another network namespace, and its tc filters can be reached only from there.
    Elsewhere,
}

/// Detaches the stopped routers and guards of the network namespace with this cookie, and those that have no device
/// left. Returns each folder's name with what became of it. `root` goes too, if nothing else is in it.
pub fn sweep(root: &Path, namespace: u64) -> Result<Vec<(String, Swept)>, XdpError> {
    let mut all = match Pins::under(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        all => all.map_err(at(root))?,
    };
    if !Pins::is_on_bpffs(root) {
        return Err(XdpError::NotBpffs(root.to_owned()));
    }
    all.sort_by(|a, b| a.dir.cmp(&b.dir));
    let mut outcomes = Vec::new();
    for pins in all {
        if !pins.looks_ours()? {
            continue;
        }
        let outcome = match pins.try_seize().map_err(at(&pins.dir))? {
            None => Swept::Running,
            Some(_seized) if pins.namespace() == Some(namespace) => Swept::Detached { devices: pins.remove()? },
            Some(_) if pins.has_device() => Swept::Elsewhere,
            Some(_seized) => pins.remove_folder().map(|()| Swept::Detached { devices: 0 })?,
        };
        outcomes.push((pins.dir.file_name().unwrap_or_default().to_string_lossy().into_owned(), outcome));
    }
    // It fails if the folder holds anything, or is the file system's root.
    let _ = std::fs::remove_dir(root);
    Ok(outcomes)
}
