//! Fetching level-1 keys from other ASes: one fetch at a time for each AS, with failover and backoff.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fulmar_keys::drkey::{AsName, Epoch, Key, KeyUnavailable};
use fulmar_wire::IsdAs;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use super::counters::Counters;
use super::policy::Policy;
use super::store::{Series, Store};
use crate::proto::{KeyRequest, KeyResponse, MESSAGE_LIMIT, Method};
use crate::trust::Connector;

/// The head start of each server over the next.
const FAILOVER: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(4);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// How long after its backoff an AS's failures, and its server that last answered, are remembered.
const MEMORY: Duration = Duration::from_secs(120);
const MAX_CONTACTS: usize = 65_536;
const MAX_FETCHES: usize = 128;

/// The store, and the means to fill it.
pub struct Exchange {
    pub store: Store,
    pub fetches: Counters,
    contacts: Mutex<HashMap<IsdAs, Arc<tokio::sync::Mutex<Contact>>>>,
    slots: Semaphore,
}

/// How the last fetch from an AS went.
struct Contact {
    not_before: Instant,
    failures: u32,
    failure: Option<(Series, Epoch, KeyUnavailable)>,
    answered: Option<String>,
}

impl Contact {
    /// A refusal holds back only the key refused, or any host could cut the others off by asking for a bad one.
    fn backoff(&self, series: Series, epoch: Epoch) -> Option<KeyUnavailable> {
        let (failed, of, cause) = self.failure.as_ref().filter(|_| Instant::now() < self.not_before)?;
        (!matches!(cause, KeyUnavailable::Refused(_)) || (*failed, *of) == (series, epoch)).then(|| cause.clone())
    }
}

impl Exchange {
    pub fn new(store: Store) -> Self {
        Self { store, fetches: Counters::default(), contacts: Mutex::default(), slots: Semaphore::new(MAX_FETCHES) }
    }

    fn contacts(&self) -> MutexGuard<'_, HashMap<IsdAs, Arc<tokio::sync::Mutex<Contact>>>> {
        self.contacts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A failing disk costs a fetch, not the key.
    pub fn stored(&self, series: Series, epoch: Epoch) -> Option<Key> {
        self.store.get(series, epoch).inspect_err(|error| tracing::error!("{error}")).ok().flatten()
    }

    /// A level-1 key from another AS: from the store, or else from its key servers.
    pub async fn level1(
        self: &Arc<Self>,
        policy: &Arc<Policy>,
        series: Series,
        epoch: Epoch,
    ) -> Result<Key, KeyUnavailable> {
        let src = series.src;
        if policy.peers.anchors(src).is_empty() {
            return Err(KeyUnavailable::UnknownAs(src));
        }
        if let Some(key) = self.stored(series, epoch) {
            return Ok(key);
        }
        if policy.peers.servers(src).is_empty() && policy.zone.is_none() {
            return Err(KeyUnavailable::UnknownAs(src));
        }
        let mut contact = self.contact(src)?.lock_owned().await;
        if let Some(outcome) = self.stored(series, epoch).map(Ok).or_else(|| contact.backoff(series, epoch).map(Err)) {
            return outcome;
        }
        // A task of its own ends the fetch even if the caller has moved on to our other server.
        let (this, policy) = (Arc::clone(self), Arc::clone(policy));
        let fetch = tokio::spawn(async move { this.fetch(&policy, &mut contact, series, epoch).await });
        fetch.await.unwrap_or_else(|error| Err(KeyUnavailable::Unreachable(error.to_string())))
    }

    fn contact(&self, src: IsdAs) -> Result<Arc<tokio::sync::Mutex<Contact>>, KeyUnavailable> {
        let mut contacts = self.contacts();
        if contacts.len() >= MAX_CONTACTS && !contacts.contains_key(&src) {
            return Err(KeyUnavailable::Unreachable("too many ASes are being asked".into()));
        }
        let fresh = || Contact { not_before: Instant::now(), failures: 0, failure: None, answered: None };
        Ok(Arc::clone(contacts.entry(src).or_insert_with(|| Arc::new(fresh().into()))))
    }

