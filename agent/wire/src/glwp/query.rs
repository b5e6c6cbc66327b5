//! How a host asks the service of its AS for a path's guarantee.

use super::{HopValues, Refusal, check_route, hop_bytes, read_all, read_hop};
use crate::reader::Reader;
use crate::{AsHop, WireError};

const QUERY: [u8; 4] = *b"GLQ1";
const ANSWER: [u8; 4] = *b"GLA1";
const HEADER_LEN: usize = 20;

/// Asks for a guarantee, and to keep it. Its first AS lies where a SCION packet has its source's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// Comes back in the answer.
    pub token: u64,
    /// The path.
    pub route: Vec<AsHop>,
}

impl Query {
    /// Whether a host means these bytes as a query. No SCION packet begins so.
    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.starts_with(&QUERY)
    }

    /// Reads one, whose route is then valid.
    pub fn parse(bytes: &[u8]) -> Result<Self, WireError> {
        let mut reader = Reader::new(bytes.strip_prefix(&QUERY).unwrap_or_default(), "query");
        let (token, [count, ..]) = (reader.u64()?, reader.array::<8>()?);
        let route = read_all(reader, count.into(), read_hop)?;
        check_route(&route).map(|()| Self { token, route })
    }

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = [&QUERY[..], &self.token.to_be_bytes(), &[self.route.len() as u8]].concat();
        out.resize(HEADER_LEN, 0);
        out.extend(self.route.iter().flat_map(hop_bytes));
        out
    }
}

/// Where the service stands with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// No AS has answered yet.
    Pending,
    /// It has a guarantee.
    Held {
        /// Beta.
        kbps: u32,
        /// The Unix second at which it ends, unless it is renewed.
        expiry: u32,
    },
    /// An AS refused the last try.
    Refused {
        /// Its position on the path.
        by: u8,
        /// Why.
        reason: Refusal,
    },
    /// It keeps as many paths as it can, or none for this host.
    Declined,
}

/// The service's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The query's.
    pub token: u64,
    /// What there is.
    pub outcome: Outcome,
    /// The hop values that are known, from the source on.
    pub values: Vec<HopValues>,
}

impl Answer {
    /// Reads one.
    pub fn parse(bytes: &[u8]) -> Result<Self, WireError> {
        let mut reader = Reader::new(bytes.strip_prefix(&ANSWER).unwrap_or_default(), "answer");
        let (token, [state, by, reason, count]) = (reader.u64()?, reader.array()?);
        let (kbps, expiry) = (reader.u32()?, reader.u32()?);
        let outcome = match state {
            0 => Outcome::Pending,
            1 => Outcome::Held { kbps, expiry },
            2 => Outcome::Refused { by, reason: reason.try_into()? },
            _ => Outcome::Declined,
        };
        Ok(Self { token, outcome, values: read_all(reader, count.into(), HopValues::read)? })
    }

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let (state, terms) = match self.outcome {
            Outcome::Pending => ([0, 0, 0], [0, 0]),
            Outcome::Held { kbps, expiry } => ([1, 0, 0], [kbps, expiry]),
            Outcome::Refused { by, reason } => ([2, by, reason as u8], [0, 0]),
            Outcome::Declined => ([3, 0, 0], [0, 0]),
        };
        let mut out = [&ANSWER[..], &self.token.to_be_bytes(), &state, &[self.values.len() as u8]].concat();
        out.extend(terms.into_iter().flat_map(u32::to_be_bytes).chain(self.values.iter().flat_map(HopValues::bytes)));
        out
    }
}
