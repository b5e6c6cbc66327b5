/// The market: sellers list assets at a price, and buyers take any slice of one.
module hummingbird::market;

use hummingbird::asset::{Self, Asset};
use sui::balance::{Self, Balance};
use sui::clock::Clock;
use sui::coin::Coin;
use sui::event;
use sui::sui::SUI;
use sui::table::{Self, Table};

// === Errors ===

const EWrongVersion: u64 = 0;
const EAlreadySeller: u64 = 1;
const ENotSeller: u64 = 2;
const ENoListing: u64 = 3;
const ENotYours: u64 = 4;
const EExpired: u64 = 5;
const EOutOfRange: u64 = 6;
const EOverflow: u64 = 7;
const EInsufficientPayment: u64 = 8;
const ENotExpired: u64 = 9;

// === Constants ===

const VERSION: u64 = 1;
/// What a price buys, 1 Mbit/s for an hour, in kbit/s times seconds.
const PRICE_UNIT: u256 = 1000 * 3600;

// === Structs ===

public struct Market has key {
    id: UID,
    version: u64,
    /// The number of the next listing.
    next: u64,
    sellers: Table<address, Seller>,
    /// Listings by link and number, so that a buyer reads only those on its path.
    shelves: Table<Link, Table<u64, Listing>>,
}

/// One direction of one interface of an AS.
public struct Link has copy, drop, store {
    isd_as: u64,
    interface: u16,
    ingress: bool,
}

public struct Seller has store {
    /// Not yet collected.
    balance: Balance<SUI>,
    earned: u128,
    sales: u64,
    /// The shelves that it has ever listed on, by which it finds its listings.
    links: Table<Link, bool>,
}

public struct Listing has store {
    seller: address,
    /// MIST per Mbit/s and hour.
    price: u64,
    asset: Asset,
}

// === Events ===

public struct Sold has copy, drop {
    link: Link,
    listing: u64,
    seller: address,
    buyer: address,
    start: u64,
    end: u64,
    bandwidth: u64,
    cost: u64,
}

// === Public functions ===

public fun link(isd_as: u64, interface: u16, ingress: bool): Link {
    Link { isd_as, interface, ingress }
}

/// Opens the sender's account. Anyone may sell: an asset vouches for itself.
public fun register_seller(market: &mut Market, ctx: &mut TxContext) {
    market.assert_version();
    assert!(!market.sellers.contains(ctx.sender()), EAlreadySeller);
    let seller = Seller { balance: balance::zero(), earned: 0, sales: 0, links: table::new(ctx) };
    market.sellers.add(ctx.sender(), seller);
}

/// Offers an asset, issued or bought. Returns the listing's number.
public fun list(market: &mut Market, asset: Asset, price: u64, clock: &Clock, ctx: &mut TxContext): u64 {
    market.assert_version();
    let link = link(asset.isd_as(), asset.interface(), asset.is_ingress());
    let links = &mut market.seller_mut(ctx.sender()).links;
    assert!(!asset::has_passed(asset.end(), clock), EExpired);

    if (!links.contains(link)) links.add(link, true);
    if (!market.shelves.contains(link)) market.shelves.add(link, table::new(ctx));
    let number = market.new_number();
    market.shelves[link].add(number, Listing { seller: ctx.sender(), price, asset });
    number
}

public fun reprice(market: &mut Market, link: Link, listing: u64, price: u64, ctx: &TxContext) {
    market.assert_version();
    let listing = &mut market.shelf_with(link, listing)[listing];
    assert!(listing.seller == ctx.sender(), ENotYours);
    listing.price = price;
}

public fun cancel(market: &mut Market, link: Link, listing: u64, ctx: &TxContext): Asset {
    market.assert_version();
    let Listing { seller, asset, .. } = market.shelf_with(link, listing).remove(listing);
    assert!(seller == ctx.sender(), ENotYours);
    asset
}

/// Removes a listing whose asset has ended. It is worth nothing, so anyone may.
public fun clear(market: &mut Market, link: Link, listing: u64, clock: &Clock) {
    market.assert_version();
    let Listing { asset, .. } = market.shelf_with(link, listing).remove(listing);
    assert!(asset::has_passed(asset.end(), clock), ENotExpired);
    asset.burn();
}

