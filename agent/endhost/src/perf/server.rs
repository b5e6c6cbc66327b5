//! The receiving end of a test.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{io, thread};

use fulmar_wire::{IsdAs, Packet, ScionAddr, UnixTime};
use hdrhistogram::Histogram;

use super::message::{Body, Delays, Message, Report};
use crate::{BATCH_SIZE, Flow, ReceiveBatch, Received, SendBatch, Socket};

/// The tests of which the server keeps count at once. Each takes about 20 kB.
const MAX_TESTS: usize = 1024;
/// How long a silent test is safe from eviction: longer than a client asks for its report.
const IDLE: Duration = Duration::from_secs(10);
/// Longer delays count as this.
const MAX_DELAY: Duration = Duration::from_secs(60);
/// The kernel stamps arrivals, so packets can gather for this long at no cost in accuracy and much less in CPU.
const GATHER: Duration = Duration::from_millis(1);

/// A client's address and port, and its number for the test.
type TestId = (ScionAddr, u16, u32);

struct Tally {
    /// One-way delays in microseconds, to two digits.
    delays: Histogram<u64>,
    last_heard: UnixTime,
}

impl Tally {
    fn new() -> Self {
        let delays = Histogram::new_with_max(MAX_DELAY.as_micros() as u64, 2).expect("the bounds are valid");
        Self { delays, last_heard: UnixTime::default() }
    }

    fn report(&self) -> Report {
        let [p50, p90, p99, max] =
            [0.5, 0.9, 0.99, 1.0].map(|q| Duration::from_micros(self.delays.value_at_quantile(q)));
        Report { received: self.delays.len(), delays: Delays { p50, p90, p99, max } }
    }
}

/// Counts the packets of many clients at once, in bounded memory, and answers each over its own path reversed.
pub struct Server {
    isd_as: IsdAs,
    tests: HashMap<TestId, Tally>,
    /// When the table was last searched for idle tests.
    swept: UnixTime,
}

impl Server {
    /// A server in `isd_as`.
    pub fn new(isd_as: IsdAs) -> Self {
        Self { isd_as, tests: HashMap::new(), swept: UnixTime::default() }
    }

    /// Serves on `socket` for `time`, or with `None` until the process ends.
    pub fn run(&mut self, socket: &Socket, time: Option<Duration>) -> io::Result<()> {
        let (started, time) = (Instant::now(), time.unwrap_or(Duration::MAX));
        let (mut inbox, mut outbox) = (ReceiveBatch::new(), SendBatch::new());
        while let Some(left) = time.checked_sub(started.elapsed()) {
            let count = socket.receive(&mut inbox, left.min(IDLE))?;
            for received in inbox.iter() {
                if let Some((mut flow, reply)) = self.handle(&received)
                    && outbox.push_with(|buffer| flow.build(received.at, &reply.encode(), buffer)).is_ok()
                {
                    // One client that cannot be reached must not end the others' tests. It will ask again.
                    socket.send(&mut outbox, received.from).ok();
                }
            }
            if count < BATCH_SIZE {
                thread::sleep(GATHER);
            }
        }
        Ok(())
    }

    /// Takes in one packet and returns the answer to it, if it earns one.
    fn handle(&mut self, received: &Received<'_>) -> Option<(Flow, Message)> {
        let packet =
            Packet::parse(received.bytes).ok().filter(|packet| packet.header.destination.isd_as == self.isd_as)?;
        let datagram = packet.udp().ok()?;
        let Message { test, body } = Message::decode(datagram.payload)?;
        let body = self.answer((packet.header.source, datagram.source_port, test), body, received.at)?;
        Some((Flow::reply_to(&packet).ok()?, Message { test, body }))
    }

    fn answer(&mut self, id: TestId, body: Body, now: UnixTime) -> Option<Body> {
        match body {
            Body::Data(sent) => {
                self.tally(id, now)?.delays.saturating_record(now.since(sent).min(MAX_DELAY).as_micros() as u64);
                None
            }
            Body::Query => Some(self.tally(id, now).map_or(Body::Busy, |tally| Body::Report(tally.report()))),
            Body::Report(_) | Body::Busy => None,
        }
    }

    /// The tally of a test, begun now if it is new and there is room.
    fn tally(&mut self, id: TestId, now: UnixTime) -> Option<&mut Tally> {
        if self.tests.len() >= MAX_TESTS && !self.tests.contains_key(&id) {
            // At most once a second, so that a stream of new tests does not cost a search for each packet.
            if now.as_secs() != self.swept.as_secs() {
                self.swept = now;
                self.tests.retain(|_, tally| now.since(tally.last_heard) < IDLE);
            }
            if self.tests.len() >= MAX_TESTS {
                return None;
            }
        }
        let tally = self.tests.entry(id).or_insert_with(Tally::new);
        tally.last_heard = now;
        Some(tally)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: UnixTime = UnixTime::from_secs(1_800_000_000);

    fn id(test: usize) -> TestId {
        ("1-1,10.0.0.1".parse().unwrap(), 31000, test as u32)
    }

    fn report(server: &mut Server, test: usize, now: UnixTime) -> Option<Report> {
        match server.answer(id(test), Body::Query, now) {
            Some(Body::Report(report)) => Some(report),
            Some(Body::Busy) => None,
            other => panic!("a query got {other:?}"),
        }
    }

    #[test]
    fn percentiles_are_those_of_each_test_to_one_percent() {
        let mut server = Server::new(IsdAs(1));
        for millis in 1..=100 {
            server.answer(id(1), Body::Data(NOW - Duration::from_millis(millis)), NOW);
        }
        server.answer(id(2), Body::Data(NOW + Duration::from_secs(1)), NOW);

        let Report { received, delays } = report(&mut server, 1, NOW).unwrap();
        assert_eq!(received, 100);
        for (delay, millis) in [(delays.p50, 50.0), (delays.p90, 90.0), (delays.p99, 99.0), (delays.max, 100.0)] {
            assert!((delay.as_secs_f64() * 1e3 / millis - 1.0).abs() < 0.01, "{delay:?} is not {millis} ms");
        }
        assert_eq!(report(&mut server, 2, NOW), Some(Report { received: 1, delays: Delays::default() }));
        assert_eq!(report(&mut server, 3, NOW), Some(Report::default()));
    }

    #[test]
    fn a_full_server_turns_new_tests_away_and_evicts_only_idle_ones() {
        let mut server = Server::new(IsdAs(1));
        for test in 0..2 * MAX_TESTS {
            server.answer(id(test), Body::Data(NOW), NOW);
        }
        assert_eq!(server.tests.len(), MAX_TESTS);
        assert_eq!(report(&mut server, MAX_TESTS, NOW + IDLE / 2), None);
        server.answer(id(0), Body::Data(NOW), NOW + IDLE / 2);

        assert_eq!(report(&mut server, MAX_TESTS, NOW + IDLE), Some(Report::default()));
        assert_eq!(report(&mut server, 0, NOW + IDLE).unwrap().received, 2);
        assert_eq!(server.tests.len(), 2);
    }

    #[test]
    fn only_a_query_as_long_as_its_answer_is_one() {
        let query = Message { test: 7, body: Body::Query };
        let bytes = query.encode();
        assert_eq!(Message::decode(&bytes), Some(query));
        assert!((0..bytes.len()).all(|len| Message::decode(&bytes[..len]).is_none()));
        // Or two servers could be set answering each other for ever.
        assert_eq!(Server::new(IsdAs(1)).answer(id(7), Body::Report(Report::default()), NOW), None);
    }
}
