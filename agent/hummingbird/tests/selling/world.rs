//! A ledger with a manual clock, one AS's files, and a customer.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fulmar_chain::hummingbird::{Deployment, Link, Listing, Reader, Requested, Slice};
use fulmar_chain::{Account, Tx, Wallet};
use fulmar_endhost::Reservation;
use fulmar_hummingbird::sealed::DeliveryKey;
use fulmar_hummingbird::selling::{Config, Seller, Shop, Site};
use fulmar_hummingbird::{Capacities, GrantError, Issuer, Request, Store};
use fulmar_keys::pki::{ALWAYS, Authority};
use fulmar_keys::{MasterKeys, SecretSchedule};
use fulmar_ledger::{Ledger, Options, Time};
use fulmar_wire::{Bandwidth, BandwidthEncoding, ClockOffset, InterfaceId, IsdAs, UnixTime};
use tempfile::TempDir;

pub const START: u64 = 1_800_000_000;
pub const AS: IsdAs = IsdAs(0x1_ff00_0000_0110);
pub const IDS: Deployment = Deployment::LOCAL;
pub const LOT: u64 = 600;
pub const ISSUER: u8 = 2;

pub struct World {
    pub ledger: Ledger,
    pub authority: Authority,
    pub site: Site,
    pub customer: Wallet,
    pub key: DeliveryKey,
    pub folder: TempDir,
}

/// What each interface can protect, in Mbit/s.
pub fn capacities(links: &[(u16, u64)]) -> Capacities {
    links.iter().map(|&(id, mbps)| (InterfaceId(id), Bandwidth::from_mbps(mbps))).collect()
}

pub fn link(interface: u16, ingress: bool) -> Link {
    Link { isd_as: AS, interface: InterfaceId(interface), ingress }
}

/// Seconds are counted from `START`.
pub fn slice(start: u64, end: u64, bandwidth: u64) -> Slice {
    Slice { start: START + start, end: START + end, bandwidth }
}

/// Makes the agent's clock show this Unix time now.
pub fn clock_at(second: u64) -> ClockOffset {
    let ahead = UnixTime::from_secs(second).as_nanos().wrapping_sub(UnixTime::from(SystemTime::now()).as_nanos());
    ClockOffset::from_nanos(ahead.cast_signed())
}

fn wallet(url: &str, seed: u8, folder: &TempDir) -> Wallet {
    let client = fulmar_chain::Config::at(url).client().unwrap();
    Wallet::new(client, Account::from_seed([seed; 32]), &folder.path().join("journal"))
}

impl World {
    /// Interface 1 can protect 10 Mbit/s, of which 9 are for sale, two lots ahead.
    pub async fn new() -> Self {
        let (folder, admin) = (tempfile::tempdir().unwrap(), Account::from_seed([1; 32]).address());
        let ledger = Ledger::spawn(Options { admin, time: Time::Manual(START * 1000), ..Options::default() }).unwrap();
        for seed in 1..=3 {
            ledger.fund(Account::from_seed([seed; 32]).address(), 1_000_000_000_000).unwrap();
        }
        let authority = Authority::new([7; 32], AS, ALWAYS);
        authority.issue(AS, ALWAYS).install(folder.path()).unwrap();
        MasterKeys::generate().unwrap().write(folder.path()).unwrap();
        let lot = Duration::from_secs(LOT);
        let site = Site {
            isd_as: AS,
            config: Config { horizon: 2 * lot, lot, ..Config::default() },
            capacities: capacities(&[(1, 10)]),
            encoding: BandwidthEncoding::Float,
            schedule: SecretSchedule::new(Some(Duration::from_secs(60))).unwrap(),
            config_dir: folder.path().into(),
            state_dir: folder.path().join("state"),
            // Behind the ledger's, so that no deadline passes while a test is slow.
            clock_offset: clock_at(START - 3600),
        };
        let customer = wallet(&ledger.url(), 1, &folder);
        let world = Self { ledger, authority, site, customer, key: DeliveryKey::generate(), folder };

        let (cap, mut tx) = (world.reader().root_cap(admin).await.unwrap().unwrap(), Tx::new());
        IDS.calls(&mut tx).set_roots(cap.id, 1, &[world.authority.root().to_vec()]);
        world.customer.send(&tx).await.unwrap();
        world
    }

