//! The system calls of AF_XDP.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use socket2::{Domain, Socket, Type};

pub fn socket() -> io::Result<Socket> {
    Socket::new(Domain::from(libc::AF_XDP), Type::from(libc::SOCK_RAW), None)
}

pub fn set<T>(socket: &Socket, level: i32, name: i32, value: T) -> io::Result<()> {
    // SAFETY: the kernel reads as many bytes as `value` has.
    let result =
        unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), size_of::<T>() as _) };
    Ok(Errno::result(result).map(drop)?)
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn get<T>(socket: &Socket, name: i32) -> io::Result<T> {
    let (mut value, mut len) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `len` bytes, and the caller takes any.
    unsafe {
        Errno::result(libc::getsockopt(socket.as_raw_fd(), libc::SOL_XDP, name, value.as_mut_ptr().cast(), &mut len))?;
        Ok(value.assume_init())
    }
}

pub fn ring_layouts(socket: &Socket) -> io::Result<libc::xdp_mmap_offsets> {
    // SAFETY: it is all integers.
    unsafe { get(socket, libc::XDP_MMAP_OFFSETS) }
}

pub fn is_zero_copy(socket: &Socket) -> io::Result<bool> {
    // SAFETY: it is an integer.
    Ok(unsafe { get::<u32>(socket, libc::XDP_OPTIONS) }? & libc::XDP_OPTIONS_ZEROCOPY != 0)
}

pub fn statistics(socket: &Socket) -> io::Result<libc::xdp_statistics> {
    // SAFETY: it is all integers.
    unsafe { get(socket, libc::XDP_STATISTICS) }
}

/// Makes `len` bytes at `start` a socket's buffers. The kernel holds on to the pages for as long as it uses them.
pub fn register_buffers(socket: &Socket, start: *mut u8, len: usize, buffer_len: u32) -> io::Result<()> {
    let buffers = libc::xdp_umem_reg {
        addr: start.addr() as u64,
        len: len as u64,
        chunk_size: buffer_len,
        headroom: 0,
        flags: 0,
        tx_metadata_len: 0,
    };
    set(socket, libc::SOL_XDP, libc::XDP_UMEM_REG, buffers)
}

/// Binds a socket to a queue. A `mode` of 0 takes zero-copy if the driver has it.
pub fn bind(socket: &Socket, device: u32, queue: u32, mode: u16) -> io::Result<()> {
    let address = libc::sockaddr_xdp {
        sxdp_family: libc::AF_XDP as u16,
        sxdp_flags: mode | libc::XDP_USE_NEED_WAKEUP,
        sxdp_ifindex: device,
        sxdp_queue_id: queue,
        sxdp_shared_umem_fd: 0,
    };
    // SAFETY: the kernel reads as many bytes as `address` has.
    let result = unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as _) };
    Ok(Errno::result(result).map(drop)?)
}

/// Has the kernel send what is in the ring. What came of it shows in the rings, so the result is not needed.
pub fn wake_sender(socket: &Socket) {
    let _ = socket.send_with_flags(&[], libc::MSG_DONTWAIT);
}

/// Has the driver look at its queue.
pub fn wake_receiver(socket: &Socket) {
    let _ = socket.recv_with_flags(&mut [], libc::MSG_DONTWAIT);
}
