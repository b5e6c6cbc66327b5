//! What a recipient tells its application.

use fulmar_chain::Address;
use fulmar_wire::ScionSocketAddr;
use serde::Serialize;

/// What a line is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A notification came in time, and the chain has its event.
    Notification,
    /// The same, but after the SLA and the grace.
    Late,
    /// The chain has an event of which no notification came in time.
    Missing,
    /// A notification came that the chain does not bear out.
    False,
    /// A challenge is open.
    Challenged,
    /// The notifier has disputed a challenge, and has the bond.
    Defeated,
    /// A challenge went unanswered, and the subscription's funds are the recipient's.
    Claimed,
    /// A subscription was closed or retracted.
    Ended,
}

impl Kind {
    /// As in a line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Notification => "notification",
            Self::Late => "late",
            Self::Missing => "missing",
            Self::False => "false",
            Self::Challenged => "challenged",
            Self::Defeated => "defeated",
            Self::Claimed => "claimed",
            Self::Ended => "ended",
        }
    }
}

/// The members of a line, after its number and kind. Times are Unix ms, and amounts MIST.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Line {
    pub subscription: Option<Address>,
    pub event: Option<Address>,
    pub topic: Option<Address>,
    pub source: Option<ScionSocketAddr>,
    pub published_ms: Option<u64>,
    pub received_ms: Option<u64>,
    pub deadline_ms: Option<u64>,
    pub watched: Option<bool>,
    pub amount: Option<u64>,
    pub reason: Option<&'static str>,
    pub data: Option<String>,
    pub data_hex: Option<String>,
}

impl Line {
    pub fn with_data(self, data: &[u8]) -> Self {
        Self { data: str::from_utf8(data).ok().map(str::to_owned), data_hex: Some(hex::encode(data)), ..self }
    }

    pub fn render(&self, number: u64, kind: Kind) -> String {
        #[derive(Serialize)]
        struct Whole<'a> {
            number: u64,
            kind: Kind,
            #[serde(flatten)]
            line: &'a Line,
        }
        serde_json::to_string(&Whole { number, kind, line: self }).expect("strings and numbers under fixed names")
    }
}
