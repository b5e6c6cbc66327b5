//! Asks the local AS's key servers for a key, one after another until one answers.

use std::collections::HashMap;
use std::error::Error;
use std::iter;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fulmar_keys::drkey::{Key, KeyId, KeyKind, KeyUnavailable, ServerStatus};
use fulmar_wire::{ClockOffset, HostAddr, IsdAs};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use super::KeysConfig;
use super::cache::local_host;
use crate::proto::{KeyRequest, KeyResponse, MESSAGE_LIMIT, Method};
use crate::trust::{Connector, TrustError};

/// How long a server has before the next is asked too.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long it has in all. It may itself have to try several servers of another AS.
const PATIENCE: Duration = Duration::from_secs(5);
/// The most characters of a server's words that are passed on.
const MAX_WORDS: usize = 300;

enum Kind {
    KeyServers(Connector),
    ControlService,
    Daemon,
}

/// A server's index, and the address that it is asked from.
type Way = (usize, Option<IpAddr>);

struct State {
    /// The server that answered last, and is asked first.
    preferred: usize,
    problems: Vec<Option<String>>,
    channels: HashMap<Way, Channel>,
}

pub struct Servers {
    local: IsdAs,
    kind: Kind,
    addresses: Vec<String>,
    nat: bool,
    state: Mutex<State>,
}

impl Servers {
    pub fn load(config: &KeysConfig, offset: ClockOffset) -> Result<Self, TrustError> {
        let local = config.isd_as.0;
        let kind = match &config.ca {
            Some(ca) => {
                let identity = config.certificate.as_deref().zip(config.key.as_deref());
                Kind::KeyServers(Connector::load(ca, identity, local, offset)?)
            }
            None if config.daemon.is_some() => Kind::Daemon,
            None => Kind::ControlService,
        };
        let addresses = Vec::from_iter(config.addresses().cloned());
        let state = State { preferred: 0, problems: vec![None; addresses.len()], channels: HashMap::new() };
        Ok(Self { local, kind, addresses, nat: config.nat, state: Mutex::new(state) })
    }

    pub fn status(&self) -> Vec<ServerStatus> {
        let problems = self.state().problems.clone();
        iter::zip(self.addresses.clone(), problems)
            .map(|(address, problem)| ServerStatus { address, problem })
            .collect()
    }

    pub async fn fetch(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        let (path, request) = (self.path(id)?, &self.request(id));
        let mut untried = self.ways(id).into_iter();
        let (mut calls, mut silent, mut problems) = (FuturesUnordered::new(), Vec::new(), Vec::new());
        loop {
            if let Some(way) = untried.next() {
                silent.push(way);
                calls.push(async move { (way, timeout(PATIENCE, self.call(way, path, request.clone())).await) });
            }
            let (way, outcome) = match timeout(HEAD_START, calls.next()).await {
                Ok(Some(ended)) => ended,
                Ok(None) => return Err(KeyUnavailable::Unreachable(problems.join("; "))),
                Err(_) => continue,
            };
            let outcome = outcome.unwrap_or_else(|_| Err(Status::unavailable(format!("no answer in {PATIENCE:?}"))));
            match self.judge(id, outcome) {
                Err(KeyUnavailable::Unreachable(problem)) => {
                    problems.push(format!("{}: {problem}", self.addresses[way.0]));
                    self.note_failure(way, problem);
                    silent.retain(|&other| other != way);
                }
                answer => {
                    for &slower in silent.iter().take_while(|&&other| other != way) {
                        self.note_failure(slower, format!("no answer in {HEAD_START:?}"));
                    }
                    self.note_answer(way);
                    return answer;
                }
            }
        }
    }

