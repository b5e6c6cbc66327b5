//! Tags, options, extension headers, fragments and checksums: none is a way round the guard.

use fulmar_dataplane::guard::Unsigned;

use super::rig::*;

const IP: usize = 14;
const UDP4: usize = IP + 20;
const UDP6: usize = IP + 40;

fn sum(bytes: &[u8]) -> u16 {
    let words = bytes.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0)));
    words.fold(0, |sum, word| (sum + word) % 0x1_0000 + (sum + word) / 0x1_0000) as u16
}

fn set(frame: &mut [u8], at: usize, word: u16) {
    frame[at..at + 2].copy_from_slice(&word.to_be_bytes());
}

pub fn tagged(mut frame: Vec<u8>, tags: usize) -> Vec<u8> {
    frame.splice(12..12, [0x81, 0, 0, 0].repeat(tags));
    frame
}

/// With `words` of IPv4 options, and these flags and fragment offset.
pub fn ipv4(mut frame: Vec<u8>, words: usize, fragment: u16) -> Vec<u8> {
    frame.splice(UDP4..UDP4, vec![1; 4 * words]);
    frame[IP] += words as u8;
    let len = frame.len() - IP;
    for (at, word) in [(2, len as u16), (6, fragment), (10, 0)] {
        set(&mut frame, IP + at, word);
    }
    let checksum = !sum(&frame[IP..UDP4 + 4 * words]);
    set(&mut frame, IP + 10, checksum);
    frame
}

/// With one more extension header in front, of this type and with these bytes after its first.
pub fn extended(mut frame: Vec<u8>, kind: u8, rest: &[u8]) -> Vec<u8> {
    let next = std::mem::replace(&mut frame[IP + 6], kind);
    frame.splice(UDP6..UDP6, [&[next], rest].concat());
    let len = frame.len() - UDP6;
    set(&mut frame, IP + 4, len as u16);
    frame
}

pub fn options(frame: Vec<u8>, headers: usize) -> Vec<u8> {
    (0..headers).fold(frame, |frame, _| extended(frame, 60, &[0; 7]))
}

fn fragment6(frame: Vec<u8>, offset_and_more: u8) -> Vec<u8> {
    extended(frame, 44, &[0, 0, offset_and_more, 0, 0, 0, 1])
}

#[test]
fn a_datagram_behind_other_headers_is_judged_like_any() {
    type Wrap = fn(Vec<u8>) -> Vec<u8>;
    let cases: [(usize, Wrap); 10] = [
        (0, |frame| tagged(frame, 1)),
        (1, |frame| tagged(frame, 4)),
        (0, |frame| ipv4(frame, 1, 0)),
        (0, |frame| tagged(ipv4(frame, 10, 0x4000), 2)),
        (1, |frame| extended(frame, 0, &[0; 7])),
        (1, |frame| extended(frame, 43, &[[2].as_slice(), &[0; 22]].concat())),
        (1, |frame| extended(frame, 51, &[[2].as_slice(), &[0; 14]].concat())),
        (1, |frame| options(frame, 8)),
        (1, |frame| fragment6(frame, 0)),
        (1, |frame| extended(frame, 60, &[[99].as_slice(), &[0; 798]].concat())),
    ];
    let mut rig = Rig::new(settings(|_| {}));
    for (nanos, (family, wrap)) in (0..).zip(cases) {
        let message = Message::new(FAMILIES[family]).later(nanos);
        rig.drops(&wrap(message.plain()), "unsigned_dropped");
        rig.delivers(&wrap(message.signed()), "verified", &wrap(message.plain()));
        rig.leaves(&wrap(message.with(|message| message.server.set_port(1)).signed()), "other");
    }
}

