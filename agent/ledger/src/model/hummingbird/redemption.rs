//! Where a pair of assets is exchanged for a reservation's key.

use fulmar_chain::hummingbird::RedemptionCode::*;
use fulmar_chain::hummingbird::{
    AsCap, Asset, Delivered, Delivery, Deployment, Desk, Registry, Request, Requested, VERSION, Withdrawn,
};
use fulmar_wire::IsdAs;

use super::{PACKAGE, asset, bandwidth, registry, shelve, unshelve};
use crate::move_types;
use crate::runtime::{Clock, Ctx, Module, Result, ensure};

/// An X25519 public key.
const KEY_LENGTH: usize = 32;

move_types!(PACKAGE, "redemption":
    Desk has key;
    Request has store;
    Delivery has key, store;
    Requested has copy, drop;
    Delivered has copy, drop;
    Withdrawn has copy, drop;
);

pub fn module() -> Module {
    Module::new("redemption")
        .init(init)
        .function("redeem", redeem)
        .function("deliver", deliver)
        .function("withdraw", withdraw)
        .function("sweep", sweep)
        .function("discard", discard)
}

fn redeem(
    ctx: &mut Ctx,
    desk: &mut Desk,
    ingress: Asset,
    egress: Asset,
    public_key: Vec<u8>,
    clock: &Clock,
) -> Result<u64> {
    ensure_version(desk)?;
    ensure_flyover(&ingress, &egress)?;
    ensure(!asset::has_passed(ingress.end, clock), Expired)?;
    ensure(public_key.len() == KEY_LENGTH, BadKey)?;

    let (request, isd_as, requester) = (desk.next, ingress.isd_as, ctx.sender());
    let deadline_ms = clock.timestamp_ms + 1000 * ingress.rules.answer_time.max(egress.rules.answer_time);
    desk.next = request + 1;
    let entry = Request { requester, ingress, egress, public_key: public_key.clone(), deadline_ms };
    shelve(ctx, &mut desk.inboxes, &isd_as.0, request, entry)?;
    ctx.emit(&Requested { request, isd_as, requester, public_key });
    Ok(request)
}

fn deliver(
    ctx: &mut Ctx,
    desk: &mut Desk,
    registry: &Registry,
    cap: &AsCap,
    request: u64,
    sealed: Vec<u8>,
) -> Result<()> {
    ensure_version(desk)?;
    let isd_as: IsdAs = registry::holder(ctx, registry, cap)?;
    let Request { requester, ingress, egress, public_key, .. } = take(ctx, desk, isd_as.0, request)?;
    ensure(!sealed.is_empty() && sealed.len() <= Delivery::MAX_SEALED, BadDelivery)?;

    let delivery = Delivery {
        id: ctx.new_id(),
        request,
        isd_as,
        ingress: ingress.interface,
        egress: egress.interface,
        bandwidth: ingress.bandwidth,
        start: ingress.start,
        end: ingress.end,
        public_key,
        sealed,
    };
    asset::burn(ctx, ingress)?;
    asset::burn(ctx, egress)?;
    ctx.transfer(delivery, requester);
    ctx.emit(&Delivered { request, isd_as, requester });
    Ok(())
}

fn withdraw(ctx: &mut Ctx, desk: &mut Desk, isd_as: u64, request: u64, clock: &Clock) -> Result<(Asset, Asset)> {
    ensure_version(desk)?;
    let Request { requester, ingress, egress, deadline_ms, .. } = take(ctx, desk, isd_as, request)?;
    ensure(requester == ctx.sender(), NotRequester)?;
    ensure(clock.timestamp_ms > deadline_ms, TooEarly)?;
    ctx.emit(&Withdrawn { request, isd_as: IsdAs(isd_as) });
    Ok((ingress, egress))
}

fn sweep(ctx: &mut Ctx, desk: &mut Desk, isd_as: u64, request: u64, clock: &Clock) -> Result<()> {
    ensure_version(desk)?;
    let Request { ingress, egress, .. } = take(ctx, desk, isd_as, request)?;
    ensure(asset::has_passed(ingress.end, clock), TooEarly)?;
    asset::burn(ctx, ingress)?;
    asset::burn(ctx, egress)
}

fn discard(ctx: &mut Ctx, delivery: Delivery) -> Result<()> {
    ctx.delete(delivery.id);
    Ok(())
}

fn init(ctx: &mut Ctx) -> Result<()> {
    let desk = Desk { id: ctx.fixed_id(Deployment::LOCAL.desk), version: VERSION, next: 0, inboxes: ctx.table() };
    ctx.share(desk);
    Ok(())
}

fn ensure_version(desk: &Desk) -> Result<()> {
    ensure(desk.version == VERSION, WrongVersion)
}

/// The two make one reservation that a packet's header can state.
fn ensure_flyover(ingress: &Asset, egress: &Asset) -> Result<()> {
    ensure(ingress.isd_as == egress.isd_as, DifferentAs)?;
    ensure(ingress.ingress && !egress.ingress, WrongDirection)?;
    ensure(ingress.interface != egress.interface, SameInterface)?;
    ensure(ingress.bandwidth == egress.bandwidth && asset::same_time(ingress, egress), MismatchedPair)?;
    ensure(ingress.rules.encoding == egress.rules.encoding, MismatchedPair)?;
    ensure(ingress.end - ingress.start <= ingress.rules.max_duration.min(egress.rules.max_duration), Duration)?;
    ensure(bandwidth::is_expressible(ingress.rules.encoding, ingress.bandwidth), Bandwidth)
}

fn take(ctx: &mut Ctx, desk: &Desk, isd_as: u64, request: u64) -> Result<Request> {
    unshelve(ctx, &desk.inboxes, &isd_as, request)?.ok_or(NoRequest.into())
}
