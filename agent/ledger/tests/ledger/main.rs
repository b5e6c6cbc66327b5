//! The ledger as Mysten's own client sees it, over a toy package that uses all of the runtime.

mod commands;
mod events;

mod market;
mod money;
mod reads;
mod refusals;
mod restart;
mod rig;
mod signet;
mod toy;
