//! Whom a service lets in. Rates are of one packet a second, and the packets of a test come at once.

use fulmar_dataplane::guard::{Action, MAX_SERVICES, Rate, Reason, Roa, Rule, Service, Unsigned};
use ipnet::IpNet;

use super::rig::*;

fn net(text: &str) -> IpNet {
    text.parse().unwrap()
}

fn burst(burst: u32) -> Rate {
    Rate { per_second: 1, burst }
}

fn from(client: &str, client_as: u32) -> Message {
    let server = FAMILIES[usize::from(ip(client).is_ipv6())].1;
    Message::new((client, server)).with(|message| message.trailer.client_as = client_as)
}

#[test]
fn unsigned_packets_pass_or_drop_and_other_traffic_is_untouched() {
    let mut passing = Rig::new(settings(|service| service.unsigned = Unsigned::Pass));
    let mut dropping = Rig::new(settings(|service| service.exempt = vec![net("198.51.100.0/24")]));
    for family in FAMILIES {
        let message = Message::new(family);
        passing.leaves(&message.plain(), "unsigned_passed");
        passing.drops(&message.ending_in(&message.later(1).with(|other| other.payload.clear()).tag()), "bad_tag");
        dropping.drops(&message.plain(), "unsigned_dropped");
        dropping.leaves(&message.with(|message| message.server.set_port(PORT + 1)).signed(), "other");
        dropping.leaves(&message.with(|message| message.server.set_ip(ip(family.0))).signed(), "other");
    }
    dropping.leaves(&from("198.51.100.7", 0).plain(), "unsigned_passed");
}

#[test]
fn unsigned_packets_are_limited_by_prefix_and_in_all_and_signed_ones_are_not() {
    let mut rig =
        Rig::new(settings(|service| service.unsigned = Unsigned::Limit { per_prefix: burst(2), in_all: burst(3) }));
    for [first, neighbour, second, third] in [
        ["198.51.100.1", "198.51.100.255", "198.51.101.1", "203.0.113.1"],
        ["2001:db8:1:100::1", "2001:db8:1:1ff::2", "2001:db8:1:200::1", "2001:db8:2::1"],
    ] {
        rig.leaves(&from(first, 0).plain(), "unsigned_passed");
        rig.leaves(&from(neighbour, 0).plain(), "unsigned_passed");
        rig.drops(&from(first, 0).plain(), "unsigned_limited");
        rig.leaves(&from(second, 0).plain(), "unsigned_passed");
        rig.drops(&from(third, 0).plain(), "unsigned_limited");
        rig.verifies(&from(first, CLIENT_AS));
    }
}

#[test]
fn a_query_past_its_limit_gets_a_truncated_reply_and_a_flood_gets_fewer() {
    let mut rig = Rig::new(settings(|service| {
        (service.dns, service.unsigned) = (true, Unsigned::Limit { per_prefix: burst(1), in_all: burst(9) });
    }));
    for family in FAMILIES {
        let question = b"\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x07example\x00\x00\x01\x00\x01";
        let query = Message::new(family).with(|message| message.payload = question.to_vec());
        rig.leaves(&query.plain(), "unsigned_passed");
        let (reason, action, reply) = rig.run(&query.plain());
        assert_eq!((reason, action, reply.len()), ("truncated", Action::Answer, query.plain().len()));
        assert_eq!(reply[reply.len() - question.len()..][..4], [0x12, 0x34, 0x83, 0]);
    }
    let query = Message::new(FAMILIES[0]).with(|message| {
        message.payload = b"\0\0\0\0\0\x01\0\0\0\0\0\0\0\0\x01\0\x01".to_vec();
    });
    let answered = (0..1000).filter(|_| rig.xdp.run(&query.plain()).unwrap().0 == Action::Answer).count();
    assert!((300..700).contains(&answered), "{answered} of 1000");
}

#[test]
fn a_replay_or_a_forgery_spends_none_of_an_ases_rate() {
    let mut rig = Rig::new(settings(|service| {
        service.other_ases = Rule::Limit(burst(2));
        service.ases = vec![(1, Rule::Block), (2, Rule::Admit), (3, Rule::Limit(burst(1)))];
    }));
    let message = from("198.51.100.1", CLIENT_AS);
    rig.verifies(&message);
    rig.drops(&message.signed(), "replay");
    rig.drops(&from("198.51.100.9", CLIENT_AS).ending_in(&message.tag()), "bad_tag");
    rig.verifies(&from("198.51.100.2", CLIENT_AS));
    rig.drops(&message.later(1).signed(), "as_limited");
    rig.drops(&from("198.51.100.1", 1).signed(), "as_blocked");
    (0..5).for_each(|nanos| rig.verifies(&from("198.51.100.1", 2).later(nanos)));
    rig.verifies(&from("198.51.100.1", 3));
    rig.drops(&from("198.51.100.2", 3).signed(), "as_limited");

    let mut rig =
        Rig::new(settings(|service| (service.other_ases, service.ases) = (Rule::Block, vec![(2, Rule::Admit)])));
    rig.verifies(&from("198.51.100.1", 2));
    rig.drops(&message.signed(), "as_blocked");
}

