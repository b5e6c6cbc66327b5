//! Finding the AS at which reserved packets vanish, by a traceroute over the Hummingbird path type.

use fulmar_endhost::Path;
use fulmar_endhost::spao::Scmp;
use fulmar_endhost::traceroute::stops;
use fulmar_wire::scmp::Traceroute;
use fulmar_wire::{IsdAs, ScionSocketAddr, UnixTime};

/// The requests are best effort, so an interface counts as silent only after this many.
const ROUNDS: u32 = 6;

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
    pub fn requests(
        &mut self,
        path: &Path,
        [us, peer]: [ScionSocketAddr; 2],
        keys: Option<&Scmp>,
        now: UnixTime,
    ) -> Vec<Vec<u8>> {
        self.rounds = self.rounds.saturating_add(1);
        stops(path)
            .skip(self.passed)
            .filter_map(|stop| stop.signed_request(path, us, peer.addr(), 0, now, keys))
            .collect()
    }

    pub fn replied(&mut self, path: &Path, reply: &Traceroute) {
        let stop = stops(path).position(|stop| stop.sent(reply));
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
