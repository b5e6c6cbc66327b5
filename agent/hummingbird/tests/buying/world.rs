//! A ledger with a clock that stands still, three registered ASes, and customers.

use std::path::PathBuf;
use std::time::Duration;

use fulmar_chain::hummingbird::registration::Identity;
use fulmar_chain::hummingbird::{Calls, Deployment, Link, Listing, Reader, Rules, Slice};
use fulmar_chain::testing::Proxy;
use fulmar_chain::{Account, Address, Config, Mist, Receipt, Tx, Wallet};
use fulmar_endhost::{AsHop, Reservation};
use fulmar_hummingbird::buying::{Buyer, Order};
use fulmar_hummingbird::sealed::seal;
use fulmar_keys::pki::{ALWAYS, Authority};
use fulmar_ledger::{Ledger, Options, Time};
use fulmar_wire::{Bandwidth, BandwidthEncoding, InterfaceId, IsdAs, ReservationKey, ReservationTerms, UnixTime};
use tempfile::TempDir;

pub const T: u64 = 1_800_000_000;
pub const IDS: Deployment = Deployment::LOCAL;
pub const RULES: Rules =
    Rules { granularity: 10, min_bandwidth: 100, max_duration: 3600, answer_time: 30, encoding: 0 };
/// At this price a kbit/s costs one MIST a second.
pub const UNIT: u64 = 3_600_000;
/// What one hop of [`order`] costs at that price.
pub const HOP_PRICE: u64 = 2 * 1024 * 100;
pub const FUNDS: u64 = 100 * Mist::PER_SUI;
pub const HOPS: [AsHop; 3] = [hop(0, 0, 1), hop(1, 1, 2), hop(2, 1, 0)];
const PATIENCE: Duration = Duration::from_secs(30);

const fn hop(index: u64, ingress: u16, egress: u16) -> AsHop {
    AsHop { isd_as: IsdAs((1 << 48) + 1 + index), ingress: InterfaceId(ingress), egress: InterfaceId(egress) }
}

pub const fn links(AsHop { isd_as, ingress, egress }: AsHop) -> [Link; 2] {
    [Link { isd_as, interface: ingress, ingress: true }, Link { isd_as, interface: egress, ingress: false }]
}

pub const fn slice(start: u64, end: u64, bandwidth: u64) -> Slice {
    Slice { start: T + start, end: T + end, bandwidth }
}

/// 1,024 kbit/s, from 100 s after [`T`] for 100 s.
pub fn order(hops: &[AsHop]) -> Order {
    let (start, end) = (UnixTime::from_secs(T + 100), UnixTime::from_secs(T + 200));
    Order { hops: hops.to_vec(), bandwidth: Bandwidth::from_kbps(1024), start, end }
}

