//! The truncated reply, and the queries that are left to the DNS proxy.

use std::time::Duration;

use fulmar_dataplane::guard::{Action, Rate, Rule, Unsigned};

use super::rig::*;

const OPT_WITH_COOKIE: &[u8] = b"\0\0\x29\x10\0\x01\x02\xff\xff\0\x0c\0\x0a\0\x08abcdefgh";
const EMPTY_OPT: &[u8] = b"\0\0\x29\x04\xd0\0\0\x80\0\0\0";
const OTHER_RECORD: &[u8] = b"\x03key\0\0\xfa\0\xff\0\0\0\0\0\0";

/// A message that asks for a name of `name_len` bytes.
fn message(flags: u16, name_len: usize, additional: &[u8]) -> Vec<u8> {
    let mut name = Vec::new();
    while name.len() + 1 < name_len {
        let left = name_len - name.len() - 1;
        let len = if left > 64 { 1 } else { left - 1 };
        name.push(len as u8);
        name.resize(name.len() + len, 0xfe);
    }
    let counts = [0, 1, 0, 0, 0, 0, 0, u8::from(!additional.is_empty())];
    [&b"id"[..], &flags.to_be_bytes(), &counts, &name, b"\0\0\x01\0\x01", additional].concat()
}

/// A service that is past its limit after one query a second, and has truncated replies for all the rest.
fn crowded() -> Rig {
    let (per_prefix, in_all) = (Rate { per_second: 10_000, burst: 10_000 }, Rate { per_second: 1, burst: 1 });
    Rig::new(settings(|service| (service.dns, service.unsigned) = (true, Unsigned::Limit { per_prefix, in_all })))
}

/// What both builds send back for a padded frame.
fn reply(rig: &mut Rig, family: (&str, &str), query: &[u8]) -> Option<Vec<u8>> {
    let frame = [Message::new(family).with(|message| message.payload = query.to_vec()).plain(), vec![7; 3]].concat();
    let refused = |run: &mut dyn FnMut() -> (Action, Vec<u8>)| {
        let (action, after) = (0..10).map(|_| run()).find(|(action, _)| *action != Action::Pass).unwrap();
        (action == Action::Answer).then_some(after)
    };
    let native = refused(&mut || {
        let mut buffer = frame.clone();
        let (action, after) = rig.native.process(Duration::from_secs(1000), &mut buffer);
        (action, after.to_vec())
    });
    assert_eq!(refused(&mut || rig.xdp.run(&frame).unwrap()), native, "for {query:02x?}");
    native
}

#[test]
fn the_reply_is_the_question_with_whole_checksums_for_every_length_of_name() {
    let mut rig = crowded();
    for family in FAMILIES {
        for name_len in (3..=255).chain([1]) {
            for (asked, answered) in [(&b""[..], &b""[..]), (OPT_WITH_COOKIE, EMPTY_OPT), (OTHER_RECORD, b"")] {
                let back = Message::new(family).with(|back| {
                    (back.trailer.reply, back.payload) = (true, message(0x8310, name_len, answered));
                });
                let mut expected = back.plain();
                expected[..12].rotate_left(6);
                assert_eq!(reply(&mut rig, family, &message(0x05ff, name_len, asked)), Some(expected));
            }
        }
    }
}

#[test]
fn only_a_whole_plain_query_earns_a_reply() {
    let (mut rig, query) = (crowded(), message(0x0100, 9, b""));
    let changed = |at: usize, byte| [&query[..at], &[byte], &query[at + 1..]].concat();
    let mut bad = vec![message(0x8100, 9, b""), message(0x2800, 9, b""), message(0x0100, 256, b"")];
    bad.extend([changed(5, 0), changed(5, 2), changed(7, 1), changed(9, 1), changed(12, 0xc0), changed(12, 63)]);
    bad.extend((0..query.len()).map(|len| query[..len].to_vec()));
    for family in FAMILIES {
        assert!(reply(&mut rig, family, &query).is_some());
        bad.iter().for_each(|bad| assert_eq!(reply(&mut rig, family, bad), None, "{bad:02x?}"));
    }
}

#[test]
fn only_the_option_at_the_end_is_left_to_the_proxy_and_only_where_there_is_one() {
    let query = |start: [u8; 6], client_as: u8| {
        let record = [&b"\0\0\x29\x04\xd0\0\0\0\0\0\x1c"[..], &start, &[0, 0, 0, client_as], &[0; 18]].concat();
        Message::new(FAMILIES[0]).with(|query| query.payload = message(0x0100, 9, &record)).plain()
    };
    let start = [0xff, 0x79, 0, 24, 0, 64];
    let mut rig = Rig::new(settings(|service| (service.dns_proxy, service.ases) = (true, vec![(2, Rule::Block)])));
    rig.leaves(&query(start, 1), "dns_option");
    rig.drops(&query(start, 2), "as_blocked");
    for at in 0..start.len() {
        let mut changed = start;
        changed[at] ^= 1;
        rig.drops(&query(changed, 1), "unsigned_dropped");
    }
    Rig::new(settings(|service| service.dns = true)).drops(&query(start, 1), "unsigned_dropped");
}
