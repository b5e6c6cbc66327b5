//! The TAP that stands for a port in the kernel, and the two threads that spare the workers its system calls.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::shim::Pool;
use crate::bell::Bell;
use crate::engine::{BURST, Buffer};
use crate::kernel::Device;

/// How many frames can wait in each direction.
pub const BACKLOG: usize = 512;

pub struct Tap {
    pub device: Device,
    file: File,
}

impl Tap {
    /// Opens a TAP that the admin has made.
    pub fn open(device: &Device) -> io::Result<Self> {
        let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
        let mut tap = Self { device: device.clone(), file };
        let mut request = tap.request();
        request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as _;
        tap.control(libc::TUNSETIFF, &mut request)?;
        Ok(tap)
    }

    /// Gives it the port's address. A change makes the kernel forget the device's neighbours, the permanent ones too.
    pub fn set_mac(&mut self, mac: [u8; 6]) -> io::Result<()> {
        if self.device.mac.replace(mac) == Some(mac) {
            return Ok(());
        }
        let (mut request, mut sa_data) = (self.request(), [0; 14]);
        sa_data[..6].copy_from_slice(&mac.map(|byte| byte as _));
        request.ifr_ifru.ifru_hwaddr = libc::sockaddr { sa_family: libc::ARPHRD_ETHER, sa_data };
        self.control(libc::SIOCSIFHWADDR, &mut request)
    }

    pub fn set_carrier(&self, up: bool) -> io::Result<()> {
        // SAFETY: this request reads one `int`.
        let result = unsafe { libc::ioctl(self.file.as_raw_fd(), libc::TUNSETCARRIER, &libc::c_int::from(up)) };
        Ok(Errno::result(result).map(drop)?)
    }

    fn request(&self) -> libc::ifreq {
        // SAFETY: zeros are a valid `ifreq`.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        request.ifr_name.iter_mut().zip(self.device.name.bytes()).for_each(|(to, byte)| *to = byte as _);
        request
    }

    fn control(&mut self, code: libc::Ioctl, request: &mut libc::ifreq) -> io::Result<()> {
        // SAFETY: both callers' requests take an `ifreq`.
        Ok(Errno::result(unsafe { libc::ioctl(self.file.as_raw_fd(), code, request) }).map(drop)?)
    }
}

/// Starts the thread that writes frames to their devices' TAPs. It ends with its last sender.
pub fn start_writer(taps: Arc<[Tap]>, pool: Pool) -> io::Result<SyncSender<Buffer>> {
    let (sender, frames) = mpsc::sync_channel::<Buffer>(BACKLOG);
    let write = move || {
        for buffer in frames {
            if let Some(tap) = taps.iter().find(|tap| tap.device.index == buffer.device()) {
                // A TAP that is down refuses it, as a NIC would.
                let _ = (&tap.file).write(buffer.frame());
            }
            pool.release(buffer);
        }
    };
    thread::Builder::new().name("to-kernel".to_owned()).spawn(write).map(|_| sender)
}

/// What the kernel has sent on the TAPs, for one worker to transmit.
pub struct FromKernel {
    pub frames: Receiver<Buffer>,
    pub bell: Arc<Bell>,
}

/// Starts the thread that reads the TAPs. While the worker is behind it waits, and the kernel's queues take the excess.
pub fn start_reader(taps: Arc<[Tap]>, pool: Pool) -> io::Result<FromKernel> {
    let ((sender, frames), bell) = (mpsc::sync_channel(BACKLOG), Arc::new(Bell::new()?));
    let from_kernel = FromKernel { frames, bell: Arc::clone(&bell) };
    let read = move || {
        let mut open: Vec<&Tap> = taps.iter().collect();
        let mut fds: Vec<_> = taps.iter().map(|tap| PollFd::new(tap.file.as_fd(), PollFlags::POLLIN)).collect();
        let mut frame = vec![0; usize::from(u16::MAX)];
        while !open.is_empty() {
            // An interruption is only an early wake-up.
            let _ = poll(&mut fds, PollTimeout::NONE);
            for index in (0..open.len()).rev() {
                let tap = open[index];
                for _ in (0..BURST).take_while(|_| fds[index].any() == Some(true)) {
                    let len = match (&tap.file).read(&mut frame) {
                        Ok(len) => len,
                        Err(error) if error.raw_os_error() == Some(libc::EBADFD) => {
                            tracing::error!("the TAP {} is gone; make it again, and restart", tap.device.name);
                            open.remove(index);
                            break;
                        }
                        Err(_) => break,
                    };
                    if pool.copy(&frame[..len], tap.device.index).is_some_and(|copy| sender.send(copy).is_err()) {
                        return;
                    }
                    bell.ring();
                }
                if open.len() < fds.len() {
                    fds.remove(index);
                }
            }
        }
    };
    thread::Builder::new().name("from-kernel".to_owned()).spawn(read).map(|_| from_kernel)
}
