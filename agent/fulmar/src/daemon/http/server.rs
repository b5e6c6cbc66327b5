//! An HTTP/1 server whose clients are limited in number, size and time.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// Further clients wait in the kernel's backlog, so they cannot use up the agent's memory or descriptors.
const MAX_CONNECTIONS: usize = 16;
const BACKLOG: i32 = 128;
const MAX_HEAD_LEN: usize = 16 << 10;
const MAX_BODY_LEN: usize = 1 << 10;
const HEAD_PATIENCE: Duration = Duration::from_secs(5);
/// For a whole connection, which carries one request.
const PATIENCE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Listens on `host:port`, or with `:port` on every address, as Go does.
pub fn bind(address: &str) -> io::Result<std::net::TcpListener> {
    let Some(port) = address.strip_prefix(':').and_then(|port| port.parse().ok()) else {
        let preferred = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        return listen(preferred.ok_or(io::ErrorKind::AddrNotAvailable)?);
    };
    match listen((Ipv6Addr::UNSPECIFIED, port).into()) {
        Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => listen((Ipv4Addr::UNSPECIFIED, port).into()),
        result => result,
    }
}

fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Serves `routes` on a thread of their own, so that no client holds up the daemon.
pub fn spawn(listener: std::net::TcpListener, routes: Router) -> io::Result<()> {
    let serve = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        if let Err(error) = runtime.and_then(|runtime| runtime.block_on(accept(listener, routes))) {
            tracing::error!("cannot serve HTTP: {error}");
        }
    };
    std::thread::Builder::new().name("http".into()).spawn(serve).map(drop)
}

async fn accept(listener: std::net::TcpListener, routes: Router) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let service = TowerToHyperService::new(routes.layer(DefaultBodyLimit::max(MAX_BODY_LEN)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(MAX_HEAD_LEN).keep_alive(false);

    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(seat) = Arc::clone(&seats).acquire_owned().await {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let connection = http.serve_connection(TokioIo::new(client), service.clone());
        tokio::spawn(async move {
            // A client that fails or dawdles concerns nobody else.
            let _ = tokio::time::timeout(PATIENCE, connection).await;
            drop(seat);
        });
    }
    Ok(())
}