/// Buys a slice of a listing, and relists the rest at the same price.
///
/// Only the cost is taken from `payment`, so one coin that pays for a whole path is its price limit.
public fun buy(
    market: &mut Market,
    link: Link,
    listing: u64,
    start: u64,
    end: u64,
    bandwidth: u64,
    payment: &mut Coin<SUI>,
    clock: &Clock,
    ctx: &mut TxContext,
): Asset {
    market.assert_version();
    let Listing { seller, price, asset } = market.shelf_with(link, listing).remove(listing);
    assert!(asset.start() <= start && start < end && end <= asset.end(), EOutOfRange);
    assert!(0 < bandwidth && bandwidth <= asset.bandwidth(), EOutOfRange);
    assert!(!asset::has_passed(end, clock), EExpired);
    let cost = cost(price, bandwidth, end - start);
    assert!(payment.value() >= cost, EInsufficientPayment);

    let (slice, mut remainders) = carve(asset, start, end, bandwidth, ctx);
    // The last keeps the number: another buyer who quoted this listing most likely wants the same time.
    remainders.reverse();
    while (!remainders.is_empty()) {
        let asset = remainders.pop_back();
        let number = if (remainders.is_empty()) listing else market.new_number();
        market.shelves[link].add(number, Listing { seller, price, asset });
    };
    remainders.destroy_empty();

    let account = market.seller_mut(seller);
    account.balance.join(payment.balance_mut().split(cost));
    account.earned = account.earned + (cost as u128);
    account.sales = account.sales + 1;
    event::emit(Sold { link, listing, seller, buyer: ctx.sender(), start, end, bandwidth, cost });
    slice
}

/// Pays out what the sender has earned since it last collected.
public fun collect(market: &mut Market, ctx: &mut TxContext): Coin<SUI> {
    market.assert_version();
    market.seller_mut(ctx.sender()).balance.withdraw_all().into_coin(ctx)
}

// === Private functions ===

fun init(ctx: &mut TxContext) {
    transfer::share_object(Market {
        id: object::new(ctx),
        version: VERSION,
        next: 0,
        sellers: table::new(ctx),
        shelves: table::new(ctx),
    });
}

fun assert_version(market: &Market) {
    assert!(market.version == VERSION, EWrongVersion);
}

fun seller_mut(market: &mut Market, seller: address): &mut Seller {
    assert!(market.sellers.contains(seller), ENotSeller);
    &mut market.sellers[seller]
}

fun shelf_with(market: &mut Market, link: Link, listing: u64): &mut Table<u64, Listing> {
    assert!(market.shelves.contains(link) && market.shelves[link].contains(listing), ENoListing);
    &mut market.shelves[link]
}

fun new_number(market: &mut Market): u64 {
    market.next = market.next + 1;
    market.next - 1
}

/// Rounded up, so that buying in small slices is never cheaper.
fun cost(price: u64, bandwidth: u64, seconds: u64): u64 {
    let exact = (price as u256) * (bandwidth as u256) * (seconds as u256);
    ((exact + PRICE_UNIT - 1) / PRICE_UNIT).try_as_u64().destroy_or!(abort EOverflow)
}

/// The slice, and what exists of: the time before it, the time after it, and the bandwidth beside it.
fun carve(mut asset: Asset, start: u64, end: u64, bandwidth: u64, ctx: &mut TxContext): (Asset, vector<Asset>) {
    let mut remainders = vector[];
    if (asset.start() < start) {
        let later = asset.split_time(start, ctx);
        remainders.push_back(asset);
        asset = later;
    };
    if (end < asset.end()) remainders.push_back(asset.split_time(end, ctx));
    if (bandwidth < asset.bandwidth()) {
        let slice = asset.split_bandwidth(bandwidth, ctx);
        remainders.push_back(asset);
        asset = slice;
    };
    (asset, remainders)
}

// === Test functions ===

#[test_only]
public fun init_for_testing(ctx: &mut TxContext) { init(ctx) }

#[test_only]
public fun set_version_for_testing(market: &mut Market, version: u64) { market.version = version }
