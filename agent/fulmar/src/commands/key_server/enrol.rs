//! `fulmar key-server enrol`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use fulmar_keys::drkey::AsName;
use fulmar_piskes::client::KeysConfig;
use fulmar_piskes::server::config::{Client, ProtocolName};
use fulmar_piskes::trust::{Fingerprint, PrivateKey};
use ipnet::IpNet;

use super::Lifetime;
use super::files::{self, Addition, CA};
use crate::config::Config;
use crate::exit::OrBadInput;

const CERTIFICATE: &str = "client.pem";
const KEY: &str = "client.key";
const TABLE: &str = "keys.toml";

#[derive(clap::Args)]
pub struct Args {
    /// What to call the client
    name: String,
    /// A key server's TOML file; repeat it for each server of the AS, with the one that has ca.key first
    #[arg(long, short, value_name = "FILE", env = "FULMAR_CONFIG", default_value = "/etc/fulmar/fulmar.toml")]
    config: Vec<PathBuf>,
    /// The folder to write the client's files to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Let it have the keys of these hosts, as a signing middlebox needs; may be repeated
    #[arg(long, value_name = "PREFIX", value_parser = super::prefix)]
    prefix: Vec<IpNet>,
    /// Let it have this protocol's secret value, as a guard needs: guard, dns, glwp, scmp or a number; may be repeated
    #[arg(long, value_name = "PROTOCOL")]
    protocol: Vec<ProtocolName>,
    #[command(flatten)]
    lifetime: Lifetime,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let out = &args.out;
    files::ensure_absent(out, &[CA, CERTIFICATE, KEY, TABLE])?;
    let keys = keys_table(&args.config).or_bad_input()?;
    let (authority, ca) = files::authority(&files::folder_of(&args.config[0]), keys.isd_as.0)?;
    let key = PrivateKey::generate()?;
    let certificate = authority.client(&args.name, &key, &args.lifetime.validity())?;
    let entry = Client {
        name: args.name.clone(),
        fingerprint: Fingerprint::of_pem(&certificate).context("the new certificate is unreadable")?,
        prefixes: args.prefix.clone(),
        protocols: args.protocol.clone(),
    };
    let additions = args.config.iter().map(|path| Addition::prepare(path, "client", &entry));
    let additions = additions.collect::<Result<Vec<_>, _>>()?;

    files::create_folder(out)?;
    key.save(&out.join(KEY))?;
    let table = toml::to_string(&BTreeMap::from([("keys", keys)]))?;
    for (name, text) in [(CA, ca), (CERTIFICATE, certificate), (TABLE, table)] {
        files::write_new(&out.join(name), &text)?;
    }
    additions.into_iter().try_for_each(Addition::commit)?;
    Ok(writeln!(
        io::stdout(),
        "Enrolled {}. Reload the key servers, move the files in {} to the client, and put {TABLE} into its configuration.",
        args.name,
        out.display(),
    )?)
}

/// The client's `[keys]`, with the addresses of all these servers.
fn keys_table(paths: &[PathBuf]) -> anyhow::Result<KeysConfig> {
    let (mut ases, mut servers) = (Vec::new(), Vec::new());
    for path in paths {
        let (config, in_file) = (Config::load(path)?, || path.display().to_string());
        let table = config.key_server().with_context(in_file)?;
        ases.push(config.served_as().with_context(in_file)?.0);
        let listen = Some(table.listen).filter(|listen| table.addresses.is_empty() && !listen.ip().is_unspecified());
        for address in table.addresses.iter().cloned().chain(listen.map(|listen| listen.to_string())) {
            servers.extend((!servers.contains(&address)).then_some(address));
        }
    }
    ensure!(ases.iter().all(|&isd_as| isd_as == ases[0]), "these key servers are of different ASes");
    ensure!(!servers.is_empty(), "key_server.addresses is missing; set it to where clients reach the key servers");
    let (ca, certificate, key) = (Some(CA.into()), Some(CERTIFICATE.into()), Some(KEY.into()));
    Ok(KeysConfig { servers, ca, certificate, key, ..KeysConfig::new(AsName(ases[0])) })
}
