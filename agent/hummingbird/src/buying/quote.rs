//! From an order and what is on sale to the slices to buy, with no chain and no clock.

use std::collections::{BTreeMap, HashSet};

use fulmar_chain::hummingbird::{Asset, Link, Listing, Rules, Slice};
use fulmar_endhost::AsHop;
use fulmar_wire::{Bandwidth, BandwidthCode, BandwidthEncoding, UnixTime};

use super::Refusal;
use super::cover::{self, Goal, Offer, Piece};

/// The most hops in an order: those of the longest path, there and back. Over 83 may be [`Refusal::TooLarge`].
pub const MAX_HOPS: usize = 128;
/// Sui allows a transaction 1,024 commands. The others are for paying, and for keeping surpluses.
const COMMANDS: usize = 896;
/// How many table entries Sui lets a transaction load. Adding one loads it too.
pub(super) const LOADS: usize = 1000;
/// The most that a hop loads: two shelves, an inbox and a request.
const HOP_LOADS: usize = 4;
/// The most that a piece loads: its listing, two more for what it leaves on sale, and its seller.
const PIECE_LOADS: usize = 4;
/// How many of a link's sets of rules are tried, those with most on sale first. Only its AS can add one.
const MAX_RULES: usize = 4;
/// How many bandwidth codes are tried, where the first would leave a remainder under the minimum.
const MAX_CODES: usize = 8;

/// The listings of some links, with their numbers.
pub type Shelves = BTreeMap<Link, Vec<(u64, Listing)>>;

/// Reservations that someone wants, all or none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    /// Any hops of any paths.
    pub hops: Vec<AsHop>,
    /// The least bandwidth.
    pub bandwidth: Bandwidth,
    /// The latest start. A time that has passed means now.
    pub start: UnixTime,
    /// The earliest end.
    pub end: UnixTime,
}

/// What an order would buy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quote {
    /// The sum of the hops' prices, in MIST. Gas comes on top.
    pub price: u64,
    /// In the order's order.
    pub hops: Vec<HopQuote>,
}

/// What an order would buy in one AS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HopQuote {
    /// The AS and its interfaces.
    pub hop: AsHop,
    /// The order's, rounded up to what the AS sells and its encoding can state.
    pub bandwidth: Bandwidth,
    /// The order's, rounded down to the AS's granularity.
    pub start: UnixTime,
    /// The order's, rounded up to it.
    pub end: UnixTime,
    /// In MIST.
    pub price: u64,
    /// What the AS means by a bandwidth code.
    pub encoding: BandwidthEncoding,
    /// The slices that make the ingress asset, and those that make the egress asset.
    pub pieces: [Vec<Piece>; 2],
}

impl HopQuote {
    /// The time and bandwidth in the chain's units.
    pub const fn slice(&self) -> Slice {
        Slice { start: self.start.as_secs(), end: self.end.as_secs(), bandwidth: self.bandwidth.bps() / 1000 }
    }
}

impl Quote {
    /// Every slice to be bought, with its link.
    pub fn pieces(&self) -> impl Iterator<Item = (Link, &Piece)> {
        let sides = self.hops.iter().flat_map(|quoted| links(quoted.hop).into_iter().zip(&quoted.pieces));
        sides.flat_map(|(link, pieces)| pieces.iter().map(move |piece| (link, piece)))
    }

    /// How many table entries buying it from `shelves` and redeeming it loads.
    fn loads(&self, shelves: &Shelves) -> usize {
        let listings = self.pieces().filter_map(|(link, piece)| {
            let (_, listing) = shelves.get(&link)?.iter().find(|(number, _)| *number == piece.listing)?;
            let (whole, part) = (listing.asset.slice(), piece.slice);
            let rests = [whole.start < part.start, part.end < whole.end, part.bandwidth < whole.bandwidth];
            // One of the rests takes the listing's place.
            Some(rests.into_iter().filter(|&is_left| is_left).count().max(1))
        });
        let sellers = HashSet::<_>::from_iter(self.pieces().map(|(_, piece)| piece.seller));
        let inboxes = HashSet::<_>::from_iter(self.hops.iter().map(|quoted| quoted.hop.isd_as));
        listings.sum::<usize>() + sellers.len() + inboxes.len() + (HOP_LOADS - 1) * self.hops.len()
    }

    /// This quote, unless it costs more than `limit` MIST.
    pub fn within(self, limit: u64) -> Result<Self, Refusal> {
        match self.hops.iter().max_by_key(|hop| hop.price).filter(|_| self.price > limit) {
            Some(&HopQuote { hop: dearest, price: dearest_price, .. }) => {
                Err(Refusal::TooDear { price: self.price, limit, dearest, dearest_price })
            }
            None => Ok(self),
        }
    }
}

