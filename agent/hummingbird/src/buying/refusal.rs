//! Why something is not bought or redeemed, known before any money moves.

use fulmar_chain::Mist;
use fulmar_chain::hummingbird::Link;
use fulmar_endhost::AsHop;
use fulmar_wire::{Bandwidth, IsdAs, UnixTime};

use super::quote::{LOADS, MAX_HOPS};

/// An order or a pair of assets that cannot become reservations.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum Refusal {
    /// The order has no hop, too many, or two that share a link.
    #[error("an order needs 1 to {MAX_HOPS} hops, no two of which enter or leave an AS by the same interface")]
    Hops,
    /// The order does not fit one transaction.
    #[error(
        "buying these {hops} hops would load {loads} table entries, and Sui allows a transaction {LOADS}; buy fewer \
         hops at once"
    )]
    TooLarge { hops: usize, loads: usize },
    /// No packet leaves by the interface through which it came.
    #[error("{0} enters and leaves by the same interface, as no packet does")]
    SameInterface(AsHop),
    /// The header cannot state the bandwidth.
    #[error("the packet header cannot state {wanted}: the bandwidth must be above zero and at most {most}")]
    Bandwidth { wanted: Bandwidth, most: Bandwidth },
    /// A pair of assets has a bandwidth between two that the header can state.
    #[error(
        "the packet header cannot state exactly {0}, which the assets are for; resell them, or split them on chain"
    )]
    Inexact(Bandwidth),
    /// The header or the AS does not allow the duration.
    #[error(
        "a reservation in {isd_as} lasts from 1 s to {most} s, and this one would last {seconds} s on that AS's \
         granularity; for longer, buy one after another"
    )]
    Duration { isd_as: IsdAs, seconds: u64, most: u64 },
    /// The time is over.
    #[error("the time ended at {0}, by the chain's clock; choose a later start or a longer duration")]
    Past(UnixTime),
    /// A number is too large for the header or for a coin.
    #[error("overflow: {0}")]
    Overflow(&'static str),
    /// A link has too little on sale at some time.
    #[error(
        "{link} is sold out: {on_sale} is on sale at {at}, and the hop {hop} needs {needed}; ask for less or for \
         another time, or leave that hop out"
    )]
    SoldOut { hop: AsHop, link: Link, at: UnixTime, on_sale: Bandwidth, needed: Bandwidth },
    /// A link has enough on sale, in listings that cannot be joined.
    #[error(
        "{link} has enough on sale for the hop {hop}, but not so that it can be joined: the listings are too many, \
         differ in their rules, or would leave less than their minimum; ask for another bandwidth or a shorter time"
    )]
    Fragmented { hop: AsHop, link: Link },
    /// The price is over the limit.
    #[error(
        "too dear: it costs {}, and the limit is {}; the dearest hop is {dearest} at {}",
        Mist(*price), Mist(*limit), Mist(*dearest_price)
    )]
    TooDear { price: u64, limit: u64, dearest: AsHop, dearest_price: u64 },
    /// The assets of a pair are of two ASes.
    #[error("the assets are of different ASes, {0} and {1}; a reservation takes two of the same")]
    DifferentAs(IsdAs, IsdAs),
    /// The assets of a pair are not an ingress and an egress.
    #[error("both assets are for the same direction; a reservation takes an ingress and an egress")]
    WrongDirection,
    /// The assets of a pair differ in this.
    #[error("mismatched pair: the assets differ in their {0}")]
    MismatchedPair(&'static str),
}

impl Refusal {
    /// A fixed word for programs and metrics.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Hops => "hops",
            Self::TooLarge { .. } => "too_large",
            Self::SameInterface(_) => "same_interface",
            Self::Bandwidth { .. } | Self::Inexact(_) => "bandwidth",
            Self::Duration { .. } => "duration",
            Self::Past(_) => "past",
            Self::Overflow(_) => "overflow",
            Self::SoldOut { .. } => "sold_out",
            Self::Fragmented { .. } => "fragmented",
            Self::TooDear { .. } => "too_dear",
            Self::DifferentAs(..) => "different_as",
            Self::WrongDirection => "wrong_direction",
            Self::MismatchedPair(_) => "mismatched_pair",
        }
    }

    /// Whether the request is at fault, whatever is on sale.
    pub const fn is_bad_input(&self) -> bool {
        !matches!(self, Self::SoldOut { .. } | Self::Fragmented { .. } | Self::TooDear { .. })
    }
}
