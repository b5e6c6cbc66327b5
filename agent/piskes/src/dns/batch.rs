//! Many datagrams in one system call, each sent from an address of its own.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::{mem, ptr};

use socket2::{SockAddr, SockAddrStorage};

use super::MAX_MESSAGE_LEN;
use super::option::MAX_GROWTH;

const BATCH: usize = 32;
/// One byte more than the largest signed message, so that a larger one is seen as such.
const BUFFER: usize = MAX_MESSAGE_LEN + MAX_GROWTH + 1;

/// A message and its way.
#[derive(Clone, Debug)]
pub struct Datagram {
    /// The DNS message.
    pub bytes: Vec<u8>,
    /// Whom it came from, and then where it goes.
    pub peer: SocketAddr,
    /// The source to send it from, on a transparent socket.
    pub source: Option<IpAddr>,
}

/// `IP_PKTINFO` or `IPV6_PKTINFO`, laid out as `CMSG_SPACE` would.
#[repr(C)]
struct Source(libc::cmsghdr, [u8; size_of::<libc::in6_pktinfo>()]);

impl Source {
    fn new(address: IpAddr) -> Self {
        // SAFETY: the struct is integers alone.
        let Self(mut header, mut info) = unsafe { mem::zeroed() };
        let len;
        (header.cmsg_level, header.cmsg_type, len) = match address {
            IpAddr::V4(address) => {
                info[mem::offset_of!(libc::in_pktinfo, ipi_spec_dst)..][..4].copy_from_slice(&address.octets());
                (libc::SOL_IP, libc::IP_PKTINFO, size_of::<libc::in_pktinfo>())
            }
            IpAddr::V6(address) => {
                info[..16].copy_from_slice(&address.octets());
                (libc::SOL_IPV6, libc::IPV6_PKTINFO, size_of::<libc::in6_pktinfo>())
            }
        };
        header.cmsg_len = (size_of::<libc::cmsghdr>() + len) as _;
        Self(header, info)
    }
}

/// Datagrams, whose buffers are used over and over.
pub(super) struct Batch {
    datagrams: Vec<Datagram>,
    names: Vec<(SockAddr, Option<Source>)>,
}

fn headers() -> ([libc::iovec; BATCH], [libc::mmsghdr; BATCH]) {
    // SAFETY: null pointers and zero lengths are valid in both structs.
    unsafe { mem::zeroed() }
}

impl Batch {
    pub fn new() -> Self {
        let empty = || Datagram { bytes: Vec::with_capacity(BUFFER), peer: ([0; 4], 0).into(), source: None };
        Self { datagrams: std::iter::repeat_with(empty).take(BATCH).collect(), names: Vec::with_capacity(BATCH) }
    }

    /// Takes what is waiting at a non-blocking socket.
    pub fn receive(&mut self, socket: &UdpSocket) -> &mut [Datagram] {
        let mut names: [_; BATCH] = std::array::from_fn(|_| SockAddrStorage::zeroed());
        let (mut parts, mut headers) = headers();
        for (((header, part), name), datagram) in
            headers.iter_mut().zip(&mut parts).zip(&mut names).zip(&mut self.datagrams)
        {
            datagram.bytes.clear();
            datagram.bytes.reserve(BUFFER);
            *part = libc::iovec { iov_base: datagram.bytes.as_mut_ptr().cast(), iov_len: BUFFER };
            (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (part, 1);
            (header.msg_hdr.msg_namelen, header.msg_hdr.msg_name) = (name.size_of(), ptr::from_mut(name).cast());
        }
        // SAFETY: each header points to a name and a buffer of the stated sizes, which outlive the call.
        let count =
            unsafe { libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), BATCH as u32, 0, ptr::null_mut()) };
        let received = &mut self.datagrams[..count.try_into().unwrap_or(0)];
        for ((datagram, header), name) in received.iter_mut().zip(&headers).zip(names) {
            // SAFETY: the kernel has written an address of this length.
            if let Some(peer) = unsafe { SockAddr::new(name, header.msg_hdr.msg_namelen) }.as_socket() {
                // SAFETY: it has written this many bytes, which are at most `BUFFER`.
                unsafe { datagram.bytes.set_len(header.msg_len as usize) };
                (datagram.peer, datagram.source) = (peer, None);
            }
        }
        received
    }

    /// Sends a datagram that was kept from an earlier batch.
    pub fn send_one(&mut self, socket: &UdpSocket, datagram: Datagram) -> usize {
        self.datagrams[0] = datagram;
        self.send(socket, 1)
    }

    /// Sends those of the first `count` that have not been emptied. Returns how many the kernel refused.
    pub fn send(&mut self, socket: &UdpSocket, count: usize) -> usize {
        let kept = || self.datagrams[..count].iter().filter(|datagram| !datagram.bytes.is_empty());
        self.names.clear();
        self.names.extend(kept().map(|datagram| (datagram.peer.into(), datagram.source.map(Source::new))));
        let (mut parts, mut headers) = headers();
        for (((header, part), (name, source)), datagram) in
            headers.iter_mut().zip(&mut parts).zip(&self.names).zip(kept())
        {
            let header = &mut header.msg_hdr;
            *part = libc::iovec { iov_base: datagram.bytes.as_ptr().cast_mut().cast(), iov_len: datagram.bytes.len() };
            (header.msg_iov, header.msg_iovlen) = (part, 1);
            (header.msg_name, header.msg_namelen) = (name.as_ptr().cast_mut().cast(), name.len());
            if let Some(source) = source {
                header.msg_control = ptr::from_ref(source).cast_mut().cast();
                header.msg_controllen = size_of::<Source>() as _;
            }
        }
        let (mut rest, mut refused) = (&mut headers[..self.names.len()], 0);
        while !rest.is_empty() {
            // SAFETY: the headers point into `self` and `parts`, which outlive the call and which it only reads.
            let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), rest.as_mut_ptr(), rest.len() as u32, 0) };
            refused += usize::from(sent < 1);
            rest = &mut rest[sent.max(1) as usize..];
        }
        refused
    }
}
