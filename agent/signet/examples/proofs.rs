//! What it costs a notifier to store and commit one window's proofs, for `scripts/bench-signet`.
//!
//! `proofs FOLDER COUNT` puts that many stamps into a notifier's store in an empty folder, and runs the role against a
//! ledger in this process until their root is on chain. It prints one JSON object.

use std::error::Error;
use std::net::UdpSocket;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fulmar_chain::signet::{self, Calls, Deployment, Profile, Reader, Terms};
use fulmar_chain::testing::Proxy;
use fulmar_chain::{Account, Address, Mist, Named, Tx, Wallet};
use fulmar_endhost::source::PathFiles;
use fulmar_keys::drkey::Master;
use fulmar_ledger::{Ledger, Options, Time};
use fulmar_signet::notifier::store::{Stage, Store};
use fulmar_signet::notifier::{Config, Notice, Notifier, Proof, Sources, Witness};
use fulmar_wire::signet::{KeyChain, Message, Schedule};
use fulmar_wire::{IsdAs, MasterKey, ScionSocketAddr, UnixTime};
use serde_json::json;
use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const IDS: Deployment = Deployment::LOCAL;
const START: u64 = 1_800_000_000_000;
const INTERVAL: u64 = 60_000;
const SUBSCRIPTIONS: u64 = 1000;
/// As many as the role stores at once.
const BATCH: usize = 4096;
const TERMS: Terms = Terms { fee: 1, deposit: 1, bond: 1, term: 600_000, sla: 5000, window: 600_000, timeout: 60_000 };

/// Ids are hashes on a chain, and so in no order that an index would like.
fn id(kind: &str, number: u64) -> Address {
    Address::new(Sha256::new().chain_update(kind).chain_update(number.to_be_bytes()).finalize().into())
}

async fn create<T: Named>(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Result<Address> {
    let mut tx = Tx::new();
    build(&mut IDS.calls(&mut tx));
    Ok(IDS.created::<T>(&wallet.send(&tx).await?)?)
}

fn peak_mb() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).ok_or("no VmHWM")?;
    Ok(peak.trim().parse::<f64>()? * 1024.0 / 1e6)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, folder, count] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: proofs FOLDER COUNT".into());
    };
    let (folder, count): (_, u64) = (Path::new(folder), count.parse()?);
    let (isd_as, master): (IsdAs, _) = ("1-ff00:0:110".parse()?, MasterKey::new([7; 16]));
    let from = ScionSocketAddr::new(isd_as, UdpSocket::bind("127.0.0.1:0")?.local_addr()?);

    let ledger = Ledger::spawn(Options { time: Time::Manual(START), ..Options::default() })?;
    let proxy = Proxy::start(ledger.address()).await?;
    let client = fulmar_chain::Config::at(proxy.url()).client()?;
    let wallet = Wallet::new(client, Account::from_seed([1; 32]), &folder.join("journal"));
    ledger.fund(wallet.address(), 100 * Mist::PER_SUI)?;
    let schedule = Schedule::new(INTERVAL, 30_000, 60)?;
    let key = schedule.key_at(START);
    let keys = KeyChain::derive(&master, schedule, key.chain);
    let register = |calls: &mut Calls<'_>| calls.register_witness(isd_as, schedule, key.chain, &keys.anchor());
    let witness = Witness { id: create::<signet::Witness>(&wallet, register).await?, isd_as, schedule };
    let profile = create::<Profile>(&wallet, |calls| calls.create_profile(from, TERMS)).await?;
    let topic = create::<signet::Topic>(&wallet, |calls| {
        calls.add_witness(profile, witness.id);
        calls.create_topic();
    });
    let config = Config::new(from, profile, vec![topic.await?]);

    let stamp_key = keys.key(key.index).ok_or("no key")?.stamp_key();
    let proof = |n: u64| {
        let (event, subscriber) = (n / SUBSCRIPTIONS, n % SUBSCRIPTIONS);
        let ts = START + event * SUBSCRIPTIONS * INTERVAL / count;
        let notice = Arc::new(Notice::new(id("event", event), ts, &[0xee; 268]));
        let to = ScionSocketAddr::new(isd_as, ([10, 0, 0, 2], 31_000 + subscriber as u16).into());
        let tag = stamp_key.tag(&Message::new(from, to, &notice.payload), ts);
        Proof { subscription: id("subscription", subscriber), notice, to, witness, ts, tag }
    };
    let mut store = Store::open(&folder.join(format!("{profile}.db")), from)?;
    let mut storing = Duration::ZERO;
    for first in (0..count).step_by(BATCH) {
        let (batch, start) = (Vec::from_iter((first..count).take(BATCH).map(proof)), Instant::now());
        store.add(&batch)?;
        storing += start.elapsed();
    }

    let now = witness.seal_at(key);
    ledger.set_time(now)?;
    let sources = Sources::new(Box::new(PathFiles::new(folder.into(), isd_as)), Vec::new());
    let (drkeys, clock) = (Arc::new(Master::new(isd_as, master)), Arc::new(move || UnixTime::from_millis(now)));
    let notifier = Notifier::open(config, sources, drkeys, folder, clock)?;
    let (before, start) = (proxy.transactions().len(), Instant::now());
    let committed = async {
        while store.windows(Stage::Committed)?.is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Result::Ok(start.elapsed())
    };
    let committing = tokio::select! {
        end = notifier.run(&wallet) => match end? {},
        time = tokio::time::timeout(Duration::from_secs(300), committed) => time??,
    };
    let (peak_mb, transactions) = (peak_mb()?, proxy.transactions().len() - before);

    // The root on chain must be one that a dispute can use.
    let Proof { subscription, notice, to, ts, tag, .. } = proof(count / 2);
    let held = store.held(subscription, &notice)?.pop().ok_or("a proof was lost")?;
    let branch = store.seal(held.window.number)?.branch(held.position).ok_or("a proof has no leaf")?;
    let root = Reader::new(wallet.client(), IDS).root(held.window.root.ok_or("the window has no root")?).await?;
    if root.hash != branch.root(Message::new(from, to, &notice.payload).leaf(ts, &tag)) {
        return Err("the root on chain does not hold the proofs".into());
    }
    let [store_ms, commit_ms] = [storing, committing].map(|time| time.as_secs_f64() * 1e3);
    let proofs = held.window.count;
    println!(
        "{}",
        json!({"proofs": proofs, "store_ms": store_ms, "commit_ms": commit_ms, "transactions": transactions, "peak_mb": peak_mb})
    );
    Ok(())
}
