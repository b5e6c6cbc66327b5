//! The control socket. A client sends one line that names what it wants, and reads one JSON object.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::{Instance, Report};

const STATUS_REQUEST: &str = "status\n";
const REQUEST_LIMIT: u64 = 256;
const PATIENCE: Duration = Duration::from_secs(10);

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
pub fn answer(client: UnixStream, status: Report) {
    tokio::spawn(tokio::time::timeout(PATIENCE, async move {
        let (mut client, mut request) = (BufReader::new(client.take(REQUEST_LIMIT)), String::new());
        client.read_line(&mut request).await?;
        if request == STATUS_REQUEST {
            client.into_inner().into_inner().write_all(&serde_json::to_vec(&status)?).await?;
        }
        io::Result::Ok(())
    }));
}

/// Asks a running agent for its status.
pub fn request_status(instance: &Instance) -> anyhow::Result<Report> {
    let path = instance.control_socket();
    let mut agent = match std::os::unix::net::UnixStream::connect(&path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
            bail!("the agent of {instance} is not running in this network namespace as this user")
        }
        agent => agent.with_context(|| format!("cannot reach the agent at {}", path.display()))?,
    };
    agent.set_read_timeout(Some(PATIENCE))?;
    let sent = agent.write_all(STATUS_REQUEST.as_bytes()).map_err(serde_json::Error::io);
    sent.and_then(|()| serde_json::from_reader(io::BufReader::new(agent))).context("the agent did not answer")
}
