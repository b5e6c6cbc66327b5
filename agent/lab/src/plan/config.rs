//! The two files that configure a router: upstream's `topology.json` and the router's TOML.

use serde_json::{Map, Value, json};
use toml::{Table, toml};

use super::{Node, Plan, Sites, Venue};
use crate::network::Crossing;

/// How often the reservation secrets of real routers change, unless their settings say otherwise.
pub const SECRET_PERIOD: &str = "1h";

impl Plan {
    /// The `topology.json` that all routers of an AS share.
    pub fn topology(&self, as_index: usize) -> Value {
        let this = &self.network.ases()[as_index];
        let routers = self.routers().filter(|router| router.as_index == as_index).map(|router| {
            let interfaces: Map<_, _> = (self.crossings(router))
                .map(|crossing| (crossing.near.interface.to_string(), self.interface(crossing)))
                .collect();
            (router.name.to_string(), json!({"internal_addr": router.internal_address(), "interfaces": interfaces}))
        });
        json!({
            "isd_as": this.isd_as,
            "attributes": this.core.then_some("core").as_slice(),
            "mtu": this.underlay.scion_mtu(this.mtu),
            "dispatched_ports": "all",
            "border_routers": routers.collect::<Map<_, _>>(),
        })
    }

    fn interface(&self, crossing: Crossing<'_>) -> Value {
        let [local, remote] = [crossing.side, 1 - crossing.side].map(|side| self.link_ends[crossing.link_index][side]);
        json!({
            "underlay": {"local": local, "remote": remote},
            "isd_as": self.network.ases()[crossing.far.as_index].isd_as,
            "link_to": crossing.near.link_to,
            "remote_interface_id": crossing.far.interface,
            "mtu": crossing.link.underlay.scion_mtu(crossing.link.mtu),
        })
    }

    /// Whether a machine has a configuration: a router, a gateway, or any that has an account on the market.
    pub fn has_config(&self, node: &Node) -> bool {
        node.is_router || self.gateway(node).is_some() || self.market().is_some()
    }

    /// The configuration of such a machine. `site` is as for a router.
    pub fn config(&self, node: &Node, sites: &Sites, site: &Table) -> Table {
        let mut config = self.market_config(node);
        overlay(&mut config, &self.keys_config(node));
        overlay(&mut config, &self.glwp_config(node));
        if node.is_router {
            overlay(&mut config, &self.router_config(node, site));
        }
        if let Some(gateway) = self.gateway(node) {
            overlay(&mut config, &nested("gateway", self.gateway_config(gateway, sites)));
            overlay(&mut config, &gateway.settings);
        }
        overlay(&mut config, site);
        config
    }

    /// A router's configuration, for a file beside its AS's `topology.json` and `keys/`.
    ///
    /// The settings of the whole network are overridden by those of the AS, then of each link, and last by `site`,
    /// which is for what depends on the machine that runs the router.
    pub fn router_config(&self, router: &Node, site: &Table) -> Table {
        let id = router.name.as_str();
        let mut config = toml! {
            [general]
            id = id
            config_dir = "."
        };
        overlay(&mut config, &self.as_settings(router.as_index));
        overlay(&mut config, site);
        config
    }

    /// What all routers of an AS have in their configuration.
    pub(super) fn as_settings(&self, as_index: usize) -> Table {
        let mut config = match self.venue {
            Venue::Lab | Venue::Guests => Table::new(),
            Venue::Real => toml! { hummingbird.secret_period = SECRET_PERIOD },
        };
        overlay(&mut config, self.network.settings());
        overlay(&mut config, &self.network.ases()[as_index].settings);
        // Its siblings' links too: a grant needs the rates of both its interfaces.
        for Crossing { link, near, .. } in self.network.crossings(as_index) {
            let mut table: Table = link.rate.iter().map(|rate| ("rate".into(), rate.to_string().into())).collect();
            overlay(&mut table, &link.settings);
            if !table.is_empty() {
                overlay(&mut config, &nested("links", nested(&near.interface.to_string(), table)));
            }
        }
        config
    }
}

pub(super) fn nested(key: &str, table: Table) -> Table {
    Table::from_iter([(key.to_owned(), table.into())])
}

/// Merges tables key by key; any other value of `upper` replaces that of `lower`.
pub(crate) fn overlay(lower: &mut Table, upper: &Table) {
    for (key, value) in upper {
        match (lower.get_mut(key), value) {
            (Some(toml::Value::Table(lower)), toml::Value::Table(upper)) => overlay(lower, upper),
            _ => drop(lower.insert(key.clone(), value.clone())),
        }
    }
}