/// The ingress and the egress of a hop.
pub(super) const fn links(AsHop { isd_as, ingress, egress }: AsHop) -> [Link; 2] {
    [Link { isd_as, interface: ingress, ingress: true }, Link { isd_as, interface: egress, ingress: false }]
}

impl Order {
    /// The links whose listings a quote needs.
    pub fn links(&self) -> impl Iterator<Item = Link> {
        self.hops.iter().copied().flat_map(links)
    }

    /// Refuses what no market could sell.
    pub fn check(&self) -> Result<(), Refusal> {
        // Two hops that shared a link would be quoted the same listings.
        let distinct = HashSet::<Link>::from_iter(self.links()).len();
        if !(1..=MAX_HOPS).contains(&self.hops.len()) || distinct < 2 * self.hops.len() {
            return Err(Refusal::Hops);
        }
        if let Some(&hop) = self.hops.iter().find(|hop| hop.ingress == hop.egress) {
            return Err(Refusal::SameInterface(hop));
        }
        let most = BandwidthEncoding::Float.decode(BandwidthCode::MAX);
        if self.bandwidth == Bandwidth::ZERO || self.bandwidth > most {
            return Err(Refusal::Bandwidth { wanted: self.bandwidth, most });
        }
        if self.end > UnixTime::from_secs(Asset::MAX_END) {
            return Err(Refusal::Overflow("the packet header's time ends in 2106"));
        }
        let (seconds, most) = (self.end.since(self.start).as_secs(), u16::MAX.into());
        if self.end <= self.start || seconds > most {
            return Err(Refusal::Duration { isd_as: self.hops[0].isd_as, seconds, most });
        }
        Ok(())
    }

    /// The cheapest way found to fill the order from `shelves`, at the chain's time `now`.
    pub fn quote(&self, shelves: &Shelves, now: UnixTime) -> Result<Quote, Refusal> {
        self.check()?;
        if self.end <= now {
            return Err(Refusal::Past(self.end));
        }
        let wanted = Slice {
            start: self.start.max(now).as_secs(),
            end: self.end.as_nanos().div_ceil(1_000_000_000),
            bandwidth: self.bandwidth.bps().div_ceil(1000),
        };
        // One command of each hop redeems.
        let goal = Goal { wanted, minimum: 1, now: now.as_secs(), commands: (COMMANDS / self.hops.len() - 1) / 2 };
        let quote = self.fill(goal, shelves)?;
        let loads = quote.loads(shelves);
        if loads <= LOADS {
            return Ok(quote);
        }
        // Cheap slivers must not block an order that larger listings can fill. n pieces take 3n - 1 commands or more.
        let pieces = ((LOADS / self.hops.len() - HOP_LOADS) / (2 * PIECE_LOADS)).max(1);
        let coarser = self.fill(Goal { commands: goal.commands.min(3 * pieces + 1), ..goal }, shelves).ok();
        coarser.filter(|quote| quote.loads(shelves) <= LOADS).ok_or(Refusal::TooLarge { hops: self.hops.len(), loads })
    }

    fn fill(&self, goal: Goal, shelves: &Shelves) -> Result<Quote, Refusal> {
        let hops = self.hops.iter().map(|&hop| quote_hop(hop, goal, shelves)).collect::<Result<Vec<_>, _>>()?;
        let price = hops.iter().try_fold(0, |sum: u64, hop| sum.checked_add(hop.price)).ok_or(PRICE_OVERFLOW)?;
        Ok(Quote { price, hops })
    }
}

const PRICE_OVERFLOW: Refusal = Refusal::Overflow("the price is more than a coin can hold");

/// Listings that can be fused.
struct Kind<'a> {
    rules: Rules,
    offers: Vec<Offer<'a>>,
}

fn kinds(shelf: &[(u64, Listing)], wanted: Slice) -> Vec<Kind<'_>> {
    let mut by_rules = BTreeMap::<_, (u128, Kind<'_>)>::new();
    for (number, listing) in shelf {
        let Asset { start, end, bandwidth, rules, .. } = listing.asset;
        let key = (rules.granularity, rules.min_bandwidth, rules.max_duration, rules.answer_time, rules.encoding);
        let (on_sale, kind) = by_rules.entry(key).or_insert((0, Kind { rules, offers: Vec::new() }));
        *on_sale += u128::from(bandwidth) * u128::from(end.min(wanted.end).saturating_sub(start.max(wanted.start)));
        kind.offers.push((*number, listing));
    }
    let mut kinds = Vec::from_iter(by_rules.into_values().filter(|&(on_sale, _)| on_sale > 0));
    kinds.sort_by_key(|&(on_sale, _)| u128::MAX - on_sale);
    kinds.into_iter().map(|(_, kind)| kind).take(MAX_RULES).collect()
}

