//! `fulmar key derive` and `fulmar key fetch`.

use std::io::{self, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, anyhow, ensure};
use fulmar_keys::drkey::{AsName, Epoch, Key, KeyId, KeyKind, Protocol};
use fulmar_keys::load_master_key;
use fulmar_piskes::proto::parse_protocol;
use fulmar_wire::drkey::SecretValue;
use fulmar_wire::{HostAddr, MasterKey, UnixTime};

use crate::config::{Config, ConfigArg};
use crate::exit::OrBadInput;
use crate::output;

/// What both commands say about a key.
#[derive(clap::Args)]
struct Wanted {
    /// The DRKey protocol: a number, or scmp, guard, dns or glwp
    #[arg(long, value_name = "N", value_parser = protocol)]
    protocol: Protocol,
    /// The host in the source AS
    #[arg(long, value_name = "IP")]
    src_host: Option<IpAddr>,
    /// The host in the destination AS
    #[arg(long, value_name = "IP")]
    dst_host: Option<IpAddr>,
    /// A time in the key's epoch, in Unix seconds or UTC [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<UnixTime>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Derive {
    /// The source AS's master0.key
    #[arg(long, value_name = "FILE")]
    master: PathBuf,
    /// The AS that derives the key
    #[arg(long, value_name = "AS")]
    src_ia: AsName,
    /// The AS that fetches it
    #[arg(long, value_name = "AS")]
    dst_ia: AsName,
    #[command(flatten)]
    wanted: Wanted,
    /// Give protocols 0xF000 to 0xF0FF a secret value of their own, as Fulmar's key server does
    #[arg(long)]
    own_secret: bool,
}

#[derive(clap::Args)]
pub struct Fetch {
    #[command(flatten)]
    file: ConfigArg,
    /// The AS that derives the key [default: keys.as]
    #[arg(long, value_name = "AS")]
    src_ia: Option<AsName>,
    /// The AS that fetches it [default: keys.as]
    #[arg(long, value_name = "AS")]
    dst_ia: Option<AsName>,
    #[command(flatten)]
    wanted: Wanted,
    /// Fetch the protocol's secret value
    #[arg(long, conflicts_with_all = ["src_ia", "dst_ia", "src_host", "dst_host"])]
    secret_value: bool,
}

fn protocol(text: &str) -> anyhow::Result<Protocol> {
    parse_protocol(text).context("expected a number up to 65535, or scmp, guard, dns or glwp")
}

impl Wanted {
    fn id(&self, src: AsName, dst: AsName, now: UnixTime) -> anyhow::Result<KeyId> {
        let [src_host, dst_host] = [self.src_host, self.dst_host].map(|host| host.map(HostAddr::from));
        ensure!(
            self.protocol != Protocol::GENERIC || src_host.or(dst_host).is_none(),
            "protocol 0 has no keys for hosts; name the protocol that will use the key"
        );
        let at = self.at.unwrap_or(now);
        let epoch = Epoch::at(at);
        ensure!(at.as_secs() < epoch.end.into() && epoch.end != u32::MAX, "--at is past the last epoch, in 2106");
        Ok(KeyId { protocol: self.protocol, epoch, kind: KeyKind::between(src.0, dst.0, src_host, dst_host) })
    }

    fn print(&self, epoch: Epoch, key: &Key) -> anyhow::Result<()> {
        let key = hex::encode(key.expose());
        if self.json {
            return output::json(&serde_json::json!({"key": key, "epoch_begin": epoch.begin, "epoch_end": epoch.end}));
        }
        Ok(writeln!(io::stdout(), "{key}")?)
    }
}

pub fn derive(args: &Derive) -> anyhow::Result<()> {
    let id = args.wanted.id(args.src_ia, args.dst_ia, SystemTime::now().into()).or_bad_input()?;
    let master = load_master_key(&args.master).or_bad_input()?;
    let key = match (id.protocol.has_own_secret(), args.own_secret) {
        (true, false) => from_generic_hierarchy(&master, &id, args.dst_ia),
        _ => id.derive_from_secret(&SecretValue::derive(&master, id.protocol, id.epoch)),
    };
    args.wanted.print(id.epoch, &key)
}

/// The key as upstream issues it for any protocol that it does not know.
fn from_generic_hierarchy(master: &MasterKey, id: &KeyId, dst: AsName) -> Key {
    let level1 = SecretValue::derive(master, Protocol::GENERIC, id.epoch).level1(dst.0);
    match id.kind.hosts() {
        (None, None) => (&level1).into(),
        (None, Some(dst_host)) => (&level1.generic_as_host(id.protocol, dst_host)).into(),
        (Some(src_host), None) => (&level1.generic_host_as(id.protocol, src_host)).into(),
        (Some(src_host), Some(dst_host)) => (&level1.generic_host_as(id.protocol, src_host).host_host(dst_host)).into(),
    }
}

pub fn fetch(args: &Fetch) -> anyhow::Result<()> {
    let config = Config::load(&args.file.config)?;
    let path = || args.file.config.display().to_string();
    let keys = config.keys.as_ref().ok_or_else(|| anyhow!("[keys] is missing")).with_context(path).or_bad_input()?;
    let offset = config.agent.clock_offset;
    let [src, dst] = [args.src_ia, args.dst_ia].map(|named| named.unwrap_or(keys.isd_as));
    let mut id = args.wanted.id(src, dst, UnixTime::from(SystemTime::now()) + offset).or_bad_input()?;
    if args.secret_value {
        id.kind = KeyKind::SecretValue;
    }
    // With no stored keys, so that it shows what the source says now.
    let source = fulmar_piskes::client::open(keys, None, offset).with_context(path).or_bad_input()?;
    let key = tokio::runtime::Builder::new_current_thread().build()?.block_on(source.fetch(&id));
    args.wanted.print(id.epoch, &key.with_context(|| format!("cannot get {id}"))?)
}
