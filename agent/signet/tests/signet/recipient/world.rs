//! A ledger, a witness and a notifier that do only what a test says, and a recipient.

use std::path::PathBuf;
use std::time::Duration;

use fulmar_chain::signet::{Calls, Deployment, Event, Evidence, Profile, Reader, Root, Terms, Topic, Witness};
use fulmar_chain::testing::{Cut, Proxy};
use fulmar_chain::{Account, Address, Mist, Named, Receipt, Tx, Wallet};
use fulmar_ledger::{Ledger, Options, Time};
use fulmar_signet::recipient::{Config, Ear, Order, Recipient};
use fulmar_wire::signet::{KeyChain, Message, Schedule};
use fulmar_wire::{Header, MasterKey, Path, ScionSocketAddr};
use serde_json::Value;
use tempfile::TempDir;

pub const IDS: Deployment = Deployment::LOCAL;
pub const SUI: u64 = Mist::PER_SUI;
pub const TERMS: Terms =
    Terms { fee: SUI, deposit: 50 * SUI, bond: 2 * SUI, term: 600_000, sla: 5000, window: 60_000, timeout: 10_000 };
/// The SLA and the default grace.
pub const DUE: u64 = TERMS.sla + 500;

pub fn address(text: &str) -> ScionSocketAddr {
    text.parse().unwrap()
}

pub fn source() -> ScionSocketAddr {
    address("1-ff00:0:111,10.0.0.1:31000")
}

pub fn packet(from: ScionSocketAddr, to: ScionSocketAddr, payload: &[u8]) -> Vec<u8> {
    Header::new(from.addr(), to.addr(), Path::Empty).build_udp(from.port, to.port, payload).unwrap()
}

pub fn kinds(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["kind"].as_str().unwrap()).collect()
}