    async fn fetch(
        &self,
        policy: &Policy,
        contact: &mut Contact,
        series: Series,
        epoch: Epoch,
    ) -> Result<Key, KeyUnavailable> {
        let _slot = self.slots.acquire().await;
        let outcome = ask_any(policy, &mut contact.answered, series, epoch).await;
        contact.not_before = Instant::now();
        match &outcome {
            Ok(key) => {
                (contact.failures, contact.failure) = (0, None);
                self.store.put(series, epoch, key).unwrap_or_else(|error| tracing::error!("{error}"));
            }
            Err(cause) => {
                if contact.failures == 0 && !matches!(cause, KeyUnavailable::UnknownAs(_)) {
                    tracing::warn!("no level-1 key from {}: {cause}", AsName(series.src));
                }
                contact.not_before += LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << contact.failures.min(16)));
                (contact.failures, contact.failure) = (contact.failures + 1, Some((series, epoch, cause.clone())));
            }
        }
        self.fetches.add(outcome.as_ref().map_or_else(super::counters::unavailable, |_| "fetched"));
        outcome
    }

    /// Ends the backoff of the ASes for which it no longer holds, as they have called us or their entry may be new.
    pub fn try_again(&self, which: Option<IsdAs>) {
        let is_idle = |contact: &Arc<_>| Arc::strong_count(contact) == 1;
        let mut contacts = self.contacts();
        match which {
            Some(src) if contacts.get(&src).is_some_and(is_idle) => drop(contacts.remove(&src)),
            Some(_) => {}
            None => contacts.retain(|_, contact| !is_idle(contact)),
        }
    }

    /// Forgets the ASes that have not been asked for a while.
    pub fn sweep(&self) {
        let now = Instant::now();
        self.contacts().retain(|_, contact| {
            Arc::strong_count(contact) > 1 || contact.try_lock().is_ok_and(|contact| now < contact.not_before + MEMORY)
        });
    }
}

/// Takes the first key that any of the AS's servers gives, starting with the one that last answered.
async fn ask_any(
    policy: &Policy,
    answered: &mut Option<String>,
    series: Series,
    epoch: Epoch,
) -> Result<Key, KeyUnavailable> {
    let mut servers = match (policy.peers.servers(series.src), &policy.zone) {
        ([], Some(zone)) => zone.servers(series.src).await?,
        (listed, _) => listed.to_vec(),
    };
    // DNS can be forged, and signers send plain traffic to an unknown AS.
    if servers.is_empty() && policy.peers.is_listed(series.src) {
        return Err(KeyUnavailable::Unreachable(format!("DNS names no key server of {}", AsName(series.src))));
    }
    servers.sort_by_key(|server| Some(server) != answered.as_ref());
    let connector =
        &Connector::new(policy.peers.anchors(series.src), Some(&policy.identity), series.src, policy.offset);
    let (mut waiting, mut running) = (servers.into_iter(), FuturesUnordered::new());
    let mut failure = KeyUnavailable::UnknownAs(series.src);
    loop {
        running.extend(waiting.next().map(|server| async move {
            let answer = timeout(TIMEOUT, ask(connector, &server, series, epoch)).await;
            (answer.unwrap_or_else(|_| Err(Status::unavailable(format!("no answer within {TIMEOUT:?}")))), server)
        }));
        match timeout(FAILOVER, running.next()).await {
            Ok(Some((Ok(key), server))) => {
                *answered = Some(server);
                return Ok(key);
            }
            Ok(Some((Err(status), server))) if !matches!(failure, KeyUnavailable::Refused(_)) => {
                failure = explain(&server, &status);
            }
            Ok(None) => return Err(failure),
            Ok(Some(_)) | Err(_) => {}
        }
    }
}

async fn ask(connector: &Connector, server: &str, series: Series, epoch: Epoch) -> Result<Key, Status> {
    let transport = |error: tonic::transport::Error| Status::from_error(error.into());
    let mut client = tonic::client::Grpc::new(connector.channel(server).map_err(transport)?)
        .max_decoding_message_size(MESSAGE_LIMIT);
    client.ready().await.map_err(transport)?;
    let request = tonic::Request::new(KeyRequest::bare(series.protocol, epoch));
    let answer = client.unary(request, PathAndQuery::from_static(Method::Level1.path()), ProstCodec::new()).await?;
    KeyResponse::key_of(answer.get_ref(), epoch).ok_or_else(|| Status::out_of_range("it gave no key of that epoch"))
}

fn explain(server: &str, status: &Status) -> KeyUnavailable {
    let innermost = std::iter::successors(status.source(), |&cause| cause.source()).last();
    let cause = innermost.map_or_else(|| status.message().to_owned(), ToString::to_string);
    // Another AS chose these words, and they go into logs.
    let cause: String = cause.chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect();
    match status.code() {
        Code::PermissionDenied | Code::Unauthenticated | Code::InvalidArgument | Code::OutOfRange => {
            KeyUnavailable::Refused(format!("{server}: {cause}"))
        }
        _ => KeyUnavailable::Unreachable(format!("{server}: {cause}")),
    }
}
