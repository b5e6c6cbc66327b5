//! Registering chains and disclosing keys.

use std::sync::Arc;

use fulmar_chain::signet::{self, Deployment, Reader};
use fulmar_chain::testing::{Cut, Proxy};
use fulmar_chain::{Account, Address, Wallet};
use fulmar_ledger::{Ledger, Options, Time};
use fulmar_signet::witness::{Registrar, WitnessError};
use tempfile::TempDir;

use super::*;

const IDS: Deployment = Deployment::LOCAL;
/// When the first key is released.
const RELEASE: u64 = T + HOUR + DELAY;
/// More than a test takes.
const MINUTES: u64 = 600_000;

struct World {
    ledger: Ledger,
    proxy: Proxy,
    folder: TempDir,
}

impl World {
    async fn new() -> Self {
        let ledger = Ledger::start(Options { time: Time::Manual(T), ..Options::default() }).await.unwrap();
        for router in [1, 2] {
            ledger.fund(Account::from_seed([router; 32]).address(), 1_000_000_000_000).unwrap();
        }
        Self { proxy: Proxy::start(ledger.address()).await.unwrap(), ledger, folder: tempfile::tempdir().unwrap() }
    }

    fn site(&self, router: u8, now: u64) -> Site {
        site(&self.folder.path().join(router.to_string()), now)
    }

    /// The second router, which is told the first one's id.
    fn sibling(&self, id: Address, now: u64) -> Site {
        let site = self.site(2, now);
        Site { config: Config { id: Some(id), ..site.config }, ..site }
    }

    fn start(&self, router: u8, site: Site) -> (Arc<Witness>, Registrar) {
        let client = fulmar_chain::Config::at(self.proxy.url()).client().unwrap();
        let wallet = Wallet::new(client, Account::from_seed([router; 32]), &self.folder.path().join("journal"));
        let witness = Witness::open(site).unwrap();
        (Arc::clone(&witness), Registrar::new(witness, wallet, IDS))
    }

    /// One round of a router that has just started, at these times by the chain's clock and by its own.
    async fn round(&self, chain: u64, local: u64) -> Result<Duration, WitnessError> {
        self.ledger.set_time(chain).unwrap();
        self.start(1, self.site(1, local)).1.round().await
    }

    async fn register(&self) -> signet::Witness {
        self.start(1, self.site(1, T)).1.register().await.unwrap()
    }

    async fn read(&self, id: Address) -> signet::Witness {
        let client = fulmar_chain::Config::at(self.ledger.url()).client().unwrap();
        Reader::new(&client, IDS).witness(id).await.unwrap()
    }

    async fn disclosed(&self, id: Address) -> u64 {
        self.read(id).await.keys.size
    }
}

fn first_stamped(witness: &Witness) -> u64 {
    witness.stamp_keys(UnixTime::from_millis(T), 64)[0].0 * HOUR
}

#[tokio::test]
async fn chains_are_registered_ahead_and_once() {
    let world = World::new().await;
    let (first, second) = tokio::join!(world.register(), world.register());
    assert_eq!(first.id, second.id);
    let registered = world.read(first.id).await.schedule();
    assert_eq!((registered.from, registered.until), (T, T + 3 * CHAIN));

    world.round(T + CHAIN - 1, T + CHAIN).await.unwrap();
    assert_eq!(world.read(first.id).await.schedule().until, T + 3 * CHAIN);
    world.round(T + CHAIN, T + CHAIN).await.unwrap();
    assert_eq!(world.read(first.id).await.schedule().until, T + 4 * CHAIN);
}

#[tokio::test]
async fn a_registration_whose_answer_was_lost_is_not_made_again() {
    let world = World::new().await;
    world.proxy.fail(Cut::Answer);
    let (_, registrar) = world.start(1, world.site(1, T));
    let killed = async {
        while world.proxy.cuts() == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        outcome = registrar.register() => assert!(outcome.is_err()),
        () = killed => {}
    }
    world.proxy.restore();
    world.register().await;
    let sent = std::collections::BTreeSet::from_iter(world.proxy.transactions());
    assert_eq!(sent.len(), 2, "one registers, and one adds chains");
}