async fn send(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Receipt {
    let mut tx = Tx::new();
    build(&mut IDS.calls(&mut tx));
    wallet.send(&tx).await.unwrap()
}

async fn create<T: Named>(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Address {
    IDS.created::<T>(&send(wallet, build).await).unwrap()
}

pub struct World {
    pub ledger: Ledger,
    pub folder: TempDir,
    pub config: Config,
    /// The recipient's account, which reaches the ledger through the proxy.
    pub wallet: Wallet,
    pub proxy: Proxy,
    /// Publisher, witness and notifier in one.
    pub other: Wallet,
    pub profile: Address,
    pub topic: Address,
    pub witness: Address,
    terms: Terms,
    schedule: Schedule,
    keys: KeyChain,
}

impl World {
    pub async fn new() -> Self {
        Self::with(Time::Manual(1_800_000_000_000), TERMS).await
    }

    pub async fn with(time: Time, terms: Terms) -> Self {
        let (ledger, folder) =
            (Ledger::spawn(Options { time, ..Options::default() }).unwrap(), TempDir::new().unwrap());
        let proxy = Proxy::start(ledger.address()).await.unwrap();
        let [wallet, other] = [(1, proxy.url()), (2, ledger.url())].map(|(seed, url)| {
            let (client, account) = (fulmar_chain::Config::at(url).client().unwrap(), Account::from_seed([seed; 32]));
            ledger.fund(account.address(), 1000 * SUI).unwrap();
            Wallet::new(client, account, &folder.path().join("journal"))
        });
        let schedule = Schedule::new(500, 500, 2000).unwrap();
        let chain = schedule.key_at(other.client().now_ms().await.unwrap()).chain;
        let keys = KeyChain::derive(&MasterKey::new([7; 16]), schedule, chain);
        let witness =
            create::<Witness>(&other, |calls| calls.register_witness(source().isd_as, schedule, chain, &keys.anchor()))
                .await;
        let profile = create::<Profile>(&other, |calls| calls.create_profile(source(), terms)).await;
        let topic = create::<Topic>(&other, |calls| {
            calls.add_chain(witness, chain + 1, &[0; 32]);
            calls.add_witness(profile, witness);
            calls.create_topic();
        });
        let (topic, output) = (topic.await, Some(folder.path().join("lines")));
        let config = Config { output, ..Config::at(address("1-ff00:0:112,10.0.0.2:31001")) };
        Self { ledger, folder, config, wallet, proxy, other, profile, topic, witness, terms, schedule, keys }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn open(&self) -> Recipient {
        Recipient::open(&self.config, self.folder.path()).unwrap()
    }

    pub fn ear<'a>(&self, recipient: &'a Recipient) -> Ear<'a> {
        recipient.ear(self.config.address, self.ledger.now_ms()).unwrap()
    }

    pub fn order(&self) -> Order {
        let (topics, witnesses) = ([self.topic].into(), [self.witness].into());
        Order { profile: self.profile, topics, witnesses, max_fee: None, again: false }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::new(self.other.client(), IDS)
    }

    pub async fn balance(&self) -> u64 {
        self.other.client().balance(self.wallet.address()).await.unwrap()
    }

    pub async fn send(&self, build: impl FnOnce(&mut Calls<'_>)) {
        send(&self.other, build).await;
    }

    /// Subscribes, accepts, and moves the clock into the term.
    pub async fn subscribe(&self, recipient: &Recipient) -> Address {
        let id = recipient.subscribe(&self.wallet, &Order { again: true, ..self.order() }).await.unwrap();
        self.send(|calls| calls.accept(id, self.profile, self.terms.deposit)).await;
        self.ledger.set_time(self.ledger.now_ms() + 1).unwrap();
        id
    }

    pub async fn publish(&self, data: &[u8]) -> Event {
        let id = create::<Event>(&self.other, |calls| calls.publish(self.topic, data)).await;
        self.reader().event(id).await.unwrap()
    }

    /// Moves the chain's clock, with nothing arriving meanwhile.
    pub fn wait(&self, ear: &Ear<'_>, until: u64) {
        self.ledger.set_time(until).unwrap();
        ear.hear([], until).unwrap();
    }

    /// Lets a payload arrive from the notifier now, and returns whether it is news.
    pub fn tell(&self, ear: &Ear<'_>, payload: &[u8]) -> bool {
        let now = self.ledger.now_ms();
        ear.hear([(&packet(source(), self.config.address, payload)[..], now)], now).unwrap()
    }

    /// Lets the recipient do all that it has to, and returns its new lines.
    pub async fn settle(&self, recipient: &Recipient) -> Vec<Value> {
        loop {
            let survey = recipient.compare(self.wallet.client()).await.unwrap();
            assert!(survey.trouble.is_none(), "{survey:?}");
            if !recipient.contest(&self.wallet).await.unwrap() && !survey.pause.is_zero() {
                break;
            }
        }
        while recipient.pass_on().await.unwrap() {}
        let lines = self.lines("lines");
        std::fs::write(self.file("lines"), "").unwrap();
        lines
    }

    pub fn lines(&self, name: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.file(name)).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Commits a stamp that is made now.
    pub async fn prove(&self, event: &Event) -> Evidence {
        let (ts, notification) = (self.ledger.now_ms(), event.notification());
        let message = Message::new(source(), self.config.address, &notification);
        let tag = self.keys.key(self.schedule.key_at(ts).index).unwrap().stamp_key().tag(&message, ts);
        let root = create::<Root>(&self.other, |calls| calls.commit(&message.leaf(ts, &tag))).await;
        Evidence { witness: self.witness, root, ts, siblings: Vec::new(), sides: 0 }
    }

    pub async fn dispute(&self, subscription: Address, event: &Event, evidence: &Evidence) {
        let key = self.schedule.key_at(evidence.ts);
        self.send(|calls| {
            calls.disclose(self.witness, key, self.keys.key(key.index).unwrap().expose());
            calls.dispute(subscription, event.id, evidence);
        })
        .await;
    }

    /// Drops `work` when its transaction has been cut off.
    pub async fn killed_at(&self, point: Cut, work: impl Future) {
        self.proxy.fail(point);
        let cut = async {
            while self.proxy.cuts() == 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            _ = work => panic!("it ended without a transaction"),
            () = cut => self.proxy.restore(),
        }
    }
}
