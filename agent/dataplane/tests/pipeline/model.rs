//! What a router does to a path that it accepts, stated over decoded fields and with none of the pipeline's code.

use fulmar_dataplane::LinkId;
use fulmar_wire::{ForwardingPath, HopField, Mac};

pub fn hop_mut(path: &mut ForwardingPath, hop: usize) -> &mut HopField {
    path.hops_mut().nth(hop).unwrap()
}

/// Takes `path` from one link to another. `hop_mac` is the current hop field's MAC without a flyover's.
pub fn forward(path: &mut ForwardingPath, hop_mac: Mac, from: LinkId, to: LinkId) {
    let first = path.current_hop;
    let flyover_mac = std::mem::replace(&mut hop_mut(path, first).mac, hop_mac) ^ hop_mac;
    if matches!(from, LinkId::External(_)) {
        chain(path, false);
    }
    if to == LinkId::Internal {
        return;
    }
    if path.is_crossover(first) {
        path.advance().unwrap();
    }

    let last = path.current_hop;
    if matches!(to, LinkId::Sibling(_)) {
        move_flyover(path, first, last);
        let field = hop_mut(path, last);
        field.mac = field.mac ^ flyover_mac;
    } else {
        if first > 0 && path.is_crossover(first - 1) {
            move_flyover(path, first, first - 1);
        }
        chain(path, true);
        path.advance().unwrap();
    }
}

/// Xors the current hop's MAC into the SegID, if the segment is travelled in this direction.
pub fn chain(path: &mut ForwardingPath, cons_dir: bool) {
    let peering = path.is_peering_hop(path.current_hop);
    let (info, hop) = path.current_mut().unwrap();
    if info.cons_dir == cons_dir && !peering {
        info.seg_id ^= hop.mac.chain();
    }
}

fn move_flyover(path: &mut ForwardingPath, from: usize, to: usize) {
    hop_mut(path, to).flyover = hop_mut(path, from).flyover.take();
}