    fn path(&self, id: &KeyId) -> Result<&'static str, KeyUnavailable> {
        let method = Method::of(id.kind);
        let path = match self.kind {
            Kind::KeyServers(_) => Ok(method.path()),
            // It would answer with a key from protocol 0's hierarchy, which no guard derives.
            _ if id.protocol.has_own_secret() => Err("only Fulmar's key server issues keys of this protocol"),
            Kind::ControlService => Ok(method.path()),
            Kind::Daemon => method.daemon_path().ok_or("the SCION daemon gives only keys of hosts"),
        };
        path.map_err(|problem| KeyUnavailable::Refused(problem.into()))
    }

    fn request(&self, id: &KeyId) -> KeyRequest {
        let mut request = KeyRequest::from(id);
        match id.kind {
            _ if !self.nat => {}
            KeyKind::HostHost { src, .. } if src != self.local => request.second_host.clear(),
            _ => request.host.clear(),
        }
        request
    }

    /// The servers to ask, in order. A host proves an address by asking from it, which needs a server of its family.
    fn ways(&self, id: &KeyId) -> Vec<Way> {
        let host = local_host(id.kind, self.local).and_then(HostAddr::ip).map(|ip| ip.to_canonical());
        let source = host.filter(|&ip| !matches!(self.kind, Kind::Daemon) && is_own(ip));
        let (first, count) = (self.state().preferred, self.addresses.len());
        let order = (first..first + count).map(|index| index % count);
        let reaches = |index: &usize| match (source, self.addresses[*index].parse::<SocketAddr>()) {
            (Some(source), Ok(server)) => source.is_ipv4() == server.is_ipv4(),
            _ => true,
        };
        let ways = Vec::from_iter(order.clone().filter(reaches).map(|index| (index, source)));
        if ways.is_empty() { order.map(|index| (index, None)).collect() } else { ways }
    }

    async fn call(&self, way: Way, path: &'static str, request: KeyRequest) -> Result<KeyResponse, Status> {
        let broken = |error: tonic::transport::Error| Status::from_error(error.into());
        let mut client = Grpc::new(self.channel(way).map_err(broken)?).max_decoding_message_size(MESSAGE_LIMIT);
        client.ready().await.map_err(broken)?;
        let call = client.unary(tonic::Request::new(request), PathAndQuery::from_static(path), ProstCodec::new());
        Ok(call.await?.into_inner())
    }

    fn channel(&self, way @ (index, source): Way) -> Result<Channel, tonic::transport::Error> {
        let (mut state, address) = (self.state(), &self.addresses[index]);
        if let Some(channel) = state.channels.get(&way) {
            return Ok(channel.clone());
        }
        let channel = match &self.kind {
            Kind::KeyServers(connector) => connector.channel_from(address, source)?,
            _ => Endpoint::from_shared(format!("http://{address}"))?.local_address(source).connect_lazy(),
        };
        state.channels.insert(way, channel.clone());
        Ok(channel)
    }

    /// What a call's outcome means. All but `Unreachable` is the AS's answer, which its other servers would repeat.
    fn judge(&self, id: &KeyId, outcome: Result<KeyResponse, Status>) -> Result<Key, KeyUnavailable> {
        let status = match outcome {
            Ok(response) => {
                let odd = || KeyUnavailable::Unreachable("its key has another epoch or length".into());
                return response.key_of(id.epoch).ok_or_else(odd);
            }
            Err(status) => status,
        };
        // Only a transport error has a source, and its outer layers say only that it is one.
        let cause = iter::successors(status.source(), |&cause| cause.source()).last();
        let words = cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
        let words = words.chars().filter(|c| !c.is_control()).take(MAX_WORDS).collect();
        Err(match (status.code(), id.kind.ases()) {
            _ if cause.is_some() => KeyUnavailable::Unreachable(words),
            (Code::NotFound, Some((src, dst))) => KeyUnavailable::UnknownAs(if src == self.local { dst } else { src }),
            (Code::PermissionDenied | Code::Unauthenticated | Code::InvalidArgument | Code::OutOfRange, _) => {
                KeyUnavailable::Refused(words)
            }
            // Upstream gives every error this code.
            (Code::Unknown, _) if !matches!(self.kind, Kind::KeyServers(_)) => KeyUnavailable::Refused(words),
            _ => KeyUnavailable::Unreachable(words),
        })
    }

    fn note_failure(&self, way: Way, problem: String) {
        let mut state = self.state();
        // The connection may be dead without TCP knowing.
        state.channels.remove(&way);
        if state.problems[way.0].is_none() {
            tracing::warn!("key server {}: {problem}", self.addresses[way.0]);
        }
        state.problems[way.0] = Some(problem);
    }

    fn note_answer(&self, (index, _): Way) {
        let mut state = self.state();
        state.preferred = index;
        if state.problems[index].take().is_some() {
            tracing::info!("key server {} answers again", self.addresses[index]);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_own(ip: IpAddr) -> bool {
    let mut addresses = nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|device| device.address);
    ip.is_loopback()
        || addresses.any(|own| match ip {
            IpAddr::V4(ip) => own.as_sockaddr_in().is_some_and(|own| own.ip() == ip),
            IpAddr::V6(ip) => own.as_sockaddr_in6().is_some_and(|own| own.ip() == ip),
        })
}
