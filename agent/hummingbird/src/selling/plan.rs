//! What to do about the shelves, given the book and the time. Nothing here reads or sends.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use fulmar_chain::hummingbird::{Asset, Link, Listing, Slice};
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};

use super::{SellError, Site};
use crate::{Book, Direction, Lot};

/// The most listings that one transaction deals with. Each takes up to seven of Sui's 1,024 commands.
pub const BATCH: usize = 64;

/// From this many listings on, a shelf is worth recutting.
const CROWDED: usize = 8;

/// A listing and its number.
pub type Offer = (u64, Listing);

/// A change in the capacity that exists as assets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Restock {
    /// Issue and list this.
    Issue(Link, Slice),
    /// Destroy so many kbit/s of a listing, and list what remains.
    Cut(Offer, u64),
}

/// Two listings that can be one.
#[derive(Clone, Copy, Debug)]
pub struct Fusion {
    pub link: Link,
    pub listings: [u64; 2],
    pub in_time: bool,
    /// The kbit/s to split off the first and list apart, so that it fits the second.
    pub surplus: u64,
}

pub fn link(site: &Site, (interface, direction): (InterfaceId, Direction)) -> Link {
    Link { isd_as: site.isd_as, interface, ingress: direction == Direction::Ingress }
}

fn side(asset: &Asset) -> (InterfaceId, Direction) {
    (asset.interface, if asset.ingress { Direction::Ingress } else { Direction::Egress })
}

/// How much of each link should exist as assets.
pub fn targets(site: &Site) -> BTreeMap<(InterfaceId, Direction), Bandwidth> {
    let of = |direction| {
        let links = site.capacities.for_sale(direction, site.config.kept_back).into_iter();
        links.map(move |(interface, bandwidth)| ((interface, direction), bandwidth))
    };
    of(Direction::Ingress).chain(of(Direction::Egress)).collect()
}

/// The next changes that bring the assets towards the targets. They are entered in the book as `account`'s.
pub fn restock(
    book: &mut Book,
    site: &Site,
    ours: &[Offer],
    account: &str,
    now: u64,
) -> Result<Vec<Restock>, SellError> {
    let cuts = cuts(book, site, ours, now)?;
    for ((_, Listing { asset, .. }), kbps) in &cuts {
        let (interface, direction) = side(asset);
        let (seconds, bandwidth) = (asset.start..asset.end, Bandwidth::from_kbps(*kbps));
        book.destroy_lot(Lot { interface, direction, seconds, bandwidth }, account);
    }
    if cuts.is_empty() {
        issues(book, site, account, now)
    } else {
        Ok(cuts.into_iter().map(|(offer, kbps)| Restock::Cut(offer, kbps)).collect())
    }
}

/// The kbit/s to take off each listing that is beyond what its link can protect, or has rules that no longer hold.
pub fn cuts(book: &mut Book, site: &Site, ours: &[Offer], now: u64) -> Result<Vec<(Offer, u64)>, SellError> {
    let (targets, rules) = (targets(site), site.rules());
    let mut cuts: Vec<(Offer, u64)> = Vec::new();
    for offer @ (_, Listing { asset, .. }) in ours {
        let (side, seconds) = (side(asset), asset.start.max(now)..asset.end);
        if book.issued(side, &seconds, &site.capacities) < asset.rate() {
            return Err(SellError::NotOnRecord { link: asset.link(), until: asset.ends_at() });
        }
        let excess = (-spare(book, site, side, targets.get(&side).copied().unwrap_or_default(), &seconds)).max(0);
        let excess = u64::try_from(excess).unwrap_or(u64::MAX).div_ceil(1000);
        // Listings that share a second share its excess, so the next waits to see what the first leaves.
        let rival = |((_, Listing { asset: other, .. }), _): &(Offer, u64)| {
            other.link() == asset.link() && other.start < asset.end && asset.start < other.end
        };
        if cuts.len() < BATCH && (asset.rules != rules || excess > 0 && !cuts.iter().any(rival)) {
            let cut = excess.max(rules.min_bandwidth);
            let keeps_some = asset.rules == rules && asset.bandwidth.saturating_sub(cut) >= rules.min_bandwidth;
            cuts.push((offer.clone(), if keeps_some { cut } else { asset.bandwidth }));
        }
    }
    Ok(cuts)
}

/// The bit/s that could be issued for all of `seconds`; below zero, those too many.
pub fn spare(
    book: &mut Book,
    site: &Site,
    side: (InterfaceId, Direction),
    target: Bandwidth,
    seconds: &Range<u64>,
) -> i128 {
    let short = i128::from(target.bps()) - i128::from(book.issued(side, seconds, &site.capacities).bps());
    short.min(book.room(side, seconds, &site.capacities))
}

