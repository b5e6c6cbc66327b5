//! `fulmar key-server trust`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use fulmar_keys::drkey::AsName;
use fulmar_keys::file::{self, Access, Existing};
use fulmar_piskes::server::config::Peer;
use fulmar_piskes::trust::{Anchor, Fingerprint, load_certificates, to_pem};

use super::files::{self, Addition, PEERS};
use crate::config::{Config, ConfigArg};
use crate::exit::OrBadInput;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ConfigArg,
    /// The other AS
    #[arg(long = "as", value_name = "AS")]
    isd_as: AsName,
    /// Its ca.pem, which is copied and trusted for that AS only
    #[arg(long, value_name = "FILE", required_unless_present = "key")]
    ca: Option<PathBuf>,
    /// The SHA-256 hash of the public key of one of its servers; may be repeated
    #[arg(long, value_name = "HEX")]
    key: Vec<Fingerprint>,
    /// One of its key servers; may be repeated. Without any, it may fetch from us, and we fetch by discovery
    #[arg(long, value_name = "HOST:PORT", value_parser = super::address)]
    server: Vec<String>,
}

pub fn run(
    Args { file: ConfigArg { config: path }, isd_as, ca, key: keys, server: servers }: Args,
) -> anyhow::Result<()> {
    let (config, in_file) = (Config::load(&path)?, || path.display().to_string());
    if config.key_server().with_context(in_file).or_bad_input()?.peer.iter().any(|peer| peer.isd_as == isd_as) {
        return Err(anyhow!("{}: {isd_as} is a peer already; edit or remove its entry", in_file())).or_bad_input();
    }
    let copy = ca.map(|ca| copy_in(&ca, &files::folder_of(&path), isd_as)).transpose()?;
    Addition::prepare(&path, "peer", &Peer { isd_as, servers, ca: copy, keys })?.commit()?;
    Ok(writeln!(io::stdout(), "{} trusts {isd_as} from its next start or reload.", in_file())?)
}

/// Gives the copy's path within `folder`. Its name holds its hash, so it never replaces another authority.
fn copy_in(ca: &Path, folder: &Path, isd_as: AsName) -> anyhow::Result<PathBuf> {
    Anchor::load_ca(ca).or_bad_input()?;
    let text: String = load_certificates(ca)?.iter().map(|der| to_pem("CERTIFICATE", der)).collect();
    let copy = Path::new(PEERS).join(format!("{isd_as}-{:.8}.pem", Fingerprint::of(text.as_bytes())).replace(':', "_"));
    files::create_folder(&folder.join(PEERS))?;
    file::write_atomically(&folder.join(&copy), text.as_bytes(), Access::Public, Existing::Replace)?;
    Ok(copy)
}
