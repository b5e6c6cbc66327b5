//! `/api/v1/interfaces`, in the shape of upstream's OpenAPI description.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use fulmar_dataplane::LinkId;
use fulmar_router::bfd::Timing;
use fulmar_router::topology::Owner;
use serde_json::json;

use super::{Observed, json};

pub async fn list(State(observed): State<Arc<Observed>>) -> Response {
    let (setup, snapshot) = (observed.setup.load_full(), observed.tables.snapshot());
    let state = |id| if snapshot.links().any(|(_, link)| link.id == id && link.up) { "up" } else { "down" };
    let (mut own, mut siblings) = (Vec::new(), Vec::new());
    for (&number, interface) in &setup.view.interfaces {
        let mut entry = json!({
            "interface_id": number,
            "neighbor": {"isd_as": interface.neighbour},
            "relationship": interface.link_type,
            "scion_mtu": interface.mtu,
        });
        match interface.owner {
            Owner::Us { remote, .. } => {
                let router = setup.config.router.bfd.options();
                let timing = Timing::inherited(interface.bfd, router);
                entry["bfd"] = json!({
                    "enabled": Timing::from_options(interface.bfd, router).is_some(),
                    "detection_multiplier": timing.detect_mult,
                    "desired_minimum_tx_interval": format!("{:?}", timing.desired_min_tx_interval),
                    "required_minimum_receive": format!("{:?}", timing.required_min_rx_interval),
                });
                entry["internal_interface"] = json!(setup.view.internal);
                entry["neighbor"]["address"] = json!(remote);
                entry["state"] = json!(state(LinkId::External(number)));
                own.push(entry);
            }
            Owner::Sibling(sibling) => {
                entry["internal_interface"] = json!(sibling);
                entry["state"] = json!(state(LinkId::Sibling(sibling)));
                siblings.push(entry);
            }
        }
    }
    json(format_args!("{:#}", json!({"interfaces": own, "sibling_interfaces": siblings})))
}
