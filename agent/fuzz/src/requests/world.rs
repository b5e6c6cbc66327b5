//! A ledger on which both contracts have been used, and all that was said to it on the way.

use std::sync::LazyLock;

use fulmar_chain::hummingbird::registration::Identity;
use fulmar_chain::hummingbird::{Deployment, Link, Reader, Rules, Slice};
use fulmar_chain::signet::{self, Profile, Subscription, Terms, Topic, Witness};
use fulmar_chain::{Account, Address, Config, Mist, Receipt, Tx, Wallet};
use fulmar_keys::pki::{ALWAYS, Authority};
use fulmar_ledger::{Ledger, Options, Time};
use fulmar_wire::signet::{KeyChain, Schedule};
use fulmar_wire::{InterfaceId, ScionSocketAddr};
use tonic::transport::{Channel, Endpoint};

use super::grpc::{Exchange, Mock, RUNTIME, Script};
use crate::files::scratch;
use crate::fixture::{HOST, NOW, OUR_AS};
use crate::keys::master;

pub const MARKET: Deployment = Deployment::LOCAL;
pub const SIGNET: signet::Deployment = signet::Deployment::LOCAL;
pub const LINKS: [Link; 2] = [
    Link { isd_as: OUR_AS, interface: InterfaceId(1), ingress: true },
    Link { isd_as: OUR_AS, interface: InterfaceId(2), ingress: false },
];
const SUI: u64 = Mist::PER_SUI;

pub struct World {
    pub ledger: Ledger,
    pub channel: Channel,
    /// Records what passes through it to the ledger.
    pub tap: Mock,
    pub history: Vec<Exchange>,
    pub profile: Address,
}

pub static WORLD: LazyLock<World> = LazyLock::new(|| RUNTIME.block_on(make()));

/// The one account, as a client of `server`.
pub fn wallet(server: &Mock) -> Wallet {
    let client = Config::at(format!("http://{}", server.address)).client().unwrap();
    Wallet::new(client, Account::from_seed([1; 32]), scratch())
}

async fn send(wallet: &Wallet, write: impl FnOnce(&mut Tx)) -> Receipt {
    let mut tx = Tx::new();
    write(&mut tx);
    wallet.send(&tx).await.unwrap()
}

async fn make() -> World {
    let admin = Account::from_seed([1; 32]).address();
    let ledger = Ledger::spawn(Options { admin, time: Time::Manual(NOW.as_millis()), ..Options::default() }).unwrap();
    ledger.fund(admin, 1000 * SUI).unwrap();
    let channel = Endpoint::from_shared(ledger.url()).unwrap().connect().await.unwrap();
    let tap = Mock::start(Script::Record(channel.clone(), Vec::new()));
    let wallet = wallet(&tap);
    trade(&wallet).await;
    let profile = notify(&wallet).await;
    World { ledger, channel, history: tap.take(), tap, profile }
}

async fn trade(wallet: &Wallet) {
    let (authority, reader) = (Authority::new([1; 32], OUR_AS, ALWAYS), Reader::new(wallet.client(), MARKET));
    let root_cap = reader.root_cap(wallet.address()).await.unwrap().unwrap().id;
    send(wallet, |tx| MARKET.calls(tx).set_roots(root_cap, OUR_AS.isd(), &[authority.root().to_vec()])).await;
    let cap = Identity::try_from(authority.issue(OUR_AS, ALWAYS)).unwrap().enrol(wallet, MARKET).await.unwrap().cap;

    let slice = |start, end, bandwidth| Slice { start: NOW.as_secs() + start, end: NOW.as_secs() + end, bandwidth };
    send(wallet, |tx| MARKET.calls(tx).register_seller()).await;
    send(wallet, |tx| {
        let mut calls = MARKET.calls(tx);
        let rules =
            calls.rules(Rules { granularity: 10, min_bandwidth: 100, max_duration: 600, answer_time: 30, encoding: 0 });
        for link in LINKS {
            let asset = calls.issue(cap, link.interface, link.ingress, slice(0, 3600, 10_000), rules);
            let later = calls.split_time(asset, NOW.as_secs() + 1800);
            let part = calls.split_bandwidth(later, 5000);
            calls.fuse_bandwidth(later, part);
            calls.tx.keep(vec![later]);
            calls.list(asset, 3_600_000);
        }
    })
    .await;
    for _ in 0..2 {
        send(wallet, |tx| {
            let mut calls = MARKET.calls(tx);
            let payment = calls.tx.coin(SUI);
            let [ingress, egress] = [0, 1].map(|at| calls.buy(LINKS[at], at as u64, slice(600, 960, 1024), payment));
            calls.redeem(ingress, egress, &[7; 32]);
            calls.tx.merge_into_gas(payment);
        })
        .await;
    }
    let request = reader.inbox(OUR_AS).await.unwrap()[0].0;
    send(wallet, |tx| MARKET.calls(tx).deliver(cap, request, &[9; 97])).await;
    send(wallet, |tx| {
        let earned = MARKET.calls(tx).collect();
        tx.merge_into_gas(earned);
    })
    .await;
}

async fn notify(wallet: &Wallet) -> Address {
    let schedule = Schedule::new(10_000, 2000, 200).unwrap();
    let (number, host) = (schedule.key_at(NOW.as_millis()).chain, ScionSocketAddr::new(OUR_AS, HOST));
    let anchor = |number| KeyChain::derive(&master(), schedule, number).anchor();
    let terms =
        Terms { fee: SUI, deposit: 50 * SUI, bond: 2 * SUI, term: 600_000, sla: 5000, window: 60_000, timeout: 10_000 };
    let made = send(wallet, |tx| {
        let mut calls = SIGNET.calls(tx);
        calls.register_witness(OUR_AS, schedule, number, &anchor(number));
        calls.create_topic();
        calls.create_profile(host, terms);
        calls.commit(&[1; 32]);
    })
    .await;
    let (witness, topic) = (SIGNET.created::<Witness>(&made).unwrap(), SIGNET.created::<Topic>(&made).unwrap());
    let profile = SIGNET.created::<Profile>(&made).unwrap();
    let subscribed = send(wallet, |tx| {
        let mut calls = SIGNET.calls(tx);
        calls.add_chain(witness, number + 1, &anchor(number + 1));
        calls.add_witness(profile, witness);
        calls.subscribe(profile, &[topic], &[witness], host, terms.fee);
    })
    .await;
    let subscription = SIGNET.created::<Subscription>(&subscribed).unwrap();
    send(wallet, |tx| SIGNET.calls(tx).accept(subscription, profile, terms.deposit)).await;
    send(wallet, |tx| SIGNET.calls(tx).propose_address(subscription, host)).await;
    send(wallet, |tx| SIGNET.calls(tx).publish(topic, b"news")).await;
    profile
}
