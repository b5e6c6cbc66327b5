//! `fulmar notifier`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, ensure};
use fulmar_chain::signet::{MAX_DURATION, Profile, Reader, Subscription, Terms};
use fulmar_chain::{Address, Client, Mist, Tx, Wallet};
use fulmar_signet::notifier::Witness;
use fulmar_wire::{ScionSocketAddr, UnixTime};
use serde_json::{Value, json};

use super::chain::{ChainArgs, block_on, parse_address};
use crate::exit::OrBadInput;
use crate::output;

/// Offer notifications, backed by a deposit
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar notifier register --listen 1-ff00:0:111,10.0.1.1:31000 --fee '1 SUI' --deposit '10 SUI' \\
      --bond '1 SUI' --term 24h --sla 5s --window 10m --timeout 2m --witness $near --witness $other
  fulmar notifier add-witness $profile $third
  fulmar notifier show $profile --json

`fulmar run` with a [notifier] table does the work.")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    chain: ChainArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Put a profile on chain and print its id; its address and terms never change
    Register(Register),
    /// Let future subscriptions choose one more witness
    AddWitness {
        /// The profile's id
        #[arg(value_parser = parse_address)]
        profile: Address,
        /// The witness's id
        #[arg(value_parser = parse_address)]
        witness: Address,
    },
    /// Show a profile's terms, witnesses and subscriptions
    Show {
        /// The profile's id
        #[arg(value_parser = parse_address)]
        profile: Address,
    },
}

#[derive(clap::Args)]
struct Register {
    /// The SCION address that notifications come from
    #[arg(long, value_name = "ISD-AS,IP:PORT")]
    listen: ScionSocketAddr,
    /// What a recipient pays for a term
    #[arg(long, value_name = "AMOUNT")]
    fee: Mist,
    /// What the notifier stakes on each subscription
    #[arg(long, value_name = "AMOUNT")]
    deposit: Mist,
    /// What a recipient stakes on each challenge; a tenth of the deposit deters mass challenges
    #[arg(long, value_name = "AMOUNT")]
    bond: Mist,
    /// How long a subscription lasts
    #[arg(long, value_name = "TIME", value_parser = parse_millis)]
    term: u64,
    /// How soon after an event its notification passes a witness
    #[arg(long, value_name = "TIME", value_parser = parse_millis)]
    sla: u64,
    /// How long after an event it can be challenged
    #[arg(long, value_name = "TIME", value_parser = parse_millis)]
    window: u64,
    /// How long the notifier has to answer a challenge
    #[arg(long, value_name = "TIME", value_parser = parse_millis)]
    timeout: u64,
    /// A witness that recipients may choose; give two or more
    #[arg(long = "witness", value_name = "ID", required = true, value_parser = parse_address)]
    witnesses: Vec<Address>,
}

fn parse_millis(text: &str) -> Result<u64, String> {
    let millis = humantime::parse_duration(text.trim()).map_err(|error| error.to_string())?.as_millis();
    let millis = u64::try_from(millis).ok().filter(|millis| (1..=MAX_DURATION).contains(millis));
    millis.ok_or_else(|| "it must be from 1ms to 3650days".into())
}

impl Register {
    fn terms(&self) -> anyhow::Result<Terms> {
        let Self {
            listen, fee: Mist(fee), deposit: Mist(deposit), bond: Mist(bond), term, sla, window, timeout, ..
        } = *self;
        ensure!(!listen.ip.is_unspecified() && listen.port != 0, "--listen needs its address and port in full");
        ensure!(window > sla, "--window must be longer than --sla, or nothing could be challenged");
        ensure!(self.witnesses.len() <= Profile::MAX_WITNESSES, "at most {} witnesses fit", Profile::MAX_WITNESSES);
        Ok(Terms { fee, deposit, bond, term, sla, window, timeout })
    }
}

pub fn run(Args { verb, json, chain }: Args) -> anyhow::Result<()> {
    let config = chain.config()?;
    block_on(async {
        let profile = match verb {
            Verb::Show { profile } => return show(&config.client()?, profile, json).await,
            Verb::Register(args) => {
                register(args.terms().or_bad_input()?, &args, &config.wallet().or_bad_input()?).await?
            }
            Verb::AddWitness { profile, witness } => {
                let wallet = config.wallet().or_bad_input()?;
                let Profile { owner, terms, .. } = reader(wallet.client()).profile(profile).await?;
                ensure!(owner == wallet.address(), "the profile belongs to {owner}, not to {}", wallet.address());
                vet(wallet.client(), witness, terms).await?;
                add_witnesses(&wallet, profile, &[witness]).await?;
                profile
            }
        };
        if json { output::json(&json!({"profile": profile})) } else { Ok(writeln!(io::stdout(), "{profile}")?) }
    })
}

