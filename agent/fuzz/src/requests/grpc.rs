//! A gRPC client and a server on loopback, for messages that are only bytes.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock, Mutex};

use bytes::{Buf, BufMut};
use tokio::runtime::{Builder, Runtime};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status};

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining()).into()))
    }
}

/// The first message of the answer. A subscription has none that is sure to come, so there it is empty.
pub async fn call(channel: Channel, path: &str, message: Vec<u8>) -> Result<Vec<u8>, Status> {
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.unwrap();
    let mut answer = client.server_streaming(Request::new(message), path.parse().unwrap(), Raw).await?.into_inner();
    let mut first = None;
    while !path.contains("Subscribe")
        && let Some(message) = answer.message().await?
    {
        first.get_or_insert(message);
    }
    Ok(first.unwrap_or_default())
}

/// A call that a [`Mock`] has passed on.
#[derive(Clone)]
pub struct Exchange {
    pub path: String,
    pub request: Vec<u8>,
    pub answer: Vec<u8>,
}

pub enum Script {
    /// Gives these answers in turn, whatever is asked, and then refuses.
    Play(VecDeque<Vec<u8>>),
    /// Asks a real server, and keeps what was said.
    Record(Channel, Vec<Exchange>),
}

pub struct Mock {
    pub address: SocketAddr,
    pub script: Arc<Mutex<Script>>,
}

impl Mock {
    /// Needs the [`RUNTIME`].
    pub fn start(script: Script) -> Self {
        let incoming = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap().with_nodelay(Some(true));
        let mock = Self { address: incoming.local_addr().unwrap(), script: Arc::new(Mutex::new(script)) };
        let script = Arc::clone(&mock.script);
        let service = tower::service_fn(move |request: axum::extract::Request| {
            let (script, path) = (Arc::clone(&script), request.uri().path().to_owned());
            let answer =
                tower::service_fn(move |it: Request<_>| answer(Arc::clone(&script), path.clone(), it.into_inner()));
            async move { Ok::<_, Infallible>(tonic::server::Grpc::new(Raw).unary(answer, request).await) }
        });
        let routes = Routes::from(axum::Router::new().fallback_service(service));
        tokio::spawn(Server::builder().add_routes(routes).serve_with_incoming(incoming));
        mock
    }

    pub fn play<'a>(&self, answers: impl Iterator<Item = &'a [u8]>) {
        *self.script.lock().unwrap() = Script::Play(answers.map(Vec::from).collect());
    }

    /// What it has recorded since the last time.
    pub fn take(&self) -> Vec<Exchange> {
        match &mut *self.script.lock().unwrap() {
            Script::Record(_, log) => std::mem::take(log),
            Script::Play(_) => Vec::new(),
        }
    }
}

async fn answer(script: Arc<Mutex<Script>>, path: String, request: Vec<u8>) -> Result<Response<Vec<u8>>, Status> {
    let channel = match &mut *script.lock().unwrap() {
        Script::Record(channel, _) => channel.clone(),
        Script::Play(answers) => {
            let next = answers.pop_front().filter(|answer| super::answers::is_protobuf(&path, answer));
            return next.map(Response::new).ok_or_else(|| Status::failed_precondition("the script has ended"));
        }
    };
    let answer = call(channel, &path, request.clone()).await?;
    if let Script::Record(_, log) = &mut *script.lock().unwrap() {
        log.push(Exchange { path, request, answer: answer.clone() });
    }
    Ok(Response::new(answer))
}
