//! The accounts of ResIDs and capacity, with no file and no clock.
//!
//! A grant takes a ResID and capacity at once. On the market they are taken apart: a [`Lot`] takes capacity when it is
//! issued as an asset, and a sale takes a ResID when a pair of assets is redeemed.

mod ids;
mod loads;
mod lots;
mod timeline;

use std::collections::BTreeMap;
use std::ops::Range;

use fulmar_wire::{Bandwidth, ResId, ReservationTerms, UnixTime};
use serde::{Deserialize, Serialize};

use self::ids::FreeIds;
use self::loads::Loads;
pub(crate) use self::lots::Entry;
pub use self::lots::Lot;
use crate::{Capacities, Direction, GrantError};

/// The most reservations, current and future, that an AS keeps.
pub const MAX_GRANTS: usize = 200_000;

/// What an AS remembers of a reservation. The key is not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The terms.
    #[serde(flatten)]
    pub terms: ReservationTerms,
    /// What its bandwidth code meant when it was granted.
    pub bandwidth: Bandwidth,
}

impl Grant {
    /// One that starts as another ends does not overlap it: routers honour neither at that instant.
    fn seconds(&self) -> Range<u64> {
        self.terms.starts_at().as_secs()..self.terms.ends_at().as_secs()
    }
}

/// Names a request on the market, so that it gets the same answer however often it is seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub [u8; 16]);

/// What the store has yet to write.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Reserved(Option<Ticket>, Grant),
    Withdrawn(ReservationTerms),
    Entered(Entry),
    Settled { account: String, executed: bool },
}

/// The reservations that an AS has granted and sold, and the capacity that it has put on the market.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Grants", into = "Grants")]
pub struct Book {
    grants: Vec<Grant>,
    sales: BTreeMap<Ticket, Grant>,
    lots: Vec<Entry>,
    ids: FreeIds,
    /// Made when it is first needed, because it depends on the AS's routers.
    loads: Option<Loads>,
    /// Nothing ends before this second.
    first_end: u64,
    /// Until then, ResIDs and capacity may be taken by reservations that the book has lost.
    pub(crate) held_until: Option<UnixTime>,
    /// Kept only for a store.
    pub(crate) changes: Option<Vec<Change>>,
}

/// The JSON form, which has only grants.
#[derive(Serialize, Deserialize)]
struct Grants {
    grants: Vec<Grant>,
}

impl From<Grants> for Book {
    fn from(Grants { grants }: Grants) -> Self {
        let mut book = Self::default();
        grants.into_iter().for_each(|grant| book.insert(None, grant));
        book
    }
}

impl From<Book> for Grants {
    fn from(book: Book) -> Self {
        Self { grants: book.grants }
    }
}

impl PartialEq for Book {
    fn eq(&self, other: &Self) -> bool {
        (&self.grants, &self.sales, &self.lots) == (&other.grants, &other.sales, &other.lots)
    }
}

impl Eq for Book {}

impl Book {
    /// The grants, in the order in which they were made.
    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    /// The reservations that were given out for assets.
    pub fn sales(&self) -> impl Iterator<Item = &Grant> {
        self.sales.values()
    }

    /// The latest start of any reservation. A new master key must not take effect until after it.
    pub fn latest_start(&self) -> Option<UnixTime> {
        self.grants.iter().chain(self.sales()).map(|grant| grant.terms.starts_at()).max()
    }

    /// Until when it has more on some link than these capacities, which may be smaller than those it was filled under.
    pub fn exceeds_until(&mut self, capacities: &Capacities, now: UnixTime) -> Option<UnixTime> {
        self.loads(capacities).exceeds_until(capacities, now.as_secs()).map(UnixTime::from_secs)
    }

    /// Forgets what has ended by `now`.
    pub fn prune(&mut self, now: UnixTime) {
        let now = now.as_secs();
        if now < self.first_end {
            return;
        }
        let mut first_end = u64::MAX;
        let mut lasts = |end: u64| {
            first_end = if now < end { first_end.min(end) } else { first_end };
            now < end
        };
        let granted: Vec<_> = self.grants.extract_if(.., |grant| !lasts(grant.seconds().end)).collect();
        let sold: Vec<_> = self.sales.extract_if(.., |_, grant| !lasts(grant.seconds().end)).collect();
        let lots: Vec<_> = self.lots.extract_if(.., |entry| !lasts(entry.lot.seconds.end)).collect();
        self.first_end = first_end;
        granted.iter().for_each(|grant| self.release(grant, true));
        sold.iter().for_each(|(_, grant)| self.release(grant, false));
        lots.iter().for_each(|entry| self.count(entry, -1));
    }

