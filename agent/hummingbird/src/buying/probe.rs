//! Asking paths whether they carry Hummingbird packets, before paying for reservations on them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};

use fulmar_endhost::traceroute::{Stop, stops};
use fulmar_endhost::{Path, ReceiveBatch, SendBatch, Socket};
use fulmar_wire::scmp::{Message, Traceroute};
use fulmar_wire::{ClockOffset, InterfaceId, IsdAs, Packet, ScionAddr, ScionSocketAddr, UnixTime};

/// The requests are best effort, perhaps on the very link whose congestion is the reason to buy.
const ROUNDS: u32 = 20;

/// What a path did with the probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probed {
    /// Its last router answered.
    Carries,
    /// This AS's interface is the first after the last that answered.
    Silent(IsdAs, InterfaceId),
}

/// Probes `paths` together, with a traceroute of the Hummingbird path type. It blocks until the last router of each has
/// answered, or for `timeout`.
pub fn probe(paths: &[Path], clock_offset: ClockOffset, timeout: Duration) -> io::Result<Vec<Probed>> {
    let mut silent: Vec<Vec<Stop>> = paths.iter().map(|path| stops(path).collect()).collect();
    // The routers of one AS may be reached from different addresses of this host.
    let mut sockets = BTreeMap::new();
    for path in paths {
        if let Entry::Vacant(entry) = sockets.entry(path.next_hop()) {
            entry.insert(Socket::bind_towards(path.next_hop())?);
        }
    }

    let (mut outbox, mut inbox) = (SendBatch::new(), ReceiveBatch::new());
    for _ in 0..ROUNDS {
        let now = UnixTime::from(SystemTime::now()) + clock_offset;
        for (sequence, (path, stops)) in (0..=u16::MAX).zip(paths.iter().zip(&silent)) {
            let socket = &sockets[&path.next_hop()];
            let from = ScionSocketAddr::new(path.source(), socket.local_addr()?);
            // A router takes the request before any host would, so any address will do.
            let to = ScionAddr::new(path.destination(), from.ip);
            for request in stops.iter().filter_map(|stop| stop.request(path, from, to, sequence, now)) {
                outbox.push_with(|mut buffer| buffer.write(&request))?;
                socket.send(&mut outbox, path.next_hop())?;
            }
        }

        let until = Instant::now() + timeout / ROUNDS;
        while silent.iter().any(|stops| !stops.is_empty()) && Instant::now() < until {
            for socket in sockets.values() {
                socket.receive(&mut inbox, Duration::from_millis(5))?;
                for reply in inbox.iter().filter_map(|received| traceroute_reply(received.bytes)) {
                    if let Some(stops) = silent.get_mut(usize::from(reply.sequence))
                        && let Some(answered) = stops.iter().position(|stop| stop.sent(&reply))
                    {
                        stops.drain(..=answered);
                    }
                }
            }
        }
    }
    let verdict =
        |stops: &Vec<Stop>| stops.first().map_or(Probed::Carries, |at| Probed::Silent(at.isd_as, at.interface));
    Ok(silent.iter().map(verdict).collect())
}

fn traceroute_reply(bytes: &[u8]) -> Option<Traceroute> {
    match Packet::parse(bytes).ok()?.scmp().ok()? {
        Message::TracerouteReply(reply) => Some(reply),
        _ => None,
    }
}
