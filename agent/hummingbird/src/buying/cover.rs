//! Covering a rectangle of time and bandwidth with slices of one link's listings, all under the same rules.
//!
//! A listing is bought from once at most, because the numbers of its remainders cannot be known before the
//! transaction runs. That makes the cheapest cover a hard problem, so this is a search among greedy covers. Its result
//! is never dearer than the best single listing, nor than what the search finds among any one seller's listings.

use std::collections::BTreeMap;

use fulmar_chain::Address;
use fulmar_chain::hummingbird::{Listing, Slice};

/// The most listings that one link's asset is put together from.
pub const MAX_PIECES: usize = 32;
/// Each pass of the search leaves out the listings that supply less than one such part of the rectangle.
const SHARES: [u128; 6] = [1, 2, 4, 12, 32, u128::MAX];

/// A listing with its number.
pub(super) type Offer<'a> = (u64, &'a Listing);

/// A slice to be bought from one listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The listing's number.
    pub listing: u64,
    /// Who sells it.
    pub seller: Address,
    /// MIST per Mbit/s and hour.
    pub price: u64,
    /// What is bought.
    pub slice: Slice,
}

impl Piece {
    /// What the market charges, in MIST. It may be more than a coin holds.
    pub(super) fn cost(&self) -> u128 {
        area(self.slice).saturating_mul(self.price.into()).div_ceil(3_600_000)
    }
}

/// What is to be covered, and within which bounds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Goal {
    pub wanted: Slice,
    /// No part of an asset may have fewer kbit/s: not a piece, not what it leaves on sale, and not a surplus.
    pub minimum: u64,
    /// The chain's time. The market sells no slice that has ended.
    pub now: u64,
    /// The most commands that buying and joining the pieces may take.
    pub commands: usize,
}

fn area(slice: Slice) -> u128 {
    u128::from(slice.bandwidth) * u128::from(slice.seconds())
}

pub(super) fn cost(pieces: &[Piece]) -> u128 {
    pieces.iter().map(Piece::cost).fold(0, u128::saturating_add)
}

/// The stretches of `wanted`'s time in which no slice starts or ends, each with the sum of the slices' bandwidth.
pub(super) fn columns(wanted: Slice, slices: impl IntoIterator<Item = Slice>) -> Vec<Slice> {
    let mut changes = BTreeMap::from([(wanted.start, 0), (wanted.end, 0)]);
    for slice in slices.into_iter().filter(|slice| slice.start < wanted.end && wanted.start < slice.end) {
        *changes.entry(slice.start.max(wanted.start)).or_default() += i128::from(slice.bandwidth);
        *changes.entry(slice.end.min(wanted.end)).or_default() -= i128::from(slice.bandwidth);
    }
    let mut level = 0;
    let stretches = changes.iter().zip(changes.keys().skip(1));
    Vec::from_iter(stretches.map(|((&start, change), &end)| {
        level += change;
        Slice { start, end, bandwidth: level.try_into().unwrap_or(u64::MAX) }
    }))
}

/// How many commands `assemble` takes, at most, to make one asset of `pieces`.
pub(super) fn commands(wanted: Slice, pieces: &[Piece]) -> usize {
    let columns = columns(wanted, pieces.iter().map(|piece| piece.slice));
    let crosses = |piece: &&Piece, column: &Slice| piece.slice.start <= column.start && column.end <= piece.slice.end;
    let parts: usize = columns.iter().map(|column| pieces.iter().filter(|piece| crosses(piece, column)).count()).sum();
    let surpluses = columns.iter().filter(|column| column.bandwidth > wanted.bandwidth).count();
    // Naming the link and buying, for each piece; cutting the pieces into parts; fusing those; parting with surpluses.
    2 * pieces.len() + (parts - pieces.len()) + parts.saturating_sub(1) + surpluses
}

