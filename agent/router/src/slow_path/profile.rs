//! What the slow path needs to know beyond the pipeline's settings.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use fulmar_wire::{InterfaceId, IsdAs, Service};

use super::{Authentication, Authenticator};
use crate::topology::{RouterView, Topology};

/// A router's place in its AS.
#[derive(Debug)]
pub struct Profile {
    /// The source host of its SCMP messages.
    pub address: IpAddr,
    /// The AS behind each interface.
    pub neighbours: BTreeMap<InterfaceId, IsdAs>,
    /// The instances of each service.
    pub services: BTreeMap<Service, Vec<SocketAddr>>,
    /// The GLWP service of the AS behind each interface that has one.
    pub glwp_services: BTreeMap<InterfaceId, SocketAddr>,
    /// The keys of its SCMP messages.
    pub authenticator: Authenticator,
}

impl Profile {
    /// The profile of the router that has this `view` of the topology.
    pub fn new(topology: &Topology, view: &RouterView, authentication: Authentication) -> Self {
        Self {
            address: view.internal.ip(),
            neighbours: view.interfaces.iter().map(|(&id, interface)| (id, interface.neighbour)).collect(),
            services: topology.services.clone(),
            glwp_services: BTreeMap::new(),
            authenticator: authentication.into(),
        }
    }
}
