//! For tests of anything that sends: a TCP proxy that cuts its connections at a chosen point.
//!
//! It follows HTTP/2's frames to see a transaction go by, so it cannot stand in front of TLS.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prost::Message;
use sui_rpc::proto::sui::rpc::v2::ExecuteTransactionRequest;
use sui_sdk_types::{Digest, Transaction};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;

const PREFACE_LEN: usize = 24;
const FRAME_HEADER_LEN: usize = 9;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
/// gRPC puts a flag and a length before each message.
const MESSAGE_HEADER_LEN: usize = 5;

/// Where to cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The next transaction sent does not reach the node.
    Request,
    /// The next transaction sent is executed, and the answer is lost.
    Answer,
    /// After this many more requests of any kind have passed, the next one's answer is lost.
    AnswerAfter(usize),
}

#[derive(Default)]
struct State {
    armed: Option<(Cut, bool)>,
    down: bool,
    cuts: usize,
    transactions: Vec<Digest>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    severed: Notify,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a whole request, and returns the cut that it meets.
    fn pass(&self, message: &[u8]) -> Option<(Cut, bool)> {
        // A simulation begins alike, but has no third field of this kind.
        let request = ExecuteTransactionRequest::decode(message).ok().filter(|request| request.read_mask.is_some());
        let sent = request.and_then(|request| request.transaction().bcs().deserialize::<Transaction>().ok());
        let mut state = self.state();
        state.transactions.extend(sent.as_ref().map(Transaction::digest));
        match &mut state.armed {
            Some((Cut::AnswerAfter(left @ 1..), _)) => *left -= 1,
            Some((Cut::Request | Cut::Answer, _)) if sent.is_none() => {}
            armed => return armed.take(),
        }
        None
    }

    fn sever(&self, stay_down: bool) {
        let mut state = self.state();
        state.cuts += 1;
        state.down = stay_down;
        self.severed.notify_waiters();
    }
}

/// Listens on a loopback port until it is dropped.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _listener: JoinSet<()>,
}

impl Proxy {
    /// A proxy in front of the node at `upstream`.
    pub async fn start(upstream: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut proxy = Self { address: listener.local_addr()?, shared: Arc::default(), _listener: JoinSet::new() };
        let shared = proxy.shared.clone();
        proxy._listener.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, upstream, shared.clone()));
            }
        });
        Ok(proxy)
    }

    /// The URL to give a client.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Cuts every connection once, at this point. New ones work.
    pub fn cut(&self, point: Cut) {
        self.shared.state().armed = Some((point, false));
    }

    /// Cuts every connection at this point, and takes no new one until [`Self::restore`].
    pub fn fail(&self, point: Cut) {
        self.shared.state().armed = Some((point, true));
    }

    /// Cuts every connection now, and takes no new one until [`Self::restore`].
    pub fn fail_now(&self) {
        self.shared.sever(true);
    }

    /// Takes connections again, and forgets a cut that has not happened.
    pub fn restore(&self) {
        let mut state = self.shared.state();
        (state.armed, state.down) = (None, false);
    }

    /// How many cuts have happened.
    pub fn cuts(&self) -> usize {
        self.shared.state().cuts
    }

    /// The transactions that clients have tried to send, with repeats.
    pub fn transactions(&self) -> Vec<Digest> {
        self.shared.state().transactions.clone()
    }
}

/// A frame's type, its stream, and all its bytes.
async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, u32, Vec<u8>)> {
    let mut header = [0; FRAME_HEADER_LEN];
    from.read_exact(&mut header).await?;
    let [l0, l1, l2, kind, _flags, stream @ ..] = header;
    let mut frame = header.to_vec();
    frame.resize(FRAME_HEADER_LEN + u32::from_be_bytes([0, l0, l1, l2]) as usize, 0);
    from.read_exact(&mut frame[FRAME_HEADER_LEN..]).await?;
    Ok((kind, u32::from_be_bytes(stream), frame))
}

fn whole_message(body: &[u8]) -> Option<&[u8]> {
    let ([_compressed, length @ ..], message) = body.split_first_chunk::<MESSAGE_HEADER_LEN>()?;
    (message.len() == u32::from_be_bytes(*length) as usize).then_some(message)
}

async fn relay(mut client: TcpStream, upstream: SocketAddr, shared: Arc<Shared>) -> io::Result<()> {
    let severed = shared.severed.notified();
    if shared.state().down {
        return Ok(());
    }
    let mut node = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    node.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_node, mut to_node)) = (client.split(), node.split());
    // The stream whose answer is to be lost, and whether to stay down then.
    let doomed = std::sync::OnceLock::new();

    let requests = async {
        let mut preface = [0; PREFACE_LEN];
        from_client.read_exact(&mut preface).await?;
        to_node.write_all(&preface).await?;
        let mut bodies = HashMap::<u32, Vec<u8>>::new();
        loop {
            let (kind, stream, frame) = read_frame(&mut from_client).await?;
            if kind == DATA && frame.len() > FRAME_HEADER_LEN {
                let body = bodies.entry(stream).or_default();
                body.extend(&frame[FRAME_HEADER_LEN..]);
                match whole_message(body).and_then(|message| shared.pass(message)) {
                    Some((Cut::Request, stay_down)) => return io::Result::Ok(stay_down),
                    Some((_, stay_down)) => drop(doomed.set((stream, stay_down))),
                    None => {}
                }
            }
            to_node.write_all(&frame).await?;
        }
    };
    let answers = async {
        loop {
            let (kind, stream, frame) = read_frame(&mut from_node).await?;
            match doomed.get() {
                Some(&(lost, stay_down)) if lost == stream && kind == HEADERS => return io::Result::Ok(stay_down),
                _ => to_client.write_all(&frame).await?,
            }
        }
    };
    tokio::select! {
        stay_down = requests => shared.sever(stay_down?),
        stay_down = answers => shared.sever(stay_down?),
        () = severed => {}
    }
    Ok(())
}
