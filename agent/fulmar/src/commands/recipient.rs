//! `fulmar recipient`.

use std::time::Duration;

use anyhow::{Context, bail};
use fulmar_chain::signet::State;
use fulmar_chain::{Address, Client, Mist, Wallet};
use fulmar_signet::recipient::{Order, Recipient, Summary};
use fulmar_wire::UnixTime;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::chain::{block_on, parse_address};
use crate::config::Config;
use crate::exit::OrBadInput;
use crate::output;

const POLL: Duration = Duration::from_millis(200);

/// Subscribe to notifications, and hold a notifier to its promise
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar recipient subscribe $PROFILE --topic $TOPIC --witness $WITNESS --max-fee '1 SUI' --wait 5m
  fulmar recipient list --json
  fulmar recipient move $SUBSCRIPTION
  fulmar recipient challenge $SUBSCRIPTION $EVENT")]
pub struct Args {
    /// A TOML file with [recipient] and [chain]
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        env = "FULMAR_CONFIG",
        default_value = "/etc/fulmar/fulmar.toml"
    )]
    config: std::path::PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Pay a profile's fee and ask for a subscription
    Subscribe(Subscribe),
    /// List the subscriptions
    List,
    /// Take back the fee of a subscription that has not been accepted
    Retract(Which),
    /// Ask the notifier to send to recipient.address from now on
    Move(Which),
    /// Follow a subscription that the account made from another state folder
    Follow(Which),
    /// Stake the bond on the notifier having no proof for an event; the agent does so by itself
    Challenge(Case),
    /// Take the deposit over an unanswered challenge; the agent does so by itself
    Claim(Case),
}

#[derive(clap::Args)]
struct Subscribe {
    /// The notifier's profile
    #[arg(value_parser = parse_address)]
    profile: Address,
    /// A topic to be told of, up to 16 times
    #[arg(long, required = true, value_name = "ID", value_parser = parse_address)]
    topic: Vec<Address>,
    /// One of the profile's witnesses that you trust, up to 4 times
    #[arg(long, required = true, value_name = "ID", value_parser = parse_address)]
    witness: Vec<Address>,
    /// Refuse a higher fee, such as "1 SUI"
    #[arg(long, value_name = "AMOUNT")]
    max_fee: Option<Mist>,
    /// Pay even while an equal subscription runs, to renew it
    #[arg(long)]
    again: bool,
    /// Wait this long for the notifier to accept, and fail if it has not
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
}

#[derive(clap::Args)]
struct Which {
    /// The subscription's id
    #[arg(value_parser = parse_address)]
    subscription: Address,
}

#[derive(clap::Args)]
struct Case {
    #[command(flatten)]
    which: Which,
    /// The event's id
    #[arg(value_parser = parse_address)]
    event: Address,
}

pub fn run(Args { config: path, json, verb }: Args) -> anyhow::Result<()> {
    let config = Config::load(&path)?;
    let missing = || format!("{}: there is no [recipient]; add that table with an address", path.display());
    let settings = config.recipient.as_ref().with_context(missing).or_bad_input()?;
    settings.validate().with_context(|| path.display().to_string()).or_bad_input()?;
    let recipient = Recipient::open(settings, &config.agent.state_dir)?;
    block_on(async {
        let wallet = &config.chain().wallet().or_bad_input()?;
        let (id, outcome) = match verb {
            Verb::List => {
                let list = recipient.list(wallet.client()).await?;
                return if json { output::json(&list) } else { table(&list) };
            }
            Verb::Subscribe(args) => (subscribe(&recipient, wallet, args).await?, Ok(())),
            Verb::Retract(Which { subscription: id }) => (id, recipient.retract(wallet, id).await),
            Verb::Move(Which { subscription: id }) => (id, recipient.move_here(wallet, id).await),
            Verb::Follow(Which { subscription: id }) => (id, recipient.follow(wallet, id).await),
            Verb::Challenge(Case { which: Which { subscription: id }, event }) => {
                (id, recipient.challenge(wallet, id, event).await)
            }
            Verb::Claim(Case { which: Which { subscription: id }, event }) => {
                (id, recipient.claim(wallet, id, event).await)
            }
        };
        outcome?;
        let summary = recipient.summary(wallet.client(), id).await?;
        if json { output::json(&summary) } else { table(&[summary]) }
    })
}

async fn subscribe(recipient: &Recipient, wallet: &Wallet, args: Subscribe) -> anyhow::Result<Address> {
    let Subscribe { profile, topic, witness, max_fee, again, wait } = args;
    let (topics, witnesses) = (topic.into_iter().collect(), witness.into_iter().collect());
    let id = recipient.subscribe(wallet, &Order { profile, topics, witnesses, max_fee, again }).await?;
    if let Some(wait) = wait {
        await_acceptance(recipient, wallet.client(), id, wait).await?;
    }
    Ok(id)
}

async fn await_acceptance(recipient: &Recipient, client: &Client, id: Address, wait: Duration) -> anyhow::Result<()> {
    let start = Instant::now();
    loop {
        match recipient.summary(client, id).await?.state {
            State::Pending if start.elapsed() < wait => sleep(POLL).await,
            State::Pending => {
                bail!("the notifier has not accepted yet; `fulmar recipient retract {id}` refunds the fee")
            }
            State::Retracted => bail!("subscription {id} was retracted"),
            _ => return Ok(()),
        }
    }
}

fn table(list: &[Summary]) -> anyhow::Result<()> {
    let row = |summary: &Summary| {
        let moving = summary.proposed.map(|address| format!(" -> {address}")).unwrap_or_default();
        [
            summary.subscription.to_string(),
            json!(summary.state).as_str().unwrap_or_default().to_owned(),
            output::or_dash(summary.address) + &moving,
            output::or_dash((summary.end_ms > 0).then(|| UnixTime::from_secs(summary.end_ms / 1000))),
            Mist(summary.terms.deposit).to_string(),
            summary.open_challenges.to_string(),
            summary.defeated_challenges.to_string(),
        ]
    };
    Ok(output::table(["SUBSCRIPTION", "STATE", "ADDRESS", "END", "DEPOSIT", "OPEN", "DEFEATED"], list.iter().map(row))?)
}
