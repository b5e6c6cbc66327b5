//! The steward with the real buyer, against a served ledger whose ASes misbehave.

#[allow(dead_code, reason = "the buyer's own tests use the rest")]
#[path = "../../../hummingbird/tests/buying/world.rs"]
mod world;

use std::pin::pin;
use std::time::Duration;

use fulmar_chain::Mist;
use fulmar_chain::testing::Cut;
use fulmar_wire::{Bandwidth, UnixTime};
use futures_util::FutureExt;
use futures_util::future::select;
use tokio::runtime::{Builder, Runtime};

use self::world::{Customer, FUNDS, HOP_PRICE, HOPS, T, UNIT, World, links, order};
use super::budget::Budget;
use super::shop::Chain;
use super::steward::{Need, Steward};
use super::{BudgetConfig, BuyConfig};

const MAX_GAS: u64 = Mist::PER_SUI;

struct Gateway<'a> {
    runtime: &'a Runtime,
    world: &'a World,
    customer: &'a Customer,
    steward: Steward<Chain<'a>>,
    budget: Budget,
}

fn with_gateway(test: impl FnOnce(Gateway<'_>)) {
    let (runtime, folder) = (Builder::new_current_thread().enable_all().build().unwrap(), tempfile::tempdir().unwrap());
    let world = runtime.block_on(World::stocked(10_000));
    let customer = runtime.block_on(world.customer(20));
    let limits = BudgetConfig { amount: Mist(FUNDS), period: Duration::from_hours(1), max_gas: Mist(MAX_GAS) };
    let budget = Budget::open(limits, folder.path().join("spent.json")).unwrap();
    test(Gateway {
        steward: steward(&runtime, &customer),
        runtime: &runtime,
        world: &world,
        customer: &customer,
        budget,
    });
}

fn steward<'a>(runtime: &'a Runtime, customer: &Customer) -> Steward<Chain<'a>> {
    let shop = Chain { buyer: customer.buyer.clone(), wallet: customer.wallet.clone(), runtime, max_gas: MAX_GAS };
    let (bandwidth, lease) = (Bandwidth::from_kbps(1024), Duration::from_secs(100));
    Steward::new(shop, BuyConfig { bandwidth, lease, max_price: Mist(3 * HOP_PRICE), ases: None })
}

impl Gateway<'_> {
    fn at(&self, second: u64) -> UnixTime {
        self.world.ledger.set_time((T + second) * 1000).unwrap();
        UnixTime::from_secs(T + second)
    }

    fn provide(&mut self, second: u64) -> Option<&str> {
        let now = self.at(second);
        self.steward.provide(Need { hops: HOPS.into(), given: Vec::new() }, &mut self.budget, now);
        self.steward.trouble().map(|trouble| trouble.reason.as_str())
    }

    fn collect(&mut self, second: u64) -> Option<&str> {
        let now = self.at(second);
        assert!(self.steward.collect(&mut self.budget, now));
        self.steward.trouble().map(|trouble| trouble.reason.as_str())
    }

    fn charged(&self) -> u64 {
        self.budget.spent(UnixTime::from_secs(T))
    }

    fn spent(&self) -> i64 {
        self.runtime.block_on(self.world.spent(self.customer))
    }

    fn requests(&self) -> Vec<u64> {
        let inbox = self.runtime.block_on(self.world.reader().inbox(HOPS[0].isd_as)).unwrap();
        inbox.into_iter().map(|(number, _)| number).collect()
    }
}

#[test]
fn an_overdue_request_is_made_again_for_gas_alone_also_after_a_crash_halfway() {
    for crashes in [false, true] {
        with_gateway(|mut it| {
            assert_eq!(it.provide(0), None);
            let first = it.requests();
            assert_eq!(it.collect(30), None);
            if crashes {
                it.at(31);
                assert_eq!(it.runtime.block_on(it.customer.buyer.withdraw()).unwrap(), 3);
                it.steward = steward(it.runtime, it.customer);
            }
            let (charged, spent) = (it.charged(), it.spent());
            assert_eq!(it.collect(31), Some("undelivered"));
            assert!(matches!(it.requests()[..], [second] if second > first[0]));
            assert_eq!((it.charged() - charged) as i64, (it.spent() - spent).max(0));
            assert_eq!(it.collect(35), Some("undelivered"));

            assert_eq!(it.runtime.block_on(it.world.answer()), 3);
            assert_eq!(it.collect(36), None);
            assert_eq!(it.customer.buyer.reservations().unwrap().len(), 3);
            assert_eq!(it.runtime.block_on(it.world.earned()), 3 * HOP_PRICE);
        });
    }
}

#[test]
fn a_wrong_delivery_is_trouble_until_it_ends_also_after_a_restart() {
    with_gateway(|mut it| {
        it.provide(0);
        it.runtime.block_on(it.world.answer_with(HOPS[1].isd_as, |wrong, _| wrong.terms.duration -= 1));
        assert_eq!(it.collect(1), Some("mismatched"));
        it.runtime.block_on(it.world.answer());
        assert_eq!(it.collect(2), Some("mismatched"));
        it.steward = steward(it.runtime, it.customer);
        assert_eq!(it.collect(3), Some("mismatched"));
        it.provide(3);
        assert_eq!(it.runtime.block_on(it.world.earned()), 3 * HOP_PRICE);
        assert_eq!(it.collect(100), None);
    });
}

#[test]
fn the_gas_of_a_purchase_that_fails_is_charged() {
    with_gateway(|mut it| {
        let (runtime, world, customer) = (it.runtime, it.world, it.customer);
        customer.proxy.fail(Cut::Request);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                runtime.block_on(async {
                    tokio::time::timeout(Duration::from_mins(1), customer.cut_after(0)).await.unwrap();
                    world.reprice(links(HOPS[2])[1], 2 * UNIT).await;
                    customer.proxy.restore();
                });
            });
            assert_eq!(it.provide(0), Some("too_dear"));
        });
        assert!(it.spent() > 0);
        assert_eq!(it.charged() as i64, it.spent());
    });
}

#[test]
fn doubt_about_an_earlier_transaction_is_not_charged() {
    with_gateway(|mut it| {
        let (world, customer, earlier) = (it.world, it.customer, order(&HOPS));
        // Another peer's purchase stays in flight, as the ledger answers reads and no transaction.
        let other = it.runtime.block_on(async { world.restarted(customer, "other") });
        customer.proxy.fail(Cut::Request);
        it.runtime.block_on(async {
            tokio::select! {
                outcome = other.buy("earlier", &earlier, u64::MAX) => panic!("{outcome:?}"),
                () = customer.cut_after(0) => {}
            }
        });
        let impatient = it.runtime.block_on(async { world.impatient(customer) });
        let patient = std::mem::replace(&mut it.steward.shop.buyer, impatient);
        customer.proxy.restore();
        customer.proxy.cut(Cut::Request);
        let (runtime, (done, waiting)) = (it.runtime, tokio::sync::oneshot::channel::<()>());
        let cut_each = async {
            loop {
                customer.proxy.cut(Cut::Request);
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| runtime.block_on(async { select(pin!(cut_each), waiting).map(drop).await }));
            let _done = done;
            assert_eq!(it.provide(0), Some("in_doubt"));
        });
        assert_eq!(it.charged(), 0);

        customer.proxy.restore();
        it.steward.shop.buyer = patient;
        assert_eq!(it.provide(10), None);
        let own = &customer.buyer.purchases().unwrap()[0];
        assert_eq!(it.charged(), own.price.saturating_add_signed(own.gas));
    });
}
