//! From a destination, a bandwidth and a time to reservation files.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{anyhow, bail, ensure};
use clap::ValueEnum;
use fulmar_chain::Mist;
use fulmar_endhost::{AsHop, Path};
use fulmar_hummingbird::buying::{BuyError, Buyer, HopState, Mismatch, Order, Purchase, Quote};
use fulmar_wire::{Bandwidth, IsdAs, ParseError, UnixTime};

use super::paths::{Sources, describe};
use super::{Settings, print};
use crate::exit::OrBadInput;

const POLL: Duration = Duration::from_millis(200);
const MAX_NAME: usize = 200;

#[derive(clap::Args)]
pub struct Wish {
    /// The AS at the other end
    #[arg(value_name = "ISD-AS")]
    destination: IsdAs,
    /// The rate, which each AS rounds up to one that it sells
    #[arg(long)]
    bandwidth: Bandwidth,
    /// When it begins: now, UTC like 2030-01-31T12:00:00Z, or Unix seconds
    #[arg(long, value_name = "TIME", default_value = "now", value_parser = parse_start)]
    start: Start,
    /// How long it lasts, at most 65535s; each AS rounds outward to its granularity
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Duration,
    /// The most to pay for all hops together, without gas, like 0.01SUI or 50000MIST
    #[arg(long, value_name = "AMOUNT", required_unless_present = "quote")]
    max_price: Option<Mist>,
    /// Print the price, and buy nothing
    #[arg(long)]
    quote: bool,
    /// Reserve only in these ASes, on the paths that cross them all
    #[arg(long, value_name = "ISD-AS", value_delimiter = ',')]
    only: Vec<IsdAs>,
    /// Which way packets will travel
    #[arg(long, value_enum, default_value_t = Direction::Forward)]
    direction: Direction,
    /// Keep the assets, to redeem, resell or hand over later
    #[arg(long)]
    no_redeem: bool,
    /// A name is paid for once until its purchase ends [default: made from the options above]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Write the chosen path to this file
    #[arg(long, value_name = "FILE")]
    save_path: Option<PathBuf>,
    /// How long to wait for the deliveries; with 0s, `fulmar reserve collect` fetches them later
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
    wait: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Direction {
    /// From here to the destination
    Forward,
    /// From the destination to here, over the same path
    Return,
    /// Both
    Both,
}

/// A start time; `None` is now.
#[derive(Clone, Copy)]
struct Start(Option<UnixTime>);

fn parse_start(text: &str) -> Result<Start, ParseError> {
    (text != "now").then(|| text.parse()).transpose().map(Start)
}

fn parse_name(text: &str) -> Result<String, String> {
    let is_fine = (1..=MAX_NAME).contains(&text.len()) && !text.contains(char::is_control);
    is_fine.then(|| text.into()).ok_or_else(|| format!("write 1 to {MAX_NAME} bytes, without control characters"))
}

impl Wish {
    pub async fn run(&self, sources: &Sources, buyer: &Buyer, settings: &Settings) -> anyhow::Result<()> {
        let name = self.name.clone().unwrap_or_else(|| self.default_name());
        // Before anything else: the earlier run may have bought the last of what was on sale.
        if !self.quote
            && let Some(purchase) = buyer.purchase(&name).await?
        {
            eprintln!(
                "fulmar: this was bought at {}, and is not paid again; for another, give a new --name",
                purchase.bought_at
            );
            return deliver(buyer, purchase, self.wait, settings).await;
        }

        let now = || UnixTime::from(SystemTime::now()) + settings.clock_offset;
        let paths = sources.find(self.destination, now(), settings).await?;
        let (path, order, quote) = self.cheapest(paths, now(), buyer).await?;
        let limit = self.max_price.map_or(u64::MAX, |limit| limit.0);
        let quote = quote.within(limit).map_err(BuyError::from)?;
        if let Some(file) = &self.save_path {
            path.save(file)?;
        }
        if self.quote {
            return print::quote(&path, &quote, settings.json);
        }

        eprintln!("Buying on {} for {}", describe(&path), Mist(quote.price));
        let purchase = if self.no_redeem {
            buyer.buy_assets(&name, &order, limit).await?
        } else {
            buyer.buy(&name, &order, limit).await?
        };
        deliver(buyer, purchase, self.wait, settings).await
    }

    /// The same for the same wish whenever it is made, whichever path turns out cheapest and whatever the limit.
    fn default_name(&self) -> String {
        let way = match self.direction {
            Direction::Forward => "to",
            Direction::Return => "from",
            Direction::Both => "to and from",
        };
        let duration = humantime::format_duration(self.duration);
        let mut name = format!("{} {way} {} for {duration}", self.bandwidth, self.destination);
        name.extend(self.start.0.map(|start| format!(" at {start}")));
        name.extend(
            std::collections::BTreeSet::from_iter(&self.only).into_iter().map(|isd_as| format!(" in {isd_as}")),
        );
        name.extend(self.no_redeem.then_some(" as assets"));
        name
    }

