//! A package that exists only as a model.

use fulmar_chain::Table;
use fulmar_ledger::move_types;
use fulmar_ledger::runtime::{Address, Clock, Coin, Ctx, Fault, Module, Package, Result, ensure};
use serde::{Deserialize, Serialize};

pub const PACKAGE: Address = Address::from_static("0x70");
pub const BOARD: Address = Address::from_static("0x71");
const E_FALSE: Fault = Fault::abort("toy", 7);

#[derive(Serialize, Deserialize)]
pub struct Board {
    id: Address,
    pub notes: Table<u64, Note>,
    pub till: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub id: Address,
    pub text: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Badge {
    id: Address,
}

#[derive(Serialize, Deserialize)]
struct Rang {
    number: u64,
}

move_types!(PACKAGE, "toy": Board has key, store; Note has key, store; Badge has key; Rang has copy, drop;);

pub fn package() -> Package {
    let module = Module::new("toy")
        .init(init)
        .function("note", note)
        .function("swap", swap)
        .function("burn", burn)
        .function("freeze", freeze)
        .function("share", share)
        .function("badge", badge)
        .function("pin", pin)
        .function("unpin", unpin)
        .function("look", look)
        .function("pay", pay)
        .function("refund", refund)
        .function("ring", ring)
        .function("check", check)
        .function("after", after);
    Package::new(PACKAGE, vec![module])
}

fn init(ctx: &mut Ctx) -> Result<()> {
    let board = Board { id: ctx.fixed_id(BOARD), notes: ctx.table(), till: 0 };
    ctx.share(board);
    Ok(())
}

fn note(ctx: &mut Ctx, size: u64) -> Result<Note> {
    Ok(Note { id: ctx.new_id(), text: vec![b'x'; size as usize] })
}

fn swap(_: &mut Ctx, a: &mut Note, b: &mut Note) -> Result<()> {
    std::mem::swap(&mut a.text, &mut b.text);
    Ok(())
}

fn burn(ctx: &mut Ctx, notes: Vec<Note>) -> Result<()> {
    notes.into_iter().for_each(|note| ctx.delete(note.id));
    Ok(())
}

fn freeze(ctx: &mut Ctx, note: Note) -> Result<()> {
    ctx.freeze(note);
    Ok(())
}

fn share(ctx: &mut Ctx, note: Note) -> Result<()> {
    ctx.share(note);
    Ok(())
}

fn badge(ctx: &mut Ctx) -> Result<Badge> {
    Ok(Badge { id: ctx.new_id() })
}

fn pin(ctx: &mut Ctx, board: &mut Board, key: u64, note: Note) -> Result<()> {
    ctx.add(&mut board.notes, &key, note)
}

fn unpin(ctx: &mut Ctx, board: &mut Board, key: u64) -> Result<Note> {
    ctx.remove(&mut board.notes, &key)?.ok_or(E_FALSE)
}

fn look(ctx: &mut Ctx, board: &Board, keys: u64) -> Result<()> {
    (0..keys).try_for_each(|key| ctx.contains(&board.notes, &key).map(drop))
}

fn pay(ctx: &mut Ctx, board: &mut Board, coin: Coin) -> Result<()> {
    board.till += ctx.melt(coin);
    Ok(())
}

fn refund(ctx: &mut Ctx, board: &mut Board, amount: u64) -> Result<Coin> {
    board.till = board.till.checked_sub(amount).ok_or(Fault::ARITHMETIC)?;
    Ok(ctx.coin(amount))
}

fn ring(ctx: &mut Ctx, from: u64, to: u64) -> Result<()> {
    (from..to).for_each(|number| ctx.emit(&Rang { number }));
    Ok(())
}

fn check(_: &mut Ctx, condition: bool) -> Result<()> {
    ensure(condition, E_FALSE)
}

fn after(_: &mut Ctx, clock: &Clock, time_ms: u64) -> Result<()> {
    ensure(clock.timestamp_ms >= time_ms, E_FALSE)
}
