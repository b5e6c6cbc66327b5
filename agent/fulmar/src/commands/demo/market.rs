//! ASes list their links, a gateway buys a path, and a flow on it outlasts both a flood and its lease.

use std::net::UdpSocket;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};
use std::{io, panic, thread};

use anyhow::Context;
use fulmar_chain::Mist;
use fulmar_gateway::{BuyingStatus, PeerStatus};
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::flood::{self, BAD, BOLD, BOTTLENECK, DIM, GOOD, MIN_LOAD, MIN_UNRESERVED_LOSS};
use super::gateway::{BOB, FLOOD_ONSET_BYTES, wait_until};
use super::{Findings, Stage};

pub const NETWORK: &str = concat!(include_str!("flood.toml"), include_str!("market.toml"));

const MAP: &str = "
  alice ── office ── transit ══ 100 Mbit/s ══ site ── bob, ledger
                        │
          mallory ── botnet

  Alice's gateway buys ten seconds at a time, on a ledger that is across the narrow link.";

const SELLERS: [&str; 3] = ["office", "transit", "site"];
/// Of the flow that the gateway's rule matches, and of its twin.
const PORTS: [u16; 2] = [5202, 5201];
const PACKET_LEN: usize = 1000;
const PACKET_GAP: Duration = Duration::from_millis(3);
/// How long a packet has to arrive before its second is shown.
const GRACE: Duration = Duration::from_millis(500);
const MAX_SECONDS: u64 = 25;
const BAR_WIDTH: usize = 20;