    fn order(&self, path: &Path, now: UnixTime) -> Order {
        let chosen = path.ases().iter().filter(|hop| self.only.is_empty() || self.only.contains(&hop.isd_as));
        let back = chosen.clone().rev().map(|&hop| AsHop { ingress: hop.egress, egress: hop.ingress, ..hop });
        let forward = chosen.copied().filter(|_| self.direction != Direction::Return);
        let hops = forward.chain(back.filter(|_| self.direction != Direction::Forward)).collect();
        let start = self.start.0.unwrap_or(now);
        Order { hops, bandwidth: self.bandwidth, start, end: start + self.duration }
    }

    async fn cheapest(
        &self,
        mut paths: Vec<Path>,
        now: UnixTime,
        buyer: &Buyer,
    ) -> anyhow::Result<(Path, Order, Quote)> {
        paths.retain(|path| self.only.iter().all(|&isd_as| path.ases().iter().any(|hop| hop.isd_as == isd_as)));
        let orders = Vec::from_iter(paths.iter().map(|path| self.order(path, now)));
        let quotes = buyer.quotes(&orders).await?;

        let (mut offers, mut refusals) = (Vec::new(), Vec::new());
        for ((path, order), quote) in paths.into_iter().zip(orders).zip(quotes) {
            match quote {
                Ok(quote) => offers.push((path, order, quote)),
                Err(refusal) => refusals.push((path, refusal)),
            }
        }
        let cheapest = offers.into_iter().min_by_key(|(_, _, quote)| quote.price);
        let verdict = if cheapest.is_none() && !refusals.is_empty() { Some(refusals.remove(0).1) } else { None };
        for (path, refusal) in refusals.iter().filter(|(_, refusal)| Some(refusal) != verdict.as_ref()) {
            eprintln!("fulmar: passing over {}: {refusal}", describe(path));
        }
        match (cheapest, verdict) {
            (Some(cheapest), _) => Ok(cheapest),
            (None, Some(refusal)) => Err(BuyError::from(refusal).into()),
            (None, None) => Err(anyhow!("no path to {} crosses every AS of --only", self.destination)).or_bad_input(),
        }
    }
}

/// Collects until no request waits within its deadline, or for `wait`. What is paid for outlasts a node's restart.
pub async fn collect_for(
    buyer: &Buyer,
    wait: Duration,
    is_done: impl Fn(&[Purchase]) -> bool,
) -> anyhow::Result<Vec<Purchase>> {
    let began = Instant::now();
    loop {
        let outcome = buyer.collect().await;
        let (purchases, is_late) = (buyer.purchases()?, began.elapsed() >= wait);
        match outcome {
            Ok(_) if is_late || is_done(&purchases) => return Ok(purchases),
            Err(error) if is_late || !matches!(error, BuyError::Chain(_)) => {
                eprintln!("fulmar: nothing paid for is lost; `fulmar reserve collect` fetches it later");
                return Err(error.into());
            }
            _ => tokio::time::sleep(POLL).await,
        }
    }
}

/// Waits for one purchase's deliveries and prints it.
pub async fn deliver(buyer: &Buyer, purchase: Purchase, wait: Duration, settings: &Settings) -> anyhow::Result<()> {
    let is_ours = |other: &&Purchase| other.name == purchase.name;
    let is_done = |all: &[Purchase]| all.iter().filter(is_ours).all(|ours| ours.count(HopState::Waiting) == 0);
    let purchases = collect_for(buyer, wait, is_done).await?;
    let Some(latest) = purchases.iter().find(is_ours) else { bail!("the purchase has ended in the meantime") };
    let latest = Purchase { repeated: purchase.repeated, ..latest.clone() };
    print::purchase(&latest, settings.json)?;
    judge(&[latest], wait)
}

/// Fails for a wrong delivery, an overdue request, or one that was waited for in vain.
pub fn judge(purchases: &[Purchase], waited: Duration) -> anyhow::Result<()> {
    let mut failures = 0;
    for bought in purchases.iter().flat_map(|purchase| &purchase.hops) {
        let (hop, request) = (bought.hop, bought.request.unwrap_or_default());
        match (bought.state, bought.fault) {
            (_, Some(fault)) => eprintln!("fulmar: {}", Mismatch { hop, request, fault }),
            (HopState::Overdue, _) => eprintln!(
                "fulmar: request {request}, {hop}, is past its deadline; `fulmar reserve withdraw` takes the assets back"
            ),
            (HopState::Waiting, _) if !waited.is_zero() => eprintln!(
                "fulmar: request {request}, {hop}, has no answer yet; `fulmar reserve collect` fetches it later"
            ),
            _ => continue,
        }
        failures += 1;
    }
    ensure!(failures == 0, "hops that are paid for and not delivered: {failures}");
    Ok(())
}
