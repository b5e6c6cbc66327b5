//! `fulmar glwp`.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use fulmar_endhost::{Guarantee, GuaranteeError, Guarantees, Path};
use fulmar_glwp::gma;
use fulmar_wire::glwp::{Answer, HopValues, LEAST, Outcome, Refusal};
use fulmar_wire::{AsHop, Bandwidth, InterfaceId};
use serde_json::json;

use crate::config::{ConfigArg, Setup};
use crate::exit::OrBadInput;
use crate::output::{self, or_dash};

const MAX_INPUT: u64 = 1 << 20;
const MAX_HOPS: usize = 256;

/// Find the free guarantee of a path
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar glwp discover --path path.json
  fulmar glwp matrix --config br.toml >matrix.csv
  echo '[{\"div\": 100, \"m\": 40, \"con\": 80}]' | fulmar glwp allocation")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Print the allocation, in bit/s, of the hop values on standard input: [{"div": 0, "m": 0, "con": 0}, ...]
    #[command(after_help = "Example:\n  echo '[{\"div\": 100, \"m\": 40, \"con\": 80}]' | fulmar glwp allocation")]
    Allocation,
    /// Have this AS's service discover a path's guarantee, and show which hop limits it
    #[command(after_help = "Example:\n  fulmar glwp discover --path path.json --service 10.0.1.1:30271")]
    Discover {
        /// The path file
        #[arg(long, value_name = "FILE")]
        path: PathBuf,
        #[command(flatten)]
        service: ServiceArg,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print the matrix that a router's files ask for, as a CSV file to start from
    #[command(after_help = "Example:\n  fulmar glwp matrix --config br.toml >matrix.csv")]
    Matrix(ConfigArg),
}

