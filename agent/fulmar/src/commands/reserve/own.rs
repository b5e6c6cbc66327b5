//! The commands for what an account owns.

use std::time::Duration;

use fulmar_chain::{Address, Mist};
use fulmar_hummingbird::buying::{Buyer, HopState, Purchase};
use serde_json::json;

use super::buy::{collect_for, deliver, judge};
use super::{Settings, print};
use crate::commands::chain::parse_address;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show this account's reservations, requests, assets and listings
    #[command(after_help = "Example:\n  fulmar reserve list --config fulmar.toml --json")]
    List,
    /// Fetch deliveries into reservation files, and remove the files that have ended
    #[command(after_help = "Example:\n  fulmar reserve collect --config fulmar.toml --wait 30s")]
    Collect {
        /// How long to wait for the requests that have no answer yet
        #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
        wait: Duration,
    },
    /// Exchange assets for reservations
    #[command(after_help = "Examples:\n  fulmar reserve redeem\n  fulmar reserve redeem 0x5e1f... 0x90ab...")]
    Redeem {
        /// An ingress and an egress asset [default: those of every purchase that was withdrawn or not redeemed]
        #[arg(value_name = "ASSET", num_args = 2, action = clap::ArgAction::Set)]
        pair: Vec<Address>,
        /// How long to wait for the deliveries
        #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
        wait: Duration,
    },
    /// Take back the assets of the requests that are past their deadline
    #[command(after_help = "Example:\n  fulmar reserve withdraw --config fulmar.toml")]
    Withdraw,
    /// Put assets on sale
    #[command(after_help = "Example:\n  fulmar reserve resell 0x5e1f... 0x90ab... --price 800MIST")]
    Resell {
        /// The assets, as `list` shows them
        #[arg(value_name = "ASSET", required = true)]
        assets: Vec<Address>,
        /// For one Mbit/s and one hour
        #[arg(long, value_name = "AMOUNT")]
        price: Mist,
    },
    /// Change the price of a listing
    #[command(after_help = "Example:\n  fulmar reserve reprice 17 --price 600MIST")]
    Reprice {
        /// The listing's number, as `list` shows it
        listing: u64,
        /// For one Mbit/s and one hour
        #[arg(long, value_name = "AMOUNT")]
        price: Mist,
    },
    /// End a listing, and take its asset back
    #[command(after_help = "Example:\n  fulmar reserve cancel 17")]
    Cancel {
        /// The listing's number, as `list` shows it
        listing: u64,
    },
    /// Move what reselling has brought in to this account's balance
    #[command(after_help = "Example:\n  fulmar reserve proceeds --config fulmar.toml")]
    Proceeds,
    /// Give assets to another account
    #[command(after_help = "Example:\n  fulmar reserve hand-over 0x5e1f... 0x90ab... --to 0x77c4...")]
    HandOver {
        /// The assets, as `list` shows them
        #[arg(value_name = "ASSET", required = true)]
        assets: Vec<Address>,
        /// The account's address, with all 64 digits
        #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
        to: Address,
    },
}

impl Verb {
    pub async fn run(&self, buyer: &Buyer, settings: &Settings) -> anyhow::Result<()> {
        let json = settings.json;
        match *self {
            Self::List => {
                buyer.collect().await?;
                print::everything(&buyer.purchases()?, &buyer.holdings().await?, json)
            }
            Self::Collect { wait } => collect(buyer, wait, json).await,
            Self::Redeem { ref pair, wait } => match pair[..] {
                [first, second] => deliver(buyer, buyer.redeem([first, second]).await?, wait, settings).await,
                _ => {
                    eprintln!("Hops redeemed: {}", buyer.redeem_withdrawn().await?);
                    collect(buyer, wait, json).await
                }
            },
            Self::Withdraw => {
                let count = buyer.withdraw().await?;
                print::line(format!("Requests withdrawn: {count}"), &json!({ "withdrawn": count }), json)
            }
            Self::Resell { ref assets, price } => {
                buyer.resell(assets, price.0).await?;
                print::listings(&buyer.holdings().await?.listings, json)
            }
            Self::Reprice { listing, price } => {
                buyer.reprice(listing, price.0).await?;
                print::listings(&buyer.holdings().await?.listings, json)
            }
            Self::Cancel { listing } => {
                buyer.cancel(listing).await?;
                print::line(format!("Listing {listing} has ended"), &json!({ "cancelled": listing }), json)
            }
            Self::Proceeds => {
                let taken = buyer.take_proceeds().await?;
                print::line(format!("Took {}", Mist(taken)), &json!({ "proceeds_mist": taken }), json)
            }
            Self::HandOver { ref assets, to } => {
                buyer.hand_over(assets, to).await?;
                print::line(format!("Handed over to {to}"), &json!({ "assets": assets, "to": to }), json)
            }
        }
    }
}

async fn collect(buyer: &Buyer, wait: Duration, json: bool) -> anyhow::Result<()> {
    let is_done = |all: &[Purchase]| all.iter().all(|purchase| purchase.count(HopState::Waiting) == 0);
    let purchases = collect_for(buyer, wait, is_done).await?;
    print::purchases(&purchases, json)?;
    judge(&purchases, wait)
}
