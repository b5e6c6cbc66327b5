//! One random transaction: issuing, splitting, fusing, selling and redeeming, mostly right and often off by one.

use fulmar_chain::hummingbird::{AsCap, Asset, Link, Listing, Rules, Slice};
use fulmar_wire::InterfaceId;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use sui_sdk_types::{Address, Argument, Object};

use super::SENDERS;
use super::state::{Areas, State, count};
use crate::record::FUNDS;
use crate::script::{Script, call};

/// An asset that a command can take, and what it should hold.
type Held = (Argument, Asset);

/// One transaction in the making. What it uses is taken out of `state`.
pub struct Turn<'a> {
    pub rng: &'a mut StdRng,
    pub state: State,
    pub sender: Address,
    pub now: u64,
    pub script: Script,
    /// What there must be if it succeeds. Only issuing adds, and only burning, delivering and tidying up take away.
    pub areas: Areas,
}

fn pick<T>(rng: &mut StdRng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(rng.random_range(0..items.len())))
}

impl Turn<'_> {
    pub fn act(&mut self) -> Option<()> {
        match self.rng.random_range(0..24) {
            0 => self.held().map(|(asset, _)| self.give(asset)),
            1 => self.held().map(|held| self.burn(held)),
            2..5 => self.held().map(|held| self.split(held)),
            5..8 => self.fuse(),
            8..12 => self.redeem(),
            12..15 => self.answer(),
            15..18 => self.list(),
            18..20 => self.buy().map(|(asset, _)| self.give(asset)),
            20..22 => self.manage(),
            _ => self.keep_house(),
        }
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(self.rng).unwrap()
    }

    /// `value`, and once in `odds` times a neighbour or an extreme.
    fn about(&mut self, value: u64, odds: u32) -> u64 {
        let near = [1, -1, 10, -10].map(|offset| value.saturating_add_signed(offset));
        match self.rng.random_range(0..odds * 4) {
            0 => self.one_of(&[0, 1 << 32, (1 << 40) + 1, u64::MAX]),
            1..4 => self.one_of(&near),
            _ => value,
        }
    }

    fn give(&mut self, object: Argument) {
        let recipient = if self.rng.random_ratio(1, 4) { self.one_of(&SENDERS) } else { self.sender };
        self.script.transfer(object, recipient);
    }

    fn cap(&mut self, like: Option<&Asset>) -> Option<(Object, AsCap)> {
        let same = self.state.caps.iter().find(|(_, cap)| like.is_some_and(|asset| asset.isd_as == cap.isd_as));
        same.filter(|_| self.rng.random_ratio(9, 10)).or(self.state.caps.choose(self.rng)).cloned()
    }

    /// An asset that is owned, bought or new.
    fn held(&mut self) -> Option<Held> {
        match self.rng.random_range(0..5) {
            0 | 1 => pick(self.rng, &mut self.state.assets).map(|(object, asset)| (self.script.object(&object), asset)),
            2 => self.buy(),
            _ => None,
        }
        .or_else(|| self.invent())
    }

    fn invent(&mut self) -> Option<Held> {
        let (cap, AsCap { isd_as, id }) = self.cap(None)?;
        let rules = Rules {
            granularity: self.one_of(&[1, 10, 10]),
            min_bandwidth: self.one_of(&[1, 10]),
            max_duration: self.one_of(&[30, 65535, 65535]),
            answer_time: self.one_of(&[2, 2, 10, 3600]),
            encoding: self.one_of(&[0, 0, 1]),
        };
        let start = self.now / 10 * 10 + self.one_of(&[0, 10, 20]) - 10;
        let end = start + self.one_of(&[20, 30, 40, 100]);
        let bandwidth = self.one_of(&[20, 40, 60, 64, 70, 9_877_501, 63 << 30, 1 << 40]);
        let (interface, ingress) = (InterfaceId(self.one_of(&[0, 1])), self.rng.random());
        Some(self.issue(&cap, Asset { id, isd_as, interface, ingress, bandwidth, start, end, rules }))
    }

    /// Issues about what `asset` describes.
    fn issue(&mut self, cap: &Object, mut asset: Asset) -> Held {
        let Asset { bandwidth, start, end, rules, .. } = &mut asset;
        let Rules { granularity, min_bandwidth, max_duration, answer_time, encoding } = rules;
        for value in [bandwidth, start, end] {
            *value = self.about(*value, 20);
        }
        for value in [granularity, min_bandwidth, max_duration, answer_time] {
            *value = self.about(*value, 60);
        }
        *encoding += u8::from(self.rng.random_ratio(1, 50));

        let Asset { interface: InterfaceId(interface), ingress, bandwidth, start, end, rules, .. } = asset;
        let Rules { granularity, min_bandwidth, max_duration, answer_time, encoding } = rules;
        let State { registry, clock, .. } = &self.state;
        let rules = call!(self.script, "asset::rules", granularity, min_bandwidth, max_duration, answer_time, encoding);
        let issued =
            call!(self.script, "asset::issue", registry, cap, interface, ingress, bandwidth, start, end, rules, clock);
        count(&mut self.areas, &asset, 1);
        (issued, asset)
    }

    /// Issues what goes with another asset, at times with one thing different.
    fn issue_partner(&mut self, mut asset: Asset) -> Option<Held> {
        let (cap, AsCap { isd_as, .. }) = self.cap(Some(&asset))?;
        asset.isd_as = isd_as;
        match self.rng.random_range(0..20) {
            0 => asset.interface.0 ^= 1,
            1 => asset.ingress ^= true,
            2 => asset.bandwidth /= 2,
            3 => asset.rules.encoding ^= 1,
            4 => asset.rules.max_duration = 20,
            5 => asset.rules.answer_time = 5,
            _ => {}
        }
        Some(self.issue(&cap, asset))
    }

    /// An asset, and the partner that `describe` asks for.
    fn pair(&mut self, describe: impl FnOnce(&mut Asset)) -> Option<(Held, Held)> {
        self.state.caps.first()?;
        let first = self.held()?;
        let mut wanted = first.1.clone();
        describe(&mut wanted);
        Some((first, self.issue_partner(wanted)?))
    }

    fn burn(&mut self, (argument, asset): Held) {
        call!(self.script, "asset::burn", argument);
        count(&mut self.areas, &asset, -1);
    }

    fn split(&mut self, (argument, asset): Held) {
        let (function, at) = match self.rng.random_range(0..4) {
            0 | 1 => ("asset::split_time", asset.start.saturating_add(10)),
            2 => ("asset::split_bandwidth", asset.rules.min_bandwidth),
            _ => ("asset::split_bandwidth", asset.bandwidth.saturating_sub(asset.rules.min_bandwidth)),
        };
        let at = self.about(at, 3);
        let part = call!(self.script, function, argument, at);
        self.give(part);
        self.give(argument);
    }

    fn fuse(&mut self) -> Option<()> {
        let way = self.rng.random_range(0..4);
        let ((first, _), (second, _)) = self.pair(|asset| match way {
            0 => (asset.start, asset.end) = (asset.end, asset.end.saturating_add(20)),
            1 => (asset.start, asset.end) = (asset.start.saturating_sub(10), asset.start),
            _ => {}
        })?;
        let in_time = (way < 2) ^ self.rng.random_ratio(1, 8);
        call!(self.script, if in_time { "asset::fuse_time" } else { "asset::fuse_bandwidth" }, first, second);
        self.give(first);
        Some(())
    }

    /// Two owned assets that might be redeemed together, though they may have ended.
    fn owned_pair(&mut self) -> Option<(Held, Held)> {
        let assets = &mut self.state.assets;
        let partner =
            |asset: &Asset| assets.iter().position(|(_, other)| !other.ingress && other.slice() == asset.slice());
        let mut ingresses = assets.iter().enumerate().filter(|(_, (_, asset))| asset.ingress);
        let (first, second) = ingresses.find_map(|(index, (_, asset))| Some((index, partner(asset)?)))?;
        let pair = [first.max(second), first.min(second)].map(|index| assets.remove(index));
        Some(pair.map(|(object, asset)| (self.script.object(&object), asset)).into())
    }

    /// Redeems a pair, or keeps it for later.
    fn redeem(&mut self) -> Option<()> {
        let owned = if self.rng.random_ratio(1, 6) { self.owned_pair() } else { None };
        let ((first, asset), (second, _)) = owned.or_else(|| {
            self.pair(|asset| {
                asset.interface.0 ^= 1;
                asset.ingress ^= true;
            })
        })?;
        if self.rng.random_ratio(1, 6) {
            self.give(first);
            self.give(second);
            return Some(());
        }
        let (ingress, egress) = if asset.ingress { (first, second) } else { (second, first) };
        let key = vec![self.rng.random::<u8>(); self.one_of(&[32, 32, 32, 32, 32, 32, 32, 32, 31, 33])];
        call!(self.script, "bandwidth::is_expressible", asset.rules.encoding, asset.bandwidth);
        call!(self.script, "redemption::redeem", &self.state.desk, ingress, egress, key, &self.state.clock);
        Some(())
    }

    /// Delivers, withdraws or sweeps a request.
    fn answer(&mut self) -> Option<()> {
        let (number, request) = pick(self.rng, &mut self.state.requests)?;
        let (number, isd_as) = (self.or_unknown(number), request.ingress.isd_as.0);
        let (desk, clock) = (self.script.object(&self.state.desk), self.state.clock.clone());
        match (self.rng.random_range(0..4), self.cap(Some(&request.ingress))) {
            (0, Some((cap, _))) => {
                let sealed = vec![self.rng.random::<u8>(); self.one_of(&[0, 1, 100, 256, 257])];
                call!(self.script, "redemption::deliver", desk, &self.state.registry, &cap, number, sealed);
            }
            (1 | 2, _) => {
                let assets = call!(self.script, "redemption::withdraw", desk, isd_as, number, &clock);
                (0..2).for_each(|index| self.give(assets.nested(index).unwrap()));
                return Some(());
            }
            _ => drop(call!(self.script, "redemption::sweep", desk, isd_as, number, &clock)),
        }
        count(&mut self.areas, &request.ingress, -1);
        count(&mut self.areas, &request.egress, -1);
        Some(())
    }

    fn or_unknown(&mut self, number: u64) -> u64 {
        if self.rng.random_ratio(1, 12) { number + 1000 } else { number }
    }

    fn price(&mut self) -> u64 {
        self.one_of(&[0, 1, 7, 1000, 3_600_000, 3_600_001, u64::MAX])
    }

    fn list(&mut self) -> Option<()> {
        let ((asset, _), price) = (self.held()?, self.price());
        call!(self.script, "market::list", &self.state.market, asset, price, &self.state.clock);
        Some(())
    }

    fn listing(&mut self) -> Option<(Argument, u64, Listing)> {
        let (number, listing) = pick(self.rng, &mut self.state.listings)?;
        let Link { isd_as, interface, ingress } = listing.asset.link();
        let interface = interface.0 + 2 * u16::from(self.rng.random_ratio(1, 30));
        Some((call!(self.script, "market::link", isd_as.0, interface, ingress), self.or_unknown(number), listing))
    }

    fn buy(&mut self) -> Option<Held> {
        let (link, number, mut listing) = self.listing()?;
        if listing.seller == self.sender && self.rng.random_ratio(1, 4) {
            listing.price = self.price().max(self.price());
            call!(self.script, "market::reprice", &self.state.market, link, number, listing.price);
        }
        let whole = listing.asset.slice();
        let start = whole.start + self.one_of(&[0, 10]);
        let end = whole.end - self.one_of(&[0, 10]);
        let bandwidth = self.one_of(&[whole.bandwidth, whole.bandwidth / 2, 10]);
        let [start, end, bandwidth] = [start, end, bandwidth].map(|value| self.about(value, 10));
        let cost = listing.cost(Slice { start, end, bandwidth }).unwrap_or(0).min(FUNDS >> 8);
        let funds = cost.saturating_add_signed(self.one_of(&[0, 0, 0, 1, 1000, -1]));

        let (coin, State { market, clock, .. }) = (self.script.split(Argument::Gas, funds), &self.state);
        let slice = call!(self.script, "market::buy", market, link, number, start, end, bandwidth, coin, clock);
        self.give(coin);
        Some((slice, Asset { start, end, bandwidth, ..listing.asset }))
    }

    /// Reprices, cancels or clears a listing.
    fn manage(&mut self) -> Option<()> {
        let ((link, number, listing), price) = (self.listing()?, self.price());
        let market = self.script.object(&self.state.market);
        match self.rng.random_range(0..3) {
            0 => drop(call!(self.script, "market::reprice", market, link, number, price)),
            1 => {
                let asset = call!(self.script, "market::cancel", market, link, number);
                self.give(asset);
            }
            _ => {
                call!(self.script, "market::clear", market, link, number, &self.state.clock);
                count(&mut self.areas, &listing.asset, -1);
            }
        }
        Some(())
    }

    fn keep_house(&mut self) -> Option<()> {
        if let Some(delivery) = self.state.deliveries.pop() {
            call!(self.script, "redemption::discard", &delivery);
        } else if let Some((coin, _)) = self.state.coins.pop() {
            let coin = self.script.object(&coin);
            self.script.merge(Argument::Gas, coin);
        }
        if self.state.sellers.contains_key(&self.sender) ^ self.rng.random_ratio(1, 5) {
            let coin = call!(self.script, "market::collect", &self.state.market);
            self.give(coin);
        } else {
            call!(self.script, "market::register_seller", &self.state.market);
        }
        Some(())
    }
}
