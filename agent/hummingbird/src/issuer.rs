//! From a request to a reservation.

use std::time::Duration;

use fulmar_endhost::Reservation;
use fulmar_keys::ReservationSecrets;
use fulmar_wire::{Bandwidth, BandwidthCode, BandwidthEncoding, InterfaceId, IsdAs, ResId, ReservationTerms, UnixTime};

use crate::{Capacities, Grant, GrantError, Store};

/// A reservation that someone wants.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The interface by which packets enter the AS; 0 if they start there.
    pub ingress: InterfaceId,
    /// The interface by which they leave it; 0 if they end there.
    pub egress: InterfaceId,
    /// The least bandwidth. It is rounded up to what the header can state, and charged as such.
    pub bandwidth: Bandwidth,
    /// When it begins, rounded down to a second.
    pub start: UnixTime,
    /// How long it lasts, rounded up to seconds.
    pub duration: Duration,
}

/// What it takes to issue reservations for one AS.
#[derive(Clone, Debug)]
pub struct Issuer {
    /// The AS.
    pub isd_as: IsdAs,
    /// Its secrets, on the schedule that its routers follow.
    pub secrets: ReservationSecrets,
    /// What its routers mean by a bandwidth code.
    pub encoding: BandwidthEncoding,
    /// What its links can protect.
    pub capacities: Capacities,
    /// Its record of what is taken.
    pub store: Store,
}

impl Issuer {
    /// Grants a reservation. It is on record before its key exists, so no crash can oversell a link.
    pub fn issue(&self, request: &Request, now: UnixTime) -> Result<Reservation, GrantError> {
        let wanted = self.round(request)?;
        if wanted.terms.ends_at() <= now {
            return Err(GrantError::Past(wanted.terms.ends_at()));
        }
        let Grant { terms, bandwidth } = self.store.update(now, |book| book.allocate(wanted, &self.capacities))?;
        Ok(Reservation { isd_as: self.isd_as, terms, bandwidth, key: self.secrets.reservation_key(&terms) })
    }

    /// Frees the ResID and capacity of a reservation that could not be delivered. Its key must not have got out.
    pub fn withdraw(&self, reservation: Reservation, now: UnixTime) -> Result<(), GrantError> {
        self.store.update(now, |book| {
            book.withdraw(&reservation.terms);
            Ok(())
        })
    }

    /// The request in the header's units.
    fn round(&self, request: &Request) -> Result<Grant, GrantError> {
        let &Request { ingress, egress, bandwidth, start, duration } = request;
        let bandwidth_code = (self.encoding.code_at_least(bandwidth).filter(|_| bandwidth > Bandwidth::ZERO))
            .ok_or_else(|| GrantError::Bandwidth(self.encoding.decode(BandwidthCode::MAX)))?;
        let longest = self.secrets.schedule().max_duration();
        let duration = u16::try_from(duration.as_nanos().div_ceil(1_000_000_000))
            .ok()
            .filter(|&secs| (1..=longest.as_secs()).contains(&secs.into()))
            .ok_or(GrantError::Duration(longest))?;
        let start = u32::try_from(start.as_secs()).map_err(|_| GrantError::Start(start))?;

        let terms = ReservationTerms { ingress, egress, res_id: ResId::default(), bandwidth_code, start, duration };
        Ok(Grant { terms, bandwidth: self.encoding.decode(bandwidth_code) })
    }
}
