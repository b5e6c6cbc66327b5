//! The functions of Sui's framework that a transaction may need around ours.

use sui_sdk_types::StructTag;

use crate::runtime::{Address, Clock, Coin, Ctx, Fault, Module, Package, Result, ensure};

const E_NON_ZERO: Fault = Fault::framework("balance", 0);

/// The package `0x2`, which every chain has.
pub(crate) fn framework() -> Package {
    let coin = Module::new("coin")
        .function("zero", zero)
        .function("value", value)
        .function("destroy_zero", destroy_zero)
        .instantiated(StructTag::sui().into());
    Package::new(Address::TWO, vec![coin, Module::new("clock").function("timestamp_ms", timestamp_ms)])
}

fn zero(ctx: &mut Ctx) -> Result<Coin> {
    Ok(ctx.coin(0))
}

fn value(_: &mut Ctx, coin: &Coin) -> Result<u64> {
    Ok(coin.value)
}

fn destroy_zero(ctx: &mut Ctx, coin: Coin) -> Result<()> {
    ensure(ctx.melt(coin) == 0, E_NON_ZERO)
}

fn timestamp_ms(_: &mut Ctx, clock: &Clock) -> Result<u64> {
    Ok(clock.timestamp_ms)
}