impl Goal {
    /// The cheapest cover found, if any.
    pub fn cover(&self, offers: &[Offer<'_>]) -> Option<Vec<Piece>> {
        let mut offers = Vec::from_iter(offers.iter().copied().filter(|(_, listing)| self.share(listing) > 0));
        offers.sort_by_key(|&(number, listing)| (listing.price, u128::MAX - self.share(listing), number));

        let mut sellers = BTreeMap::<_, Vec<_>>::new();
        for &offer in &offers {
            sellers.entry(offer.1.seller).or_default().push(offer);
        }
        let alone = sellers.values().filter(|_| sellers.len() > 1).filter_map(|offers| self.search(offers));
        self.search(&offers).into_iter().chain(alone).min_by_key(|pieces| rank(pieces))
    }

    /// How much of the rectangle a listing can supply.
    fn share(&self, listing: &Listing) -> u128 {
        let (asset, wanted) = (&listing.asset, self.wanted);
        let (start, end) = (asset.start.max(wanted.start), asset.end.min(wanted.end));
        if end <= self.now { 0 } else { area(Slice { start, end, bandwidth: asset.bandwidth.min(wanted.bandwidth) }) }
    }

    /// `offers` are in order of price.
    fn search(&self, offers: &[Offer<'_>]) -> Option<Vec<Piece>> {
        // Cheap slivers would use up the transaction, so some passes do without them.
        let mut passes = Vec::from(SHARES.map(|parts| {
            let least = area(self.wanted).div_ceil(parts);
            Vec::from_iter(offers.iter().copied().filter(|(_, listing)| self.share(listing) >= least))
        }));
        passes.dedup_by_key(|large| large.len());
        let single = passes[0].iter().find_map(|&offer| self.greedy([offer].into_iter()));
        single.into_iter().chain(passes.into_iter().filter_map(|large| self.pass(large))).min_by_key(|it| rank(it))
    }

    fn pass(&self, mut offers: Vec<Offer<'_>>) -> Option<Vec<Piece>> {
        let mut best = self.greedy(offers.iter().copied())?;
        // A long listing that fills gaps on both sides of a cheaper one displaces it. See what doing without costs.
        for piece in best.clone() {
            let others = offers.iter().copied().filter(|&(number, _)| number != piece.listing);
            if let Some(better) = self.greedy(others).filter(|pieces| rank(pieces) < rank(&best)) {
                best = better;
                offers.retain(|&(number, _)| number != piece.listing);
            }
        }
        Some(best)
    }

    /// Takes what is missing from each offer in turn, and then gives up what later ones have made needless.
    fn greedy<'a>(&self, mut offers: impl Iterator<Item = Offer<'a>>) -> Option<Vec<Piece>> {
        let mut taken = Vec::<(Offer<'a>, Slice)>::new();
        let levels = |taken: &[(Offer<'a>, Slice)]| columns(self.wanted, taken.iter().map(|&(_, slice)| slice));
        loop {
            let levels = levels(&taken);
            if self.is_covered(&levels) {
                break;
            }
            if taken.len() == MAX_PIECES {
                return None;
            }
            taken.push(offers.find_map(|offer| Some((offer, self.fit(offer.1, &levels)?)))?);
        }

        for index in (0..taken.len()).rev() {
            let (offer, slice) = taken.remove(index);
            let without = levels(&taken);
            if !self.is_covered(&without) {
                let smaller = self.fit(offer.1, &without).filter(|&smaller| {
                    let with = columns(self.wanted, without.iter().copied().chain([smaller]));
                    area(smaller) < area(slice) && self.is_covered(&with)
                });
                taken.insert(index, (offer, smaller.unwrap_or(slice)));
            }
        }
        let pieces =
            Vec::from_iter(taken.into_iter().map(|((listing, &Listing { seller, price, .. }), slice)| Piece {
                listing,
                seller,
                price,
                slice,
            }));
        (commands(self.wanted, &pieces) <= self.commands).then_some(pieces)
    }

    fn is_covered(&self, levels: &[Slice]) -> bool {
        let wanted = self.wanted.bandwidth;
        levels.iter().all(|level| level.bandwidth.checked_sub(wanted).is_some_and(|surplus| self.is_whole(surplus)))
    }

    /// Whether so many kbit/s are nothing, or can be an asset.
    const fn is_whole(&self, kbps: u64) -> bool {
        kbps == 0 || kbps >= self.minimum
    }

    /// The slice of `listing` that best fills what `levels` lack, leaving no gap or surplus under the minimum.
    fn fit(&self, listing: &Listing, levels: &[Slice]) -> Option<Slice> {
        let (asset, wanted, minimum) = (&listing.asset, self.wanted.bandwidth, self.minimum);
        let during = |start, end| levels.iter().filter(move |level| level.start < end && start < level.end);
        let gaps = || during(asset.start, asset.end).filter(|level| level.bandwidth < wanted);
        let (start, end) = (gaps().next()?.start.max(asset.start), gaps().next_back()?.end.min(asset.end));
        let lack = wanted - gaps().map(|level| level.bandwidth).min()?;

        let (all, most) = (asset.bandwidth, asset.bandwidth.saturating_sub(minimum));
        let short = lack.saturating_sub(minimum);
        let amounts = [lack, all.min(lack), most.min(lack), most.min(short), lack.saturating_add(minimum), all];
        let bandwidth = amounts.into_iter().find(|&amount| {
            (minimum..=all).contains(&amount)
                && amount <= lack.saturating_add(minimum.saturating_mul(2))
                && self.is_whole(all - amount)
                && during(start, end)
                    .all(|level| self.is_whole(level.bandwidth.saturating_add(amount).abs_diff(wanted)))
        })?;
        (self.now < end).then_some(Slice { start, end, bandwidth })
    }
}

fn rank(pieces: &[Piece]) -> (u128, usize) {
    (cost(pieces), pieces.len())
}
