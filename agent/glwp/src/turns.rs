//! Denial of capability: each link has its share of the service's work, and within it source ASes take turns.

use std::collections::VecDeque;
use std::time::Duration;

use fulmar_wire::glwp::{Discovery, FRESHNESS, Kind};
use fulmar_wire::{InterfaceId, IsdAs, UnixTime};

use crate::meter::Meter;
use crate::{Dropped, discovery};

/// Messages a second in each direction, for all links together, and the least that one link gets.
const TOTAL_RATE: u128 = 1000;
const LEAST_RATE: u32 = 10;
const SOURCE_INTERVAL: Duration = Duration::from_millis(100);
const BURST: Duration = Duration::from_millis(300);
/// How many sources have a place on one link, and how many messages of each wait.
const MAX_SOURCES: usize = 1024;
const MAX_WAITING: usize = 4;
/// More times than a source that keeps to its rate can have fresh.
const MAX_SEEN: usize = 64;
/// A message that has waited this long could not come back in time.
const PATIENCE: Duration = Duration::from_secs(1);
/// A source keeps its place for so long, so that in a crowd one of its retries finds its turn.
const MEMORY: Duration = Duration::from_secs(10);

/// The interface that messages come by, and whether they are on their way out.
type LaneId = (InterfaceId, bool);

struct Source {
    isd_as: IsdAs,
    meter: Meter,
    heard: UnixTime,
    seen: VecDeque<UnixTime>,
    waiting: VecDeque<(UnixTime, Discovery)>,
}

struct Lane {
    id: LaneId,
    meter: Meter,
    /// The next to be served first.
    sources: VecDeque<Source>,
}

/// The verified messages that wait.
#[derive(Default)]
pub struct Turns {
    lanes: VecDeque<Lane>,
    /// How many have found no room or no turn.
    pub lost: u64,
}

/// The time between two messages of a link that has `part` of `whole`.
pub fn interval(part: u64, whole: u128) -> Duration {
    let rate = (TOTAL_RATE * u128::from(part)).checked_div(whole).unwrap_or(0) as u32;
    Duration::from_secs(1) / rate.max(LEAST_RATE)
}

impl Turns {
    /// Takes a message that came by `interface`. A copy is refused, or an AS on one of a source's paths could use up its
    /// turns on the others.
    pub fn push(&mut self, interface: InterfaceId, message: Discovery, now: UnixTime) -> Result<(), Dropped> {
        let (id, isd_as) = ((interface, message.kind == Kind::Request), message.entries[0].hop.isd_as);
        let at = self.lanes.iter().position(|lane| lane.id == id).unwrap_or_else(|| {
            self.lanes.push_back(Lane { id, meter: Meter::default(), sources: VecDeque::new() });
            self.lanes.len() - 1
        });
        let sources = &mut self.lanes[at].sources;
        let at = sources.iter().position(|source| source.isd_as == isd_as).unwrap_or(sources.len());
        if at == MAX_SOURCES {
            return Err(Dropped::OverLimit);
        } else if at == sources.len() {
            let (seen, waiting) = Default::default();
            sources.push_back(Source { isd_as, meter: Meter::default(), heard: now, seen, waiting });
        }
        let source = &mut sources[at];
        source.heard = now;
        source.seen.retain(|&time| time + FRESHNESS >= now);
        if source.seen.contains(&message.time) {
            return Err(Dropped::Replayed);
        } else if source.seen.len() == MAX_SEEN {
            return Err(Dropped::OverLimit);
        }
        source.seen.push_back(message.time);
        if source.waiting.len() == MAX_WAITING {
            source.waiting.pop_front();
            self.lost += 1;
        }
        source.waiting.push_back((now, message));
        Ok(())
    }

    /// Forgets what has waited in vain.
    pub fn sweep(&mut self, now: UnixTime) {
        for lane in &mut self.lanes {
            for source in &mut lane.sources {
                let before = source.waiting.len();
                source.waiting.retain(|&(at, _)| now.is_within(at, PATIENCE));
                self.lost += (before - source.waiting.len()) as u64;
            }
            lane.sources.retain(|source| now.is_within(source.heard, MEMORY));
        }
        self.lanes.retain(|lane| !lane.sources.is_empty());
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.iter().flat_map(|lane| &lane.sources).all(|source| source.waiting.is_empty())
    }

    /// The message whose turn it is, among those for a link that `has_room`.
    pub fn pop(
        &mut self,
        interval: impl Fn(LaneId) -> Duration,
        has_room: impl Fn(InterfaceId) -> bool,
        now: UnixTime,
    ) -> Option<Discovery> {
        let can_go = |(_, message): &(_, Discovery)| has_room(discovery::exit(message));
        let ready = |(at, source): (usize, &Source)| {
            Some((at, source.waiting.iter().position(can_go)?)).filter(|_| source.meter.backlog(now) <= BURST)
        };
        let mut open = self.lanes.iter().enumerate().filter(|(_, lane)| lane.meter.backlog(now) <= BURST);
        let (lane, (source, message)) =
            open.find_map(|(at, lane)| Some((at, lane.sources.iter().enumerate().find_map(ready)?)))?;

        let mut lane = self.lanes.remove(lane)?;
        let mut source = lane.sources.remove(source)?;
        let (_, message) = source.waiting.remove(message)?;
        source.meter.charge(SOURCE_INTERVAL, now);
        lane.meter.charge(interval(lane.id), now);
        lane.sources.push_back(source);
        self.lanes.push_back(lane);
        Some(message)
    }
}
