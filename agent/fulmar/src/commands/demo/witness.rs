//! An honest notifier defeats a false challenge, and a silent one loses its deposit.

use std::fs::{self, File};
use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use fulmar_chain::Mist;
use fulmar_lab::namespaces::Signal;
use serde::Serialize;
use serde_json::Value;
use toml::{Table, toml};

use super::flood::{BAD, BOLD, DIM, GOOD};
use super::gateway::wait_until;
use super::{Findings, Stage};

pub const NETWORK: &str = include_str!("witness.toml");

const MAP: &str = "
    alice ─┐          ┌─ north ─┐
           ├─ office ─┤         ├─ site ── bob
  mallory ─┘          └─ south ─┘

  Alice and Mallory sell notifications of what an oracle publishes on chain. North and south are witnesses.";

const WITNESSES: [&str; 2] = ["north", "south"];
const NOTIFIER_PORT: u16 = 31000;
const RECIPIENT_PORT: u16 = 31001;
const FEE: Mist = Mist(100_000_000);
const DEPOSIT: Mist = Mist(2_000_000_000);
const BOND: Mist = Mist(500_000_000);
const SLA: Duration = Duration::from_secs(2);
const BOBS_LINES: &str = "bob.jsonl";

#[derive(Serialize)]
pub struct Witness {
    deposit_mist: u64,
    bond_mist: u64,
    honest: Act,
    silent: Act,
}

/// What came of one event. Gains are those of the accounts on the ledger, after gas.
#[derive(Clone, Copy, Default, Serialize)]
struct Act {
    notified: bool,
    /// The stamps that the notifier had receipts for.
    proofs: u64,
    defeated: bool,
    claimed: bool,
    notifier_gain_mist: i64,
    recipient_gain_mist: i64,
}

/// A notifier's promise to Bob.
struct Promise {
    notifier: &'static str,
    topic: String,
    subscription: String,
}

pub fn play(stage: &Stage) -> anyhow::Result<Witness> {
    stage.say(MAP)?;
    stage.say(format_args!(
        "\n  {BOLD}Each witness commits to a chain of keys, and will disclose one a second.{BOLD:#}"
    ))?;
    let mut trusted = String::new();
    for witness in WITNESSES {
        let id = || text(&fulmar(stage, witness, "status")?["witness"], "id");
        wait_until("a witness to register", || stage.check_interrupt().map(|()| id().is_ok()))?;
        stage.say(format_args!("    {witness}  {DIM}{}{DIM:#}", id()?))?;
        trusted += &format!(" --witness {}", id()?);
    }

    stage.say(format_args!("\n  {BOLD}Bob subscribes to both notifiers. Each probes the witnesses first.{BOLD:#}"))?;
    let address = stage.lab.node("bob")?.scion_address(RECIPIENT_PORT).to_string();
    let output = stage.file(BOBS_LINES).display().to_string();
    start(stage, "bob", &toml! { recipient = { address = address, output = output } })?;
    let (alice, mallory) = (subscribe(stage, "alice", &trusted)?, subscribe(stage, "mallory", &trusted)?);
    for Promise { notifier, .. } in [&alice, &mallory] {
        wait_until("a notifier to accept", || {
            Ok(fulmar(stage, notifier, "status")?["notifier"]["subscriptions"].as_u64() > Some(0))
        })?;
        stage.say(format_args!("    {notifier:<7}  stakes {DEPOSIT} on telling him of each event within {SLA:?}"))?;
    }

    stage.say(format_args!("\n  {BOLD}Alice tells Bob of an event. He says that she did not.{BOLD:#}"))?;
    let honest = act(stage, &alice, |event, tell| {
        await_line(stage, &alice.subscription, &["notification", "late", "missing"])?;
        tell("Bob has the notification, stamped in XDP on its way")?;
        thread::sleep(SLA);
        fulmar(stage, "bob", &format!("recipient challenge {} {event}", alice.subscription))?;
        tell(&format!("he challenges it all the same, for a bond of {BOND}"))
    })?;

    stage.say(format_args!("\n  {BOLD}Mallory switches her notifier off.{BOLD:#}"))?;
    stage.lab.router("mallory")?.stop(Signal::SIGKILL)?;
    let silent = act(stage, &mallory, |_, tell| {
        await_line(stage, &mallory.subscription, &["challenged"])?;
        tell("Bob's agent sees it on chain, has heard nothing, and challenges")
    })?;
    stage.say("")?;
    Ok(Witness { deposit_mist: DEPOSIT.0, bond_mist: BOND.0, honest, silent })
}

/// Starts a notifier for a topic of its own, and has Bob ask for a subscription.
fn subscribe(stage: &Stage, notifier: &'static str, witnesses: &str) -> anyhow::Result<Promise> {
    let topic = text(&fulmar(stage, "oracle", "topic create")?, "topic")?;
    let listen = stage.lab.node(notifier)?.scion_address(NOTIFIER_PORT).to_string();
    let money = format!("--fee {}MIST --deposit {}MIST --bond {}MIST", FEE.0, DEPOSIT.0, BOND.0);
    let times = format!("--term 10m --sla {SLA:?} --window 1m --timeout 3s");
    let register = format!("notifier register --listen {listen} {money} {times}{witnesses}");
    let profile = text(&fulmar(stage, notifier, &register)?, "profile")?;
    let request = format!("recipient subscribe {profile} --topic {topic}{witnesses}");

    let (topics, paths) = (vec![topic.clone()], stage.file("paths").display().to_string());
    start(
        stage,
        notifier,
        &toml! { notifier = { listen = listen, profile = profile, topics = topics, paths = paths } },
    )?;
    Ok(Promise { notifier, topic, subscription: text(&fulmar(stage, "bob", &request)?, "subscription")? })
}

