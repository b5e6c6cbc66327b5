//! DNS over TCP, where a truncated answer sends the client. It is relayed as it is: the handshake proves the source.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use socket2::Type;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::reason::Counters;
use super::{Reason, sockets};

/// Each takes two descriptors. One more ends the oldest, so that holding them all keeps nobody out.
const MAX_STREAMS: usize = 256;
/// At a name server, for one IPv4 address or IPv6 /64.
const MAX_PER_CLIENT: usize = 32;
/// How long a connection lasts while the server sends nothing.
const IDLE: Duration = Duration::from_secs(30);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Relay {
    pub listener: std::net::TcpListener,
    pub server: SocketAddr,
    /// Whether the server sees the client's address.
    pub transparent: bool,
    pub counters: Arc<Counters>,
}

impl Relay {
    pub async fn run(self) -> io::Result<Infallible> {
        self.run_with(MAX_STREAMS).await
    }

    async fn run_with(self, max_streams: usize) -> io::Result<Infallible> {
        let Self { listener, server, transparent, counters } = self;
        let listener = TcpListener::from_std(listener)?;
        let (mut streams, mut clients) = (JoinSet::new(), VecDeque::<(AbortHandle, IpNet)>::new());
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            while streams.try_join_next().is_some() {}
            clients.retain(|(task, _)| !task.is_finished());
            let client = IpNet::new_assert(peer.ip(), if peer.is_ipv4() { 32 } else { 64 }).trunc();
            let own = clients.iter().filter(|(_, other)| *other == client).count();
            if transparent && own >= MAX_PER_CLIENT {
                counters.add(Reason::StreamRefused, 1);
                continue;
            }
            if clients.len() >= max_streams
                && let Some((oldest, _)) = clients.pop_front()
            {
                oldest.abort();
            }
            let counters = Arc::clone(&counters);
            let task = streams.spawn(async move {
                let Ok(onward) = connect(server, transparent.then_some(peer.ip())).await else {
                    return counters.add(Reason::StreamRefused, 1);
                };
                counters.add(Reason::Stream, 1);
                // However it ends, both sides learn of it from the close.
                let _ = relay(stream, onward).await;
            });
            clients.push_back((task, client));
        }
    }
}

async fn connect(server: SocketAddr, source: Option<IpAddr>) -> io::Result<TcpStream> {
    let socket = sockets::open(server, Type::STREAM)?;
    if let Some(source) = source {
        sockets::make_transparent(&socket, server)?;
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    timeout(IDLE, TcpSocket::from_std_stream(socket.into()).connect(server)).await?
}

async fn relay(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, to_client), (from_server, mut to_server)) = (client.split(), server.split());
    let queries = async {
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await?;
        std::future::pending().await
    };
    tokio::select! {
        ended = queries => ended,
        ended = answers(from_server, to_client) => ended,
    }
}

async fn answers(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        match timeout(IDLE, from.read(&mut buffer)).await?? {
            0 => return Ok(()),
            len => timeout(IDLE, to.write_all(&buffer[..len])).await??,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_full_relay_ends_its_oldest_stream_for_a_new_one() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap().into_std().unwrap();
        let address = listener.local_addr().unwrap();
        let relay =
            Relay { listener, server: server.local_addr().unwrap(), transparent: false, counters: Arc::default() };
        tokio::spawn(relay.run_with(2));
        let open = async || (TcpStream::connect(address).await.unwrap(), server.accept().await.unwrap().0);
        let check = async {
            let (mut oldest, second, third) = (open().await, open().await, open().await);
            assert_eq!(oldest.0.read(&mut [0]).await.unwrap(), 0);
            for (mut client, mut served) in [second, third] {
                served.write_u8(7).await.unwrap();
                assert_eq!(client.read_u8().await.unwrap(), 7);
            }
        };
        timeout(IDLE / 2, check).await.unwrap();
    }
}