pub async fn send(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Receipt {
    let mut tx = Tx::new();
    build(&mut IDS.calls(&mut tx));
    wallet.send(&tx).await.unwrap()
}

pub struct World {
    pub ledger: Ledger,
    folder: TempDir,
    /// Each AS's account and capability.
    pub ases: Vec<(Wallet, Address)>,
}

/// A customer, who reaches the ledger through a proxy of its own.
pub struct Customer {
    pub buyer: Buyer,
    pub wallet: Wallet,
    pub proxy: Proxy,
    pub address: Address,
    pub reservations: PathBuf,
    seed: u8,
}

impl World {
    /// With nothing on sale.
    pub async fn empty() -> Self {
        let admin = Account::from_seed([1; 32]).address();
        let ledger =
            Ledger::start(Options { admin, time: Time::Manual(T * 1000), ..Options::default() }).await.unwrap();
        let mut world = Self { ledger, folder: tempfile::tempdir().unwrap(), ases: Vec::new() };

        let (authority, admin) = (Authority::new([7; 32], HOPS[0].isd_as, ALWAYS), world.funded(1));
        let root_cap = Reader::new(admin.client(), IDS).root_cap(admin.address()).await.unwrap().unwrap().id;
        send(&admin, |calls| calls.set_roots(root_cap, 1, &[authority.root().to_vec()])).await;
        for (seed, hop) in (10..).zip(HOPS) {
            let (wallet, identity) = (world.funded(seed), Identity::try_from(authority.issue(hop.isd_as, ALWAYS)));
            let cap = identity.unwrap().enrol(&wallet, IDS).await.unwrap().cap;
            send(&wallet, |calls| calls.register_seller()).await;
            world.ases.push((wallet, cap));
        }
        world
    }

    /// With `kbps` of every link on sale for an hour, at [`UNIT`].
    pub async fn stocked(kbps: u64) -> Self {
        let world = Self::empty().await;
        for link in HOPS.into_iter().flat_map(links) {
            world.list(link, &[(slice(0, 3600, kbps), UNIT)]).await;
        }
        world
    }

    fn wallet(&self, seed: u8, url: String, timeout: Duration) -> Wallet {
        let client = Config { timeout, max_gas: Mist(FUNDS / 10), ..Config::at(url) }.client().unwrap();
        Wallet::new(client, Account::from_seed([seed; 32]), &self.folder.path().join("journal"))
    }

    fn funded(&self, seed: u8) -> Wallet {
        let wallet = self.wallet(seed, self.ledger.url(), PATIENCE);
        self.ledger.fund(wallet.address(), FUNDS).unwrap();
        wallet
    }

    pub async fn customer(&self, seed: u8) -> Customer {
        let (address, proxy) = (self.funded(seed).address(), Proxy::start(self.ledger.address()).await.unwrap());
        let (buyer, reservations) = self.buyer(seed, &proxy, "state", PATIENCE);
        let wallet = self.wallet(seed, proxy.url(), PATIENCE);
        Customer { buyer, wallet, proxy, address, reservations, seed }
    }

    fn buyer(&self, seed: u8, proxy: &Proxy, state: &str, timeout: Duration) -> (Buyer, PathBuf) {
        let state = self.folder.path().join(format!("{state}{seed}"));
        let (wallet, reservations) = (self.wallet(seed, proxy.url(), timeout), state.join("out"));
        (Buyer::new(wallet, IDS, &state, &reservations), reservations)
    }

    /// The customer as a new process finds it, with the state folder of this name.
    pub fn restarted(&self, customer: &Customer, state: &str) -> Buyer {
        self.buyer(customer.seed, &customer.proxy, state, PATIENCE).0
    }

    /// The customer, soon giving up on a ledger that does not answer.
    #[allow(dead_code, reason = "the gateway's tests share this file")]
    pub fn impatient(&self, customer: &Customer) -> Buyer {
        self.buyer(customer.seed, &customer.proxy, "state", Duration::from_secs(2)).0
    }

    pub fn lose_journal(&self, customer: &Customer) {
        std::fs::remove_dir_all(self.folder.path().join("journal").join(customer.address.to_string())).unwrap();
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::new(self.ases[0].0.client(), IDS)
    }

    pub fn of(&self, isd_as: IsdAs) -> &(Wallet, Address) {
        &self.ases[HOPS.iter().position(|hop| hop.isd_as == isd_as).unwrap()]
    }

    /// Issues and lists each slice at its price.
    pub async fn list(&self, link: Link, lots: &[(Slice, u64)]) {
        let (wallet, cap) = self.of(link.isd_as);
        send(wallet, |calls| {
            let rules = calls.rules(RULES);
            for &(slice, price) in lots {
                let asset = calls.issue(*cap, link.interface, link.ingress, slice, rules);
                calls.list(asset, price);
            }
        })
        .await;
    }

    /// Issues an asset straight to an account.
    pub async fn give(&self, link: Link, slice: Slice, to: Address) -> Address {
        let (wallet, cap) = self.of(link.isd_as);
        let receipt = send(wallet, |calls| {
            let rules = calls.rules(RULES);
            let asset = calls.issue(*cap, link.interface, link.ingress, slice, rules);
            calls.tx.transfer(vec![asset], to);
        });
        receipt.await.created(&IDS.tag::<fulmar_chain::hummingbird::Asset>())[0]
    }

    /// Gives every listing of `link` a new price.
    pub async fn reprice(&self, link: Link, price: u64) {
        let shelf = self.reader().shelf(link).await.unwrap();
        send(&self.of(link.isd_as).0, |calls| shelf.iter().for_each(|&(number, _)| calls.reprice(link, number, price)))
            .await;
    }

    pub async fn shelves(&self) -> Vec<Vec<(u64, Listing)>> {
        self.reader().shelves(HOPS.map(links).as_flattened()).await.unwrap()
    }

    pub async fn spent(&self, customer: &Customer) -> i64 {
        FUNDS as i64 - self.ases[0].0.client().balance(customer.address).await.unwrap() as i64
    }

    /// What the ASes have been paid.
    pub async fn earned(&self) -> u64 {
        let mut earned = 0;
        for (wallet, _) in &self.ases {
            earned += self.reader().seller(wallet.address()).await.unwrap().unwrap().balance;
        }
        earned
    }

    /// Answers every request to an AS, after `tamper` has had its way, and returns how many there were.
    pub async fn answer_with(&self, isd_as: IsdAs, tamper: impl Fn(&mut Reservation, &mut Vec<u8>)) -> usize {
        let ((wallet, cap), inbox) = (self.of(isd_as), self.reader().inbox(isd_as).await.unwrap());
        for (number, request) in &inbox {
            let (asset, mut public_key) = (&request.ingress, request.public_key.clone());
            let terms = ReservationTerms {
                ingress: asset.interface,
                egress: request.egress.interface,
                res_id: (*number as u32).try_into().unwrap(),
                bandwidth_code: BandwidthEncoding::Float.code_at_least(asset.rate()).unwrap(),
                start: asset.start as u32,
                duration: asset.slice().seconds() as u16,
            };
            let key = ReservationKey::from_bytes([*number as u8; 16]);
            let mut reservation = Reservation { isd_as, terms, bandwidth: asset.rate(), key };
            tamper(&mut reservation, &mut public_key);
            let sealed = seal(&reservation, &public_key, *number).unwrap();
            send(wallet, |calls| calls.deliver(*cap, *number, &sealed)).await;
        }
        inbox.len()
    }

    /// Answers every request honestly, and returns how many there were.
    pub async fn answer(&self) -> usize {
        let mut count = 0;
        for hop in HOPS {
            count += self.answer_with(hop.isd_as, |_, _| ()).await;
        }
        count
    }
}

impl Customer {
    /// Returns once the proxy has made more than `before` cuts.
    pub async fn cut_after(&self, before: usize) {
        while self.proxy.cuts() <= before {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Runs `change` after `work` has quoted and simulated its transaction, and before that reaches the ledger.
    pub async fn overtaken<T>(&self, work: impl Future<Output = T>, change: impl Future<Output = ()>) -> T {
        let before = self.proxy.cuts();
        self.proxy.fail(fulmar_chain::testing::Cut::Request);
        let interfere = async {
            self.cut_after(before).await;
            change.await;
            self.proxy.restore();
        };
        tokio::time::timeout(Duration::from_secs(60), async { tokio::join!(work, interfere).0 }).await.unwrap()
    }
}
