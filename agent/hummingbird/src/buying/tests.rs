use fulmar_chain::Address;
use fulmar_chain::hummingbird::{Asset, Deployment, Listing, Rules, Slice};
use fulmar_endhost::AsHop;
use fulmar_wire::{Bandwidth, BandwidthEncoding, InterfaceId, IsdAs, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::quote::links;
use super::*;

const T: u64 = 1_800_000_000;
const RULES: Rules = Rules { granularity: 10, min_bandwidth: 100, max_duration: 3600, answer_time: 30, encoding: 0 };
const HOP: AsHop = AsHop { isd_as: IsdAs(1 << 48 | 1), ingress: InterfaceId(1), egress: InterfaceId(2) };
/// At this price a kbit/s costs one MIST a second.
const UNIT: u64 = 3_600_000;

/// A seller, a price in units, a start and end after `T`, and kbit/s.
type Lot = (u8, u64, u64, u64, u64);

fn shelf(hop: AsHop, side: usize, rules: Rules, lots: &[Lot]) -> Vec<(u64, Listing)> {
    let link = links(hop)[side];
    let listing = |&(seller, price, start, end, bandwidth): &Lot| {
        let (isd_as, interface, ingress, id) = (link.isd_as, link.interface, link.ingress, Address::ZERO);
        let asset = Asset { id, isd_as, interface, ingress, bandwidth, start: T + start, end: T + end, rules };
        Listing { seller: Address::new([seller; 32]), price: price.saturating_mul(UNIT), asset }
    };
    (0..).zip(lots.iter().map(listing)).collect()
}

/// `lots` on the ingress, and plenty for nothing on the egress.
fn market(rules: Rules, lots: &[Lot]) -> Shelves {
    let shelves = [shelf(HOP, 0, rules, lots), shelf(HOP, 1, rules, &[(0, 0, 0, 100_000, 1 << 39)])];
    links(HOP).into_iter().zip(shelves).collect()
}

fn order(start: u64, end: u64, kbps: u64) -> Order {
    let (start, end) = (UnixTime::from_secs(T + start), UnixTime::from_secs(T + end));
    Order { hops: vec![HOP], bandwidth: Bandwidth::from_kbps(kbps), start, end }
}

fn quote(order: &Order, shelves: &Shelves) -> Result<Quote, Refusal> {
    order.quote(shelves, UnixTime::from_secs(T))
}

/// The ingress's pieces for 1,024 kbit/s over 100 s, as listing, start, end and kbit/s.
fn pieces(lots: &[Lot]) -> Vec<(u64, u64, u64, u64)> {
    let quote = quote(&order(0, 100, 1024), &market(RULES, lots)).unwrap();
    let piece = |it: &Piece| (it.listing, it.slice.start - T, it.slice.end - T, it.slice.bandwidth);
    let mut pieces = Vec::from_iter(quote.hops[0].pieces[0].iter().map(piece));
    pieces.sort_unstable();
    pieces
}

#[test]
fn rounds_bandwidth_up_and_time_outward() {
    let lots = [(1, 1, 0, 1000, 50_000)];
    let rounded = |rules, order| quote(&order, &market(rules, &lots)).unwrap().hops[0].slice();
    assert_eq!(rounded(RULES, order(15, 21, 10_000)), Slice { start: T + 10, end: T + 30, bandwidth: 10_240 });
    assert_eq!(rounded(RULES, order(10, 20, 1)).bandwidth, 100);
    let log = BandwidthEncoding::Log;
    let expected = log.decode(log.code_at_least(Bandwidth::from_mbps(10)).unwrap()).bps() / 1000;
    assert_eq!(rounded(Rules { encoding: 1, ..RULES }, order(10, 20, 10_000)).bandwidth, expected);

    let late = order(0, 100, 1024).quote(&market(RULES, &lots), UnixTime::from_secs(T + 45)).unwrap();
    assert_eq!((late.hops[0].start.as_secs(), late.price), (T + 40, 60 * 1024));

    let mut mixed = market(RULES, &lots);
    mixed.insert(links(HOP)[1], shelf(HOP, 1, Rules { granularity: 25, ..RULES }, &lots));
    let both = quote(&order(60, 110, 1024), &mixed).unwrap().hops[0].slice();
    assert_eq!((both.start, both.end), (T + 50, T + 150));
}

#[test]
fn joins_fragments_in_time_and_bandwidth_cheapest_first() {
    let dear = (1, 9, 0, 100, 5000);
    assert_eq!(pieces(&[dear, (2, 1, 40, 200, 5000)]), [(0, 0, 40, 1024), (1, 40, 100, 1024)]);
    assert_eq!(pieces(&[dear, (2, 1, 0, 100, 400)]), [(0, 0, 100, 624), (1, 0, 100, 400)]);
    // The dear listing is sold in one piece, which leaves nothing for the cheap one in its middle to do.
    assert_eq!(pieces(&[dear, (2, 1, 40, 60, 5000)]), [(0, 0, 100, 1024)]);
    let ends = [(1, 10, 0, 10, 5000), (1, 10, 90, 100, 5000)];
    let expected = [(1, 10, 90, 1024), (2, 0, 10, 1024), (3, 90, 100, 1024)];
    assert_eq!(pieces(&[dear, (1, 1, 10, 90, 5000), ends[0], ends[1]]), expected);
}

#[test]
fn leaves_no_remainder_under_the_minimum() {
    assert_eq!(pieces(&[(1, 1, 0, 100, 1074), (1, 2, 0, 100, 5000)]), [(0, 0, 100, 924), (1, 0, 100, 100)]);
    // All of it can be stated, and is bought.
    assert_eq!(pieces(&[(1, 1, 0, 100, 1088)]), [(0, 0, 100, 1088)]);
    let refusal = quote(&order(0, 100, 1024), &market(RULES, &[(1, 1, 0, 100, 1074)]));
    assert_eq!(refusal, Err(Refusal::Fragmented { hop: HOP, link: links(HOP)[0] }));
}

#[test]
fn joins_only_equal_rules() {
    let mut shelves = market(RULES, &[(1, 1, 0, 50, 5000), (1, 1, 50, 100, 5000)]);
    assert!(quote(&order(0, 100, 1024), &shelves).is_ok());
    shelves.get_mut(&links(HOP)[0]).unwrap()[1].1.asset.rules.answer_time += 1;
    assert_eq!(quote(&order(0, 100, 1024), &shelves).unwrap_err().name(), "fragmented");
}

#[test]
fn ten_thousand_junk_listings_change_nothing() {
    let honest = [(1, 5, 0, 1000, 50_000), (2, 5, 1000, 2000, 50_000), (3, 5, 2000, 3000, 50_000)];
    let junk = (0..10_000).map(|n| match n % 3 {
        0 => (9, 0, n / 3 % 300 * 10, n / 3 % 300 * 10 + 10, 100),
        1 => (9, u64::MAX, 0, 3000, 1 << 30),
        _ => (9, 0, 5000, 6000, 50_000),
    });
    let lots = Vec::from_iter(honest.into_iter().chain(junk));
    let quote = quote(&order(0, 3000, 1024), &market(RULES, &lots)).unwrap();
    assert_eq!((quote.price, quote.hops[0].pieces[0].len()), (5 * 3000 * 1024, 3));
}

#[test]
fn the_most_fragmented_orders_fit_one_transaction() {
    for (hops, lots) in [(1, 32), (16, 9), (MAX_HOPS as u64, 1)] {
        let hops = Vec::from_iter((0..hops).map(|n| AsHop { isd_as: IsdAs(n), ..HOP }));
        let shelves = |lots| {
            let lots = Vec::from_iter((0..lots).map(|n| (1, 1, n * 10, n * 10 + 10, 5000)));
            let sides = hops.iter().flat_map(|&hop| [(hop, 0), (hop, 1)]);
            sides.map(|(hop, side)| (links(hop)[side], shelf(hop, side, RULES, &lots))).collect()
        };
        let wanted = |lots: u64| Order { hops: hops.clone(), ..order(0, lots * 10, 1024) };
        let tx = quote(&wanted(lots), &shelves(lots)).unwrap().transaction(Deployment::LOCAL, Some(&[0; 32]));
        assert!(tx.len() <= 1024, "{} commands", tx.len());
        assert_eq!(quote(&wanted(lots + 1), &shelves(lots + 1)).unwrap_err().name(), "fragmented");
    }
}

#[test]
fn an_order_that_would_load_too_much_takes_larger_listings_or_is_refused() {
    let pieces = |hops: u64, lots: &[Lot]| {
        let hops = Vec::from_iter((0..hops).map(|n| AsHop { isd_as: IsdAs(n), ..HOP }));
        let sides = hops.iter().flat_map(|&hop| [(hop, 0), (hop, 1)]);
        let shelves = sides.map(|(hop, side)| (links(hop)[side], shelf(hop, side, RULES, lots))).collect();
        let quoted = quote(&Order { hops, ..order(100, 200, 1024) }, &shelves);
        quoted.map(|quote| quote.hops[0].pieces[0].len()).map_err(|refusal| refusal.name())
    };
    let (whole, half) = ((1, 5, 0, 1000, 5000), (1, 1, 0, 1000, 512));
    assert_eq!([99, 100].map(|hops| pieces(hops, &[whole])), [Ok(1), Err("too_large")]);
    let halves = [half, (1, 2, 0, 1000, 5000)];
    assert_eq!([71, 72].map(|hops| pieces(hops, &halves)), [Ok(2), Ok(1)]);
}

#[test]
fn names_each_refusal() {
    let shelves = market(RULES, &[(1, 1, 0, 50, 5000), (1, 1, 50, 100, 500)]);
    let name = |order: Order| quote(&order, &shelves).unwrap_err().name();
    assert_eq!(name(order(0, 50, 0)), "bandwidth");
    assert_eq!(name(order(0, 50, 1 << 40)), "bandwidth");
    assert_eq!(name(order(50, 50, 1024)), "duration");
    assert_eq!(name(order(0, 65_536, 1024)), "duration");
    // Within the AS's limit as ordered, and past it on the granularity.
    assert_eq!(name(order(5, 3604, 1024)), "duration");
    assert_eq!(name(order(1 << 32, (1 << 32) + 10, 1024)), "overflow");
    assert_eq!(name(Order { hops: vec![], ..order(0, 50, 1024) }), "hops");
    assert_eq!(name(Order { hops: vec![HOP, HOP], ..order(0, 50, 1024) }), "hops");
    assert_eq!(
        name(Order { hops: vec![AsHop { egress: HOP.ingress, ..HOP }], ..order(0, 50, 1024) }),
        "same_interface"
    );
    assert_eq!(order(0, 50, 1024).quote(&shelves, UnixTime::from_secs(T + 50)).unwrap_err().name(), "past");

    let (at, on_sale, needed) = (UnixTime::from_secs(T + 50), Bandwidth::from_kbps(500), Bandwidth::from_kbps(1024));
    let sold_out = Refusal::SoldOut { hop: HOP, link: links(HOP)[0], at, on_sale, needed };
    assert_eq!(quote(&order(0, 100, 1024), &shelves), Err(sold_out));
    assert_eq!(quote(&order(0, 100, 1024), &Shelves::new()).unwrap_err().name(), "sold_out");

    let within = |limit| quote(&order(0, 50, 1024), &shelves).unwrap().within(limit).map(|quote| quote.price);
    assert_eq!(within(51_200), Ok(51_200));
    assert_eq!(within(51_199).unwrap_err().name(), "too_dear");

    let huge = [(1, u64::MAX, 0, 3600, 1 << 39)];
    assert_eq!(quote(&order(0, 3600, 1024), &market(RULES, &huge)).unwrap_err().name(), "overflow");
    let log = market(Rules { encoding: 1, ..RULES }, &huge);
    assert_eq!(quote(&order(0, 10, 10_000_001), &log).unwrap_err().name(), "bandwidth");
}

fn lots(most: usize) -> impl Strategy<Value = Vec<Lot>> {
    let lot = (1..4u8, 0..20u64, 0..12u64, 1..14u64, 100..2500u64);
    let lot =
        lot.prop_map(|(seller, price, start, length, kbps)| (seller, price, start * 10, (start + length) * 10, kbps));
    prop::collection::vec(lot, 0..most)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn a_quote_obeys_the_market_and_covers_the_order(lots in lots(24), start in 20..90u64, length in 1..70u64, kbps in 1..2500u64) {
        let shelves = market(RULES, &lots);
        let Ok(quote) = quote(&order(start, start + length, kbps), &shelves) else { return Ok(()) };
        let (slice, pieces) = (quote.hops[0].slice(), &quote.hops[0].pieces[0]);
        let ordered = Slice { start: T + start, end: T + start + length, bandwidth: kbps };
        prop_assert!(slice.contains(&ordered) && slice.seconds() < length + 20);
        let float = BandwidthEncoding::Float;
        prop_assert_eq!(float.decode(float.code_at_least(quote.hops[0].bandwidth).unwrap()), quote.hops[0].bandwidth);

        let is_whole = |kbps| kbps == 0 || kbps >= RULES.min_bandwidth;
        let mut price = 0;
        for piece in pieces {
            let listing = &shelves[&links(HOP)[0]][piece.listing as usize].1;
            prop_assert!(listing.asset.slice().contains(&piece.slice) && piece.slice.seconds() > 0);
            prop_assert!(slice.start <= piece.slice.start && piece.slice.end <= slice.end);
            prop_assert!(piece.slice.start % 10 == 0 && piece.slice.end % 10 == 0);
            prop_assert!(piece.slice.bandwidth >= 100 && is_whole(listing.asset.bandwidth - piece.slice.bandwidth));
            prop_assert_eq!(pieces.iter().filter(|other| other.listing == piece.listing).count(), 1);
            price += listing.cost(piece.slice).unwrap();
        }
        prop_assert_eq!(quote.price, price);
        for second in slice.start..slice.end {
            let during = pieces.iter().map(|piece| piece.slice).filter(|it| (it.start..it.end).contains(&second));
            let surplus = during.map(|it| it.bandwidth).sum::<u64>().checked_sub(slice.bandwidth);
            prop_assert!(surplus.is_some_and(is_whole));
        }
        // What the search counts is what the transaction takes, but for paying, redeeming and keeping.
        let counted: usize = quote.hops[0].pieces.iter().map(|pieces| cover::commands(slice, pieces)).sum();
        prop_assert!((counted + 3..=counted + 4).contains(&quote.transaction(Deployment::LOCAL, Some(&[0; 32])).len()));
    }

    #[test]
    fn without_a_minimum_whatever_is_on_sale_can_be_bought(lots in lots(16), start in 2..9u64, length in 1..7u64) {
        let (start, end) = (start * 10, (start + length) * 10);
        let on_sale = |second| lots.iter().filter(|lot| (lot.2..lot.3).contains(&second)).map(|lot| lot.4).sum::<u64>();
        let outcome = quote(&order(start, end, 2048), &market(Rules { min_bandwidth: 1, ..RULES }, &lots));
        let expected = if (start..end).all(|second| on_sale(second) >= 2048) { Ok(()) } else { Err("sold_out") };
        prop_assert_eq!(outcome.map(drop).map_err(|refusal| refusal.name()), expected);
    }

    #[test]
    fn other_sellers_never_make_it_dearer(lots in lots(24), start in 20..90u64, length in 1..70u64) {
        let (order, rules) = (order(start, start + length, 1024), Rules { min_bandwidth: 1, ..RULES });
        let price = |lots: &[Lot]| quote(&order, &market(rules, lots)).map_or(u64::MAX, |quote| quote.price);
        let of_seller = |seller| price(&Vec::from_iter(lots.iter().copied().filter(|lot| lot.0 == seller)));
        let rival = (1..4).map(of_seller).chain(lots.iter().map(|&lot| price(&[lot]))).min().unwrap();
        prop_assert!(price(&lots) <= rival);
    }
}
