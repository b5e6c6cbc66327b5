//! `fulmar key-server renew`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use fulmar_keys::file::{self, Access, Existing};
use fulmar_piskes::trust::{Anchor, Facts, PrivateKey, load_certificates};

use super::Lifetime;
use super::files::{self, CA};
use crate::config::{Config, ConfigArg};
use crate::exit::OrBadInput;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ConfigArg,
    /// The folder with ca.pem and ca.key [default: the configuration's]
    #[arg(long, value_name = "DIR")]
    authority: Option<PathBuf>,
    #[command(flatten)]
    lifetime: Lifetime,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let path = &args.file.config;
    let config = Config::load(path)?;
    config.key_server_policy().with_context(|| path.display().to_string()).or_bad_input()?;
    let (table, (isd_as, _)) = (config.key_server()?, config.served_as()?);
    let folder = args.authority.clone().unwrap_or_else(|| files::folder_of(path));
    let (authority, _) = files::authority(&folder, isd_as)?;
    // A certificate from another authority would cut off every peer and client.
    let old = load_certificates(&table.certificate)?;
    let issued = *Facts::of(&old[0])?.validity.start();
    if Anchor::verify([&Anchor::load_ca(&folder.join(CA))?], &old, isd_as, issued).is_err() {
        let (old, ca) = (table.certificate.display(), folder.join(CA));
        return Err(anyhow!("{old} is not from {}; renew it where it was issued", ca.display())).or_bad_input();
    }
    let validity = args.lifetime.validity();
    let certificate = authority.server(&PrivateKey::load(&table.key).or_bad_input()?, &validity)?;
    file::write_atomically(&table.certificate, certificate.as_bytes(), Access::Public, Existing::Replace)?;
    Ok(writeln!(
        io::stdout(),
        "{} lasts until {}. Reload the key server.",
        table.certificate.display(),
        validity.end()
    )?)
}
