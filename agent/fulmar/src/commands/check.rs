//! `fulmar check`.

use std::io::{self, Write};
use std::net::SocketAddr;

use fulmar_router::topology::Owner;
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, LinkType};
use serde::Serialize;

use crate::config::{ConfigArg, Roles, Setup};
use crate::daemon::services;
use crate::exit::OrBadInput;
use crate::output::{self, or_dash};

/// Validate a configuration and the files it names, touching nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar check --config /etc/scion/br.toml")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Print one JSON object, with every key's value in effect
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct InterfaceReport {
    interface: InterfaceId,
    neighbour: Option<IsdAs>,
    link_to: Option<LinkType>,
    local: Option<SocketAddr>,
    remote: Option<SocketAddr>,
    sibling: Option<SocketAddr>,
    rate: Option<Bandwidth>,
    reservable: Option<Bandwidth>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = &args.config.config;
    let Roles { config, router, .. } = Roles::load(path)?;
    if config.is_account_only() && config.chain.is_some() {
        config.chain().account().or_bad_input()?;
    }
    if args.json {
        let mut report = serde_json::json!({"ok": true, "config": config});
        if let Some(setup) = &router {
            report["id"] = config.general.id.as_str().into();
            report["isd_as"] = serde_json::to_value(setup.topology.isd_as)?;
            report["interfaces"] = serde_json::to_value(interfaces(setup))?;
        }
        return output::json(&report);
    }
    let router_role = router.iter().map(|setup| format!("router {} of {}", config.general.id, setup.topology.isd_as));
    let gateway_role = config.gateway.iter().map(|gateway| format!("gateway {}", gateway.listen));
    let others = services::configured(&config).map(|kind| kind.name.to_owned());
    let account = config.is_account_only().then(|| match (&config.chain, &config.keys) {
        (None, Some(keys)) => format!("a source of keys in {}", keys.isd_as),
        _ => format!("an account at {}", config.chain().url),
    });
    let roles: Vec<_> = router_role.chain(gateway_role).chain(others).chain(account).collect();
    writeln!(io::stdout(), "{} is valid: {}", path.display(), roles.join(", and "))?;
    router.iter().try_for_each(print_interfaces)?;
    config.gateway.iter().try_for_each(print_peers)
}

fn print_peers(gateway: &fulmar_gateway::Config) -> anyhow::Result<()> {
    writeln!(io::stdout())?;
    let rows = gateway.peers.iter().map(|(name, peer)| {
        let prefixes: Vec<_> = peer.prefixes.iter().map(ToString::to_string).collect();
        [name.clone(), peer.address.to_string(), prefixes.join(" "), peer.reserve.len().to_string()]
    });
    Ok(output::table(["PEER", "ADDRESS", "PREFIXES", "RULES"], rows)?)
}

fn interfaces(setup: &Setup) -> Vec<InterfaceReport> {
    let numbers = [InterfaceId::INTERNAL].into_iter().chain(setup.view.interfaces.keys().copied());
    numbers.map(|number| report(setup, number)).collect()
}

fn print_interfaces(setup: &Setup) -> anyhow::Result<()> {
    writeln!(io::stdout())?;
    let rows = interfaces(setup).into_iter().map(|it| {
        let local = it.sibling.map_or(or_dash(it.local), |sibling| format!("(sibling {sibling})"));
        let (rate, reservable) = (or_dash(it.rate), or_dash(it.reservable));
        [
            it.interface.to_string(),
            or_dash(it.neighbour),
            or_dash(it.link_to),
            local,
            or_dash(it.remote),
            rate,
            reservable,
        ]
    });
    Ok(output::table(["INTERFACE", "NEIGHBOUR", "IS OUR", "LOCAL", "REMOTE", "RATE", "RESERVABLE"], rows)?)
}

fn report(setup: &Setup, interface: InterfaceId) -> InterfaceReport {
    let (found, link) = (setup.view.interfaces.get(&interface), setup.config.links.get(&interface));
    let (local, remote, sibling) = match found.map(|found| found.owner) {
        None => (Some(setup.view.internal), None, None),
        Some(Owner::Us { local, remote }) => (Some(local), Some(remote), None),
        Some(Owner::Sibling(sibling)) => (None, None, Some(sibling)),
    };
    InterfaceReport {
        interface,
        neighbour: found.map(|found| found.neighbour),
        link_to: found.map(|found| found.link_type),
        local,
        remote,
        sibling,
        rate: link.and_then(|link| link.rate),
        reservable: link.and_then(|link| Some(link.rate?.scaled(link.reservable))),
    }
}
