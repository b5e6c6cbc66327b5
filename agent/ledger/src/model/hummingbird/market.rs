//! The market: sellers list assets at a price, and buyers take any slice of one.

use fulmar_chain::hummingbird::MarketCode::*;
use fulmar_chain::hummingbird::{Asset, Deployment, Link, Listing, Market, Seller, Slice, Sold, VERSION};
use fulmar_wire::{InterfaceId, IsdAs};

use super::{PACKAGE, asset, shelve, unshelve};
use crate::move_types;
use crate::runtime::{Address, Clock, Coin, Ctx, Fault, Module, Result, ensure};

move_types!(PACKAGE, "market":
    Market has key;
    Link has copy, drop, store;
    Seller has store;
    Listing has store;
    Sold has copy, drop;
);

pub fn module() -> Module {
    Module::new("market")
        .init(init)
        .function("link", link)
        .function("register_seller", register_seller)
        .function("list", list)
        .function("reprice", reprice)
        .function("cancel", cancel)
        .function("clear", clear)
        .function("buy", buy)
        .function("collect", collect)
}

fn link(_: &mut Ctx, isd_as: u64, interface: u16, ingress: bool) -> Result<Link> {
    Ok(Link { isd_as: IsdAs(isd_as), interface: InterfaceId(interface), ingress })
}

fn register_seller(ctx: &mut Ctx, market: &mut Market) -> Result<()> {
    ensure_version(market)?;
    let sender = ctx.sender();
    ensure(!ctx.contains(&market.sellers, &sender)?, AlreadySeller)?;
    let seller = Seller { balance: 0, earned: 0, sales: 0, links: ctx.table() };
    ctx.add(&mut market.sellers, &sender, seller)
}

fn list(ctx: &mut Ctx, market: &mut Market, asset: Asset, price: u64, clock: &Clock) -> Result<u64> {
    ensure_version(market)?;
    let (seller, link) = (ctx.sender(), asset.link());
    let mut account = account(ctx, market, seller)?;
    ensure(!asset::has_passed(asset.end, clock), Expired)?;

    if !ctx.contains(&account.links, &link)? {
        ctx.add(&mut account.links, &link, true)?;
        ctx.put(&market.sellers, &seller, account)?;
    }
    let number = new_number(market);
    shelve(ctx, &mut market.shelves, &link, number, Listing { seller, price, asset })?;
    Ok(number)
}

fn reprice(ctx: &mut Ctx, market: &mut Market, link: Link, listing: u64, price: u64) -> Result<()> {
    ensure_version(market)?;
    let shelf = ctx.get(&market.shelves, &link)?.ok_or(NoListing)?;
    let Listing { seller, asset, .. } = ctx.get(&shelf, &listing)?.ok_or(NoListing)?;
    ensure(seller == ctx.sender(), NotYours)?;
    ctx.put(&shelf, &listing, Listing { seller, price, asset })
}

fn cancel(ctx: &mut Ctx, market: &mut Market, link: Link, listing: u64) -> Result<Asset> {
    ensure_version(market)?;
    let Listing { seller, asset, .. } = take(ctx, market, link, listing)?;
    ensure(seller == ctx.sender(), NotYours)?;
    Ok(asset)
}

fn clear(ctx: &mut Ctx, market: &mut Market, link: Link, listing: u64, clock: &Clock) -> Result<()> {
    ensure_version(market)?;
    let Listing { asset, .. } = take(ctx, market, link, listing)?;
    ensure(asset::has_passed(asset.end, clock), NotExpired)?;
    asset::burn(ctx, asset)
}

#[expect(clippy::too_many_arguments, reason = "the Move function's")]
fn buy(
    ctx: &mut Ctx,
    market: &mut Market,
    link: Link,
    listing: u64,
    start: u64,
    end: u64,
    bandwidth: u64,
    payment: &mut Coin,
    clock: &Clock,
) -> Result<Asset> {
    ensure_version(market)?;
    let Listing { seller, price, asset } = take(ctx, market, link, listing)?;
    let wanted = Slice { start, end, bandwidth };
    ensure(start < end && 0 < bandwidth && asset.slice().contains(&wanted), OutOfRange)?;
    ensure(!asset::has_passed(end, clock), Expired)?;
    let cost = wanted.cost(price).ok_or(Overflow)?;
    ensure(payment.value >= cost, InsufficientPayment)?;

    let (slice, remainders) = carve(ctx, asset, wanted)?;
    let mut remainders = remainders.into_iter().peekable();
    while let Some(asset) = remainders.next() {
        let number = if remainders.peek().is_none() { listing } else { new_number(market) };
        shelve(ctx, &mut market.shelves, &link, number, Listing { seller, price, asset })?;
    }

    let mut account = account(ctx, market, seller)?;
    account.balance = account.balance.checked_add(payment.take(cost)?).ok_or(Fault::ARITHMETIC)?;
    account.earned += u128::from(cost);
    account.sales += 1;
    ctx.put(&market.sellers, &seller, account)?;
    ctx.emit(&Sold { link, listing, seller, buyer: ctx.sender(), start, end, bandwidth, cost });
    Ok(slice)
}

fn collect(ctx: &mut Ctx, market: &mut Market) -> Result<Coin> {
    ensure_version(market)?;
    let sender = ctx.sender();
    let mut account = account(ctx, market, sender)?;
    let coin = ctx.coin(std::mem::take(&mut account.balance));
    ctx.put(&market.sellers, &sender, account)?;
    Ok(coin)
}

fn init(ctx: &mut Ctx) -> Result<()> {
    let id = ctx.fixed_id(Deployment::LOCAL.market);
    let market = Market { id, version: VERSION, next: 0, sellers: ctx.table(), shelves: ctx.table() };
    ctx.share(market);
    Ok(())
}

fn ensure_version(market: &Market) -> Result<()> {
    ensure(market.version == VERSION, WrongVersion)
}

fn account(ctx: &mut Ctx, market: &Market, seller: Address) -> Result<Seller> {
    ctx.get(&market.sellers, &seller)?.ok_or(NotSeller.into())
}

fn take(ctx: &mut Ctx, market: &Market, link: Link, listing: u64) -> Result<Listing> {
    unshelve(ctx, &market.shelves, &link, listing)?.ok_or(NoListing.into())
}

fn new_number(market: &mut Market) -> u64 {
    market.next += 1;
    market.next - 1
}

/// The slice, and what exists of: the time before it, the time after it, and the bandwidth beside it.
fn carve(ctx: &mut Ctx, mut asset: Asset, wanted: Slice) -> Result<(Asset, Vec<Asset>)> {
    let mut remainders = Vec::new();
    if asset.start < wanted.start {
        let later = asset::split_time(ctx, &mut asset, wanted.start)?;
        remainders.push(asset);
        asset = later;
    }
    if wanted.end < asset.end {
        remainders.push(asset::split_time(ctx, &mut asset, wanted.end)?);
    }
    if wanted.bandwidth < asset.bandwidth {
        let slice = asset::split_bandwidth(ctx, &mut asset, wanted.bandwidth)?;
        remainders.push(asset);
        asset = slice;
    }
    Ok((asset, remainders))
}