#[test]
fn the_longest_source_prefix_wins_within_its_family() {
    let mut rig = Rig::new(settings(|service| {
        service.unsigned = Unsigned::Pass;
        service.sources = vec![
            (net("::/0"), Rule::Block),
            (net("2001:db8:1::/48"), Rule::Admit),
            (net("198.51.100.0/24"), Rule::Block),
            (net("198.51.100.8/30"), Rule::Limit(burst(1))),
        ];
    }));
    for blocked in ["2001:db8:2::1", "198.51.100.7"] {
        rig.drops(&from(blocked, CLIENT_AS).signed(), "source_blocked");
        rig.drops(&from(blocked, CLIENT_AS).plain(), "source_blocked");
    }
    rig.verifies(&from("2001:db8:1::1", CLIENT_AS));
    rig.verifies(&from("203.0.113.1", CLIENT_AS));
    rig.leaves(&from("198.51.100.8", 0).plain(), "unsigned_passed");
    rig.drops(&from("198.51.100.9", 0).plain(), "source_limited");
    rig.verifies(&from("198.51.100.9", CLIENT_AS));
    rig.drops(&from("198.51.100.10", CLIENT_AS).signed(), "source_limited");
}

#[test]
fn an_as_vouches_only_for_what_no_other_owns() {
    let roas = [("198.51.0.0/16", 1), ("198.51.100.0/24", 2), ("203.0.113.0/24", 0), ("2001:db8:1::/48", 1)];
    let roas = roas.map(|(prefix, asn)| Roa { prefix: net(prefix), asn });
    let mut rig = Rig::at(NOW, settings(|_| {}), &roas);
    for (client, asn) in [("198.51.100.1", 1), ("198.51.100.1", 2), ("192.0.2.9", 3), ("2001:db8:1::1", 1)] {
        rig.verifies(&from(client, asn));
    }
    let stolen = [("198.51.100.1", 3), ("198.51.1.1", 2), ("203.0.113.1", 1), ("203.0.113.1", 0), ("2001:db8:1::1", 2)];
    let mut unchecked = Rig::new(settings(|_| {}));
    for (client, asn) in stolen {
        rig.drops(&from(client, asn).signed(), "not_owner");
        unchecked.verifies(&from(client, asn));
    }
    // New ROAs reach the hosts whose keys are cached.
    unchecked.xdp.tables().set_owners(&roas).unwrap();
    unchecked.xdp.run(&from("198.51.1.1", 2).later(1).signed()).unwrap();
    assert_eq!(unchecked.xdp_counters().get(Reason::named("not_owner").unwrap()), 1);
}

#[test]
fn report_only_counts_everything_and_delivers_it_without_its_trailer() {
    let (mut rig, message) = (Rig::new(settings(|service| service.report_only = true)), Message::new(FAMILIES[1]));
    rig.leaves(&message.plain(), "unsigned_dropped");
    rig.verifies(&message);
    rig.delivers(&message.signed(), "replay", &message.plain());
    rig.delivers(&message.ending_in(&from("2001:db8:1::9", 1).tag()), "bad_tag", &message.plain());
}

#[test]
fn a_service_keeps_its_counters_when_others_come_and_go() {
    let mut rig = Rig::new(settings(|_| {}));
    rig.verifies(&Message::new(FAMILIES[1]));
    let tables = rig.xdp.tables();
    let others = |count| (0..count).map(|port| Service::new(net("0.0.0.0/0"), port as u16, Unsigned::Pass));
    tables.update(|settings| drop(settings.services.splice(..1, others(MAX_SERVICES - 1)))).unwrap();
    let services = tables.counters().unwrap().services;
    let verified = Vec::from_iter(services.iter().map(|(_, counters)| counters.get(Reason::VERIFIED)));
    assert_eq!(verified, [vec![0; MAX_SERVICES - 1], vec![1]].concat());

    let refusal = tables.update(|settings| settings.services.extend(others(1))).unwrap_err();
    assert_eq!(refusal.to_string(), "the guard is given 63 pairs of address and port, but it takes 62");
    let refusal = tables.update(|settings| settings.services[1].port = 0).unwrap_err();
    assert_eq!(refusal.to_string(), "the guard is given port 0 of 0.0.0.0/0 twice");
}

#[test]
fn the_service_with_the_longest_prefix_judges() {
    let mut settings = settings(|_| {});
    settings.services.push(Service::new(net("::/0"), PORT, Unsigned::Pass));
    let mut rig = Rig::new(settings);
    rig.drops(&Message::new(FAMILIES[1]).plain(), "unsigned_dropped");
    rig.leaves(&Message::new(("2001:db8::2", "2001:db8::3")).plain(), "unsigned_passed");
    rig.leaves(&Message::new(("192.0.2.2", "192.0.2.3")).plain(), "other");
}
