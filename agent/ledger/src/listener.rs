//! Accepting a limited number of connections.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::{Connected, TcpIncoming};

/// With the store's files, they fit the usual limit of 1,024 descriptors.
const MAX_CONNECTIONS: usize = 960;
/// After this much silence the kernel probes a peer, so that one that has vanished gives up its seat.
const PROBE_AFTER: Duration = Duration::from_secs(60);

/// A connection, which gives its seat back when it is dropped.
pub struct Seated {
    stream: TcpStream,
    _seat: OwnedSemaphorePermit,
}

/// The connections that find a seat. The others are closed at once.
pub fn accept(listener: TcpListener) -> impl Stream<Item = io::Result<Seated>> {
    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    TcpIncoming::from(listener).with_nodelay(Some(true)).with_keepalive(Some(PROBE_AFTER)).filter_map(move |accepted| {
        let seat = Arc::clone(&seats).try_acquire_owned().ok()?;
        Some(accepted.map(|stream| Seated { stream, _seat: seat }))
    })
}

impl Connected for Seated {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Seated {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Seated {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
