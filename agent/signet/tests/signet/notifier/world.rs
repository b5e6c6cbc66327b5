//! A notifier between a ledger and a router on loopback, with one clock that only the test moves.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fulmar_chain::signet::{self, Calls, Deployment, Event, Profile, Reader, State, Subscription, Terms, Topic};
use fulmar_chain::testing::Proxy;
use fulmar_chain::{Account, Address, Mist, Receipt, Tx, Wallet};
use fulmar_ledger::{Ledger, Options, Time};
use fulmar_signet::notifier::{Config, Notifier, Sources, Status};
use fulmar_wire::signet::Notification;
use fulmar_wire::{Packet, ScionSocketAddr, UnixTime};
use tempfile::TempDir;
use tokio::net::UdpSocket;
use tokio::sync::oneshot;

use super::network::*;

const IDS: Deployment = Deployment::LOCAL;
const SUI: u64 = Mist::PER_SUI;
pub const TERMS: Terms =
    Terms { fee: SUI, deposit: 10 * SUI, bond: SUI, term: 200_000, sla: 20_000, window: 60_000, timeout: 800 };

/// A notification that reached the router: where to, and its event.
pub type Seen = (ScionSocketAddr, Address);

pub struct World {
    pub config: Config,
    pub proxy: Proxy,
    pub conduct: Arc<Mutex<[Conduct; 2]>>,
    pub seen: Arc<Mutex<Vec<Seen>>>,
    /// Whether each witness discloses its keys.
    pub discloses: [bool; 2],
    pub witnesses: Vec<Address>,
    /// The recipient, who also publishes and owns the witnesses.
    other: Wallet,
    ledger: Ledger,
    clock: Arc<AtomicU64>,
    router: std::net::SocketAddr,
    running: Option<(Arc<Notifier>, oneshot::Sender<()>, JoinHandle<()>)>,
    folder: TempDir,
}

fn wallet(url: String, seed: u8, folder: &std::path::Path) -> Wallet {
    let config = fulmar_chain::Config { timeout: Duration::from_secs(3), ..fulmar_chain::Config::at(url) };
    Wallet::new(config.client().unwrap(), Account::from_seed([seed; 32]), folder)
}

