//! The Hummingbird package through the real client: every builder and read, against a served ledger.

use std::time::Duration;

use fulmar_chain::hummingbird::registration::Identity;
use fulmar_chain::hummingbird::{
    Asset, AssetCode, Calls, Code, Deployment, Link, MarketCode, Reader, RedemptionCode, Requested, Rules, Slice, Sold,
};
use fulmar_chain::{Account, Address, Config, Receipt, Tx, Wallet};
use fulmar_keys::pki::{self, Authority};
use fulmar_ledger::{Ledger, Options, Time};
use fulmar_wire::{InterfaceId, IsdAs};
use tempfile::TempDir;

const IDS: Deployment = Deployment::LOCAL;
const AS: IsdAs = IsdAs(0x0001_ff00_0000_0110);
const IN: Link = Link { isd_as: AS, interface: InterfaceId(1), ingress: true };
const OUT: Link = Link { isd_as: AS, interface: InterfaceId(2), ingress: false };
const NOW: u64 = 1_800_000_000;
const RULES: Rules = Rules { granularity: 10, min_bandwidth: 100, max_duration: 600, answer_time: 30, encoding: 0 };
const STOCK: Slice = slice(0, 3600, 10_000);
const WANTED: Slice = slice(600, 960, 1024);
/// One MIST for each kbit/s and second.
const PRICE: u64 = 3_600_000;
const COST: u64 = 360 * 1024;
const KEY: [u8; 32] = [7; 32];

const fn slice(start: u64, end: u64, bandwidth: u64) -> Slice {
    Slice { start: NOW + start, end: NOW + end, bandwidth }
}

async fn send(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Result<Receipt, Code> {
    let mut tx = Tx::new();
    build(&mut IDS.calls(tx.skip_simulation()));
    let code = |error: fulmar_chain::Error| {
        error.abort().and_then(|abort| IDS.code(abort)).unwrap_or_else(|| panic!("{error}"))
    };
    wallet.send(&tx).await.map_err(code)
}

/// An AS with `STOCK` on sale as listing 0 on `IN` and as listing 1 on `OUT`, and a customer.
struct Shop {
    ledger: Ledger,
    seller: Wallet,
    cap: Address,
    buyer: Wallet,
    _journals: TempDir,
}

impl Shop {
    async fn open() -> Self {
        let accounts = [(); 2].map(|()| Account::generate().unwrap());
        let options = Options { admin: accounts[0].address(), time: Time::Manual(NOW * 1000), ..Options::default() };
        let ledger = Ledger::start(options).await.unwrap();
        let journals = TempDir::new().unwrap();
        let [seller, buyer] = accounts.map(|account| {
            ledger.fund(account.address(), 100_000_000_000).unwrap();
            Wallet::new(Config::at(ledger.url()).client().unwrap(), account, journals.path())
        });

        let authority = Authority::new([1; 32], AS, pki::ALWAYS);
        let root_cap = Reader::new(seller.client(), IDS).root_cap(seller.address()).await.unwrap().unwrap();
        send(&seller, |calls| calls.set_roots(root_cap.id, AS.isd(), &[authority.root().to_vec()])).await.unwrap();
        let identity = Identity::try_from(authority.issue(AS, pki::ALWAYS)).unwrap();
        let cap = identity.enrol(&seller, IDS).await.unwrap().cap;
        let stock = |calls: &mut Calls<'_>| {
            calls.register_seller();
            let rules = calls.rules(RULES);
            for link in [IN, OUT] {
                let asset = calls.issue(cap, link.interface, link.ingress, STOCK, rules);
                calls.list(asset, PRICE);
            }
        };
        send(&seller, stock).await.unwrap();
        Self { ledger, seller, cap, buyer, _journals: journals }
    }

    fn read(&self) -> Reader<'_> {
        Reader::new(self.buyer.client(), IDS)
    }

    async fn shelf(&self, link: Link) -> Vec<(u64, Slice)> {
        let shelf = self.read().shelf(link).await.unwrap();
        shelf.into_iter().map(|(number, listing)| (number, listing.asset.slice())).collect()
    }

    /// Buys `WANTED` on both links for at most `limit`, and redeems it.
    async fn reserve(&self, limit: u64) -> Result<Receipt, Code> {
        let purchase = |calls: &mut Calls<'_>| {
            let payment = calls.tx.coin(limit);
            let (ingress, egress) = (calls.buy(IN, 0, WANTED, payment), calls.buy(OUT, 1, WANTED, payment));
            calls.redeem(ingress, egress, &KEY);
            calls.tx.merge_into_gas(payment);
        };
        send(&self.buyer, purchase).await
    }
}

async fn balance(wallet: &Wallet) -> i64 {
    wallet.client().balance(wallet.address()).await.unwrap().try_into().unwrap()
}

