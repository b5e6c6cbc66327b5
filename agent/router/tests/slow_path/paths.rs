//! Paths from AS 5, of every shape.

use fulmar_wire::scmp::{Message, Traceroute};
use fulmar_wire::spao::Signer;
use fulmar_wire::{
    ForwardingPath, Header, HopField, InterfaceId, PacketStamp, Path, PathSegment, ReservationTerms, Segment,
};

use crate::network::{Layout, NOW, PORT, isd_as, keys};

/// An hour ago, so that a hop with ExpTime 0 has expired.
pub const MINTED: u32 = NOW.wire_secs() - 3600;

#[derive(Clone, Debug)]
pub struct Route {
    /// The ASes that it crosses.
    pub ases: &'static [u8],
    pub path: ForwardingPath,
    /// Whether its packets have a flyover in each.
    pub reserved: bool,
}

fn segment(ases: &[u8]) -> Segment {
    let interface = |index: usize| InterfaceId(ases.get(index).map_or(0, |&number| number.into()));
    ases.iter().enumerate().fold(Segment::new(MINTED, 0x1234), |segment, (index, &number)| {
        segment.extend(isd_as(number), &keys(number).hop, interface(index.wrapping_sub(1)), interface(index + 1))
    })
}

impl Route {
    fn new<const N: usize>(ases: &'static [u8], segments: [PathSegment; N]) -> Self {
        Self { ases, path: ForwardingPath::combine(segments).unwrap(), reserved: false }
    }

    pub fn through_core() -> Self {
        Self::new(&[5, 3, 1, 2, 4, 6], [segment(&[1, 3, 5]).up(), segment(&[2, 1]).up(), segment(&[2, 4, 6]).down()])
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let (up, down) = (segment(&[1, 3, 5]), segment(&[2, 4, 6]));
        let to_peer = up.up_to_peer(isd_as(3), &keys(3).hop, InterfaceId(4)).unwrap();
        let from_peer = down.down_from_peer(isd_as(4), &keys(4).hop, InterfaceId(3)).unwrap();
        let shortcut = [up.between(isd_as(5), isd_as(3)), segment(&[1, 3, 7]).between(isd_as(3), isd_as(7))];
        let routes = [
            Self::through_core(),
            Self::new(&[5, 3, 4, 6], [to_peer, from_peer]),
            Self::new(&[5, 3, 7], shortcut.map(Result::unwrap)),
            Self::new(&[5, 3, 1], [up.up()]),
        ];
        routes.into_iter().flat_map(|route| [Self { reserved: true, ..route.clone() }, route])
    }

    pub fn last(&self) -> u8 {
        *self.ases.last().unwrap()
    }

    /// The AS that a hop field belongs to.
    pub fn owner(&self, hop: usize) -> u8 {
        self.ases[self.path.crossings().iter().rposition(|crossing| crossing.hop <= hop).unwrap()]
    }

    pub fn with_hop(&self, hop: usize, change: impl FnOnce(&mut HopField)) -> Self {
        let mut route = self.clone();
        change(route.path.hops_mut().nth(hop).unwrap());
        route
    }

    pub fn header(&self, layout: Layout) -> Header {
        Header::new(layout.scion_host(5), layout.scion_host(self.last()), self.path.clone())
    }

    pub fn packet(&self, layout: Layout, build: impl Fn(&Header) -> Vec<u8>) -> Vec<u8> {
        let mut header = self.header(layout);
        if self.reserved {
            let reservations = self.path.crossings().into_iter().zip(self.ases).map(|(crossing, &number)| {
                let terms = ReservationTerms {
                    ingress: crossing.ingress,
                    egress: crossing.egress,
                    res_id: 7.try_into().unwrap(),
                    bandwidth_code: 600.try_into().unwrap(),
                    start: NOW.wire_secs() - 10,
                    duration: 600,
                };
                (crossing.hop, keys(number).secrets.reservation_key(&terms), terms)
            });
            let reservations: Vec<_> = reservations.collect();
            let flyovers: Vec<_> = reservations.iter().map(|(hop, key, terms)| (*hop, terms, key)).collect();
            let other_len = build(&header).len() - self.path.encoded_len();
            let path = self.path.clone().reserve(&flyovers, PacketStamp::new(NOW, 1), isd_as(self.last()), other_len);
            header.path = Path::Forwarding(path.unwrap());
        }
        build(&header)
    }

    pub fn udp(&self, layout: Layout) -> Vec<u8> {
        self.packet(layout, |header| header.build_udp(PORT, PORT, b"hello").unwrap())
    }

    pub fn traceroute(&self, layout: Layout, signer: Option<&Signer>) -> Vec<u8> {
        let request = Message::TracerouteRequest(Traceroute { identifier: PORT, sequence: 9, ..Traceroute::default() });
        self.packet(layout, |header| header.build_scmp(&request, signer).unwrap())
    }
}
