//! Which route a notification takes next, and which witnesses it asks.

use std::cmp::Reverse;
use std::collections::HashSet;

use fulmar_chain::Address;

use super::{Duty, Route, Witness};

/// How many witnesses' proofs a duty needs, so that one may fail afterwards.
const WANTED: usize = 2;
/// After this many attempts without a proof, a doubtful witness is better than none.
const PATIENCE: u32 = 3;

/// The witnesses that are still worth asking. There are none once the duty is done.
pub(super) fn candidates(duty: &Duty, routes: &[Route], avoided: &HashSet<Address>, attempt: u32) -> Vec<Witness> {
    let is_reachable = |witness: &&Witness| routes.iter().any(|route| route.crosses(witness.isd_as));
    let open = || duty.witnesses.iter().filter(is_reachable).filter(|witness| !duty.proved.contains(&witness.id));
    let sound: Vec<_> = open().filter(|witness| !avoided.contains(&witness.id)).copied().collect();
    let proofs = duty.proved.iter().filter(|id| !avoided.contains(id)).count();
    // A probe is to find out about each of them.
    if duty.notice.is_probe() || (proofs == 0 && (sound.is_empty() || attempt >= PATIENCE)) {
        open().copied().collect()
    } else if proofs < WANTED {
        sound
    } else {
        Vec::new()
    }
}

/// The routes through any of `candidates`: those through most first, then those with most reservations.
pub(super) fn ranked<'a>(routes: &'a [Route], candidates: &[Witness]) -> Vec<(&'a Route, Vec<Witness>)> {
    let on_the_way = |route: &'a Route| {
        let mut asked = Vec::<Witness>::new();
        for witness in candidates.iter().filter(|witness| route.crosses(witness.isd_as)) {
            // A router stamps only the first slot of its AS.
            if asked.iter().all(|other| other.isd_as != witness.isd_as) {
                asked.push(*witness);
            }
        }
        (!asked.is_empty()).then_some((route, asked))
    };
    let mut ranked: Vec<_> = routes.iter().filter_map(on_the_way).collect();
    ranked.sort_by_key(|(route, asked)| Reverse((asked.len().min(WANTED), route.reservations.len())));
    ranked
}
