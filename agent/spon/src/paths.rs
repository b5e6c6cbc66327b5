//! The lightest K paths that share no relay.

use std::collections::BTreeMap;

use crate::RelayId;

/// A relay's way in, or its way out. The arc between them carries one path.
type Side = (RelayId, bool);

/// Up to `count` paths over these weighted links, by augmenting a flow of least cost. Each lists its relays.
pub fn disjoint(links: &[([RelayId; 2], u32)], from: RelayId, to: RelayId, count: u8) -> Vec<Vec<RelayId>> {
    // The arcs that have room. Taking one turns it round, so that a later path can undo it.
    let mut arcs = BTreeMap::<(Side, Side), i64>::new();
    for &([one, other], weight) in links {
        for (start, end) in [(one, other), (other, one)] {
            arcs.insert(((start, true), (end, false)), weight.into());
            arcs.insert(((start, false), (start, true)), 0);
        }
    }
    let (start, end) = ((from, true), (to, false));
    for _ in 0..count {
        let before = lightest(&arcs, start);
        let mut at = end;
        while let Some(&(_, previous)) = before.get(&at).filter(|_| at != start) {
            let cost = arcs.remove(&(previous, at)).unwrap_or_default();
            arcs.insert((at, previous), -cost);
            at = previous;
        }
    }
    let taken = Vec::from_iter(
        arcs.keys().filter(|(head, tail)| !head.1 && head.0 != tail.0).map(|(head, tail)| (tail.0, head.0)),
    );
    let next = |relay: &RelayId| taken.iter().find(|step| step.0 == *relay).map(|step| step.1);
    let firsts = taken.iter().filter(|step| step.0 == from);
    firsts.map(|step| [from].into_iter().chain(std::iter::successors(Some(step.1), next)).collect()).collect()
}

/// Bellman-Ford: each side's distance, and the side before it.
fn lightest(arcs: &BTreeMap<(Side, Side), i64>, start: Side) -> BTreeMap<Side, (i64, Side)> {
    let (mut best, mut has_changed) = (BTreeMap::from([(start, (0, start))]), true);
    while std::mem::take(&mut has_changed) {
        for (&(tail, head), cost) in arcs {
            let Some(distance) = best.get(&tail).map(|(distance, _)| distance + cost) else { continue };
            if best.get(&head).is_none_or(|&(known, _)| distance < known) {
                best.insert(head, (distance, tail));
                has_changed = true;
            }
        }
    }
    best
}
