//! The socket for programs on a relay's machine. Each frame is a [`Request`] or an [`Event`] in BCS, after its length.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::As;
use tokio::io::{AsyncWriteExt, BufReader, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;

use super::Shared;
use super::lanes::{framed, read_frame};
use crate::frame::{self, Signed};
use crate::{Delivery, Node, Options, Refusal, RelayId, SendError};

const MAX_CLIENTS: usize = 16;
/// Payloads that have already come share a signature, up to so many bytes.
const BUNDLE: usize = 8 << 10;

/// From a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Makes this connection the end of a channel to the relay with this name.
    Open(String, u16),
    /// Sends on that channel. While a Reliable flow is full, the relay reads no more.
    Send(Options, #[serde(with = "As::<serde_with::Bytes>")] Vec<u8>),
    /// Asks for so many paths to the relay with this name.
    Paths(String, u8),
    /// Has the relay take up and flood a signed topology.
    Topology(#[serde(with = "As::<serde_with::Bytes>")] Vec<u8>),
}

/// To a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The channel is open, or the topology is in force.
    Done,
    /// The request is refused, and the connection ends.
    Refused(String),
    /// What the other end has sent.
    Payload(#[serde(with = "As::<serde_with::Bytes>")] Vec<u8>),
    /// The other relay has restarted, and Reliable messages may be lost.
    Reset,
    /// The names of each path's relays.
    Paths(Vec<Vec<String>>),
}

/// The reading end of such a connection.
pub struct Reader(BufReader<OwnedReadHalf>);

impl Reader {
    /// The next frame.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let frame = read_frame(&mut self.0).await?.ok_or_else(|| io::Error::other(SendError::TooLarge))?;
        bcs::from_bytes(&frame).map_err(io::Error::other)
    }

    /// Waits, without reading, until the other end has closed.
    async fn hung_up(&self) -> io::Error {
        loop {
            tokio::time::sleep(super::TICK).await;
            if self.0.get_ref().ready(Interest::READABLE).await.is_ok_and(|ready| ready.is_read_closed()) {
                return io::ErrorKind::BrokenPipe.into();
            }
        }
    }

    /// The length of the next frame, if all of it has come.
    fn ready(&self) -> Option<usize> {
        let (len, rest) = self.0.buffer().split_first_chunk()?;
        Some(u32::from_be_bytes(*len) as usize).filter(|&len| len <= rest.len())
    }
}

/// The writing end.
pub struct Writer(OwnedWriteHalf);

impl Writer {
    /// Sends frames in one write.
    pub async fn send<T: Serialize>(&mut self, frames: impl IntoIterator<Item = T>) -> io::Result<()> {
        let frames = frames.into_iter().map(|frame| bcs::to_bytes(&frame).map(|bytes| framed(&bytes)));
        self.0.write_all(&frames.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?.concat()).await
    }
}

fn halves(stream: UnixStream) -> (Reader, Writer) {
    let (reader, writer) = stream.into_split();
    (Reader(BufReader::with_capacity(64 << 10, reader)), Writer(writer))
}

/// Connects to a relay, and gives its answer to a first request.
pub async fn ask(socket: &Path, request: Request) -> io::Result<(Event, Reader, Writer)> {
    let (mut reader, mut writer) = halves(UnixStream::connect(socket).await?);
    writer.send([request]).await?;
    Ok((reader.next().await?, reader, writer))
}

pub(super) fn bind(socket: &Path) -> io::Result<std::os::unix::net::UnixListener> {
    // What is there is a dead agent's, since this one holds the lock.
    drop(fs::remove_file(socket));
    let listener = std::os::unix::net::UnixListener::bind(socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true).map(|()| listener)
}

pub(super) fn serve(
    shared: Rc<Shared>,
    listener: std::os::unix::net::UnixListener,
) -> io::Result<impl Future<Output = ()>> {
    let (listener, seats) = (UnixListener::from_std(listener)?, std::sync::Arc::new(Semaphore::new(MAX_CLIENTS)));
    Ok(async move {
        while let Ok(seat) = seats.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(super::TICK).await;
                continue;
            };
            let (shared, (mut reader, mut writer)) = (Rc::clone(&shared), halves(stream));
            spawn_local(async move {
                let last = answer(&shared, &mut reader, &mut writer)
                    .await
                    .unwrap_or_else(|error| Event::Refused(error.to_string()));
                drop((writer.send([last]).await, seat));
            });
        }
    })
}

