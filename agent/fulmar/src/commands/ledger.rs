//! `fulmar ledger`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use fulmar_chain::Address;
use fulmar_keys::file;
use fulmar_ledger::{Error, Ledger, Options, Time, Tls};
use fulmar_wire::ClockOffset;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::chain::{block_on, parse_address};
use crate::exit::OrBadInput;
use crate::output;

const PEM_LIMIT: u64 = 1 << 20;
const LONGEST_FINALITY: Duration = Duration::from_secs(60);

/// Serve a local stand-in for a Sui node, with Fulmar's packages and a faucet
///
/// Prints its URL once it is ready, and runs until it is interrupted. Anybody who can reach it can
/// take coins from its faucet.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar ledger --store ledger.db --admin \"$(fulmar account new)\"
  fulmar ledger --store ledger.db --listen 10.0.0.1:9000 --tls-cert cert.pem --tls-key key.pem
  fulmar ledger --store ledger.db --finality 400ms --clock-offset -5s")]
pub struct Args {
    /// The SQLite file, which is made if it is missing
    #[arg(long, value_name = "FILE")]
    store: PathBuf,
    /// Where to serve Sui's gRPC API and the faucet; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9000")]
    listen: SocketAddr,
    /// Who may set the trust roots; needed when the store is made, and fixed from then on
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    admin: Option<Address>,
    /// Add this to the chain's clock, which never goes back
    #[arg(long, value_name = "OFFSET", default_value = "0s", allow_hyphen_values = true)]
    clock_offset: ClockOffset,
    /// Take this long over each transaction, as consensus would; at most 1m
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_finality)]
    finality: Duration,
    /// Serve over TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Print the URL, the chain's id, its admin and its latest checkpoint as JSON
    #[arg(long)]
    json: bool,
}

fn parse_finality(text: &str) -> anyhow::Result<Duration> {
    let finality = humantime::parse_duration(text)?;
    anyhow::ensure!(finality <= LONGEST_FINALITY, "it is over the limit of 1m");
    Ok(finality)
}

fn read_pem(path: &Path) -> anyhow::Result<Vec<u8>> {
    file::read_text(path, PEM_LIMIT).map(String::into_bytes).or_bad_input()
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let tls_files = args.tls_cert.zip(args.tls_key);
    let tls = match &tls_files {
        Some((certificate, key)) => Some(Tls { certificate: read_pem(certificate)?, key: read_pem(key)? }),
        None => None,
    };
    let options = Options {
        listen: args.listen,
        store: Some(args.store),
        admin: args.admin.unwrap_or(Address::ZERO),
        time: Time::System { offset_ms: args.clock_offset.as_nanos() / 1_000_000 },
        finality: args.finality,
        tls,
        ..Options::default()
    };
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let ledger = match (Ledger::spawn(options), tls_files) {
            (started @ Err(Error::Tls(_)), Some((certificate, key))) => {
                started.context(format!("{} and {}", certificate.display(), key.display())).or_bad_input()
            }
            (started @ Err(Error::NotAStore(_) | Error::OtherAdmin(_)), _) => started.or_bad_input(),
            (started, _) => started.map_err(Into::into),
        }?;
        announce(&ledger, args.json)?;
        tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    })
}

fn announce(ledger: &Ledger, as_json: bool) -> anyhow::Result<()> {
    let chain = ledger.chain();
    let (id, admin, checkpoint) = (chain.id(), chain.admin(), chain.height());
    tracing::info!(url = %ledger.url(), chain = %id, %admin, checkpoint, "the ledger is serving");
    if admin == Address::ZERO {
        tracing::warn!("this store has no admin, so no AS can register; for a market, make a new one with --admin");
    }
    if !ledger.address().ip().is_loopback() {
        tracing::warn!("anybody who can reach this address can take coins from the faucet");
    }
    if as_json {
        output::json(&json!({"url": ledger.url(), "chain": id, "admin": admin, "checkpoint": checkpoint}))
    } else {
        Ok(writeln!(io::stdout(), "{}", ledger.url())?)
    }
}
