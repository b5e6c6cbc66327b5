//! `fulmar check`.

use std::io::{self, Write};
use std::net::SocketAddr;

use fulmar_router::topology::Owner;
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, LinkType};
use serde::Serialize;

use crate::config::{ConfigArg, Setup};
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
    let setup = Setup::load(&args.config.config)?;
    let numbers = [InterfaceId::INTERNAL].into_iter().chain(setup.view.interfaces.keys().copied());
    let interfaces: Vec<_> = numbers.map(|number| report(&setup, number)).collect();
    let (id, isd_as) = (&setup.config.general.id, setup.topology.isd_as);
    if args.json {
        let report = serde_json::json!({"ok": true, "id": id, "isd_as": isd_as, "interfaces": interfaces, "config": setup.config});
        return output::json(&report);
    }
    writeln!(io::stdout(), "{} is valid: router {id} of {isd_as}\n", setup.path.display())?;
    let rows = interfaces.into_iter().map(|it| {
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