    /// Enters `wanted` if both its links have room for its whole time, and returns it with the lowest ResID that is
    /// free for that time. The ResID that it comes with is ignored.
    pub fn allocate(&mut self, wanted: Grant, capacities: &Capacities) -> Result<Grant, GrantError> {
        if wanted.terms.ingress == wanted.terms.egress {
            return Err(GrantError::SameInterface(wanted.terms.ingress));
        }
        capacities.limit(wanted.terms.egress)?;
        self.check_hold(wanted.terms.starts_at())?;
        let loads = self.loads(capacities);
        for direction in [Direction::Ingress, Direction::Egress] {
            for interface in capacities.loaded(&wanted.terms, direction) {
                loads.check_room(interface, direction, &wanted.seconds(), wanted.bandwidth, capacities)?;
            }
        }
        self.number(None, wanted)
    }

    /// Gives a request the lowest free ResID, or what it was given before. Its capacity was taken with its lots.
    pub fn assign(&mut self, ticket: Ticket, wanted: Grant) -> Result<Grant, GrantError> {
        match self.sales.get(&ticket) {
            Some(&known) => Ok(known),
            None => self.check_hold(wanted.terms.starts_at()).and_then(|()| self.number(Some(ticket), wanted)),
        }
    }

    /// Whether the book knows all that is taken from `start` on.
    pub(crate) fn check_hold(&self, start: UnixTime) -> Result<(), GrantError> {
        self.held_until.filter(|&until| start < until).map_or(Ok(()), |until| Err(GrantError::Held(until)))
    }

    /// Takes back a grant whose key nobody has received. A key that is out cannot be revoked.
    pub fn withdraw(&mut self, terms: &ReservationTerms) {
        if let Some(place) = self.grants.iter().rposition(|grant| grant.terms == *terms) {
            let grant = self.grants.remove(place);
            self.release(&grant, true);
            self.note(Change::Withdrawn(*terms));
        }
    }

    /// First fit keeps ResIDs dense, and with them the part of the routers' policer array that is in use.
    fn number(&mut self, ticket: Option<Ticket>, mut wanted: Grant) -> Result<Grant, GrantError> {
        let id = u32::try_from(self.ids.first_fit(&wanted.seconds())).ok().and_then(|id| ResId::try_from(id).ok());
        wanted.terms.res_id =
            id.filter(|_| self.grants.len() + self.sales.len() < MAX_GRANTS).ok_or(GrantError::TooMany)?;
        self.insert(ticket, wanted);
        self.note(Change::Reserved(ticket, wanted));
        Ok(wanted)
    }

    /// Enters a reservation as it is.
    pub(crate) fn insert(&mut self, ticket: Option<Ticket>, grant: Grant) {
        let (id, seconds) = (grant.terms.res_id.get() as usize, grant.seconds());
        // First fit never gets as far as the limit, so a ResID beyond it is in nobody's way.
        if id < MAX_GRANTS && !seconds.is_empty() {
            self.ids.take(id, &seconds);
        }
        self.first_end = self.first_end.min(seconds.end);
        if let Some(ticket) = ticket {
            self.sales.insert(ticket, grant);
        } else {
            self.grants.push(grant);
            self.loads.iter_mut().for_each(|loads| loads.add_grant(&grant, 1));
        }
    }

    fn release(&mut self, grant: &Grant, holds_capacity: bool) {
        if !grant.seconds().is_empty() {
            self.ids.release(grant.terms.res_id.get() as usize, &grant.seconds());
        }
        if let Some(loads) = self.loads.as_mut().filter(|_| holds_capacity) {
            loads.add_grant(grant, -1);
        }
    }

    fn loads(&mut self, capacities: &Capacities) -> &Loads {
        self.loads.take_if(|loads| !loads.fits(capacities));
        self.loads.get_or_insert_with(|| {
            let mut loads = Loads::new(capacities);
            self.grants.iter().for_each(|grant| loads.add_grant(grant, 1));
            self.lots.iter().for_each(|entry| loads.add_lot(&entry.lot, entry.sign()));
            loads
        })
    }

    fn note(&mut self, change: Change) {
        if let Some(changes) = &mut self.changes {
            changes.push(change);
        }
    }
}