    pub fn wallet(&self, url: &str, seed: u8) -> Wallet {
        wallet(url, seed, &self.folder)
    }

    /// An issuer as a new process would have it.
    pub fn seller_at(&self, url: &str) -> (Seller, Arc<Shop>) {
        let shop = Shop::open(self.site.clone()).unwrap();
        (Seller::new(Arc::clone(&shop), self.wallet(url, ISSUER), IDS), shop)
    }

    pub fn seller(&self) -> (Seller, Arc<Shop>) {
        self.seller_at(&self.ledger.url())
    }

    /// Starts an issuer, and lets it do all its chores.
    pub async fn stock(&self) {
        tend(&mut self.seller().0).await;
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::new(self.customer.client(), IDS)
    }

    pub fn store(&self) -> Store {
        Store::new(&self.site.state_dir, AS)
    }

    pub fn set_time(&self, second: u64) {
        self.ledger.set_time((START + second) * 1000).unwrap();
    }

    pub async fn shelf(&self, link: Link) -> Vec<(u64, Listing)> {
        self.reader().shelf(link).await.unwrap()
    }

    /// The kbit/s on sale for each of these seconds.
    pub async fn on_sale<const N: usize>(&self, link: Link, seconds: [u64; N]) -> [u64; N] {
        let shelf = self.shelf(link).await;
        seconds.map(|second| {
            let assets = shelf.iter().map(|(_, listing)| &listing.asset);
            assets.filter(|asset| (asset.start..asset.end).contains(&(START + second))).map(|it| it.bandwidth).sum()
        })
    }

    /// Buys and redeems a pair, and gives the request's number.
    pub async fn request_with(&self, (ingress, egress): (u16, u16), slice: Slice, public_key: &[u8]) -> u64 {
        let mut tx = Tx::new();
        let (coin, mut assets) = (tx.coin(1_000_000), Vec::new());
        for link in [link(ingress, true), link(egress, false)] {
            let shelf = self.shelf(link).await;
            let (number, _) = shelf.iter().find(|(_, listing)| listing.asset.slice().contains(&slice)).unwrap();
            assets.push(IDS.calls(&mut tx).buy(link, *number, slice, coin));
        }
        IDS.calls(&mut tx).redeem(assets[0], assets[1], public_key);
        tx.merge_into_gas(coin);
        self.customer.send(&tx).await.unwrap().events::<Requested>(&IDS.tag::<Requested>())[0].request
    }

    /// The same from interface 0 to 1, with the customer's key.
    pub async fn request(&self, slice: Slice) -> u64 {
        self.request_with((0, 1), slice, &self.key.public_key()).await
    }

    /// What the customer has been sent, in order of request.
    pub async fn delivered(&self) -> Vec<Reservation> {
        let mut deliveries = self.reader().deliveries(self.customer.address()).await.unwrap();
        deliveries.sort_by_key(|delivery| delivery.request);
        deliveries.iter().map(|delivery| self.key.open(&delivery.sealed, delivery.request).unwrap()).collect()
    }

    /// What `fulmar grant` does.
    pub fn grant(&self, (ingress, egress): (u16, u16), slice: Slice) -> Result<Reservation, GrantError> {
        let secrets = self.site.schedule.secrets(&MasterKeys::load(&self.site.config_dir).unwrap().master0);
        let (encoding, capacities) = (self.site.encoding, self.site.capacities.clone());
        let request = Request {
            ingress: InterfaceId(ingress),
            egress: InterfaceId(egress),
            bandwidth: Bandwidth::from_kbps(slice.bandwidth),
            start: UnixTime::from_secs(slice.start),
            duration: Duration::from_secs(slice.seconds()),
        };
        let issuer = Issuer { isd_as: AS, secrets, encoding, capacities, store: self.store() };
        issuer.issue(&request, UnixTime::from_secs(START))
    }
}

pub async fn tend(seller: &mut Seller) {
    for _ in 0..20 {
        if !seller.tend().await.unwrap() {
            return;
        }
    }
    panic!("the issuer never runs out of chores");
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.unwrap();
}
