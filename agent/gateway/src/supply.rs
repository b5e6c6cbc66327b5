//! Keeping a gateway supplied with paths and reservations that have not run out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fulmar_endhost::source::{self, PathSource, ReservationSource};
use fulmar_endhost::{Guarantee, Guarantees, Path, Reservation};
use fulmar_keys::drkey::KeySource;
use fulmar_wire::spao::Spao;
use fulmar_wire::{Bandwidth, Flyover, IsdAs, PacketStamp, ScionSocketAddr, UDP_HEADER_LEN, UnixTime, glwp, tunnel};

use crate::Market;

/// How many paths to one peer are probed.
const MAX_PATHS: usize = 8;
/// The common header and the address header, with IPv6 at both ends.
const LONGEST_ADDRESSES: usize = 60;
/// How often paths are asked for, unless there are none or one is about to expire.
const PATH_REFRESH: Duration = Duration::from_secs(30);

/// A source that fails may have taken seconds to. So it is not asked at all for a while, in which reservations are
/// renewed, and not for the same AS for longer, so that the others get their turn.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(4);
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(6);

/// A path, and the reservations that can be used on it now.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The path.
    pub path: Path,
    /// At most one for each AS.
    pub reservations: Vec<Reservation>,
    /// What protects the path while it has none.
    pub guarantee: Option<Guarantee>,
}

impl Offer {
    /// The bandwidth of the smallest reservation.
    pub fn bandwidth(&self) -> Option<Bandwidth> {
        self.reservations.iter().map(|reservation| reservation.bandwidth).min()
    }

    /// The guarantee, if it is what protects the path.
    pub fn guarantee_in_use(&self) -> Option<Guarantee> {
        self.guarantee.filter(|_| self.reservations.is_empty())
    }

    pub(crate) fn is_protected(&self) -> bool {
        !self.reservations.is_empty() || self.guarantee.is_some()
    }

    /// When the first reservation ends.
    pub fn reserved_until(&self) -> Option<UnixTime> {
        self.reservations.iter().map(|reservation| reservation.terms.ends_at()).min()
    }

    /// The longest IP packet that fits one SCION packet even with a flyover in every AS or a guarantee's stamp, so that
    /// it does not change as those come and go.
    pub(crate) fn ip_mtu(&self, ends: [ScionSocketAddr; 2], may_be_stamped: bool) -> u16 {
        let addresses = 28 + ends.iter().map(|end| end.addr().host.encoded_len()).sum::<usize>();
        let flyovers = PacketStamp::LEN + self.path.ases().len() * Flyover::LEN;
        let stamp = if may_be_stamped { glwp::option_len(self.path.ases().len()) } else { 0 };
        let path = self.path.forwarding().encoded_len() + flyovers.max(stamp);
        self.path.mtu().saturating_sub((addresses + path + UDP_HEADER_LEN + tunnel::HEADER_LEN) as u16)
    }

    /// The same, with the best of `bought` in each AS for which there is one.
    pub(crate) fn with(&self, bought: &[Reservation], now: UnixTime) -> Self {
        let own = |hop| self.reservations.iter().find(|held| held.hop() == hop);
        let reservations = self.path.ases().iter().filter_map(|&hop| source::best(bought, hop, now).or(own(hop)));
        Self { path: self.path.clone(), reservations: reservations.cloned().collect(), guarantee: self.guarantee }
    }

    /// Whether the two would build the same packets.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let terms = |offer: &Self| offer.reservations.iter().map(|it| (it.isd_as, it.terms)).collect::<Vec<_>>();
        let way = |offer: &Self| (offer.path.next_hop(), offer.path.mtu(), offer.guarantee_in_use());
        self.path.forwarding() == other.path.forwarding() && way(self) == way(other) && terms(self) == terms(other)
    }

    /// Its ASes and interfaces.
    pub(crate) fn describe(&self) -> String {
        let hops = self.path.ases().iter().map(|hop| format!("{}#{}>{}", hop.isd_as, hop.ingress, hop.egress));
        hops.collect::<Vec<_>>().join(" ")
    }
}

#[derive(Default)]
struct Stock {
    paths: Vec<Path>,
    fetched: UnixTime,
    failed: UnixTime,
    /// What was last logged, so that a source that stays broken says so once.
    complaint: Option<String>,
}

