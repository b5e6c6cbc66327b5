//! What a buyer has paid for, and how a delivery is held against it.

use std::path::PathBuf;

use fulmar_chain::Digest;
use fulmar_chain::hummingbird::{Asset, Slice};
use fulmar_endhost::{AsHop, Reservation};
use fulmar_wire::{Bandwidth, BandwidthEncoding, UnixTime};
use serde::{Deserialize, Serialize};

use super::{HopQuote, Refusal};

/// The hops that one transaction bought or redeemed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purchase {
    /// What the buyer calls it.
    pub name: String,
    /// The chain's time when it was sent.
    pub bought_at: UnixTime,
    /// What the sellers got, in MIST. While it is in doubt, the most that they can get.
    pub price: u64,
    /// The gas of its transaction and of the attempts before that, in MIST.
    pub gas: i64,
    /// Its latest transaction that succeeded.
    pub digest: Option<Digest>,
    /// Whether it had been made before the call that returned it, which so paid nothing.
    #[serde(skip)]
    pub repeated: bool,
    /// In the order's order.
    pub hops: Vec<BoughtHop>,
}

/// One AS's part of a purchase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoughtHop {
    /// The AS and its interfaces.
    pub hop: AsHop,
    /// The reservation's bandwidth.
    pub bandwidth: Bandwidth,
    /// Its start.
    pub start: UnixTime,
    /// Its end.
    pub end: UnixTime,
    /// What the AS means by a bandwidth code.
    pub encoding: BandwidthEncoding,
    /// How far it has come.
    pub state: HopState,
    /// The number of its request to the AS.
    pub request: Option<u64>,
    /// When that request can be withdrawn.
    pub deadline: Option<UnixTime>,
    /// Its reservation file, once delivered.
    pub file: Option<PathBuf>,
    /// What is wrong with its delivery.
    pub fault: Option<Fault>,
}

/// How far a hop has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HopState {
    /// Its transaction has been sent, with no answer yet.
    InDoubt,
    /// It is paid and redeemed, and the AS has time to answer.
    Waiting,
    /// The AS has let its deadline pass, so the request can be withdrawn.
    Overdue,
    /// Its reservation is in a file.
    Delivered,
    /// The AS has taken the assets and delivered something else.
    Mismatched,
    /// It is a pair of assets: never redeemed, or withdrawn.
    Assets,
}

/// How a delivery differs from its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// It does not open, or holds no reservation.
    #[error("it is unreadable with the request's key")]
    Unreadable,
    /// It is for this AS or these interfaces.
    #[error("it has the wrong hop, {0}")]
    Hop(AsHop),
    /// It has this start and end.
    #[error("it has the wrong time, {0} to {1}")]
    Time(UnixTime, UnixTime),
    /// It states this bandwidth, or has a code that stands for it.
    #[error("it has the wrong bandwidth, {0}")]
    Bandwidth(Bandwidth),
}

/// A delivery that is not what was paid for. It stays with the account, as evidence, until its time is over.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the delivery for request {request}, {hop}, does not match it: {fault}; take it up with that AS")]
pub struct Mismatch {
    /// What was asked for.
    pub hop: AsHop,
    /// The request's number.
    pub request: u64,
    /// What differs.
    pub fault: Fault,
}

impl Purchase {
    pub(super) fn new(name: &str, bought_at: UnixTime, hops: Vec<BoughtHop>) -> Self {
        Self { name: name.into(), bought_at, price: 0, gas: 0, digest: None, repeated: false, hops }
    }

    /// How many hops are in `state`.
    pub fn count(&self, state: HopState) -> usize {
        self.hops.iter().filter(|hop| hop.state == state).count()
    }
}

impl Fault {
    /// A fixed word for programs and metrics.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unreadable => "unreadable",
            Self::Hop(_) => "wrong_hop",
            Self::Time(..) => "wrong_time",
            Self::Bandwidth(_) => "wrong_bandwidth",
        }
    }
}

impl HopState {
    /// The word for it in JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::InDoubt => "in_doubt",
            Self::Waiting => "waiting",
            Self::Overdue => "overdue",
            Self::Delivered => "delivered",
            Self::Mismatched => "mismatched",
            Self::Assets => "assets",
        }
    }
}

impl BoughtHop {
    fn new(hop: AsHop, slice: Slice, encoding: BandwidthEncoding, state: HopState) -> Self {
        let (start, end) = (UnixTime::from_secs(slice.start), UnixTime::from_secs(slice.end));
        let bandwidth = Bandwidth::from_kbps(slice.bandwidth);
        Self { hop, bandwidth, start, end, encoding, state, request: None, deadline: None, file: None, fault: None }
    }

    pub(super) fn quoted(quoted: &HopQuote, state: HopState) -> Self {
        Self::new(quoted.hop, quoted.slice(), quoted.encoding, state)
    }

    /// What redeeming a pair of assets asks for, or why the package would refuse it.
    pub(super) fn redeemed(ingress: &Asset, egress: &Asset, now: UnixTime) -> Result<Self, Refusal> {
        let hop = AsHop { isd_as: ingress.isd_as, ingress: ingress.interface, egress: egress.interface };
        let (slice, encoding) = (ingress.slice(), ingress.rules.bandwidth_encoding());
        let (seconds, most) = (slice.seconds(), ingress.rules.max_duration.min(egress.rules.max_duration));
        let stated = encoding.code_at_least(ingress.rate()).map(|code| encoding.decode(code));
        let checks = [
            (ingress.isd_as == egress.isd_as, Refusal::DifferentAs(ingress.isd_as, egress.isd_as)),
            (ingress.ingress && !egress.ingress, Refusal::WrongDirection),
            (hop.ingress != hop.egress, Refusal::SameInterface(hop)),
            (ingress.bandwidth == egress.bandwidth, Refusal::MismatchedPair("bandwidth")),
            ((ingress.start, ingress.end) == (egress.start, egress.end), Refusal::MismatchedPair("time")),
            (ingress.rules.encoding == egress.rules.encoding, Refusal::MismatchedPair("bandwidth encoding")),
            (seconds <= most, Refusal::Duration { isd_as: hop.isd_as, seconds, most }),
            (stated == Some(ingress.rate()), Refusal::Inexact(ingress.rate())),
            (now < ingress.ends_at(), Refusal::Past(ingress.ends_at())),
        ];
        match checks.into_iter().find(|(holds, _)| !holds) {
            Some((_, refusal)) => Err(refusal),
            None => Ok(Self::new(hop, slice, encoding, HopState::Waiting)),
        }
    }

    /// The time and bandwidth in the chain's units.
    pub(super) const fn slice(&self) -> Slice {
        Slice { start: self.start.as_secs(), end: self.end.as_secs(), bandwidth: self.bandwidth.bps() / 1000 }
    }

    /// Whether its key is right, only the AS's routers can tell.
    pub(super) fn check(&self, reservation: &Reservation) -> Result<(), Fault> {
        let (start, end) = (reservation.terms.starts_at(), reservation.terms.ends_at());
        // Routers police by the code, and senders pace by the figure.
        let rates = [self.encoding.decode(reservation.terms.bandwidth_code), reservation.bandwidth];
        if reservation.hop() != self.hop {
            Err(Fault::Hop(reservation.hop()))
        } else if (start, end) != (self.start, self.end) {
            Err(Fault::Time(start, end))
        } else {
            rates.into_iter().find(|&rate| rate != self.bandwidth).map_or(Ok(()), |rate| Err(Fault::Bandwidth(rate)))
        }
    }
}
