//! The global myopic allocation: Equation 2 of the GLWP paper, in exact arithmetic.

use fulmar_wire::Bandwidth;
use fulmar_wire::glwp::HopValues;
use num_bigint::BigUint;

/// What a path may carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Rounded down to a bit a second.
    pub bandwidth: Bandwidth,
    /// The position of the first hop at which the minimum is reached.
    pub limited_by: usize,
}

/// Hop values that no matrix can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GmaError {
    /// There are none.
    #[error("a path needs at least one hop")]
    NoHops,
    /// The entry of the hop at this position exceeds a sum that includes it.
    #[error("hop {}: m is larger than div or con, each of which is a sum that includes it", .0 + 1)]
    Exceeds(usize),
}

/// The allocation of a path. That of its first hops alone is a preliminary guarantee, and never smaller.
pub fn allocation(hops: &[HopValues]) -> Result<Allocation, GmaError> {
    if let Some(at) = hops.iter().position(|hop| hop.m > hop.div.min(hop.con)) {
        return Err(GmaError::Exceeds(at));
    }
    if let Some(limited_by) = hops.iter().position(|hop| hop.m == 0) {
        return Ok(Allocation { bandwidth: Bandwidth::ZERO, limited_by });
    }
    let divisor = |at: usize| {
        let (before, after) = (hops[..at].iter().map(|hop| hop.con), hops[at + 1..].iter().map(|hop| hop.div));
        before.chain(after).product::<BigUint>()
    };
    let divisors = (0..hops.len()).rev().map(|at| (at, divisor(at)));
    let (limited_by, largest) = divisors.max_by(|(_, one), (_, other)| one.cmp(other)).ok_or(GmaError::NoHops)?;
    let bps = hops.iter().map(|hop| hop.m).product::<BigUint>() / largest;
    Ok(Allocation { bandwidth: Bandwidth::from_bps(bps.try_into().expect("it is at most any m")), limited_by })
}
