//! `fulmar account`.

use std::io::{self, Write};

use anyhow::anyhow;
use fulmar_chain::{Account, Address, Config, Keystore, Mist, Settled, Tx};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::chain::{ChainArgs, block_on, parse_address};
use crate::exit::OrBadInput;
use crate::output;

/// Make, show and fund a Sui account, and pay from it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar account new
  fulmar account fund
  fulmar account show --config /etc/fulmar/fulmar.toml --json
  fulmar account send --to \"$ADDRESS\" --amount 1.5sui")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print one JSON object, with amounts in MIST
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    chain: ChainArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key, add it to the keystore, and print its address
    New {
        /// Add it even if the keystore has keys; commands then need --address or chain.address
        #[arg(long)]
        another: bool,
    },
    /// Show the account's address and balance
    Show {
        /// Print only the address, without asking the chain
        #[arg(long)]
        offline: bool,
    },
    /// Get coins from the faucet of a local or test network
    Fund {
        /// The faucet [default: chain.faucet, or a node on this machine]
        #[arg(long, value_name = "URL")]
        faucet: Option<String>,
    },
    /// Pay another account; run again after an interruption, it finishes that payment and makes no second one
    Send(Payment),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::Args)]
struct Payment {
    /// The recipient
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    to: Address,
    /// How much, such as 1.5sui or "2000 MIST"
    #[arg(long)]
    amount: Mist,
}

pub fn run(Args { action, json, chain }: Args) -> anyhow::Result<()> {
    let config = chain.config()?;
    match action {
        Action::New { another } => new(&config, another, json),
        Action::Show { offline: true } => print_address(&config.account().or_bad_input()?, json),
        Action::Show { offline: false } => block_on(show(&config, json)),
        Action::Fund { faucet } => block_on(fund(&Config { faucet: faucet.or(config.faucet), ..config }, json)),
        Action::Send(payment) => block_on(send(&config, payment, json)),
    }
}

fn print_address(account: &Account, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&json!({"address": account.address(), "scheme": account.scheme()}));
    }
    Ok(writeln!(io::stdout(), "{}", account.address())?)
}

fn new(config: &Config, another: bool, json: bool) -> anyhow::Result<()> {
    let path = config.keystore_path().or_bad_input()?;
    // A second key would stop every role that relies on there being one.
    if let [first, ..] = Keystore::load(&path).or_bad_input()?.accounts()
        && !another
    {
        let (path, address) = (path.display(), first.address());
        return Err(anyhow!("{path} already has the account {address}; use that, or add --another")).or_bad_input();
    }
    let account = Account::generate()?;
    Keystore::add(&path, &account)?;
    eprintln!("The key is in {}. Back it up: it is the only way to this account's money.", path.display());
    print_address(&account, json)
}

async fn show(config: &Config, json: bool) -> anyhow::Result<()> {
    let account = config.account().or_bad_input()?;
    let (address, scheme) = (account.address(), account.scheme());
    let balance = config.client().or_bad_input()?.balance(address).await?;
    if json {
        return output::json(&json!({"address": address, "scheme": scheme, "balance": balance}));
    }
    let row = [address.to_string(), scheme.to_owned(), Mist(balance).to_string()];
    Ok(output::table(["ADDRESS", "SCHEME", "BALANCE"], [row])?)
}

async fn fund(config: &Config, json: bool) -> anyhow::Result<()> {
    let (address, client) = (config.account().or_bad_input()?.address(), config.client().or_bad_input()?);
    let received = client.fund(address).await?;
    let balance = client.balance(address).await?;
    if json {
        return output::json(&json!({"address": address, "received": received, "balance": balance}));
    }
    Ok(writeln!(io::stdout(), "{address} received {}, and has {}", Mist(received), Mist(balance))?)
}

async fn send(config: &Config, payment: Payment, json: bool) -> anyhow::Result<()> {
    if payment.amount.0 == 0 {
        return Err(anyhow!("--amount must be above zero")).or_bad_input();
    }
    let journal = config.wallet().or_bad_input()?.journal::<Payment>("account send");
    for earlier in journal.recover().await? {
        let Payment { to, amount } = earlier.record;
        match &earlier.outcome {
            Ok(_) if earlier.record == payment => {
                eprintln!("An interrupted run made this payment, so it is not made again.");
                return report(earlier, true, json);
            }
            Ok(_) => eprintln!("An interrupted run sent {amount} to {to} in transaction {}.", earlier.digest),
            Err(failure) => eprintln!("An interrupted run did not send {amount} to {to}: {failure}."),
        }
        earlier.acknowledge()?;
    }
    let mut tx = Tx::new();
    let coin = tx.coin(payment.amount.0);
    tx.transfer(vec![coin], payment.to);
    report(journal.send(&tx, payment).await?, false, json)
}

/// Prints before it acknowledges: a payment that the user was not told of must not be made again.
fn report(settled: Settled<Payment>, resumed: bool, json: bool) -> anyhow::Result<()> {
    let (Payment { to, amount }, digest, outcome) = (settled.record, settled.digest, settled.outcome.clone());
    match &outcome {
        Ok(receipt) if json => output::json(
            &json!({"to": to, "amount": amount.0, "gas": receipt.gas, "transaction": digest, "resumed": resumed}),
        )?,
        Ok(_) => writeln!(io::stdout(), "sent {amount} to {to} in transaction {digest}")?,
        Err(_) => {}
    }
    settled.acknowledge()?;
    Ok(outcome.map(drop)?)
}
