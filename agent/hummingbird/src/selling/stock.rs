//! Keeping the AS registered and its shelves as they should be.

use fulmar_chain::hummingbird::{Calls, Link, Listing, Member, Slice};
use fulmar_chain::{Address, Tx};
use fulmar_wire::UnixTime;

use super::plan::{self, BATCH, Offer, Restock};
use super::{OnSale, Prices, SellError, Seller, Site};

impl Seller {
    /// Does the most pressing chore in one transaction, and says whether there was any.
    pub async fn tend(&mut self) -> Result<bool, SellError> {
        let site = self.site();
        self.settle().await?;
        let (gas, now_ms) = tokio::try_join!(self.client().balance(self.address()), self.client().now_ms())?;
        self.report(|status| status.gas = Some(gas));
        // A certificate that cannot be renewed stops nothing until the one on the chain expires.
        let renewal = self.enrol(&site).await;
        let Some(member) = self.member(&site).await? else { return renewal.map(|()| false) };
        let busy = self.tend_shelves(&site, &member, now_ms / 1000).await?;
        if busy { Ok(true) } else { renewal.map(|()| false) }
    }

    async fn enrol(&self, site: &Site) -> Result<(), SellError> {
        // Two issuers that took the AS from each other in turn would each sell all of it.
        if let Some(Member { owner, .. }) = self.reader().member(site.isd_as).await?
            && owner != self.address()
        {
            return Err(SellError::Superseded { isd_as: site.isd_as, owner });
        }
        super::register(site, &self.wallet, self.deployment).await.map(drop)
    }

    /// The AS's registration, if it is this account's.
    pub(super) async fn member(&mut self, site: &Site) -> Result<Option<Member>, SellError> {
        let member = self.reader().member(site.isd_as).await?.filter(|member| member.owner == self.address());
        self.cap = member.as_ref().map(|member| member.cap);
        let expires = member.as_ref().map(|member| UnixTime::from_secs(member.not_after));
        self.report(|status| (status.registered, status.certificate_expires) = (expires.is_some(), expires));
        Ok(member)
    }

    /// Brings the book up to date with the last transaction that issued or destroyed assets.
    ///
    /// Lots are entered before their transaction is signed, and the journal keeps its outcome until they are settled.
    /// So lots that wait while the journal has nothing were never sent.
    async fn settle(&self) -> Result<(), SellError> {
        let outcomes = self.journal.recover().await?;
        let executed = outcomes.iter().any(|settled| settled.outcome.is_ok());
        // The chain's time is not known yet, so nothing is forgotten here.
        self.store.update(UnixTime::default(), |book| {
            book.settle(&self.address().to_string(), executed);
            Ok::<_, SellError>(())
        })?;
        Ok(outcomes.into_iter().try_for_each(|settled| settled.acknowledge())?)
    }

