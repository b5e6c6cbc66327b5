//! The sending end of a test.

use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use fulmar_wire::{Bandwidth, ClockOffset, Packet, ScionSocketAddr, UDP_HEADER_LEN, UnixTime};

use super::message::{Body, Delays, MIN_PAYLOAD, Message, Report};
use crate::{
    Flow, FlowError, FlowOptions, Guarantee, MAX_PACKET_LEN, Pacer, Path, ReceiveBatch, Reservation, SendBatch, Socket,
};

/// The shortest sleep. A fast sender wakes this often and sends what has fallen due in one system call.
const TICK: Duration = Duration::from_micros(250);
/// How long the last packets get to leave the network's queues before the report is asked for.
const DRAIN: Duration = Duration::from_millis(100);
/// A flooded path may lose nearly every query, so they are many.
const QUERY_INTERVAL: Duration = Duration::from_millis(10);
const QUERY_TIME: Duration = Duration::from_secs(5);
/// Until then queries are best effort, so that routers count exactly the load as reserved.
const PLAIN_QUERY_TIME: Duration = Duration::from_secs(1);
/// The common header, and the addresses of two IPv6 hosts.
const MAX_ADDRESSES_LEN: usize = 60;

/// A test could not be run, or its result could not be had.
#[derive(Debug, thiserror::Error)]
pub enum PerfError {
    /// The payload cannot hold a timestamp.
    #[error("a payload of {0} bytes is too short: a test packet needs {MIN_PAYLOAD}")]
    PayloadTooShort(usize),
    /// The rate is zero.
    #[error("the rate must be above zero")]
    ZeroRate,
    /// The time is zero or too long.
    #[error("a test must last more than zero and at most 24 hours")]
    Time,
    /// The path has expired.
    #[error("the path expired at {0}; get a new one")]
    PathExpired(UnixTime),
    /// The path, reservations and size do not go together.
    #[error(transparent)]
    Flow(#[from] FlowError),
    /// The socket failed.
    #[error("cannot exchange packets with the first router: {0}")]
    Io(io::Error),
    /// The server never answered.
    #[error(
        "sent {sent} packets, but no report came from {server} in {QUERY_TIME:?}; \
         check that `fulmar perf server` listens there, and `fulmar status` on the routers between"
    )]
    NoReport {
        /// The server.
        server: ScionSocketAddr,
        /// The packets of the load.
        sent: u64,
    },
    /// The server had no room to count this test.
    #[error("the server is running too many tests; try again in ten seconds")]
    Busy,
}

impl PerfError {
    /// Whether the test as described is at fault, and not the network or the server.
    pub const fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Io(_) | Self::NoReport { .. } | Self::Busy)
    }
}

/// A steady load, to be sent to a [`Server`](super::Server).
#[derive(Clone, Debug)]
pub struct Test {
    /// The server.
    pub server: ScionSocketAddr,
    /// The path to it.
    pub path: Path,
    /// Reservations for any of the path's ASes.
    pub reservations: Vec<Reservation>,
    /// In their place, the guarantee over which to send.
    pub guarantee: Option<Guarantee>,
    /// The rate, with packets charged as by [`Pacer::charge`].
    pub rate: Bandwidth,
    /// Send at `rate` even if a reservation or the guarantee is smaller.
    pub overuse: bool,
    /// The UDP payload of each packet, in bytes.
    pub size: usize,
    /// How long to send.
    pub time: Duration,
    /// Added to the time in the Hummingbird header, but not to the one that delay is measured from.
    pub clock_offset: ClockOffset,
    /// As in [`FlowOptions`].
    pub slack_lines: u8,
    /// A hop-by-hop header for each packet of the load, as in [`Flow::with_hop_by_hop`].
    pub hop_by_hop: Option<Vec<u8>>,
}

/// The result of a test. Rates charge packets as the policer does.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The packets sent.
    pub sent: u64,
    /// The packets that arrived.
    pub received: u64,
    /// The rate that was really sent.
    pub offered: Bandwidth,
    /// The rate that arrived, over the time of sending.
    pub delivered: Bandwidth,
    /// The one-way delays, if anything arrived.
    pub delays: Option<Delays>,
}

impl Outcome {
    /// The fraction of the packets that was lost.
    pub fn loss(&self) -> f64 {
        self.sent.saturating_sub(self.received) as f64 / self.sent.max(1) as f64
    }
}

impl Test {
    /// The longest that a test may send.
    pub const MAX_TIME: Duration = Duration::from_secs(24 * 3600);

    /// The rate at which it will send.
    pub fn paced_rate(&self) -> Bandwidth {
        let longest = MAX_ADDRESSES_LEN + self.path.forwarding().encoded_len() + UDP_HEADER_LEN + self.added_len();
        let guaranteed = self.guarantee.map(|guarantee| guarantee.rate_for(longest.saturating_add(self.size)));
        let limits = self.reservations.iter().map(|reservation| reservation.bandwidth).chain(guaranteed);
        limits.filter(|_| !self.overuse).fold(self.rate, Bandwidth::min)
    }

    /// What the guarantee's stamp adds to a packet.
    fn added_len(&self) -> usize {
        self.guarantee.map_or(0, |guarantee| guarantee.added_len)
    }

    /// Where the load goes first.
    fn first_stop(&self) -> SocketAddr {
        self.guarantee.map_or(self.path.next_hop(), |guarantee| guarantee.relay)
    }

