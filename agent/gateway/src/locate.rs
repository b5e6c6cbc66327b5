//! Finding the AS at which reserved packets vanish, by a traceroute over the Hummingbird path type.

use fulmar_endhost::Path;
use fulmar_wire::scmp::{Message, Traceroute};
use fulmar_wire::{Header, InterfaceId, IsdAs, PacketStamp, ScionSocketAddr, UnixTime};

/// The requests are best effort, so an interface counts as silent only after this many.
const ROUNDS: u32 = 6;

/// An interface of a path, and the hop field that asks it for an answer.
struct Stop {
    isd_as: IsdAs,
    interface: InterfaceId,
    hop: usize,
    entering: bool,
}

fn stops(path: &Path) -> impl Iterator<Item = Stop> {
    let crossings = path.forwarding().crossings().into_iter().zip(path.ases());
    let both = crossings.flat_map(|(crossing, hop)| {
        let (isd_as, last_field) =
            (hop.isd_as, crossing.hop + usize::from(path.forwarding().is_crossover(crossing.hop)));
        [
            Stop { isd_as, interface: hop.ingress, hop: crossing.hop, entering: true },
            Stop { isd_as, interface: hop.egress, hop: last_field, entering: false },
        ]
    });
    both.filter(|stop| !stop.interface.is_internal())
}

/// One search, on one route.
#[derive(Default)]
pub struct Locator {
    rounds: u32,
    /// How many of the path's interfaces are known to pass the path type.
    passed: usize,
    /// An AS that has answered our packets with an error.
    objector: Option<IsdAs>,
}

impl Locator {
    /// A round of requests, to each interface beyond the last that answered.
    pub fn requests(&mut self, path: &Path, [us, peer]: [ScionSocketAddr; 2], now: UnixTime) -> Vec<Vec<u8>> {
        self.rounds = self.rounds.saturating_add(1);
        let request = |stop: Stop| {
            let mut path = path.forwarding().clone();
            path.stamp = Some(PacketStamp::new(now, 0));
            let cons_dir = path.hops().nth(stop.hop)?.0.cons_dir;
            let field = path.hops_mut().nth(stop.hop)?;
            (field.ingress_alert, field.egress_alert) = (cons_dir == stop.entering, cons_dir != stop.entering);
            // Routers deliver the reply to the port that its identifier names.
            let message = Message::TracerouteRequest(Traceroute { identifier: us.port, ..Traceroute::default() });
            Header::new(us.addr(), peer.addr(), path).build_scmp(&message, None).ok()
        };
        stops(path).skip(self.passed).filter_map(request).collect()
    }

    pub fn replied(&mut self, path: &Path, reply: &Traceroute) {
        let stop = stops(path).position(|stop| (stop.isd_as, stop.interface) == (reply.isd_as, reply.interface));
        self.passed = self.passed.max(stop.map_or(0, |stop| stop + 1));
    }

    pub fn objected(&mut self, path: &Path, isd_as: IsdAs) {
        self.objector = Some(isd_as).filter(|_| path.ases().iter().any(|hop| hop.isd_as == isd_as)).or(self.objector);
    }

    /// The AS that drops the path type or, if none does, one that refuses its reservation.
    pub fn culprit(&self, path: &Path) -> Option<IsdAs> {
        stops(path).nth(self.passed).map(|stop| stop.isd_as).or(self.objector).filter(|_| self.rounds >= ROUNDS)
    }
}
