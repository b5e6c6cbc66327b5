//! Connections, and gRPC over them.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fulmar_keys::drkey::KeyUnavailable;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tonic::Status;
use tonic::body::Body;
use tonic_prost::ProstCodec;

use super::KeyServer;
use super::access::{Caller, Refusal, Standing};
use super::counters::unavailable;
use super::gate::Gate;
use super::policy::Policy;
use crate::proto::{KeyRequest, KeyResponse, MESSAGE_LIMIT, Method};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a connection lasts: of a host or client, of another AS, and of anybody else, who only learns why not.
const HOST_LIFE: Duration = Duration::from_secs(600);
const PEER_LIFE: Duration = Duration::from_secs(10);
const STRANGER_LIFE: Duration = Duration::from_secs(1);
/// For the requests under way when a connection's life ends.
const GRACE: Duration = Duration::from_secs(2);
const MAX_STREAMS: u32 = 64;
const MAX_HEADER_BYTES: u32 = 4096;

impl KeyServer {
    pub(super) async fn accept(self: &Arc<Self>, listener: TcpListener) -> Infallible {
        // The AS's hosts have their own allowance, which no flood from outside can spend.
        let (mut inside, mut outside) = (Gate::new(512, 16_384, Instant::now()), Gate::new(16, 512, Instant::now()));
        loop {
            let (stream, address) = match listener.accept().await {
                Ok((stream, address)) => (stream, address.ip().to_canonical()),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let policy = self.policy();
            let gate = if policy.public_address(address).is_some() { &mut inside } else { &mut outside };
            let (each, total) = (policy.config.handshake_rate, policy.config.total_handshake_rate);
            let Some(pass) = gate.admit(address, each, total, Instant::now()) else {
                self.connections.add("limited");
                continue;
            };
            let connection = Arc::clone(self).converse(stream, address);
            tokio::spawn(async move { (connection.await, pass) });
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, address: IpAddr) {
        // A caller is judged once, so its connection ends with the policy that judged it.
        let mut reloads = self.policy.subscribe();
        let policy = Arc::clone(&reloads.borrow_and_update());
        let handshake = async {
            stream.set_nodelay(true)?;
            timeout(HANDSHAKE_TIMEOUT, policy.acceptor.accept(stream)).await?
        };
        let Ok(stream) = handshake.await else { return self.connections.add("failed") };
        self.connections.add("accepted");
        let caller = policy.identify(address, stream.get_ref().1.peer_certificates().unwrap_or_default(), policy.now());
        let life = match caller.standing {
            Ok(Standing::KeyServerOf(peer)) => {
                self.exchange.try_again(Some(peer));
                PEER_LIFE
            }
            Ok(Standing::Client(_)) => HOST_LIFE,
            Ok(Standing::Host) if policy.public_address(address).is_some() => HOST_LIFE,
            Ok(Standing::Host) | Err(_) => STRANGER_LIFE,
        };
        let session = Arc::new(Session { server: self, policy, caller });
        let service = hyper::service::service_fn(move |request| Arc::clone(&session).route(request));
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEADER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            _ = timeout(life, reloads.changed()) => connection.as_mut().graceful_shutdown(),
        }
        drop(timeout(GRACE, connection).await);
    }
}

struct Session {
    server: Arc<KeyServer>,
    policy: Arc<Policy>,
    caller: Caller,
}

impl Session {
    async fn route(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let Some(method) = Method::ALL.into_iter().find(|method| method.path() == request.uri().path()) else {
            return Ok(Status::unimplemented("this is a DRKey server").into_http());
        };
        let handler = tower::service_fn(|request: tonic::Request<KeyRequest>| {
            let session = Arc::clone(&self);
            async move { session.answer(method, request.get_ref()).await.map(tonic::Response::new) }
        });
        let mut grpc = tonic::server::Grpc::new(ProstCodec::new()).max_decoding_message_size(MESSAGE_LIMIT);
        Ok(grpc.unary(handler, request).await)
    }

    async fn answer(&self, method: Method, request: &KeyRequest) -> Result<KeyResponse, Status> {
        let Self { server, policy, caller } = self;
        let id = policy.authorise(caller, method, request, policy.now()).map_err(|refusal| {
            server.requests.add(refusal.reason());
            tracing::debug!("refused a request from {}: {refusal}", caller.address);
            match refusal {
                Refusal::Malformed(_) => Status::invalid_argument(refusal.to_string()),
                Refusal::Certificate(_) | Refusal::NotAPeer => Status::unauthenticated(refusal.to_string()),
                Refusal::Epoch => Status::out_of_range(refusal.to_string()),
                _ => Status::permission_denied(refusal.to_string()),
            }
        })?;
        let key = server.key(policy, &id).await;
        server.requests.add(key.as_ref().map_or_else(unavailable, |_| "served"));
        key.map(|key| KeyResponse::new(id.epoch, &key)).map_err(|cause| match cause {
            KeyUnavailable::UnknownAs(_) => Status::not_found(cause.to_string()),
            KeyUnavailable::Refused(why) => Status::permission_denied(format!("the other AS refused this one: {why}")),
            KeyUnavailable::Pending | KeyUnavailable::Unreachable(_) => Status::unavailable(cause.to_string()),
        })
    }
}
