//! The GLWP services of a lab. Each runs on the first router of its AS, beside the key server.

use std::net::SocketAddr;

use fulmar_endhost::Guarantees;
use toml::Table;

use super::config::{nested, overlay};
use super::{Node, Plan};

const PORT: u16 = 30270;

impl Plan {
    /// A router's `[glwp]`, with every link that has a rate, and where a gateway finds its service.
    pub(super) fn glwp_config(&self, node: &Node) -> Table {
        let (Some(settings), Some(_)) = (self.network.glwp(), self.market()) else { return Table::new() };
        let first = |as_index| self.routers().find(|router| router.as_index == as_index).unwrap_or(node);
        let address = |as_index, port| SocketAddr::new(first(as_index).address.addr(), port).to_string().into();
        let mut config = Table::new();
        if self.gateway(node).is_some() {
            config = nested("gateway", Table::from_iter([("glwp".into(), address(node.as_index, Guarantees::PORT))]));
        }
        if node.is_router {
            let links = self.network.crossings(node.as_index).filter(|crossing| crossing.link.rate.is_some());
            let neighbours = links.map(|link| (link.near.interface.to_string(), address(link.far.as_index, PORT)));
            let mut glwp = nested("neighbours", neighbours.collect());
            if first(node.as_index).name == node.name {
                glwp.insert("listen".into(), address(node.as_index, PORT));
            }
            overlay(&mut glwp, settings);
            config.extend(nested("glwp", glwp));
        }
        config
    }
}
