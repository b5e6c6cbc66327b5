//! Bandwidth assets. Only `issue` makes bandwidth times time; splitting and fusing keep it.

use fulmar_chain::hummingbird::AssetCode::*;
use fulmar_chain::hummingbird::{AsCap, Asset, Registry, Rules};
use fulmar_wire::{InterfaceId, IsdAs};

use super::{PACKAGE, bandwidth, registry};
use crate::move_types;
use crate::runtime::{Clock, Ctx, Module, Result, ensure};

const MAX_DURATION: u64 = 0xffff;
const MIN_ANSWER_TIME: u64 = 2;
const MAX_ANSWER_TIME: u64 = 3600;

move_types!(PACKAGE, "asset": Rules has copy, drop, store; Asset has key, store;);

pub fn module() -> Module {
    Module::new("asset")
        .function("rules", rules)
        .function("issue", issue)
        .function("split_time", split_time)
        .function("split_bandwidth", split_bandwidth)
        .function("fuse_time", fuse_time)
        .function("fuse_bandwidth", fuse_bandwidth)
        .function("burn", burn)
}

fn rules(
    _: &mut Ctx,
    granularity: u64,
    min_bandwidth: u64,
    max_duration: u64,
    answer_time: u64,
    encoding: u8,
) -> Result<Rules> {
    ensure(1 <= granularity && granularity <= max_duration && max_duration <= MAX_DURATION, BadRules)?;
    ensure(min_bandwidth >= 1, BadRules)?;
    ensure((MIN_ANSWER_TIME..=MAX_ANSWER_TIME).contains(&answer_time), BadRules)?;
    ensure(bandwidth::encoding(encoding).is_some(), BadRules)?;
    Ok(Rules { granularity, min_bandwidth, max_duration, answer_time, encoding })
}

#[expect(clippy::too_many_arguments, reason = "the Move function's")]
fn issue(
    ctx: &mut Ctx,
    registry: &Registry,
    cap: &AsCap,
    interface: u16,
    ingress: bool,
    bandwidth: u64,
    start: u64,
    end: u64,
    rules: Rules,
    clock: &Clock,
) -> Result<Asset> {
    let isd_as: IsdAs = registry::certified(ctx, registry, cap, clock)?;
    ensure(start < end, Empty)?;
    ensure(end <= Asset::MAX_END && bandwidth <= Asset::MAX_BANDWIDTH, Overflow)?;
    ensure(start.is_multiple_of(rules.granularity) && end.is_multiple_of(rules.granularity), Granularity)?;
    ensure(bandwidth >= rules.min_bandwidth, BelowMinimum)?;
    ensure(!has_passed(end, clock), Expired)?;
    Ok(Asset { id: ctx.new_id(), isd_as, interface: InterfaceId(interface), ingress, bandwidth, start, end, rules })
}

pub fn split_time(ctx: &mut Ctx, asset: &mut Asset, at: u64) -> Result<Asset> {
    ensure(asset.start < at && at < asset.end, OutOfRange)?;
    ensure(at.is_multiple_of(asset.rules.granularity), Granularity)?;
    let later = Asset { id: ctx.new_id(), start: at, ..*asset };
    asset.end = at;
    Ok(later)
}

pub fn split_bandwidth(ctx: &mut Ctx, asset: &mut Asset, amount: u64) -> Result<Asset> {
    ensure(0 < amount && amount < asset.bandwidth, OutOfRange)?;
    let rest = asset.bandwidth - amount;
    ensure(amount.min(rest) >= asset.rules.min_bandwidth, BelowMinimum)?;
    asset.bandwidth = rest;
    Ok(Asset { id: ctx.new_id(), bandwidth: amount, ..*asset })
}

fn fuse_time(ctx: &mut Ctx, asset: &mut Asset, other: Asset) -> Result<()> {
    ensure_fusible(asset, &other)?;
    ensure(asset.bandwidth == other.bandwidth, DifferentBandwidth)?;
    ensure(asset.end == other.start || other.end == asset.start, NotAdjacent)?;
    asset.start = asset.start.min(other.start);
    asset.end = asset.end.max(other.end);
    burn(ctx, other)
}

fn fuse_bandwidth(ctx: &mut Ctx, asset: &mut Asset, other: Asset) -> Result<()> {
    ensure_fusible(asset, &other)?;
    ensure(same_time(asset, &other), DifferentTime)?;
    asset.bandwidth += other.bandwidth;
    ensure(asset.bandwidth <= Asset::MAX_BANDWIDTH, Overflow)?;
    burn(ctx, other)
}

pub fn burn(ctx: &mut Ctx, asset: Asset) -> Result<()> {
    ctx.delete(asset.id);
    Ok(())
}

pub fn same_time(asset: &Asset, other: &Asset) -> bool {
    asset.start == other.start && asset.end == other.end
}

/// Whether something that lasts until the second `end` is over.
pub fn has_passed(end: u64, clock: &Clock) -> bool {
    end <= clock.seconds()
}

fn ensure_fusible(asset: &Asset, other: &Asset) -> Result<()> {
    ensure(asset.isd_as == other.isd_as, DifferentAs)?;
    ensure(asset.interface == other.interface && asset.ingress == other.ingress, DifferentLink)?;
    ensure(asset.rules == other.rules, DifferentRules)
}
