//! ILP over HTTP: a POST for each Prepare, in both directions and with the same bearer token.

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::{Adapter, MAX_CONNECTIONS, MAX_PACKET, MAX_READ, PATIENCE, Packet, Ticket, Token};

const OCTETS: &str = "application/octet-stream";
/// With these, a connector has not looked at the packet. 302 and 303 can follow a request that was taken.
const UNSEEN: [u16; 10] = [301, 307, 308, 401, 403, 404, 405, 413, 415, 429];
const REPLY_TIME: Duration = Duration::from_secs(60);

pub struct Connector {
    client: reqwest::Client,
    url: String,
    seats: Arc<Semaphore>,
}

impl Connector {
    pub fn new(url: &str) -> io::Result<Self> {
        // A Prepare that is sent twice is charged twice.
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never());
        let client =
            client.pool_idle_timeout(Duration::from_secs(2)).timeout(REPLY_TIME).build().map_err(io::Error::other)?;
        Ok(Self { client, url: url.to_owned(), seats: Semaphore::new(MAX_CONNECTIONS).into() })
    }
}

enum Failure {
    /// The connector has not looked at the packet.
    Unseen(String),
    /// The connector may yet fulfil the packet, so it is left to expire.
    Unanswered(String),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let failure = if error.is_connect() { Self::Unseen } else { Self::Unanswered };
        failure(error.without_url().to_string())
    }
}

async fn exchange(post: reqwest::RequestBuilder) -> Result<Vec<u8>, Failure> {
    let (mut response, mut body) = (post.send().await?, Vec::new());
    let status = response.status();
    if !status.is_success() {
        let failure = if UNSEEN.contains(&status.as_u16()) { Failure::Unseen } else { Failure::Unanswered };
        return Err(failure(format!("it answers {status}")));
    }
    while body.len() <= MAX_READ
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(body)
}

/// Says whether the request is on its way.
pub fn ask(adapter: &Rc<Adapter>, token: Token, packet: &Packet) -> bool {
    let Some((connector, ilp)) = adapter.http.as_ref().zip(packet.protocol("ilp")) else { return false };
    let Ok(seat) = Arc::clone(&connector.seats).try_acquire_many_owned(1 + ilp.len() as u32 / 4096) else {
        return false;
    };
    let post = connector.client.post(&connector.url).bearer_auth(&adapter.peer.token).header(CONTENT_TYPE, OCTETS);
    let (post, adapter, packet) = (post.header(ACCEPT, OCTETS).body(ilp.to_vec()), Rc::clone(adapter), packet.clone());
    spawn_local(async move {
        let peer = &adapter.peer.name;
        match exchange(post).await {
            Ok(ilp) => adapter.change(|peering, now| peering.reply(token, &Packet::reply(&ilp), now)),
            Err(Failure::Unseen(cause)) => {
                tracing::warn!(peer, "overlay: the connector takes no request: {cause}");
                adapter.change(|peering, now| peering.reject(token, &packet, now));
            }
            Err(Failure::Unanswered(cause)) => tracing::warn!(peer, "overlay: the connector gave no reply: {cause}"),
        }
        drop(seat);
    });
    true
}

pub async fn serve(adapter: &Adapter, stream: TcpStream, is_known: &Cell<bool>) -> Result<(), Box<dyn Error>> {
    let respond = |request: Request<hyper::body::Incoming>| async {
        let (status, body) = answer(adapter, request.map(Body::new), is_known)
            .await
            .map_or_else(|status| (status, Vec::new()), |ilp| (StatusCode::OK, ilp));
        Response::builder().status(status).header(CONTENT_TYPE, OCTETS).body(Body::from(body))
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(REPLY_TIME).max_buf_size(16 << 10);
    Ok(http.serve_connection(TokioIo::new(stream), hyper::service::service_fn(respond)).await?)
}

async fn answer(adapter: &Adapter, request: Request<Body>, is_known: &Cell<bool>) -> Result<Vec<u8>, StatusCode> {
    let token = request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if !token.is_some_and(|token| adapter.is_token(token)) {
        return Err(StatusCode::UNAUTHORIZED);
    } else if request.method() != Method::POST {
        return Err(StatusCode::METHOD_NOT_ALLOWED);
    }
    is_known.set(true);
    let body =
        timeout(PATIENCE, to_bytes(request.into_body(), MAX_PACKET)).await.map_err(|_| StatusCode::REQUEST_TIMEOUT)?;
    let (packet, (ticket, answer)) =
        (Packet::request(&body.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?), oneshot::channel());
    adapter.change(|peering, now| peering.request(Ticket::Http(ticket), &packet, now));
    let reply = answer.await.map_err(|_| StatusCode::GATEWAY_TIMEOUT)?;
    reply.protocol("ilp").map(<[u8]>::to_vec).ok_or(StatusCode::BAD_GATEWAY)
}
