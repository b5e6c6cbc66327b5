//! `fulmar init --router`: one router, whose neighbours are someone else's.

use std::io::{self, Write};
use std::num::NonZeroU16;
use std::path::Path;

use anyhow::anyhow;
use fulmar_keys::MasterKeys;
use fulmar_keys::file::write_private;
use fulmar_lab::bundle::{CONFIG_FILE, Draft, TOPOLOGY_FILE};
use fulmar_lab::network::Address;
use fulmar_lab::plan::{INTERNAL_PORT, LINK_PORT, SECRET_PERIOD};
use fulmar_wire::{Bandwidth, IsdAs, LinkType};
use serde::Deserialize;
use serde_json::{Map, json};
use toml::{Table, toml};

use crate::exit::OrBadInput;
use crate::output;

const ETHERNET_MTU: u16 = 1500;

#[derive(clap::Args)]
#[group(requires_all = ["router", "isd_as", "links"])]
pub struct Flags {
    /// Write the files of one router from these flags, with no network file
    #[arg(long)]
    router: bool,
    /// Its AS
    #[arg(long, required = false)]
    isd_as: IsdAs,
    /// Its name in topology.json
    #[arg(long, default_value = "br1")]
    id: String,
    /// Where the hosts of its AS reach it
    #[arg(long, value_name = "IP[:PORT]", default_value = "127.0.0.1")]
    internal: Address,
    /// A link, as interface=N,type=TYPE,isd_as=AS,local=IP[:PORT],remote=IP[:PORT][,rate=RATE]. TYPE is what the
    /// neighbour is to us: parent, child, core or peer. Repeat it for each link
    #[arg(long = "link", value_name = "LINK", value_parser = parse_link)]
    links: Vec<Link>,
    /// Replace fulmar.toml and topology.json if they exist; keys are never replaced
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Link {
    interface: NonZeroU16,
    #[serde(rename = "type")]
    link_to: LinkType,
    isd_as: IsdAs,
    local: Address,
    remote: Address,
    rate: Option<Bandwidth>,
}

fn parse_link(text: &str) -> Result<Link, serde_urlencoded::de::Error> {
    serde_urlencoded::from_str(&text.replace(',', "&"))
}

pub fn run(flags: &Flags, out: &Path, json: bool) -> anyhow::Result<()> {
    let draft = Draft::begin(out)?;
    let taken = [CONFIG_FILE, TOPOLOGY_FILE].into_iter().map(|name| out.join(name)).find(|file| file.exists());
    if let Some(file) = taken.filter(|_| !flags.force) {
        return Err(anyhow!("{} exists; choose another --out, or replace it with --force", file.display()))
            .or_bad_input();
    }
    let new_keys = !out.join("keys").exists();
    let keys = if new_keys { MasterKeys::generate()? } else { MasterKeys::load(out).or_bad_input()? };
    keys.write(draft.path())?;
    write_private(&draft.path().join(TOPOLOGY_FILE), format!("{:#}\n", topology(flags).or_bad_input()?).as_bytes())?;
    write_private(&draft.path().join(CONFIG_FILE), config(flags).to_string().as_bytes())?;
    super::check(&draft.path().join(CONFIG_FILE), "these flags do not make a router")?;
    if !new_keys {
        std::fs::remove_dir_all(draft.path().join("keys"))?;
    }
    draft.commit()?;

    let config = out.join(CONFIG_FILE);
    if json {
        return output::json(&json!({"config": config, "new_keys": new_keys}));
    }
    writeln!(io::stdout(), "Start it as root with: fulmar run --config {}", config.display())?;
    if new_keys {
        writeln!(
            io::stdout(),
            "Its keys are new. If the AS has keys already, put those into {}.",
            out.join("keys").display()
        )?;
    }
    Ok(())
}

fn topology(flags: &Flags) -> anyhow::Result<serde_json::Value> {
    let mtu = |address: Address| address.underlay().scion_mtu(ETHERNET_MTU);
    let mut interfaces = Map::new();
    for &Link { interface, link_to, isd_as, local, remote, .. } in &flags.links {
        let underlay = json!({"local": local.or_port(LINK_PORT), "remote": remote.or_port(LINK_PORT)});
        let entry = json!({"underlay": underlay, "isd_as": isd_as, "link_to": link_to, "mtu": mtu(local)});
        anyhow::ensure!(
            interfaces.insert(interface.to_string(), entry).is_none(),
            "two links have interface={interface}; give each its own number",
        );
    }
    let is_core = flags.links.iter().all(|link| link.link_to != LinkType::Parent);
    Ok(json!({
        "isd_as": flags.isd_as,
        "attributes": is_core.then_some("core").as_slice(),
        "mtu": mtu(flags.internal),
        "dispatched_ports": "all",
        "border_routers": {&flags.id: {"internal_addr": flags.internal.or_port(INTERNAL_PORT), "interfaces": interfaces}},
    }))
}

fn config(flags: &Flags) -> Table {
    let id = flags.id.as_str();
    let rated = flags.links.iter().filter_map(|link| Some((link.interface, link.rate?.to_string())));
    let links: Table = rated.map(|(interface, rate)| (interface.to_string(), toml! { rate = rate }.into())).collect();
    toml! {
        general.id = id
        hummingbird.secret_period = SECRET_PERIOD
        links = links
    }
}
