//! Minted paths of every shape pass each AS's MAC check, there and back.

use fulmar_wire::*;

fn key(isd_as: u64) -> HopKey {
    HopKey::from_bytes([isd_as as u8; 16])
}

/// An AS's interface towards a neighbour has that neighbour's number.
fn segment(ases: &[u64]) -> Segment {
    let towards = |index: usize| InterfaceId(ases.get(index).map_or(0, |&neighbour| neighbour as u16));
    ases.iter().enumerate().fold(Segment::new(1_800_000_000, 0xbeef), |segment, (index, &isd_as)| {
        segment.extend(IsdAs(isd_as), &key(isd_as), towards(index.wrapping_sub(1)), towards(index + 1))
    })
}

/// Does to the path what the routers of `ases` do, and says whether every MAC was right.
fn travel(path: &mut ForwardingPath, ases: &[u64]) -> bool {
    let mut valid = true;
    for (index, &isd_as) in ases.iter().enumerate() {
        let chained = !path.is_peering_hop(path.current_hop);
        let (info, hop) = path.current_mut().unwrap();
        if chained && !info.cons_dir && index > 0 {
            info.seg_id ^= hop.mac.chain();
        }
        valid &= key(isd_as).mac(info, hop) == hop.mac;
        if path.is_crossover(path.current_hop) {
            path.advance().unwrap();
        }
        let (info, hop) = path.current_mut().unwrap();
        valid &= key(isd_as).mac(info, hop) == hop.mac;
        if index + 1 < ases.len() {
            if chained && info.cons_dir {
                info.seg_id ^= hop.mac.chain();
            }
            path.advance().unwrap();
        }
    }
    assert!(path.advance().is_err(), "hops are left over");
    valid
}

#[test]
fn every_shape_verifies_in_both_directions() -> Result<(), WireError> {
    let (left, fork, core, right) = (segment(&[1, 2, 3]), segment(&[1, 2, 4]), segment(&[5, 1]), segment(&[5, 6, 7]));
    let up_to_peer = |at, peer| left.up_to_peer(IsdAs(at), &key(at), InterfaceId(peer));
    let down_from_peer = |at, peer| right.down_from_peer(IsdAs(at), &key(at), InterfaceId(peer));
    let shapes = [
        (vec![left.down()], vec![1, 2, 3]),
        (vec![left.between(IsdAs(3), IsdAs(2))?], vec![3, 2]),
        (vec![left.between(IsdAs(2), IsdAs(3))?], vec![2, 3]),
        (vec![left.up(), core.up(), right.down()], vec![3, 2, 1, 5, 6, 7]),
        (vec![left.between(IsdAs(3), IsdAs(2))?, fork.between(IsdAs(2), IsdAs(4))?], vec![3, 2, 4]),
        (vec![up_to_peer(2, 6)?, down_from_peer(6, 2)?], vec![3, 2, 6, 7]),
        (vec![up_to_peer(3, 6)?, down_from_peer(6, 3)?], vec![3, 6, 7]),
        (vec![up_to_peer(3, 7)?, down_from_peer(7, 3)?], vec![3, 7]),
    ];
    for (pieces, mut ases) in shapes {
        let mut path = ForwardingPath::combine(pieces)?;
        let neighbours: Vec<_> = [&[0], &ases[..], &[0]].concat().windows(3).map(|at| (at[0], at[2])).collect();
        let crossed: Vec<_> = path.crossings().iter().map(|at| (at.ingress.0.into(), at.egress.0.into())).collect();
        assert_eq!(crossed, neighbours);

        let mut tampered = path.clone();
        tampered.segments[0].info.seg_id ^= 1;
        assert!(!travel(&mut tampered, &ases));

        assert!(travel(&mut path, &ases), "{ases:?}");
        path.reverse();
        ases.reverse();
        assert!(travel(&mut path, &ases), "back over {ases:?}");
    }
    Ok(())
}

#[test]
fn shapes_that_routers_drop_are_refused() {
    let line = segment(&[1, 2, 3]);
    let peering = line.up_to_peer(IsdAs(2), &key(2), InterfaceId(9)).unwrap();
    let one_hop = line.between(IsdAs(1), IsdAs(1)).unwrap();
    for pieces in [vec![], vec![one_hop], vec![peering.clone()], vec![peering, line.down()], vec![line.up(); 4]] {
        assert!(matches!(ForwardingPath::combine(pieces), Err(WireError::Path(_))));
    }
    assert_eq!(line.between(IsdAs(1), IsdAs(9)), Err(WireError::NotOnSegment(IsdAs(9))));
}

#[test]
fn a_path_expires_with_its_first_hop_to_do_so() {
    let segment = segment(&[1]).exp_time(1).extend(IsdAs(2), &key(2), InterfaceId(1), InterfaceId(0));
    assert_eq!(ForwardingPath::combine([segment.down()]).unwrap().expiry(), UnixTime::from_secs(1_800_000_675));
}
