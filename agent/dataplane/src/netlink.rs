//! Netlink requests from code that cannot wait for a future.

use std::io;

use rtnetlink::Handle;

/// Runs requests to their end on a thread of their own, since the caller may or may not be in a runtime.
pub fn blocking<T: Send, E: From<io::Error> + Send>(
    requests: impl AsyncFnOnce(Handle) -> Result<T, E> + Send,
) -> Result<T, E> {
    let run = || {
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            let (connection, handle, _) = rtnetlink::new_connection()?;
            tokio::spawn(connection);
            requests(handle).await
        })
    };
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A failed request as the system's error, if it was the kernel that refused.
pub fn io_error(error: rtnetlink::Error) -> io::Error {
    match error {
        rtnetlink::Error::NetlinkError(refusal) => refusal.to_io(),
        other => io::Error::other(other),
    }
}