async fn send(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Receipt {
    let mut tx = Tx::new();
    build(&mut IDS.calls(&mut tx));
    wallet.send(&tx).await.unwrap()
}

pub fn recipient(host: u8) -> ScionSocketAddr {
    ScionSocketAddr::new(FAR, ([10, 0, 4, host], 31001).into())
}

pub async fn wait_for(what: &str, mut holds: impl AsyncFnMut() -> Result<(), String>) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while let Err(state) = holds().await {
        assert!(Instant::now() < deadline, "timed out waiting for {what}: {state}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

impl World {
    pub async fn new() -> Self {
        static WORLDS: AtomicU8 = AtomicU8::new(1);
        let ledger = Ledger::start(Options { time: Time::Manual(START), ..Options::default() }).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [owner, other] = [1, 2].map(|seed| wallet(ledger.url(), seed, folder.path()));
        for wallet in [&owner, &other] {
            ledger.fund(wallet.address(), 100 * SUI).unwrap();
        }
        // An address of its own, where the port stays free across restarts.
        let [.., high, low] = std::process::id().to_be_bytes();
        let listen = ScionSocketAddr::new(HOME, ([127, high, low, WORLDS.fetch_add(1, SeqCst)], 31000).into());

        let (mut witnesses, first) = (Vec::new(), schedule().key_at(START).chain);
        for isd_as in WITNESSES {
            let made = send(&other, |it| it.register_witness(isd_as, schedule(), first, &chain(isd_as).anchor())).await;
            witnesses.push(IDS.created::<signet::Witness>(&made).unwrap());
        }
        let topic = IDS.created::<Topic>(&send(&other, |it| it.create_topic()).await).unwrap();
        let profile = IDS.created::<Profile>(&send(&owner, |it| it.create_profile(listen, TERMS)).await).unwrap();
        send(&owner, |it| witnesses.iter().for_each(|&witness| it.add_witness(profile, witness))).await;

        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let world = Self {
            config: Config::new(listen, profile, vec![topic]),
            proxy: Proxy::start(ledger.address()).await.unwrap(),
            conduct: Arc::new(Mutex::new([Conduct::Honest; 2])),
            seen: Arc::default(),
            discloses: [true; 2],
            clock: Arc::new(START.into()),
            router: socket.local_addr().unwrap(),
            running: None,
            witnesses,
            other,
            ledger,
            folder,
        };
        let (conduct, seen, clock) = (world.conduct.clone(), world.seen.clone(), world.clock.clone());
        tokio::spawn(async move {
            let mut buffer = [0; 2000];
            while let Ok((len, from)) = socket.recv_from(&mut buffer).await {
                let answers = receipts(&buffer[..len], clock.load(SeqCst), *conduct.lock().unwrap());
                let message = Notification::parse(&Packet::parse(&buffer[..len]).unwrap()).unwrap().message;
                let to = (message.destination.host.ip().unwrap(), message.destination_port).into();
                let event = Address::from_bytes(&message.notification[..32]).unwrap();
                seen.lock().unwrap().push((ScionSocketAddr::new(message.destination.isd_as, to), event));
                for receipt in answers {
                    socket.send_to(&receipt, from).await.unwrap();
                }
            }
        });
        world
    }

    /// With a running notifier that trusts both witnesses, and a subscription that it has accepted.
    pub async fn subscribed() -> (Self, Address) {
        let mut world = Self::new().await;
        world.start();
        let subscription = world.subscribe(world.config.topics[0], recipient(1)).await;
        world.answer_probes().await;
        world.release_keys().await;
        world.until("acceptance", |it| it.subscriptions == 1).await;
        world.pass(1);
        (world, subscription)
    }

    pub fn open(&self) -> Notifier {
        let (sources, clock) = (Sources::new(Box::new(Paths(self.router)), Vec::new()), self.clock.clone());
        let clock = Arc::new(move || UnixTime::from_millis(clock.load(SeqCst)));
        Notifier::open(self.config.clone(), sources, Arc::new(Keys), self.folder.path(), clock).unwrap()
    }

    pub fn owner(&self) -> Wallet {
        wallet(self.ledger.url(), 1, self.folder.path())
    }

    pub fn start(&mut self) {
        let (notifier, (stop, stopped)) = (Arc::new(self.open()), oneshot::channel());
        let (role, url, folder) = (notifier.clone(), self.proxy.url(), self.folder.path().to_owned());
        let thread = std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let wallet = wallet(url, 1, &folder);
                tokio::select! { Err(error) = role.run(&wallet) => panic!("{error}"), _ = stopped => {} }
            });
        });
        self.running = Some((notifier, stop, thread));
    }

    /// Drops the notifier wherever it is.
    pub fn kill(&mut self) {
        if let Some((_, stop, thread)) = self.running.take() {
            drop(stop);
            assert!(thread.join().is_ok() || std::thread::panicking());
        }
    }

    pub fn status(&self) -> Status {
        self.running.as_ref().unwrap().0.status()
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Status) -> bool) {
        wait_for(what, async || if holds(&self.status()) { Ok(()) } else { Err(format!("{:?}", self.status())) }).await;
    }

    /// The same, while time creeps on so that retries fall due.
    pub async fn until_retries(&self, what: &str, holds: impl Fn(&Status) -> bool) {
        self.until(what, |status| {
            if !holds(status) && status.in_flight > 0 {
                self.pass(10);
            }
            holds(status)
        })
        .await;
    }

    /// Waits until a probe has been sent and both witnesses have answered it.
    pub async fn answer_probes(&self) {
        let probes = || self.seen.lock().unwrap().iter().filter(|(_, event)| *event == Address::ZERO).count();
        self.until_retries("probes", |it| probes() >= 2 && it.in_flight == 0).await;
    }

    pub fn now(&self) -> u64 {
        self.clock.load(SeqCst)
    }

    pub fn pass(&self, ms: u64) {
        self.ledger.set_time(self.clock.fetch_add(ms, SeqCst) + ms).unwrap();
    }

    /// Moves on to when the roots of the present interval are due, a millisecond before its keys are.
    pub fn end_interval(&self) {
        self.pass(schedule().release(schedule().key_at(self.now())) - 1 - self.now());
    }

    pub async fn release_keys(&self) {
        self.end_interval();
        self.pass(1);
        self.disclose().await;
    }

    pub async fn disclose(&self) {
        let number = schedule().key_at(START).chain;
        let id = fulmar_wire::signet::KeyId { chain: number, index: schedule().released(number, self.now()) };
        send(&self.other, |it| {
            for at in (0..2).filter(|&at| self.discloses[at]) {
                it.disclose(self.witnesses[at], id, chain(WITNESSES[at]).key(id.index).unwrap().expose());
            }
        })
        .await;
    }

    pub async fn call(&self, build: impl FnOnce(&mut Calls<'_>)) -> Receipt {
        send(&self.other, build).await
    }

    pub async fn subscribe(&self, topic: Address, to: ScionSocketAddr) -> Address {
        let made = self.call(|it| it.subscribe(self.config.profile, &[topic], &self.witnesses, to, TERMS.fee)).await;
        IDS.created::<Subscription>(&made).unwrap()
    }

    pub async fn publish(&self) -> Address {
        IDS.created::<Event>(&self.call(|it| it.publish(self.config.topics[0], b"news")).await).unwrap()
    }

    pub async fn subscription(&self, id: Address) -> Subscription {
        Reader::new(self.other.client(), IDS).subscription(id).await.unwrap()
    }

    /// Challenges `events` once their SLA is over, and waits until the contract has taken a proof for each.
    pub async fn defends(&self, subscription: Address, events: &[Address]) {
        self.pass(TERMS.sla + 1);
        self.disclose().await;
        self.call(|it| events.iter().for_each(|&event| it.challenge(subscription, event, TERMS.bond))).await;
        let is_clear = async || (self.subscription(subscription).await.open == 0).then_some(());
        wait_for("disputes", async || is_clear().await.ok_or_else(|| format!("{:?}", self.status()))).await;
        let after = self.subscription(subscription).await;
        assert_eq!((after.state, after.funds), (State::Active, TERMS.fee + TERMS.deposit));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.kill();
    }
}
