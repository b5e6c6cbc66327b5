//! The client's end: it signs queries and verifies answers.

use std::net::IpAddr;
use std::sync::Arc;

use fulmar_keys::drkey::{Epoch, KeyId, KeyKind, KeySource, KeyUnavailable, Protocol};
use fulmar_wire::UnixTime;

use super::message::set_word;
use super::option::{self, Authenticator, NO_QUERY, Stamp};
use super::pending::{Pending, Proof, Query};
use super::{Datagram, End, Reason, Sign, Unsigned, millis, query_layout};

/// One thread's part of a [`Sign`] proxy.
pub struct Signer {
    config: Sign,
    keys: Arc<dyn KeySource>,
    kind: KeyKind,
    pending: Pending,
}

impl Signer {
    /// The signer of a machine whose queries leave from `address`, in an AS that has an Internet number.
    pub fn new(config: Sign, keys: Arc<dyn KeySource>, address: IpAddr) -> Self {
        let kind = KeyKind::AsHost { src: config.server_as.0, dst: keys.local_as(), dst_host: address.into() };
        Self { config, keys, kind, pending: Pending::default() }
    }
}

impl End for Signer {
    fn key_id(&self, epoch: Epoch) -> KeyId {
        KeyId { protocol: Protocol::DNS, epoch, kind: self.kind }
    }

    fn query(&mut self, datagram: &mut Datagram, now: UnixTime, may_wait: bool) -> Result<Reason, Reason> {
        let message = &mut datagram.bytes;
        let layout = query_layout(message)?;
        let optional = self.config.unsigned == Unsigned::Pass;
        let key = match self.keys.get(&self.key_id(Epoch::at(now))) {
            // At a server without the proxy, the option would break the query's own signature.
            _ if optional && layout.is_sealed() => None,
            Ok(key) => Some(Authenticator::new(key.expose(), self.config.server.ip())),
            Err(KeyUnavailable::Pending) if may_wait => return Err(Reason::Waiting),
            Err(_) if optional => None,
            Err(_) => {
                layout.fail(message);
                return Err(Reason::Failed);
            }
        };
        let (millis, question) = (millis(now), layout.question(message));
        let id = self.pending.free_id(&layout, key.is_some(), millis)?;
        set_word(message, 0, id);
        let client_as = self.keys.local_as().0 as u32;
        let proof = key.map(|key| {
            let tag = key.sign(message, &layout, Stamp { client_as, millis }, &NO_QUERY);
            Box::new(Proof { key, tag, client_as })
        });
        let reason = if proof.is_some() { Reason::SignedQuery } else { Reason::PlainQuery };
        self.pending.insert(id, Query { client: datagram.peer, layout, question, millis, proof });
        datagram.peer = self.config.server;
        Ok(reason)
    }

    /// An answer's tag covers its query's and counts once, so its time needs no test.
    fn answer(&mut self, datagram: &mut Datagram, now: UnixTime) -> Result<Reason, Reason> {
        let message = &mut datagram.bytes;
        if datagram.peer != self.config.server {
            return Err(Reason::Unexpected);
        }
        let (layout, query) = self.pending.find(message, millis(now))?;
        let reason = match (&query.proof, Stamp::read(message)) {
            (Some(proof), Some(_)) => {
                proof.key.verify(message, &proof.tag).ok_or(Reason::BadTag)?;
                option::remove(message).ok_or(Reason::Malformed)?;
                Reason::SignedAnswer
            }
            _ if self.config.unsigned == Unsigned::Drop => return Err(Reason::Unsigned),
            _ => {
                if !query.layout.has_opt() {
                    layout.cut_opt(message);
                }
                Reason::PlainAnswer
            }
        };
        set_word(message, 0, query.layout.id);
        datagram.peer = query.client;
        self.pending.remove(layout.id);
        Ok(reason)
    }
}
