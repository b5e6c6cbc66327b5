//! `fulmar grant`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{bail, ensure};
use fulmar_hummingbird::{Grant, Issuer, Request, Store};
use fulmar_wire::{Bandwidth, InterfaceId, MasterKey, ParseError, UNDERLAY_OVERHEAD, UnixTime};

use crate::config::{ConfigArg, Setup};
use crate::exit::OrBadInput;

/// Issue a reservation through this AS as a file, or list those issued
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar grant --config router.toml --ingress 1 --egress 2 --bandwidth 10mbit --duration 10m --out alice.json
  fulmar grant --config router.toml --list")]
pub struct Args {
    #[command(flatten)]
    router: ConfigArg,
    #[command(flatten)]
    order: Option<Order>,
    /// List the reservations that have not ended
    #[arg(long, conflicts_with = "Order")]
    list: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Order {
    /// The interface by which packets enter this AS; 0 if they start here
    #[arg(long, value_name = "INTERFACE")]
    ingress: InterfaceId,
    /// The interface by which packets leave this AS; 0 if they end here
    #[arg(long, value_name = "INTERFACE")]
    egress: InterfaceId,
    /// The rate, which is rounded up to one that the header can state
    #[arg(long)]
    bandwidth: Bandwidth,
    /// When it begins: now, UTC like 2030-01-31T12:00:00Z, or Unix seconds
    #[arg(long, value_name = "TIME", default_value = "now", value_parser = parse_start)]
    start: Start,
    /// How long it lasts, at most 65535s and 120 secret periods
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Where to write the reservation, with its key
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
}

/// A start time; `None` is now.
#[derive(Clone, Copy)]
struct Start(Option<UnixTime>);

fn parse_start(text: &str) -> Result<Start, ParseError> {
    (text != "now").then(|| text.parse()).transpose().map(Start)
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let setup = Setup::load(&args.router.config)?;
    let now = UnixTime::from(SystemTime::now()) + setup.config.agent.clock_offset;
    let mut out = io::stdout().lock();
    if let Some(order) = &args.order {
        check_order(order, &setup).or_bad_input()?;
        let keys = setup.key_record(None, now)?;
        setup.save_key_record(&keys)?;
        let master = keys.master_for(&setup.keys, order.start.0.unwrap_or(now), now);
        let grant = issue(&issuer(&setup, master)?, &setup, order, now)?;
        warn_of_limits(&grant, &setup);
        if args.json { writeln!(out, "{}", to_json(&grant)) } else { print_table(&mut out, &[grant]) }?;
    } else {
        let book = Store::new(&setup.config.agent.state_dir, setup.topology.isd_as).read(now)?;
        if args.json {
            writeln!(out, "{}", book.grants().iter().map(to_json).collect::<serde_json::Value>())?;
        } else {
            print_table(&mut out, book.grants())?;
        }
    }
    Ok(())
}

fn issuer(setup: &Setup, master: &MasterKey) -> anyhow::Result<Issuer> {
    let (config, isd_as) = (&setup.config, setup.topology.isd_as);
    Ok(Issuer {
        isd_as,
        secrets: setup.schedule.secrets(master),
        encoding: config.hummingbird.bandwidth_encoding,
        capacities: setup.capacities()?,
        store: Store::new(&config.agent.state_dir, isd_as),
    })
}

fn warn_of_limits(grant: &Grant, setup: &Setup) {
    const USUAL_MTU: u64 = 1472;
    let egress = grant.terms.egress;
    if setup.config.links.get(&egress).is_some_and(|link| !link.admission) {
        eprintln!("fulmar: links.{egress}.admission is off, so nothing protects this reservation");
    }
    let burst = grant.bandwidth.scaled(setup.config.hummingbird.burst.as_secs_f64()).bps() / 8;
    let longest = burst.saturating_sub(UNDERLAY_OVERHEAD as u64);
    if longest < USUAL_MTU {
        eprintln!("fulmar: at this bandwidth and hummingbird.burst, no packet over {longest} B gets priority");
    }
}

fn check_order(order: &Order, setup: &Setup) -> anyhow::Result<()> {
    for id in [order.ingress, order.egress] {
        let known = || setup.view.interfaces.keys().map(|id| format!(", {id}")).collect::<String>();
        ensure!(
            id.is_internal() || setup.view.interfaces.contains_key(&id),
            "{} has no interface {id}; it has 0{}",
            setup.topology.isd_as,
            known(),
        );
    }
    ensure!(
        order.force || !order.out.exists(),
        "{} exists, and may hold the only copy of a key; choose another name, or replace it with --force",
        order.out.display(),
    );
    Ok(())
}

fn issue(issuer: &Issuer, setup: &Setup, order: &Order, now: UnixTime) -> anyhow::Result<Grant> {
    let &Order { ingress, egress, bandwidth, start: Start(start), duration, .. } = order;
    let request = Request { ingress, egress, bandwidth, start: start.unwrap_or(now), duration };
    let mut reservation = match issuer.issue(&request, now) {
        Err(error) if error.is_bad_input() => Err(error).or_bad_input()?,
        outcome => outcome?,
    };
    // The master key may have changed since it was read. From here on, a change begins after this start.
    let saved = setup.keyring().load(now).and_then(|(keys, record)| {
        let master = record.master_for(&keys, reservation.terms.starts_at(), now);
        reservation.key = setup.schedule.secrets(master).reservation_key(&reservation.terms);
        Ok(if order.force { reservation.save(&order.out) } else { reservation.save_new(&order.out) }?)
    });
    if let Err(error) = saved {
        issuer.withdraw(reservation, now)?;
        bail!("{error}; nothing was granted");
    }
    Ok(Grant { terms: reservation.terms, bandwidth: reservation.bandwidth })
}

fn to_json(Grant { terms, bandwidth }: &Grant) -> serde_json::Value {
    serde_json::json!({
        "res_id": terms.res_id,
        "ingress": terms.ingress,
        "egress": terms.egress,
        "bandwidth_bps": bandwidth.bps(),
        "start": terms.start,
        "duration": terms.duration,
    })
}

fn print_table(out: &mut impl Write, grants: &[Grant]) -> io::Result<()> {
    writeln!(out, "  RESID  INGRESS  EGRESS        BANDWIDTH  START                 END")?;
    grants.iter().try_for_each(|Grant { terms, bandwidth }| {
        let (start, end) = (terms.starts_at(), terms.ends_at());
        writeln!(out, "{:>7}  {:>7}  {:>6}  {bandwidth:>15}  {start}  {end}", terms.res_id, terms.ingress, terms.egress)
    })
}
