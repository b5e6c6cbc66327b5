//! Traceroute over the Hummingbird path type, which only routers that know the type pass on or answer.

use fulmar_wire::scmp::{Message, Traceroute};
use fulmar_wire::{Header, InterfaceId, IsdAs, PacketStamp, ScionAddr, ScionSocketAddr, UnixTime};

use crate::Path;
use crate::spao::Scmp;

/// An external interface on a path, which can be asked for an answer.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// Its AS.
    pub isd_as: IsdAs,
    /// Its id there.
    pub interface: InterfaceId,
    /// The hop field whose router alert asks it.
    field: usize,
    entering: bool,
}

/// The interfaces of `path`, in the order in which a packet meets them.
pub fn stops(path: &Path) -> impl Iterator<Item = Stop> {
    let crossings = path.forwarding().crossings().into_iter().zip(path.ases());
    let both = crossings.flat_map(|(crossing, hop)| {
        let last_field = crossing.hop + usize::from(path.forwarding().is_crossover(crossing.hop));
        [
            Stop { isd_as: hop.isd_as, interface: hop.ingress, field: crossing.hop, entering: true },
            Stop { isd_as: hop.isd_as, interface: hop.egress, field: last_field, entering: false },
        ]
    });
    both.filter(|stop| !stop.interface.is_internal())
}

impl Stop {
    /// The packet that asks this stop of `path`. It has no flyovers, and so travels as best effort.
    pub fn request(
        &self,
        path: &Path,
        from: ScionSocketAddr,
        to: ScionAddr,
        sequence: u16,
        now: UnixTime,
    ) -> Option<Vec<u8>> {
        self.signed_request(path, from, to, sequence, now, None)
    }

    /// The same, signed if there are `keys` and they have one for this stop's AS.
    pub fn signed_request(
        &self,
        path: &Path,
        from: ScionSocketAddr,
        to: ScionAddr,
        sequence: u16,
        now: UnixTime,
        keys: Option<&Scmp>,
    ) -> Option<Vec<u8>> {
        let signer = keys.and_then(|keys| keys.signer(self.isd_as, now));
        let mut path = path.forwarding().clone();
        path.stamp = Some(PacketStamp::new(now, 0));
        let cons_dir = path.hops().nth(self.field)?.0.cons_dir;
        let field = path.hops_mut().nth(self.field)?;
        (field.ingress_alert, field.egress_alert) = (cons_dir == self.entering, cons_dir != self.entering);
        // Routers deliver the reply to the port that its identifier names.
        let request = Traceroute { identifier: from.port, sequence, ..Traceroute::default() };
        Header::new(from.addr(), to, path).build_scmp(&Message::TracerouteRequest(request), signer.as_ref()).ok()
    }

    /// Whether `reply` is this stop's.
    pub fn sent(&self, reply: &Traceroute) -> bool {
        (self.isd_as, self.interface) == (reply.isd_as, reply.interface)
    }
}