#[tokio::test]
async fn a_key_waits_for_both_clocks() {
    let world = World::new().await;
    let id = world.register().await.id;
    // A simulation that aborts would be an error here.
    world.round(RELEASE - 1, RELEASE + MINUTES).await.unwrap();
    world.round(RELEASE, RELEASE - MINUTES).await.unwrap();
    assert_eq!(world.disclosed(id).await, 0);
    world.round(RELEASE, RELEASE).await.unwrap();
    assert_eq!(world.disclosed(id).await, 1);

    let far_ahead = world.round(RELEASE, RELEASE + 100 * CHAIN).await;
    assert!(matches!(far_ahead, Err(WitnessError::Clock { .. })), "{far_ahead:?}");
    assert_eq!((world.disclosed(id).await, world.read(id).await.schedule().until), (1, T + 3 * CHAIN));
}

#[tokio::test]
async fn after_an_outage_every_missed_key_is_disclosed_and_chains_go_on() {
    let world = World::new().await;
    let id = world.register().await.id;
    world.round(RELEASE + 5 * CHAIN, RELEASE + 5 * CHAIN).await.unwrap();
    let registered = world.read(id).await.schedule();
    assert_eq!((world.disclosed(id).await, registered.from, registered.until), (12, T + 5 * CHAIN, T + 8 * CHAIN));
}

#[tokio::test]
async fn more_keys_than_one_transaction_takes_are_disclosed() {
    let world = World::new().await;
    let start = |now| {
        let site = world.site(1, now);
        let config = Config { interval: Duration::from_secs(1), length: 1000, ..site.config };
        world.start(1, Site { config, ..site }).1
    };
    let id = start(T).register().await.unwrap().id;
    world.ledger.set_time(T + DELAY + 600_000).unwrap();
    start(T + DELAY + 600_000).round().await.unwrap();
    assert_eq!(world.disclosed(id).await, 600);
}

#[tokio::test]
async fn no_router_stamps_with_a_disclosed_key_when_its_clock_goes_back() {
    let world = World::new().await;
    let id = world.register().await.id;
    world.round(RELEASE + HOUR, RELEASE + HOUR).await.unwrap();
    assert_eq!(first_stamped(&Witness::open(world.site(1, T)).unwrap()), T + 2 * HOUR);

    let (sibling, mut registrar) = world.start(2, world.sibling(id, T));
    assert_eq!(first_stamped(&sibling), T);
    assert!(matches!(registrar.round().await, Err(WitnessError::Clock { .. })));
    assert_eq!(first_stamped(&sibling), T + 2 * HOUR);
}

#[tokio::test]
async fn a_second_router_discloses_what_the_first_has_not_and_says_when_chains_run_out() {
    let world = World::new().await;
    let id = world.register().await.id;
    for (now, disclosed) in [(RELEASE + 1999, 0), (RELEASE + 2000, 1)] {
        world.ledger.set_time(now).unwrap();
        world.start(2, world.sibling(id, now)).1.round().await.unwrap();
        assert_eq!(world.disclosed(id).await, disclosed);
    }
    world.ledger.set_time(RELEASE + 2 * CHAIN).unwrap();
    let outcome = world.start(2, world.sibling(id, RELEASE + 2 * CHAIN)).1.round().await;
    assert!(matches!(outcome, Err(WitnessError::RunningOut { .. })), "{outcome:?}");
}

#[tokio::test]
async fn registered_chains_survive_a_change_of_master_key_and_not_its_replacement() {
    let world = World::new().await;
    let id = world.register().await.id;
    world.ledger.set_time(RELEASE).unwrap();
    let record = KeyRecord::follow(None, &masters(2, 9), UnixTime::default());
    let replaced = Site { masters: masters(2, 9), record, ..world.site(1, RELEASE) };
    assert!(matches!(world.start(1, replaced).1.round().await, Err(WitnessError::OtherKey(_))));
    assert_eq!(world.disclosed(id).await, 0);

    for chains in 0..5 {
        let now = RELEASE + chains * CHAIN;
        world.ledger.set_time(now).unwrap();
        world.start(1, rotated(world.site(1, now), T + 2 * CHAIN)).1.round().await.unwrap();
        assert_eq!(world.disclosed(id).await, 4 * chains + 1);
    }
}

#[tokio::test]
async fn another_schedule_than_the_registered_one_is_refused() {
    let world = World::new().await;
    let id = world.register().await.id;
    let other = |site: Site| Site { config: Config { length: 5, ..site.config }, ..site };
    assert!(Witness::open(other(world.site(1, T))).unwrap_err().to_string().contains("length = 4"));
    let outcome = world.start(2, other(world.sibling(id, T))).1.round().await;
    assert!(matches!(outcome, Err(WitnessError::OtherTerms(_))), "{outcome:?}");
}