    async fn tend_shelves(&mut self, site: &Site, member: &Member, now: u64) -> Result<bool, SellError> {
        let (prices, book_time) = (Prices::load(site)?, site.book_time(now));
        let mut sides = self.store.update(book_time, |book| Ok::<_, SellError>(book.links_with_lots()))?;
        sides.extend(plan::targets(site).into_keys());
        let links: Vec<_> = sides.into_iter().map(|side| plan::link(site, side)).collect();
        let offers = self.reader().shelves(&links).await?.into_iter().flatten();
        let (ended, mut ours): (Vec<_>, Vec<_>) = offers.partition(|(_, listing)| listing.asset.end <= now);
        ours.retain(|(_, listing)| listing.seller == self.address());
        let on_sale = OnSale::of(&ours, now);
        let held_until = self.store.held_until(book_time)?;
        self.report(|status| (status.listings, status.on_sale, status.held_until) = (ours.len(), on_sale, held_until));
        // Nobody may pay for what would get no answer.
        let is_held = |(_, it): &&Offer| held_until.is_some_and(|until| it.asset.start < until.as_secs());
        if self.burn(ours.iter().filter(is_held).take(BATCH)).await? {
            return Ok(true);
        }

        let price = |link: Link| prices.of(link.interface, &site.config);
        let mut tx = Tx::new();
        let mut calls = self.deployment.calls(&mut tx);
        let mispriced = ours.iter().filter(|(_, listing)| listing.price != price(listing.asset.link()));
        for (number, Listing { asset, .. }) in mispriced.take(BATCH) {
            calls.reprice(asset.link(), *number, price(asset.link()));
        }
        // The rebate for what is cleared may be the gas for what follows.
        for (number, Listing { asset, .. }) in ended.iter().take(BATCH) {
            calls.clear(asset.link(), *number);
        }
        let tidied = self.send(&tx).await;
        if tidied.as_ref().is_ok_and(|&sent| sent) {
            return tidied;
        }

        if now > member.not_after {
            return self.scrap(site, &ours, now).await;
        }
        let account = self.address().to_string();
        let changes = self.store.update(book_time, |book| plan::restock(book, site, &ours, &account, now))?;
        if !changes.is_empty() {
            let mut tx = Tx::new();
            for change in &changes {
                restock(&mut self.deployment.calls(&mut tx), member.cap, change, site, price);
            }
            let sent = self.journal.send(&tx, ()).await.map(|settled| settled.outcome.clone());
            self.settle().await?;
            sent?.map_err(fulmar_chain::Error::Failed)?;
            tracing::info!(listings = changes.len(), "changed the capacity on sale");
            return Ok(true);
        }

        let mut tx = Tx::new();
        let mut calls = self.deployment.calls(&mut tx);
        for plan::Fusion { link, listings, in_time, surplus } in plan::fusions(&ours) {
            let [asset, other] = listings.map(|number| calls.cancel(link, number));
            if surplus > 0 {
                let rest = calls.split_bandwidth(asset, surplus);
                calls.list(rest, price(link));
            }
            if in_time {
                calls.fuse_time(asset, other)
            } else {
                calls.fuse_bandwidth(asset, other)
            }
            calls.list(asset, price(link));
        }
        Ok(self.send(&tx).await? || tidied?)
    }

    /// Without a valid certificate a cut cannot be measured, so the listing goes whole and its capacity stays taken.
    async fn scrap(&self, site: &Site, ours: &[Offer], now: u64) -> Result<bool, SellError> {
        let cuts = self.store.update(site.book_time(now), |book| plan::cuts(book, site, ours, now))?;
        self.burn(cuts.iter().map(|(offer, _)| offer)).await
    }

    /// Destroys whole listings, and gives nothing back to the book.
    async fn burn(&self, offers: impl Iterator<Item = &Offer>) -> Result<bool, SellError> {
        let mut tx = Tx::new();
        let mut calls = self.deployment.calls(&mut tx);
        for (number, listing) in offers {
            let asset = calls.cancel(listing.asset.link(), *number);
            calls.burn(asset);
        }
        self.send(&tx).await
    }

    async fn send(&self, tx: &Tx) -> Result<bool, SellError> {
        if !tx.is_empty() {
            self.wallet.send(tx).await?;
        }
        Ok(!tx.is_empty())
    }
}

fn restock(calls: &mut Calls, cap: Address, change: &Restock, site: &Site, price: impl Fn(Link) -> u64) {
    match *change {
        Restock::Issue(link, slice) => {
            let rules = calls.rules(site.rules());
            let asset = calls.issue(cap, link.interface, link.ingress, slice, rules);
            calls.list(asset, price(link));
        }
        // A purchase may have left less under this number since it was read, and then the book would get back more than
        // was destroyed. So a gauge of the expected time is fused in, and the cut is split off by amount: either
        // aborts unless it is all there. The gauge is destroyed with it.
        Restock::Cut((number, Listing { asset: ref expected, .. }), kbps) => {
            let (link, least) = (expected.link(), expected.rules.min_bandwidth);
            let (asset, rules) = (calls.cancel(link, number), calls.rules(expected.rules));
            let gauge =
                calls.issue(cap, link.interface, link.ingress, Slice { bandwidth: least, ..expected.slice() }, rules);
            calls.fuse_bandwidth(asset, gauge);
            let whole = kbps == expected.bandwidth;
            let cut = calls.split_bandwidth(asset, if whole { kbps } else { kbps + least });
            calls.burn(cut);
            if whole {
                calls.burn(asset);
            } else {
                calls.list(asset, price(link));
            }
        }
    }
}
