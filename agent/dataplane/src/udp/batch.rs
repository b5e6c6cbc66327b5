//! Many datagrams in one system call.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

use socket2::{SockAddr, SockAddrStorage, Socket};

/// The most datagrams in a batch, which is also the most that the kernel segments at once.
pub const BATCH: usize = 64;
/// One byte more than the pipeline takes, so that it sees an oversized packet as such.
const BUFFER: usize = (crate::MAX_PACKET_LEN + 1).next_multiple_of(64);
const MAX_SEGMENTED_BYTES: usize = 65_000;

/// Buffers for one batch.
pub struct Receiver {
    buffers: Vec<[u8; BUFFER]>,
    received: Vec<(SocketAddr, usize)>,
}

impl Receiver {
    pub fn new() -> Self {
        Self { buffers: vec![[0; BUFFER]; BATCH], received: Vec::with_capacity(BATCH) }
    }

    /// Takes what is waiting, and returns each datagram with its sender.
    pub fn receive(&mut self, socket: &Socket) -> impl Iterator<Item = (SocketAddr, &mut [u8])> {
        let mut names: [_; BATCH] = std::array::from_fn(|_| SockAddrStorage::zeroed());
        // SAFETY: null pointers and zero lengths are valid in both structs.
        let (mut parts, mut headers): ([libc::iovec; BATCH], [libc::mmsghdr; BATCH]) = unsafe { mem::zeroed() };
        for (((header, part), name), buffer) in
            headers.iter_mut().zip(&mut parts).zip(&mut names).zip(&mut self.buffers)
        {
            *part = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: BUFFER };
            (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (part, 1);
            (header.msg_hdr.msg_namelen, header.msg_hdr.msg_name) = (name.size_of(), ptr::from_mut(name).cast());
        }
        // SAFETY: each header points to a name and a buffer of the stated sizes, which outlive the call.
        let count =
            unsafe { libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), BATCH as u32, 0, ptr::null_mut()) };

        self.received.clear();
        for (header, name) in headers.iter().zip(names).take(count.try_into().unwrap_or(0)) {
            // SAFETY: the kernel has written an address of this length.
            let Some(sender) = unsafe { SockAddr::new(name, header.msg_hdr.msg_namelen) }.as_socket() else { break };
            self.received.push((sender, header.msg_len as usize));
        }
        self.received.iter().zip(&mut self.buffers).map(|(&(sender, len), buffer)| (sender, &mut buffer[..len]))
    }
}

/// A datagram to send.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub to: SocketAddr,
    pub tos: u8,
    pub packet: &'a [u8],
}

/// A control message with one integer, laid out as `CMSG_SPACE` would.
#[repr(C)]
struct Control<T>(libc::cmsghdr, T);

impl<T> Control<T> {
    fn new(level: i32, kind: i32, value: T) -> Self {
        // SAFETY: the header is integers alone.
        let mut header: libc::cmsghdr = unsafe { mem::zeroed() };
        (header.cmsg_level, header.cmsg_type) = (level, kind);
        header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<T>()) as _;
        Self(header, value)
    }
}

/// One entry of `sendmmsg`: a datagram, or a run of them for the kernel to segment.
#[repr(C)]
struct Message {
    tos: Control<i32>,
    segment_size: Control<u16>,
    name: SockAddr,
    first: usize,
    count: usize,
}

impl Message {
    fn new(datagrams: &[Outgoing<'_>], first: usize, segment: bool) -> Self {
        let Outgoing { to, tos, packet } = datagrams[first];
        let most = if segment { MAX_SEGMENTED_BYTES / packet.len().max(1) } else { 1 };
        let alike = |other: &&Outgoing<'_>| (other.to, other.tos, other.packet.len()) == (to, tos, packet.len());
        let (level, kind) =
            if to.is_ipv4() { (libc::SOL_IP, libc::IP_TOS) } else { (libc::SOL_IPV6, libc::IPV6_TCLASS) };
        Self {
            tos: Control::new(level, kind, tos.into()),
            segment_size: Control::new(libc::SOL_UDP, libc::UDP_SEGMENT, packet.len() as u16),
            name: to.into(),
            first,
            count: datagrams[first..].iter().take(most.max(1)).take_while(alike).count(),
        }
    }
}

/// Sends up to [`BATCH`] datagrams in order, and returns how many the kernel refused. Never blocks.
pub fn send_all(socket: &Socket, segment: &AtomicBool, datagrams: &[Outgoing<'_>]) -> usize {
    let (mut next, mut refused) = (0, 0);
    let mut may_segment = segment.load(Relaxed);
    while next < datagrams.len() {
        match send_some(socket, may_segment, &datagrams[next..]) {
            Ok(sent) => next += sent,
            // A device without checksum offload cannot segment at all; a run over the MTU must be fragmented singly.
            Err((error, count)) if count > 1 && error.kind() != io::ErrorKind::WouldBlock => {
                may_segment = false;
                segment.fetch_and(error.raw_os_error() != Some(libc::EIO), Relaxed);
            }
            Err((_, count)) => (next, refused) = (next + count, refused + count),
        }
    }
    refused
}

/// Returns how many datagrams were sent, or the error and how many datagrams it concerns.
fn send_some(socket: &Socket, segment: bool, datagrams: &[Outgoing<'_>]) -> Result<usize, (io::Error, usize)> {
    let datagrams = &datagrams[..datagrams.len().min(BATCH)];
    let parts: Vec<_> = datagrams.iter().map(|datagram| IoSlice::new(datagram.packet)).collect();
    let after = |last: &Message| Some(last.first + last.count).filter(|&next| next < datagrams.len());
    let messages: Vec<_> = std::iter::successors(Some(Message::new(datagrams, 0, segment)), |last| {
        Some(Message::new(datagrams, after(last)?, segment))
    })
    .collect();
    let header = |message: &Message| {
        // SAFETY: null pointers and zero lengths are valid in the struct.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        (header.msg_name, header.msg_namelen) = (message.name.as_ptr().cast_mut().cast(), message.name.len());
        (header.msg_iov, header.msg_iovlen) = (parts[message.first..].as_ptr().cast_mut().cast(), message.count as _);
        let controls = if message.count > 1 { mem::offset_of!(Message, name) } else { size_of_val(&message.tos) };
        (header.msg_control, header.msg_controllen) = (ptr::from_ref(message).cast_mut().cast(), controls as _);
        libc::mmsghdr { msg_hdr: header, msg_len: 0 }
    };
    let mut headers: Vec<_> = messages.iter().map(header).collect();
    // SAFETY: the headers point into `messages` and `parts`, which outlive the call and which the kernel only reads.
    let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), headers.len() as u32, 0) };
    match usize::try_from(sent) {
        Ok(sent) if sent > 0 => Ok(messages[..sent].iter().map(|message| message.count).sum()),
        _ => Err((io::Error::last_os_error(), messages[0].count)),
    }
}
