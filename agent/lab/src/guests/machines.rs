//! The virtual machines of a plan and their NICs, for whatever is to start them.

use fulmar_wire::IsdAs;
use ipnet::IpNet;
use serde::Serialize;

use crate::network::Name;
use crate::plan::{Node, Plan, cabling};

const VERSION: u32 = 1;
/// Locally administered, and then "FL".
const MAC_PREFIX: &str = "02:46:4c";

/// A guest for each router and host.
#[derive(Debug, Serialize)]
pub struct Machines {
    version: u32,
    machines: Vec<Machine>,
}

#[derive(Debug, Serialize)]
struct Machine {
    name: Name,
    isd_as: IsdAs,
    /// Whether it has a role for `fulmar run`.
    agent: bool,
    /// Whether it has an account on the market.
    account: bool,
    ledger: bool,
    /// The market's LAN, then that of its AS, then its links.
    nics: Vec<Nic>,
}

#[derive(Debug, Serialize)]
struct Nic {
    name: String,
    /// The Ethernet segment that it is plugged into.
    network: String,
    mac: String,
    address: IpNet,
    mtu: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate_bps: Option<u64>,
    /// The qdisc for both directions of a rated link, which the guest at its first end provides.
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
}

impl Machines {
    /// Lists them. The same network file always gives the same list.
    pub fn of(plan: &Plan) -> Self {
        let machine = |(number, node): (usize, &Node)| Machine {
            name: node.name.clone(),
            isd_as: plan.network().ases()[node.as_index].isd_as,
            agent: node.is_router || plan.gateway(node).is_some(),
            account: plan.market().is_some(),
            ledger: plan.ledger_node().is_some_and(|ledger| ledger.name == node.name),
            nics: nics(plan, number, node),
        };
        Self { version: VERSION, machines: plan.nodes().iter().enumerate().map(machine).collect() }
    }
}

fn nics(plan: &Plan, number: usize, node: &Node) -> Vec<Nic> {
    let nic = |position: usize, name: String, network: String, address, mtu| {
        let mac = format!("{MAC_PREFIX}:{:02x}:{:02x}:{position:02x}", number >> 8, number & 0xff);
        Nic { name, network, mac, address, mtu, rate_bps: None, queue: None }
    };
    let home = &plan.network().ases()[node.as_index];
    // Guests have the market's LAN even without a market: it is how one of them reaches all the others.
    let market = cabling::MARKET_SWITCH.into();
    let lans = [
        nic(0, cabling::MARKET_NIC.into(), market, plan.market_address(node), cabling::MARKET_MTU),
        // Not eth0 on a host, as in a namespace: a box has one of its own.
        nic(1, "int0".into(), cabling::switch_name(&home.name), node.address, home.mtu),
    ];
    let links = (lans.len()..).zip(plan.crossings(node)).map(|(position, crossing)| {
        let (link, address) = (crossing.link, plan.link_address(crossing.link_index, crossing.side));
        Nic {
            rate_bps: link.rate.map(|rate| rate.bps()),
            queue: link.rate.filter(|_| crossing.side == 0).map(cabling::fifo),
            ..nic(position, cabling::link_nic(crossing.near), cabling::wire_name(link), address, link.mtu)
        }
    });
    lans.into_iter().chain(links).collect()
}
