//! A flow crosses four ASes into a flood, first with nothing and then on a guarantee that cost nothing.

use std::process::Command;
use std::thread;

use serde::{Deserialize, Serialize};

use super::flood::{self, BOLD, BOTTLENECK, DIM, MAX_RESERVED_LOSS, MIN_LOAD, MIN_UNRESERVED_LOSS, TIME_LIMIT};
use super::{Findings, Stage};

pub const NETWORK: &str = include_str!("glwp.toml");

const MAP: &str = "
  alice ── office ── metro ── transit ══ 20 Mbit/s ══ site ── bob
                       │         │
            carol ── shop      botnet ── mallory

  Each AS has a Fulmar router in XDP, and gives a tenth of each link to guarantees. Nothing is bought.";

const FLOOD_RATE: &str = "100mbit";
const SECONDS: &str = "5s";
/// `perf` holds a flow on a guarantee to that guarantee.
const ALL_OF_IT: &str = "1gbit";
const OTHERS: [&str; 2] = ["carol", "mallory"];
/// The least that counts as using a whole guarantee.
const MIN_USE: f64 = 0.9;

#[derive(Serialize)]
pub struct Glwp {
    ases: usize,
    guarantee_bps: u64,
    unprotected: Act,
    guaranteed: Act,
}

#[derive(Serialize)]
struct Act {
    #[serde(flatten)]
    flow: Flow,
    /// The flood that reached transit, as a multiple of the link's rate.
    load: f64,
    /// How much of its guarantee each other source delivered.
    others: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
struct Flow {
    sent: u64,
    received: u64,
    loss: f64,
    received_bps: u64,
}

#[derive(Deserialize)]
struct Discovered {
    guarantee_bps: u64,
    hops: Vec<serde::de::IgnoredAny>,
}

pub fn play(stage: &Stage) -> anyhow::Result<Glwp> {
    stage.say(MAP)?;
    flood::serve(stage, "bob")?;
    flood::serve(stage, "victim")?;
    stage.say(format_args!(
        "\n  {BOLD}Mallory floods the link. Alice asks for a guarantee through that flood.{BOLD:#}\n"
    ))?;
    stage.start(flood::client(stage, "mallory", "victim", FLOOD_RATE, 1200)?.args(["--time", TIME_LIMIT]))?;
    for line in String::from_utf8(stage.run(&mut discover(stage, "alice")?)?)?.lines() {
        stage.say(format_args!("    {DIM}{line}{DIM:#}"))?;
    }
    let find = |host| stage.ask::<Discovered>(discover(stage, host)?.arg("--json"));
    let (Discovered { guarantee_bps, hops }, others) = (find("alice")?, [find(OTHERS[0])?, find(OTHERS[1])?]);

    stage.say(format_args!(
        "\n  {BOLD}Carol and Mallory use all of their own guarantees, and Alice sends at the rate of hers.{BOLD:#}"
    ))?;
    let rate = format!("{guarantee_bps}bit");
    let unprotected = act(stage, "Without it", flood::client(stage, "alice", "bob", &rate, 200)?, &others)?;
    let guaranteed = act(stage, "With it   ", on_guarantee(stage, "alice")?, &others)?;
    stage.say("")?;
    Ok(Glwp { ases: hops.len(), guarantee_bps, unprotected, guaranteed })
}

fn discover(stage: &Stage, host: &str) -> anyhow::Result<Command> {
    let mut command = stage.fulmar(host)?;
    command.args(["glwp", "discover", "--timeout", "30s", "--path"]).arg(&stage.lab.paths(host, "bob")?[0].file);
    Ok(command)
}

fn on_guarantee(stage: &Stage, host: &str) -> anyhow::Result<Command> {
    let mut command = flood::client(stage, host, "bob", ALL_OF_IT, 200)?;
    command.arg("--guarantee");
    Ok(command)
}

fn act(stage: &Stage, title: &str, alice: Command, others: &[Discovered]) -> anyhow::Result<Act> {
    let commands = [alice, on_guarantee(stage, OTHERS[0])?, on_guarantee(stage, OTHERS[1])?];
    let (link_before, flood_before) = (stage.lab.queue(BOTTLENECK)?, flood::flood_bytes(stage)?);
    let [flow, rest @ ..] = thread::scope(|scope| {
        let running =
            commands.map(|mut command| scope.spawn(move || stage.ask::<Flow>(command.args(["--time", SECONDS]))));
        running.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (link, flood) = (stage.lab.queue(BOTTLENECK)?, flood::flood_bytes(stage)?);
    let (flow, load) = (flow?, (flood - flood_before) as f64 / link.capacity_since(&link_before));
    let others = rest.into_iter().zip(others).map(|(flow, it)| Ok(flow?.received_bps as f64 / it.guarantee_bps as f64));
    let others = others.collect::<anyhow::Result<_>>()?;

    let (bar, lost, sent) = (flood::bar(flow.loss), flow.sent.saturating_sub(flow.received), flow.sent);
    stage.say(format_args!(
        "    {title}  {bar}  she loses {lost} of {sent} packets, under {load:.1} times the link's rate"
    ))?;
    Ok(Act { flow, load, others })
}

impl Findings for Glwp {
    fn shortfall(&self) -> Option<String> {
        let (load, without, with) =
            (self.unprotected.load.min(self.guaranteed.load), &self.unprotected, &self.guaranteed);
        let used =
            with.others.iter().copied().fold(with.flow.received_bps as f64 / self.guarantee_bps as f64, f64::min);
        if with.flow.loss >= MAX_RESERVED_LOSS {
            Some(format!("with the guarantee the flow still lost {:.2}%", 100.0 * with.flow.loss))
        } else if load < MIN_LOAD {
            Some(format!("the flood was only {load:.1} times the link's rate; try again when the machine is less busy"))
        } else if without.flow.loss < MIN_UNRESERVED_LOSS {
            Some(format!("without the guarantee the flow lost only {:.2}%", 100.0 * without.flow.loss))
        } else if used < MIN_USE {
            Some(format!(
                "a source delivered only {:.0}% of its guarantee; try again when the machine is less busy",
                100.0 * used
            ))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_demo_fails_unless_the_link_was_contested_and_only_the_guarantee_helped() {
        let shortfall = |load, without, with, other| {
            let act =
                |loss| Act { flow: Flow { sent: 0, received: 0, loss, received_bps: 99 }, load, others: vec![other] };
            Glwp { ases: 4, guarantee_bps: 100, unprotected: act(without), guaranteed: act(with) }.shortfall()
        };
        assert_eq!(shortfall(4.0, 0.7, 0.0, 1.0), None);
        assert!(shortfall(2.0, 0.7, 0.0, 1.0).unwrap().contains("only 2.0 times"));
        assert!(shortfall(4.0, 0.01, 0.0, 1.0).unwrap().contains("lost only 1.00%"));
        assert!(shortfall(4.0, 0.7, 0.002, 1.0).unwrap().contains("still lost 0.20%"));
        assert!(shortfall(2.0, 0.7, 0.002, 1.0).unwrap().contains("still lost 0.20%"));
        assert!(shortfall(4.0, 0.7, 0.0, 0.5).unwrap().contains("only 50%"));
    }
}