/// From now to the end of the lot that holds the horizon.
pub fn horizon(site: &Site, now: u64) -> Range<u64> {
    let [granularity, lot, horizon] =
        [site.config.granularity, site.config.lot, site.config.horizon].map(|it| it.as_secs());
    now - now % granularity..(now + horizon).next_multiple_of(lot).min(Asset::MAX_END / lot * lot)
}

fn issues(book: &mut Book, site: &Site, account: &str, now: u64) -> Result<Vec<Restock>, SellError> {
    let (lot, least, horizon) = (site.config.lot.as_secs(), site.rules().min_bandwidth, horizon(site, now));
    let mut issues = Vec::new();
    for (side @ (interface, direction), target) in targets(site) {
        let mut slices: Vec<Slice> = Vec::new();
        for number in horizon.start / lot..horizon.end / lot {
            let (start, end) = (horizon.start.max(number * lot), (number + 1) * lot);
            if book.check_hold(UnixTime::from_secs(start)).is_err() {
                continue;
            }
            let bandwidth = u64::try_from(spare(book, site, side, target, &(start..end)) / 1000).unwrap_or(0);
            match slices.last_mut() {
                Some(last) if (last.end, last.bandwidth) == (start, bandwidth) => last.end = end,
                _ if bandwidth >= least => slices.push(Slice { start, end, bandwidth }),
                _ => {}
            }
        }
        for slice in slices.into_iter().take(BATCH - issues.len()) {
            let (seconds, bandwidth) = (slice.start..slice.end, Bandwidth::from_kbps(slice.bandwidth));
            book.issue_lot(Lot { interface, direction, seconds, bandwidth }, account, &site.capacities)?;
            issues.push(Restock::Issue(link(site, side), slice));
        }
    }
    Ok(issues)
}

/// Pairs of listings that cover the same time, or follow one another with the same bandwidth. None is in two pairs.
pub fn fusions(ours: &[Offer]) -> Vec<Fusion> {
    let (mut by_time, mut by_end) = (HashMap::new(), HashMap::new());
    for (number, Listing { asset, .. }) in ours {
        by_time.insert((asset.link(), asset.rules, asset.start, asset.end), *number);
        by_end.insert((asset.link(), asset.rules, asset.bandwidth, asset.end), *number);
    }
    let mut used = HashSet::new();
    let pair = |(number, Listing { asset, .. }): &Offer| {
        let same = by_time.get(&(asset.link(), asset.rules, asset.start, asset.end)).map(|&other| (other, false));
        let before = by_end.get(&(asset.link(), asset.rules, asset.bandwidth, asset.start)).map(|&other| (other, true));
        let (other, in_time) = (same.into_iter().chain(before))
            .find(|(other, _)| other != number && !used.contains(other) && !used.contains(number))?;
        used.extend([other, *number]);
        Some(Fusion { link: asset.link(), listings: [other, *number], in_time, surplus: 0 })
    };
    let exact: Vec<_> = ours.iter().filter_map(pair).take(BATCH).collect();
    if !exact.is_empty() {
        return exact;
    }
    let shelves = ours.chunk_by(|(_, a), (_, b)| a.asset.link() == b.asset.link());
    shelves.filter(|shelf| shelf.len() >= CROWDED).flat_map(recuts).take(BATCH).collect()
}

/// A purchase cuts a listing's whole bandwidth in time, and a buyer can join only so many pieces. So neighbours of
/// nearly equal bandwidth are joined at the narrower's, until one long listing has most of the link again.
fn recuts(shelf: &[Offer]) -> Vec<Fusion> {
    let mut by_end = HashMap::<_, Vec<_>>::new();
    shelf.iter().for_each(|offer| by_end.entry((offer.1.asset.rules, offer.1.asset.end)).or_default().push(offer));
    let mut used = HashSet::new();
    let pair = |later @ (_, Listing { asset, .. }): &Offer| {
        let fusion = by_end.get(&(asset.rules, asset.start))?.iter().find_map(|&earlier| {
            let [wide, narrow] =
                if earlier.1.asset.bandwidth > asset.bandwidth { [earlier, later] } else { [later, earlier] };
            let (listings, surplus) = ([wide.0, narrow.0], wide.1.asset.bandwidth - narrow.1.asset.bandwidth);
            let fits = (asset.rules.min_bandwidth..=narrow.1.asset.bandwidth).contains(&surplus);
            (fits && !listings.iter().any(|number| used.contains(number))).then_some(Fusion {
                link: asset.link(),
                listings,
                in_time: true,
                surplus,
            })
        })?;
        used.extend(fusion.listings);
        Some(fusion)
    };
    shelf.iter().filter_map(pair).collect()
}
