//! What client and server say to each other.
//!
//! A message is `FP`, a version byte, a kind byte and a 32-bit test number, then 64-bit words. All are big-endian, and
//! bytes after them are filler.

use std::time::Duration;

use fulmar_wire::UnixTime;

/// The magic number and version 1.
const PREFIX: [u8; 3] = *b"FP\x01";
const HEAD_LEN: usize = 8;
const REPORT_WORDS: usize = 5;

/// The smallest UDP payload of a test: the message's head and its sending time.
pub const MIN_PAYLOAD: usize = HEAD_LEN + size_of::<u64>();
/// The size of a report, and of the query for one, so that the server amplifies nothing.
pub(super) const CONTROL_LEN: usize = HEAD_LEN + REPORT_WORDS * size_of::<u64>();

/// One-way delays, from the client's clock to the server's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delays {
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

/// What a server saw of one test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The packets that arrived.
    pub received: u64,
    /// Their delays; zero if none did.
    pub delays: Delays,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Body {
    /// The load, and when it left.
    Data(UnixTime),
    /// The client asks for the report.
    Query,
    Report(Report),
    /// The server had no room for the test.
    Busy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Message {
    /// Tells apart the tests that one address runs.
    pub test: u32,
    pub body: Body,
}

impl Message {
    const DATA: u8 = 0;
    const QUERY: u8 = 1;
    const REPORT: u8 = 2;
    const BUSY: u8 = 3;

    /// The encoding. Of a data message only the first [`MIN_PAYLOAD`] bytes matter.
    pub fn encode(self) -> [u8; CONTROL_LEN] {
        let (kind, words) = match self.body {
            Body::Data(sent) => (Self::DATA, [sent.as_nanos(), 0, 0, 0, 0]),
            Body::Query => (Self::QUERY, [0; REPORT_WORDS]),
            Body::Report(Report { received, delays }) => {
                let [p50, p90, p99, max] =
                    [delays.p50, delays.p90, delays.p99, delays.max].map(|d| d.as_nanos() as u64);
                (Self::REPORT, [received, p50, p90, p99, max])
            }
            Body::Busy => (Self::BUSY, [0; REPORT_WORDS]),
        };
        let mut bytes = [0; CONTROL_LEN];
        bytes[..3].copy_from_slice(&PREFIX);
        bytes[3] = kind;
        bytes[4..HEAD_LEN].copy_from_slice(&self.test.to_be_bytes());
        bytes[HEAD_LEN..].copy_from_slice(words.map(u64::to_be_bytes).as_flattened());
        bytes
    }

    pub fn decode(payload: &[u8]) -> Option<Self> {
        let (&kind, rest) = payload.strip_prefix(&PREFIX)?.split_first()?;
        let (&test, rest) = rest.split_first_chunk()?;
        let (words, _filler) = rest.as_chunks();
        let body = match (kind, words.first_chunk::<REPORT_WORDS>()) {
            (Self::DATA, _) => Body::Data(UnixTime::from_nanos(u64::from_be_bytes(*words.first()?))),
            (Self::QUERY, Some(_)) => Body::Query,
            (Self::REPORT, Some(words)) => {
                let [received, delays @ ..] = words.map(u64::from_be_bytes);
                let [p50, p90, p99, max] = delays.map(Duration::from_nanos);
                Body::Report(Report { received, delays: Delays { p50, p90, p99, max } })
            }
            (Self::BUSY, Some(_)) => Body::Busy,
            _ => return None,
        };
        Some(Self { test: u32::from_be_bytes(test), body })
    }
}
