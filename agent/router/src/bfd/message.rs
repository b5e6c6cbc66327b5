//! BFD's control packet (RFC 5880), in the subset that SCION routers use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;
const LEN: usize = 24;
/// Poll, Final, Authentication, Demand and Multipoint.
const UNSUPPORTED_FLAGS: u8 = 0b11_0111;

/// The state of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The neighbour is not heard.
    Down = 1,
    /// It is heard, and has not yet said that it hears us.
    Init = 2,
    /// Each hears the other.
    Up = 3,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// `None` is AdminDown, which we never send: upstream's router would stay down for good.
    pub state: Option<State>,
    pub detect_mult: u8,
    pub my_discriminator: u32,
    pub your_discriminator: u32,
    pub desired_min_tx: Duration,
    pub required_min_rx: Duration,
}

impl Message {
    /// `None` for a packet that is to be discarded.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let words = bytes.first_chunk::<LEN>()?.as_chunks::<4>().0;
        let [first, second, detect_mult, len] = words[0];
        let [my_discriminator, your_discriminator, tx, rx, echo] =
            std::array::from_fn(|at| u32::from_be_bytes(words[at + 1]));
        let state = [None, Some(State::Down), Some(State::Init), Some(State::Up)][usize::from(second >> 6)];
        let valid = first >> 5 == VERSION
            && second & UNSUPPORTED_FLAGS == 0
            && (LEN..=bytes.len()).contains(&len.into())
            && detect_mult != 0
            && my_discriminator != 0
            && (your_discriminator != 0 || matches!(state, None | Some(State::Down)))
            && echo == 0;
        let [desired_min_tx, required_min_rx] = [tx, rx].map(|micros| Duration::from_micros(micros.into()));
        valid.then_some(Self {
            state,
            detect_mult,
            my_discriminator,
            your_discriminator,
            desired_min_tx,
            required_min_rx,
        })
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let first = [VERSION << 5, self.state.map_or(0, |state| state as u8) << 6, self.detect_mult, LEN as u8];
        let micros = |interval: Duration| u32::try_from(interval.as_micros()).unwrap_or(u32::MAX);
        let rest = [
            self.my_discriminator,
            self.your_discriminator,
            micros(self.desired_min_tx),
            micros(self.required_min_rx),
            0,
        ];
        first.into_iter().chain(rest.into_iter().flat_map(u32::to_be_bytes)).collect()
    }
}
