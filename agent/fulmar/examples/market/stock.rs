//! A market as issuers with the default settings leave it: a day on sale on every link, in lots of an hour.

use std::path::Path;

use anyhow::{Context, Result};
use fulmar_chain::hummingbird::registration::Identity;
use fulmar_chain::hummingbird::{Deployment, Reader, Rules, Slice};
use fulmar_chain::{Account, Config, Tx, Wallet};
use fulmar_endhost::AsHop;
use fulmar_hummingbird::buying::Order;
use fulmar_keys::pki::{self, Authority};
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, UnixTime};

pub const IDS: Deployment = Deployment::LOCAL;
const LOT: u64 = 3600;
const LOTS: u64 = 24;
const RULES: Rules = Rules { granularity: 10, min_bandwidth: 100, max_duration: LOT, answer_time: 30, encoding: 0 };

/// ASes that each sell a hop from an account of their own.
pub struct Stock {
    pub hops: Vec<AsHop>,
    /// When the first lot starts.
    start: u64,
}

pub async fn funded(url: &str, account: Account, folder: &Path) -> Result<Wallet> {
    let client = Config::at(url).client()?;
    client.fund(account.address()).await?;
    Ok(Wallet::new(client, account, &folder.join("journal")))
}

impl Stock {
    /// Registers `ases` ASes with the ledger at `url`, whose administrator is `admin`, and lists their lots.
    pub async fn list(url: &str, admin: Account, ases: u64, folder: &Path) -> Result<Self> {
        let core = IsdAs(0x0001_ff00_0000_0100);
        let authority = Authority::new([1; 32], core, pki::ALWAYS);
        let admin = funded(url, admin, folder).await?;
        let root_cap = Reader::new(admin.client(), IDS).root_cap(admin.address()).await?.context("no RootCap")?;
        let mut tx = Tx::new();
        IDS.calls(&mut tx).set_roots(root_cap.id, core.isd(), &[authority.root().to_vec()]);
        admin.send(&tx).await?;

        let start = (admin.client().now_ms().await? / 1000 / LOT + 2) * LOT;
        let hop = |n| AsHop { isd_as: IsdAs(core.0 + n), ingress: InterfaceId(1), egress: InterfaceId(2) };
        let hops = Vec::from_iter((1..=ases).map(hop));
        for hop in &hops {
            let seller = funded(url, Account::generate()?, folder).await?;
            let cap = Identity::try_from(authority.issue(hop.isd_as, pki::ALWAYS))?.enrol(&seller, IDS).await?.cap;
            let mut tx = Tx::new();
            let mut calls = IDS.calls(&mut tx);
            calls.register_seller();
            let rules = calls.rules(RULES);
            for start in (0..LOTS).map(|lot| start + lot * LOT) {
                for (interface, ingress) in [(hop.ingress, true), (hop.egress, false)] {
                    let lot = Slice { start, end: start + LOT, bandwidth: 1_000_000 };
                    let asset = calls.issue(cap, interface, ingress, lot, rules);
                    calls.list(asset, 1000);
                }
            }
            seller.send(&tx).await?;
        }
        Ok(Self { hops, start })
    }

    /// The `n`th order for `hops`. Each is the worst case: every listing is cut twice in time and once in bandwidth.
    pub fn order(&self, hops: &[AsHop], n: u64) -> Order {
        let start = self.start + n % LOTS * LOT + (n / LOTS * 2 + 1) * 60;
        Order {
            hops: hops.to_vec(),
            bandwidth: Bandwidth::from_kbps(1024),
            start: UnixTime::from_secs(start),
            end: UnixTime::from_secs(start + 60),
        }
    }
}
