//! Paths and reservations towards the recipients' ASes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fulmar_endhost::source::{PathSource, ReservationSource, SourceError};
use fulmar_endhost::{Path, Reservation};
use fulmar_wire::{IsdAs, UnixTime};

const REFRESH: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);
/// How many paths to one AS are kept for each witness, of the latest answer and again of earlier ones.
const PATHS_PER_WITNESS: usize = 16;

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

/// What routes are needed for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// The recipients' ASes, and whether a deposit depends on each.
    pub destinations: BTreeMap<IsdAs, bool>,
    /// The witnesses' ASes.
    pub witnesses: BTreeSet<IsdAs>,
}

/// The paths to one AS.
#[derive(Default)]
struct Stock {
    latest: Vec<Path>,
    /// Those that the source no longer gives, oldest first. A recipient's AS could withdraw them to win a challenge.
    withdrawn: Vec<Path>,
    due: UnixTime,
    has_failed: bool,
}

/// The first few of `paths` through each witness.
fn through(witnesses: &BTreeSet<IsdAs>, mut paths: Vec<Path>) -> Vec<Path> {
    let mut counts = HashMap::<_, usize>::new();
    paths.retain(|path| {
        let crossed = path.ases().iter().filter(|hop| witnesses.contains(&hop.isd_as));
        let ranks = crossed.map(|hop| *counts.entry(hop.isd_as).and_modify(|count| *count += 1).or_default());
        ranks.min().is_some_and(|rank| rank < PATHS_PER_WITNESS)
    });
    paths
}

/// Where routes come from. It has no clock, and may block.
pub struct Sources {
    paths: Box<dyn PathSource>,
    reservations: Vec<Box<dyn ReservationSource>>,
    known: BTreeMap<IsdAs, Stock>,
}

impl Sources {
    /// For each AS of a path, the first source that has a reservation gives it.
    pub fn new(paths: Box<dyn PathSource>, reservations: Vec<Box<dyn ReservationSource>>) -> Self {
        Self { paths, reservations, known: BTreeMap::new() }
    }

    /// Forgets the ASes that are not wanted, and asks for the paths of one that is due, if any is. An answer can take
    /// seconds, so those with a deposit at stake go first. Paths serve until they expire, whatever the source says.
    pub fn refresh(&mut self, wanted: &Wanted, now: UnixTime) -> Option<Result<(), String>> {
        self.known.retain(|to, _| wanted.destinations.contains_key(to));
        for &to in wanted.destinations.keys() {
            self.known.entry(to).or_insert_with(|| Stock { due: now, ..Stock::default() });
        }
        let due = self.known.iter_mut().filter(|(_, stock)| stock.due <= now);
        let (&to, stock) = due.min_by_key(|(to, stock)| (!wanted.destinations[to] || stock.has_failed, stock.due))?;
        (stock.due, stock.has_failed) = (now + RETRY, true);
        let latest = match self.paths.paths(to, now).map(|paths| through(&wanted.witnesses, paths)) {
            Ok(latest) if latest.is_empty() => return Some(Err(format!("no path to {to} crosses a witness"))),
            Ok(latest) => latest,
            Err(error) => return Some(Err(format!("cannot get paths to {to}: {error}"))),
        };
        let renews =
            |new: &Path, old: &Path| new.ases() == old.ases() && new.mtu() >= old.mtu() && new.expiry() >= old.expiry();
        let old = stock.withdrawn.drain(..).chain(stock.latest.drain(..));
        let old = old.filter(|old| now < old.expiry() && !latest.iter().any(|new| renews(new, old)));
        let due = latest.iter().map(|path| path.expiry() - RETRY).fold(now + REFRESH, UnixTime::min).max(stock.due);
        *stock = Stock { withdrawn: through(&wanted.witnesses, old.collect()), latest, due, has_failed: false };
        Some(Ok(()))
    }

    /// The routes at `now`, and why some lack a reservation. Those are still usable, as best effort.
    pub fn routes(&mut self, now: UnixTime) -> (Routes, Option<SourceError>) {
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
        let routes = self.known.iter().map(|(&to, Stock { latest, withdrawn, .. })| {
            (to, latest.iter().chain(withdrawn).filter(live).map(&mut route).collect())
        });
        (routes.collect(), trouble)
    }
}
