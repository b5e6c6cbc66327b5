//! `fulmar key-server`.

mod enrol;
mod files;
mod init;
mod renew;
mod trust;

use std::time::{Duration, SystemTime};

use anyhow::ensure;
use fulmar_keys::pki::Validity;
use fulmar_wire::UnixTime;
use ipnet::IpNet;

const DAY: Duration = Duration::from_secs(86_400);
/// An authority lasts this long, and nothing that it signs lasts longer.
const LONGEST_LIFE: Duration = Duration::from_secs(30 * 365 * 86_400);

/// Set up a key server, its peers and its clients
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar key-server init --dir /etc/fulmar --as 64496 --prefix 192.0.2.0/24 --address 192.0.2.53:30260
  fulmar key-server trust --as 64497 --ca their-ca.pem --server 198.51.100.53:30260
  fulmar key-server enrol dns1 --protocol guard --out dns1")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Write a key server's master key, certificates and configuration
    Init(init::Args),
    /// Trust another AS's key servers
    Trust(trust::Args),
    /// Give a guard, a middlebox or a host a certificate, and list it at the key servers
    #[command(alias = "enroll")]
    Enrol(enrol::Args),
    /// Give a key server a new certificate for the same key
    Renew(renew::Args),
}

pub fn run(Args { verb }: Args) -> anyhow::Result<()> {
    match verb {
        Verb::Init(args) => init::run(&args),
        Verb::Trust(args) => trust::run(args),
        Verb::Enrol(args) => enrol::run(&args),
        Verb::Renew(args) => renew::run(&args),
    }
}

/// The `--valid-for` option.
#[derive(clap::Args)]
struct Lifetime {
    /// How long the certificate lasts
    #[arg(long, value_name = "DURATION", default_value = "5years", value_parser = lifetime)]
    valid_for: Duration,
}

impl Lifetime {
    /// It starts in the past, for machines whose clocks are behind.
    fn validity(&self) -> Validity {
        let now = UnixTime::from_secs(UnixTime::from(SystemTime::now()).as_secs());
        now - 2 * DAY..=now + self.valid_for
    }
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!((Duration::from_secs(1)..=LONGEST_LIFE).contains(&duration), "it must be from 1s to 29years");
    Ok(duration)
}

fn prefix(text: &str) -> anyhow::Result<IpNet> {
    let prefix: IpNet = text.parse()?;
    ensure!(prefix.trunc() == prefix, "it has host bits; write {}", prefix.trunc());
    Ok(prefix)
}

fn address(text: &str) -> anyhow::Result<String> {
    ensure!(fulmar_piskes::client::is_host_and_port(text), "expected HOST:PORT, like 192.0.2.53:30260");
    Ok(text.to_owned())
}
