//! The Interledger adapter: a connector's BTP frames, and the notes of the adapter at the other end.

use std::collections::VecDeque;

use fulmar_spon::adapter::{Action, Packet, Peering};
use fulmar_wire::UnixTime;

use super::relay::identity;
use crate::fixture::{MS, NOW};
use crate::input::{Warm, join, step, steps, warm};

pub fn btp(input: &[u8]) -> bool {
    let Some((id, packet)) = Packet::from_btp(input) else { return false };
    assert_eq!(packet.to_btp(id), input);
    assert!(packet.unreachable("why", NOW).is_reply() && (1..=10).contains(&packet.priority()));
    if let Some(ilp) = packet.protocol("ilp") {
        assert_eq!(Packet::request(ilp).protocol("ilp"), Some(ilp));
    }
    packet.payment_expiry().is_some()
}

fn packets() -> [Packet; 3] {
    let prepare = |to: &[u8; 8]| {
        let body = [&[1; 8][..], b"20270115080030000", &[0; 32], &[8], to, b"\x04data"].concat();
        Packet::request(&[&[12, body.len() as u8], &body[..]].concat())
    };
    [prepare(b"test.bob"), prepare(b"peer.rou"), Packet::reply(&[13, 1, 0])]
}

pub fn btp_seeds() -> Vec<Vec<u8>> {
    packets().map(|packet| packet.to_btp(1)).into()
}

/// Two adapters with a session, whose connectors answer each request with itself.
struct Pair {
    sides: [Peering<()>; 2],
    now: UnixTime,
    /// The first few notes.
    notes: Vec<Vec<u8>>,
}

impl Pair {
    fn new() -> Self {
        let side = |ours, theirs| Peering::new((identity(ours), 1), identity(theirs).public(), 2, false, 1 << 20);
        let mut pair = Self { sides: [side(1, 2), side(2, 1)], now: NOW, notes: Vec::new() };
        pair.settle();
        pair
    }

    /// The answers that the first connector gets.
    fn settle(&mut self) -> Vec<Packet> {
        let (mut answers, mut due) = (Vec::new(), VecDeque::from([0, 1]));
        while let Some(side) = due.pop_front() {
            while let Some(action) = self.sides[side].poll(self.now) {
                match action {
                    Action::Send(_, note) => {
                        self.notes.extend((self.notes.len() < 8).then(|| note.to_vec()));
                        self.sides[1 - side].receive(&note, self.now);
                        due.push_back(1 - side);
                    }
                    Action::Ask(token, packet) => self.sides[side].reply(token, &packet, self.now),
                    Action::Answer((), packet) => answers.push(packet),
                }
            }
        }
        answers
    }
}

/// A step is a byte and a message: if even, a connector's request, and if odd, a note from the overlay.
pub fn notes(input: &[u8]) -> bool {
    thread_local!(static PAIR: Warm<Pair> = Warm::default());
    warm(&PAIR, 100, Pair::new, |pair| {
        let mut is_answered = false;
        for ([kind], bytes) in steps(input).take(4) {
            pair.now = pair.now + MS;
            if kind % 2 == 1 {
                pair.sides[0].receive(bytes, pair.now);
                assert_eq!(pair.settle(), [], "a note from nobody was an answer");
            } else {
                let packet = Packet(bytes.to_vec().into());
                pair.sides[0].request((), &packet, pair.now);
                let answers = pair.settle();
                let has_expired = packet.payment_expiry().is_some_and(|expiry| expiry <= pair.now);
                assert!(has_expired || answers == [packet], "the answers are {answers:?}");
                is_answered = true;
            }
        }
        is_answered
    })
}

pub fn note_seeds() -> Vec<Vec<u8>> {
    let mut pair = Pair::new();
    pair.sides[0].request((), &packets()[0], NOW);
    pair.settle();
    let requests = packets().map(|packet| step([0], &packet.0));
    pair.notes.iter().map(|note| join([step([1], note), requests[0].clone()])).chain(requests.clone()).collect()
}
