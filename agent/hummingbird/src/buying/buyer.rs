//! Quoting and buying, again if the market moves.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fulmar_chain::hummingbird::{Code, Deployment, Reader};
use fulmar_chain::{Address, Error, Wallet};
use fulmar_endhost::Reservation;
use fulmar_wire::UnixTime;

use super::book::{Book, Record, make_folder};
use super::{BoughtHop, BuyError, HopState, Order, Purchase, Quote, Refusal, Shelves};
use crate::sealed::DeliveryKey;

/// How many transactions one purchase may try.
const ATTEMPTS: usize = 8;
/// After this many have failed, it does without a seller whose listings keep changing, if it can.
const PATIENCE: usize = 2;

/// An account, with its record of what it has bought.
///
/// Any call may be cancelled, or its process killed: the next call finishes what was in flight. Calls on one state
/// folder take turns, also across processes.
#[derive(Clone)]
pub struct Buyer {
    pub(super) wallet: Wallet,
    pub(super) deployment: Deployment,
    pub(super) state_dir: PathBuf,
    pub(super) reservations: PathBuf,
}

impl Buyer {
    /// A buyer that keeps its record in `state_dir` and writes reservation files to `reservations`.
    pub fn new(wallet: Wallet, deployment: Deployment, state_dir: &Path, reservations: &Path) -> Self {
        Self { wallet, deployment, state_dir: state_dir.to_owned(), reservations: reservations.to_owned() }
    }

    /// What `order` would buy now.
    pub async fn quote(&self, order: &Order) -> Result<Quote, BuyError> {
        order.check()?;
        let (shelves, now) = self.survey(std::slice::from_ref(order)).await?;
        Ok(order.quote(&shelves, now)?)
    }

    /// What each of `orders` would buy instead of the others, from one reading of the market.
    pub async fn quotes(&self, orders: &[Order]) -> Result<Vec<Result<Quote, Refusal>>, BuyError> {
        let (shelves, now) = self.survey(orders).await?;
        Ok(orders.iter().map(|order| order.quote(&shelves, now)).collect())
    }

    /// Buys and redeems all of `order` for at most `limit` MIST, or none of it. [`collect`](Self::collect) then fetches
    /// the reservations.
    ///
    /// While a purchase called `name` has not ended, this returns it and pays nothing.
    pub async fn buy(&self, name: &str, order: &Order, limit: u64) -> Result<Purchase, BuyError> {
        self.acquire(name, order, limit, HopState::Waiting).await
    }

    /// Like [`buy`](Self::buy), but the account keeps the assets, to redeem, resell or hand over.
    pub async fn buy_assets(&self, name: &str, order: &Order, limit: u64) -> Result<Purchase, BuyError> {
        self.acquire(name, order, limit, HopState::Assets).await
    }

    /// Finds out what became of the account's transaction in flight, if there is one, and sends nothing new.
    pub async fn settle(&self) -> Result<(), BuyError> {
        self.open().await.map(drop)
    }

    /// The purchase called `name` that has not ended, once anything in flight is settled.
    pub async fn purchase(&self, name: &str) -> Result<Option<Purchase>, BuyError> {
        let mut book = self.open().await?;
        book.prune(self.now().await?)?;
        repeated(&book, name)
    }

    /// The purchases as last recorded, those in doubt included. It does not ask the chain.
    pub fn purchases(&self) -> Result<Vec<Purchase>, BuyError> {
        let records = Book::read(&self.state_dir.join(self.book_name()))?;
        Ok(records.into_iter().map(|record| record.purchase).collect())
    }

    /// The reservations of those purchases that are still in their files. It does not ask the chain.
    pub fn reservations(&self) -> Result<Vec<Reservation>, BuyError> {
        let files = self.purchases()?.into_iter().flat_map(|purchase| purchase.hops).filter_map(|hop| hop.file);
        let loaded = files.map(|file| Reservation::load(&file));
        Ok(loaded
            .filter(|loaded| !loaded.as_ref().is_err_and(|error| error.is_not_found()))
            .collect::<Result<_, _>>()?)
    }

