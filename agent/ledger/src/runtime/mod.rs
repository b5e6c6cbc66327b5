//! What the model of a Move package is written against.
//!
//! A Move function becomes a Rust function that takes [`Ctx`] first and then Move's own parameters,
//! by value, `&` or `&mut`. The ledger checks arguments against that signature as Sui would.
//!
//! ```
//! use fulmar_ledger::move_types;
//! use fulmar_ledger::runtime::{Address, Ctx, Fault, Module, Package, Result, ensure};
//!
//! const PACKAGE: Address = Address::from_static("0xc0");
//! const E_FULL: Fault = Fault::abort("counter", 1);
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Counter {
//!     id: Address,
//!     count: u64,
//! }
//! move_types!(PACKAGE, "counter": Counter has key;);
//!
//! fn init(ctx: &mut Ctx) -> Result<()> {
//!     let id = ctx.new_id();
//!     ctx.share(Counter { id, count: 0 });
//!     Ok(())
//! }
//!
//! fn bump(_: &mut Ctx, counter: &mut Counter) -> Result<u64> {
//!     ensure(counter.count < 10, E_FULL)?;
//!     counter.count += 1;
//!     Ok(counter.count)
//! }
//!
//! Package::new(PACKAGE, vec![Module::new("counter").init(init).function("bump", bump)]);
//! ```
//!
//! Rust lets a value be dropped where Move would not. An object that a function takes and neither
//! returns, transfers nor [deletes](Ctx::delete) counts as wrapped in another.

mod ctx;
mod fault;
mod framework;
mod function;
mod package;
mod table;
mod types;

pub use ctx::Ctx;
pub(crate) use ctx::{Changes, Objects, Written};
pub use fault::{Fault, Result, ensure};
pub use framework::{Clock, Coin};
pub use fulmar_chain::Id;
pub use function::{Function, Mode, Model, Param, Parameter, Returns};
pub use package::{Module, Package};
pub use sui_sdk_types::Address;
pub(crate) use types::encode;
pub use types::{Abilities, MoveType, Type};