#[test]
fn a_first_fragment_is_unsigned_and_the_others_are_nothing_without_it() {
    let mut dropping = Rig::new(settings(|_| {}));
    let mut passing = Rig::new(settings(|service| service.unsigned = Unsigned::Pass));
    let [four, six] = FAMILIES.map(|family| Message::new(family).signed());
    let mut proxied = Rig::new(settings(|service| (service.unsigned, service.dns_proxy) = (Unsigned::Pass, true)));
    for first in [ipv4(four.clone(), 0, 0x2000), fragment6(six.clone(), 1), fragment6(options(six.clone(), 2), 1)] {
        dropping.drops(&first, "unsigned_dropped");
        proxied.drops(&first, "unsigned_dropped");
        passing.leaves(&first, "unsigned_passed");
    }
    assert_eq!(dropping.xdp_counters().fragments(), 3);
    dropping.leaves(&ipv4(four, 0, 0x2001), "other");
    dropping.leaves(&fragment6(six, 8), "other");
}

#[test]
fn ports_out_of_reach_are_dropped_only_on_a_guarded_address() {
    let mut rig = Rig::new(settings(|service| service.unsigned = Unsigned::Pass));
    let guarded = Message::new(FAMILIES[1]).with(|message| message.server.set_port(1));
    let elsewhere = guarded.with(|message| message.server.set_ip(ip("2001:db8::9")));
    // The fragment ends before its UDP header, and the one in the frame's padding is a decoy.
    let decoy = |message: &Message| {
        let mut frame = fragment6(options(message.plain(), 1), 1);
        set(&mut frame, IP + 4, 16);
        frame
    };
    rig.drops(&decoy(&guarded), "hidden");
    rig.leaves(&decoy(&elsewhere), "other");
    rig.drops(&options(guarded.plain(), 9), "hidden");
    rig.leaves(&options(elsewhere.plain(), 9), "other");
    rig.drops(&tagged(guarded.plain(), 5), "hidden");
}

#[test]
fn false_lengths_and_mapped_addresses_are_malformed() {
    let mut rig = Rig::new(settings(|service| service.unsigned = Unsigned::Pass));
    for (family, udp) in FAMILIES.into_iter().zip([UDP4, UDP6]) {
        let whole = Message::new(family).signed();
        rig.drops(&whole[..whole.len() - 1], "malformed");
        for len in [0, 7, 46] {
            let mut frame = whole.clone();
            set(&mut frame, udp + 4, len);
            rig.drops(&frame, "malformed");
        }
    }
    rig.drops(&Message::new(("::ffff:192.0.2.2", FAMILIES[1].1)).signed(), "malformed");
    rig.drops(&Message::new((FAMILIES[1].0, "::ffff:192.0.2.1")).plain(), "malformed");
}

#[test]
fn padding_goes_with_the_trailer_and_each_kind_of_checksum_stays_what_it_is() {
    let mut rig = Rig::new(settings(|_| {}));
    for (family, udp, addresses) in [(FAMILIES[0], UDP4, 8), (FAMILIES[1], UDP6, 32)] {
        let pseudo = |frame: &[u8]| sum(&[&frame[udp - addresses..udp], &[0, 17], &frame[udp + 4..udp + 6]].concat());
        let message = Message::new(family);
        rig.delivers(&[message.signed(), vec![0xee; 9]].concat(), "verified", &message.plain());

        for (nanos, left_to_a_nic) in [(1, false), (2, true)] {
            let [signed, plain] = [message.later(nanos).signed(), message.plain()].map(|mut frame| {
                let checksum = if left_to_a_nic { pseudo(&frame) } else { 0 };
                set(&mut frame, udp + 6, checksum);
                frame
            });
            rig.delivers(&signed, "verified", &plain);
        }

        // A finished checksum that happens to equal the pseudo-header's sum.
        let mut twin = message.later(3).with(|message| message.payload[..2].fill(0));
        let frame = twin.signed();
        let excess = sum(&[&frame[udp + 6..udp + 8], &(!pseudo(&frame)).to_be_bytes()].concat());
        set(&mut twin.payload, 0, excess);
        assert_eq!(twin.signed()[udp + 6..udp + 8], pseudo(&frame).to_be_bytes());
        rig.verifies(&twin);
    }
}