/// Publishes an event, lets `challenge` lead up to Bob's challenge, and waits for the contract's verdict.
fn act(
    stage: &Stage,
    Promise { notifier, topic, subscription }: &Promise,
    challenge: impl FnOnce(&str, &dyn Fn(&str) -> anyhow::Result<()>) -> anyhow::Result<()>,
) -> anyhow::Result<Act> {
    let balance = |node| fulmar(stage, node, "account show")?["balance"].as_i64().context("an account has no balance");
    let stored =
        || fulmar(stage, notifier, "status").ok().and_then(|it| it["notifier"]["proofs"].as_u64()).unwrap_or(0);
    let before = (balance(notifier)?, balance("bob")?, stored());

    let event = text(&fulmar(stage, "oracle", &format!("topic publish {topic} price=42"))?, "event")?;
    let published = Instant::now();
    let tell = |what: &str| {
        Ok(stage.say(format_args!("    {DIM}{:>4.1} s{DIM:#}  {what}", published.elapsed().as_secs_f64()))?)
    };
    tell("the oracle publishes price=42")?;
    challenge(&event, &tell)?;
    await_line(stage, subscription, &["defeated", "claimed"])?;

    let act = Act {
        notified: has_line(stage, subscription, &["notification"]),
        proofs: stored().saturating_sub(before.2),
        defeated: has_line(stage, subscription, &["defeated"]),
        claimed: has_line(stage, subscription, &["claimed"]),
        notifier_gain_mist: balance(notifier)? - before.0,
        recipient_gain_mist: balance("bob")? - before.1,
    };
    tell(&if act.defeated {
        format!("{GOOD}the key is out, and the contract verifies her stamp: she keeps her deposit{GOOD:#}")
    } else {
        format!("{BAD}she has no stamp to show by the deadline: Bob claims her deposit{BAD:#}")
    })?;
    let [hers, his] = [act.notifier_gain_mist, act.recipient_gain_mist].map(|mist| mist as f64 / 1e9);
    stage.say(format_args!(
        "            {DIM}accounts, after gas: {notifier} {hers:+.2} SUI, bob {his:+.2} SUI{DIM:#}"
    ))?;
    Ok(act)
}

/// Runs a command, whose words have no spaces, with a node's configuration and so its account.
fn fulmar(stage: &Stage, node: &str, words: &str) -> anyhow::Result<Value> {
    stage.ask(stage.fulmar(node)?.args(words.split(' ')).args(["--json", "--config"]).arg(stage.lab.config(node)?))
}

fn text(answer: &Value, key: &str) -> anyhow::Result<String> {
    answer[key].as_str().map(str::to_owned).with_context(|| format!("there is no {key} in {answer}"))
}

/// Gives a host a role, and starts its agent.
fn start(stage: &Stage, host: &str, role: &Table) -> anyhow::Result<()> {
    write!(File::options().append(true).open(stage.lab.config(host)?)?, "\n{role}")?;
    stage.start_agent(host)
}

/// Whether Bob's agent has written a line of one of these kinds about a subscription.
fn has_line(stage: &Stage, subscription: &str, kinds: &[&str]) -> bool {
    let lines = fs::read_to_string(stage.file(BOBS_LINES)).unwrap_or_default();
    let mut lines = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.any(|line| line["subscription"] == subscription && kinds.iter().any(|kind| line["kind"] == *kind))
}

fn await_line(stage: &Stage, subscription: &str, kinds: &[&str]) -> anyhow::Result<()> {
    wait_until(&format!("Bob's agent to report the event as {}", kinds.join(" or ")), || {
        stage.check_interrupt().map(|()| has_line(stage, subscription, kinds))
    })
}

impl Findings for Witness {
    fn shortfall(&self) -> Option<String> {
        let Self { honest, silent, deposit_mist, .. } = self;
        if !honest.notified {
            Some("Alice's notification did not arrive in time, so Bob's challenge was not false".into())
        } else if !honest.defeated || honest.notifier_gain_mist <= 0 {
            Some("Alice did not win Bob's bond; try again when the machine is less busy".into())
        } else if silent.notified || !silent.claimed || silent.recipient_gain_mist < *deposit_mist as i64 {
            Some("Bob did not win Mallory's deposit".into())
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_demo_fails_unless_both_verdicts_moved_the_money() {
        let honest = Act { notified: true, defeated: true, notifier_gain_mist: 4, ..Act::default() };
        let silent = Act { claimed: true, recipient_gain_mist: 21, ..Act::default() };
        let shortfall = |honest, silent| Witness { deposit_mist: 20, bond_mist: 5, honest, silent }.shortfall();
        assert_eq!(shortfall(honest, silent), None);
        assert!(shortfall(Act { notified: false, ..honest }, silent).unwrap().contains("was not false"));
        assert!(shortfall(Act { notifier_gain_mist: -1, ..honest }, silent).unwrap().contains("Bob's bond"));
        assert!(shortfall(honest, Act { recipient_gain_mist: 19, ..silent }).unwrap().contains("Mallory's deposit"));
    }
}
