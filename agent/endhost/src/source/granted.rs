//! Reservations from a folder of the files that `fulmar grant` writes.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use fulmar_wire::UnixTime;

use super::files::json_files;
use super::{ReservationSource, SourceError};
use crate::{AsHop, Path, Reservation};

/// How far from its start and end a reservation is safe: more than the skew at which routers find packets stale,
/// plus the second until the sender asks again.
const MARGIN: Duration = Duration::from_secs(5);

/// The inode, size and change time of a file, one of which moves whenever its content or mode does.
type Revision = (u64, u64, i64, i64);

/// The reservations in a folder's `*.json` files, which may come and go at any time.
///
/// A file that cannot be read is logged once and passed over, so that it takes no other reservation with it.
#[derive(Debug)]
pub struct Granted {
    folder: PathBuf,
    files: HashMap<PathBuf, (Revision, Option<Reservation>)>,
}

impl Granted {
    /// The reservations in `folder`, which is first read when they are asked for.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, files: HashMap::new() }
    }

    fn refresh(&mut self) -> Result<(), SourceError> {
        let listed = json_files(&self.folder, "reservations")?;
        let mut known = std::mem::take(&mut self.files);
        for file in listed {
            // Opening a pipe would block for good.
            let Some(about) = fs::metadata(&file).ok().filter(fs::Metadata::is_file) else { continue };
            let revision = (about.ino(), about.len(), about.ctime(), about.ctime_nsec());
            let entry = known.remove(&file).filter(|(read, _)| *read == revision).unwrap_or_else(|| {
                let loaded = Reservation::load(&file);
                (revision, loaded.inspect_err(|error| tracing::warn!("passing over {error}")).ok())
            });
            self.files.insert(file, entry);
        }
        Ok(())
    }
}

/// Of the reservations for `hop` that are active at `now`, the one to send on. Where two overlap by less than ten
/// seconds, the later takes over in the middle.
pub fn best<'a>(held: impl IntoIterator<Item = &'a Reservation>, hop: AsHop, now: UnixTime) -> Option<&'a Reservation> {
    held.into_iter().filter(|held| held.hop() == hop && held.terms.is_active(now)).max_by_key(|held| {
        let (start, end) = (held.terms.starts_at(), held.terms.ends_at());
        // The ResID settles ties, so that the choice does not change from call to call.
        (MARGIN.min(now.since(start)).min(end.since(now)), end, held.bandwidth, held.terms.res_id)
    })
}

impl ReservationSource for Granted {
    fn reservations(&mut self, path: &Path, now: UnixTime) -> Result<Vec<Reservation>, SourceError> {
        self.refresh()?;
        let held = || self.files.values().filter_map(|(_, reservation)| reservation.as_ref());
        Ok(path.ases().iter().filter_map(|&hop| best(held(), hop, now)).cloned().collect())
    }
}
