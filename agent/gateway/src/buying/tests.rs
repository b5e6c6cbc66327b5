//! The schedule, the budget and the back-off, on a virtual clock.

use std::time::Duration;

use fulmar_chain::Mist;
use fulmar_endhost::{AsHop, Reservation, source};
use fulmar_hummingbird::buying::Order;
use fulmar_wire::{Bandwidth, BandwidthCode, InterfaceId, ReservationKey, ReservationTerms, UnixTime};

use super::budget::Budget;
use super::schedule::{Holding, OVERLAP};
use super::steward::{Bill, Deliveries, Need, Shop, Steward, Trouble};
use super::{BudgetConfig, BuyConfig, TICK};

const START: UnixTime = UnixTime::from_secs(1_800_000_000);
const BANDWIDTH: Bandwidth = Bandwidth::from_mbps(10);
const MAX_GAS: u64 = 50;
const GAS: u64 = 5;
/// What routers tolerate by default.
const SKEW: Duration = Duration::from_secs(2);

const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Sells at a price for each hop and second.
#[derive(Clone, Default)]
struct Stall {
    sold: Vec<Order>,
    price: u64,
    quotes: usize,
    refusal: Option<&'static str>,
    has_room_for_one: bool,
    loses_answers: bool,
    unanswered: usize,
}

impl Shop for Stall {
    fn holdings(&mut self) -> Result<Vec<Holding>, Trouble> {
        let holdings = self.sold.iter().flat_map(|&Order { ref hops, bandwidth, start, end }| {
            hops.iter().map(move |&hop| Holding { hop, bandwidth, start, end })
        });
        Ok(holdings.collect())
    }

    fn collect(&mut self, _: UnixTime) -> Result<Deliveries, Trouble> {
        Ok(Deliveries { unanswered: self.unanswered, ..Deliveries::default() })
    }

    fn ask_again(&mut self) -> Bill {
        Bill { cost: Some(GAS), outcome: Ok(()) }
    }

    fn quote(&mut self, order: &Order) -> Result<u64, Trouble> {
        self.quotes += 1;
        let is_full = self.has_room_for_one && self.sold.iter().any(|sold| order.start < sold.end);
        match self.refusal.or(is_full.then_some("sold_out")) {
            Some(reason) => Err(Trouble::new(reason, reason)),
            None => Ok(self.price * order.hops.len() as u64 * order.end.since(order.start).as_secs()),
        }
    }

    fn buy(&mut self, order: &Order, limit: u64) -> Bill {
        self.sold.push(order.clone());
        if self.loses_answers {
            Bill { cost: None, outcome: Err(Trouble::new("chain", "no answer")) }
        } else {
            Bill { cost: Some(limit + GAS), outcome: Ok(()) }
        }
    }

    fn max_gas(&self) -> u64 {
        MAX_GAS
    }
}

struct World {
    steward: Steward<Stall>,
    config: BuyConfig,
    budget: Budget,
    need: Need,
    now: UnixTime,
    folder: tempfile::TempDir,
}

fn path(numbers: &[u16]) -> Need {
    let hop = |&n| AsHop { isd_as: format!("1-{n}").parse().unwrap(), ingress: InterfaceId(1), egress: InterfaceId(2) };
    Need { hops: numbers.iter().map(hop).collect(), given: Vec::new() }
}

impl World {
    fn new(lease: u64, amount: u64) -> Self {
        let config =
            BuyConfig { bandwidth: BANDWIDTH, lease: secs(lease), max_price: Mist(4 * lease + 20), ases: None };
        let (folder, stall) = (tempfile::tempdir().unwrap(), Stall { price: 1, ..Stall::default() });
        let limits = BudgetConfig { amount: Mist(amount), period: secs(1000), max_gas: Mist(MAX_GAS) };
        let budget = Budget::open(limits, folder.path().join("spent.json")).unwrap();
        Self {
            steward: Steward::new(stall, config.clone()),
            config,
            budget,
            need: path(&[1, 2, 3]),
            now: START,
            folder,
        }
    }

    /// Only what is on the disk and on the chain is left.
    fn restart(&mut self) {
        self.steward = Steward::new(self.steward.shop.clone(), self.config.clone());
        self.budget = Budget::open(self.budget.config(), self.folder.path().join("spent.json")).unwrap();
    }

    fn tick(&mut self) {
        self.steward.collect(&mut self.budget, self.now);
        self.steward.provide(self.need.clone(), &mut self.budget, self.now);
        self.now = self.now + TICK;
    }

    fn run(&mut self, seconds: u64) {
        (0..4 * seconds).for_each(|_| self.tick());
    }

    /// The number of hops, the start and the end of each purchase.
    fn sold(&self) -> Vec<(usize, u64, u64)> {
        let at = |time: UnixTime| time.since(START).as_secs();
        self.steward.shop.sold.iter().map(|order| (order.hops.len(), at(order.start), at(order.end))).collect()
    }

    fn reason(&self) -> Option<&str> {
        self.steward.trouble().map(|trouble| trouble.reason.as_str())
    }
}

fn delivered(Holding { hop, bandwidth, start, end }: Holding) -> Reservation {
    let terms = ReservationTerms {
        ingress: hop.ingress,
        egress: hop.egress,
        res_id: 0.try_into().unwrap(),
        bandwidth_code: BandwidthCode::MAX,
        start: start.wire_secs(),
        duration: end.since(start).as_secs() as u16,
    };
    Reservation { isd_as: hop.isd_as, terms, bandwidth, key: ReservationKey::from_bytes([0; 16]) }
}

