//! The control socket. A client sends one line that names what it wants, and reads one JSON object or a [`Stream`].

pub mod capture;
mod stream;
mod subject;
pub mod top;
mod totals;

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream as BlockingStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::Sender;

pub use self::stream::Stream;
use self::stream::{Line, Request};
use self::subject::Subject;
use super::observed::Observed;
use super::{Instance, Report, reload};

const STATUS_REQUEST: &str = "status\n";
const RELOAD_REQUEST: &str = "reload\n";
const REQUEST_LIMIT: u64 = 4096;
/// How much of an answer a client reads.
const ANSWER_LIMIT: u64 = 64 << 20;
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// A reload may have to resolve host names.
const RELOAD_PATIENCE: Duration = Duration::from_secs(60);
/// How many clients may have a stream at once.
const WATCHER_LIMIT: usize = 16;
/// How many clients may be sending a request or reading a status at once.
const CALLER_LIMIT: usize = 64;

static CALLERS: Semaphore = Semaphore::const_new(CALLER_LIMIT);
static WATCHERS: Semaphore = Semaphore::const_new(WATCHER_LIMIT);

/// The agent's end. Dropping it removes the socket.
pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// Listens, for this user alone. The instance must be locked, so a socket that is there is a dead agent's.
    pub fn bind(instance: &Instance) -> anyhow::Result<Self> {
        let path = instance.control_socket();
        let _ = fs::remove_file(&path);
        let socket = UnixListener::bind(&path)
            .and_then(|socket| fs::set_permissions(&path, Permissions::from_mode(0o600)).map(|()| socket))
            .with_context(|| format!("cannot make the control socket {} (agent.runtime_dir)", path.display()))?;
        Ok(Self { socket, path })
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.socket.accept().await?.0)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Answers one client, without holding up the agent.
pub(super) fn answer(client: UnixStream, status: Report, router: Option<Arc<Observed>>, reloads: Sender<UnixStream>) {
    let Ok(turn) = CALLERS.try_acquire() else {
        return tracing::debug!("the control socket has {CALLER_LIMIT} clients, which is the limit");
    };
    tokio::spawn(tokio::time::timeout(PATIENCE, async move {
        let _turn = turn;
        let (mut client, mut request) = (BufReader::new(client.take(REQUEST_LIMIT)), String::new());
        client.read_line(&mut request).await?;
        let mut client = client.into_inner().into_inner();
        if request == STATUS_REQUEST {
            return client.write_all(&serde_json::to_vec(&status)?).await;
        }
        if request == RELOAD_REQUEST {
            return reloads.send(client).await.map_err(io::Error::other);
        }
        let Ok(permit) = WATCHERS.try_acquire() else {
            let mut refusal = Vec::new();
            let error = anyhow!("{WATCHER_LIMIT} others are watching this agent, which is the limit; end one first");
            Line::from(error).append_to(&mut refusal)?;
            return client.write_all(&refusal).await;
        };
        // A thread of its own, since the main loop may be busy for longer than the tap's queues last.
        let client = client.into_std()?;
        client.set_nonblocking(false)?;
        client.set_write_timeout(Some(PATIENCE))?;
        std::thread::Builder::new().name("watcher".into()).spawn(move || {
            // A client that has gone or does not read cannot be told.
            if let Err(error) = watch(&client, &request, &status, router)
                && error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::WouldBlock)
            {
                let _ = Line::from(error).send(&client);
            }
            drop(permit);
        })?;
        Ok(())
    }));
}

fn watch(client: &BlockingStream, request: &str, status: &Report, router: Option<Arc<Observed>>) -> anyhow::Result<()> {
    if let Some(request) = top::Request::parse(request) {
        top::serve(client, &Subject::new(status, router)?, &request)
    } else if let Some(request) = capture::Request::parse(request) {
        capture::serve(client, &Subject::new(status, router)?, &request)
    } else {
        bail!("the agent, which is fulmar {}, does not know this request", env!("CARGO_PKG_VERSION"))
    }
}

/// Reaches a running agent.
pub fn connect(instance: &Instance) -> anyhow::Result<BlockingStream> {
    let path = instance.control_socket();
    match BlockingStream::connect(&path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
            bail!(
                "the agent of {instance} is not running in this network namespace as this user; \
                 start it with `fulmar run` or its unit"
            )
        }
        agent => agent.with_context(|| format!("cannot reach the agent at {}", path.display())),
    }
}

/// Asks a running agent for its status.
pub fn request_status(instance: &Instance) -> anyhow::Result<Report> {
    status_of(&connect(instance)?, PATIENCE)
}

/// As much of an agent's status as `T` holds.
pub fn status_of<T: DeserializeOwned>(agent: &BlockingStream, patience: Duration) -> anyhow::Result<T> {
    ask(agent, STATUS_REQUEST, patience)
}

/// Has a running agent reload, and waits until it has.
pub fn request_reload(instance: &Instance) -> anyhow::Result<reload::Outcome> {
    ask(&connect(instance)?, RELOAD_REQUEST, RELOAD_PATIENCE)
}

fn ask<T: DeserializeOwned>(mut agent: &BlockingStream, request: &str, patience: Duration) -> anyhow::Result<T> {
    agent.set_read_timeout(Some(patience))?;
    let sent = agent.write_all(request.as_bytes()).map_err(serde_json::Error::io);
    let mut rest = agent.take(ANSWER_LIMIT);
    let answer = sent.and_then(|()| serde_json::from_reader(io::BufReader::new(&mut rest)));
    ensure!(answer.is_ok() || rest.limit() > 0, "the agent's answer is past the limit of {ANSWER_LIMIT} bytes");
    answer.context("the agent did not answer")
}
