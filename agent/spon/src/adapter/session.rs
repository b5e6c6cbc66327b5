//! Noise KK between two adapters, under their relays' keys. Each makes a session for its own requests and their replies.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_with::As;
use snow::{Builder, HandshakeState, StatelessTransportState};

use crate::{Identity, PublicKey};

const PATTERN: &str = "Noise_KK_25519_ChaChaPoly_SHA256";
const PROLOGUE: &[u8] = b"fulmar-adapter/1";
pub const TAG_LEN: usize = 16;

/// What adapters send each other, in BCS.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    /// Noise's first message, around the sender's [`Birth`].
    Hello(#[serde(with = "As::<serde_with::Bytes>")] Vec<u8>),
    /// Its second, around the same.
    Welcome(#[serde(with = "As::<serde_with::Bytes>")] Vec<u8>),
    /// An [`Asking`], sealed with its number as the nonce.
    Request(u64, #[serde(with = "As::<serde_with::Bytes>")] Vec<u8>),
    /// The packet that answers it, likewise.
    Reply(u64, #[serde(with = "As::<serde_with::Bytes>")] Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub struct Asking {
    /// Whether the reply is to go by the Reliable service.
    pub is_reliable: bool,
    /// Earlier requests that will not be sent again.
    pub done: Vec<u64>,
    #[serde(with = "As::<serde_with::Bytes>")]
    pub packet: Vec<u8>,
}

/// The incarnation of an adapter, and how many sessions it has begun. Only a later one replaces a session.
pub type Birth = (u64, u64);

pub struct Keys {
    pub ours: Identity,
    pub theirs: PublicKey,
}

impl Keys {
    fn handshake(&self, is_initiator: bool) -> Result<HandshakeState, snow::Error> {
        let (ours, theirs) = (self.ours.key().to_scalar_bytes(), self.theirs.0.to_montgomery().to_bytes());
        let builder =
            Builder::new(PATTERN.parse()?).prologue(PROLOGUE)?.local_private_key(&ours)?.remote_public_key(&theirs)?;
        if is_initiator { builder.build_initiator() } else { builder.build_responder() }
    }

    pub fn hello(&self, birth: Birth) -> Option<(Greeting, Vec<u8>)> {
        let mut state = self.handshake(true).ok()?;
        write(&mut state, birth).map(|hello| (Greeting(state), hello))
    }

    /// Gives the other's birth, the session and the Welcome.
    pub fn welcome(&self, hello: &[u8], birth: Birth) -> Option<(Birth, Session, Vec<u8>)> {
        let mut state = self.handshake(false).ok()?;
        let (theirs, welcome) = (read(&mut state, hello)?, write(&mut state, birth)?);
        Some((theirs, Session(state.into_stateless_transport_mode().ok()?), welcome))
    }
}

fn write(state: &mut HandshakeState, birth: Birth) -> Option<Vec<u8>> {
    let mut message = [0; 128];
    let len = state.write_message(&bcs::to_bytes(&birth).ok()?, &mut message).ok()?;
    Some(message[..len].to_vec())
}

fn read(state: &mut HandshakeState, message: &[u8]) -> Option<Birth> {
    let mut birth = [0; 16];
    state.read_message(message, &mut birth).ok()?;
    bcs::from_bytes(&birth).ok()
}

/// A handshake that waits for its Welcome.
pub struct Greeting(HandshakeState);

impl Greeting {
    /// The other's birth, if this is that Welcome. Any other leaves it as it was.
    pub fn read(&mut self, welcome: &[u8]) -> Option<Birth> {
        read(&mut self.0, welcome)
    }

    pub fn finish(self) -> Option<Session> {
        self.0.into_stateless_transport_mode().ok().map(Session)
    }
}

pub struct Session(StatelessTransportState);

impl Session {
    /// No number may be sealed twice.
    pub fn seal(&self, number: u64, plain: &[u8]) -> Option<Vec<u8>> {
        let mut sealed = vec![0; plain.len() + TAG_LEN];
        self.0.write_message(number, plain, &mut sealed).ok().map(|_| sealed)
    }

    pub fn open(&self, number: u64, sealed: &[u8]) -> Option<Bytes> {
        let mut plain = vec![0; sealed.len().checked_sub(TAG_LEN)?];
        self.0.read_message(number, sealed, &mut plain).ok().map(|_| plain.into())
    }
}
