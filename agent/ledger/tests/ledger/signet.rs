//! The Signet package through the real client: every builder and read, against a served ledger.

use fulmar_chain::signet::{
    Calls, Challenge, Claimed, Code, Deployment, Endpoint, Event, Evidence, Profile, Published, Reader, Root, State,
    Subscription, SubscriptionCode, Terms, Topic, Witness, WitnessCode,
};
use fulmar_chain::{Account, Address, Config, Error, Named, Receipt, Tx, Wake, Wallet};
use fulmar_ledger::runtime::{Ctx, Module, Package};
use fulmar_ledger::{Ledger, Options, Time, model, move_types};
use fulmar_wire::ScionSocketAddr;
use fulmar_wire::signet::{ChainKey, KeyChain, Message, Schedule};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::rig::{START, SUI};

const IDS: Deployment = Deployment::LOCAL;
const TERMS: Terms =
    Terms { fee: SUI, deposit: 10 * SUI, bond: 2 * SUI, term: 15_000, sla: 1000, window: 5000, timeout: 3000 };
const FORGER: Address = Address::from_static("0xbad");

fn address(text: &str) -> ScionSocketAddr {
    text.parse().unwrap()
}

fn source() -> ScionSocketAddr {
    address("1-ff00:0:111,10.0.0.1:31000")
}

fn home() -> ScionSocketAddr {
    address("1-ff00:0:112,10.0.0.2:31001")
}

fn timing() -> Schedule {
    Schedule::new(1000, 500, 10).unwrap()
}

fn keys(chain: u64) -> KeyChain {
    KeyChain::ending_in(ChainKey::from_bytes([chain as u8; 32]), timing().length())
}