fn quote_hop(hop: AsHop, goal: Goal, shelves: &Shelves) -> Result<HopQuote, Refusal> {
    let shelves = links(hop).map(|link| shelves.get(&link).map_or(&[][..], Vec::as_slice));
    let [ingress, egress] = shelves.map(|shelf| kinds(shelf, goal.wanted));
    let pairs = ingress.iter().flat_map(|ingress| egress.iter().map(move |egress| [ingress, egress]));
    let pairs = pairs.filter(|[ingress, egress]| ingress.rules.encoding == egress.rules.encoding);
    let outcomes = Vec::from_iter(pairs.map(|pair| quote_pair(hop, goal, pair, shelves)));

    let cheapest = outcomes.iter().flatten().min_by_key(|quoted| quoted.price).cloned();
    cheapest
        .map(Ok)
        .or_else(|| outcomes.into_iter().next())
        .unwrap_or_else(|| Err(shortage(hop, goal.wanted, shelves, 0)))
}

fn quote_pair(
    hop: AsHop,
    goal: Goal,
    pair: [&Kind<'_>; 2],
    shelves: [&[(u64, Listing)]; 2],
) -> Result<HopQuote, Refusal> {
    let [first, second] = pair.map(|kind| kind.rules);
    let step = least_common_multiple(first.granularity.max(1), second.granularity.max(1));
    let (start, end) = (goal.wanted.start / step * step, goal.wanted.end.div_ceil(step).saturating_mul(step));
    let most = first.max_duration.min(second.max_duration);
    if end - start > most {
        return Err(Refusal::Duration { isd_as: hop.isd_as, seconds: end - start, most });
    }

    let (encoding, minimum) = (first.bandwidth_encoding(), first.min_bandwidth.max(second.min_bandwidth));
    let least = Bandwidth::from_kbps(goal.wanted.bandwidth.max(minimum));
    let too_much = Refusal::Bandwidth { wanted: least, most: encoding.decode(BandwidthCode::MAX) };
    let first_code = encoding.code_at_least(least).ok_or(too_much)?;
    let slice = |code| Slice { start, end, bandwidth: encoding.decode(code).bps() / 1000 };
    let rounded = slice(first_code);

    let cover = |wanted, side: usize| {
        Goal { wanted, minimum: pair[side].rules.min_bandwidth, ..goal }.cover(&pair[side].offers).ok_or(side)
    };
    let mut stuck = None;
    let slices = BandwidthCode::all().skip(first_code.get().into()).take(MAX_CODES).map(slice);
    for wanted in slices.take_while(|wanted| wanted.bandwidth - rounded.bandwidth < minimum) {
        match cover(wanted, 0).and_then(|ingress| Ok([ingress, cover(wanted, 1)?])) {
            Ok(pieces) => {
                let price = cover::cost(&pieces[0]).saturating_add(cover::cost(&pieces[1]));
                return Ok(HopQuote {
                    hop,
                    bandwidth: Bandwidth::from_kbps(wanted.bandwidth),
                    start: UnixTime::from_secs(start),
                    end: UnixTime::from_secs(end),
                    price: price.try_into().map_err(|_| PRICE_OVERFLOW)?,
                    encoding,
                    pieces,
                });
            }
            Err(side) => match stuck.get_or_insert_with(|| shortage(hop, wanted, shelves, side)) {
                Refusal::Fragmented { .. } => {}
                _ => break,
            },
        }
    }
    Err(stuck.unwrap_or_else(|| shortage(hop, rounded, shelves, 0)))
}

/// Why a hop cannot be covered, when the search failed on this `side` of it.
fn shortage(hop: AsHop, wanted: Slice, shelves: [&[(u64, Listing)]; 2], side: usize) -> Refusal {
    let sold_out = links(hop).into_iter().zip(shelves).find_map(|(link, shelf)| {
        let columns = cover::columns(wanted, shelf.iter().map(|(_, listing)| listing.asset.slice()));
        let least = columns.into_iter().min_by_key(|column| column.bandwidth)?;
        (least.bandwidth < wanted.bandwidth).then(|| Refusal::SoldOut {
            hop,
            link,
            at: UnixTime::from_secs(least.start),
            on_sale: Bandwidth::from_kbps(least.bandwidth),
            needed: Bandwidth::from_kbps(wanted.bandwidth),
        })
    });
    sold_out.unwrap_or(Refusal::Fragmented { hop, link: links(hop)[side] })
}

fn least_common_multiple(first: u64, second: u64) -> u64 {
    let (mut divisor, mut rest) = (first, second);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (first / divisor).saturating_mul(second)
}
