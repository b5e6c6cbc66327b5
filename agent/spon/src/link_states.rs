//! What every relay says of its own links, and the routes that follow.

use std::collections::BTreeMap;

use crate::frame::{LinkState, Route, Signed};
use crate::{Link, Refusal, RelayId, Topology, paths};

#[derive(Default)]
pub struct LinkStates {
    latest: BTreeMap<RelayId, Signed<LinkState>>,
    /// By destination and number of paths, until a state or the topology changes.
    routes: BTreeMap<(RelayId, u8), Route>,
}

impl LinkStates {
    pub fn get(&self, origin: RelayId) -> Option<&Signed<LinkState>> {
        self.latest.get(&origin)
    }

    /// Holds a state to the topology. One made under another topology is held to ours when it is used.
    pub fn judge(state: &LinkState, topology: &Topology) -> Result<(), Refusal> {
        let is_true = |(id, weight): (&u16, &u32)| {
            let is_allowed = topology.links.get(id).is_some_and(|link| *weight >= link.weight);
            id.to_be_bytes().contains(&state.origin) && (is_allowed || state.serial != topology.serial)
        };
        if state.weights.iter().all(is_true) { Ok(()) } else { Err(Refusal::Lie) }
    }

    pub fn insert(&mut self, state: Signed<LinkState>) {
        self.routes.clear();
        self.latest.insert(state.origin, state);
    }

    pub fn retain(&mut self, keep: impl Fn(RelayId) -> bool) {
        self.routes.clear();
        self.latest.retain(|&origin, _| keep(origin));
    }

    /// The larger of its ends' claims, unless either says that it is down.
    pub fn weight(&self, link: &Link) -> Option<u32> {
        let [one, other] = link.ends;
        let claim = |end| self.latest.get(&end)?.weights.get(&Topology::link_id(one, other)).copied();
        Some(claim(one)?.max(claim(other)?).max(link.weight))
    }

    pub fn paths(&self, topology: &Topology, ends: [RelayId; 2], count: u8) -> Vec<Vec<RelayId>> {
        let up = Vec::from_iter(topology.links.values().filter_map(|link| Some((link.ends, self.weight(link)?))));
        paths::disjoint(&up, ends[0], ends[1], count)
    }

    /// With fewer paths than were asked for it floods, since fewer liars could then sit on all of them.
    pub fn route(&mut self, topology: &Topology, ends: [RelayId; 2], count: u8) -> Route {
        if let Some(route) = self.routes.get(&(ends[1], count)) {
            return route.clone();
        }
        let paths = self.paths(topology, ends, count);
        let links = paths.iter().flat_map(|path| path.windows(2)).map(|step| Topology::link_id(step[0], step[1]));
        let route = if count == 0 || paths.len() < count.into() { Route::Flood } else { Route::over(links.collect()) };
        self.routes.insert((ends[1], count), route.clone());
        route
    }
}