/// How a command reaches the GLWP service.
#[derive(clap::Args)]
pub struct ServiceArg {
    /// Where this AS's GLWP service listens for hosts [default: port 30271 of the path's first router]
    #[arg(long, value_name = "IP:PORT", env = "FULMAR_GLWP")]
    service: Option<SocketAddr>,
    /// How long to wait for the guarantee
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

/// What the service has found on a path.
pub struct Found {
    hops: Vec<AsHop>,
    answer: Answer,
    guarantee: Option<Guarantee>,
}

impl ServiceArg {
    pub fn discover(&self, path: &Path) -> anyhow::Result<Found> {
        let mut service = Guarantees::new(self.service.unwrap_or((path.next_hop().ip(), Guarantees::PORT).into()))?;
        let goes_on =
            |outcome| matches!(outcome, Outcome::Pending | Outcome::Refused { reason: Refusal::NotReady, .. });
        let answer = match service.wait(path, self.timeout, |answer| !goes_on(answer.outcome)) {
            Err(error @ GuaranteeError::Path(_)) => Err(error).or_bad_input()?,
            answer => answer?,
        };
        Ok(Found { hops: path.ases().to_vec(), guarantee: service.guarantee(path, &answer), answer })
    }
}

impl Found {
    /// The guarantee, or why there is none.
    pub fn guarantee(&self) -> anyhow::Result<Guarantee> {
        let (by, reason) = match (self.guarantee, self.answer.outcome) {
            (Some(guarantee), _) => return Ok(guarantee),
            (_, Outcome::Refused { by, reason }) => (by, reason),
            (_, Outcome::Declined) => {
                bail!("the service declines: the path or this host is not its own, or it keeps too many paths")
            }
            _ => {
                bail!("no AS has answered; see that each on the path runs a GLWP service, and that their clocks agree")
            }
        };
        let why = match reason {
            Refusal::TooSmall => format!("up to there the allocation is under {LEAST}"),
            Refusal::Inconsistent => "a neighbour's hop values are not what it has announced".to_owned(),
            Refusal::NotReady => "it lacks another AS's key, or a neighbour's service does not answer it".to_owned(),
            Refusal::Policy => "it gives no guarantees between those interfaces, or none for so long".to_owned(),
        };
        bail!("no guarantee: {} refuses, because {why}", self.hops.get(usize::from(by)).context("no such hop")?)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.verb {
        Verb::Allocation => Ok(writeln!(io::stdout(), "{}", read_allocation().or_bad_input()?.bps())?),
        Verb::Discover { path, service, json } => {
            let found = service.discover(&Path::load(&path).or_bad_input()?)?;
            if json { print_json(&found) } else { print_text(&found) }?;
            found.guarantee().map(drop)
        }
        Verb::Matrix(ConfigArg { config }) => print_matrix(&Setup::load(&config)?),
    }
}

fn read_allocation() -> anyhow::Result<Bandwidth> {
    let text = io::read_to_string(io::stdin().take(MAX_INPUT + 1)).context("cannot read standard input")?;
    ensure!(text.len() as u64 <= MAX_INPUT, "standard input is larger than the limit of {MAX_INPUT} bytes");
    let text = text.trim_start_matches('\u{feff}');
    fulmar_keys::file::refuse_keystore(text.as_bytes()).context("standard input")?;
    let hops: Vec<HopValues> = serde_json::from_str(text)
        .context("standard input is no list like [{\"div\": 100, \"m\": 40, \"con\": 80}], in whole bit/s")?;
    ensure!(hops.len() <= MAX_HOPS, "there are {} hops, and the limit is {MAX_HOPS}", hops.len());
    Ok(gma::allocation(&hops)?.bandwidth)
}

/// Each hop with its values and the allocation up to it, if they are known, and whether it limits the path.
fn rows(found: &Found) -> impl Iterator<Item = (AsHop, Option<HopValues>, Option<Bandwidth>, bool)> {
    let values = &found.answer.values;
    let limit = gma::allocation(values).ok().map(|allocation| allocation.limited_by);
    found.hops.iter().enumerate().map(move |(at, &hop)| {
        let so_far = values.get(..=at).and_then(|values| gma::allocation(values).ok());
        (hop, values.get(at).copied(), so_far.map(|allocation| allocation.bandwidth), limit == Some(at))
    })
}

fn print_json(found: &Found) -> anyhow::Result<()> {
    let hops = rows(found).map(|(AsHop { isd_as, ingress, egress }, values, so_far, limits)| {
        let so_far = so_far.map(Bandwidth::bps);
        json!({"isd_as": isd_as, "ingress": ingress, "egress": egress, "values": values, "so_far_bps": so_far, "limits": limits})
    });
    let refusal = match found.answer.outcome {
        Outcome::Refused { by, reason } => {
            json!({"isd_as": found.hops.get(usize::from(by)).map(|hop| hop.isd_as), "reason": reason})
        }
        _ => json!(null),
    };
    output::json(&json!({
        "ok": found.guarantee.is_some(),
        "guarantee_bps": found.guarantee.map(|guarantee| guarantee.bandwidth.bps()),
        "expiry": found.guarantee.map(|guarantee| guarantee.expiry),
        "refusal": refusal,
        "hops": Vec::from_iter(hops),
    }))
}

fn print_text(found: &Found) -> anyhow::Result<()> {
    let lines = rows(found).map(|(hop, values, so_far, limits)| {
        let rate = |pick: fn(HopValues) -> u64| or_dash(values.map(pick).map(Bandwidth::from_bps));
        let (way, mark) = (format!("{} > {}", hop.ingress, hop.egress), if limits { "limits the path" } else { "" });
        [
            hop.isd_as.to_string(),
            way,
            rate(|it| it.div),
            rate(|it| it.m),
            rate(|it| it.con),
            or_dash(so_far),
            mark.into(),
        ]
    });
    output::table(["AS", "INTERFACES", "DIVERGENT", "ENTRY", "CONVERGENT", "SO FAR", ""], lines)?;
    if let Some(Guarantee { bandwidth, expiry, .. }) = found.guarantee {
        writeln!(io::stdout(), "\nGuaranteed: {bandwidth} until {expiry}, and renewed while it is used.")?;
    }
    Ok(())
}

fn print_matrix(setup: &Setup) -> anyhow::Result<()> {
    let matrix = setup.matrix().with_context(|| setup.path.display().to_string()).or_bad_input()?;
    let interfaces =
        Vec::from_iter([InterfaceId::INTERNAL].into_iter().chain(setup.glwp()?.neighbours.keys().copied()));
    let mut csv = csv::Writer::from_writer(io::stdout());
    csv.write_record(["bit/s".to_owned()].into_iter().chain(interfaces.iter().map(ToString::to_string)))?;
    for &from in &interfaces {
        let entries = interfaces.iter().map(|&to| matrix.values(from, to).m.to_string());
        csv.write_record([from.to_string()].into_iter().chain(entries))?;
    }
    Ok(csv.flush()?)
}
