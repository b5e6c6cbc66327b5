//! `fulmar roots`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use fulmar_chain::hummingbird::Reader;
use fulmar_chain::hummingbird::registration::{MAX_ROOTS, Root, date, load_roots, refusal};
use fulmar_chain::{Config, Tx};
use fulmar_wire::IsdAs;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::chain::{ChainArgs, block_on};
use crate::exit::OrBadInput;
use crate::output;

/// Set or show the trust roots under which ASes register on the market
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar roots set ISD1-B1-S1.trc ISD2-B1-S3.trc --keystore admin.keystore
  fulmar roots set old-root.crt new-root.crt
  fulmar roots show --json")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Replace the roots of each ISD that the files speak of
    ///
    /// The account must hold the package's RootCap. An AS that has registered stays so until its certificate ends. A
    /// TRC's signatures are not checked: verify it first with `scion-pki trc verify`.
    #[command(after_help = "Example:\n  fulmar roots set ISD1-B1-S1.trc --keystore admin.keystore")]
    Set {
        /// A TRC in PEM or DER, or root certificates in PEM
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        common: Common,
    },
    /// Remove an ISD's roots, so that none of its ASes can register or renew
    #[command(after_help = "Example:\n  fulmar roots remove 2 --keystore admin.keystore")]
    Remove {
        /// The ISD's number
        isd: u16,
        #[command(flatten)]
        common: Common,
    },
    /// List the roots of every ISD
    #[command(after_help = "Example:\n  fulmar roots show --url http://127.0.0.1:9000")]
    Show(Common),
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    chain: ChainArgs,
    /// Print the roots as JSON
    #[arg(long)]
    json: bool,
}

/// Root certificates in DER, by ISD.
type ByIsd = BTreeMap<u16, Vec<Vec<u8>>>;

#[derive(Serialize)]
struct Row {
    isd: u16,
    isd_as: IsdAs,
    not_before: String,
    not_after: String,
    sha256: String,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (changes, common) = match args.action {
        Action::Set { files, common } => (read(&files).or_bad_input()?, common),
        Action::Remove { isd, common } => (ByIsd::from([(isd, Vec::new())]), common),
        Action::Show(common) => (ByIsd::new(), common),
    };
    let config = common.chain.config()?;
    let roots = block_on(async {
        if !changes.is_empty() {
            replace(&config, &changes).await?;
        }
        Ok(Reader::new(&config.client().or_bad_input()?, config.hummingbird).roots().await?)
    })?;
    print(roots, common.json)
}

fn read(files: &[PathBuf]) -> anyhow::Result<ByIsd> {
    let mut by_isd = ByIsd::new();
    for file in files {
        let roots = load_roots(file)?;
        if roots.unverifiable > 0 {
            eprintln!(
                "{}: leaving out {} of its roots, since Sui can verify only P-256 with SHA-256",
                file.display(),
                roots.unverifiable
            );
        }
        for root in roots.usable {
            let isd = root.isd_as.isd();
            let list = by_isd.entry(isd).or_default();
            if !list.contains(&root.der) {
                list.push(root.der);
            }
            anyhow::ensure!(list.len() <= MAX_ROOTS, "ISD {isd} has more than the limit of {MAX_ROOTS} roots");
        }
    }
    Ok(by_isd)
}

/// Changes all ISDs in one transaction.
async fn replace(config: &Config, changes: &ByIsd) -> anyhow::Result<()> {
    let (wallet, deployment) = (config.wallet().or_bad_input()?, config.hummingbird);
    let address = wallet.address();
    let cap = Reader::new(wallet.client(), deployment).root_cap(address).await?.ok_or_else(|| {
        anyhow!(
            "{address} does not hold the RootCap; use the account that published the package, or a ledger's --admin"
        )
    })?;
    let mut tx = Tx::new();
    for (&isd, roots) in changes {
        deployment.calls(&mut tx).set_roots(cap.id, isd, roots);
    }
    wallet.send(&tx).await.map_err(|error| refusal(error, deployment))?;
    Ok(())
}

fn print(roots: Vec<(u16, Vec<Vec<u8>>)>, json: bool) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    for (isd, list) in roots {
        for der in list {
            let Root { isd_as, not_before, not_after, der } =
                Root::new(der).with_context(|| format!("cannot read a root of ISD {isd}"))?;
            let sha256 = hex::encode(Sha256::digest(der));
            rows.push(Row { isd, isd_as, not_before: date(not_before), not_after: date(not_after), sha256 });
        }
    }
    if json {
        return output::json(&rows);
    }
    if rows.is_empty() {
        return Ok(writeln!(io::stdout(), "No ISD has roots. Set them with `fulmar roots set FILE`.")?);
    }
    let cells = |row: Row| [row.isd.to_string(), row.isd_as.to_string(), row.not_before, row.not_after, row.sha256];
    Ok(output::table(["ISD", "HELD BY", "VALID FROM", "VALID UNTIL", "SHA-256"], rows.into_iter().map(cells))?)
}
