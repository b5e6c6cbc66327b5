//! An unmodified name server reflects spoofed queries on to a victim, until the guard stands in front of it.

mod site;
mod traffic;

use std::process::Command;
use std::{panic, thread};

use anyhow::Context;
use serde::Serialize;

use super::flood::{BAD, BOLD, GOOD};
use super::gateway::wait_until;
use super::{Findings, Stage};
pub use site::network;
use traffic::{Queries, Volume, dig};

const MAP: &str = "
  AS64497  alice, victim, key server ──┬── ns, key server  AS64496
                                       │
                                 mallory, carol

  ns runs plain nsd, and Alice and Carol plain dig. There is no SCION here.
  Mallory asks ns for a long record, with the victim's address as the source.";

const SIGNED_QUERIES: usize = 3000;
const MIN_ANSWERED: f64 = 0.999;
/// The least flood that proves anything.
const MIN_FLOOD_PACKETS: u64 = 5000;
const MIN_UNGUARDED_AMPLIFICATION: f64 = 2.0;

#[derive(Serialize)]
pub struct Guard {
    unguarded: Measurement,
    drop: Measurement,
    default: Measurement,
    /// What the guard counted as `bad_tag` while it dropped.
    forgeries_refused: u64,
    /// nsd answered each client from a zone that it shows to that client's address only, and refused it the other's.
    real_addresses: bool,
}

/// What happened during one flood.
#[derive(Clone, Copy, Default, Serialize)]
struct Measurement {
    spoofed: Volume,
    reflected: Volume,
    /// The bytes that the victim received for each that Mallory sent.
    amplification: f64,
    /// Alice's, over UDP only.
    signed: Queries,
    /// Carol's.
    unsigned: Queries,
}

#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Unguarded,
    Drop,
    Default,
}

pub fn play(stage: &Stage) -> anyhow::Result<Guard> {
    for (program, package) in [("nsd", "nsd"), ("dig", "bind9-dnsutils")] {
        (Command::new(program).arg("-v").output())
            .with_context(|| format!("this demo needs {program}: install the package {package}"))?;
    }
    stage.say(MAP)?;
    let is_answered = |client, owner| anyhow::Ok(dig(stage, client, owner, 1, &[])?.answered == 1);
    site::start_name_server(stage, &["alice", "carol"])?;
    wait_until("nsd to answer", || is_answered("carol", "carol"))?;
    let unguarded = act(stage, "No guard.", Policy::Unguarded)?;

    site::start_key_servers(stage)?;
    let guard = site::Guard::start_dropping(stage)?;
    site::start_signer(stage)?;
    wait_until("a signed query to be answered", || is_answered("alice", "alice"))?;
    let title = "The guard drops unsigned queries. Alice runs the signer, and Mallory also tries forged tags.";
    let drop = act(stage, title, Policy::Drop)?;
    let forgeries_refused = site::status(stage, "ns")?["guard"]["reasons"]["bad_tag"].as_u64().unwrap_or(0);
    stage.say(format_args!("    Forged tags      {forgeries_refused:>7} refused"))?;

    guard.use_default_policy(stage)?;
    wait_until("the guard to take its default policy", || is_answered("carol", "carol"))?;
    let default =
        act(stage, "The default policy: unsigned queries have a limit, and past it are sent to TCP.", Policy::Default)?;

    let real_addresses = is_answered("alice", "alice")?
        && is_answered("carol", "carol")?
        && !is_answered("alice", "carol")?
        && !is_answered("carol", "alice")?;
    if real_addresses {
        stage.say(
            "\n  nsd saw the clients' real addresses: each was answered from a zone that is open to its address alone.",
        )?;
    }
    stage.say(format_args!(
        "\n  {BOLD}The victim got {:.1} MB without the guard, and {} bytes with it dropping. \
         {} of {} signed queries were answered.{BOLD:#}\n",
        unguarded.reflected.bytes as f64 / 1e6,
        drop.reflected.bytes,
        drop.signed.answered + default.signed.answered,
        drop.signed.sent + default.signed.sent,
    ))?;
    Ok(Guard { unguarded, drop, default, forgeries_refused, real_addresses })
}

