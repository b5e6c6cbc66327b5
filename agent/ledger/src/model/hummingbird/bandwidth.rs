//! Which bandwidths the 10-bit BW field of a flyover can state.

use fulmar_chain::hummingbird::Rules;
use fulmar_wire::{Bandwidth, BandwidthEncoding};

use crate::runtime::{Ctx, Module, Result};

pub fn module() -> Module {
    Module::new("bandwidth").function("is_expressible", |_: &mut Ctx<'_>, encoding: u8, kbps: u64| {
        Result::Ok(is_expressible(encoding, kbps))
    })
}

pub fn encoding(number: u8) -> Option<BandwidthEncoding> {
    [BandwidthEncoding::Float, BandwidthEncoding::Log]
        .into_iter()
        .find(|&known| Rules::encoding_number(known) == number)
}

/// This asks the routers' own code where Move has a table, so a replay also holds the two to each other.
pub fn is_expressible(number: u8, kbps: u64) -> bool {
    let wanted = Bandwidth::from_kbps(kbps);
    let exact = |encoding: BandwidthEncoding| encoding.code_at_least(wanted).map(|code| encoding.decode(code));
    kbps > 0 && encoding(number).and_then(exact) == Some(wanted)
}