#[derive(Serialize)]
pub struct Market {
    listings: u64,
    /// The reservations that Alice's gateway held when the flood began.
    delivered: usize,
    /// What it spent in all, with gas.
    spent_mist: u64,
    purchases_in_flood: u64,
    /// How long the flows went on after all that was paid for before the flood had ended.
    seconds_past_lease: u64,
    reserved: Count,
    unreserved: Count,
    /// The flood that reached transit, as a multiple of the link's rate.
    load: f64,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Count {
    sent: u64,
    received: u64,
}

/// The packets of one flow that were sent in one second.
#[derive(Default)]
struct Tally {
    sent: AtomicU64,
    received: AtomicU64,
}

pub fn play(stage: &Stage) -> anyhow::Result<Market> {
    stage.say(MAP)?;
    let listings = show_listings(stage)?;
    let delivered = show_purchase(stage)?;

    flood::serve(stage, "victim")?;
    flood::start(stage)?;
    wait_until("the flood to begin", || Ok(flood::flood_bytes(stage)? > FLOOD_ONSET_BYTES))?;
    let before = alice(stage)?.buying;
    let paid_until = before.paid_until.context("the gateway's lease ended before the flood began")?;
    let seconds = (paid_until.since(now()).as_secs() + 3).min(MAX_SECONDS);

    stage.say(format_args!("\n  {BOLD}Mallory floods the link. Alice sends two equal flows to Bob.{BOLD:#}"))?;
    let (link, flood) = (stage.lab.queue(BOTTLENECK)?, flood::flood_bytes(stage)?);
    let [reserved, unreserved] = show_flows(stage, seconds)?;
    let load = (flood::flood_bytes(stage)? - flood) as f64 / stage.lab.queue(BOTTLENECK)?.capacity_since(&link);
    let (seconds_past_lease, after) = (now().since(paid_until).as_secs(), alice(stage)?);

    let lost = |flow: Count| format!("{} of {} packets", flow.sent.saturating_sub(flow.received), flow.sent);
    stage.say(format_args!(
        "\n  {BOLD}Alice lost {} without a reservation, and {} with one.{BOLD:#}\n  She spent {}, gas included.\n",
        lost(unreserved),
        lost(reserved),
        Mist(after.spent_mist),
    ))?;
    let (spent_mist, purchases_in_flood) = (after.spent_mist, after.buying.purchases - before.purchases);
    Ok(Market { listings, delivered, spent_mist, purchases_in_flood, seconds_past_lease, reserved, unreserved, load })
}

fn now() -> UnixTime {
    SystemTime::now().into()
}

/// One role's part of what `fulmar status` says on a node.
fn status<T: DeserializeOwned>(stage: &Stage, node: &str, role: &str) -> anyhow::Result<T> {
    let config = stage.lab.config(node)?;
    let report: serde_json::Value =
        stage.ask(stage.fulmar(node)?.args(["status", "--json", "--config"]).arg(config))?;
    T::deserialize(&report[role]).with_context(|| format!("cannot read the status of the {role} on {node}"))
}

struct Alice {
    peer: PeerStatus,
    buying: BuyingStatus,
    spent_mist: u64,
}

fn alice(stage: &Stage) -> anyhow::Result<Alice> {
    let mut gateway: fulmar_gateway::Status = status(stage, "alice", "gateway")?;
    let peer = gateway.peers.pop().context("Alice's gateway has no peer")?;
    let spent_mist = gateway.budget.map_or(0, |budget| budget.spent_mist);
    Ok(Alice { buying: peer.buying.clone().unwrap_or_default(), peer, spent_mist })
}

fn show_listings(stage: &Stage) -> anyhow::Result<u64> {
    #[derive(Deserialize)]
    struct Issuer {
        listings: u64,
        on_sale: Vec<OnSale>,
    }
    #[derive(Deserialize)]
    struct OnSale {
        interface: InterfaceId,
        ingress: bool,
        price: u64,
    }
    stage.say(format_args!("\n  {BOLD}Each AS has registered with its certificate, and lists its links.{BOLD:#}"))?;
    let mut total = 0;
    for seller in SELLERS {
        let Issuer { listings, on_sale } = status(stage, seller, "issuer")?;
        let egresses = on_sale.iter().filter(|link| !link.ingress);
        let interfaces = Vec::from_iter(egresses.map(|link| link.interface.to_string())).join(", ");
        let price = Mist(on_sale.iter().map(|link| link.price).min().unwrap_or_default());
        stage.say(format_args!(
            "    {seller:<8} {listings:>3} listings for interfaces {interfaces:<8} at {price} per Mbit/s and hour"
        ))?;
        total += listings;
    }
    Ok(total)
}

fn show_purchase(stage: &Stage) -> anyhow::Result<usize> {
    stage.say(format_args!("\n  {BOLD}Her gateway buys the whole path in one transaction.{BOLD:#}"))?;
    let wait = |what, is_done: fn(&Alice) -> bool| {
        wait_until(what, || Ok(is_done(&alice(stage)?))).or_else(|error| match alice(stage)?.buying.trouble {
            Some(trouble) => Err(error.context(trouble.message)),
            None => Err(error),
        })?;
        alice(stage)
    };
    let bought = wait("a purchase", |alice| alice.buying.purchases > 0)?;
    stage.say(format_args!("    {}, for {}", bought.peer.path.unwrap_or_default(), Mist(bought.spent_mist)))?;

    stage.say(format_args!("\n  {BOLD}Each AS delivers a key, sealed for her alone.{BOLD:#}"))?;
    let held = wait("the deliveries", |alice| alice.peer.reservations.len() == SELLERS.len())?.peer.reservations;
    for it in &held {
        let bandwidth = Bandwidth::from_bps(it.bandwidth_bps);
        stage.say(format_args!("    {}  ResID {}, {bandwidth} until {}", it.isd_as, it.res_id, it.until))?;
    }
    Ok(held.len())
}

/// Runs both flows without a break, and shows a line for each second.
fn show_flows(stage: &Stage, seconds: u64) -> anyhow::Result<[Count; 2]> {
    let open = |port| {
        let receiver = stage.lab.within("bob", || UdpSocket::bind((BOB, port)))?;
        receiver.set_nonblocking(true)?;
        anyhow::Ok(receiver)
    };
    let (receivers, sender) =
        ([open(PORTS[0])?, open(PORTS[1])?], stage.lab.within("alice", || UdpSocket::bind("0.0.0.0:0"))?);
    let tallies = Vec::from_iter((0..seconds).map(|_| <[Tally; 2]>::default()));
    stage.say(format_args!("    {DIM}{:<27}  {:<27}  gateway{DIM:#}", "on the reservation", "without"))?;

    let (start, last) = (Instant::now(), AtomicU64::new(seconds));
    thread::scope(|scope| {
        let flows = scope.spawn(|| run_flows(&sender, &receivers, &tallies, start, &last));
        let shown = show_seconds(stage, &tallies, start).inspect_err(|_| last.store(0, Relaxed));
        flows.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        shown
    })?;
    let sum = |flow: usize| {
        let counts = tallies.iter().map(|second| second[flow].count());
        counts
            .fold(Count::default(), |sum, it| Count { sent: sum.sent + it.sent, received: sum.received + it.received })
    };
    Ok([sum(0), sum(1)])
}

/// Sends until the second `last` begins. Each packet starts with the number of its second.
fn run_flows(
    sender: &UdpSocket,
    receivers: &[UdpSocket; 2],
    tallies: &[[Tally; 2]],
    start: Instant,
    last: &AtomicU64,
) -> io::Result<()> {
    let mut packet = [0; PACKET_LEN];
    while start.elapsed() < Duration::from_secs(last.load(Relaxed)) + GRACE {
        let second = start.elapsed().as_secs() as usize;
        for (flow, receiver) in receivers.iter().enumerate() {
            if let Some(tally) = tallies.get(second) {
                packet[0] = second as u8;
                sender.send_to(&packet, receiver.local_addr()?)?;
                tally[flow].sent.fetch_add(1, Relaxed);
            }
            while receiver.recv(&mut packet).is_ok()
                && let Some(tally) = tallies.get(usize::from(packet[0]))
            {
                tally[flow].received.fetch_add(1, Relaxed);
            }
        }
        thread::sleep(PACKET_GAP);
    }
    Ok(())
}

fn show_seconds(stage: &Stage, tallies: &[[Tally; 2]], start: Instant) -> anyhow::Result<()> {
    let mut known = alice(stage)?;
    for (second, flows) in (1..).zip(tallies) {
        thread::sleep((Duration::from_secs(second) + GRACE).saturating_sub(start.elapsed()));
        let news = alice(stage)?;
        let events = [
            (news.buying.purchases > known.buying.purchases, "buys the next lease, through the flood"),
            (news.peer.reserved_until > known.peer.reserved_until, "changes to the next lease"),
        ];
        let events = Vec::from_iter(events.into_iter().filter_map(|(happened, what)| happened.then_some(what)));
        let [reserved, unreserved] = flows.each_ref().map(|flow| flow.count().bar());
        stage.say(format!("    {reserved}  {unreserved}  {}", events.join("; ")).trim_end())?;
        known = news;
    }
    Ok(())
}

impl Tally {
    fn count(&self) -> Count {
        Count { sent: self.sent.load(Relaxed), received: self.received.load(Relaxed) }
    }
}

impl Count {
    fn loss(self) -> f64 {
        self.sent.saturating_sub(self.received) as f64 / self.sent.max(1) as f64
    }

