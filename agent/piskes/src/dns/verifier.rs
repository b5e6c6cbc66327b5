//! The server's end: it verifies queries, with no state per client, and signs their answers.

use std::sync::Arc;

use fulmar_keys::drkey::{Epoch, KeyId, KeyKind, KeySource, KeyUnavailable, Protocol};
use fulmar_wire::drkey::SecretValue;
use fulmar_wire::{IsdAs, UnixTime};

use super::gate::{Gate, WINDOW};
use super::message::set_word;
use super::option::{self, Authenticator, NO_QUERY, Stamp};
use super::pending::{Pending, Proof, Query};
use super::{Datagram, End, MAX_MESSAGE_LEN, Reason, Unsigned, Verify, millis, query_layout};

/// One thread's part of a [`Verify`] proxy.
pub struct Verifier {
    config: Verify,
    keys: Arc<dyn KeySource>,
    gate: Arc<Gate>,
    pending: Pending,
}

impl Verifier {
    /// `keys` must give the secret value of [`Protocol::DNS`].
    pub fn new(config: Verify, keys: Arc<dyn KeySource>, gate: Arc<Gate>) -> Self {
        Self { config, keys, gate, pending: Pending::default() }
    }

    fn verify(&self, datagram: &mut Datagram, stamp: Stamp, now: u64, may_wait: bool) -> Result<Proof, Reason> {
        if stamp.millis.abs_diff(now) > WINDOW {
            return Err(Reason::Stale);
        }
        let secret = match self.keys.get(&self.key_id(Epoch::at(UnixTime::from_secs(stamp.millis / 1000)))) {
            Ok(secret) => SecretValue::from(secret),
            Err(KeyUnavailable::Pending) if may_wait => return Err(Reason::Waiting),
            Err(_) => return Err(Reason::NoKey),
        };
        let key = secret.level1(IsdAs(stamp.client_as.into())).as_host(Protocol::DNS, datagram.peer.ip().into());
        let key = Authenticator::new(key.expose(), self.config.listen.ip());
        let tag = key.verify(&datagram.bytes, &NO_QUERY).ok_or(Reason::BadTag)?;
        self.gate.admit(stamp, &tag, now)?;
        option::remove(&mut datagram.bytes).ok_or(Reason::Malformed)?;
        Ok(Proof { key, tag, client_as: stamp.client_as })
    }
}

impl End for Verifier {
    fn key_id(&self, epoch: Epoch) -> KeyId {
        KeyId { protocol: Protocol::DNS, epoch, kind: KeyKind::SecretValue }
    }

    fn query(&mut self, datagram: &mut Datagram, now: UnixTime, may_wait: bool) -> Result<Reason, Reason> {
        let millis = millis(now);
        let (proof, reason) = match Stamp::read(&datagram.bytes) {
            Some(stamp) => (Some(Box::new(self.verify(datagram, stamp, millis, may_wait)?)), Reason::SignedQuery),
            None if self.config.unsigned == Unsigned::Pass => (None, Reason::PlainQuery),
            None => return Err(Reason::Unsigned),
        };
        let (client, message) = (datagram.peer, &mut datagram.bytes);
        let layout = query_layout(message)?;
        let id = self.pending.free_id(&layout, proof.is_some(), millis)?;
        set_word(message, 0, id);
        self.pending.insert(id, Query { client, layout, question: layout.question(message), millis, proof });
        (datagram.source, datagram.peer) = (Some(client.ip()), self.config.name_server);
        Ok(reason)
    }

    fn answer(&mut self, datagram: &mut Datagram, now: UnixTime) -> Result<Reason, Reason> {
        let (message, millis) = (&mut datagram.bytes, millis(now));
        if datagram.peer != self.config.name_server {
            return Err(Reason::Unexpected);
        }
        if message.len() > MAX_MESSAGE_LEN {
            return Err(Reason::Malformed);
        }
        let (layout, query) = self.pending.find(message, millis)?;
        set_word(message, 0, query.layout.id);
        datagram.peer = query.client;
        let reason = query.proof.as_deref().map_or(Reason::PlainAnswer, |Proof { key, tag, client_as }| {
            key.sign(message, &layout, Stamp { client_as: *client_as, millis }, tag);
            Reason::SignedAnswer
        });
        self.pending.remove(layout.id);
        Ok(reason)
    }
}
