//! `fulmar issuer`.

use std::io::{self, Write};

use anyhow::{Context, ensure};
use fulmar_chain::hummingbird::registration::Action;
use fulmar_chain::hummingbird::{Listing, Reader, Seller};
use fulmar_chain::{Mist, Tx, Wallet};
use fulmar_hummingbird::Direction;
use fulmar_hummingbird::selling::{self, Prices, Site};
use fulmar_wire::{InterfaceId, UnixTime};
use serde_json::{Value, json};

use super::chain::block_on;
use crate::config::{ConfigArg, Setup};
use crate::exit::OrBadInput;
use crate::output;

/// Manage the sale of this AS's bandwidth
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar issuer register --config router.toml
  fulmar issuer price --config router.toml --interface 2 5000
  fulmar issuer listings --config router.toml
  fulmar issuer earnings --config router.toml --json
  fulmar issuer collect --config router.toml")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Register the AS or renew its certificate, also taking it over from another account
    Register(Common),
    /// Show or set the prices; a running issuer follows by itself
    Price(Price),
    /// List what the account has on sale
    Listings(Common),
    /// Show what the account has earned
    Earnings(Common),
    /// Move the earnings from the market into the account
    Collect(Common),
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    router: ConfigArg,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Price {
    #[command(flatten)]
    common: Common,
    /// The new price in MIST per Mbit/s and hour, for each direction
    #[arg(value_name = "MIST")]
    price: Option<u64>,
    /// Only this interface
    #[arg(long)]
    interface: Option<InterfaceId>,
    /// Forget what was set by this command
    #[arg(long, conflicts_with = "price")]
    reset: bool,
}

pub fn run(Args { verb }: Args) -> anyhow::Result<()> {
    let (Verb::Register(common)
    | Verb::Price(Price { common, .. })
    | Verb::Listings(common)
    | Verb::Earnings(common)
    | Verb::Collect(common)) = &verb;
    let setup = Setup::load(&common.router.config)?;
    let site = setup.site().with_context(|| setup.path.display().to_string()).or_bad_input()?;
    let (chain, json) = (setup.config.chain(), common.json);
    let wallet = || chain.wallet().or_bad_input();
    block_on(async {
        match &verb {
            Verb::Price(args) => price(args, &site),
            Verb::Register(_) => register(&site, &wallet()?, json).await,
            Verb::Listings(_) => listings(&wallet()?, json).await,
            Verb::Earnings(_) => earnings(&wallet()?, json).await,
            Verb::Collect(_) => collect(&wallet()?, json).await,
        }
    })
}

fn reader(wallet: &Wallet) -> Reader<'_> {
    Reader::new(wallet.client(), wallet.client().config().hummingbird)
}

async fn register(site: &Site, wallet: &Wallet, json: bool) -> anyhow::Result<()> {
    site.identity().or_bad_input()?;
    let enrolment = selling::register(site, wallet, wallet.client().config().hummingbird).await?;
    let action = match enrolment.action {
        Action::Registered => "registered",
        Action::Renewed => "renewed",
        Action::Unchanged => "unchanged",
    };
    let (isd_as, address, expires) = (site.isd_as, wallet.address(), UnixTime::from_secs(enrolment.not_after));
    if json {
        return output::json(
            &json!({"isd_as": isd_as, "address": address, "action": action, "certificate_expires": expires}),
        );
    }
    Ok(writeln!(io::stdout(), "{action}: {address} speaks for {isd_as} until {expires}")?)
}

