//! Buying a long path: what the transaction uses of Sui's limits, and how long the buyer waits.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use fulmar_chain::Account;
use fulmar_chain::hummingbird::Reader;
use fulmar_hummingbird::buying::{Buyer, HopState};
use fulmar_ledger::{Ledger, Options};
use serde::Serialize;
use serde_json::{Value, json};
use sui_sdk_types::{IdOperation, TransactionKind};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::median;
use crate::stock::{IDS, Stock, funded};

const HOPS: u64 = 16;
/// Purchases of each length in a round.
const TURNS: usize = 5;

/// What a transaction used.
#[derive(Debug, Serialize)]
pub struct Size {
    bytes: usize,
    commands: usize,
    events: usize,
    new_objects: usize,
    field_loads: usize,
}

pub async fn size() -> Result<Size> {
    let (folder, admin) = (tempfile::tempdir()?, Account::generate()?);
    let ledger = Ledger::start(Options { admin: admin.address(), ..Options::default() }).await?;
    let stock = Stock::list(&ledger.url(), admin, HOPS, folder.path()).await?;
    let wallet = funded(&ledger.url(), Account::generate()?, folder.path()).await?;
    let buyer = Buyer::new(wallet.clone(), IDS, folder.path(), folder.path());

    let quote = buyer.quote(&stock.order(&stock.hops, 0)).await?;
    let receipt = wallet.send(&quote.transaction(IDS, Some(&[7; 32]))).await?;
    for hop in &stock.hops {
        ensure!(Reader::new(wallet.client(), IDS).inbox(hop.isd_as).await?.len() == 1, "{hop} was not redeemed");
    }
    let executed = ledger.chain().transaction(receipt.digest)?.context("the ledger has lost the purchase")?;
    let changes = executed.effects.changed_objects.iter();
    let TransactionKind::ProgrammableTransaction(program) = &executed.transaction.kind else {
        bail!("the purchase has no commands");
    };
    Ok(Size {
        bytes: bcs::serialized_size(&(&executed.transaction, &executed.signatures))?,
        commands: program.commands.len(),
        events: executed.events.len(),
        new_objects: changes.filter(|change| change.id_operation == IdOperation::Created).count(),
        field_loads: executed.field_loads,
    })
}

/// Starts `fulmar ledger` on the store in `folder`, and returns its URL.
async fn serve(fulmar: &Path, folder: &Path, arguments: [&str; 2]) -> Result<(Child, String)> {
    let mut ledger = (Command::new(fulmar).args(["ledger", "--listen", "127.0.0.1:0"]).args(arguments))
        .arg("--store")
        .arg(folder.join("ledger.sqlite"))
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot run {}", fulmar.display()))?;
    let output = BufReader::new(ledger.stdout.as_mut().context("the ledger has no output")?);
    let url = output.lines().next_line().await?.context("the ledger did not start")?;
    Ok((ledger, url))
}

/// Times [`Buyer::buy`], from before it reads the market until the purchase is final and on the buyer's disk.
pub async fn time(fulmar: &Path, finality: &str, rounds: usize) -> Result<Value> {
    let (folder, admin) = (tempfile::tempdir()?, Account::generate()?);
    let folder = folder.path();
    // The shelves are filled without the delay.
    let (mut ledger, url) = serve(fulmar, folder, ["--admin", &admin.address().to_string()]).await?;
    let stock = Stock::list(&url, admin, 1 + HOPS, folder).await?;
    ledger.kill().await?;
    let (mut ledger, url) = serve(fulmar, folder, ["--finality", finality]).await?;
    let wallet = funded(&url, Account::generate()?, folder).await?;

    // The paths share no AS, so their shelves grow alike. The first turn only warms up.
    let paths = <[_; 2]>::from(stock.hops.split_at(1));
    let mut turns = Vec::new();
    for turn in 0..=rounds * TURNS {
        let mut times = [0.0; 2];
        for (hops, milliseconds) in paths.into_iter().zip(&mut times) {
            let state = tempfile::tempdir_in(folder)?;
            let buyer = Buyer::new(wallet.clone(), IDS, state.path(), state.path());
            let order = stock.order(hops, turn as u64);
            let began = Instant::now();
            let purchase = buyer.buy("measured", &order, u64::MAX).await?;
            *milliseconds = began.elapsed().as_secs_f64() * 1e3;
            let redeemed = purchase.hops.iter().filter(|hop| hop.state == HopState::Waiting && hop.request.is_some());
            ensure!(redeemed.count() == hops.len(), "a hop was not redeemed");
        }
        turns.push(times);
    }
    ledger.kill().await?;
    let turns = turns[1..].iter();
    Ok(json!({
        "one_hop_ms": median(turns.clone().map(|&[short, _]| short)),
        "sixteen_hops_ms": median(turns.clone().map(|&[_, long]| long)),
        "ratio": median(turns.map(|[short, long]| long / short)),
    }))
}

#[cfg(test)]
mod tests {
    use fulmar_ledger::limits;

    use super::*;

    #[tokio::test]
    async fn sixteen_hops_take_at_most_a_quarter_of_each_of_suis_limits() {
        let size = size().await.unwrap();
        let used = [
            (size.bytes, limits::TRANSACTION_SIZE),
            (size.commands, limits::COMMANDS),
            (size.events, limits::EVENTS),
            (size.new_objects, limits::NEW_OBJECTS),
            (size.field_loads, limits::FIELD_LOADS),
        ];
        // No hop can do without one of each.
        assert!(used.iter().all(|&(used, limit)| (HOPS as usize..=limit / 4).contains(&used)), "{size:?}");
    }
}