/// Floods for as long as the clients ask.
fn act(stage: &Stage, title: &str, policy: Policy) -> anyhow::Result<Measurement> {
    stage.say(format_args!("\n  {BOLD}{title}{BOLD:#}"))?;
    let before = traffic::at_victim(stage)?;
    let (spoofed, signed, unsigned) = thread::scope(|scope| {
        let clients = [
            scope.spawn(|| match policy {
                Policy::Unguarded => Ok(Queries::default()),
                _ => dig(stage, "alice", "alice", SIGNED_QUERIES, &["+ignore"]),
            }),
            // Each that is dropped takes a second.
            scope.spawn(|| dig(stage, "carol", "carol", if policy == Policy::Default { 10 } else { 1 }, &[])),
        ];
        let spoofed = traffic::flood(stage, policy == Policy::Drop, || clients.iter().all(|dig| dig.is_finished()));
        let [signed, unsigned] = clients.map(|dig| dig.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        anyhow::Ok((spoofed?, signed?, unsigned?))
    })?;
    if policy == Policy::Unguarded {
        // nsd answers in turn, so after this it has nothing left for the victim that a later act would count.
        wait_until("nsd to catch up", || Ok(dig(stage, "carol", "carol", 1, &[])?.answered == 1))?;
    }
    let after = traffic::at_victim(stage)?;
    let reflected = Volume { packets: after.packets - before.packets, bytes: after.bytes - before.bytes };
    let amplification = reflected.bytes as f64 / spoofed.bytes as f64;
    let measurement = Measurement { spoofed, reflected, amplification, signed, unsigned };
    show(stage, &measurement)?;
    Ok(measurement)
}

fn show(stage: &Stage, measurement: &Measurement) -> anyhow::Result<()> {
    let Measurement { spoofed, reflected, amplification, signed, unsigned } = *measurement;
    let volume = |Volume { packets, bytes }| format!("{packets:>7} packets {:>7.2} MB", bytes as f64 / 1e6);
    let colour = if amplification > 1.0 { BAD } else { GOOD };
    stage.say(format_args!("    Mallory sends    {}", volume(spoofed)))?;
    stage.say(format_args!(
        "    The victim gets  {}  {colour}{amplification:.2} times as much{colour:#}",
        volume(reflected)
    ))?;
    for (who, Queries { sent, answered }) in [("Alice, signed", signed), ("Carol, unsigned", unsigned)] {
        if sent > 0 {
            stage.say(format_args!("    {who:<16} {answered:>7} of {sent} answered"))?;
        }
    }
    Ok(())
}

impl Findings for Guard {
    fn shortfall(&self) -> Option<String> {
        let Self { unguarded, drop, default, real_addresses, .. } = *self;
        let flood = unguarded.spoofed.packets.min(drop.spoofed.packets).min(default.spoofed.packets);
        let too_few = |Queries { sent, answered }: &Queries| *answered as f64 <= MIN_ANSWERED * *sent as f64;
        if flood < MIN_FLOOD_PACKETS {
            Some(format!("a flood had only {flood} packets; try again when the machine is less busy"))
        } else if unguarded.amplification < MIN_UNGUARDED_AMPLIFICATION {
            Some(format!("without the guard, the flood was amplified only {:.1} times", unguarded.amplification))
        } else if drop.reflected.packets > 0 {
            Some(format!("{} packets reached the victim past a guard that drops", drop.reflected.packets))
        } else if let Some(Queries { sent, answered }) = [drop.signed, default.signed].into_iter().find(too_few) {
            Some(format!("only {answered} of {sent} signed queries were answered"))
        } else if default.unsigned.answered < default.unsigned.sent {
            Some("an unsigned query went unanswered under the default policy".into())
        } else if default.amplification > 1.0 {
            Some(format!("the default policy amplified the flood {:.2} times", default.amplification))
        } else if !real_addresses {
            Some("nsd did not tell its clients apart by their real addresses".into())
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_demo_fails_unless_the_attack_was_real_and_the_guard_stopped_it() {
        let shortfall = |spoil: fn(&mut Guard)| {
            let all = Queries { sent: 3000, answered: 3000 };
            let spoofed = Volume { packets: 40_000, bytes: 3_000_000 };
            let fine = Measurement { spoofed, signed: all, unsigned: all, ..Measurement::default() };
            let unguarded = Measurement { amplification: 15.0, ..fine };
            let mut findings =
                Guard { unguarded, drop: fine, default: fine, forgeries_refused: 1, real_addresses: true };
            spoil(&mut findings);
            findings.shortfall().unwrap_or_default()
        };
        assert_eq!(shortfall(|found| found.drop.signed.answered = 2998), "");
        assert!(shortfall(|found| found.drop.signed.answered = 2997).contains("2997 of 3000"));
        assert!(shortfall(|found| found.default.signed.answered = 0).contains("0 of 3000"));
        assert!(shortfall(|found| found.drop.spoofed.packets = 9).contains("only 9 packets"));
        assert!(shortfall(|found| found.unguarded.amplification = 1.0).contains("only 1.0 times"));
        assert!(shortfall(|found| found.drop.reflected.packets = 1).contains("reached the victim"));
        assert!(shortfall(|found| found.default.unsigned.answered = 2999).contains("unsigned query"));
        assert!(shortfall(|found| found.default.amplification = 1.01).contains("1.01 times"));
        assert!(shortfall(|found| found.real_addresses = false).contains("real addresses"));
    }
}