async fn send(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Result<Receipt, Code> {
    let mut tx = Tx::new();
    build(&mut IDS.calls(&mut tx));
    wallet.send(&tx).await.map_err(|error| IDS.refusal(&error).unwrap_or_else(|| panic!("{error}")))
}

async fn make<T: Named>(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Address {
    IDS.created::<T>(&send(wallet, build).await.unwrap()).unwrap()
}

/// A notifier that is also witness and publisher, and a recipient whose term began at `START`.
struct Deal {
    ledger: Ledger,
    notifier: Wallet,
    recipient: Wallet,
    witness: Address,
    topic: Address,
    profile: Address,
    subscription: Address,
    _journals: TempDir,
}

impl Deal {
    async fn strike(options: Options) -> Self {
        let ledger = Ledger::start(Options { time: Time::Manual(START), ..options }).await.unwrap();
        let journals = TempDir::new().unwrap();
        let [notifier, recipient] = [(); 2].map(|()| {
            let account = Account::generate().unwrap();
            ledger.fund(account.address(), 100 * SUI).unwrap();
            Wallet::new(Config::at(ledger.url()).client().unwrap(), account, journals.path())
        });
        let (chain, isd_as) = (timing().key_at(START).chain, home().isd_as);
        let witness =
            make::<Witness>(&notifier, |it| it.register_witness(isd_as, timing(), chain, &keys(chain).anchor())).await;
        let topic = make::<Topic>(&notifier, |it| it.create_topic()).await;
        let profile = make::<Profile>(&notifier, |it| it.create_profile(source(), TERMS)).await;
        send(&notifier, |it| it.add_witness(profile, witness)).await.unwrap();
        let subscription =
            make::<Subscription>(&recipient, |it| it.subscribe(profile, &[topic], &[witness], home(), TERMS.fee)).await;

        let early = send(&notifier, |it| it.accept(subscription, profile, TERMS.deposit)).await;
        assert_eq!(early, Err(SubscriptionCode::ChainsTooShort.into()));
        let accept = |it: &mut Calls<'_>| {
            it.add_chain(witness, chain + 1, &keys(chain + 1).anchor());
            it.add_witness(profile, witness);
            it.accept(subscription, profile, TERMS.deposit);
        };
        send(&notifier, accept).await.unwrap();
        Self { ledger, notifier, recipient, witness, topic, profile, subscription, _journals: journals }
    }

    fn reader(&self) -> Reader<'_> {
        Reader::new(self.recipient.client(), IDS)
    }

    async fn state(&self) -> Subscription {
        self.reader().subscription(self.subscription).await.unwrap()
    }

    async fn publish(&self, ts: u64) -> Event {
        self.ledger.set_time(ts).unwrap();
        self.reader().event(make::<Event>(&self.notifier, |it| it.publish(self.topic, b"news")).await).await.unwrap()
    }

    /// What the sender's balance gains by a transaction, leaving gas aside.
    async fn gain(&self, wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> i64 {
        let balance = async || wallet.client().balance(wallet.address()).await.unwrap().cast_signed();
        let (before, receipt) = (balance().await, send(wallet, build).await.unwrap());
        balance().await - before + receipt.gas
    }
}

#[tokio::test]
async fn a_stamp_defeats_a_challenge_and_the_notifier_gets_bond_fee_and_deposit() {
    let deal = Deal::strike(Options::default()).await;
    let (id, reader, moved) = (deal.subscription, deal.reader(), address("[1-ff00:0:112,fd00::2]:31002"));
    send(&deal.recipient, |it| it.propose_address(id, moved)).await.unwrap();
    assert_eq!(deal.state().await.proposed, Some(Endpoint(moved)));
    send(&deal.notifier, |it| it.accept_address(id, moved)).await.unwrap();

    let event = deal.publish(START + 10).await;
    let (ts, key, notification) = (event.ts + 5, timing().key_at(event.ts), event.notification());
    let (secret, message) =
        (keys(key.chain).key(key.index).unwrap().clone(), Message::new(source(), moved, &notification));
    let top = Sha256::digest([&[1][..], &[9; 32], &message.leaf(ts, &secret.stamp_key().tag(&message, ts))].concat());
    let root = make::<Root>(&deal.notifier, |it| it.commit(&top)).await;
    assert_eq!(reader.root(root).await.unwrap(), Root { id: root, hash: top.to_vec(), ts: event.ts });

    let (witness, disclose) = (reader.witness(deal.witness).await.unwrap(), |it: &mut Calls<'_>| {
        it.disclose(deal.witness, key, secret.expose());
    });
    assert_eq!(send(&deal.notifier, disclose).await, Err(WitnessCode::TooEarly.into()));
    assert!(reader.key(&witness, ts).await.unwrap().is_none());
    deal.ledger.set_time(timing().release(key)).unwrap();
    send(&deal.notifier, disclose).await.unwrap();
    assert_eq!(reader.key(&witness, ts).await.unwrap().unwrap().expose(), secret.expose());
    assert_eq!(reader.chain(&witness, key.chain).await.unwrap().unwrap().last, key.index);

    let staked = deal.gain(&deal.recipient, |it| it.challenge(id, event.id, TERMS.bond + SUI)).await;
    assert_eq!(staked, -TERMS.bond.cast_signed());
    let evidence = Evidence { witness: deal.witness, root, ts, siblings: vec![[9; 32]], sides: 1 };
    assert_eq!(deal.gain(&deal.notifier, |it| it.dispute(id, event.id, &evidence)).await, -staked);
    assert!(!reader.challenge(&deal.state().await, event.id).await.unwrap().unwrap().open);

    deal.ledger.set_time(START + TERMS.term + TERMS.window + 1).unwrap();
    assert_eq!(deal.gain(&deal.notifier, |it| it.close(id)).await, (TERMS.fee + TERMS.deposit).cast_signed());
    assert_eq!(deal.state().await.state, State::Closed);
}

#[tokio::test]
async fn a_silent_notifier_loses_its_deposit() {
    let deal = Deal::strike(Options::default()).await;
    let (id, event) = (deal.subscription, deal.publish(START + 10).await);
    deal.ledger.set_time(event.ts + TERMS.sla + 1).unwrap();
    send(&deal.recipient, |it| it.challenge(id, event.id, TERMS.bond)).await.unwrap();
    let deadline = event.ts + TERMS.sla + 1500 + TERMS.timeout;
    let open = deal.reader().open_challenges(&deal.state().await).await.unwrap();
    assert_eq!(open, [(event.id, Challenge { deadline, open: true })]);

    deal.ledger.set_time(deadline + 1).unwrap();
    let receipt = send(&deal.recipient, |it| it.claim(id, event.id)).await.unwrap();
    let claimed = Claimed { subscription: id, event: event.id, amount: TERMS.fee + TERMS.deposit + TERMS.bond };
    assert_eq!(receipt.events::<Claimed>(&IDS.tag::<Claimed>()), [claimed]);
    assert_eq!(deal.state().await.state, State::Claimed);
}

