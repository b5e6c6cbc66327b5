//! A path and its reservations, for the tests to share.

use std::net::SocketAddr;

use fulmar_endhost::{AsHop, Path, Reservation};
use fulmar_wire::{
    Bandwidth, ForwardingPath, HopKey, InterfaceId, IsdAs, ReservationSecret, ReservationTerms, Segment,
};

/// From AS 1 up to AS 2, which is a crossover, and down through AS 3 to AS 4. Interface `n` leads to AS `n`.
pub fn path(made: u32, next_hop: SocketAddr) -> Path {
    let segment = |hops: &[(u64, u16, u16)]| {
        hops.iter().fold(Segment::new(made, 7), |segment, &(isd_as, ingress, egress)| {
            segment.extend(
                IsdAs(isd_as),
                &HopKey::from_bytes([isd_as as u8; 16]),
                InterfaceId(ingress),
                InterfaceId(egress),
            )
        })
    };
    let pieces = [segment(&[(2, 0, 1), (1, 2, 0)]).up(), segment(&[(2, 0, 3), (3, 2, 4), (4, 3, 0)]).down()];
    Path::new(ForwardingPath::combine(pieces).unwrap(), &[1, 2, 3, 4].map(IsdAs), next_hop, 1400).unwrap()
}

/// Ten minutes of 2048 kbit/s.
pub fn reservation(AsHop { isd_as, ingress, egress }: AsHop, start: u32) -> Reservation {
    let (res_id, bandwidth_code) = (77.try_into().unwrap(), 224.try_into().unwrap());
    let terms = ReservationTerms { ingress, egress, res_id, bandwidth_code, start, duration: 600 };
    let key = ReservationSecret::from_bytes([isd_as.0 as u8; 16]).reservation_key(&terms);
    Reservation { isd_as, terms, bandwidth: Bandwidth::from_kbps(2048), key }
}
