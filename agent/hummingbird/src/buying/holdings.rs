//! What an account does with the assets that it holds: redeem them, resell them, or hand them over.

use fulmar_chain::hummingbird::{Asset, Link, Listing};
use fulmar_chain::{Address, Error, Tx};

use super::book::{Record, make_folder};
use super::quote::links;
use super::{BoughtHop, BuyError, Buyer, HopState, Purchase};
use crate::sealed::DeliveryKey;

/// What an account has on the chain.
#[derive(Clone, Debug)]
pub struct Holdings {
    /// Its assets, by link and start.
    pub assets: Vec<Asset>,
    /// What it has on sale, with the listings' numbers.
    pub listings: Vec<(u64, Listing)>,
    /// What its sales have brought in and it has not taken yet, in MIST.
    pub proceeds: u64,
}

impl Buyer {
    /// What the account has on the chain.
    pub async fn holdings(&self) -> Result<Holdings, BuyError> {
        let (reader, address) = (self.reader(), self.wallet.address());
        let (mut assets, listings, seller) =
            tokio::try_join!(reader.assets(address), reader.listings(address), reader.seller(address))?;
        assets.sort_by_key(|asset| (asset.link(), asset.start, asset.id));
        Ok(Holdings { assets, listings, proceeds: seller.map_or(0, |seller| seller.balance) })
    }

    /// Redeems an ingress and an egress asset, in either order, wherever they came from. Doing it again returns the
    /// same purchase.
    pub async fn redeem(&self, mut pair: [Address; 2]) -> Result<Purchase, BuyError> {
        pair.sort_unstable();
        let name = format!("assets {} {}", pair[0], pair[1]);
        let mut book = self.open().await?;
        if let Some(record) = book.find(&name).filter(|record| record.purchase.count(HopState::Assets) == 0) {
            return Ok(Purchase { repeated: true, ..record.purchase.clone() });
        }
        let (mut assets, now) = (self.held(&pair).await?, self.now().await?);
        assets.sort_by_key(|asset| !asset.ingress);
        let hops = vec![BoughtHop::redeemed(&assets[0], &assets[1], now)?];
        let purchase = Purchase::new(&name, now, hops);
        let key = DeliveryKey::generate();

        let mut tx = Tx::new();
        let (ingress, egress) = (tx.object(assets[0].id), tx.object(assets[1].id));
        self.deployment.calls(&mut tx).redeem(ingress, egress, &key.public_key());
        let record = Record { purchase: purchase.clone(), key, folder: make_folder(&self.reservations)? };
        self.commit(&mut book, &tx, vec![record]).await?.map_err(|failure| self.explain(Error::Failed(failure)))?;
        Ok(book.find(&name).map_or(purchase, |record| record.purchase.clone()))
    }

    /// Redeems the hops of this buyer's purchases that were withdrawn or never redeemed, as far as the account still
    /// holds their assets, and returns their number.
    pub async fn redeem_withdrawn(&self) -> Result<usize, BuyError> {
        let mut book = self.open().await?;
        let (mut assets, now) = (self.reader().assets(self.wallet.address()).await?, self.now().await?);
        let mut redeemed = 0;
        for mut record in book.records.clone() {
            let mut tx = Tx::new();
            let before = redeemed;
            for hop in record.purchase.hops.iter_mut().filter(|hop| hop.state == HopState::Assets && now < hop.end) {
                let find = |link| assets.iter().find(|asset| (asset.link(), asset.slice()) == (link, hop.slice()));
                let [Some(ingress), Some(egress)] = links(hop.hop).map(|link| find(link).map(|asset| asset.id)) else {
                    continue;
                };
                assets.retain(|asset| asset.id != ingress && asset.id != egress);
                let (ingress, egress) = (tx.object(ingress), tx.object(egress));
                self.deployment.calls(&mut tx).redeem(ingress, egress, &record.key.public_key());
                hop.state = HopState::Waiting;
                redeemed += 1;
            }
            if redeemed > before {
                self.commit(&mut book, &tx, vec![record]).await?.map_err(|it| self.explain(Error::Failed(it)))?;
            }
        }
        Ok(redeemed)
    }

    /// Puts assets on sale at `price` MIST per Mbit/s and hour. The account becomes a seller if it is none.
    pub async fn resell(&self, assets: &[Address], price: u64) -> Result<(), BuyError> {
        let mut tx = Tx::new();
        let mut calls = self.deployment.calls(&mut tx);
        if self.reader().seller(self.wallet.address()).await?.is_none() {
            calls.register_seller();
        }
        for asset in self.held(assets).await? {
            let asset = calls.tx.object(asset.id);
            calls.list(asset, price);
        }
        self.send(&tx).await
    }

    /// Changes the price of one of the account's listings.
    pub async fn reprice(&self, listing: u64, price: u64) -> Result<(), BuyError> {
        let (mut tx, link) = (Tx::new(), self.link_of(listing).await?);
        self.deployment.calls(&mut tx).reprice(link, listing, price);
        self.send(&tx).await
    }

    /// Ends one of the account's listings, and takes the asset back.
    pub async fn cancel(&self, listing: u64) -> Result<(), BuyError> {
        let (mut tx, link) = (Tx::new(), self.link_of(listing).await?);
        let asset = self.deployment.calls(&mut tx).cancel(link, listing);
        tx.keep(vec![asset]);
        self.send(&tx).await
    }

    /// Moves what the account's sales have brought in to its balance, and returns how much there was, in MIST.
    pub async fn take_proceeds(&self) -> Result<u64, BuyError> {
        let proceeds = self.reader().seller(self.wallet.address()).await?.map_or(0, |seller| seller.balance);
        if proceeds > 0 {
            let mut tx = Tx::new();
            let coin = self.deployment.calls(&mut tx).collect();
            tx.merge_into_gas(coin);
            self.send(&tx).await?;
        }
        Ok(proceeds)
    }

    /// Gives assets to another account.
    pub async fn hand_over(&self, assets: &[Address], to: Address) -> Result<(), BuyError> {
        let mut tx = Tx::new();
        let assets = self.held(assets).await?.iter().map(|asset| tx.object(asset.id)).collect();
        tx.transfer(assets, to);
        self.send(&tx).await
    }

    async fn held(&self, ids: &[Address]) -> Result<Vec<Asset>, BuyError> {
        let assets = self.reader().assets(self.wallet.address()).await?;
        ids.iter().map(|&id| assets.iter().find(|asset| asset.id == id).cloned().ok_or(BuyError::NoAsset(id))).collect()
    }

    async fn link_of(&self, listing: u64) -> Result<Link, BuyError> {
        let listings = self.reader().listings(self.wallet.address()).await?;
        let found = listings.into_iter().find(|&(number, _)| number == listing);
        found.map(|(_, listing)| listing.asset.link()).ok_or(BuyError::NoListing(listing))
    }

    /// For what needs no record, as doing it twice is refused or harmless.
    async fn send(&self, tx: &Tx) -> Result<(), BuyError> {
        self.wallet.send(tx).await.map(drop).map_err(|error| self.explain(error))
    }
}
