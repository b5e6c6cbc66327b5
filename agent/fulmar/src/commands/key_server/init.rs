//! `fulmar key-server init`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{Ipv6Addr, SocketAddr};
use std::path::{self, Path, PathBuf};

use anyhow::Context;
use fulmar_keys::drkey::AsName;
use fulmar_keys::file::{self, Access, Existing, read_bytes};
use fulmar_keys::{MasterKeys, load_master_key};
use fulmar_piskes::server;
use fulmar_piskes::trust::{Authority, PrivateKey};
use fulmar_wire::MasterKey;
use ipnet::IpNet;

use super::files::{self, CA, CA_KEY, PEERS};
use super::{LONGEST_LIFE, Lifetime};
use crate::config::{Config, SIZE_LIMIT};
use crate::exit::OrBadInput;

const CONFIG: &str = "fulmar.toml";
const MASTER: &str = "keys/master0.key";

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = "/etc/fulmar")]
    dir: PathBuf,
    /// The AS. Without a public number, agree one from 4200000000 to 4294967294 with your peers
    #[arg(long = "as", value_name = "AS", required_unless_present = "join")]
    isd_as: Option<AsName>,
    /// Addresses of the AS's hosts; may be repeated
    #[arg(long, value_name = "PREFIX", required_unless_present = "join", value_parser = super::prefix)]
    prefix: Vec<IpNet>,
    /// Where clients reach this server
    #[arg(long, value_name = "HOST:PORT", value_parser = super::address)]
    address: String,
    /// Where it listens [default: the address, or every address if that is a name]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Copy this master key, such as a SCION AS's master0.key, and make no new one
    #[arg(long, value_name = "FILE")]
    master: Option<PathBuf>,
    /// Make another server of the AS that this configuration serves, with its master key, peers and clients
    #[arg(long, value_name = "FILE", conflicts_with_all = ["isd_as", "prefix", "master"])]
    join: Option<PathBuf>,
    /// Where it keeps the keys that it has fetched [default: /var/lib/fulmar]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    lifetime: Lifetime,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (dir, fresh) = (&args.dir, server::Config::default());
    files::ensure_absent(dir, &[CONFIG, CA, CA_KEY, "server.pem", "server.key", MASTER, "keys/master1.key"])?;
    let (isd_as, master, authority, table) = match &args.join {
        Some(first) => join(dir, first)?,
        None => found(args)?,
    };
    MasterKeys { master0: master, ..MasterKeys::generate()? }.write(dir)?;
    let key = PrivateKey::generate()?;
    key.save(&dir.join(&fresh.key))?;
    files::write_new(&dir.join(&fresh.certificate), &authority.server(&key, &args.lifetime.validity())?)?;

    let port = args.address.rsplit(':').next().unwrap_or_default().parse()?;
    let listen = args.listen.or(args.address.parse().ok()).unwrap_or((Ipv6Addr::UNSPECIFIED, port).into());
    let addresses = vec![args.address.clone()];
    let table = server::Config { listen, addresses, certificate: fresh.certificate, key: fresh.key, ..table };
    let mut text = format!("[keys]\nas = \"{isd_as}\"\nmaster = \"{MASTER}\"\n\n");
    if let Some(state_dir) = &args.state_dir {
        text += &format!("[agent]\nstate_dir = {}\n\n", toml::Value::try_from(path::absolute(state_dir)?)?);
    }
    text += &toml::to_string(&BTreeMap::from([("key_server", table)]))?;
    let config = dir.join(CONFIG);
    files::write_new(&config, &text)?;
    Ok(writeln!(
        io::stdout(),
        "Wrote a key server of {isd_as}. Start it with `fulmar run --config {}`.\n\
         Give {} to the ASes that are to trust it. Its public key is {}.",
        config.display(),
        dir.join(CA).display(),
        key.fingerprint(),
    )?)
}

type Basis = (AsName, MasterKey, Authority, server::Config);

/// Makes a new AS's authority.
fn found(args: &Args) -> anyhow::Result<Basis> {
    let isd_as = args.isd_as.context("--as is missing")?;
    let master = match &args.master {
        Some(path) => load_master_key(path).or_bad_input()?,
        None => MasterKeys::generate()?.master0,
    };
    files::create_folder(&args.dir)?;
    let key = PrivateKey::generate()?;
    key.save(&args.dir.join(CA_KEY))?;
    let authority = Authority::new(isd_as.0, key);
    files::write_new(&args.dir.join(CA), &authority.certificate(&Lifetime { valid_for: LONGEST_LIFE }.validity())?)?;
    Ok((isd_as, master, authority, server::Config { prefixes: args.prefix.clone(), ..Default::default() }))
}

/// Copies what the first server trusts, so that the new folder can be moved. The authority's key stays behind.
fn join(dir: &Path, first: &Path) -> anyhow::Result<Basis> {
    let config = Config::load(first)?;
    config.key_server_policy().with_context(|| first.display().to_string()).or_bad_input()?;
    let ((isd_as, master), mut table) = (config.served_as()?, config.key_server()?.clone());
    let (authority, certificate) = files::authority(&files::folder_of(first), isd_as)?;
    files::create_folder(&dir.join(PEERS))?;
    files::write_new(&dir.join(CA), &certificate)?;
    for (number, path) in table.trusted_files_mut().enumerate() {
        let copy = Path::new(PEERS).join(format!("{number}-{}", path.file_name().unwrap_or_default().display()));
        file::write_atomically(&dir.join(&copy), &read_bytes(path, SIZE_LIMIT)?, Access::Public, Existing::Keep)?;
        *path = copy;
    }
    Ok((AsName(isd_as), master, authority, table))
}
