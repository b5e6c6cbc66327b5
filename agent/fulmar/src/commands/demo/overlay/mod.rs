//! A STREAM payment between two reference connectors stalls when their direct path fails, and completes over relays that
//! fail or drop it.

mod connectors;
mod relays;

use std::time::Duration;

use fulmar_lab::namespaces::PlainAs;
use serde::Serialize;

use super::flood::{BAD, BOLD, GOOD};
use super::{Findings, Stage};
use connectors::{Outcome, Payment};

const MAP: &str = "
             ┌── mallory ──┐
             ├─── north ───┤
     alice ──┤             ├── bob
             ├─── south ───┤
             └─── west ────┘

  Alice and Bob each run an unmodified ilp-connector. She pays him 100,000 drops in 1,000 packets.";

const HOSTS: [&str; 6] = ["alice", "bob", "mallory", "north", "south", "west"];
const AMOUNT: u64 = 100_000;
/// A payment that makes no progress for this long has stalled. Over the overlay it gets longer, for a busy machine.
const STALL: Duration = Duration::from_secs(3);

#[derive(Serialize)]
pub struct Overlay {
    amount: u64,
    direct: Outcome,
    overlay: Outcome,
    /// The messages that Mallory's relay got, and did not pass on.
    dropped: u64,
    /// Prepares that Alice's adapter sent again, and copies that Bob's kept from his connector.
    resent: u64,
    repeated: u64,
}

pub fn network() -> anyhow::Result<Vec<PlainAs>> {
    let plain = |(number, name): (u8, &str)| {
        Ok(PlainAs {
            name: format!("as{number}").try_into()?,
            isd_as: format!("0-{}", 64495 + u32::from(number)).parse()?,
            router: format!("10.0.{number}.1/24").parse()?,
            hosts: vec![(name.to_owned().try_into()?, [10, 0, number, 2].into())],
        })
    };
    (1..).zip(HOSTS).map(plain).collect()
}

pub fn play(stage: &Stage) -> anyhow::Result<Overlay> {
    connectors::check()?;
    stage.say(MAP)?;
    stage.say(format_args!("\n  {BOLD}The connectors peer directly.{BOLD:#}"))?;
    let bob = stage.lab.node("bob")?.ip;
    let server = format!(r#"{{"server": "btp+ws://:demo@{bob}:7000"}}"#);
    let mut payment = Payment::start(stage, [&server, r#"{"listener": {"secret": "demo", "port": 7000}}"#], AMOUNT)?;
    payment.reach(AMOUNT / 4)?;
    stage.say("    At a quarter, the route from Alice to Bob is black-holed, as by a hijack.")?;
    stage.run(stage.lab.command("alice", "ip")?.args(["route", "add", "blackhole", &bob.to_string()]))?;
    let direct = payment.finish(STALL)?;
    show(stage, &direct)?;

    stage.say(format_args!(
        "\n  {BOLD}They peer through the overlay, over two paths. The route stays black-holed.{BOLD:#}"
    ))?;
    let mut agents = relays::start(stage)?;
    stage.say(
        "    Mallory has the lightest path. Her relay keeps its links up, and drops every packet of the payment.",
    )?;
    let adapter = format!(r#"{{"server": "btp+ws://:{}@{}"}}"#, relays::TOKEN, relays::ADAPTER);
    let mut payment = Payment::start(stage, [&adapter, &adapter], AMOUNT)?;
    for (share, when, name) in [(4, "a quarter", "north"), (2, "half", "south")] {
        payment.reach(AMOUNT / share)?;
        stage.say(format_args!("    At {when}, the relay in the {name} fails."))?;
        agents.remove(name);
    }
    let overlay = payment.finish(10 * STALL)?;
    show(stage, &overlay)?;

    let dropped = relays::status(stage, "mallory")?.counts.refused[&fulmar_spon::Refusal::Expired];
    let (resent, repeated) =
        (relays::status(stage, "alice")?.peers["bob"].resent, relays::status(stage, "bob")?.peers["alice"].repeated);
    stage.say(format_args!(
        "\n  {BOLD}Mallory dropped {dropped} messages. Alice's adapter sent {resent} Prepares again, and Bob's connector saw \
         each once.{BOLD:#}\n"
    ))?;
    Ok(Overlay { amount: AMOUNT, direct, overlay, dropped, resent, repeated })
}

fn show(stage: &Stage, outcome: &Outcome) -> anyhow::Result<()> {
    let Outcome { sent, books, .. } = outcome;
    Ok(match books {
        None => stage.say(format_args!("    {BAD}The payment stalls at {sent} drops.{BAD:#}")),
        Some([alice, bob]) => stage.say(format_args!(
            "    {GOOD}The payment is complete.{GOOD:#} Alice's connector owes {} drops, and Bob's is owed {}.",
            -alice.peer, bob.peer
        )),
    }?)
}

impl Findings for Overlay {
    fn shortfall(&self) -> Option<String> {
        let (amount, Outcome { sent, received, books }) = (self.amount as i64, &self.overlay);
        let balances = books.as_ref().map(|[alice, bob]| [alice.customer, -alice.peer, bob.peer, -bob.customer]);
        if self.direct.books.is_some() {
            Some("the direct payment did not stall".to_owned())
        } else if (*sent, *received, balances) != (self.amount, Some(self.amount), Some([amount; 4])) {
            Some(format!("over the overlay {sent} drops were sent, and the balances are {balances:?}"))
        } else {
            (self.dropped == 0 || self.resent == 0).then(|| "the relays' faults did not touch the payment".to_owned())
        }
    }
}