#[test]
fn the_lease_in_use_is_always_good_on_skewed_clocks_and_a_second_less_of_overlap_would_not_be() {
    for lease in [10, 11, 60, 600] {
        let mut world = World::new(lease, u64::MAX);
        world.run(5 * lease);
        let holdings = world.steward.shop.holdings().unwrap();
        let is_safe = |later: Duration| {
            let held = Vec::from_iter(holdings.iter().map(|&it| delivered(Holding { start: it.start + later, ..it })));
            // A choice stands until the next tick.
            (16..20 * lease as u32).map(|ticks| START + ticks * TICK).all(|now| {
                let terms = source::best(&held, world.need.hops[0], now).unwrap().terms;
                terms.is_active(now - SKEW) && terms.is_active(now + TICK + SKEW - Duration::from_nanos(1))
            })
        };
        assert!(is_safe(Duration::ZERO) && !is_safe(secs(1)), "{lease}");
        assert!(world.sold().windows(2).all(|pair| pair[0].2 - pair[1].1 == OVERLAP.as_secs()));
        assert!(world.sold().windows(2).all(|pair| pair[1].2 - pair[0].2 == lease));
    }
}

#[test]
fn it_buys_half_a_lease_ahead_but_never_hours() {
    for (lease, due) in [(600, 295), (36_000, 35_095)] {
        let mut world = World::new(lease, u64::MAX);
        world.run(due);
        assert_eq!(world.sold(), [(3, 0, lease)]);
        world.tick();
        assert_eq!(world.sold(), [(3, 0, lease), (3, lease - 5, 2 * lease)]);
    }
}

#[test]
fn after_a_failover_it_buys_only_the_new_hops_and_then_only_the_new_path() {
    let mut world = World::new(100, u64::MAX);
    world.run(20);
    world.need = path(&[1, 4, 5, 3]);
    world.run(40);
    assert_eq!(world.sold(), [(3, 0, 100), (2, 20, 100), (4, 95, 200)]);
    assert_eq!(world.steward.shop.sold[2].hops, world.need.hops);
}

#[test]
fn a_granted_hop_is_bought_only_for_when_the_grant_ends() {
    let mut world = World::new(100, u64::MAX);
    world.need.given.push(Holding {
        hop: world.need.hops[0],
        bandwidth: BANDWIDTH,
        start: START,
        end: START + secs(200),
    });
    world.run(150);
    assert_eq!(world.sold(), [(2, 0, 100), (2, 95, 200), (3, 195, 300)]);
}

#[test]
fn a_link_with_no_room_for_the_overlap_is_renewed_without() {
    let mut world = World::new(100, u64::MAX);
    world.steward.shop.has_room_for_one = true;
    world.run(60);
    assert_eq!((world.sold(), world.reason()), (vec![(3, 0, 100), (3, 100, 200)], None));
}

#[test]
fn neither_a_restart_nor_a_lost_answer_buys_twice_and_doubt_counts_at_its_most() {
    let mut world = World::new(100, u64::MAX);
    world.steward.shop.loses_answers = true;
    world.run(10);
    world.restart();
    world.run(10);
    assert_eq!((world.sold(), world.budget.spent(world.now)), (vec![(3, 0, 100)], 300 + MAX_GAS));
}

#[test]
fn the_budget_holds_in_every_period_through_restarts_and_comes_back() {
    let mut world = World::new(100, 1000);
    for _ in 0..99 {
        world.run(10);
        world.restart();
    }
    world.tick();
    // A fourth would fit only if gas were free.
    assert_eq!((world.sold().len(), world.reason()), (3, Some("budget")));
    assert_eq!((world.budget.spent(world.now), world.steward.paid_until(world.now)), (930 + 3 * GAS, None));
    world.run(25);
    assert_eq!((world.sold().len(), world.reason()), (4, None));
    assert!(world.sold()[3].1 >= 1000);
}

#[test]
fn asking_again_stops_at_the_budget() {
    let mut world = World::new(100, 300 + 3 * GAS + MAX_GAS);
    world.tick();
    world.steward.shop.unanswered = 1;
    world.run(40);
    assert_eq!((world.budget.spent(world.now), world.reason()), (300 + 4 * GAS, Some("undelivered")));
    assert!(world.steward.trouble().unwrap().message.contains("gateway.budget"));
}

#[test]
fn a_lease_over_the_price_limit_is_not_bought() {
    let mut world = World::new(100, u64::MAX);
    world.steward.shop.price = 2;
    world.run(10);
    assert_eq!((world.sold(), world.reason(), world.budget.spent(world.now)), (vec![], Some("too_dear"), 0));
}

#[test]
fn it_backs_off_to_a_minute_tries_a_new_path_at_once_and_recovers() {
    let mut world = World::new(3600, u64::MAX);
    world.steward.shop.refusal = Some("sold_out");
    world.run(600);
    // At 0, 1, 3, 7, 15, 31 and 63 s, and then every minute.
    assert_eq!((world.steward.shop.quotes, world.reason()), (15, Some("sold_out")));
    world.need = path(&[1, 4, 3]);
    world.tick();
    assert_eq!(world.steward.shop.quotes, 16);
    world.steward.shop.refusal = None;
    world.run(1);
    assert_eq!((world.sold(), world.reason()), (vec![(3, 601, 4201)], None));
}
