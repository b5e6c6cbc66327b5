//! GLWP's formats: the option on a guaranteed packet, the messages between services, and a host's query.

mod announcement;
mod discovery;
mod option;
mod query;

use std::time::Duration;

pub use announcement::{Announcement, Cell, Page};
pub use discovery::{Discovery, Entry, HopValues, Kind, PairKey, Refusal};
pub use option::{AllocationId, HopKey, Secret, Stamper, Terms, option_len};
pub use query::{Answer, Outcome, Query};

use crate::reader::Reader;
use crate::{AsHop, Bandwidth, InterfaceId, IsdAs, UnixTime, WireError};

/// The most ASes on a path, the source included.
pub const MAX_ASES: usize = 16;
/// The smallest guarantee: one full packet a second.
pub const LEAST: Bandwidth = Bandwidth::from_kbps(16);
/// How far the time in a packet or a message may be from the receiver's.
pub const FRESHNESS: Duration = Duration::from_secs(2);

/// Whether a receiver takes something that says it was sent at `sent`.
pub fn is_fresh(sent: UnixTime, now: UnixTime) -> bool {
    (now - FRESHNESS..=now + FRESHNESS).contains(&sent)
}

/// Refuses a list of ASes that is no path from the hosts of one AS to those of another.
pub fn check_route(route: &[AsHop]) -> Result<(), WireError> {
    let problem = |(at, hop): (usize, &AsHop)| {
        if hop.ingress.is_internal() != (at == 0) || hop.egress.is_internal() != (at + 1 == route.len()) {
            Some("interface 0 belongs at both ends of a path, and nowhere else")
        } else {
            route[..at].iter().any(|earlier| earlier.isd_as == hop.isd_as).then_some("an AS is crossed twice")
        }
    };
    if !(2..=MAX_ASES).contains(&route.len()) {
        return Err(WireError::Glwp("a path has from 2 to 16 ASes"));
    }
    route.iter().enumerate().find_map(problem).map_or(Ok(()), |problem| Err(WireError::Glwp(problem)))
}

fn hop_bytes(hop: &AsHop) -> impl Iterator<Item = u8> + use<> {
    hop.isd_as.0.to_be_bytes().into_iter().chain(hop.ingress.0.to_be_bytes()).chain(hop.egress.0.to_be_bytes())
}

fn read_hop(reader: &mut Reader<'_>) -> Result<AsHop, WireError> {
    Ok(AsHop { isd_as: IsdAs(reader.u64()?), ingress: InterfaceId(reader.u16()?), egress: InterfaceId(reader.u16()?) })
}

/// Reads `count` items, which must be all that is left.
fn read_all<T>(
    mut reader: Reader<'_>,
    count: usize,
    mut read: impl FnMut(&mut Reader<'_>) -> Result<T, WireError>,
) -> Result<Vec<T>, WireError> {
    let items = (0..count).map(|_| read(&mut reader)).collect::<Result<_, _>>()?;
    if reader.rest().is_empty() { Ok(items) } else { Err(WireError::Length("number of entries")) }
}