fn reader(client: &Client) -> Reader<'_> {
    Reader::new(client, client.config().signet)
}

/// Checks that a witness exists, and warns of one that does not suit the terms.
async fn vet(client: &Client, id: Address, terms: Terms) -> anyhow::Result<()> {
    let (witness, now) = (reader(client).witness(id).await?, client.now_ms().await?);
    if witness.delay <= terms.sla + Witness::MAX_GRACE {
        let risk = "so a notifier that is down for less than the SLA can miss a root";
        writeln!(io::stderr(), "warning: the delay of witness {id} is not 2 s longer than the SLA, {risk}")?;
    }
    if !witness.schedule().covers(now, now + terms.term + terms.sla) {
        let risk = "so no subscription that names it can be accepted";
        writeln!(io::stderr(), "warning: the key chains of witness {id} do not span a term, {risk}")?;
    }
    Ok(())
}

async fn register(terms: Terms, args: &Register, wallet: &Wallet) -> anyhow::Result<Address> {
    if terms.timeout <= terms.sla {
        writeln!(io::stderr(), "warning: --timeout is no longer than --sla, so a short outage can lose a dispute")?;
    }
    for &witness in &args.witnesses {
        vet(wallet.client(), witness, terms).await?;
    }
    let (ids, mut tx) = (wallet.client().config().signet, Tx::new());
    ids.calls(&mut tx).create_profile(args.listen, terms);
    let profile = ids.created::<Profile>(&wallet.send(&tx).await?)?;
    let added = add_witnesses(wallet, profile, &args.witnesses).await;
    added.with_context(|| format!("profile {profile} is made, but `fulmar notifier add-witness` must complete it"))?;
    Ok(profile)
}

async fn add_witnesses(wallet: &Wallet, profile: Address, witnesses: &[Address]) -> anyhow::Result<()> {
    let (ids, mut tx) = (wallet.client().config().signet, Tx::new());
    witnesses.iter().for_each(|&witness| ids.calls(&mut tx).add_witness(profile, witness));
    let explain = |error| ids.refusal(&error).map_or_else(|| error.into(), |code| anyhow::anyhow!("{code}"));
    wallet.send(&tx).await.map(drop).map_err(explain)
}

async fn show(client: &Client, id: Address, json: bool) -> anyhow::Result<()> {
    let profile = reader(client).profile(id).await?;
    let subscriptions = reader(client).subscriptions(&profile, 0..profile.subscriptions.size).await?;
    let Profile { owner, source, terms, witnesses, .. } = profile;
    let address = |it: &Subscription| it.addresses.last().map(|last| last.endpoint);
    if json {
        let row = |it: &Subscription| {
            json!({
                "subscription": it.id, "state": it.state, "recipient": it.recipient, "address": address(it),
                "topics": it.topics, "begin_ms": it.begin, "end_ms": it.end, "funds": it.funds, "challenges": it.open,
            })
        };
        return output::json(&json!({
            "profile": id, "owner": owner, "address": source, "terms": terms, "witnesses": witnesses,
            "subscriptions": subscriptions.iter().map(row).collect::<Value>(),
        }));
    }
    let time = |millis| humantime::format_duration(Duration::from_millis(millis)).to_string();
    let [fee, deposit, bond] = [terms.fee, terms.deposit, terms.bond].map(|mist| Mist(mist).to_string());
    let [term, sla, window, timeout] = [terms.term, terms.sla, terms.window, terms.timeout].map(time);
    writeln!(io::stdout(), "{owner} sends from {source}\n")?;
    let header = ["FEE", "DEPOSIT", "BOND", "TERM", "SLA", "WINDOW", "TIMEOUT"];
    output::table(header, [[fee, deposit, bond, term, sla, window, timeout]])?;
    writeln!(io::stdout())?;
    let rows =
        witnesses.iter().map(|it| [it.witness.to_string(), it.isd_as.to_string(), time(it.interval), time(it.delay)]);
    output::table(["WITNESS", "AS", "INTERVAL", "DELAY"], rows)?;
    writeln!(io::stdout())?;
    let row = |it: &Subscription| {
        let end = output::or_dash((it.end > 0).then(|| UnixTime::from_secs(it.end / 1000)));
        let state = format!("{:?}", it.state).to_lowercase();
        [it.id.to_string(), state, output::or_dash(address(it)), end, it.open.to_string()]
    };
    Ok(output::table(["SUBSCRIPTION", "STATE", "ADDRESS", "END", "CHALLENGES"], subscriptions.iter().map(row))?)
}
