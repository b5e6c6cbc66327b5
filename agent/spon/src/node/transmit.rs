//! Choosing the next frame for a neighbour, only once its link can take one.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use fulmar_wire::UnixTime;

use super::Node;
use crate::priority::Queue;
use crate::turns::Turns;
use crate::{Refusal, RelayId};

/// Each relay's link state goes on once in this time, however many it signs.
const STATE_ROUND: Duration = Duration::from_millis(20);

/// A link keeps frames in order within each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Topologies and link states.
    Control,
    /// Priority messages.
    Priority,
    /// Reliable messages and acks.
    Reliable,
}

#[derive(Default)]
pub struct Neighbour {
    pub weight: u32,
    pub lacks_topology: bool,
    /// By origin. Only the latest is ever sent.
    pub lacks_states: BTreeSet<RelayId>,
    pub lacks_acks: BTreeSet<RelayId>,
    pub queue: Queue,
    /// The link states of this round, and when it began.
    round: (BTreeSet<RelayId>, UnixTime),
    lanes: Turns<Lane>,
    /// A relay's acks take turns as its flow to itself would.
    flows: Turns<(RelayId, RelayId)>,
}

impl Node {
    /// The next frame for a neighbour.
    pub fn transmit(&mut self, to: RelayId, now: UnixTime) -> Option<(Lane, Bytes)> {
        let window = self.window();
        let neighbour = self.neighbours.get_mut(&to)?;
        if std::mem::take(&mut neighbour.lacks_topology) {
            return Some((Lane::Control, self.topology.bytes().clone()));
        }
        if neighbour.round.0.is_empty()
            && !neighbour.lacks_states.is_empty()
            && !now.is_within(neighbour.round.1, STATE_ROUND)
        {
            neighbour.round = (std::mem::take(&mut neighbour.lacks_states), now);
        }
        neighbour.round.0.retain(|&origin| origin != to && self.states.get(origin).is_some());
        neighbour.lacks_acks.retain(|origin| *origin != to && self.acks.contains_key(origin));
        let flows = self.flows.iter_mut().filter(|((source, destination), _)| *source != to && *destination != self.me);
        let ready = flows.filter_map(|(&ends, flow)| flow.has_next(self.me, to, window).then_some(ends));
        let turn = neighbour.flows.pick(ready.chain(neighbour.lacks_acks.iter().map(|&origin| (origin, origin))));
        loop {
            let (has_state, has_message) = (!neighbour.round.0.is_empty(), !neighbour.queue.is_empty());
            let waiting = [
                has_state.then_some(Lane::Control),
                has_message.then_some(Lane::Priority),
                turn.map(|_| Lane::Reliable),
            ];
            let lane = neighbour.lanes.pick(waiting.into_iter().flatten())?;
            let frame = match lane {
                Lane::Control => Some(self.states.get(neighbour.round.0.pop_first()?)?.bytes().clone()),
                Lane::Priority => neighbour.queue.pop(now)?.inspect(|_| self.counts.transmitted += 1),
                Lane::Reliable => {
                    // The ack that made room for a message goes before it, at the cost of the message's flow.
                    let (ends, mut flow) = turn.map(|ends| (ends, self.flows.get_mut(&ends)))?;
                    let is_ack =
                        flow.as_mut().is_none_or(|flow| flow.announce(to)) && neighbour.lacks_acks.remove(&ends.1);
                    let frame = if is_ack { self.acks.get(&ends.1)?.bytes() } else { flow?.take_next(to)?.bytes() };
                    neighbour.flows.charge(ends, frame.len());
                    self.counts.transmitted += u64::from(!is_ack);
                    Some(frame.clone())
                }
            };
            if let Some(frame) = frame {
                neighbour.lanes.charge(lane, frame.len());
                return Some((lane, frame));
            }
            self.counts.refuse(Refusal::Expired, 1);
        }
    }
}
