//! From a router's files to the pipeline's settings.

use std::collections::BTreeMap;

use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::{KeySet, Link, LinkId, Policy, Settings, Shaping};
use fulmar_router::topology::Owner;
use fulmar_wire::InterfaceId;

use super::Setup;

impl Setup {
    /// The settings that follow from the files alone: every link is up, and on no device yet.
    pub fn settings(&self) -> Settings {
        let (router, hummingbird) = (&self.config.router, &self.config.hummingbird);
        let ports = router.dispatched_port_start.zip(router.dispatched_port_end).map(|(first, last)| first..=last);
        Settings {
            isd_as: self.topology.isd_as,
            links: self.links(),
            hosts: BTreeMap::new(),
            policy: Policy {
                freshness: hummingbird.freshness,
                burst: hummingbird.burst,
                encoding: hummingbird.bandwidth_encoding,
                dscp: hummingbird.dscp,
                dispatched_ports: ports.unwrap_or(self.topology.dispatched_ports.clone()),
                ..Policy::default()
            },
            keys: KeySet::derive(&self.keys.master0, self.schedule).into(),
            wall_offset: WallOffset::measure(self.config.agent.clock_offset),
        }
    }

    /// The internal link, then one for each of our interfaces, then one for each sibling that has any.
    pub fn links(&self) -> Vec<Link> {
        let internal = self.view.internal;
        let mut links = BTreeMap::from([(LinkId::Internal, Link::new(LinkId::Internal, internal, None))]);
        for (&number, interface) in &self.view.interfaces {
            let link = match interface.owner {
                Owner::Us { local, remote } => Link::new(LinkId::External(number), local, Some(remote)),
                Owner::Sibling(sibling) => Link::new(LinkId::Sibling(sibling), internal, Some(sibling)),
            };
            links.entry(link.id).or_insert(link).interfaces.push((number, interface.link_type));
        }
        links.into_values().map(|link| Link { shaping: self.shaping(link.id), ..link }).collect()
    }

    fn shaping(&self, link: LinkId) -> Option<Shaping> {
        let interface = match link {
            LinkId::Internal => InterfaceId::INTERNAL,
            LinkId::External(interface) => interface,
            LinkId::Sibling(_) => return None,
        };
        let config = self.config.links.get(&interface).filter(|config| config.admission)?;
        Some(Shaping { rate: config.rate?, queue: config.queue, overhead: config.overhead })
    }
}