fn price(&Price { price, interface, reset, ref common }: &Price, site: &Site) -> anyhow::Result<()> {
    let sold = site.capacities.for_sale(Direction::Ingress, site.config.kept_back);
    let check = |id: InterfaceId| {
        ensure!(reset || sold.contains_key(&id), "interface {id} is not sold; set `rate` under [links.{id}]");
        Ok(())
    };
    interface.map(check).transpose().or_bad_input()?;
    let change = |prices: &mut Prices| match (interface, price) {
        (None, all) => *prices = Prices { all, ..Prices::default() },
        (Some(interface), Some(price)) => drop(prices.interfaces.insert(interface, price)),
        (Some(interface), None) => drop(prices.interfaces.remove(&interface)),
    };
    let prices = if reset || price.is_some() { Prices::update(site, change) } else { Prices::load(site) }?;

    let rows = sold.into_keys().filter(|&id| interface.is_none_or(|only| only == id)).map(|id| {
        (id, prices.of(id, &site.config), if prices.set_for(id).is_some() { "command" } else { "configuration" })
    });
    if common.json {
        let row = |(interface, price, from)| json!({"interface": interface, "price": price, "from": from});
        return output::json(&rows.map(row).collect::<Value>());
    }
    let row =
        |(interface, price, from): (InterfaceId, u64, &str)| [interface.to_string(), price.to_string(), from.into()];
    Ok(output::table(["INTERFACE", "MIST PER MBIT/S AND HOUR", "FROM"], rows.map(row))?)
}

async fn listings(wallet: &Wallet, json: bool) -> anyhow::Result<()> {
    let mut listings = reader(wallet).listings(wallet.address()).await?;
    listings.sort_by_key(|(_, listing)| (listing.asset.link(), listing.asset.start));
    if json {
        let row = |(number, Listing { price, asset, .. }): &(u64, Listing)| {
            json!({
                "listing": number,
                "isd_as": asset.isd_as,
                "interface": asset.interface,
                "ingress": asset.ingress,
                "bandwidth_bps": asset.rate().bps(),
                "start": asset.start,
                "end": asset.end,
                "price": price,
            })
        };
        return output::json(&listings.iter().map(row).collect::<Value>());
    }
    let row = |(number, Listing { price, asset, .. }): &(u64, Listing)| {
        let [start, end] = [asset.starts_at(), asset.ends_at()].map(|time| time.to_string());
        [number.to_string(), asset.link().to_string(), asset.rate().to_string(), start, end, price.to_string()]
    };
    Ok(output::table(["LISTING", "LINK", "BANDWIDTH", "START", "END", "PRICE"], listings.iter().map(row))?)
}

async fn seller(wallet: &Wallet) -> anyhow::Result<Seller> {
    let (address, seller) = (wallet.address(), reader(wallet).seller(wallet.address()).await?);
    seller.with_context(|| format!("{address} is not a seller; start the issuer, or run `fulmar issuer register`"))
}

async fn earnings(wallet: &Wallet, json: bool) -> anyhow::Result<()> {
    let Seller { balance: uncollected, earned, sales, .. } = seller(wallet).await?;
    let (address, gas) = (wallet.address(), wallet.client().balance(wallet.address()).await?);
    let earned = u64::try_from(earned).unwrap_or(u64::MAX);
    if json {
        return output::json(
            &json!({"address": address, "sales": sales, "earned": earned, "uncollected": uncollected, "gas": gas}),
        );
    }
    let [earned, uncollected, gas] = [earned, uncollected, gas].map(|mist| Mist(mist).to_string());
    Ok(output::table(["SALES", "EARNED", "UNCOLLECTED", "GAS"], [[sales.to_string(), earned, uncollected, gas]])?)
}

async fn collect(wallet: &Wallet, json: bool) -> anyhow::Result<()> {
    wallet.settle().await?;
    let (waiting, mut gas) = (seller(wallet).await?.balance, 0);
    if waiting > 0 {
        let mut tx = Tx::new();
        let coin = wallet.client().config().hummingbird.calls(&mut tx).collect();
        tx.merge_into_gas(coin);
        gas = wallet.send(&tx).await?.gas;
    }
    if json {
        return output::json(&json!({"collected": waiting, "gas_spent": gas}));
    }
    Ok(writeln!(io::stdout(), "collected {}", Mist(waiting))?)
}
