//! Paths and reservations towards the recipients' ASes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fulmar_endhost::source::{PathSource, ReservationSource, SourceError};
use fulmar_endhost::{Path, Reservation};
use fulmar_wire::{IsdAs, UnixTime};

const REFRESH: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);
/// How many paths to one AS are kept.
const MAX_PATHS: usize = 64;

/// A path, and the reservations that can be used on it now.
#[derive(Clone, Debug)]
pub struct Route {
    /// The path.
    pub path: Path,
    /// At most one for each AS.
    pub reservations: Vec<Reservation>,
}

impl Route {
    /// Whether a router of `isd_as` sees its packets.
    pub fn crosses(&self, isd_as: IsdAs) -> bool {
        self.path.ases().iter().any(|hop| hop.isd_as == isd_as)
    }
}

/// The routes to each AS, best first.
pub type Routes = HashMap<IsdAs, Arc<[Route]>>;

/// Where routes come from. It has no clock, and may block.
pub struct Sources {
    paths: Box<dyn PathSource>,
    reservations: Vec<Box<dyn ReservationSource>>,
    /// Each AS's paths, and when to ask for them again.
    known: HashMap<IsdAs, (Vec<Path>, UnixTime)>,
}

impl Sources {
    /// For each AS of a path, the first source that has a reservation gives it.
    pub fn new(paths: Box<dyn PathSource>, reservations: Vec<Box<dyn ReservationSource>>) -> Self {
        Self { paths, reservations, known: HashMap::new() }
    }

    /// Forgets the ASes that are not `wanted`, and asks for the paths of the one that is due first, if one is.
    /// While the source fails, its last paths serve until they expire.
    pub(super) fn refresh(&mut self, wanted: &BTreeSet<IsdAs>, now: UnixTime) -> Option<Result<(), String>> {
        self.known.retain(|to, _| wanted.contains(to));
        let &to = wanted.iter().min_by_key(|to| self.known.get(to).map(|&(_, due)| due))?;
        let (paths, due) = self.known.entry(to).or_default();
        (*due <= now).then_some(())?;
        *due = now + RETRY;
        Some(match self.paths.paths(to, now) {
            Ok(fresh) if fresh.is_empty() => Err(format!("no path to {to} is known")),
            Ok(mut fresh) => {
                fresh.truncate(MAX_PATHS);
                *due = fresh.iter().map(|path| path.expiry() - RETRY).fold(now + REFRESH, UnixTime::min).max(*due);
                *paths = fresh;
                Ok(())
            }
            Err(error) => Err(format!("cannot get paths to {to}: {error}")),
        })
    }

    /// The routes at `now`, and why some lack a reservation. Those are still usable, as best effort.
    pub(super) fn routes(&mut self, now: UnixTime) -> (Routes, Option<SourceError>) {
        let mut trouble = None;
        let mut route = |path: &Path| {
            let mut reservations = Vec::<Reservation>::new();
            for source in &mut self.reservations {
                let mut found = source.reservations(path, now).map_err(|it| trouble = Some(it)).unwrap_or_default();
                found.retain(|new| reservations.iter().all(|held| held.hop() != new.hop()));
                reservations.append(&mut found);
            }
            Route { path: path.clone(), reservations }
        };
        let live = |path: &&Path| now < path.expiry();
        let routes =
            self.known.iter().map(|(&to, (paths, _))| (to, paths.iter().filter(live).map(&mut route).collect()));
        (routes.collect(), trouble)
    }
}
