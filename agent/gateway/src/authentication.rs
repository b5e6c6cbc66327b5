//! Whose packets a gateway believes.

use std::collections::{BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::sync::Arc;

use fulmar_endhost::spao::{Rejection, ReplayWindow, Session};
use fulmar_keys::drkey::KeySource;
use fulmar_wire::{IsdAs, Packet, ScionAddr, UnixTime, tunnel};
use serde::{Deserialize, Serialize};

/// What a gateway does about the authenticators of one peer's packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authentication {
    /// It signs, and takes only what the peer has signed.
    Required,
    /// It signs when it has a key, and also takes what is unsigned or what it has no key for.
    Optional,
    /// It neither signs nor verifies.
    #[default]
    Off,
}

impl std::fmt::Display for Authentication {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The keys towards one peer, and how much rests on them.
pub struct Trust {
    pub session: Arc<Session>,
    pub is_required: bool,
}

impl Trust {
    /// There is none without keys, or where the peer's `setting` turns it off.
    pub fn new(
        setting: Option<Authentication>,
        keys: Option<&Arc<dyn KeySource>>,
        [local, remote]: [ScionAddr; 2],
    ) -> Option<Self> {
        let keys = keys.filter(|_| setting != Some(Authentication::Off))?;
        let session = Arc::new(Session::new(Arc::clone(keys), tunnel::DRKEY_PROTOCOL, local, remote));
        Some(Self { session, is_required: setting != Some(Authentication::Optional) })
    }

    pub fn level(&self) -> Authentication {
        if self.is_required { Authentication::Required } else { Authentication::Optional }
    }

    /// When the peer sent `packet`, or nothing for one that is taken without proof.
    pub fn verify(&self, packet: &Packet<'_>, now: UnixTime) -> Result<Option<UnixTime>, Rejection> {
        match self.session.verify(packet, now) {
            Err(Rejection::Unsigned | Rejection::NoKey) if !self.is_required => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

/// Which of a peer's packets are new, also to the gateway that ran here before.
pub struct Novelty {
    window: ReplayWindow,
    /// When this gateway started: at first by its own clock, and then by the peer's.
    start: UnixTime,
    is_by_peer: bool,
}

impl Novelty {
    pub fn new(start: UnixTime) -> Self {
        Self { window: ReplayWindow::default(), start, is_by_peer: false }
    }

    /// Takes the time of a signed answer to one of this gateway's probes, which cannot be older than the gateway.
    /// A peer whose clock is behind would otherwise be refused until that had caught up.
    pub fn answered(&mut self, sent: UnixTime) {
        if !std::mem::replace(&mut self.is_by_peer, true) {
            self.start = self.start.min(sent);
        }
    }

    pub fn admit(&mut self, sent: UnixTime) -> Result<(), Rejection> {
        if sent < self.start { Err(Rejection::Replayed) } else { self.window.admit(sent) }
    }
}

/// Which of the routers' signed messages are new. Each AS has a clock of its own, and a router gives a whole batch
/// one time, so the content counts too.
#[derive(Default)]
pub struct ScmpNovelty(HashMap<IsdAs, BTreeSet<(UnixTime, u64)>>);

impl ScmpNovelty {
    /// Give it only what an AS on a path has signed, which bounds its size.
    pub fn admit(&mut self, sender: IsdAs, sent: UnixTime, message: &[u8]) -> Result<(), Rejection> {
        let entry = (sent, self.0.hasher().hash_one(message));
        let seen = self.0.entry(sender).or_default();
        // Once it is full, whatever is older than all that it holds may have been seen.
        let is_new = seen.insert(entry) && (seen.len() <= ReplayWindow::CAPACITY || seen.pop_first() != Some(entry));
        if is_new { Ok(()) } else { Err(Rejection::Replayed) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_routers_message_counts_once_and_shuts_out_no_other() {
        let [one, other] = ["1-ff00:0:110", "1-ff00:0:111"].map(|name| name.parse::<IsdAs>().unwrap());
        let early = fulmar_wire::drkey::Epoch::at(UnixTime::default()).start();
        let late = early + Duration::from_secs(1);
        let mut novelty = ScmpNovelty::default();
        for expected in [Ok(()), Err(Rejection::Replayed)] {
            for (sender, sent, message) in [(one, late, 1), (one, late, 2), (one, early, 1), (other, late, 1)] {
                assert_eq!(novelty.admit(sender, sent, &[message]), expected);
            }
        }
    }
}