    async fn acquire(&self, name: &str, order: &Order, limit: u64, state: HopState) -> Result<Purchase, BuyError> {
        order.check()?;
        let mut book = self.open().await?;
        let (mut shelves, mut now) = self.survey(std::slice::from_ref(order)).await?;
        book.prune(now)?;
        if let Some(purchase) = repeated(&book, name)? {
            return Ok(purchase);
        }
        let (key, folder) = (DeliveryKey::generate(), make_folder(&self.reservations)?);
        let public_key = (state == HopState::Waiting).then(|| key.public_key());

        let (mut gas, mut shunned) = (0i64, BTreeSet::new());
        let mut quote = order.quote(&shelves, now)?.within(limit)?;
        for attempt in 1..=ATTEMPTS {
            let hops = quote.hops.iter().map(|quoted| BoughtHop::quoted(quoted, state)).collect();
            let purchase = Purchase { price: quote.price, gas, ..Purchase::new(name, now, hops) };
            let record = Record { purchase: purchase.clone(), key: key.clone(), folder: folder.clone() };
            let tx = quote.transaction(self.deployment, public_key.as_ref().map(|key| &key[..]));
            let Err(failure) = self.commit(&mut book, &tx, vec![record]).await? else {
                return Ok(book.find(name).map_or(purchase, |record| record.purchase.clone()));
            };

            gas = gas.saturating_add(failure.gas);
            match self.explain(Error::Failed(failure)) {
                BuyError::Aborted(code) if is_stale(code) => tracing::info!("quoting again, as {code}"),
                error => return Err(error),
            }
            (shelves, now) = self.survey(std::slice::from_ref(order)).await?;
            let suspects = if attempt < PATIENCE { BTreeSet::new() } else { suspects(&quote, &shelves) };
            let avoiding = suspects.into_iter().find_map(|seller| {
                let mut others = shelves.clone();
                for shelf in others.values_mut() {
                    shelf.retain(|(_, listing)| listing.seller != seller && !shunned.contains(&listing.seller));
                }
                Some((seller, order.quote(&others, now).ok()?.within(limit).ok()?))
            });
            quote = match avoiding {
                Some((seller, quote)) => {
                    shunned.insert(seller);
                    quote
                }
                None => order.quote(&shelves, now)?.within(limit)?,
            };
        }
        Err(BuyError::Contended(ATTEMPTS))
    }

    /// What is on sale on the links of `orders`, and the chain's time.
    async fn survey(&self, orders: &[Order]) -> Result<(Shelves, UnixTime), BuyError> {
        let links = Vec::from_iter(BTreeSet::from_iter(orders.iter().flat_map(Order::links)));
        let reader = self.reader();
        let (shelves, now) = tokio::try_join!(reader.shelves(&links), self.now())?;
        Ok((links.into_iter().zip(shelves).collect(), now))
    }

    pub(super) async fn now(&self) -> Result<UnixTime, Error> {
        Ok(UnixTime::from_nanos(self.wallet.client().now_ms().await?.saturating_mul(1_000_000)))
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader::new(self.wallet.client(), self.deployment)
    }

    /// One state folder may serve several accounts and networks.
    pub(super) fn book_name(&self) -> String {
        format!("purchases-{}-{}.json", self.wallet.address(), self.deployment.market)
    }
}

fn repeated(book: &Book, name: &str) -> Result<Option<Purchase>, BuyError> {
    match book.find(name) {
        Some(record) if record.purchase.count(HopState::InDoubt) > 0 => Err(BuyError::Unknown(name.into())),
        found => Ok(found.map(|record| Purchase { repeated: true, ..record.purchase.clone() })),
    }
}

/// Whether a quote that was right when it was made can earn this abort.
fn is_stale(code: Code) -> bool {
    use fulmar_chain::hummingbird::{AssetCode, MarketCode::*, RedemptionCode};
    matches!(
        code,
        Code::Market(NoListing | OutOfRange | Expired | Overflow | InsufficientPayment)
            | Code::Asset(AssetCode::BelowMinimum)
            | Code::Redemption(RedemptionCode::Expired)
    )
}

/// The sellers whose listings no longer bear `quote` out or, if each has been changed back, all of its sellers.
fn suspects(quote: &Quote, shelves: &Shelves) -> BTreeSet<Address> {
    let changed = quote.pieces().filter(|(link, piece)| {
        let listed = shelves.get(link).and_then(|shelf| shelf.iter().find(|(number, _)| *number == piece.listing));
        !listed.is_some_and(|(_, listing)| listing.price <= piece.price && listing.asset.slice().contains(&piece.slice))
    });
    let changed = BTreeSet::from_iter(changed.map(|(_, piece)| piece.seller));
    if changed.is_empty() { quote.pieces().map(|(_, piece)| piece.seller).collect() } else { changed }
}