/// A gateway's sources. It has no clock, and asks them again whenever it is asked.
pub struct Supply {
    paths: Box<dyn PathSource>,
    reservations: Vec<Box<dyn ReservationSource>>,
    stock: BTreeMap<IsdAs, Stock>,
    failed: UnixTime,
    pub(crate) market: Option<Market>,
    pub(crate) keys: Option<Arc<dyn KeySource>>,
    pub(crate) guarantees: Option<Guarantees>,
}

impl Supply {
    /// For each AS of a path, the first source that has a reservation gives it.
    pub fn new(paths: Box<dyn PathSource>, reservations: Vec<Box<dyn ReservationSource>>) -> Self {
        Self {
            paths,
            reservations,
            stock: BTreeMap::new(),
            failed: UnixTime::default(),
            market: None,
            keys: None,
            guarantees: None,
        }
    }

    /// Has the gateway buy there for the peers whose configuration says so.
    #[must_use]
    pub fn with_market(self, market: Market) -> Self {
        Self { market: Some(market), ..self }
    }

    /// Has the gateway authenticate with keys from there.
    #[must_use]
    pub fn with_keys(self, keys: Arc<dyn KeySource>) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// Has the gateway ask there for guarantees.
    #[must_use]
    pub fn with_guarantees(self, guarantees: Guarantees) -> Self {
        Self { guarantees: Some(guarantees), ..self }
    }

    /// Adds the guarantees that the service holds, unless probes would use them up. It is asked also beside reservations,
    /// so that one is ready when they end.
    pub(crate) fn add_guarantees(&mut self, offers: &mut [Offer]) {
        let Some(service) = &mut self.guarantees else { return };
        for offer in offers {
            let answer = service.answer(&offer.path).inspect_err(|error| tracing::debug!("{error}")).ok().flatten();
            offer.guarantee = answer.and_then(|answer| service.guarantee(&offer.path, &answer));
            let headers = LONGEST_ADDRESSES + offer.path.forwarding().encoded_len() + Spao::EXTENSION_LEN;
            offer
                .guarantee
                .take_if(|it| it.rate_for(offer.path.mtu().into()) <= tunnel::probe_rate(headers + it.added_len));
        }
    }

    /// What can be used towards an AS at `now`. While the path source fails, its last paths serve until they expire.
    pub fn offers(&mut self, to: IsdAs, now: UnixTime) -> Vec<Offer> {
        let stock = self.stock.entry(to).or_default();
        let is_due = !now.is_within(stock.fetched, PATH_REFRESH)
            || stock.paths.is_empty()
            || stock.paths.iter().any(|path| path.expiry() < now + PATH_REFRESH);
        let is_paused =
            now.is_within(self.failed, PAUSE_AFTER_FAILURE) || now.is_within(stock.failed, RETRY_AFTER_FAILURE);
        let mut complaint = stock.complaint.clone().filter(|_| is_paused);
        if is_due && !is_paused {
            match self.paths.paths(to, now) {
                Ok(paths) if !paths.is_empty() => (stock.paths, stock.fetched) = (paths, now),
                Ok(_) => complaint = Some(format!("no path to {to} is known")),
                Err(error) => {
                    (self.failed, stock.failed) = (now, now);
                    complaint = Some(format!("cannot get paths to {to}: {error}"));
                }
            }
        }
        stock.paths.retain(|path| now < path.expiry());

        let mut offers = Vec::new();
        for path in &stock.paths {
            let mut reservations = Vec::<Reservation>::new();
            for source in &mut self.reservations {
                match source.reservations(path, now) {
                    Ok(mut found) => {
                        found.retain(|new| reservations.iter().all(|held| held.hop() != new.hop()));
                        reservations.append(&mut found);
                    }
                    Err(error) => complaint = Some(format!("cannot get reservations towards {to}: {error}")),
                }
            }
            offers.push(Offer { path: path.clone(), reservations, guarantee: None });
        }
        offers.sort_by_key(|offer| std::cmp::Reverse(offer.reservations.len()));
        offers.truncate(MAX_PATHS);

        if let Some(complaint) = complaint.as_ref().filter(|_| complaint != stock.complaint) {
            tracing::warn!("{complaint}");
        }
        stock.complaint = complaint;
        offers
    }
}
