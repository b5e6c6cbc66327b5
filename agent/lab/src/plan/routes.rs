//! Which sequences of links SCION allows between two ASes.
//!
//! A route climbs from child to parent, crosses either one peering link or any number of core links, and descends.
//! Each of the three parts may be empty.

use std::collections::{HashMap, VecDeque};

use fulmar_wire::LinkType;

use crate::network::{Crossing, Network};

/// How many routes are kept for a pair of ASes. A meshed core has exponentially many.
const ROUTES_PER_PAIR: usize = 8;

/// The links from one AS to another, in the order of travel.
pub(super) type Route<'a> = Vec<Crossing<'a>>;

/// How far along its three parts a route is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stage {
    Climbing,
    InCore,
    Descending,
}

impl Stage {
    fn after(self, link_to: LinkType) -> Option<Self> {
        match (self, link_to) {
            (Self::Climbing, LinkType::Parent) => Some(Self::Climbing),
            (Self::Climbing | Self::InCore, LinkType::Core) => Some(Self::InCore),
            (Self::Climbing, LinkType::Peer) | (_, LinkType::Child) => Some(Self::Descending),
            _ => None,
        }
    }
}

/// The loop-free routes from an AS, by the position of their destination, shortest first.
pub(super) fn from(network: &Network, source: usize) -> Vec<Vec<Route<'_>>> {
    let mut found = vec![Vec::new(); network.ases().len()];
    let mut arrivals = HashMap::<_, usize>::new();
    let mut queue = VecDeque::from([(source, Stage::Climbing, Route::new())]);
    while let Some((here, stage, route)) = queue.pop_front() {
        for crossing in network.crossings(here) {
            let Some(stage) = stage.after(crossing.near.link_to) else { continue };
            let there = crossing.far.as_index;
            let arrived = arrivals.entry((there, stage)).or_default();
            if *arrived == ROUTES_PER_PAIR || route.iter().any(|earlier| earlier.near.as_index == there) {
                continue;
            }
            *arrived += 1;
            let longer = [route.as_slice(), &[crossing]].concat();
            if found[there].len() < ROUTES_PER_PAIR {
                found[there].push(longer.clone());
            }
            queue.push_back((there, stage, longer));
        }
    }
    found
}
