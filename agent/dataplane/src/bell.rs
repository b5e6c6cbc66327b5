//! Wakes a thread, and costs no system call unless it sleeps.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

#[repr(align(128))]
pub(crate) struct Bell {
    armed: AtomicBool,
    rope: UnixDatagram,
    heard: UnixDatagram,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let (rope, heard) = UnixDatagram::pair()?;
        rope.set_nonblocking(true)?;
        heard.set_nonblocking(true)?;
        Ok(Self { armed: AtomicBool::new(false), rope, heard })
    }

    /// Due after work is published.
    #[inline]
    pub fn ring(&self) {
        // With the fence in `arm`: either the sleeper sees the work, or this sees the sleeper.
        fence(SeqCst);
        if self.armed.load(Relaxed) && self.armed.swap(false, Relaxed) {
            // If the socket is full, the sleeper is woken already.
            let _ = self.rope.send(&[0]);
        }
    }

    /// Due before the sleeper looks for work a last time. From here on, ringing makes the descriptor readable.
    pub fn arm(&self) {
        let _ = self.heard.recv(&mut [0]);
        self.armed.store(true, Relaxed);
        fence(SeqCst);
    }

    pub fn disarm(&self) {
        self.armed.store(false, Relaxed);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.heard.as_fd()
    }
}