    /// Sends the load from `socket` and fetches the server's report.
    pub fn run(&self, socket: &Socket) -> Result<Outcome, PerfError> {
        self.check()?;
        let source = ScionSocketAddr::new(self.path.source(), socket.local_addr().map_err(PerfError::Io)?);
        let options = FlowOptions { slack_lines: self.slack_lines, ..FlowOptions::default() };
        let mut flow =
            Flow::with_options(source, self.server, &self.path, &self.reservations, options)?.leaving(self.added_len());
        if let Some(extension) = &self.hop_by_hop {
            flow = flow.with_hop_by_hop(extension)?;
        }
        let mut plain = Flow::new(source, self.server, &self.path, &[])?;
        let id = getrandom::u32().map_err(|error| PerfError::Io(io::Error::other(error.to_string())))?;
        let mut run = Run { test: self, socket, id, outbox: SendBatch::new() };

        let started = Instant::now();
        let sent = run.send_load(&mut flow)?;
        let elapsed = started.elapsed();
        thread::sleep(DRAIN);
        let report = run.fetch_report(&mut plain, &mut flow)?;
        let Report { received, delays } = report.ok_or(PerfError::NoReport { server: self.server, sent })?;

        let rate = |packets: u64| {
            Bandwidth::of(packets.saturating_mul(Pacer::charge(flow.packet_len(self.size) + self.added_len())), elapsed)
        };
        Ok(Outcome {
            sent,
            received,
            offered: rate(sent),
            delivered: rate(received),
            delays: (received > 0).then_some(delays),
        })
    }

    fn check(&self) -> Result<(), PerfError> {
        if self.size < MIN_PAYLOAD {
            Err(PerfError::PayloadTooShort(self.size))
        } else if self.paced_rate() == Bandwidth::ZERO {
            Err(PerfError::ZeroRate)
        } else if self.time.is_zero() || self.time > Self::MAX_TIME {
            Err(PerfError::Time)
        } else if self.path.expiry() < SystemTime::now().into() {
            Err(PerfError::PathExpired(self.path.expiry()))
        } else {
            Ok(())
        }
    }
}

/// A test under way.
struct Run<'a> {
    test: &'a Test,
    socket: &'a Socket,
    id: u32,
    outbox: SendBatch,
}

impl Run<'_> {
    fn send_load(&mut self, flow: &mut Flow) -> Result<u64, PerfError> {
        let (size, max) = (self.test.size, flow.max_payload().min(MAX_PACKET_LEN - flow.packet_len(0)));
        if size > max {
            return Err(FlowError::PayloadTooLong { len: size, max }.into());
        }
        let mut payload = vec![0; size];
        let mut now = Instant::now();
        let (mut pacer, end) = (Pacer::new(self.test.paced_rate(), now), now + self.test.time);
        let mut sent = 0;
        while now < end {
            while !self.outbox.is_full() && pacer.admit(now, flow.packet_len(size) + self.test.added_len()) {
                let data = Message { test: self.id, body: Body::Data(SystemTime::now().into()) };
                payload[..MIN_PAYLOAD].copy_from_slice(&data.encode()[..MIN_PAYLOAD]);
                self.push(flow, &payload)?;
            }
            let more_due = self.outbox.is_full();
            sent += self.flush(self.test.first_stop())?;
            if !more_due {
                thread::sleep(pacer.ready_at().max(now + TICK).min(end).saturating_duration_since(Instant::now()));
            }
            now = Instant::now();
        }
        Ok(sent)
    }

    fn fetch_report(&mut self, plain: &mut Flow, reserved: &mut Flow) -> Result<Option<Report>, PerfError> {
        let query = Message { test: self.id, body: Body::Query }.encode();
        let (started, mut inbox) = (Instant::now(), ReceiveBatch::new());
        while started.elapsed() < QUERY_TIME {
            self.push(plain, &query)?;
            self.flush(self.test.path.next_hop())?;
            // A link that is sold out may have no room for best effort at all.
            if started.elapsed() > PLAIN_QUERY_TIME {
                self.push(reserved, &query)?;
                self.flush(self.test.first_stop())?;
            }

            let asked = Instant::now();
            while let Some(left) = QUERY_INTERVAL.checked_sub(asked.elapsed()) {
                self.socket.receive(&mut inbox, left).map_err(PerfError::Io)?;
                match inbox.iter().find_map(|received| self.answer(received.bytes)) {
                    Some(Body::Report(report)) => return Ok(Some(report)),
                    Some(Body::Busy) => return Err(PerfError::Busy),
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    fn answer(&self, bytes: &[u8]) -> Option<Body> {
        let packet = Packet::parse(bytes).ok().filter(|packet| packet.header.source == self.test.server.addr())?;
        Message::decode(packet.udp().ok()?.payload)
            .filter(|message| message.test == self.id)
            .map(|message| message.body)
    }

    fn push(&mut self, flow: &mut Flow, payload: &[u8]) -> Result<(), FlowError> {
        let now = UnixTime::from(SystemTime::now()) + self.test.clock_offset;
        self.outbox.push_with(|buffer| flow.build(now, payload, buffer))
    }

    fn flush(&mut self, to: SocketAddr) -> Result<u64, PerfError> {
        self.socket.send(&mut self.outbox, to).map(|sent| sent as u64).map_err(PerfError::Io)
    }
}
