//! The model of `contracts/hummingbird`, a module for each Move module.
//!
//! It stores the very structs that clients read, those of [`fulmar_chain::hummingbird`].

mod asset;
mod bandwidth;
mod market;
mod redemption;
mod registry;

use fulmar_chain::Table;
use fulmar_chain::hummingbird::{
    AssetCode, Code, Deployment, DerCode, MarketCode, RedemptionCode, RegistryCode, X509Code,
};

use super::aborts;
use crate::runtime::{Address, Ctx, MoveType, Package, Result};

const PACKAGE: Address = Deployment::LOCAL.package;

/// The package, with the ids of [`Deployment::LOCAL`].
pub fn package() -> Package {
    let modules =
        vec![registry::module(), bandwidth::module(), asset::module(), redemption::module(), market::module()];
    Package::new(PACKAGE, modules)
}

aborts!(Code, DerCode, X509Code, RegistryCode, AssetCode, RedemptionCode, MarketCode);

/// Move's `tables[key].add(number, value)`, after making the inner table if there is none.
fn shelve<K: MoveType, V: MoveType>(
    ctx: &mut Ctx,
    tables: &mut Table<K, Table<u64, V>>,
    key: &K,
    number: u64,
    value: V,
) -> Result<()> {
    let found = ctx.get(tables, key)?;
    let is_new = found.is_none();
    let mut table = found.unwrap_or_else(|| ctx.table());
    ctx.add(&mut table, &number, value)?;
    if is_new { ctx.add(tables, key, table) } else { ctx.put(tables, key, table) }
}

/// Move's `tables[key].remove(number)`, if both are there.
fn unshelve<K: MoveType, V: MoveType>(
    ctx: &mut Ctx,
    tables: &Table<K, Table<u64, V>>,
    key: &K,
    number: u64,
) -> Result<Option<V>> {
    let Some(mut table) = ctx.get(tables, key)? else { return Ok(None) };
    let value = ctx.remove(&mut table, &number)?;
    ctx.put(tables, key, table)?;
    Ok(value)
}