fn find(node: &Node, name: &str) -> Result<RelayId, SendError> {
    node.topology().find(name).filter(|&relay| relay != node.id()).ok_or(SendError::Destination)
}

type Failure = Box<dyn std::error::Error>;

async fn answer(shared: &Shared, reader: &mut Reader, writer: &mut Writer) -> Result<Event, Failure> {
    match reader.next().await? {
        Request::Send(..) => Err("open a channel first".into()),
        Request::Paths(name, count) => {
            let node = shared.node.borrow();
            let names = |path: Vec<_>| path.into_iter().map(|relay| node.topology().name(relay).to_owned()).collect();
            Ok(Event::Paths(node.paths(find(&node, &name)?, count).into_iter().map(names).collect()))
        }
        Request::Topology(frame) => shared.change(|node, _| {
            match Signed::parse(frame.into()).and_then(|it| node.adopt(it)).inspect_err(|&why| node.refuse(why)) {
                Ok(()) => Ok(Event::Done),
                Err(Refusal::OldTopology) => {
                    Err(format!("topology {} is in force; give this one a higher serial", node.topology().serial)
                        .into())
                }
                Err(Refusal::UnsignedTopology) => Err("the key in overlay.admin has not signed this topology".into()),
                Err(why) => Err(format!("the topology is {why}").into()),
            }
        }),
        Request::Open(name, channel) => {
            let peer =
                shared.change(|node, _| find(node, &name).and_then(|peer| node.open(peer, channel).map(|()| peer)))?;
            let outcome = tokio::select! {
                outcome = send(shared, (peer, channel), reader) => outcome,
                outcome = deliver(shared, (peer, channel), writer) => outcome,
            };
            shared.change(|node, _| node.close(peer, channel));
            outcome
        }
    }
}

async fn send(shared: &Shared, (peer, channel): (RelayId, u16), reader: &mut Reader) -> Result<Event, Failure> {
    let mut held = None;
    loop {
        let Request::Send(options, payload) =
            (if let Some(request) = held.take() { request } else { reader.next().await? })
        else {
            return Err("an open channel takes only messages".into());
        };
        let mut payloads = vec![payload.into()];
        while held.is_none() && reader.ready().is_some_and(|len| frame::bundle_len(&payloads) + len <= BUNDLE) {
            match reader.next().await? {
                Request::Send(same, payload) if same == options => payloads.push(payload.into()),
                other => held = Some(other),
            }
        }
        let attempt = |node: &mut Node, now| {
            Some(node.send(peer, channel, options, &payloads, now)).filter(|it| *it != Err(SendError::Blocked))
        };
        tokio::select! {
            biased;
            outcome = shared.until(attempt) => outcome?,
            gone = reader.hung_up() => return Err(gone.into()),
        }
        shared.changed.notify_waiters();
        // Clients take turns.
        tokio::task::yield_now().await;
    }
}

async fn deliver(shared: &Shared, (peer, channel): (RelayId, u16), writer: &mut Writer) -> Result<Event, Failure> {
    writer.send([Event::Done]).await?;
    loop {
        let delivery = shared.until(|node, now| node.take(peer, channel, now)).await;
        shared.changed.notify_waiters();
        match delivery {
            Delivery::Payloads(payloads) => {
                writer.send(payloads.into_iter().map(|it| Event::Payload(it.into()))).await?
            }
            Delivery::Reset => writer.send([Event::Reset]).await?,
        }
    }
}