    fn bar(self) -> String {
        let gap = (self.loss() * BAR_WIDTH as f64).ceil() as usize;
        let (arrived, lost, percent) = ("█".repeat(BAR_WIDTH - gap), "░".repeat(gap), 100.0 * (1.0 - self.loss()));
        format!("{GOOD}{arrived}{GOOD:#}{BAD}{lost}{BAD:#} {percent:>5.1}%")
    }
}

impl Findings for Market {
    fn shortfall(&self) -> Option<String> {
        let Self { load, reserved, unreserved, .. } = *self;
        if reserved.received != reserved.sent {
            Some(format!("with a reservation only {} of {} packets arrived", reserved.received, reserved.sent))
        } else if load < MIN_LOAD {
            Some(format!("the flood was only {load:.1} times the link's rate; try again when the machine is less busy"))
        } else if unreserved.loss() < MIN_UNRESERVED_LOSS {
            Some(format!("without a reservation the flow lost only {:.2}%", 100.0 * unreserved.loss()))
        } else if self.purchases_in_flood == 0 || self.seconds_past_lease == 0 {
            Some("the flow never came to a lease that was bought in the flood".into())
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_demo_fails_unless_the_flood_was_real_and_a_renewal_in_it_lost_nothing() {
        let shortfall = |load, unreserved, purchases_in_flood, reserved| {
            let [reserved, unreserved] = [reserved, unreserved].map(|received| Count { sent: 5000, received });
            let (listings, delivered, spent_mist, seconds_past_lease) = (1, 3, 1, 2);
            Market {
                listings,
                delivered,
                spent_mist,
                purchases_in_flood,
                seconds_past_lease,
                reserved,
                unreserved,
                load,
            }
            .shortfall()
        };
        assert_eq!(shortfall(4.0, 1000, 1, 5000), None);
        assert!(shortfall(2.0, 1000, 1, 5000).unwrap().contains("only 2.0 times"));
        assert!(shortfall(4.0, 4950, 1, 5000).unwrap().contains("lost only 1.00%"));
        assert!(shortfall(4.0, 1000, 0, 5000).unwrap().contains("never came to a lease"));
        assert!(shortfall(4.0, 1000, 1, 4999).unwrap().contains("4999 of 5000"));
        assert!(shortfall(2.0, 1000, 1, 4999).unwrap().contains("4999 of 5000"));
    }
}