#[tokio::test]
async fn a_party_that_was_away_finds_events_and_subscriptions_in_the_state() {
    let deal = Deal::strike(Options::default()).await;
    let (reader, mut watch) = (deal.reader(), deal.recipient.client().watch(IDS.package, "topic"));
    assert_eq!(watch.next().await, Wake::Resumed);
    let mut events = Vec::new();
    for ms in [1, 2, 2, 2, 3] {
        events.push(deal.publish(START + ms).await);
    }
    let Wake::Event(first) = watch.next().await else { panic!("the subscription broke") };
    assert_eq!(first.decode::<Published>(&IDS.tag::<Published>()).map(Event::from).as_ref(), events.first());

    let topic = reader.topic(deal.topic).await.unwrap();
    assert_eq!(reader.topics(deal.notifier.address()).await.unwrap(), std::slice::from_ref(&topic));
    assert_eq!(reader.events(&topic, 1..u64::MAX).await.unwrap(), events[1..]);
    for (ms, number) in [(0, 0), (1, 1), (2, 4), (3, 5)] {
        assert_eq!(reader.first_event_after(&topic, START + ms).await.unwrap(), number);
    }

    let again = |it: &mut Calls<'_>| it.subscribe(deal.profile, &[deal.topic], &[deal.witness], home(), TERMS.fee);
    let second = make::<Subscription>(&deal.recipient, again).await;
    assert_eq!(deal.gain(&deal.recipient, |it| it.retract(second)).await, TERMS.fee.cast_signed());
    let all = reader.subscriptions(&reader.profile(deal.profile).await.unwrap(), 0..9).await.unwrap();
    let states: Vec<_> = all.iter().map(|it| (it.id, it.state)).collect();
    assert_eq!(states, [(deal.subscription, State::Active), (second, State::Retracted)]);
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Lookalike(Event);
move_types!(FORGER, "topic": Lookalike as "Event" has key;);

fn forge(ctx: &mut Ctx, topic: Address) -> fulmar_ledger::runtime::Result<()> {
    let event = Event { id: ctx.new_id(), topic, ts: START + 1, data: b"lies".to_vec() };
    ctx.freeze(Lookalike(event));
    Ok(())
}

#[tokio::test]
async fn a_lookalike_from_another_package_is_no_event() {
    let packages =
        vec![model::signet::package(), Package::new(FORGER, vec![Module::new("topic").function("forge", forge)])];
    let deal = Deal::strike(Options { packages, ..Options::default() }).await;
    let mut tx = Tx::new();
    let topic = tx.pure(&deal.topic);
    tx.call(FORGER, "topic", "forge", vec![topic]);
    let forged = deal.notifier.send(&tx).await.unwrap().created[0].id;
    let unchecked = deal.recipient.client().object::<Event>(forged).await.unwrap().value;
    assert!(deal.state().await.covers(&unchecked));

    let real = deal.publish(START + 1).await;
    let found = deal.reader().find(&[forged, real.id, deal.topic, IDS.package, Address::ZERO]).await.unwrap();
    assert_eq!(found, [None, Some(real), None, None, None]);
    assert!(matches!(deal.reader().event(forged).await, Err(Error::NoSuch { kind: "Event", .. })));
}

#[tokio::test]
async fn a_store_that_has_only_the_market_gains_the_package() {
    let folder = TempDir::new().unwrap();
    let stored =
        || Options { store: Some(folder.path().join("ledger.db")), time: Time::Manual(START), ..Options::default() };
    let old = Ledger::start(Options { packages: vec![model::hummingbird::package()], ..stored() }).await.unwrap();
    let before = old.chain().objects().unwrap();
    assert_eq!(old.chain().object(IDS.package).unwrap(), None);
    old.stop().await;

    let deal = Deal::strike(stored()).await;
    assert_eq!(deal.state().await.state, State::Active);
    let after = deal.ledger.chain().objects().unwrap();
    assert!(before.iter().all(|object| after.contains(object)));
}