#[tokio::test]
async fn a_slice_is_bought_redeemed_delivered_and_paid_for() {
    let shop = Shop::open().await;
    let (buyer, seller) = (shop.buyer.address(), shop.seller.address());
    let before = balance(&shop.buyer).await;
    let receipt = shop.reserve(10 * COST).await.unwrap();
    assert_eq!(balance(&shop.buyer).await, before - 2 * COST as i64 - receipt.gas);
    let sales = receipt.events::<Sold>(&IDS.tag::<Sold>());
    assert_eq!(Vec::from_iter(sales.iter().map(|sold| (sold.link, sold.cost))), [(IN, COST), (OUT, COST)]);
    let requested = Requested { request: 0, isd_as: AS, requester: buyer, public_key: KEY.into() };
    assert_eq!(receipt.events::<Requested>(&IDS.tag::<Requested>()), [requested]);
    let remainders = [(0, slice(600, 960, 8976)), (2, slice(0, 600, 10_000)), (3, slice(960, 3600, 10_000))];
    assert_eq!(shop.shelf(IN).await, remainders);
    assert_eq!(shop.read().listings(seller).await.unwrap().len(), 6);

    let [(0, request)] = &shop.read().inbox(AS).await.unwrap()[..] else { panic!("not one request") };
    assert_eq!((request.ingress.link(), request.egress.link(), request.egress.slice()), (IN, OUT, WANTED));
    send(&shop.seller, |calls| calls.deliver(shop.cap, 0, b"sealed")).await.unwrap();
    assert_eq!(shop.read().request(AS, 0).await.unwrap(), None);
    let [delivery] = &shop.read().deliveries(buyer).await.unwrap()[..] else { panic!("not one delivery") };
    assert_eq!((delivery.isd_as, delivery.slice(), &delivery.sealed[..]), (AS, WANTED, &b"sealed"[..]));
    send(&shop.buyer, |calls| calls.discard(delivery.id)).await.unwrap();
    assert_eq!(shop.read().deliveries(buyer).await.unwrap(), []);

    let before = balance(&shop.seller).await;
    let collect = |calls: &mut Calls<'_>| {
        let takings = calls.collect();
        calls.tx.merge_into_gas(takings);
    };
    let receipt = send(&shop.seller, collect).await.unwrap();
    assert_eq!(balance(&shop.seller).await, before + 2 * COST as i64 - receipt.gas);
    let account = shop.read().seller(seller).await.unwrap().unwrap();
    assert_eq!((account.balance, account.earned, account.sales), (0, (2 * COST).into(), 2));
}

#[tokio::test]
async fn a_purchase_that_fails_on_its_second_link_buys_nothing() {
    let shop = Shop::open().await;
    send(&shop.seller, |calls| calls.reprice(OUT, 1, PRICE + 1)).await.unwrap();
    assert_eq!(shop.reserve(2 * COST).await, Err(MarketCode::InsufficientPayment.into()));
    assert_eq!(shop.shelf(IN).await, [(0, STOCK)]);
    assert_eq!(shop.read().seller(shop.seller.address()).await.unwrap().unwrap().balance, 0);
    shop.reserve(2 * COST + 1).await.unwrap();
}

#[tokio::test]
async fn an_unanswered_request_comes_back_after_its_deadline() {
    let shop = Shop::open().await;
    shop.reserve(2 * COST).await.unwrap();
    let withdraw = |calls: &mut Calls<'_>| {
        let (ingress, egress) = calls.withdraw(AS, 0);
        calls.tx.keep(vec![ingress, egress]);
    };
    shop.ledger.advance(Duration::from_secs(RULES.answer_time)).unwrap();
    assert_eq!(send(&shop.buyer, withdraw).await, Err(RedemptionCode::TooEarly.into()));
    shop.ledger.advance(Duration::from_millis(1)).unwrap();
    assert_eq!(send(&shop.seller, withdraw).await, Err(RedemptionCode::NotRequester.into()));
    send(&shop.buyer, withdraw).await.unwrap();

    let mut assets = shop.read().assets(shop.buyer.address()).await.unwrap();
    assets.sort_by_key(Asset::link);
    assert_eq!(Vec::from_iter(assets.iter().map(|asset| (asset.link(), asset.slice()))), [(IN, WANTED), (OUT, WANTED)]);
    let late = send(&shop.seller, |calls| calls.deliver(shop.cap, 0, b"sealed")).await;
    assert_eq!(late, Err(RedemptionCode::NoRequest.into()));
}

#[tokio::test]
async fn a_cancelled_asset_is_cut_joined_and_burnt() {
    let shop = Shop::open().await;
    let cut_and_join = |at| {
        move |calls: &mut Calls<'_>| {
            let asset = calls.cancel(IN, 0);
            let later = calls.split_time(asset, at);
            let thin = calls.split_bandwidth(later, 100);
            calls.fuse_bandwidth(later, thin);
            calls.fuse_time(later, asset);
            calls.tx.keep(vec![later]);
        }
    };
    assert_eq!(send(&shop.buyer, cut_and_join(NOW + 10)).await, Err(MarketCode::NotYours.into()));
    assert_eq!(send(&shop.seller, cut_and_join(NOW + 11)).await, Err(AssetCode::Granularity.into()));
    send(&shop.seller, cut_and_join(NOW + 10)).await.unwrap();
    let [asset] = &shop.read().assets(shop.seller.address()).await.unwrap()[..] else { panic!("not one asset") };
    assert_eq!(asset.slice(), STOCK);

    let burn = |calls: &mut Calls<'_>| {
        let asset = calls.tx.object(asset.id);
        calls.burn(asset);
    };
    send(&shop.seller, burn).await.unwrap();
    assert_eq!(shop.read().assets(shop.seller.address()).await.unwrap(), []);
}

#[tokio::test]
async fn anyone_removes_what_has_ended() {
    let shop = Shop::open().await;
    shop.reserve(2 * COST).await.unwrap();
    shop.ledger.set_time(WANTED.end * 1000 - 1).unwrap();
    assert_eq!(send(&shop.buyer, |calls| calls.clear(IN, 0)).await, Err(MarketCode::NotExpired.into()));
    assert_eq!(send(&shop.seller, |calls| calls.sweep(AS, 0)).await, Err(RedemptionCode::TooEarly.into()));

    shop.ledger.set_time(WANTED.end * 1000).unwrap();
    send(&shop.buyer, |calls| calls.clear(IN, 0)).await.unwrap();
    send(&shop.seller, |calls| calls.sweep(AS, 0)).await.unwrap();
    assert_eq!(shop.shelf(IN).await.len(), 2);
    assert_eq!(shop.read().inbox(AS).await.unwrap(), []);
}
