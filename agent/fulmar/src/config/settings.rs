//! From a router's files to the pipeline's settings.

use std::collections::BTreeMap;

use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::{KeySet, Link, LinkId, Policy, Settings, Shaping};
use fulmar_router::bfd::{Peer, Timing};
use fulmar_router::topology::{BfdOptions, Owner};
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
                replies_per_second: if router.scmp_rate == 0 {
                    Policy::default().replies_per_second
                } else {
                    router.scmp_rate
                },
            },
            keys: KeySet::derive(&self.keys.master0, self.schedule).into(),
            witness: None,
            glwp: None,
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

    /// The links that have BFD. A sibling's has the router's own timing, as upstream.
    pub fn bfd_peers(&self) -> BTreeMap<LinkId, Peer> {
        let router = &self.config.router.bfd;
        let peers = self.view.interfaces.iter().filter_map(|(&number, interface)| {
            let (link, isd_as, address, options) = match interface.owner {
                Owner::Us { remote, .. } => (LinkId::External(number), interface.neighbour, remote, interface.bfd),
                Owner::Sibling(sibling) => {
                    (LinkId::Sibling(sibling), self.topology.isd_as, sibling, BfdOptions::default())
                }
            };
            Some((
                link,
                Peer { isd_as, address, timing: Timing::from_options(options, router.options())?, grace: router.grace },
            ))
        });
        peers.collect()
    }

    fn shaping(&self, link: LinkId) -> Option<Shaping> {
        let interface = match link {
            LinkId::Internal => InterfaceId::INTERNAL,
            LinkId::External(interface) => interface,
            LinkId::Sibling(_) => return None,
        };
        let config = self.config.links.get(&interface).filter(|config| config.admission)?;
        Some(Shaping {
            rate: config.rate?,
            queue: config.queue,
            overhead: config.overhead,
            kernel_traffic: config.kernel_traffic,
        })
    }
}
