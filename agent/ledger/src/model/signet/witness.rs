//! A witness's key chains, and their disclosure.

use fulmar_chain::signet::WitnessCode::*;
use fulmar_chain::signet::{Chain, ChainAdded, Disclosed, MAX_DURATION, Schedule, VERSION, Witness, WitnessRegistered};
use fulmar_wire::IsdAs;
use fulmar_wire::signet::{ChainKey, StampKey};

use super::PACKAGE;
use crate::move_types;
use crate::runtime::{Clock, Ctx, Fault, Module, Result, ensure};

/// A stamp's time has 48 bits.
const END_OF_TIME: u64 = 1 << 48;

move_types!(PACKAGE, "witness":
    Witness has key;
    Chain has store;
    WitnessRegistered has copy, drop;
    ChainAdded has copy, drop;
    Disclosed has copy, drop;
);

pub fn module() -> Module {
    Module::new("witness")
        .function("register_witness", register_witness)
        .function("add_chain", add_chain)
        .function("disclose", disclose)
}

fn register_witness(
    ctx: &mut Ctx,
    isd_as: u64,
    interval: u64,
    delay: u64,
    length: u64,
    chain: u64,
    anchor: Vec<u8>,
) -> Result<()> {
    ensure(0 < interval && 0 < delay && 0 < length, BadSchedule)?;
    ensure(delay <= MAX_DURATION && length <= MAX_DURATION / interval, BadSchedule)?;
    let (id, owner, isd_as) = (ctx.new_id(), ctx.sender(), IsdAs(isd_as));
    let (chains, keys) = (ctx.table(), ctx.table());
    let mut witness =
        Witness { id, version: VERSION, owner, isd_as, interval, delay, length, first: 0, next: 0, chains, keys };
    ctx.emit(&WitnessRegistered { witness: id, owner, isd_as });
    add_chain(ctx, &mut witness, chain, anchor)?;
    ctx.share(witness);
    Ok(())
}

fn add_chain(ctx: &mut Ctx, witness: &mut Witness, chain: u64, anchor: Vec<u8>) -> Result<()> {
    ensure_version(witness)?;
    ensure(ctx.sender() == witness.owner, NotOwner)?;
    chain_key(&anchor)?;
    ensure(chain >= witness.next, ChainOrder)?;
    ensure(chain < END_OF_TIME / (witness.length * witness.interval), ChainTooLate)?;
    if chain > witness.next {
        witness.first = chain;
    }
    witness.next = chain + 1;
    ctx.add(&mut witness.chains, &chain, Chain { anchor: anchor.clone(), last: 0 })?;
    ctx.emit(&ChainAdded { witness: witness.id, chain, anchor });
    Ok(())
}

fn disclose(ctx: &mut Ctx, witness: &mut Witness, chain: u64, index: u64, key: Vec<u8>, clock: &Clock) -> Result<()> {
    ensure_version(witness)?;
    let mut earlier = chain_key(&key)?;
    let Chain { anchor, last } = ctx.get(&witness.chains, &chain)?.ok_or(NoChain)?;
    ensure(last < index && index <= witness.length.min(last + Witness::MAX_STEP), BadIndex)?;
    let base = chain * witness.length;
    ensure(clock.timestamp_ms >= (base + index) * witness.interval + witness.delay, TooEarly)?;

    let known = if last == 0 { Some(anchor.clone()) } else { ctx.get(&witness.keys, &(base + last - 1))? };
    for number in (base + last..base + index).rev() {
        ctx.add(&mut witness.keys, &number, earlier.expose().to_vec())?;
        earlier = earlier.previous();
    }
    ensure(known.is_some_and(|known| known == earlier.expose()), WrongKey)?;
    ctx.put(&witness.chains, &chain, Chain { anchor, last: index })?;
    ctx.emit(&Disclosed { witness: witness.id, chain, index, key });
    Ok(())
}

pub fn schedule(witness: &Witness) -> Result<Schedule> {
    ensure_version(witness)?;
    Ok(witness.schedule())
}

/// The key of stamps with this time, if it is out.
pub fn stamp_key(ctx: &mut Ctx, witness: &Witness, ts: u64) -> Result<Option<StampKey>> {
    ensure_version(witness)?;
    ctx.get(&witness.keys, &(ts / witness.interval))?.map(|key| Ok(chain_key(&key)?.stamp_key())).transpose()
}

/// From when anybody may know the key of stamps with this time.
pub fn release(witness: &Witness, ts: u64) -> u64 {
    (ts / witness.interval + 1) * witness.interval + witness.delay
}

fn chain_key(bytes: &[u8]) -> Result<ChainKey> {
    bytes.try_into().map(ChainKey::from_bytes).map_err(|_| Fault::from(BadKeyLength))
}

fn ensure_version(witness: &Witness) -> Result<()> {
    ensure(witness.version == VERSION, WrongVersion)
}
