//! What a sender pays to build a packet.

use std::hint::black_box;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::ensure;
use fulmar_endhost::{Flow, Path, Reservation};
use fulmar_wire::{
    Bandwidth, BandwidthCode, ForwardingPath, InterfaceId, IsdAs, MasterKey, Packet, ResId, ReservationTerms,
    ScionSocketAddr, Segment, UnixTime,
};
use serde::Serialize;

use super::{PACKETS_PER_ROUND, ROUNDS, median};

const ASES: [IsdAs; 4] = [IsdAs(1), IsdAs(2), IsdAs(3), IsdAs(4)];
/// As in the Hummingbird paper's table of the same cost.
pub const PAYLOAD_LEN: usize = 500;

/// In ns a packet, with the payload's copy and checksum.
#[derive(Default, Serialize)]
pub struct Sender {
    pub four_flyovers: f64,
}

pub fn measure(mut now: UnixTime) -> anyhow::Result<Sender> {
    let mut flow = flow(now)?;
    let (payload, mut buffer) = ([0x5a; PAYLOAD_LEN], [0; 1500]);
    let mut costs = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        for _ in 0..PACKETS_PER_ROUND {
            now = now + Duration::from_micros(1);
            flow.build(now, black_box(&payload), black_box(&mut buffer))?;
        }
        costs.push(began.elapsed().as_nanos() as f64 / f64::from(PACKETS_PER_ROUND));
    }

    let header = Packet::parse(&buffer[..flow.packet_len(PAYLOAD_LEN)])?.header.decode()?;
    let flyovers = match header.path {
        fulmar_wire::Path::Forwarding(path) => path.hops().filter(|(_, hop)| hop.flyover.is_some()).count(),
        _ => 0,
    };
    ensure!(flyovers == ASES.len(), "the packets had {flyovers} flyovers");
    Ok(Sender { four_flyovers: median(costs) })
}

/// A flow with a reservation, under a key of its own, in each AS.
fn flow(now: UnixTime) -> anyhow::Result<Flow> {
    let master = |isd_as: IsdAs| MasterKey::new([isd_as.0 as u8; 16]);
    let (start, address) = (now.wire_secs(), SocketAddr::from((Ipv4Addr::new(192, 0, 2, 1), 31_000)));
    let mut segment = Segment::new(start, 0);
    for (isd_as, (ingress, egress)) in ASES.into_iter().zip([(0, 2), (1, 2), (1, 2), (1, 0)]) {
        segment = segment.extend(isd_as, &master(isd_as).hop_key(), InterfaceId(ingress), InterfaceId(egress));
    }
    let path = Path::new(ForwardingPath::combine([segment.down()])?, &ASES, address, 1472)?;
    let reservations = Vec::from_iter(path.ases().iter().map(|hop| {
        let (res_id, bandwidth_code) = (ResId::default(), BandwidthCode::default());
        let terms =
            ReservationTerms { ingress: hop.ingress, egress: hop.egress, res_id, bandwidth_code, start, duration: 600 };
        let key = master(hop.isd_as).reservation_secret().reservation_key(&terms);
        Reservation { isd_as: hop.isd_as, terms, bandwidth: Bandwidth::ZERO, key }
    }));
    let host = |isd_as| ScionSocketAddr::new(isd_as, address);
    Ok(Flow::new(host(path.source()), host(path.destination()), &path, &reservations)?)
}
