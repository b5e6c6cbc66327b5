//! The issuer role: it keeps an AS's capacity on sale, and delivers the keys of what is redeemed.
//!
//! It remembers nothing that matters. Every round starts from the chain, the store and the account's journal, so it can
//! be stopped at any moment.

mod answer;
mod config;
mod error;
mod plan;
mod prices;
mod status;
mod stock;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fulmar_chain::hummingbird::registration::Enrolment;
use fulmar_chain::hummingbird::{Deployment, Reader, Requested};
use fulmar_chain::{Address, Client, Journal, Tx, Wake, Wallet};
use fulmar_keys::file::{FileError, Problem};
use fulmar_wire::UnixTime;
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

pub use self::config::{Config, Site};
pub use self::error::SellError;
pub use self::prices::Prices;
pub use self::status::{OnSale, Status};
use crate::Store;

/// The longest pause between two looks at the shelves and the certificate files.
const LONGEST_REST: Duration = Duration::from_secs(30);

/// Registers the AS or renews its certificate, and registers the account as a seller, as far as either is needed.
pub async fn register(site: &Site, wallet: &Wallet, deployment: Deployment) -> Result<Enrolment, SellError> {
    let enrolment = site.identity()?.enrol(wallet, deployment).await?;
    if Reader::new(wallet.client(), deployment).seller(wallet.address()).await?.is_none() {
        let mut tx = Tx::new();
        deployment.calls(&mut tx).register_seller();
        wallet.send(&tx).await?;
    }
    Ok(enrolment)
}

/// The sole right to sell from an AS's store, and the way to see and steer whoever does.
#[derive(Debug)]
pub struct Shop {
    site: watch::Sender<Arc<Site>>,
    status: watch::Sender<Status>,
    _lock: File,
}

impl Shop {
    /// Opens the store, unless another issuer has it.
    pub fn open(site: Site) -> Result<Arc<Self>, SellError> {
        site.validate()?;
        let (store, path) = (Store::new(&site.state_dir, site.isd_as), site.state_file("issuer", "lock"));
        let lock = store.touch(&path)?;
        match lock.try_lock() {
            Ok(()) => store.latest_start(site.now())?,
            Err(TryLockError::WouldBlock) => return Err(SellError::Running(path)),
            Err(TryLockError::Error(error)) => return Err(FileError { path, problem: Problem::Write(error) }.into()),
        };
        Ok(Arc::new(Self { site: watch::Sender::new(site.into()), status: watch::Sender::default(), _lock: lock }))
    }

    /// Takes up new terms and rates.
    pub fn reload(&self, site: Site) -> Result<(), SellError> {
        site.validate()?;
        let old = Arc::clone(&self.site.borrow());
        if (old.isd_as, &old.state_dir) != (site.isd_as, &site.state_dir) {
            return Err(SellError::Config("agent.state_dir or the AS has changed, which takes a restart".into()));
        }
        self.site.send_replace(site.into());
        Ok(())
    }

    /// The issuer's state.
    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }
}

/// Does a shop's work on the chain.
pub struct Seller {
    shop: Arc<Shop>,
    wallet: Wallet,
    deployment: Deployment,
    /// Has only the transactions that issue or destroy assets.
    journal: Journal<()>,
    store: Store,
    cap: Option<Address>,
    /// Whether a delivery may have been left in flight.
    unsure: bool,
    /// The requests in the inbox that will get no answer.
    refused: BTreeSet<u64>,
}

impl Seller {
    /// A seller that sends with `wallet`. A shop must have one at a time.
    pub fn new(shop: Arc<Shop>, wallet: Wallet, deployment: Deployment) -> Self {
        let site = Arc::clone(&shop.site.borrow());
        shop.status.send_modify(|status| status.address = Some(wallet.address()));
        let (journal, store) =
            (wallet.journal(&format!("issuer {}", site.isd_as)), Store::new(&site.state_dir, site.isd_as));
        Self { shop, wallet, deployment, journal, store, cap: None, unsure: true, refused: BTreeSet::new() }
    }

    /// Sells until it is dropped. What fails is logged once, shown in the status, and tried again.
    pub async fn run(mut self) -> Infallible {
        let (mut sites, tag) = (self.shop.site.subscribe(), self.deployment.tag::<Requested>());
        let mut events = self.client().watch(self.deployment.package, "redemption");
        let (mut due, mut prices, mut tend_error) = (Instant::now(), None, None);
        loop {
            let site = Arc::clone(&sites.borrow_and_update());
            // Requests have deadlines, so the inbox is read again after every chore.
            let answer_error = self.answer().await.err().map(|error| error.to_string());
            let new_prices = Prices::load(&site).ok();
            let mut busy = false;
            if due <= Instant::now() || new_prices != prices {
                let outcome = self.tend().await;
                busy = matches!(outcome, Ok(true));
                let idle = matches!(outcome, Ok(false));
                due = Instant::now() + if idle { LONGEST_REST.min(site.config.lot / 20) } else { Duration::ZERO };
                (prices, tend_error) = (new_prices, outcome.err().map(|error| error.to_string()));
            }
            self.set_error(answer_error.or(tend_error.clone()));
            if busy {
                continue;
            }

            let is_ours = |wake| match wake {
                Wake::Event(event) => event.decode::<Requested>(&tag).is_some_and(|it| it.isd_as == site.isd_as),
                Wake::Resumed => true,
            };
            tokio::select! {
                _ = timeout(site.config.poll, async { while !is_ours(events.next().await) {} }) => {}
                _ = sites.changed() => due = Instant::now(),
            }
            // One reading of the inbox serves all the events so far.
            while events.next().now_or_never().is_some() {}
        }
    }

    fn set_error(&self, error: Option<String>) {
        self.report(|status| {
            match &error {
                Some(new) if status.last_error != error => tracing::error!("issuer: {new}"),
                None if status.last_error.is_some() => tracing::info!("issuer: working again"),
                _ => {}
            }
            status.last_error = error;
        });
    }

    fn site(&self) -> Arc<Site> {
        Arc::clone(&self.shop.site.borrow())
    }

    fn report(&self, change: impl FnOnce(&mut Status)) {
        self.shop.status.send_modify(change);
    }

    fn address(&self) -> Address {
        self.wallet.address()
    }

    fn client(&self) -> &Client {
        self.wallet.client()
    }

    fn reader(&self) -> Reader<'_> {
        Reader::new(self.client(), self.deployment)
    }
}

impl Site {
    fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.clock_offset
    }

    /// The book forgets only what has ended both for the routers and for the chain.
    fn book_time(&self, chain_secs: u64) -> UnixTime {
        self.now().min(UnixTime::from_secs(chain_secs))
    }
}
